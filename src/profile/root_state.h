/* Under --survive, rank 0 shows its monitor when it is in a call that cannot complete without every rank. */
#pragma once

#include <fcntl.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <unistd.h>

/* The path of a file that holds a tutti_root_state. */
#define TUTTI_ROOT_STATE_VARIABLE "TUTTI_SUPERVISED_ROOT"

typedef enum {
    TUTTI_STARTUP_CALL,    /* MPI_Init, and the first MPI_Comm_dup, with which a team begins */
    TUTTI_COLLECTIVE_CALL, /* a later call in which every rank contributes to rank 0's result */
    TUTTI_SUPERVISED_CALL_COUNT,
} tutti_supervised_call;

typedef struct {
    atomic_uint pending_counts[TUTTI_SUPERVISED_CALL_COUNT];
    atomic_uint transition_count; /* of entries and returns */
} tutti_root_state;

/* Returns null on failure. */
static inline tutti_root_state *tutti_root_state_map(const char *path)
{
    int descriptor = open(path, O_RDWR | O_CLOEXEC);
    if (descriptor < 0) return nullptr;

    void *state = mmap(nullptr, sizeof(tutti_root_state), PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
    close(descriptor);
    return state == MAP_FAILED ? nullptr : state;
}
