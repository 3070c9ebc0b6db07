/* Selecting the kernel for a reduction's operation and type. */
#pragma once

#include "datatype/datatype.h"
#include "reduction/kernels.h"

typedef struct {
    /* nullptr for a user's operation, and for what is left to the native MPI: products of reals, long doubles, and
     * combinations that MPI does not define. */
    tutti_kernel *kernel;
    bool is_floating_point; /* the result's bits may differ from the native MPI's */
    size_t real_bytes;      /* of one real, in a sum whose bits would depend on the order of its terms; else zero */
} tutti_reducer;

/* Whether there is a kernel depends on nothing that may differ between ranks. */
tutti_reducer tutti_reducer_find(MPI_Op op, const tutti_type *type);
