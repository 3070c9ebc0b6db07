"""The hangs of hangs.c, through mpi4py."""

import os
import signal
import sys

from mpi4py import MPI

world = MPI.COMM_WORLD
rank = world.Get_rank()
value = [bytearray(4), MPI.INT]


def hang_in_collective(kind):
    if kind == "missing":
        world.Barrier()
        if rank == 2:
            signal.pause()  # @before_computing
        world.Allreduce(MPI.IN_PLACE, value)  # @missing
    elif kind == "mismatch":
        if rank == 0:
            world.Barrier()  # @mismatch_barrier
        world.Allreduce(MPI.IN_PLACE, value)  # @mismatch_allreduce
    elif kind == "roots":
        world.Bcast(value, root=int(rank == 0))  # @roots
    elif kind == "finalized":
        half = world.Split(rank % 2)
        if rank != 3:
            half.Barrier()  # @finalized
        half.Free()
    elif kind == "stopped":
        if rank == 1:
            os.kill(os.getpid(), signal.SIGSTOP)
        world.Barrier()  # @stopped


def hang_in_message(kind):
    if kind == "receives":
        world.Recv(value, (rank + 1) % 4, 7)  # @receives
    elif kind == "sends":
        if rank >= 2:
            world.Ssend(value, 5 - rank, 7)  # @sends
        world.Barrier()  # @sends_barrier
    elif kind == "tags" and rank == 0:
        world.Ssend(value, 1, 7)  # @tags_send
    elif kind == "tags" and rank == 1:
        world.Recv(value, 0, 8)  # @tags_receive
    elif kind == "wildcard":
        world.Probe()  # @wildcard
    elif kind == "dead":
        if rank == 3:
            os.kill(os.getpid(), signal.SIGKILL)
        world.Recv(value, 3, 7)  # @dead


def hang_in_request(kind):
    if kind == "waits":
        reversed_world = world.Split(0, -rank)
        if rank >= 2:
            reversed_world.Irecv(value, rank - 2, 7).Wait()  # @waits
    elif kind == "polling" and rank == 1:
        request = world.Irecv(value, 2, 7)
        while not request.Test():  # @polling
            pass


hang_in_collective(sys.argv[1])
hang_in_message(sys.argv[1])
hang_in_request(sys.argv[1])
MPI.Finalize()  # @finalize
