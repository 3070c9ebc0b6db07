"""Usage: plain_product.py A B C

Multiplies two .npy files with mpi4py alone. All ranks compute, including the root."""

import sys

import numpy
from mpi4py import MPI

world = MPI.COMM_WORLD
a, b = (numpy.empty(0) if world.rank else numpy.load(name) for name in sys.argv[1:3])
row_count, b_shape = world.bcast((len(a), b.shape))
counts = numpy.diff(numpy.arange(world.size + 1) * row_count // world.size)

local_rows = numpy.empty((counts[world.rank], b_shape[0]))
b = numpy.empty(b_shape) if world.rank else b
world.Scatterv((a, counts * b_shape[0]), local_rows)
world.Bcast(b)

c = numpy.empty((len(a), *b_shape[1:]))
world.Gatherv(local_rows @ b, (c, counts * (b.size // b_shape[0])))
if not world.rank:
    numpy.save(sys.argv[3], c)
