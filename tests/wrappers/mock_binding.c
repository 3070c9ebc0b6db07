/* Fortran bindings that the installed Open MPI lacks: Allreduce and Send under the names ALLREDUCE and SEND. With
 * -DSENTINEL they take addresses and know MPI_IN_PLACE by that name; without, they take descriptors, as in Open MPI 6.
 * With -DCALLER, this is a program that sums 5 in place, and sends 8 bytes from rank 0 to rank 1. With
 * descriptors, rank 0 then starts a sum through the binding and the others in C. */
#include <mpi.h>
#include <stdio.h>

#ifdef SENTINEL
extern int SENTINEL;
#define WRAP(address) (address)
#define UNWRAP(argument) ((argument) == &SENTINEL ? MPI_IN_PLACE : (argument))
#define IN_PLACE (&SENTINEL)
#else
#define WRAP(address) ((void *[]){NULL, address})
#define UNWRAP(argument) (((void **)(argument))[1])
#define IN_PLACE MPI_IN_PLACE
#endif
#ifndef ALLREDUCE
#define ALLREDUCE mpi_allreduce_f08ts_
#define SEND mpi_send_f08ts_
#define IALLREDUCE mpi_iallreduce_f08ts_
void IALLREDUCE(void *out, void *in, int *count, int *type, int *op, int *comm, int *request, int *error);
#endif

void ALLREDUCE(void *out, void *in, int *count, int *type, int *op, int *comm, int *error);
void SEND(void *out, int *count, int *type, int *to, int *tag, int *comm, int *error);

#ifdef CALLER
int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    int rank, sums[2] = {5}, one = 1, two = 2, error;
    int type = MPI_Type_c2f(MPI_INT), op = MPI_Op_c2f(MPI_SUM), comm = MPI_Comm_c2f(MPI_COMM_WORLD);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    ALLREDUCE(WRAP(IN_PLACE), WRAP(sums), &one, &type, &op, &comm, &error);
    if (rank == 0) SEND(WRAP(sums), &two, &type, &one, &one, &comm, &error);
    if (rank == 1) MPI_Recv(sums, 2, MPI_INT, 0, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    if (rank == 1) printf("%d\n", sums[0]);
#ifdef IALLREDUCE
    MPI_Request request;
    int handle, count = 1;
    if (rank) {
        MPI_Iallreduce(MPI_IN_PLACE, &count, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD, &request);
    } else {
        IALLREDUCE(WRAP(IN_PLACE), WRAP(&count), &one, &type, &op, &comm, &handle, &error);
        request = MPI_Request_f2c(handle);
    }
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    if (count != 3) MPI_Abort(MPI_COMM_WORLD, 1);
#endif
    return MPI_Finalize();
}
#elif defined OPEN_MPI
#ifdef SENTINEL
int SENTINEL;
#endif

void ALLREDUCE(void *out, void *in, int *count, int *type, int *op, int *comm, int *error)
{
    *error = PMPI_Allreduce(UNWRAP(out), UNWRAP(in), *count, MPI_Type_f2c(*type), MPI_Op_f2c(*op), MPI_Comm_f2c(*comm));
}

#ifdef IALLREDUCE
void IALLREDUCE(void *out, void *in, int *count, int *type, int *op, int *comm, int *request, int *error)
{
    MPI_Request started;
    *error = PMPI_Iallreduce(UNWRAP(out), UNWRAP(in), *count, MPI_Type_f2c(*type), MPI_Op_f2c(*op), MPI_Comm_f2c(*comm),
                             &started);
    *request = MPI_Request_c2f(started);
}
#endif

void SEND(void *out, int *count, int *type, int *to, int *tag, int *comm, int *error)
{
    *error = PMPI_Send(UNWRAP(out), *count, MPI_Type_f2c(*type), *to, *tag, MPI_Comm_f2c(*comm));
}
#endif
