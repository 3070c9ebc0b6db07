/* Descriptions of MPI datatypes. Ranks exchange only packed bytes, so a datatype never changes the protocol. MPI_Pack
 * cannot start within an element, so a derived type is converted once into a typemap, in which any range of bytes is
 * found directly. */
#pragma once

#include "datatype/typemap.h"

#include <mpi.h>
#include <stdatomic.h>

/* The groups of predefined types for which MPI defines its operations (MPI 4.1, section 6.9.2). */
typedef enum {
    TUTTI_TYPE_CLASS_NONE,
    TUTTI_TYPE_CLASS_SIGNED,
    TUTTI_TYPE_CLASS_UNSIGNED,
    TUTTI_TYPE_CLASS_FORTRAN_INTEGER,
    TUTTI_TYPE_CLASS_REAL,
    TUTTI_TYPE_CLASS_FLOAT16,
    TUTTI_TYPE_CLASS_BFLOAT16,
    TUTTI_TYPE_CLASS_COMPLEX,
    TUTTI_TYPE_CLASS_LOGICAL,
    TUTTI_TYPE_CLASS_BYTE,
    TUTTI_TYPE_CLASS_INTEGER_AND_INDEX,
    TUTTI_TYPE_CLASS_REAL_AND_INDEX,
    TUTTI_TYPE_CLASS_TWO_REALS,
} tutti_type_class;

typedef struct {
    tutti_typemap typemap;
    MPI_Count true_lower_bound, true_extent; /* of one element */
    tutti_type_class type_class;
    bool is_derived; /* only these have a reference count */
    atomic_int reference_count;
    tutti_typemap_list *lists; /* the memory of `typemap` */
} tutti_type;

/* Local. `comm` returns errors. */
void tutti_types_start(MPI_Comm comm);
void tutti_types_end(void);

/* Returns a reference, which outlives `handle` until it is released. Returns nullptr if the native MPI rejects
 * `handle`, or if memory runs out, in which case it sets `*mpi_error`. Thread-safe, like tutti_type_release. */
tutti_type *tutti_type_get(MPI_Datatype handle, int *mpi_error);

/* Only for tutti_type_release. */
void tutti_type_destroy(tutti_type *type);

static inline void tutti_type_release(tutti_type *type)
{
    if (!type || !type->is_derived) return;
    if (atomic_fetch_sub(&type->reference_count, 1) == 1) tutti_type_destroy(type);
}
