"""Workers are killed under `tutti launch --survive`, on 10 ranks: first more than the codes cover, and then all."""

import contextlib
import functools
import os
import signal
import unittest

import numpy
import tutti
from mpi4py import MPI
from numpy.testing import assert_allclose

PIDS = MPI.COMM_WORLD.gather(os.getpid())
A = numpy.random.default_rng(1).normal(size=(120, 50))


def load_block(index):
    return A[10 * index:10 * index + 10]


def multiply_shard(x, index):
    return load_block(index).sum(axis=0) @ x


def square_or_crash(number):
    if number < 0:
        os.kill(os.getpid(), signal.SIGKILL)
    return number * number


def kill_ranks(ranks):
    for rank in ranks:
        with contextlib.suppress(ProcessLookupError):
            os.kill(PIDS[rank], signal.SIGKILL)


class Losses(unittest.TestCase):
    def test_results_are_right_until_no_worker_is_left(self):
        x = numpy.arange(50.0)
        operator = tutti.Operator(team, load_block, blocks=12)
        total = team.sum(multiply_shard, range(12))
        executor = tutti.Executor(team)

        futures = [executor.submit(square_or_crash, number) for number in (*range(50), -1, *range(50, 100))]
        self.assertRaisesRegex(tutti.TaskCrashed, "square_or_crash: 3 workers", futures.pop(50).result)
        self.assertEqual([future.result() for future in futures], [number**2 for number in range(100)])
        self.assertEqual(team.progress.lost, 3)

        for ranks in (), range(1, 6):
            results = executor.map(square_or_crash, range(100))
            kill_ranks(ranks)
            self.assertEqual(list(results), [number**2 for number in range(100)])
            assert_allclose(total(x), (A @ x).sum(), rtol=1e-12)
            self.assertTrue((abs(operator @ x - A @ x) <= 1e-10 * (abs(A) @ x)).all())

        kill_ranks(range(1, len(PIDS)))
        for call in executor.submit(abs, 1).result, functools.partial(total, x), functools.partial(operator.dot, x):
            self.assertRaisesRegex(tutti.WorkersLost, "no worker is left", call)
        self.assertRaises(tutti.WorkersLost, executor.submit, abs, 1)


with tutti.Team() as team:
    if team.is_root:
        unittest.main()
