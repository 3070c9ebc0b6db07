"""The bits of floating-point reductions depend only on the terms and on which ranks share a host.

The program checks its sums itself. The expected digests are listed here to compare them across MPIs and processors."""

import unittest

from harness import mpi_independent
from job_fixture import CLUSTER, HAS_HOOK, JobFixture

RACKS = CLUSTER.replace("Mbit", "Gbit").replace(" Buffer=8KiB", "")
FLAT = "SwitchName=s Nodes=n[0-5]\nNodeName=n[0-5] Rate=1Gbit\n"
LOW_LATENCY = FLAT.replace("1Gbit", "500Mbit Latency=2us Overhead=0.2us")  # the hosts vote on who is late
ALGORITHMS = [("chain", "chain", "ring"), ("ring", "knomial", "direct"), ("bruck", "circulant", "bruck-mapped"),
              ("relay", "tree", "doubling"), ("sites:2:2", "subtrees:4", "subtrees:2")]
FOUR_HOSTS_DIGEST = "0acb4f96cbae3350"


class Sums(JobFixture):
    def compute_digest(self, options, hosts, cluster, *arguments, **keywords):
        process, _ = self.run_job([*options, *["--overlap"] * (not HAS_HOOK)], "sums", *arguments, hosts=hosts,
                                  cluster=cluster, **keywords)
        return process.stdout.strip()

    def test_four_hosts(self):
        digests = {self.compute_digest([], "n0,n1,n1,n0,n4,n2", RACKS), self.compute_digest([], "n5,n2,n2,n5,n0,n3",
                                                                                            FLAT)}
        digests.add(self.compute_digest([], "n5,n2,n2,n5,n0,n3", LOW_LATENCY, env={"SUMS_LATE": "1"}))
        self.assertEqual(digests, {FOUR_HOSTS_DIGEST})

    @mpi_independent
    def test_four_hosts_with_forced_algorithms(self):
        digests = set()
        for allreduce, reduce, scatter in ALGORITHMS:
            forced = f"--algorithm=allreduce={allreduce},reduce={reduce},reduce_scatter={scatter}"
            digests.add(self.compute_digest([forced], "n4,n3,n3,n4,n1,n0", RACKS))
        self.assertEqual(digests, {FOUR_HOSTS_DIGEST})

    def test_one_rank_on_each_host(self):
        self.assertEqual(self.compute_digest([], "n0,n1,n2,n3,n4", RACKS), self.compute_digest([], "n5,n2,n0,n4,n1",
                                                                                               FLAT))

    @mpi_independent
    def test_stripes_and_passes(self):
        hosts = "n0,n1,n4,n0,n1,n4,n0"
        self.assertEqual({self.compute_digest([], hosts, cluster, "long") for cluster in (RACKS, FLAT)},
                         {"5a89bdf74f2f33e0"})

    def test_two_hosts(self):
        digests = {self.compute_digest([], "n0,n1,n0,n0,n1", RACKS),
                   self.compute_digest(["--algorithm=allreduce=ring"], "n3,n2,n3,n3,n2", FLAT)}
        self.assertEqual(digests, {"e3d02441c4b18a80"})

    def test_one_host(self):
        forced = ["--algorithm=allreduce=ring,reduce=chain"]
        digests = {self.compute_digest(options, "n0,n0,n0,n0,n0", FLAT) for options in ([], forced)}
        self.assertEqual(digests, {"5d7bd4ce474f3e2f"})

    def test_two_ranks_anywhere(self):
        self.assertEqual({self.compute_digest([], hosts, FLAT) for hosts in ("n0,n0", "n0,n1")}, {"ebfd24e4e44294ab"})

    def test_fastest_follows_the_plan(self):
        options = ["--reductions=fastest", "--algorithm=allreduce=ring"]
        self.assertEqual(self.run_job(options, "scenarios", "same_bits")[1], {("allreduce", "ring")})


if __name__ == "__main__":
    unittest.main()
