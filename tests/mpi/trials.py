"""Trials in real jobs. tests/unit/tuner.c and selection.c test what selection makes of simulated times."""

import json
import unittest

from harness import BUILD, OPEN_MPI, PROGRAMS, TUTTI, mpi_independent
from job_fixture import CLUSTER, HAS_HOOK, JobFixture

FAST = CLUSTER.replace("Mbit", "Gbit")


class Trials(JobFixture):
    def test_stress_with_choices_that_flip_at_every_chance(self):
        # On two hosts, most kinds of call start with the native MPI, so it takes more kinds to put that on trial.
        for seed, (hosts, scale) in enumerate([("n0,n1,n1,n0,n4,n2", 1), ("n0,n0,n0", 1), ("n0,n1", 3)]):
            with self.subTest(hosts):
                options = ["--trials=always", *["--overlap"] * (not HAS_HOOK)]
                _, served = self.run_job(options, "stress", seed, 2000 * scale, 100000, hosts=hosts, cluster=FAST,
                                         env={"STRESS_KINDS": str(60 * scale), "STRESS_WRONG_CLOCKS": "1"})
                self.assertGreater(len({name for name, how in served if how == "host: on trial"}), 2)

    def test_stress_without_a_report(self):
        for seed, hosts in enumerate(["n0,n1,n1,n0,n4,n2", "n0,n0,n0"]):
            options = ["--cluster", self.write_file("my.conf", FAST), "--hosts", hosts, *["--overlap"] * (not HAS_HOOK)]
            done = self.run_under_tutti(hosts.count(",") + 1, options, "stress", 10 + seed, 1000, 100000,
                                        env={"STRESS_KINDS": "30"})
            self.assertIn("1000 calls right", done.stdout)

    def test_stress_with_clocks_that_disagree(self):
        self.run_job([], "stress", 5, 3000, 100000, cluster=FAST,
                     env={"STRESS_KINDS": "20", "STRESS_WRONG_CLOCKS": "1", "STRESS_BLOCKING": "1"})
        self.assertGreater(self.read_trials()["calls"], 0)

    @unittest.skipUnless(OPEN_MPI, "MPICH's own Reduce may wait for its root")
    def test_no_sender_of_a_short_rooted_call_waits(self):
        for hosts in "n0,n0,n0", "n0,n1,n4":
            _, served = self.run_job(["--trials=always"], "scenarios", "eager_senders_far_ahead", hosts=hosts)
            self.assertIn(("reduce", "host: on trial"), served)
            self.assertNotIn(("bcast", "host: on trial"), served)

    def test_the_fast_path_among_trials(self):
        for ranks in 2, 3:
            for trials in "no", "yes", "always":
                self.run_under_tutti(ranks, [f"--trials={trials}"], "scenarios", "counts_that_change_in_place",
                                     "repeats_that_stop_halfway", *["eager_senders_far_ahead"] * OPEN_MPI)

    def test_the_fast_path_for_a_call_without_a_class(self):
        self.assertIn("passed", self.run_under_tutti(2, [], "scenarios", "more_kinds_than_are_kept").stdout)

    def test_the_log_shows_changes_and_no_nonblocking_call_tries_the_native_mpi(self):
        options = ["--trials=always", "--log=info", *["--overlap"] * (not HAS_HOOK)]
        done, served = self.run_job(options, "stress", 3, 600, 100000, hosts="n0,n1,n4", cluster=FAST,
                                    env={"STRESS_KINDS": "20"})
        self.assertRegex(done.stderr, r"tutti\[2\] [0-9.]+ info: class \w+: \w+ of \d+ bytes changes from")
        self.assertNotIn(" debug: ", done.stderr)
        self.assertFalse({name for name, how in served if name.startswith("i") and how == "host: on trial"})

    def read_trials(self):
        return json.loads((self.directory / "report.json").read_text())["trials"]

    def run_slow_job(self, *options, **env):
        """Sends of tutti's take milliseconds, which the cost model cannot know. Returns how many calls the native
        MPI has won, and the winners by the number of ranks."""
        words = ["--cluster", self.write_file("my.conf", "NodeName=a,b Rate=1Mbit\n"), "--device-memory=no",
                 "--report=report.json", *options]
        self.run_mpiexec(4, "env", f"LD_PRELOAD={BUILD}/probe_pretend.so:{BUILD}/yield.so", TUTTI, "run", *words,
                         PROGRAMS / "scenarios", "repeated_allreduce",
                         env={"PRETEND_HOSTS": "a|a|b|b", "PRETEND_SLOW_SENDS": "1", **env})
        rows = json.loads((self.directory / "report.json").read_text())["collectives"]
        return (sum(row["calls"] for row in rows if row["served_by"] == "host: measured faster"),
                {verdict["ranks"]: verdict["winner"] for verdict in self.read_trials()["verdicts"]})

    @mpi_independent
    def test_the_native_mpi_keeps_what_it_wins_and_the_next_job_knows(self):
        first, verdicts = self.run_slow_job()
        self.assertEqual(verdicts, {4: "host", 2: "host"})
        self.assertGreater(self.run_slow_job()[0], first)
        self.assertEqual(self.run_slow_job("--trials=no"), (0, {}))
        for file in (self.directory / "cache/tutti").iterdir():
            file.write_bytes(file.read_bytes()[:-3])
        self.assertEqual(self.run_slow_job()[1], verdicts)

    @mpi_independent
    def test_lateness_is_no_part_of_a_time(self):
        self.assertEqual(self.run_slow_job(LATE="1")[1][4], "host")

    @mpi_independent
    def test_only_the_same_bits_compete(self):
        options = ["--trials=always", *["--overlap"] * (not HAS_HOOK)]
        for hosts in "n0,n1,n1,n0,n4,n2", "n0,n0,n0,n0,n0":
            flipping, served = self.run_job(options, "sums", hosts=hosts, cluster=FAST, env={"SUMS_AGAIN": "1"})
            self.assertGreater(self.read_trials()["calls"], 0)
            self.assertFalse({how for _, how in served} & {"host: on trial", "host: measured faster"})
            steady, _ = self.run_job([*options, "--trials=no"], "sums", hosts=hosts, cluster=FAST)
            self.assertEqual(flipping.stdout, steady.stdout)


if __name__ == "__main__":
    unittest.main()
