"""Jobs that find the mock CUDA driver, or the real one if TEST_REAL_GPU is set."""

import json
import os
import unittest

from harness import BUILD, ENVIRONMENT, PROGRAMS
from mpi.job_fixture import CLUSTER, HAS_HOOK, JobFixture

REAL_GPU = "TEST_REAL_GPU" in os.environ
STRESS = BUILD / "tests/mpi/stress"
CALLS = PROGRAMS / "device_calls"
MIXED = {"STRESS_MEMORY": "random", "STRESS_LATE_WRITES": "1"}
FAST_CLUSTER = CLUSTER.replace("Mbit", "Gbit")
PROGRESS = [] if HAS_HOOK else ["--overlap"]
ONE_HOST = "n0,n0,n0"
needs_mock = unittest.skipIf(REAL_GPU, "needs the mock driver")


def select_driver(mock="mock_cuda"):
    if REAL_GPU:
        return {}
    directories = filter(None, [str(PROGRAMS / mock), ENVIRONMENT.get("LD_LIBRARY_PATH")])
    return {"LD_LIBRARY_PATH": ":".join(directories), "OMPI_MCA_accelerator": "null"}


class GpuJobs(JobFixture):
    def run_with_driver(self, hosts, options, *program, driver="mock_cuda", env=None):
        """Returns the job's output, and the pairs of a collective and what served it."""
        environment = {"MOCK_CUDA_TRACE": str(self.directory / "trace"), **select_driver(driver), **(env or {})}
        (self.directory / "trace").unlink(missing_ok=True)
        options = ["--device-memory=ipc", *options]
        return self.run_job(options, *program, hosts=hosts, cluster=FAST_CLUSTER, env=environment)

    def sum_counters(self, name):
        return sum(json.loads(line)[name] for line in (self.directory / "trace").read_text().splitlines())

    def run_scenarios(self, hosts, options, *scenarios):
        done, served = self.run_with_driver(hosts, options, CALLS, *scenarios)
        self.assertEqual(tuple(done.stdout.split()[::2]), scenarios)
        return served
