"""Jobs under `tutti run` on pretended hosts, and the calls that their reports count."""

import json
import subprocess
import sys
from collections import Counter

from harness import BUILD, OPEN_MPI, PROGRAMS, SOURCE, TUTTI, Case

DIRECTORY = SOURCE / "tests/wrappers"
C = [PROGRAMS / "wrappers_calls"]
PYTHON = [sys.executable, DIRECTORY / "calls.py"]
STRESS = BUILD / "tests/mpi/stress"

FORCED = {
    "bcast": "chain", "reduce": "chain", "allreduce": "ring", "barrier": "knomial", "allgather": "ring",
    "allgatherv": "ring", "reduce_scatter_block": "ring", "reduce_scatter": "ring", "alltoall": "pairwise",
    "alltoallv": "pairwise", "gather": "pairwise", "gatherv": "pairwise", "scatter": "pairwise", "scatterv": "pairwise",
    "scan": "chain", "exscan": "doubling",
}
ALGORITHMS = ",".join(f"{collective}={name}" for collective, name in FORCED.items())


def is_mpi4py_for_open_mpi():
    """Returns True for Open MPI, False for MPICH, and None without mpi4py."""
    script = "import mpi4py; mpi4py.rc.initialize = False; from mpi4py import MPI; print(MPI.get_vendor()[0])"
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=60)
    return None if result.returncode else "Open MPI" in result.stdout


HAS_MATCHING_MPI4PY = is_mpi4py_for_open_mpi() == OPEN_MPI


def get_run_command(rank_count, *options):
    hosts = ",".join("abacbcab"[:rank_count])
    return [TUTTI, "run", f"--hosts={hosts}", "--device-memory=no", f"--algorithm={ALGORITHMS}", *options]


def get_preload_command(library, in_front):
    """Returns the arguments that start a program with one more library preloaded."""
    order = '$0:$LD_PRELOAD' if in_front else '$LD_PRELOAD:$0'
    return ["sh", "-c", f'LD_PRELOAD="{order}" exec "$@"', PROGRAMS / f"wrappers_{library}.so"]


def get_expected_calls(rank_count, **served_by):
    """Returns the calls of calls.c by collective and algorithm, as the report must count them."""
    rooted = "bcast", "reduce", "gather", "gatherv", "scatter", "scatterv"
    calls = Counter({(collective, served_by.get(collective, name)):
                     (rank_count if collective in rooted else 1) * (2 if collective == "bcast" else 1)
                     for collective, name in FORCED.items()})
    calls["allreduce", served_by.get("allreduce", "host: user-defined or unusual operation")] += 1
    return dict(calls)


class Job(Case):
    def launch_ranks(self, commands, **options):
        """Starts one rank for each command."""
        others = [word for command in commands[1:] for word in (":", "-n", 1, *command)]
        return self.run_mpiexec(1, *commands[0], *others, **options)

    def run_with_report(self, programs, *options):
        """Runs a rank of each program under tutti, and leaves the report for read_report."""
        run_command = get_run_command(len(programs), "--report=report.json", *options)
        return self.launch_ranks([[*run_command, *program] for program in programs])

    def read_report(self):
        return json.loads((self.directory / "report.json").read_text())

    def count_served_calls(self):
        calls = Counter()
        for row in self.read_report()["collectives"]:
            calls[row["collective"], row["served_by"]] += row["calls"]
        return dict(calls)
