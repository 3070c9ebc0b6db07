/* Collectives that return immediately. Preloaded after tutti, they leave only the cost of passing a call through. */
#include "collectives/signatures.h"

#include <mpi.h>

#pragma GCC diagnostic ignored "-Wunused-parameter"
#define DEFINE_NO_OP(name, Name, NAME)                                                                                 \
    int MPI_##Name(TUTTI_OF_##NAME(TUTTI_NARROW))                                                                      \
    {                                                                                                                  \
        return MPI_SUCCESS;                                                                                            \
    }

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name,misc-unused-parameters)
TUTTI_WITH_BUFFERS(DEFINE_NO_OP)
