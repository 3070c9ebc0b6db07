! The hangs of hangs.c, through the module mpi_f08 if F08 is defined, and otherwise through the module mpi.
program hangs
#ifdef F08
    use mpi_f08
    implicit none
    type(MPI_Comm) :: comm
    type(MPI_Request) :: request
#else
    use mpi
    implicit none
    integer :: comm, request
#endif
    integer, parameter :: sigkill = 9, sigstop = 19
    character(len=20) :: hang
    integer :: rank, number = 0, total, ierror
    logical :: is_complete = .false.

    call MPI_Init(ierror)
    call MPI_Comm_rank(MPI_COMM_WORLD, rank, ierror)
    call get_command_argument(1, hang)

    select case (hang)
    case ("missing")
        call MPI_Barrier(MPI_COMM_WORLD, ierror) ! @before_computing
        if (rank == 2) call sleep(1000)
        call MPI_Allreduce(number, total, 1, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, ierror) ! @missing
    case ("mismatch")
        if (rank == 0) call MPI_Barrier(MPI_COMM_WORLD, ierror) ! @mismatch_barrier
        call MPI_Allreduce(number, total, 1, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, ierror) ! @mismatch_allreduce
    case ("roots")
        call MPI_Bcast(number, 1, MPI_INTEGER, merge(1, 0, rank == 0), MPI_COMM_WORLD, ierror) ! @roots
    case ("finalized")
        call MPI_Comm_split(MPI_COMM_WORLD, mod(rank, 2), 0, comm, ierror)
        if (rank /= 3) call MPI_Barrier(comm, ierror) ! @finalized
        call MPI_Comm_free(comm, ierror)
    case ("stopped")
        if (rank == 1) call kill(getpid(), sigstop)
        call MPI_Barrier(MPI_COMM_WORLD, ierror) ! @stopped
    case ("receives")
        call MPI_Recv(number, 1, MPI_INTEGER, mod(rank + 1, 4), 7, MPI_COMM_WORLD, MPI_STATUS_IGNORE, ierror) ! @receives
    case ("sends")
        if (rank >= 2) call MPI_Ssend(number, 1, MPI_INTEGER, 5 - rank, 7, MPI_COMM_WORLD, ierror) ! @sends
        call MPI_Barrier(MPI_COMM_WORLD, ierror) ! @sends_barrier
    case ("tags")
        if (rank == 0) call MPI_Ssend(number, 1, MPI_INTEGER, 1, 7, MPI_COMM_WORLD, ierror) ! @tags_send
        if (rank == 1) call MPI_Recv(number, 1, MPI_INTEGER, 0, 8, MPI_COMM_WORLD, MPI_STATUS_IGNORE, ierror) ! @tags_receive
    case ("wildcard")
        call MPI_Probe(MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, MPI_STATUS_IGNORE, ierror) ! @wildcard
    case ("dead")
        if (rank == 3) call kill(getpid(), sigkill)
        call MPI_Recv(number, 1, MPI_INTEGER, 3, 7, MPI_COMM_WORLD, MPI_STATUS_IGNORE, ierror) ! @dead
    case ("waits")
        call MPI_Comm_split(MPI_COMM_WORLD, 0, -rank, comm, ierror)
        if (rank >= 2) call MPI_Irecv(number, 1, MPI_INTEGER, rank - 2, 7, comm, request, ierror)
        if (rank >= 2) call MPI_Wait(request, MPI_STATUS_IGNORE, ierror) ! @waits
    case ("polling")
        if (rank == 1) call MPI_Irecv(number, 1, MPI_INTEGER, 2, 7, MPI_COMM_WORLD, request, ierror)
        do while (rank == 1 .and. .not. is_complete)
            call MPI_Test(request, is_complete, MPI_STATUS_IGNORE, ierror) ! @polling
        end do
    end select

    call MPI_Finalize(ierror) ! @finalize
end program
