"""Programs that rely on what their native MPI accepts or rejects behave the same under tutti."""

import json
import re
import sys
import unittest

from harness import MPIEXEC, NAMESPACES, OPEN_MPI, PROGRAMS, SANITIZE, SOURCE, TUTTI
from job_fixture import CLUSTER, HAS_HOOK, HAS_SESSIONS, RELEASE, JobFixture, force_algorithms

SENDS_EMPTY_BLOCKS = OPEN_MPI and RELEASE < (5, 0)
UNEQUAL_COUNTS = ["excess_capacity_in_all_to_alls", "excess_capacity_in_gathers", "root_with_zero_receive_count",
                  "truncation", "empty_block_with_capacity" if SENDS_EMPTY_BLOCKS else "idle_rank",
                  "excess_capacity_in_scatters"]
OTHERS = ["broadcast_counts_that_differ", "aliased_buffers", "user_operation_gets_native_counts",
          "rest_of_a_reduce_scatter_in_place"]
FAST = CLUSTER.replace("Mbit", "Gbit")


class NativeCompatibility(JobFixture):
    def run_scenarios(self, options, names, **keywords):
        process, served = self.run_job(options, "nonstandard_calls", *names, **{"cluster": FAST, **keywords})
        self.assertEqual(re.findall(r"(\w+) passed", process.stdout), names)
        return served

    def test_counts_that_differ_with_each_unaggregated_algorithm(self):
        for name in "pairwise", "credit", "delay":
            with self.subTest(name):
                forced = dict.fromkeys(["alltoall", "alltoallv", "gather", "gatherv"], name)
                self.assertLessEqual(set(forced.items()), self.run_scenarios([force_algorithms(**forced)],
                                                                             UNEQUAL_COUNTS, hosts="n0,n1,n1,n4"))

    def test_counts_that_differ_in_aggregated_blocks(self):
        served = self.run_scenarios([force_algorithms(alltoall="bruck", alltoallv="aggregate")], UNEQUAL_COUNTS[:1])
        self.assertLessEqual({("alltoall", "bruck"), ("alltoallv", "aggregate")}, served)

    def test_default_choices(self):
        """The native MPI gets the Scatter, and its tree mishandles excess receive capacity."""
        served = self.run_scenarios([], UNEQUAL_COUNTS[:-1] + OTHERS[2:], hosts="n0,n1,n2,n4", cluster=CLUSTER)
        self.assertLessEqual({("gatherv", "credit"), ("alltoallv", "credit")}, served)

    def test_errors_and_other_nonstandard_calls(self):
        self.run_scenarios([force_algorithms()], OTHERS)

    def test_one_host(self):
        served = self.run_scenarios(["--trials=no"], UNEQUAL_COUNTS + OTHERS, hosts="n0,n0,n0")
        self.assertFalse({served_by for _, served_by in served if served_by.startswith("host")
                          and "invalid" not in served_by and "user-defined" not in served_by})

    def test_trials_after_counts_that_differ(self):
        for trials in "yes", "always":
            self.run_scenarios([f"--trials={trials}"], ["many_broadcasts_after_counts_that_differ"], hosts="n0,n0,n0")
            self.assertGreater(json.loads((self.directory / "report.json").read_text())["trials"]["calls"], 0)

    def test_choices_that_keep_changing(self):
        """Without the gathers and scatters whose blocks differ, which each native MPI treats differently."""
        for hosts in "n0,n0,n0", "n0,n1,n2":
            self.run_scenarios(["--trials=always"], [UNEQUAL_COUNTS[0], UNEQUAL_COUNTS[4], *OTHERS[2:]], hosts=hosts)

    @unittest.skipUnless(NAMESPACES and not SANITIZE, "needs user namespaces")
    def test_packets_that_come_over_a_network_before_their_receives(self):
        cluster = self.write_file("two.conf", "SwitchName=s Nodes=n[0-1]\nNodeName=n[0-1] Rate=1Gbit\n")
        lab = [sys.executable, SOURCE / "bench/lab/lab", cluster, "--mpiexec", MPIEXEC, "--timeout", 60]
        process = self.run_command(*lab, "--", TUTTI, "run", "--cluster", cluster, "--device-memory=no",
                                   force_algorithms(), PROGRAMS / "scenarios", "eager_senders_far_ahead")
        self.assertIn("passed", process.stdout)

    def test_a_root_far_ahead_of_its_receivers(self):
        self.assertEqual(self.run_scenarios(["--trials=no"], ["root_far_ahead"], hosts="n0,n0"), {("bcast", "chain")})

    def test_an_error_in_a_pending_call_reaches_its_communicators_handler(self):
        for overlap in ["no"] * HAS_HOOK + ["yes"]:
            served = self.run_scenarios([force_algorithms(), f"--overlap={overlap}"], ["truncation_while_pending"],
                                        hosts="n0,n1,n0")
            self.assertEqual(served, {("igatherv", "pairwise")})

    @unittest.skipUnless(HAS_SESSIONS, "needs MPI Sessions")
    def test_sessions_go_to_the_native_mpi(self):
        served = self.run_scenarios([force_algorithms()], ["session_communicators"], hosts="n0,n1")
        self.assertEqual(served, {("allreduce", "host: intercommunicator, session or other job")})


if __name__ == "__main__":
    unittest.main()
