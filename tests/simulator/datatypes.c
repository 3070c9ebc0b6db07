/* The few predefined datatypes and operations that tutti's start-up and the program use, and users' operations. */
#include "simulator/native_mpi.h"

#include <stdio.h>
#include <stdlib.h>

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)

/* Zero for any other type, which tutti then takes as invalid. */
size_t sim_type_get_size(MPI_Datatype type)
{
    if (type == MPI_BYTE || type == MPI_CHAR) return 1;
    if (type == MPI_INT) return sizeof(int);
    return type == MPI_DOUBLE || type == MPI_UINT64_T ? 8 : 0;
}

static double combine_numbers(double left, double right, MPI_Op op)
{
    if (op == MPI_SUM) return left + right;
    if (op == MPI_MAX) return MAX(left, right);
    if (op == MPI_MIN) return MIN(left, right);
    if (op == MPI_LAND) return left != 0 && right != 0;
    sim_fail("the operation is not simulated");
}

static bool is_user_operation(MPI_Op op)
{
    return op != MPI_SUM && op != MPI_MAX && op != MPI_MIN && op != MPI_LAND && op != MPI_BOR;
}

typedef struct {
    MPI_User_function *function;
    int is_commutative;
} user_operation;

int PMPI_Op_create(MPI_User_function *function, int is_commutative, MPI_Op *op)
{
    user_operation *operation = sim_allocate(1, sizeof *operation);
    *operation = (user_operation){function, is_commutative};
    *op = (MPI_Op)operation;
    return MPI_SUCCESS;
}

int PMPI_Op_free(MPI_Op *op)
{
    free(*op);
    *op = MPI_OP_NULL;
    return MPI_SUCCESS;
}

int PMPI_Op_commutative(MPI_Op op, int *is_commutative)
{
    *is_commutative = ((user_operation *)op)->is_commutative;
    return MPI_SUCCESS;
}

int PMPI_Reduce_local(const void *terms, void *sums, int count, MPI_Datatype type, MPI_Op op)
{
    sim_reduce(sums, terms, count, type, op);
    return MPI_SUCCESS;
}

void sim_reduce(void *sums, const void *terms, size_t count, MPI_Datatype type, MPI_Op op)
{
    if (is_user_operation(op)) {
        ((user_operation *)op)->function((void *)terms, sums, &(int){(int)count}, &type);
        return;
    }

    for (size_t i = 0; i < count; i++) {
        if (type == MPI_INT) {
            ((int *)sums)[i] = (int)combine_numbers(((int *)sums)[i], ((const int *)terms)[i], op);
        } else if (type == MPI_DOUBLE) {
            ((double *)sums)[i] = combine_numbers(((double *)sums)[i], ((const double *)terms)[i], op);
        } else if (type == MPI_UINT64_T && (op == MPI_BOR || op == MPI_SUM)) {
            uint64_t *sum = (uint64_t *)sums + i, term = ((const uint64_t *)terms)[i];
            *sum = op == MPI_BOR ? *sum | term : *sum + term;
        } else {
            sim_fail("the reduction's datatype is not simulated");
        }
    }
}

int PMPI_Type_size_x(MPI_Datatype type, MPI_Count *size)
{
    *size = (MPI_Count)sim_type_get_size(type);
    return MPI_SUCCESS;
}

int PMPI_Type_get_extent_x(MPI_Datatype type, MPI_Count *lower_bound, MPI_Count *extent)
{
    *lower_bound = 0;
    return PMPI_Type_size_x(type, extent);
}

int PMPI_Type_get_true_extent_x(MPI_Datatype type, MPI_Count *lower_bound, MPI_Count *extent)
{
    return PMPI_Type_get_extent_x(type, lower_bound, extent);
}

int PMPI_Type_get_envelope(MPI_Datatype, int *integer_count, int *address_count, int *type_count, int *combiner)
{
    *integer_count = *address_count = *type_count = 0;
    *combiner = MPI_COMBINER_NAMED;
    return MPI_SUCCESS;
}

int PMPI_Type_create_keyval(MPI_Type_copy_attr_function *, MPI_Type_delete_attr_function *, int *key, void *)
{
    *key = MPI_KEYVAL_INVALID;
    return MPI_SUCCESS;
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
