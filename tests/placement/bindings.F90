! Makes a ring with `reorder`, in two ways, and sends around it. Each rank sends 4 + 2 * 8 + 12 bytes to its successor,
! and 20 + 4 to every rank. Rank 0 prints the world ranks in the order of each ring.
#ifdef F08
#define HANDLE(kind) type(kind)
#define ERROR
#else
#define HANDLE(kind) integer
#define ERROR , error
#endif

subroutine exchange() bind(c, name='exchange')
#ifdef F08
  use mpi_f08
#else
  use mpi
#endif
  implicit none
  HANDLE(MPI_Comm) :: ring, graph
  HANDLE(MPI_Request) :: requests(2)
  HANDLE(MPI_Datatype) :: types(16)
  integer :: error, rank_count, world_rank, previous, next, i
  integer :: sent(256) = 0, received(256) = 0, members(16), counts(16) = 1, offsets(16)

  call MPI_Init(error)
  call MPI_Comm_size(MPI_COMM_WORLD, rank_count ERROR)
  call MPI_Comm_rank(MPI_COMM_WORLD, world_rank ERROR)
  call MPI_Cart_create(MPI_COMM_WORLD, 1, [rank_count], [.true.], .true., ring ERROR)
  call MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, 1, [modulo(world_rank - 1, rank_count)], MPI_UNWEIGHTED, 1, &
                                      [modulo(world_rank + 1, rank_count)], MPI_UNWEIGHTED, MPI_INFO_NULL, .true., graph ERROR)
  call MPI_Allgather(world_rank, 1, MPI_INTEGER, members, 1, MPI_INTEGER, ring ERROR)
  if (world_rank == 0) print *, 'grid', members(:rank_count)
  call MPI_Allgather(world_rank, 1, MPI_INTEGER, members, 1, MPI_INTEGER, graph ERROR)
  if (world_rank == 0) print *, 'graph', members(:rank_count)

  call MPI_Cart_shift(ring, 0, 1, previous, next ERROR)
  call MPI_Sendrecv(sent, 1, MPI_INTEGER, next, 0, received, 1, MPI_INTEGER, previous, 0, ring, MPI_STATUS_IGNORE ERROR)
  call MPI_Send_init(sent, 2, MPI_INTEGER, next, 0, ring, requests(1) ERROR)
  call MPI_Recv_init(received, 2, MPI_INTEGER, previous, 0, ring, requests(2) ERROR)
  call MPI_Startall(2, requests ERROR)
  call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE ERROR)
  do i = 1, 2
    call MPI_Start(requests(i) ERROR)
  end do
  call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE ERROR)
  do i = 1, 2
    call MPI_Request_free(requests(i) ERROR)
  end do
  call MPI_Irecv(received, 3, MPI_INTEGER, previous, 0, ring, requests(1) ERROR)
  call MPI_Issend(sent, 3, MPI_INTEGER, next, 0, ring, requests(2) ERROR)
  call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE ERROR)

  call MPI_Alltoall(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, received, 5, MPI_INTEGER, ring ERROR)
  types = MPI_INTEGER
  offsets = [(4 * i, i = 1, 16)]
  call MPI_Alltoallw(sent, counts, offsets, types, received, counts, offsets, types, ring ERROR)
  call MPI_Finalize(error)
end subroutine

program bindings
  interface
    subroutine exchange() bind(c, name='exchange')
    end subroutine
  end interface
  call exchange()
end program
