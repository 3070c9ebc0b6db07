/* Preloaded, this makes the native MPI's Gather of doubles lose its data, which `tutti bench` has to notice. */
#include <dlfcn.h>
#include <mpi.h>

int PMPI_Gather(const void *sendbuf, int sendcount, MPI_Datatype sendtype, void *recvbuf, int recvcount,
                MPI_Datatype recvtype, int root, MPI_Comm comm)
{
    typeof(&PMPI_Gather) next = (typeof(&PMPI_Gather))dlsym(RTLD_NEXT, "PMPI_Gather");
    return sendtype == MPI_DOUBLE ? MPI_SUCCESS
                                  : next(sendbuf, sendcount, sendtype, recvbuf, recvcount, recvtype, root, comm);
}
