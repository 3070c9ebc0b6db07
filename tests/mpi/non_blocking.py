"""Non-blocking and persistent calls, with the native MPI's progress hook and with tutti's progress thread."""

import json
import sys
import unittest

from harness import OPEN_MPI, PROGRAMS, SOURCE, TUTTI
from job_fixture import CLUSTER, FORCED, HAS_HOOK, JobFixture, force_algorithms
from wrappers.jobs import HAS_MATCHING_MPI4PY

OVERLAPS = ["--overlap=no"] * HAS_HOOK + ["--overlap=yes"]
FAST = CLUSTER.replace("Mbit", "Gbit")
EXPECTED_CALLS = {("iallreduce", "ring"): 1, ("ialltoallw", "credit"): 1, ("ibarrier", "knomial"): 1}


class NonBlocking(JobFixture):
    def test_stress(self):
        for seed, overlap in enumerate(OVERLAPS):
            with self.subTest(overlap):
                _, served = self.run_job([force_algorithms(), overlap], "stress", seed, 1500, 200000, cluster=FAST,
                                         env={"STRESS_TAKEN": "1"})
                self.assertLessEqual({(f"i{name}", served_by) for name, served_by in FORCED.items()}, served)
                self.assertIn(("allreduce_init", "ring"), served)

    def test_stress_in_threads(self):
        process, _ = self.run_job([force_algorithms()], "stress", 3, 500, 50000, 3, hosts="n0,n1,n0", cluster=FAST,
                                  env={"STRESS_TAKEN": "1"})
        self.assertIn("1500 calls right", process.stdout)

    def test_progress_order_and_memory(self):
        names = ["progress_in_other_calls", "starting_never_waits", "persistent_starts_in_any_order",
                 "memory_of_many_pending_calls"]
        for overlap in OVERLAPS:
            with self.subTest(overlap):
                process, served = self.run_job([force_algorithms(), overlap], "pending", *names, hosts="n0,n1,n0")
                self.assertEqual(served, {("iallreduce", "ring"), ("allreduce_init", "ring"), ("ireduce", "chain")})
                self.assert_memory_bounded(process)

    def test_the_thread_works_while_the_program_computes(self):
        process, _ = self.run_job([force_algorithms(), "--overlap"], "pending", "thread_progresses_then_sleeps",
                                  hosts="n0,n1,n0")
        self.assertIn("passed", process.stdout)

    @unittest.skipIf(HAS_HOOK, "needs an MPI without a progress hook")
    def test_without_hook_or_thread_the_report_says_why(self):
        _, served = self.run_job([force_algorithms()], "pending", "progress_in_other_calls", hosts="n0,n1")
        self.assertEqual(served, {("iallreduce", "host: no hook into its progress; try --overlap")})


class Languages(JobFixture):
    def get_call_counts(self):
        rows = json.loads((self.directory / "report.json").read_text())["collectives"]
        return {(row["collective"], row["served_by"]): row["calls"] for row in rows}

    def run_programs(self, *programs):
        """Runs one rank of each program. A count is 1 only if every rank's call passed exactly one wrapper."""
        run = [TUTTI, "run", "--device-memory=no", "--report=report.json", force_algorithms(), OVERLAPS[0]]
        others = [argument for program in programs[1:] for argument in (":", "-n", 1, *run, *program)]
        self.run_mpiexec(1, *run, *programs[0], *others)
        return self.get_call_counts()

    def test_c_and_fortran_in_one_job(self):
        calls = self.run_programs(*([PROGRAMS / name] for name in ("nonblocking_calls", "nonblocking_calls_mpif_h",
                                                                   "nonblocking_calls_f08")))
        self.assertEqual(calls, {**EXPECTED_CALLS, ("bcast_init", "chain"): 1})

    @unittest.skipUnless(HAS_MATCHING_MPI4PY, "needs an mpi4py for this MPI")
    def test_python(self):
        python = [sys.executable, SOURCE / "tests/mpi/nonblocking_calls.py"]
        self.assertEqual(self.run_programs(python, [PROGRAMS / "nonblocking_calls", "no-persistent"]
                                           if OPEN_MPI else python), EXPECTED_CALLS)

    @unittest.skipUnless(HAS_HOOK, "the program does not ask for threads")
    def test_the_c_api(self):
        settings = {"TUTTI_DEVICE_MEMORY": "no", "TUTTI_REPORT": "report.json",
                    "TUTTI_ALGORITHM": force_algorithms().removeprefix("--algorithm=")}
        self.run_mpiexec(3, PROGRAMS / "nonblocking_calls_by_api", env=settings)
        self.assertEqual(self.get_call_counts(), {**EXPECTED_CALLS, ("bcast_init", "chain"): 1})


if __name__ == "__main__":
    unittest.main()
