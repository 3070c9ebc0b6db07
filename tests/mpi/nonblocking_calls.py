"""The non-blocking calls of nonblocking_calls.c through mpi4py."""

import numpy as np
from mpi4py import MPI

comm = MPI.COMM_WORLD.Split(0, MPI.COMM_WORLD.rank)
others = np.arange(comm.size, dtype=np.intc)
total, sent, received = np.ones(1, np.intc), 10 * comm.rank + others, np.zeros_like(others)
blocks = [1] * comm.size, list(4 * others), [MPI.INTEGER] * comm.size
MPI.Request.Waitall([comm.Iallreduce(MPI.IN_PLACE, [total, MPI.INTEGER]),
                     comm.Ialltoallw([sent, *blocks], [received, *blocks]), comm.Ibarrier()])
assert total[0] == comm.size and (received == 10 * others + comm.rank).all()
