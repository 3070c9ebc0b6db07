"""Hang diagnosis on real jobs: the notice, `tutti status`, and that the job is left alone.

Each kind of hang runs in one language. With HANG_LANGUAGES=all, it runs in every language. HANG_KINDS selects
kinds, and HANG_LAUNCH replaces the options of `tutti launch`, for running them in the lab or under Slurm.
"""

import os
import re
import shlex
import signal
import subprocess
import sys
import time
import unittest
from pathlib import Path

from harness import ENVIRONMENT, LAUNCH, MPIEXEC, NAMESPACES, OPEN_MPI, PROGRAMS, RUNTIME, SOURCE, TUTTI, Case

DIRECTORY = SOURCE / "tests/hang"
LAUNCHER = shlex.quote("--launcher=" + shlex.join([MPIEXEC, *map(str, LAUNCH)]))
LAUNCH_OPTIONS = shlex.split(os.environ.get("HANG_LAUNCH", LAUNCHER))
HANG_SECONDS = 0.3
TIMEOUT_SECONDS = 60

# Rank 0 saves its pid. A dead rank's script stays, so that the launcher does not end the job.
RANK_SCRIPT = """#!/bin/sh
rank=${PMIX_RANK-${PMI_RANK-$SLURM_PROCID}}
[ "$rank" = 0 ] && echo $$ >pid.new && mv pid.new pid
case "$rank $*" in 3*dead) "$@"; exec sleep 1000 ;; *) exec "$@" ;; esac
"""


def has_matching_mpi4py():
    script = "import mpi4py; mpi4py.rc.initialize = False; from mpi4py import MPI; print(MPI.get_vendor()[0])"
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=60)
    return result.returncode == 0 and ("Open MPI" in result.stdout) == OPEN_MPI


C = "hangs.c", [PROGRAMS / "hang_in_c"]
LANGUAGES = [C, ("hangs.F90", [PROGRAMS / "hang_with_mpi"]), ("hangs.F90", [PROGRAMS / "hang_with_mpi_f08"])]
if has_matching_mpi4py():
    LANGUAGES.append(("hangs.py", [sys.executable, DIRECTORY / "hangs.py"]))

WORLD = ", on MPI_COMM_WORLD"
CALM = "may just be a long computation"
DEADLOCK = "deadlock: each of these ranks waits for the next:\n  "

# For each kind: a phrase of the notice, the causes, and each group as (ranks, state, label of the line, communicator).
KINDS = {
    "missing": (CALM, ["rank 2 has not entered MPI_Allreduce on MPI_COMM_WORLD."], [
        ("rank 2", r"outside MPI for \d+ s, since MPI_Barrier", "before_computing", ""),
        ("ranks 0-1,3", "in MPI_Allreduce", "missing", WORLD)]),
    "mismatch": ("do not match", ["rank 0 called MPI_Barrier, but ranks 1-3 called MPI_Allreduce."], [
        ("rank 0", "in MPI_Barrier", "mismatch_barrier", WORLD),
        ("ranks 1-3", "in MPI_Allreduce", "mismatch_allreduce", WORLD)]),
    "roots": ("do not match", ["rank 0 called MPI_Bcast with root 1, but ranks 1-3 called MPI_Bcast with root 0."], [
        ("ranks 0-3", "in MPI_Bcast with different roots", "roots", WORLD)]),
    "finalized": ("called MPI_Finalize", [
        "rank 3 has not entered MPI_Barrier on a 2-rank communicator from MPI_Comm_split.",
        "rank 3 has called MPI_Finalize, but others still wait for it."], [
        ("rank 1", "in MPI_Barrier", "finalized", ", on a 2-rank communicator from MPI_Comm_split"),
        ("ranks 0,2-3", "in MPI_Finalize", "finalize", "")]),
    "stopped": ("is stopped", ["rank 1 is stopped by a signal", "rank 1 has not entered MPI_Barrier"], [
        ("ranks 0,2-3", "in MPI_Barrier", "stopped", WORLD)]),
    "receives": ("deadlock", [DEADLOCK + "0 in MPI_Recv -> 1 in MPI_Recv -> 2 in MPI_Recv -> 1 more -> 0\n"], [
        ("ranks 0-3", r"in MPI_Recv from ranks 0-3 \(tag 7\)", "receives", WORLD)]),
    "sends": ("deadlock", [DEADLOCK + "2 in MPI_Ssend -> 3 in MPI_Ssend -> 2\n", "ranks 2-3 have not entered"], [
        ("ranks 2-3", r"in MPI_Ssend to ranks 2-3 \(tag 7\)", "sends", WORLD),
        ("ranks 0-1", "in MPI_Barrier", "sends_barrier", WORLD)]),
    "tags": ("deadlock", [DEADLOCK + "0 in MPI_Ssend -> 1 in MPI_Recv -> 0\n"], [
        ("rank 0", r"in MPI_Ssend to rank 1 \(tag 7\)", "tags_send", WORLD),
        ("rank 1", r"in MPI_Recv from rank 0 \(tag 8\)", "tags_receive", WORLD)]),
    "wildcard": ("deadlock", ["deadlock: ranks 0-3 wait only for each other."], [
        ("ranks 0-3", "in MPI_Probe from any rank", "wildcard", WORLD)]),
    "dead": ("has died", ["rank 3 has died"], [
        ("ranks 0-2", r"in MPI_Recv from rank 3 \(tag 7\)", "dead", WORLD)]),
    "waits": ("deadlock", [DEADLOCK + "2 in MPI_Wait -> 3 in MPI_Wait -> 2\n"], [
        ("ranks 2-3", r"in MPI_Wait for MPI_Irecv from ranks 2-3 \(tag 7\)", "waits",
         ", on a 4-rank communicator from MPI_Comm_split")]),
    "polling": (CALM, [], [
        ("rank 1", r"polling MPI_Test for MPI_Irecv from rank 2 \(tag 7\)", "polling", WORLD)]),
}


def get_line_number(source, label):
    lines = (DIRECTORY / source).read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if line.endswith(f"@{label}"))


def get_line_pattern(source, program, label):
    """gfortran gives some calls through a module the line of another statement, so that their own line has no code."""
    line_number = get_line_number(source, label)
    if source.endswith(".F90"):
        table = subprocess.check_output(["objdump", "--dwarf=decodedline", program[-1]], text=True)
        if not re.search(rf"^{source} +{line_number} ", table, re.MULTILINE):
            return r"\d+"
    return line_number


def get_expected_patterns(kind, source, program):
    _, causes, groups = KINDS[kind]
    patterns = list(map(re.escape, causes))
    for ranks, state, label, communicator in groups:
        site = rf"(called from|now in) \S+ at {source}:{get_line_pattern(source, program, label)}"
        patterns.append(rf"\n  {ranks}( on \S+)?: {state}\n +{site}{communicator}\n")
    return patterns


class Job(Case):
    def start_job(self, *arguments, rank_count=4):
        self.write_file("rank", RANK_SCRIPT).chmod(0o755)
        (self.directory / "pid").unlink(missing_ok=True)
        environment = {**os.environ, **ENVIRONMENT, "XDG_CACHE_HOME": str(self.directory / "cache")}
        if "HANG_LAUNCH" in os.environ:
            environment |= os.environ

        command = ["timeout", "-k", 5, 2 * TIMEOUT_SECONDS, TUTTI, "launch", *LAUNCH_OPTIONS, "-n", rank_count,
                   "--probe-seconds=0", *arguments]
        with open(self.directory / "output", "w") as output:
            self.job = subprocess.Popen(list(map(str, command)), cwd=self.directory, env=environment,
                                        stdin=subprocess.DEVNULL, stdout=output, stderr=output)
        self.addCleanup(self.stop_job)

    def stop_job(self):
        self.job.terminate()
        self.job.wait()

    def get_output(self):
        return (self.directory / "output").read_text()

    def get_pid(self):
        self.wait_until(lambda: (self.directory / "pid").exists())
        return int((self.directory / "pid").read_text())

    def get_status(self):
        return subprocess.run([TUTTI, "status", str(self.get_pid())], capture_output=True, text=True,
                              timeout=TIMEOUT_SECONDS).stdout

    def wait_until(self, condition):
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while not condition():
            self.assertLess(time.monotonic(), deadline, self.get_output())
            time.sleep(0.05)

    def wait_for_text(self, get_text, patterns):
        """Waits until the result of `get_text` matches all `patterns`, while the job keeps running."""
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while True:
            text = get_text()
            missing = [pattern for pattern in patterns if not re.search(pattern, text)]
            message = f"{missing} not in:\n{text}\nThe job's output:\n{self.get_output()}"
            self.assertIsNone(self.job.poll(), message)
            if not missing:
                return

            self.assertLess(time.monotonic(), deadline, message)
            time.sleep(0.1)


class Kinds(Job):
    def test_ranks_lines_and_causes(self):
        """A slow rank may arrive after the notice, so the details are checked in `tutti status`."""
        for index, kind in enumerate(os.environ.get("HANG_KINDS", " ".join(KINDS)).split()):
            has_all_languages = os.environ.get("HANG_LANGUAGES") == "all"
            for source, program in LANGUAGES if has_all_languages else [LANGUAGES[index % len(LANGUAGES)]]:
                with self.subTest(kind=kind, program=program[-1].name):
                    self.start_job(f"--hang-seconds={HANG_SECONDS}", "./rank", *program, kind)
                    self.wait_for_text(self.get_output, [KINDS[kind][0]])
                    self.wait_for_text(self.get_status, get_expected_patterns(kind, source, program))
                self.stop_job()


@unittest.skipUnless(NAMESPACES and not RUNTIME, "needs network namespaces")
class SeveralHosts(Case):
    def test_monitors_connect_over_tcp(self):
        self.write_file("hosts.conf", "SwitchName=top Nodes=n[0-3]\nNodeName=n[0-3] Rate=100Mbit\n")
        # Each host of the lab has its own TMPDIR, but the ranks need one working directory.
        script = 'TMPDIR=$PWD HANG_LAUNCH="--launcher \'$LAB_LAUNCHER\' --hostfile $LAB_HOSTFILE" exec "$@"'
        self.run_command(SOURCE / "bench/lab/lab", "hosts.conf", "--mpiexec", MPIEXEC, "--once", "--timeout=500",
                         *["--yields"] * (not OPEN_MPI), "--", "sh", "-c", script, "sh", sys.executable, "-B", __file__,
                         "Kinds", env={"HANG_KINDS": os.environ.get("HANG_KINDS", "waits")}, timeout=600)


class HealthyJob(Job):
    def get_monitor_pids(self):
        """Returns the monitors that have this test's working directory."""
        pids = []
        for process in Path("/proc").glob("[0-9]*"):
            try:
                is_monitor = (process / "comm").read_text() == "tutti monitor\n"
                if is_monitor and (process / "cwd").readlink() == self.directory.resolve():
                    pids.append(int(process.name))
            except OSError:
                continue
        return pids

    def test_long_computations_get_one_calm_notice(self):
        self.start_job(f"--hang-seconds={HANG_SECONDS}", "./rank", *C[1], "computing", rank_count=2)
        self.wait_for_text(self.get_output, [CALM])
        self.write_file("first", "")
        self.wait_for_text(self.get_status, [r"outside MPI for [1-9]\d* s, since MPI_Barrier"])
        self.write_file("second", "")

        self.assertEqual(self.job.wait(), 0)
        self.assertEqual(self.get_output().count("has made MPI progress"), 1)
        self.assertIn("done\n", self.get_output())
        self.wait_until(lambda: not self.get_monitor_pids())

    def test_launch_monitors_by_default_and_a_crash_leaves_no_monitor(self):
        self.start_job("./rank", *C[1], "computing", rank_count=2)
        self.wait_for_text(self.get_status, [r"\./rank has 2 ranks", "rank 0 on .*: outside MPI", "rank 1 .*Barrier"])
        self.assertEqual(len(self.get_monitor_pids()), 2)
        self.assertEqual(self.get_output(), "")

        os.kill(self.get_pid(), signal.SIGKILL)
        self.assertNotIn(self.job.wait(), (0, 124))
        self.wait_until(lambda: not self.get_monitor_pids())
        self.assertIn("found no job", self.run_tutti("status", self.get_pid(), fails=True).stderr)

    def test_the_job_outlives_its_monitors(self):
        self.start_job("./rank", *C[1], "computing", rank_count=2)
        self.wait_for_text(self.get_status, ["rank 1 .*Barrier"])
        for pid in self.get_monitor_pids():
            os.kill(pid, signal.SIGKILL)

        self.write_file("first", "")
        self.write_file("second", "")
        self.assertEqual(self.job.wait(), 0)
        self.assertEqual(self.get_output(), "done\n")

    def test_zero_seconds_starts_no_monitor(self):
        self.start_job("--hang-seconds=0", "./rank", *C[1], "computing", rank_count=1)
        self.assertEqual(self.get_status(), "")
        self.assertEqual(self.get_monitor_pids(), [])

    @unittest.skipUnless(NAMESPACES, "needs a network namespace, which hides other jobs")
    def test_status_lists_every_job_without_a_pid(self):
        script = f"""for name in first second; do
                         cp /bin/sleep $name; {TUTTI} run --hang-seconds=1 ./$name 100 & pids="$pids $!"
                     done
                     until [ "$({TUTTI} status | tee status | grep -c MPI_Init)" = 2 ]; do sleep 0.05; done
                     kill $pids"""
        self.run_command("unshare", "--map-root-user", "--net", "sh", "-c", script)
        self.assertEqual(sorted((self.directory / "status").read_text().splitlines()),
                         ["", "./first has not finished MPI_Init.", "./second has not finished MPI_Init."])

    def test_a_bad_pid_is_refused(self):
        self.assertIn("PID must be", self.run_tutti("status", "app", fails=True).stderr)


if __name__ == "__main__":
    unittest.main()
