/* Applying an operation of the program's to packed bytes. The native MPI calls it, with the program's datatype handle
 * and in the language that has created it, on elements in their real layout. */
#pragma once

#include "datatype/datatype.h"

typedef struct tutti_user_operation tutti_user_operation;

/* Whether `op` comes from MPI_Op_create. */
bool tutti_op_is_user_defined(MPI_Op op);

/* Keeps `op` valid until the result is destroyed. `type` describes `handle`, and must outlive the result. Returns
 * nullptr if memory runs out. */
[[nodiscard]] tutti_user_operation *tutti_user_operation_create(MPI_Op op, MPI_Datatype handle, const tutti_type *type);
void tutti_user_operation_destroy(tutti_user_operation *operation);

/* Computes right = left (op) right with one call of the operation, on at most INT_MAX whole elements. Returns an MPI
 * error code. */
int tutti_user_operation_apply(tutti_user_operation *operation, const char *left, char *right, size_t bytes);

/* For the wrapper of MPI_Op_free. If a call is using `op`, returns true, and frees it when the last such call ends. */
bool tutti_op_defer_free(MPI_Op op);

/* Set when that wrapper is loaded. */
extern bool tutti_op_free_is_wrapped;
