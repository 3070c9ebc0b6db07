"""Starts the command and MPI jobs for the script tests. CTest passes the build's paths in TEST_* variables."""

import os
import re
import subprocess
import tempfile
import unittest
from pathlib import Path

TUTTI = os.environ["TEST_TUTTI"]
BUILD = Path(os.environ["TEST_BUILD"])
PROGRAMS = Path(os.environ["TEST_PROGRAMS"])  # the programs built from the test's directory
SOURCE = Path(__file__).resolve().parent.parent
RUNTIME = os.environ.get("TEST_MPI_RUNTIME")  # the prefix of an MPI to run on, which has the ABI of the build's
MPIEXEC = f"{RUNTIME}/bin/mpiexec" if RUNTIME else os.environ["TEST_MPIEXEC"]
SANITIZE = os.environ["TEST_SANITIZE"]
OPEN_MPI = "open-mpi" in subprocess.run([MPIEXEC, "--version"], capture_output=True, text=True).stdout
NAMESPACES = not subprocess.run("unshare --map-root-user --net --mount true".split(), capture_output=True).returncode

CMAKE_CACHE = dict(re.findall(r"^(\w+):\w+=(.*)$", (BUILD / "CMakeCache.txt").read_text(), re.MULTILINE))
STANDARD_ABI = CMAKE_CACHE["MPI_C_COMPILER"].endswith("_abi")

ENVIRONMENT = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,vader",
    "OMPI_MCA_mpi_yield_when_idle": "1",
    "OMPI_MCA_odls_base_sigkill_timeout": "0",
    "UCX_TLS": "self,sm",
    # Otherwise, most of a short job's time goes to reading PCI devices and to installing UCX's hooks for RDMA memory.
    "HWLOC_COMPONENTS": "-pci,-linuxio,-opencl,-gl",
    "UCX_MEM_EVENTS": "no",
    "UCX_MEM_MMAP_HOOK_MODE": "none",
    "OPENBLAS_NUM_THREADS": "1",
    "ASAN_OPTIONS": "detect_leaks=0:verify_asan_link_order=0",  # the MPI libraries leak; unit tests check tutti
}
if RUNTIME:  # yield.so acts where libfabric's TCP provider polls
    ENVIRONMENT |= {"LD_LIBRARY_PATH": f"{RUNTIME}/lib", "FI_PROVIDER": "tcp", "FI_TCP_IFACE": "lo"}
LAUNCH = ["--oversubscribe", "--bind-to", "none"] if OPEN_MPI else ["-genv", "LD_PRELOAD", BUILD / "yield.so"]

# cmake/tests.cmake explains why a test stays on one CPU.
if assignment := re.match(r"id:(\d+)", os.environ.get("CTEST_RESOURCE_GROUP_0_CPUS", "")):
    available_cpus = sorted(os.sched_getaffinity(0))
    os.sched_setaffinity(0, {available_cpus[int(assignment[1]) % len(available_cpus)]})

# Marks a method or class as the CTest label "mpi-independent" marks a file.
mpi_independent = unittest.skipIf(os.environ.get("TEST_SKIP_MPI_INDEPENDENT"), "the run over the first MPI covers it")


class Case(unittest.TestCase):
    """Each test runs in a temporary directory, self.directory, which also holds tutti's cache."""

    def setUp(self):
        directory = tempfile.TemporaryDirectory()
        self.addCleanup(directory.cleanup)
        self.directory = Path(directory.name)

    def write_file(self, name, text):
        path = self.directory / name
        path.write_bytes(text.encode())
        return path

    def run_command(self, *arguments, env=None, fails=False, timeout=120):
        """Runs a command and returns its CompletedProcess. Asserts that it exits within `timeout` seconds, and that
        its status is non-zero exactly if `fails` is true."""
        command = list(map(str, arguments))
        environment = {**os.environ, **ENVIRONMENT, "XDG_CACHE_HOME": str(self.directory / "cache"), **(env or {})}
        result = subprocess.run(["timeout", "-k", "5", str(timeout), *command], cwd=self.directory, env=environment,
                                stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace")

        output = f"{' '.join(command)}\n{result.stdout[-3000:]}\n{result.stderr[-3000:]}"
        self.assertNotEqual(result.returncode, 124, f"timed out: {output}")
        self.assertEqual(result.returncode != 0, fails, output)
        return result

    def run_tutti(self, *arguments, **options):
        return self.run_command(TUTTI, *arguments, **options)

    def run_mpiexec(self, rank_count, *arguments, **options):
        return self.run_command(MPIEXEC, *LAUNCH, "-n", rank_count, *arguments, **options)
