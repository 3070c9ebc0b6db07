"""The calls of calls.c, through mpi4py."""

from collections.abc import Callable
from typing import Any

import numpy as np
from mpi4py import MPI

world = MPI.COMM_WORLD
CALLS: list[Callable[[Any, Any], object]] = [
    world.Allreduce,
    lambda terms, sums: world.Bcast(sums),
    lambda terms, sums: world.Iallreduce(terms, sums).Wait(),
]

for call in CALLS:
    for count, call_count in (3, 20000), (1500, 5000), (700001, 40):
        terms = np.arange(count, dtype=float) + world.rank
        sums = terms.copy()
        call(terms, sums)
        world.Barrier()
        start = MPI.Wtime()
        for _ in range(call_count):
            call(terms, sums)
        world.Barrier()
        if world.rank == 0:
            print(f"{1e6 * (MPI.Wtime() - start) / call_count:.3f}")
