! The calls of calls.c, through mpi_f08.
program timed_calls
  use mpi_f08
  implicit none
  integer, parameter :: max_count = 700001, counts(3) = [3, 1500, max_count], call_counts(3) = [20000, 5000, 40]
  double precision, asynchronous, save :: terms(max_count), sums(max_count)
  double precision :: start
  integer :: rank, kind, size, i

  call MPI_Init()
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  do i = 1, max_count
    terms(i) = i + rank
  end do
  sums = terms
  do kind = 1, 3
    do size = 1, 3
      call call_collective(counts(size))
      call MPI_Barrier(MPI_COMM_WORLD)
      start = MPI_Wtime()
      do i = 1, call_counts(size)
        call call_collective(counts(size))
      end do
      call MPI_Barrier(MPI_COMM_WORLD)
      if (rank == 0) print '(f12.3)', 1d6 * (MPI_Wtime() - start) / call_counts(size)
    end do
  end do
  call MPI_Finalize()

contains

  subroutine call_collective(count)
    integer, intent(in) :: count
    type(MPI_Request) :: request
    if (kind == 1) call MPI_Allreduce(terms, sums, count, MPI_DOUBLE_PRECISION, MPI_SUM, MPI_COMM_WORLD)
    if (kind == 2) call MPI_Bcast(sums, count, MPI_DOUBLE_PRECISION, 0, MPI_COMM_WORLD)
    if (kind /= 3) return
    call MPI_Iallreduce(terms, sums, count, MPI_DOUBLE_PRECISION, MPI_SUM, MPI_COMM_WORLD, request)
    call MPI_Wait(request, MPI_STATUS_IGNORE)
  end subroutine
end program
