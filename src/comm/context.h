/* What all ranks of the job have agreed on at start-up: the settings, the cluster, and where each rank is. */
#pragma once

#include "algorithms/plan.h"
#include "transport/consensus.h"
#include "util/settings.h"

/* Why the native MPI gets every call: buffers may be in a kind of memory that tutti cannot recognise. */
typedef enum {
    TUTTI_FALLBACK_NONE,
    TUTTI_FALLBACK_OLD_CUDA,
    TUTTI_FALLBACK_ROCM,
    TUTTI_FALLBACK_LEVEL_ZERO,
    TUTTI_FALLBACK_REQUESTED,
    TUTTI_FALLBACK_COUNT,
} tutti_gpu_fallback;

typedef struct {
    tutti_gpu_fallback fallback;
    bool offloads_reductions; /* the native MPI is configured to, on some rank */
    bool may_use_ipc;
    /* These describe this rank only, so no selection may depend on them: */
    bool classifies;      /* it has a driver, and asks it where each buffer is */
    bool is_native_aware; /* the native MPI takes device buffers */
} tutti_gpu_support;

typedef struct {
    MPI_Comm channel; /* a private copy of MPI_COMM_WORLD that returns errors */
    int rank, rank_count;
    tutti_settings settings;
    tutti_override overrides[TUTTI_COLLECTIVE_COUNT];
    tutti_cluster cluster; /* equal on all ranks */
    int *vertex_of_rank;
    tutti_locality *localities; /* by rank */
    tutti_gpu_support gpu;
    bool has_shared_memory;  /* the ranks of every host do */
    bool has_async_progress; /* every rank has a hook or a thread for non-blocking calls */
    bool has_progress_hook;  /* every rank has a hook */
    bool is_measured;        /* on rank 0: the network was measured, and not read from a file */
} tutti_context;

/* Returns nullptr before tutti_start and after MPI_Finalize. */
const tutti_context *tutti_context_get(void);
void tutti_context_set(const tutti_context *context);

/* Local. Sets `*world_ranks` to each member's rank in the world, for free(). Returns TUTTI_INVALID unless `comm` is an
 * intracommunicator of this job. */
tutti_status tutti_comm_get_world_ranks(MPI_Comm comm, int **world_ranks, int *rank_count, tutti_error *error);

/* Local. Both create the layout of a group of ranks. The first fails as tutti_comm_get_world_ranks does. */
tutti_status tutti_comm_create_layout(MPI_Comm comm, tutti_layout *layout, tutti_error *error);
tutti_status tutti_world_ranks_create_layout(const int *world_ranks, int rank_count, tutti_layout *layout,
                                             tutti_error *error);

/* Returns why the native MPI gets every call, as a clause, or nullptr if it does not. */
const char *tutti_gpu_describe_fallback(tutti_gpu_fallback fallback);
