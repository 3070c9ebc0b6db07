"""Runs jobs through the preload on mock hosts, and reads from the report which algorithm executed each call."""

import json
import re
import subprocess

from harness import MPIEXEC, OPEN_MPI, PROGRAMS, SANITIZE, STANDARD_ABI, TUTTI, Case

CLUSTER = """SwitchName=a Nodes=n[0,2] Rate=100Mbit
SwitchName=b Nodes=n[1,3] Switches=c Rate=50Mbit
SwitchName=c Nodes=n[4,5]
NodeName=n[0-5] Rate=200Mbit Buffer=8KiB
NodeName=n2 Rate=40Mbit
"""
HOSTS = "n0,n1,n1,n0,n4,n2"
COLLECTIVES = """bcast reduce allreduce barrier allgather allgatherv reduce_scatter reduce_scatter_block alltoall
alltoallv alltoallw gather gatherv scatter scatterv scan exscan""".split()
FORCED = {
    "bcast": "chain", "reduce": "chain", "allreduce": "ring", "barrier": "knomial", "allgather": "ring",
    "allgatherv": "direct", "reduce_scatter_block": "ring", "reduce_scatter": "direct", "alltoall": "pairwise",
    "alltoallv": "credit", "alltoallw": "credit", "gather": "credit", "gatherv": "pairwise", "scatter": "pairwise",
    "scatterv": "pairwise", "scan": "chain", "exscan": "doubling",
}
OVER_TCP = {"OMPI_MCA_btl": "self,tcp", "OMPI_MCA_btl_tcp_if_include": "lo"}
VERSION = subprocess.run([MPIEXEC, "--version"], capture_output=True, text=True).stdout
RELEASE = tuple(map(int, re.search(r"(\d+)\.(\d+)", VERSION).groups()))
HAS_HOOK = OPEN_MPI or RELEASE >= (4, 3) and "Intel" not in VERSION and not STANDARD_ABI
HAS_SESSIONS = RELEASE >= (5, 0)  # MPICH 4.0 has the functions, but they fail after MPI_Init


def force_algorithms(**changes):
    return "--algorithm=" + ",".join(f"{collective}={name}" for collective, name in {**FORCED, **changes}.items())


class JobFixture(Case):
    def run_job(self, options, *program, hosts=HOSTS, cluster=CLUSTER, **keywords):
        """Returns the finished process, and the set of (collective, served_by) pairs in its report."""
        tutti_options = ["--cluster", self.write_file("my.conf", cluster), "--hosts", hosts, "--report=report.json",
                         *options]
        process = self.run_under_tutti(hosts.count(",") + 1, tutti_options, *program, **keywords)
        rows = json.loads((self.directory / "report.json").read_text())["collectives"]
        return process, {(row["collective"], row["served_by"]) for row in rows}

    def run_under_tutti(self, rank_count, options, program, *arguments, **keywords):
        return self.run_mpiexec(rank_count, TUTTI, "run", "--device-memory=no", *options, PROGRAMS / program,
                                *arguments, **keywords)

    def assert_memory_bounded(self, process):
        if not SANITIZE:  # the sanitizer quarantines freed memory
            self.assertLess(int(re.search(r"(\d+) KiB", process.stdout)[1]), 32 * 1024)
