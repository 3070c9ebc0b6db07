/* A call's device buffers and their mirrors in host memory. Staging is local: no other rank can tell whether this one
 * does it. Except where noted, the functions need the engine's lock, and none waits. */
#pragma once

#include "dispatch/gpu/footprint.h"
#include "engine/mirrored.h"

enum { TUTTI_SEND_SIDE, TUTTI_RECEIVE_SIDE, TUTTI_SIDES };

typedef struct {
    tutti_location location; /* not on a device if the side has no mirror of its own */
    tutti_row_list downloads, uploads;
    tutti_queue default_stream; /* its device is the side's */
} tutti_staged_side;

typedef struct tutti_staging {
    tutti_mirrors mirrors; /* by side */
    tutti_staged_side sides[TUTTI_SIDES];
    bool shares_mirror; /* a reduction's input is its receive buffer, whose mirror serves both sides */
    bool is_in_use;     /* after a failure, a copy or the native MPI may still access the mirrors */
    tutti_collective collective;
} tutti_staging;

/* Neither needs the lock before a round has begun. nullptr if memory runs out. */
[[nodiscard]] tutti_staging *tutti_staging_create(const tutti_call *call, const tutti_footprint *footprint);
void tutti_staging_destroy(tutti_staging *staging);

/* A round is: begin; poll is_ordered; optionally start the mirrors, use them and poll finish; end. */

/* Notes the work that the program has queued in the default streams. No copy may start before that is complete. */
void tutti_staging_begin(tutti_staging *staging);
bool tutti_staging_is_ordered(tutti_staging *staging);

/* Creates the mirrors if there are none yet. False if memory runs out. */
[[nodiscard]] bool tutti_staging_create_mirrors(tutti_staging *staging);
void tutti_staging_start_mirrors(tutti_staging *staging);

/* Uploads all that is left. Returns whether that is complete, or has failed. */
bool tutti_staging_finish(tutti_staging *staging);

/* Returns an MPI error code. After a driver error, writes the driver's message to standard error. */
int tutti_staging_end(tutti_staging *staging);

/* The device of a side's buffer, once a round has begun. nullptr for host memory, and after a driver error. */
tutti_device *tutti_staging_get_device(const tutti_staging *staging, int side);

/* What takes an address of that side to its mirror; zero for host memory. Needs no lock. */
ptrdiff_t tutti_staging_get_offset(const tutti_staging *staging, int side);
