"""Scan and Exscan through the preload. The stress test and the simulator cover their forms and sizes."""

import unittest

from job_fixture import JobFixture

DOUBLING = "--algorithm=scan=doubling,exscan=doubling"
CHAIN = "--algorithm=scan=chain,exscan=chain"


class Scans(JobFixture):
    def test_long_sums_of_reals_are_sequential_whatever_is_forced(self):
        for hosts, options in ("n0,n1,n1,n0,n4", [DOUBLING]), ("n0,n0,n0", []), ("n0,n1", []):
            with self.subTest(hosts):
                _, served = self.run_job(["--overlap", *options], "scans", "sequential_sums", hosts=hosts)
                self.assertEqual({served_by for _, served_by in served}, {"chain"})

    def test_short_sums_of_reals_stay_with_the_native_mpi(self):
        _, served = self.run_job([CHAIN], "scans", "short_sum_of_reals", hosts="n0,n1,n1")
        self.assertEqual(served, {("scan", "host: no gain predicted")})

    def test_short_calls_between_two_ranks_of_a_host(self):
        _, served = self.run_job([], "scans", "repeated_short_calls", hosts="n0,n0")
        self.assertEqual(served, {("scan", "chain"), ("exscan", "chain")})

    def test_types_with_gaps_and_ranks_that_run_ahead(self):
        for option, algorithm in (CHAIN, "chain"), (DOUBLING, "doubling"):
            with self.subTest(algorithm):
                _, served = self.run_job([option], "scans", "padded_pairs", "no_rank_waits_for_a_higher_one")
                self.assertEqual(served, {("scan", algorithm), ("exscan", algorithm)})


if __name__ == "__main__":
    unittest.main()
