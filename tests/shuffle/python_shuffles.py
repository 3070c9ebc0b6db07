"""MapReduce, sort and feeds from Python, against NumPy. Runs as an MPI job of at least 3 ranks, all of which test."""

import unittest

import numpy
import tutti
from mpi4py import MPI
from numpy.testing import assert_array_equal

world = MPI.COMM_WORLD


def get_local_share(array):
    """Rank 1 gets nothing, and the other shares are unequal."""
    ends = [len(array) * max(1, rank) ** 2 // (world.size - 1) ** 2 for rank in range(world.size)]
    return array[([0] + ends)[world.rank]:ends[world.rank]]


class Shuffles(unittest.TestCase):
    def setUp(self):
        self.random = numpy.random.default_rng(1)

    def test_sort_is_numpys_stable_sort_for_every_type_of_key(self):
        numbers = self.random.normal(size=3000) * 50
        floats = numpy.concatenate([[0.0, -0.0, numpy.nan, 0.0, -numpy.nan, numpy.inf, -numpy.inf], numbers])
        dates = numpy.append(numpy.datetime64("NaT"), numbers.astype("i8").astype("M8[D]"))
        all_keys = [floats.astype(dtype) for dtype in ("f2", "f4", "f8", ">f8", "S9", "U40")]
        all_keys += [numbers.astype("i8").astype(dtype) for dtype in ("?", "i1", "u2", "i4", "i8", "u8")]
        for keys in *all_keys, dates, numbers[:2], numbers[:0]:
            rows = numpy.arange(2 * len(keys)).reshape(-1, 2)
            actual = numpy.concatenate(world.allgather(tutti.sort(get_local_share(rows), get_local_share(keys))))
            assert_array_equal(actual, rows[numpy.argsort(keys, kind="stable")], str(keys.dtype))

    def test_sort_balances_equal_keys_and_takes_a_field(self):
        rows = numpy.zeros(30000, [("index", "i4"), ("key", "f8")])
        rows["index"] = range(len(rows))
        report = tutti.ShuffleReport()
        share = tutti.sort(get_local_share(rows), "key", report=report)
        assert_array_equal(numpy.concatenate(world.allgather(share)), rows)
        self.assertAlmostEqual(len(share) * world.size / len(rows), 1, delta=0.05)
        self.assertEqual(report.total_bytes, len(rows) * 20)

    def test_bad_input_on_one_rank_raises_on_all(self):
        is_faulty_rank = world.rank == 1
        self.assertRaisesRegex(ValueError, "rank 1 passes rows of float32", tutti.sort,
                               numpy.ones(3, "f4" if is_faulty_rank else "i4"))
        self.assertRaisesRegex(ValueError, "one for each of 3 rows", tutti.sort, numpy.ones(3),
                               numpy.ones(3 + is_faulty_rank))
        self.assertRaisesRegex(TypeError, "complex128", tutti.sort, numpy.ones(3, complex))
        self.assertRaisesRegex((TypeError, ValueError), "the server's data", tutti.Feed, None)

    def test_mapreduce_gives_the_same_groups_by_every_route(self):
        values = self.random.normal(size=(600, 4))
        labels = self.random.integers(0, 7, 600)

        def map_rows(batch, batch_count):
            for index in numpy.array_split(numpy.arange(600), batch_count)[batch]:
                yield (labels[index] if index % 2 else float(labels[index]), "label"), values[index]

        for replicas, route in (1, "auto"), (2, "plain"), (2, "xor"):
            report = tutti.ShuffleReport()
            groups = tutti.mapreduce(map_rows, lambda key, rows: numpy.stack(rows), replicas=replicas, route=route,
                                     report=report)
            pairs = sorted(pair for share in world.allgather(groups) for pair in share.items())
            self.assertEqual([key for key, _ in pairs], [(label, "label") for label in range(7)])
            for (label, _), rows in pairs:
                assert_array_equal(rows, values[labels == label])
            self.assertEqual(report.multicast_bytes < report.missing_bytes, route == "xor")

    def test_mapreduce_failures_reach_all_ranks(self):
        self.assertRaisesRegex((ZeroDivisionError, ValueError), "division", tutti.mapreduce,
                               lambda batch, count: [(0, 1 / (batch - 1))], max)
        self.assertRaisesRegex((KeyError, ValueError), "missing", tutti.mapreduce,
                               lambda batch, count: [("missing", 1)], lambda key, values: {}[key])
        self.assertRaisesRegex(ValueError, "replicas of batch 0 differ", tutti.mapreduce,
                               lambda batch, count: [(0, world.rank)], max, replicas=2)

    def test_a_feed_delivers_every_row_once_in_each_epoch(self):
        data = self.random.normal(size=(101, 2, 3)).astype("f4")
        with tutti.Feed(data if world.rank == 2 else None, server=2, seed=5) as feed:
            epochs = [feed.next(route) for route in ("auto", "server", "xor", "plain")]
        for rows, indices in epochs:
            assert_array_equal(rows, data[indices])
            self.assertEqual(sorted(numpy.concatenate(world.allgather(indices))), list(range(101)))
            self.assertEqual(len(rows) == 0, world.rank == 2)
        self.assertRaisesRegex(ValueError, "closed", feed.next)


if __name__ == "__main__":
    unittest.main()
