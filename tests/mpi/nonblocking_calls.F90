! The calls of nonblocking_calls.c through mpif.h (HEADER) or mpi_f08 (F08).
#ifdef F08
#define HANDLE(kind) type(kind)
#else
#define HANDLE(kind) integer
#endif

program nonblocking_calls
#ifdef F08
  use mpi_f08
#ifdef EXTENSION
  use mpi_f08_ext
#endif
#endif
  implicit none
#ifdef HEADER
  include 'mpif.h'
#endif
  integer :: rank, rank_count, i, round, ierror, counts(0:7), displacements(0:7)
  integer, asynchronous, volatile :: total(1), out(0:7), in(0:7), shared(1)
  HANDLE(MPI_Comm) :: comm
  HANDLE(MPI_Datatype) :: types(0:7)
  HANDLE(MPI_Request) :: requests(3)

  call MPI_Init(ierror)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, ierror)
  call MPI_Comm_split(MPI_COMM_WORLD, 0, rank, comm, ierror)
  call MPI_Comm_size(comm, rank_count, ierror)
  counts = 1
  types = MPI_INTEGER
  displacements = [(4 * i, i = 0, 7)]
  out = [(10 * rank + i, i = 0, 7)]
  total = 1
  call MPI_Iallreduce(MPI_IN_PLACE, total, 1, MPI_INTEGER, MPI_SUM, comm, requests(1), ierror)
  call MPI_Ialltoallw(out, counts, displacements, types, in, counts, displacements, types, comm, requests(2), ierror)
  call MPI_Ibarrier(comm, requests(3), ierror)
  call MPI_Waitall(3, requests, MPI_STATUSES_IGNORE, ierror)
  if (total(1) /= rank_count .or. any(in(:rank_count - 1) /= [(10 * i + rank, i = 0, rank_count - 1)])) error stop 'non-blocking'
#ifdef EXTENSION
  call MPIX_Bcast_init(shared, 1, MPI_INTEGER, 0, comm, MPI_INFO_NULL, requests(1), ierror)
#else
  call MPI_Bcast_init(shared, 1, MPI_INTEGER, 0, comm, MPI_INFO_NULL, requests(1), ierror)
#endif
  do round = 1, 2
    shared = rank + round
    if (round == 1) call MPI_Start(requests(1), ierror)
    if (round == 2) call MPI_Startall(1, requests, ierror)
    call MPI_Wait(requests(1), MPI_STATUS_IGNORE, ierror)
    if (shared(1) /= round) error stop 'persistent'
  end do
  call MPI_Request_free(requests(1), ierror)
  call MPI_Finalize(ierror)
end program
