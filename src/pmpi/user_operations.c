/* The wrappers of MPI_Op_free, which keep an operation valid for the calls that tutti is running with it. */
#include "pmpi/wrapper.h"
#include "reduction/user_operation.h"

[[gnu::constructor]] static void announce_wrappers(void)
{
    tutti_op_free_is_wrapped = true;
}

int MPI_Op_free(MPI_Op *op)
{
    if (!op || !tutti_op_defer_free(*op)) return TUTTI_NEXT(MPI_Op_free)(op);

    *op = MPI_OP_NULL;
    return MPI_SUCCESS;
}

// clang-format off
TUTTI_FORTRAN(op_free, OP_FREE, (MPI_Fint *op, MPI_Fint *ierror), (op, ierror))
// clang-format on
{
    if (!tutti_op_defer_free(PMPI_Op_f2c(*op))) {
        next(op, ierror);
        return;
    }

    *op = PMPI_Op_c2f(MPI_OP_NULL);
    *ierror = MPI_SUCCESS;
}
