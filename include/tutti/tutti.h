/* Collectives planned for the cluster, for programs that link to libtutti. */
#ifndef TUTTI_TUTTI_H
#define TUTTI_TUTTI_H

#include <mpi.h>
#include <tutti/status.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Reads the TUTTI_* settings and determines the cluster's topology. Call it after MPI_Init, on all ranks of
 * MPI_COMM_WORLD; they all get the same status. Further calls do nothing. MPI_Finalize releases everything. */
tutti_status tutti_start(tutti_error *error);

/* Each of these has the parameters, the meaning and the error handling of the MPI function of its name, and runs
 * tutti's plan or the native MPI's algorithm, whichever is predicted to be faster. Before tutti_start it always calls
 * the native MPI. All ranks of the communicator must use tutti's function for the call, unless the program runs under
 * `tutti run`. */
int tutti_bcast(void *recvbuf, int recvcount, MPI_Datatype recvtype, int root, MPI_Comm comm);
int tutti_reduce(const void *sendbuf, void *recvbuf, int recvcount, MPI_Datatype recvtype, MPI_Op op, int root,
                 MPI_Comm comm);
int tutti_allreduce(const void *sendbuf, void *recvbuf, int recvcount, MPI_Datatype recvtype, MPI_Op op, MPI_Comm comm);
int tutti_scan(const void *sendbuf, void *recvbuf, int recvcount, MPI_Datatype recvtype, MPI_Op op, MPI_Comm comm);
int tutti_exscan(const void *sendbuf, void *recvbuf, int recvcount, MPI_Datatype recvtype, MPI_Op op, MPI_Comm comm);
int tutti_barrier(MPI_Comm comm);
int tutti_allgather(const void *sendbuf, int sendcount, MPI_Datatype sendtype, void *recvbuf, int recvcount,
                    MPI_Datatype recvtype, MPI_Comm comm);
int tutti_allgatherv(const void *sendbuf, int sendcount, MPI_Datatype sendtype, void *recvbuf, const int *recvcounts,
                     const int *rdispls, MPI_Datatype recvtype, MPI_Comm comm);
int tutti_reduce_scatter_block(const void *sendbuf, void *recvbuf, int recvcount, MPI_Datatype recvtype, MPI_Op op,
                               MPI_Comm comm);
int tutti_reduce_scatter(const void *sendbuf, void *recvbuf, const int *recvcounts, MPI_Datatype recvtype, MPI_Op op,
                         MPI_Comm comm);
int tutti_alltoall(const void *sendbuf, int sendcount, MPI_Datatype sendtype, void *recvbuf, int recvcount,
                   MPI_Datatype recvtype, MPI_Comm comm);
int tutti_alltoallv(const void *sendbuf, const int *sendcounts, const int *sdispls, MPI_Datatype sendtype,
                    void *recvbuf, const int *recvcounts, const int *rdispls, MPI_Datatype recvtype, MPI_Comm comm);
int tutti_alltoallw(const void *sendbuf, const int *sendcounts, const int *sdispls, const MPI_Datatype *sendtypes,
                    void *recvbuf, const int *recvcounts, const int *rdispls, const MPI_Datatype *recvtypes,
                    MPI_Comm comm);
int tutti_gather(const void *sendbuf, int sendcount, MPI_Datatype sendtype, void *recvbuf, int recvcount,
                 MPI_Datatype recvtype, int root, MPI_Comm comm);
int tutti_gatherv(const void *sendbuf, int sendcount, MPI_Datatype sendtype, void *recvbuf, const int *recvcounts,
                  const int *rdispls, MPI_Datatype recvtype, int root, MPI_Comm comm);
int tutti_scatter(const void *sendbuf, int sendcount, MPI_Datatype sendtype, void *recvbuf, int recvcount,
                  MPI_Datatype recvtype, int root, MPI_Comm comm);
int tutti_scatterv(const void *sendbuf, const int *sendcounts, const int *sdispls, MPI_Datatype sendtype, void *recvbuf,
                   int recvcount, MPI_Datatype recvtype, int root, MPI_Comm comm);

/* The non-blocking forms. The request is a native MPI request, which any MPI_Wait or MPI_Test function accepts. */
int tutti_ibcast(void *recvbuf, int recvcount, MPI_Datatype recvtype, int root, MPI_Comm comm, MPI_Request *request);
int tutti_ireduce(const void *sendbuf, void *recvbuf, int recvcount, MPI_Datatype recvtype, MPI_Op op, int root,
                  MPI_Comm comm, MPI_Request *request);
int tutti_iallreduce(const void *sendbuf, void *recvbuf, int recvcount, MPI_Datatype recvtype, MPI_Op op, MPI_Comm comm,
                     MPI_Request *request);
int tutti_iscan(const void *sendbuf, void *recvbuf, int recvcount, MPI_Datatype recvtype, MPI_Op op, MPI_Comm comm,
                MPI_Request *request);
int tutti_iexscan(const void *sendbuf, void *recvbuf, int recvcount, MPI_Datatype recvtype, MPI_Op op, MPI_Comm comm,
                  MPI_Request *request);
int tutti_ibarrier(MPI_Comm comm, MPI_Request *request);
int tutti_iallgather(const void *sendbuf, int sendcount, MPI_Datatype sendtype, void *recvbuf, int recvcount,
                     MPI_Datatype recvtype, MPI_Comm comm, MPI_Request *request);
int tutti_iallgatherv(const void *sendbuf, int sendcount, MPI_Datatype sendtype, void *recvbuf, const int *recvcounts,
                      const int *rdispls, MPI_Datatype recvtype, MPI_Comm comm, MPI_Request *request);
int tutti_ireduce_scatter_block(const void *sendbuf, void *recvbuf, int recvcount, MPI_Datatype recvtype, MPI_Op op,
                                MPI_Comm comm, MPI_Request *request);
int tutti_ireduce_scatter(const void *sendbuf, void *recvbuf, const int *recvcounts, MPI_Datatype recvtype, MPI_Op op,
                          MPI_Comm comm, MPI_Request *request);
int tutti_ialltoall(const void *sendbuf, int sendcount, MPI_Datatype sendtype, void *recvbuf, int recvcount,
                    MPI_Datatype recvtype, MPI_Comm comm, MPI_Request *request);
int tutti_ialltoallv(const void *sendbuf, const int *sendcounts, const int *sdispls, MPI_Datatype sendtype,
                     void *recvbuf, const int *recvcounts, const int *rdispls, MPI_Datatype recvtype, MPI_Comm comm,
                     MPI_Request *request);
int tutti_ialltoallw(const void *sendbuf, const int *sendcounts, const int *sdispls, const MPI_Datatype *sendtypes,
                     void *recvbuf, const int *recvcounts, const int *rdispls, const MPI_Datatype *recvtypes,
                     MPI_Comm comm, MPI_Request *request);
int tutti_igather(const void *sendbuf, int sendcount, MPI_Datatype sendtype, void *recvbuf, int recvcount,
                  MPI_Datatype recvtype, int root, MPI_Comm comm, MPI_Request *request);
int tutti_igatherv(const void *sendbuf, int sendcount, MPI_Datatype sendtype, void *recvbuf, const int *recvcounts,
                   const int *rdispls, MPI_Datatype recvtype, int root, MPI_Comm comm, MPI_Request *request);
int tutti_iscatter(const void *sendbuf, int sendcount, MPI_Datatype sendtype, void *recvbuf, int recvcount,
                   MPI_Datatype recvtype, int root, MPI_Comm comm, MPI_Request *request);
int tutti_iscatterv(const void *sendbuf, const int *sendcounts, const int *sdispls, MPI_Datatype sendtype,
                    void *recvbuf, int recvcount, MPI_Datatype recvtype, int root, MPI_Comm comm, MPI_Request *request);

/* The persistent forms, which exist if the native MPI has them. Their requests are waited for and tested like any
 * other, but unless the program runs under `tutti run`, only these two functions may start and free them. */
int tutti_request_start(MPI_Request *request);
int tutti_request_free(MPI_Request *request);
int tutti_bcast_init(void *recvbuf, int recvcount, MPI_Datatype recvtype, int root, MPI_Comm comm, MPI_Info info,
                     MPI_Request *request);
int tutti_reduce_init(const void *sendbuf, void *recvbuf, int recvcount, MPI_Datatype recvtype, MPI_Op op, int root,
                      MPI_Comm comm, MPI_Info info, MPI_Request *request);
int tutti_allreduce_init(const void *sendbuf, void *recvbuf, int recvcount, MPI_Datatype recvtype, MPI_Op op,
                         MPI_Comm comm, MPI_Info info, MPI_Request *request);
int tutti_scan_init(const void *sendbuf, void *recvbuf, int recvcount, MPI_Datatype recvtype, MPI_Op op, MPI_Comm comm,
                    MPI_Info info, MPI_Request *request);
int tutti_exscan_init(const void *sendbuf, void *recvbuf, int recvcount, MPI_Datatype recvtype, MPI_Op op,
                      MPI_Comm comm, MPI_Info info, MPI_Request *request);
int tutti_barrier_init(MPI_Comm comm, MPI_Info info, MPI_Request *request);
int tutti_allgather_init(const void *sendbuf, int sendcount, MPI_Datatype sendtype, void *recvbuf, int recvcount,
                         MPI_Datatype recvtype, MPI_Comm comm, MPI_Info info, MPI_Request *request);
int tutti_allgatherv_init(const void *sendbuf, int sendcount, MPI_Datatype sendtype, void *recvbuf,
                          const int *recvcounts, const int *rdispls, MPI_Datatype recvtype, MPI_Comm comm,
                          MPI_Info info, MPI_Request *request);
int tutti_reduce_scatter_block_init(const void *sendbuf, void *recvbuf, int recvcount, MPI_Datatype recvtype, MPI_Op op,
                                    MPI_Comm comm, MPI_Info info, MPI_Request *request);
int tutti_reduce_scatter_init(const void *sendbuf, void *recvbuf, const int *recvcounts, MPI_Datatype recvtype,
                              MPI_Op op, MPI_Comm comm, MPI_Info info, MPI_Request *request);
int tutti_alltoall_init(const void *sendbuf, int sendcount, MPI_Datatype sendtype, void *recvbuf, int recvcount,
                        MPI_Datatype recvtype, MPI_Comm comm, MPI_Info info, MPI_Request *request);
int tutti_alltoallv_init(const void *sendbuf, const int *sendcounts, const int *sdispls, MPI_Datatype sendtype,
                         void *recvbuf, const int *recvcounts, const int *rdispls, MPI_Datatype recvtype, MPI_Comm comm,
                         MPI_Info info, MPI_Request *request);
int tutti_alltoallw_init(const void *sendbuf, const int *sendcounts, const int *sdispls, const MPI_Datatype *sendtypes,
                         void *recvbuf, const int *recvcounts, const int *rdispls, const MPI_Datatype *recvtypes,
                         MPI_Comm comm, MPI_Info info, MPI_Request *request);
int tutti_gather_init(const void *sendbuf, int sendcount, MPI_Datatype sendtype, void *recvbuf, int recvcount,
                      MPI_Datatype recvtype, int root, MPI_Comm comm, MPI_Info info, MPI_Request *request);
int tutti_gatherv_init(const void *sendbuf, int sendcount, MPI_Datatype sendtype, void *recvbuf, const int *recvcounts,
                       const int *rdispls, MPI_Datatype recvtype, int root, MPI_Comm comm, MPI_Info info,
                       MPI_Request *request);
int tutti_scatter_init(const void *sendbuf, int sendcount, MPI_Datatype sendtype, void *recvbuf, int recvcount,
                       MPI_Datatype recvtype, int root, MPI_Comm comm, MPI_Info info, MPI_Request *request);
int tutti_scatterv_init(const void *sendbuf, const int *sendcounts, const int *sdispls, MPI_Datatype sendtype,
                        void *recvbuf, int recvcount, MPI_Datatype recvtype, int root, MPI_Comm comm, MPI_Info info,
                        MPI_Request *request);

#ifdef __cplusplus
}
#endif

#endif
