/* Converting an MPI datatype to a typemap. */
#pragma once

#include "datatype/typemap.h"

#include <mpi.h>

/* Adds the lists that `typemap` refers to to `*lists`, also on failure. Returns false if memory runs out. */
[[nodiscard]] bool tutti_type_flatten(MPI_Datatype handle, tutti_typemap *typemap, tutti_typemap_list **lists);
