"""Executors, sums and sharded operators from Python. Runs as an MPI job of any size, whose root runs the tests."""

import concurrent.futures
import functools
import os
import pickle
import signal
import sys
import tempfile
import threading
import time
import tracemalloc
import unittest
from contextlib import contextmanager
from pathlib import Path

import numpy
import scipy.sparse
import tutti
from mpi4py import MPI
from numpy.testing import assert_allclose, assert_array_equal

RANK = MPI.COMM_WORLD.rank
WORKER_COUNT = MPI.COMM_WORLD.size - 1
PIDS = MPI.COMM_WORLD.gather(os.getpid())
random = numpy.random.default_rng(1)
needs_workers = unittest.skipIf(WORKER_COUNT < 4, "needs 4 workers")


@contextmanager
def freeze_ranks(*ranks):
    for rank in ranks:
        os.kill(PIDS[rank], signal.SIGSTOP)
    try:
        yield
    finally:
        for rank in ranks:
            os.kill(PIDS[rank], signal.SIGCONT)
        wait_for_all_workers()


def wait_for_all_workers():
    while True:
        tutti.matmul(team, [[1.0]], [[1.0]])
        if not team.progress.lost:
            return


def wait_for_file(path):
    """Also returns at the end of the test, which removes the directory."""
    while path.parent.exists() and not path.exists():
        time.sleep(0.005)


def block_first_attempt(directory):
    """The first attempt ends only once the file `release` exists."""
    try:
        Path(directory, "started").touch(exist_ok=False)
    except FileExistsError:
        return "backup"
    wait_for_file(Path(directory, "release"))
    return "original"


def record_attempt(path, seconds):
    with open(path, "a") as file:
        file.write("x")
    time.sleep(seconds)


class TwoArgumentError(Exception):
    def __init__(self, first, second):
        super().__init__(f"{first} and {second}")


def raise_unpicklable_error():
    raise TwoArgumentError(1, 2)


def divide(numerator, denominator):
    return numerator / denominator


def compute_loss(weights, shard):
    residual = shard[:, 1:] @ weights - shard[:, 0]
    return {"loss": residual @ residual, "gradient": (2 * residual @ shard[:, 1:], len(shard))}


def modify_parameters(parameters, shard):
    parameters += shard
    return parameters


def return_shard(parameters, shard):
    return shard


def block_on_rank(parameters, shard):
    rank, path = parameters
    if rank == RANK:
        wait_for_file(path)
    return shard


def load_rank(shard):
    return numpy.array([RANK])


def load_block(blocks, index):
    return blocks[index]


def load_file(directory, index):
    return numpy.load(Path(directory, f"{index}.npy"))


class Case(unittest.TestCase):
    def setUp(self):
        directory = tempfile.TemporaryDirectory()
        self.addCleanup(directory.cleanup)
        self.directory = Path(directory.name)

    def save_blocks(self, blocks):
        paths = [self.directory / f"{index}.npy" for index in range(len(blocks))]
        for path, block in zip(paths, blocks):
            numpy.save(path, block)
        return paths


class Tasks(Case):
    def test_results_of_small_and_large_tasks(self):
        large = [random.normal(size=(300, 500)), numpy.asfortranarray(random.normal(size=(300, 500))), numpy.empty(0)]
        with tutti.Executor(team) as executor:
            self.assertIsInstance(executor, concurrent.futures.Executor)
            self.assertEqual(list(executor.map(pow, range(500), [2] * 500)), [i * i for i in range(500)])
            self.assertEqual(executor.submit(int, "ff", base=16).result(), 255)
            for actual, argument in zip(executor.map(numpy.negative, large), large):
                assert_array_equal(actual, -argument)
                self.assertTrue(actual.flags.writeable)
        self.assertRaisesRegex(RuntimeError, "after shutdown", executor.submit, abs, 1)

    def test_exceptions_come_back_with_their_tracebacks(self):
        with tutti.Executor(team) as executor:
            error = executor.submit(divide, 1, 0).exception()
            self.assertIsInstance(error, ZeroDivisionError)
            self.assertIn("return numerator / denominator", str(error.__cause__))

            error = executor.submit(raise_unpicklable_error).exception()
            self.assertRegex(str(error), "TwoArgumentError: 1 and 2")
            self.assertIn("raise TwoArgumentError(1, 2)", str(error.__cause__))

            self.assertEqual(executor.submit(sys.exit, 3).exception().code, 3)
            self.assertEqual(executor.submit(divide, 1, 2).result(), 0.5)

    def test_what_cannot_be_pickled_is_named(self):
        with tutti.Executor(team) as executor:
            for call, message in [((lambda: 1,), "the function .*<lambda>"),
                                  ((divide, threading.Lock(), 1), "the arguments of divide"),
                                  ((memoryview, b""), "the result of memoryview")]:
                self.assertRaisesRegex(pickle.PicklingError, message, executor.submit(*call).result)
            if WORKER_COUNT:
                self.assertRaisesRegex(pickle.UnpicklingError, "defined_on_root.*all ranks",
                                       executor.submit(defined_on_root).result)

    def test_pending_tasks_can_be_cancelled(self):
        executor = tutti.Executor(team)
        futures = [executor.submit(wait_for_file, self.directory / "release") for _ in range(WORKER_COUNT + 10)]
        self.assertTrue(futures[-1].cancel())
        executor.shutdown(wait=False, cancel_futures=True)
        (self.directory / "release").touch()
        executor.shutdown()
        self.assertTrue(all(future.done() for future in futures))
        self.assertGreaterEqual(sum(future.cancelled() for future in futures), 9)

    def test_other_calls_and_callbacks_may_run_beside_tasks(self):
        operator = tutti.Operator(team, numpy.eye(3))
        total = team.sum(return_shard, range(10))
        totals = []
        with tutti.Executor(team) as executor, tutti.Executor(team) as second_executor:
            results = executor.map(abs, range(-300, 0))
            second_executor.submit(abs, 1).add_done_callback(lambda future: totals.append(total(None)))
            for _ in range(20):
                assert_allclose(operator @ [1.0, 2, 3], [1, 2, 3])
                totals.append(total(None))
            self.assertEqual(list(results), list(range(300, 0, -1)))
        self.assertEqual(totals, [45] * 21)

    @needs_workers
    def test_a_late_task_is_backed_up(self):
        with tutti.Executor(team) as executor:
            late = executor.submit(block_first_attempt, self.directory)
            self.assertEqual(list(executor.map(abs, range(20))), list(range(20)))
            self.assertEqual(late.result(), "backup")

    @needs_workers
    def test_a_worker_inside_a_long_task_is_not_lost(self):
        with tutti.Executor(team, backups=False) as executor:
            executor.submit(record_attempt, self.directory / "attempts", 1).result()
        self.assertEqual((self.directory / "attempts").read_text(), "x")


class Sums(Case):
    def test_the_sum_is_the_serial_one_with_the_same_bits_whoever_is_late(self):
        data, weights = random.normal(size=(200, 6)), random.normal(size=5)
        expected = compute_loss(weights, data)
        for shard_count, options in (1, {}), (3, {"eager": True}), (23, {}):
            total = team.sum(compute_loss, numpy.array_split(data, shard_count), **options)
            actual = total(weights)
            assert_allclose(actual["loss"], expected["loss"], rtol=1e-13)
            assert_allclose(actual["gradient"][0], expected["gradient"][0], rtol=1e-13)
            self.assertEqual((actual["gradient"][1], actual["gradient"][1].dtype), (200, "int64"))

        for ranks in [(2,), (1, 3, 4)] if WORKER_COUNT >= 4 else []:
            with freeze_ranks(*ranks):
                self.assertEqual(pickle.dumps(total(weights)), pickle.dumps(actual))
                self.assertLessEqual(set(ranks), set(team.progress.late))

    @needs_workers
    def test_a_worker_that_stalls_inside_the_function_is_not_awaited(self):
        total = team.sum(block_on_rank, range(8))
        self.assertEqual(total((1, self.directory / "release")), 28)
        with tutti.Executor(team) as executor:
            self.assertEqual(executor.submit(abs, -1).result(), 1)

    def test_kinds_of_results(self):
        shard = [numpy.float32(1.5), 2j, (True, numpy.ones((2, 3), "i2").T), numpy.empty(0), 2**60 + 1]
        actual = team.sum(return_shard, [shard] * 3)(None)
        self.assertEqual((actual[0], actual[1], actual[2][0], actual[3].shape), (4.5, 6j, 3, (0,)))
        self.assertEqual(actual[4], 3 * 2**60 + 3)
        assert_array_equal(actual[2][1], numpy.full((3, 2), 3))

    def test_a_function_that_modifies_the_parameters_affects_no_other_shard(self):
        assert_array_equal(team.sum(modify_parameters, range(20))(numpy.ones(10000)), 210)

    def test_bad_results_are_named(self):
        ones = [numpy.ones(3)] * 6
        for shards, error, message in [
                ([*ones, numpy.ones(1), *ones], ValueError, r"return_shard.*shard 6 (it )?is 'float64\[1]'"),
                ([*ones, numpy.ones((3, 1))], ValueError, r"shard 6 (it )?is 'float64\[3, 1]'"),
                ([1, 1, None], TypeError, "return_shard for shard 2: None"),
                (["text"], TypeError, "shard 0.*<U4"),
                ([2**62] * 2, ValueError, "overflows")]:
            self.assertRaisesRegex(error, message, team.sum(return_shard, shards), None)

    def test_an_exception_leaves_the_sum_usable(self):
        total = team.sum(divide, [1, 2, 4])
        with self.assertRaises(TypeError) as caught:
            total("text")
        self.assertRegex(str(caught.exception.__cause__), r"(?s)shard \d.*numerator / denominator")
        self.assertEqual(total(4), 7)

    def test_bad_shards_and_options_are_named(self):
        paths = self.save_blocks([numpy.ones(100)] * 5)
        assert_array_equal(team.sum(return_shard, paths, load=numpy.load)(None), 5)

        os.truncate(paths[3], 200)
        self.assertRaisesRegex(OSError, "shard 3.*3.npy", team.sum, return_shard, paths, load=numpy.load)
        paths[3].unlink()
        self.assertRaisesRegex(OSError, "shard 3.*3.npy", team.sum, return_shard, paths, load=numpy.load)
        if WORKER_COUNT > 1:
            self.assertRaisesRegex(ValueError, r"shard 0 \('name'\).*changed",
                                   team.sum, return_shard, ["name"], load=load_rank)

        self.assertRaisesRegex(pickle.PicklingError, "<lambda>", team.sum, lambda *arguments: 1, [1])
        self.assertRaisesRegex(pickle.PicklingError, "<lambda>", team.sum, divide, [1], load=lambda shard: 1)
        self.assertRaisesRegex(pickle.PicklingError, "shard 1 of divide", team.sum, divide, [1, threading.Lock()])
        self.assertRaisesRegex(ValueError, "at least one shard", team.sum, divide, [])
        self.assertRaisesRegex(ValueError, "copies", team.sum, divide, [1], copies=99)


class ShardedOperators(Case):
    def assert_products(self, operator, a):
        """Some vectors have zeros, where decoding alone would miss the bound on each entry."""
        self.assertEqual((operator.shape, operator.dtype), (a.shape, a.dtype))
        tolerance = {"f": 1e-3, "F": 1e-3, "l": 0}.get(a.dtype.char, 1e-10)
        for left, matrix in (operator, a), (operator.T, a.T):
            x = (random.normal(size=(matrix.shape[1], 2)) * 9).astype(a.dtype)
            x[3:, 1] = 0
            self.assertTrue((abs(left @ x - matrix @ x) <= tolerance * (abs(matrix) @ abs(x))).all())

    def create_matrix(self, dtype):
        a = numpy.triu(random.normal(size=(90, 70)) * 9) * (1 + 1j if numpy.dtype(dtype).kind == "c" else 1)
        return (a if dtype == "l" else a * 10.0 ** random.integers(-6, 6, (90, 1))).astype(dtype)

    def test_every_source_type_and_code(self):
        for dtype, code in zip("dfDFld", [None, "mds", "steal", "mds", "mds", "none"]):
            a = self.create_matrix(dtype)
            blocks = [a[:1], a[1:1], numpy.asfortranarray(a[1:40]), a[40:].astype(a.dtype.newbyteorder())]
            numpy.save(self.directory / "a.npy", a)
            self.assert_products(tutti.Operator(team, str(self.directory / "a.npy"), code=code), a)
            self.assert_products(tutti.Operator(team, self.save_blocks(blocks), code=code), a)
            self.assert_products(tutti.Operator(team, functools.partial(load_block, blocks), blocks=4, code=code), a)

    def test_a_file_of_several_parts_in_either_order(self):
        a = random.normal(size=(1100, 1000))
        for path in self.save_blocks([a, numpy.asfortranarray(a)]):
            self.assert_products(tutti.Operator(team, path), a)

    @needs_workers
    def test_each_entry_meets_the_tolerance_while_workers_are_lost_and_replaced(self):
        matrices = [self.create_matrix(dtype) for dtype in "dFl"]
        operators = [tutti.Operator(team, functools.partial(load_block, numpy.array_split(a, 7)), blocks=7)
                     for a in matrices]
        for operator, a in zip(operators, matrices):
            self.assert_products(operator, a)

        for ranks in (1,), (2, 3):
            with freeze_ranks(*ranks):
                while team.progress.lost < len(ranks) or team.progress.recomputed:
                    for operator, a in zip(operators, matrices):
                        self.assert_products(operator, a)
                        operator @ numpy.ones(70, a.dtype)

    @needs_workers
    def test_a_block_that_changes_is_named_when_it_is_needed_again(self):
        a = random.normal(size=(80, 20))
        paths = self.save_blocks(numpy.split(a, 4))
        operators = [tutti.Operator(team, paths), tutti.Operator(team, functools.partial(load_file, self.directory),
                                                                 blocks=4)]
        numpy.save(paths[2], a[40:60] + 1e-9)
        with freeze_ranks(4):
            for operator, message in zip(operators, ["2.npy has changed", "block 2 has changed"]):
                with self.assertRaisesRegex(ValueError, message):
                    while True:
                        assert_allclose(operator @ numpy.ones(20), a.sum(axis=1), atol=1e-9, rtol=0)

    def test_bad_blocks_are_named(self):
        good = numpy.ones((4, 3))
        loader = functools.partial(load_file, self.directory)
        for block, message in [(numpy.ones((4, 2)), "2 columns"), (good.astype("f"), "float32"),
                               (numpy.ones(3), "dimension"), (good * numpy.nan, "NaN"), (good.astype("U3"), "<U3")]:
            paths = self.save_blocks([good, block, good])
            self.assertRaisesRegex(ValueError, f"1.npy .*{message}", tutti.Operator, team, paths)
            self.assertRaisesRegex((ValueError, TypeError), f"block 1 .*{message}",
                                   tutti.Operator, team, loader, blocks=3)

        numpy.save(paths[1], good)
        os.truncate(paths[1], paths[1].stat().st_size - 1)
        self.assertRaisesRegex(ValueError, "1.npy is truncated", tutti.Operator, team, paths)
        paths[1].unlink()
        self.assertRaisesRegex(OSError, "1.npy: No such file", tutti.Operator, team, paths)
        self.assertRaisesRegex(FileNotFoundError, "1.npy", tutti.Operator, team, loader, blocks=3)
        self.assertRaisesRegex(ValueError, "not a regular file", tutti.Operator, team, self.directory)
        self.assertRaisesRegex(ValueError, "at least one block", tutti.Operator, team, [])
        self.assertRaisesRegex(ValueError, "not 'lt'", tutti.Operator, team, paths[0], code="lt")
        self.assertRaisesRegex(TypeError, "blocks=N", tutti.Operator, team, loader)
        self.assertRaisesRegex(pickle.PicklingError, "<lambda>", tutti.Operator, team, lambda i: good, blocks=1)
        self.assertRaisesRegex(TypeError, "block 0 .*dense", tutti.Operator, team,
                               functools.partial(load_block, [scipy.sparse.eye(3)]), blocks=1)


class Operators(Case):
    def test_an_array_times_an_operator(self):
        a = random.normal(size=(5, 3)) + 1j * random.normal(size=(5, 3))
        operator = tutti.Operator(team, a)
        for right, matrix in (operator, a), (operator.T, a.T), (operator.H, a.conj().T), (operator.H.T, a.conj()):
            for b in random.normal(size=len(matrix)) * (1 + 2j), random.normal(size=(2, len(matrix))):
                assert_allclose(b @ right, b @ matrix)
        assert_allclose((numpy.float64(2) * operator) @ numpy.ones(3), 2 * a.sum(axis=1))
        self.assertRaisesRegex(ValueError, r"\(4,\) by an operator", lambda: numpy.ones(4) @ operator)

    def test_a_memmap_is_not_copied(self):
        path, = self.save_blocks([numpy.ones((1000, 1000))])
        tracemalloc.start()
        operator = tutti.Operator(team, numpy.load(path, mmap_mode="r"))
        peak_bytes = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        self.assertLess(peak_bytes, 10**6)
        assert_allclose(operator @ numpy.ones(1000), 1000)


with tutti.Team() as team:
    if team.is_root:
        def defined_on_root():
            pass

        unittest.main()
