"""`tutti launch` on this machine behaves like mpiexec, and with --survive the job continues after a rank is lost."""

import os
import shlex
import signal
import subprocess
import time
import unittest

from harness import ENVIRONMENT, LAUNCH, MPIEXEC, OPEN_MPI, PROGRAMS, TUTTI, Case

LAUNCHER = "--launcher=" + shlex.join([MPIEXEC, *map(str, LAUNCH)])


class LocalLaunch(Case):
    def start_job(self, *arguments, subcommand=("launch",)):
        job = subprocess.Popen([TUTTI, *subcommand, *map(str, arguments)], cwd=self.directory, text=True,
                               stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE,
                               env={**os.environ, **ENVIRONMENT})
        self.addCleanup(job.__exit__, None, None, None)
        self.addCleanup(job.kill)
        return job

    def test_streams_exit_code_environment_and_directory(self):
        script = '#!/bin/sh\nread -r line; echo "$line|$1|$UCX_TLS|$PWD"; echo oops >&2; exit 7\n'
        self.write_file("my-app", script).chmod(0o755)
        job = self.start_job("-n", 1, "my-app", "a 'b'")
        output, errors = job.communicate("typed\n", timeout=60)
        self.assertIn(f"typed|a 'b'|{ENVIRONMENT['UCX_TLS']}|{self.directory.resolve()}\n", output)
        self.assertIn("oops\n", errors)
        self.assertEqual(job.returncode, 7)

    def test_the_ranks_run_under_tutti_and_nothing_else_is_printed(self):
        result = self.run_tutti("launch", LAUNCHER, "-n", 3, PROGRAMS / "launch_print_placement")
        self.assertRegex(result.stdout + result.stderr, r"^where:( \S+/0){3}\n$")
        result = self.run_tutti("launch", LAUNCHER, "-np", 2, "--report", PROGRAMS / "launch_print_placement")
        self.assertIn("tutti: MPI took", result.stderr)
        self.assertFalse((self.directory / "cache").exists())

    def test_signals_end_the_ranks(self):
        for options in [[], ["--survive"]][:1 + OPEN_MPI]:
            for signal_number in signal.SIGINT, signal.SIGTERM:
                job = self.start_job(LAUNCHER, *options, "-n", 1, "sh", "-c", "echo $$; exec sleep 60")
                rank_pid = int(job.stdout.readline())
                job.send_signal(signal_number)
                job.communicate(timeout=30)
                self.assertNotEqual(job.returncode if OPEN_MPI else 1, 0)  # Hydra's varies
                self.assertTrue(wait_for_exit(rank_pid))

    def test_the_launchers_own_line(self):
        result = self.run_tutti("--report", MPIEXEC, *LAUNCH, "-n", 1, PROGRAMS / "launch_print_placement", ":",
                                "-n", 2, PROGRAMS / "launch_print_placement")
        self.assertRegex(result.stdout, r"^where:( \S+/0){3}\n$")
        self.assertIn("tutti: MPI took", result.stderr)
        self.assertNotIn("given order", result.stderr)

    def test_the_launcher_reports_its_own_bad_input(self):
        self.write_file("hosts", "localhost slots=x y\n")
        for arguments in ["--no-such-option", "true"], ["-hostfile", "hosts", "true"], ["-n", 1, "./absent"]:
            # Standard input stays open, so that Hydra has no end of file to forward to a proxy that has exited.
            job = self.start_job(MPIEXEC, *arguments, subcommand=[])
            self.assertNotEqual(job.wait(timeout=120), 0)
            errors = job.stderr.read()
            self.assertNotIn("tutti", errors)
            self.assertNotEqual(errors, "", f"{arguments} gave status {job.returncode}")

    def test_a_program_reads_topology_yaml_without_libyaml(self):
        self.write_file("t.yaml", "- topology: t\n  tree:\n    switches:\n    - switch: a\n      nodes: n[0-1]\n")
        options = ["--cluster=t.yaml", "--hosts=n0,n1"]
        self.run_mpiexec(2, TUTTI, "run", *options, PROGRAMS / "launch_print_placement")
        self.assertNotIn("libyaml", self.run_tutti("run", *options, "cat", "/proc/self/maps").stdout)
        self.write_file("t.yaml", "- topology: t\n  tree:\n    switches:\n    - nodes: n[0-1]\n")
        errors = self.run_mpiexec(2, TUTTI, "run", *options, PROGRAMS / "launch_print_placement", fails=True).stderr
        self.assertEqual(errors.count("t.yaml:4: 'switch' is missing"), 1)

    @unittest.skipUnless(OPEN_MPI, "MPICH cannot")
    def test_survive_ends_a_job_that_waits_for_a_lost_rank(self):
        cases = [(signal.SIGKILL, "init"), (signal.SIGSTOP, "init"), (signal.SIGKILL, "dup"), (signal.SIGSTOP, "dup"),
                 (signal.SIGKILL, "barrier")]
        jobs = [self.start_job(LAUNCHER, "--survive", "-n", 2, PROGRAMS / "launch_kill_rank", int(signal_number), 1, 0,
                               call)
                for signal_number, call in cases]
        for job, case in zip(jobs, cases):
            errors = job.communicate(timeout=90)[1]
            self.assertNotEqual(job.returncode, 0, (case, errors))
            self.assertRegex(errors, "tutti: rank 1 was lost|MPI_Init|MPI_ERR|PMIx", case)  # Open MPI 5 may notice

    def test_it_is_not_started_under_mpiexec(self):
        self.assertIn("takes the place of mpiexec", self.run_mpiexec(2, TUTTI, "launch", "true", fails=True).stderr)

    @unittest.skipUnless(OPEN_MPI, "MPICH cannot")
    def test_survive_ends_with_the_code_of_rank_0(self):
        for signal_number, rank, exit_code in (signal.SIGKILL, 2, 0), (signal.SIGSTOP, 2, 3), (signal.SIGKILL, 0, 137):
            job = self.start_job(LAUNCHER, "--survive", "-n", 3, PROGRAMS / "launch_kill_rank", int(signal_number),
                                 rank, exit_code)
            errors = job.communicate(timeout=30)[1]
            self.assertEqual((job.returncode, "answer 42, with no line end" in errors), (exit_code, rank != 0), errors)
            self.assertNotIn("tutti-", errors)


def wait_for_exit(pid):
    """Returns whether the process is gone or a zombie within about 10 s."""
    for _ in range(500):
        try:
            with open(f"/proc/{pid}/stat") as status_file:
                if status_file.read().rsplit(")")[-1].split()[0] == "Z":
                    return True
        except OSError:
            return True
        time.sleep(0.02)
    return False


if __name__ == "__main__":
    unittest.main()
