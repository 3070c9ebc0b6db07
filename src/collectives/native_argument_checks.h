/* What the native MPI does with arguments that the standard forbids or leaves open, and that only some MPIs refuse.
 * Programs rely on its behaviour, so tutti does the same. */
#pragma once

#include "collectives/call.h"

/* Cases on a rank that both sends and receives. */
typedef enum {
    TUTTI_ALIASED,        /* one buffer on both sides, with equal counts and types */
    TUTTI_ALIASED_ONE,    /* the same with a count of one */
    TUTTI_SPARE_CAPACITY, /* a receive count above the size of the rank's block for itself */
    TUTTI_NULL_TYPE,      /* MPI_DATATYPE_NULL with a count of zero */
    TUTTI_ARGUMENT_CASE_COUNT
} tutti_argument_case;

/* Local and thread-safe. Returns the native MPI's error class for such a call, or MPI_SUCCESS. */
int tutti_native_check_arguments(tutti_collective collective, tutti_argument_case argument_case);

/* The same for `call`, whose two buffers are one. */
static inline int tutti_native_check_aliasing(const tutti_call *call)
{
    return tutti_native_check_arguments(call->collective, call->receive.count == 1 ? TUTTI_ALIASED_ONE : TUTTI_ALIASED);
}
