/* Faults and behaviours of the native MPI that no safe call can detect. */
#pragma once

#include <mpi.h>

typedef struct {
    /* Use these for MPI_ERRORS_RETURN and MPI_ERRORS_ABORT. Intel MPI 2021.17 follows a draft of the standard ABI, in
     * which their values are exchanged. Before MPI 4, the second is MPI_ERRORS_ARE_FATAL. */
    MPI_Errhandler errors_return, errors_abort;
    /* The library is Open MPI, and not a relative of MPICH. Under the standard ABI, no header tells. */
    bool is_open_mpi;
    /* With fault tolerance on, MPI_Finalize waits for other ranks even under OMPI_MCA_async_mpi_finalize. */
    bool ignores_async_finalize;
    /* Its blocking Alltoallv sends empty blocks too. It then waits for all ranks, and accepts an empty block where the
     * receiver's count is greater. */
    bool sends_empty_blocks;
    /* A receive from any source never completes if its message has already arrived over the network. This fault of
     * MPICH is assumed for its whole family, whose members give their version in many forms. */
    bool loses_wildcard_receives;
    /* A Bcast fails on a rank whose count is greater than the root's. */
    bool refuses_short_broadcast;
    /* MPI_Finalize can wait for ever for a rank that has already left it. */
    bool hangs_in_finalize;
} tutti_quirks;

/* Local and thread-safe. MPI must be initialised. */
const tutti_quirks *tutti_quirks_get(void);
