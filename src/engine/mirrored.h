/* Running a schedule on mirrors of device buffers (device/mirror.h) while their copies are in flight: a step also waits
 * for the download of its bytes, and the last step that writes a byte releases it for upload. */
#pragma once

#include "device/mirror.h"
#include "engine/execution.h"

constexpr int TUTTI_MAX_MIRRORS = 2;

typedef struct tutti_mirrors {
    tutti_mirror *items[TUTTI_MAX_MIRRORS]; /* any may be nullptr */
    tutti_fault fault;
    bool steps_commit; /* no later stage, and nothing but a step, writes a byte that a step has written */
} tutti_mirrors;

void tutti_mirrors_advance(tutti_mirrors *mirrors);
bool tutti_mirrors_are_downloaded(const tutti_mirrors *mirrors);

/* As tutti_mirror_fetch and tutti_mirror_commit, for a dense span in any memory. */
size_t tutti_mirrors_fetch(tutti_mirrors *mirrors, tutti_span span);
void tutti_mirrors_commit(tutti_mirrors *mirrors, tutti_span span);

/* The execution's hooks, for a binding that has mirrors. */

/* Polls the copies before the execution advances. A driver error fails the execution, which notifies its peers. */
void tutti_mirrored_poll(tutti_execution *execution);

/* Lowers the `ready_bytes` of a step to those that wait for no download. */
size_t tutti_mirrored_limit_ready_bytes(tutti_execution *execution, int step_index, size_t ready_bytes);

/* Called before the step's next `bytes` are counted as done. */
void tutti_mirrored_commit_step(const tutti_execution *execution, int step_index, size_t bytes);
