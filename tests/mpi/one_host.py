"""Shared memory: jobs on one host, and the fallback if it is unavailable."""

import json
import os
import subprocess
import unittest

from harness import OPEN_MPI, PROGRAMS, SANITIZE, TUTTI
from job_fixture import HAS_HOOK, OVER_TCP, JobFixture

RUN = [TUTTI, "run", "--device-memory=no", "--report=report.json"]
PRIVATE = ["unshare", "--mount", *["--map-root-user"] * bool(os.geteuid())]
CAN_MOUNT = not subprocess.run([*PRIVATE, "mount", "-t", "tmpfs", "none", "/dev/shm"], capture_output=True).returncode


class OneHost(JobFixture):
    def get_served_by(self):
        rows = json.loads((self.directory / "report.json").read_text())["collectives"]
        return {row["served_by"] for row in rows}

    def test_stress(self):
        jobs = (2, 1500, 3000000, 1), (3, 500, 100000, 3), (9, 500, 200000, 1)
        for rank_count, call_count, max_bytes, threads in jobs:
            with self.subTest(rank_count):
                handles_all_forms = HAS_HOOK and (OPEN_MPI or threads == 1)
                # Without a hook, non-blocking calls go to the native MPI, and MPICH 4.0 fails on long in-place ones.
                mode = {"STRESS_BLOCKING": "1"} if threads == 1 else {}
                if handles_all_forms:
                    mode = {"STRESS_TAKEN": "1"}
                self.run_mpiexec(rank_count, *RUN, PROGRAMS / "stress", rank_count, call_count, max_bytes, threads,
                                 env=mode)
                self.assertIn("pairwise", self.get_served_by())

    def test_stress_on_the_fast_path_with_and_without_a_report(self):
        """Draws few distinct short calls, so that they repeat."""
        for rank_count, run in (2, RUN), (2, RUN[:-1]), (4, RUN), (4, RUN[:-1]):
            process = self.run_mpiexec(rank_count, *run, PROGRAMS / "stress", rank_count, 3000, 20000,
                                       env={"STRESS_KINDS": "6", "STRESS_BLOCKING": "1"})
            self.assertIn("3000 calls right", process.stdout)

    def test_short_calls_that_repeat(self):
        """Without trials, since the native MPI refuses some of them. The report counts those on the fast path too."""
        for rank_count, run in (2, RUN[:-1]), (3, RUN), (5, RUN[:-1]):
            self.run_mpiexec(rank_count, *run, "--trials=no", PROGRAMS / "scenarios", "repeats")
        rows = json.loads((self.directory / "report.json").read_text())["collectives"]
        self.assertAlmostEqual(sum(row["calls"] for row in rows if row["collective"] == "bcast"), 800)
        self.assertAlmostEqual(sum(row["calls"] for row in rows if row["collective"] == "allreduce"), 1600)

    def assert_all_fall_back(self, process):
        self.assertIn("100 calls right", process.stdout)
        self.assertEqual(self.get_served_by() - {"host: one rank", "host: no data",
                                                 "host: user-defined or unusual operation"},
                         {"host: one host, and no shared memory"})

    @unittest.skipUnless(OPEN_MPI and CAN_MOUNT, "needs a mount namespace, and an MPI that works without /dev/shm")
    def test_a_tiny_or_read_only_dev_shm(self):
        for options in "size=700k", "ro":
            mounted = [*PRIVATE, "sh", "-c", f'mount -t tmpfs -o {options} none /dev/shm && exec "$@"', "sh"]
            with self.subTest(options):
                self.assert_all_fall_back(self.run_mpiexec(3, *mounted, *RUN, PROGRAMS / "stress", 1, 100, 100000,
                                                           env=OVER_TCP))

    @unittest.skipUnless(OPEN_MPI and CAN_MOUNT and not SANITIZE, "needs namespaces, and an MPI that works across them")
    def test_one_rank_in_a_container_of_its_own(self):
        job = [*RUN, PROGRAMS / "stress", 1, 100, 100000]
        self.assert_all_fall_back(self.run_mpiexec(2, *job, ":", "-n", 1, *PRIVATE, "--pid", "--fork", "--mount-proc",
                                                   *job,
                                                   env=OVER_TCP))

    def test_the_segment_has_no_name_and_is_private(self):
        process = self.run_mpiexec(2, *RUN, PROGRAMS / "scenarios", "show_segment")
        self.assertRegex(process.stdout, r"^mode 600, 0 links, 1 mapping\n")


if __name__ == "__main__":
    unittest.main()
