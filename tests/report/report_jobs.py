"""What real jobs report: messages, call sites, regions, and the report so far of a job that ends early."""

import json
import os
import signal
import subprocess
import time
import unittest

from harness import ENVIRONMENT, LAUNCH, MPIEXEC, PROGRAMS, SOURCE, TUTTI, Case

PATTERNS = PROGRAMS / "report_patterns"
SOURCE_LINES = (SOURCE / "tests/report/patterns.c").read_text().splitlines()
LATE_BARRIER_LINE = next(number for number, line in enumerate(SOURCE_LINES, 1) if "the late barrier" in line)
RUN = [TUTTI, "run", "--device-memory=no", "--algorithm=allreduce=ring"]
TIMEOUT_SECONDS = 120


class ReportCase(Case):
    def run_steps(self, rank_count, *steps, report="=report.json", program=PATTERNS, options=(), fails=False):
        return self.run_mpiexec(rank_count, *RUN, f"--report{report}", *options, program, *steps, fails=fails)

    def read_report(self):
        return json.loads((self.directory / "report.json").read_text())

    def list_checkpoints(self):
        return list(self.directory.glob("*.partial"))

    def wait_until(self, condition):
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while not condition():
            self.assertLess(time.monotonic(), deadline, "timed out")
            time.sleep(0.02)

    def assert_late_barrier_is_costliest(self, report):
        site = report["call_sites"][0]
        self.assertEqual((site["call"], site["function"], os.path.basename(site["file"]), site["line"], site["calls"]),
                         ("MPI_Barrier", "wait_for_late_rank", "patterns.c", LATE_BARRIER_LINE, report["ranks"]))
        self.assertEqual([late["rank"] for late in report["late"]], [1])


class FinishedJobs(ReportCase):
    def test_messages_pairs_and_rows(self):
        self.run_steps(4, "exchange", "messages", "reduce")

        report = self.read_report()
        self.assertEqual(report["messages"], [{"min_bytes": 65, "max_bytes": 512, "messages": 3, "bytes": 300},
                                              {"min_bytes": 262145, "max_bytes": 2**21, "messages": 4, "bytes": 2**22}])
        long = 2**20 + 4
        self.assertEqual([(pair["from"], pair["to"], pair["messages"], pair["bytes"]) for pair in report["pairs"][:5]],
                         [(0, 1, 2, long), (1, 0, 2, long), (2, 3, 2, long), (3, 2, 2, long), (0, 3, 4, 304)])
        self.assertEqual(report["traffic"]["bytes"],
                         [[0, long, 4, 304], [long, 0, 4, 4], [4, 4, 0, long], [4, 4, long, 0]])

        for key, expected_calls in ("collectives", [1, 3]), ("collective_sizes", [4]):
            calls = [row["calls"] for row in report[key] if row["collective"] == "allreduce"]
            self.assertEqual(sorted(calls), expected_calls)
        self.assertEqual((report["partial"], self.list_checkpoints()), (False, []))

    def test_links_carry_the_traffic(self):
        self.write_file("c.conf", "SwitchName=l Nodes=a,c\nSwitchName=r Nodes=b,d\nSwitchName=l,r Rate=8Gbit\n")
        self.run_steps(4, "exchange", options=["--cluster=c.conf", "--hosts=a,b,c,d"])
        loads = {link["name"]: (link["host"], link["bytes_out"]) for link in self.read_report()["links"]}
        self.assertEqual((loads["a"], loads["r"]), ((True, 2**20), (False, 2**21)))

    def test_a_late_rank_has_its_call_site_and_its_advice(self):
        self.run_steps(3, "messages", "late")

        report = self.read_report()
        self.assert_late_barrier_is_costliest(report)
        self.assertEqual(report["limit"], "late partner")
        self.assertIn("balance the work", report["next"])
        self.assertAlmostEqual(sum(report["waiting_seconds"].values()), report["communication_seconds"], 3)

    @unittest.skipUnless(os.path.exists("/proc/self/schedstat"), "the kernel does not count time in the run queue")
    def test_ranks_that_are_bound_to_one_processor(self):
        cpu = min(os.sched_getaffinity(0))
        self.run_mpiexec(4, "taskset", "-c", cpu, *RUN, "--report=report.json", PATTERNS, "compute")

        report = self.read_report()
        self.assertGreater(report["processor_wait_seconds"], 0.1)  # each rank computes for 0.2 s, in turns
        self.assertLess(report["processor_wait_seconds"], report["job_seconds"])

    def test_a_program_without_symbols_has_offsets(self):
        errors = self.run_steps(2, "late", report="", program=PROGRAMS / "report_stripped").stderr
        self.assertRegex(errors, r"\nMPI_Barrier +2 .* report_stripped\+0x[0-9a-f]+\n")
        self.assertEqual(self.list_checkpoints(), [])

    def test_regions(self):
        self.run_steps(2, "regions")

        regions = {region["name"]: region for region in self.read_report()["regions"]}
        self.assertEqual({name: region["entries"] for name, region in regions.items()},
                         {"profiling on": 2, "level 7": 2, "<b>solve</b> é": 4, "no calls": 2})
        solve = regions["<b>solve</b> é"]
        self.assertTrue(0 < solve["mpi_seconds"] <= solve["seconds"] <= regions["level 7"]["seconds"])
        self.assertEqual(regions["no calls"]["mpi_seconds"], 0)

    def test_a_page_is_written_directly(self):
        self.run_steps(2, "messages", report="=report.html")
        self.assertRegex((self.directory / "report.html").read_text(), r'(?s)^<!DOCTYPE html>.*\{"ranks": 2,')

    def test_a_report_that_cannot_be_written_goes_to_standard_error(self):
        (self.directory / "output").mkdir()
        errors = self.run_steps(2, "move-output", "sync", "flush", report="=output/report.json").stderr
        self.assertRegex(errors, r"cannot write \S*output/report.json.*\ntutti: MPI took")

    def test_a_limit_on_file_sizes_does_not_end_the_job(self):
        errors = self.run_steps(2, "messages", "limit-file-size", "flush").stderr
        self.assertRegex(errors, r"would exceed 'ulimit -f'\ntutti: MPI took")


class UnfinishedJobs(ReportCase):
    def assert_report_so_far(self):
        """The monitor may outlive the launcher. It removes the checkpoint file last."""
        self.wait_until(lambda: not self.list_checkpoints())
        report = self.read_report()
        self.assertTrue(report["partial"])
        self.assert_late_barrier_is_costliest(report)

    def test_abort_and_crash(self):
        for step in "abort", "crash":
            with self.subTest(step):
                self.run_steps(3, "late", "flush", step, "sync", fails=True)
                self.assert_report_so_far()
                (self.directory / "report.json").unlink()

    def test_a_report_for_standard_error_is_also_kept_as_a_page(self):
        self.run_steps(3, "late", "flush", "abort", "sync", report="", fails=True)
        self.wait_until(lambda: not self.list_checkpoints())
        [page_path] = self.directory.glob("tutti-report-*.html")
        self.assertIn('"function": "wait_for_late_rank"', page_path.read_text())

    def test_checkpoints_need_no_help_from_the_program(self):
        self.run_steps(3, "late", "sync", "abort", "sync", fails=True)
        self.wait_until(lambda: not self.list_checkpoints())
        self.assertTrue(self.read_report()["partial"])

    def test_a_running_job_and_its_time_limit(self):
        command = ["timeout", "-k", "5", TIMEOUT_SECONDS, MPIEXEC, *LAUNCH, "-n", 2, *RUN, "--report=report.json",
                   PATTERNS, "late", "flush", "sleep"]
        environment = {**os.environ, **ENVIRONMENT, "XDG_CACHE_HOME": str(self.directory / "cache")}
        with subprocess.Popen(list(map(str, command)), cwd=self.directory, env=environment, stdin=subprocess.DEVNULL,
                              stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as job:
            try:
                self.wait_until((self.directory / "sleeping").exists)
                text = self.run_tutti("report", "report.json.partial").stdout
            finally:
                job.send_signal(signal.SIGTERM)

        self.assertIn(f"wait_for_late_rank at patterns.c:{LATE_BARRIER_LINE}\n", text)
        self.assertIn("on 2 of 2 ranks", text)
        self.assert_report_so_far()


if __name__ == "__main__":
    unittest.main()
