/* The memory that a collective call reads and writes on this rank, whoever serves it and on any communicator. */
#pragma once

#include "collectives/call.h"
#include "comm/comm_state.h"
#include "device/mirror.h"

/* One buffer's blocks: `side.counts` has `block_count` entries, or there is one block of `side.count` elements. */
typedef struct {
    tutti_buffer_arguments side;
    int block_count; /* zero if the buffer does not count on this rank */
    bool is_written;
    tutti_location location; /* of its first byte */
} tutti_operand;

/* Reductions have their input on the sending side. In place, it has the address of the receiving side. */
typedef struct {
    tutti_operand send, receive;
} tutti_footprint;

/* Local. Returns whether any buffer is on a device. False too for arguments that are invalid. */
bool tutti_footprint_locate(tutti_footprint *footprint, const tutti_call *call, const tutti_comm_state *comm);

/* Appends the memory of all blocks of an operand of `call`. */
void tutti_operand_list_rows(const tutti_operand *operand, const tutti_call *call, tutti_row_list *rows);
