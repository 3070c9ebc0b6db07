! The calls of calls.c through mpif.h (HEADER), the mpi module, or mpi_f08 (F08), which leaves out ierror.
#ifdef F08
#define HANDLE(kind) type(kind)
#define IERROR
#else
#define HANDLE(kind) integer
#define IERROR , ierror
#endif

subroutine make_calls() bind(C)
#if defined F08
  use mpi_f08
#elif !defined HEADER
  use mpi
#endif
  implicit none
#ifdef HEADER
  include 'mpif.h'
#endif
#ifdef F08
  procedure(MPI_User_function) :: add_integers
#else
  external add_integers
#endif
  integer, parameter :: n = 4
  integer :: rank, rank_count, root, to, i, ierror, provided
  integer :: send_blocks(n, 0:7), counts(0:7), offsets(0:7), reversed_offsets(0:7)
  integer, volatile, save :: receive_blocks(n, 0:7)
  integer(MPI_ADDRESS_KIND) :: address(1)
  HANDLE(MPI_Comm) :: comm
  HANDLE(MPI_Datatype) :: absolute_type
  HANDLE(MPI_Op) :: user_sum

  ierror = -1
#ifdef HEADER
  call MPI_Init(ierror)
#else
  call MPI_Init_thread(MPI_THREAD_FUNNELED, provided IERROR)
#endif
  call MPI_Comm_dup(MPI_COMM_WORLD, comm IERROR)
  call MPI_Comm_rank(comm, rank IERROR)
  call MPI_Comm_size(comm, rank_count IERROR)
  do to = 0, rank_count - 1
    counts(to) = n
    offsets(to) = to * n
    reversed_offsets(to) = (rank_count - 1 - to) * n
    send_blocks(:, to) = [(get_first_value(rank, to) + i, i = 0, n - 1)]
  end do
  call MPI_Get_address(receive_blocks, address(1) IERROR)
  call MPI_Type_create_hindexed(1, [n], address, MPI_INTEGER, absolute_type IERROR)
  call MPI_Type_commit(absolute_type IERROR)
  call MPI_Op_create(add_integers, .true., user_sum IERROR)
  ierror = -1
  call MPI_Barrier(MPI_COMM_WORLD, ierror)
  if (ierror /= MPI_SUCCESS) error stop 'ierror is not set'
  call MPI_Pcontrol(7)
  call call_rootless()
  call MPI_Pcontrol(-7)
  do root = 0, rank_count - 1
    call call_rooted()
  end do
  call MPI_Finalize(ierror)

contains

  integer function get_first_value(from, to)
    integer, intent(in) :: from, to
    get_first_value = 100 * from + 10 * to
  end function

  subroutine expect_block(name, index, value, step)
    character(*), intent(in) :: name
    integer, intent(in) :: index, value, step
    if (any(receive_blocks(:, index) /= [(value + step * i, i = 0, n - 1)])) error stop name
    receive_blocks(:, index) = -1
  end subroutine

  subroutine expect_sum(name, to)
    character(*), intent(in) :: name
    integer, intent(in) :: to
    call expect_block(name, 0, (get_first_value(0, to) + get_first_value(rank_count - 1, to)) * rank_count / 2, &
                      rank_count)
  end subroutine

  subroutine expect_all(name, to, reversed)
    character(*), intent(in) :: name
    integer, intent(in) :: to
    logical, intent(in) :: reversed
    integer :: from
    do from = 0, rank_count - 1
      call expect_block(name, merge(rank_count - 1 - from, from, reversed), get_first_value(from, to), 1)
    end do
  end subroutine

  subroutine call_rooted()
    receive_blocks(:, 0) = send_blocks(:, 0)
    call MPI_Bcast(receive_blocks, n, MPI_INTEGER, root, comm IERROR)
    call expect_block('bcast', 0, get_first_value(root, 0), 1)
    receive_blocks(:, 0) = send_blocks(:, 0)
    call MPI_Bcast(MPI_BOTTOM, 1, absolute_type, root, comm IERROR)
    call expect_block('bcast from the bottom', 0, get_first_value(root, 0), 1)
    call MPI_Reduce(send_blocks, receive_blocks, n, MPI_INTEGER, MPI_SUM, root, comm IERROR)
    if (rank == root) call expect_sum('reduce', 0)
    call MPI_Gather(send_blocks(:, root), n, MPI_INTEGER, receive_blocks, n, MPI_INTEGER, root, comm IERROR)
    if (rank == root) call expect_all('gather', root, .false.)
    call MPI_Gatherv(send_blocks(:, root), n, MPI_INTEGER, receive_blocks, counts, reversed_offsets, MPI_INTEGER, &
                     root, comm IERROR)
    if (rank == root) then
      call expect_all('gatherv', root, .true.)
      call MPI_Scatter(send_blocks, n, MPI_INTEGER, MPI_IN_PLACE, n, MPI_INTEGER, root, comm IERROR)
    else
      call MPI_Scatter(send_blocks, n, MPI_INTEGER, receive_blocks, n, MPI_INTEGER, root, comm IERROR)
      call expect_block('scatter in place', 0, get_first_value(root, rank), 1)
    end if
    call MPI_Scatterv(send_blocks, counts, reversed_offsets, MPI_INTEGER, receive_blocks, n, MPI_INTEGER, &
                      root, comm IERROR)
    call expect_block('scatterv', 0, get_first_value(root, rank_count - 1 - rank), 1)
  end subroutine

  subroutine call_rootless()
    call MPI_Allreduce(send_blocks, receive_blocks, n, MPI_INTEGER, user_sum, comm IERROR)
    call expect_sum('allreduce', 0)
    receive_blocks(:, 0) = send_blocks(:, 0)
    call MPI_Allreduce(MPI_IN_PLACE, receive_blocks, n, MPI_INTEGER, MPI_SUM, comm IERROR)
    call expect_sum('allreduce in place', 0)
    receive_blocks(:, rank) = send_blocks(:, 0)
    call MPI_Allgather(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, receive_blocks, n, MPI_INTEGER, comm IERROR)
    call expect_all('allgather in place', 0, .false.)
    call MPI_Allgatherv(send_blocks, n, MPI_INTEGER, receive_blocks, counts, reversed_offsets, MPI_INTEGER, comm IERROR)
    call expect_all('allgatherv', 0, .true.)
    call MPI_Reduce_scatter_block(send_blocks, receive_blocks, n, MPI_INTEGER, MPI_SUM, comm IERROR)
    call expect_sum('reduce_scatter_block', rank)
    call MPI_Reduce_scatter(send_blocks, receive_blocks, counts, MPI_INTEGER, MPI_SUM, comm IERROR)
    call expect_sum('reduce_scatter', rank)
    call MPI_Scan(send_blocks, receive_blocks, n, MPI_INTEGER, MPI_SUM, comm IERROR)
    call expect_block('scan', 0, get_first_value(rank, 0) * (rank + 1) / 2, rank + 1)
    call MPI_Exscan(send_blocks, receive_blocks, n, MPI_INTEGER, MPI_SUM, comm IERROR)
    if (rank > 0) call expect_block('exscan', 0, get_first_value(rank - 1, 0) * rank / 2, rank)
    call MPI_Alltoall(send_blocks, n, MPI_INTEGER, receive_blocks, n, MPI_INTEGER, comm IERROR)
    call expect_all('alltoall', rank, .false.)
    call MPI_Alltoallv(send_blocks, counts, offsets, MPI_INTEGER, receive_blocks, counts, reversed_offsets, &
                       MPI_INTEGER, comm IERROR)
    call expect_all('alltoallv', rank, .true.)
  end subroutine
end subroutine

#ifdef F08
subroutine add_integers(from_address, into_address, count, datatype)
  use, intrinsic :: iso_c_binding
  use mpi_f08, only: MPI_Datatype
  type(c_ptr), value :: from_address, into_address
  integer :: count
  type(MPI_Datatype) :: datatype
  integer, pointer :: from(:), into(:)
  call c_f_pointer(from_address, from, [count])
  call c_f_pointer(into_address, into, [count])
#else
subroutine add_integers(from, into, count, datatype)
  integer :: count, datatype, from(count), into(count)
#endif
  into = into + from
end subroutine

program calls
  interface
    subroutine make_calls() bind(C)
    end subroutine
  end interface
  call make_calls()
end program
