/* What is copied in which direction, and the order after the program's default stream. */
#include "dispatch/gpu/staging.h"

#include "comm/context.h"

#include <stdio.h>
#include <stdlib.h>

static_assert(TUTTI_SIDES == TUTTI_MAX_MIRRORS);

/* A sender may fill only part of a receive buffer, so that is downloaded too, and the rest keeps its content.
 * A reduction writes its whole result, and the body of a Bcast has exactly the size of the buffer. */
tutti_staging *tutti_staging_create(const tutti_call *call, const tutti_footprint *footprint)
{
    tutti_staging *staging = tutti_allocate(1, sizeof *staging);
    if (!staging) return nullptr;

    const tutti_operand *input = &footprint->send;
    const tutti_operand *output = &footprint->receive;
    bool reduces = tutti_collectives[call->collective].reduces;
    staging->collective = call->collective;
    staging->shares_mirror = reduces && output->block_count && input->side.buffer == output->side.buffer;

    tutti_staged_side *receive = &staging->sides[TUTTI_RECEIVE_SIDE];
    tutti_staged_side *send = staging->shares_mirror ? receive : &staging->sides[TUTTI_SEND_SIDE];
    if (input->location.on_device) {
        send->location = input->location;
        tutti_operand_list_rows(input, call, &send->downloads);
    }
    if (output->location.on_device) {
        receive->location = output->location;
        bool is_overwritten = output->is_written && (reduces || call->is_body);
        if (!is_overwritten) tutti_operand_list_rows(output, call, &receive->downloads);
        if (output->is_written) tutti_operand_list_rows(output, call, &receive->uploads);
    }
    return staging;
}

void tutti_staging_destroy(tutti_staging *staging)
{
    if (!staging) return;
    for (int side = 0; side < TUTTI_SIDES; side++) {
        tutti_mirror_destroy(staging->mirrors.items[side], staging->is_in_use);
        free(staging->sides[side].downloads.items);
        free(staging->sides[side].uploads.items);
    }
    free(staging);
}

static tutti_device *open_device(tutti_staging *staging, tutti_staged_side *side)
{
    if (!side->default_stream.fault) {
        tutti_fault *fault = &staging->mirrors.fault;
        tutti_device *device = tutti_device_get(side->location, fault);
        side->default_stream = (tutti_queue){.device = device, .stream = TUTTI_STREAM_DEFAULT, .fault = fault};
    }
    return side->default_stream.device;
}

void tutti_staging_begin(tutti_staging *staging)
{
    const tutti_device *marked = nullptr;
    for (tutti_staged_side *side = staging->sides; side < staging->sides + TUTTI_SIDES; side++) {
        if (!side->location.on_device || open_device(staging, side) == marked) continue;
        tutti_queue_mark_if_busy(&side->default_stream);
        marked = side->default_stream.device;
    }
}

bool tutti_staging_is_ordered(tutti_staging *staging)
{
    return tutti_queue_poll(&staging->sides[TUTTI_SEND_SIDE].default_stream) &&
           tutti_queue_poll(&staging->sides[TUTTI_RECEIVE_SIDE].default_stream);
}

bool tutti_staging_create_mirrors(tutti_staging *staging)
{
    for (int index = 0; index < TUTTI_SIDES; index++) {
        tutti_staged_side *side = &staging->sides[index];
        tutti_mirror **mirror = &staging->mirrors.items[index];
        if (!side->location.on_device || *mirror) continue;

        tutti_device *device = open_device(staging, side);
        *mirror = tutti_mirror_create(device, &side->downloads, &side->uploads, &staging->mirrors.fault);
        if (!*mirror) return false;
    }
    return true;
}

void tutti_staging_start_mirrors(tutti_staging *staging)
{
    for (int side = 0; side < TUTTI_SIDES; side++)
        if (staging->mirrors.items[side]) tutti_mirror_restart(staging->mirrors.items[side]);
}

bool tutti_staging_finish(tutti_staging *staging)
{
    bool is_finished = true;
    for (int side = 0; side < TUTTI_SIDES; side++)
        if (staging->mirrors.items[side]) is_finished &= tutti_mirror_finish(staging->mirrors.items[side]);
    return is_finished;
}

int tutti_staging_end(tutti_staging *staging)
{
    const tutti_fault *fault = &staging->mirrors.fault;
    if (!fault->function) return MPI_SUCCESS;

    staging->is_in_use = true;
    fprintf(stderr, "tutti: rank %d: %s on a device buffer failed in %s: %s\n", tutti_context_get()->rank,
            tutti_collectives[staging->collective].name, fault->function, tutti_fault_get_message(fault));
    return MPI_ERR_OTHER;
}

static int find_mirror_side(const tutti_staging *staging, int side)
{
    return staging->shares_mirror ? TUTTI_RECEIVE_SIDE : side;
}

tutti_device *tutti_staging_get_device(const tutti_staging *staging, int side)
{
    if (staging->mirrors.fault.function) return nullptr;
    return staging->sides[find_mirror_side(staging, side)].default_stream.device;
}

ptrdiff_t tutti_staging_get_offset(const tutti_staging *staging, int side)
{
    const tutti_mirror *mirror = staging->mirrors.items[find_mirror_side(staging, side)];
    return mirror ? tutti_mirror_get_offset(mirror) : 0;
}
