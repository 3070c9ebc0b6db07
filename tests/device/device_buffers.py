"""Collectives on GPU memory: the tests whose course depends on the native MPI."""

import unittest

from gpu_jobs import CALLS, MIXED, ONE_HOST, PROGRESS, STRESS, GpuJobs
from harness import BUILD, OPEN_MPI
from mpi.job_fixture import COLLECTIVES, HAS_HOOK, force_algorithms


class DeviceBuffers(GpuJobs):
    def test_mixed_kinds_in_tuttis_algorithms(self):
        _, served = self.run_with_driver("n0,n1,n1,n2", [force_algorithms(), *PROGRESS], STRESS, 1, 260, 700000,
                                         env={**MIXED, "STRESS_TAKEN": "1"})
        taken = {collective for collective, how in served if not how.startswith("host")}
        self.assertLessEqual(set(COLLECTIVES), taken)

    def test_mixed_kinds_in_the_native_mpi(self):
        native = "--algorithm=" + ",".join(f"{collective}=host" for collective in COLLECTIVES)
        _, served = self.run_with_driver("n0,n1,n1", [native], STRESS, 3, 260, 100000, env=MIXED)
        self.assertEqual({how for _, how in served if not how.startswith("host")}, set())

    def test_persistent_calls(self):
        served = self.run_scenarios(ONE_HOST, [force_algorithms(), *PROGRESS], "persistent")
        self.assertIn(("allreduce_init", "ring"), served)
        if HAS_HOOK:  # MPICH 4.0's own persistent collectives fail
            self.run_scenarios(ONE_HOST, ["--algorithm=allreduce=host"], "persistent")

    def test_configured_offload_keeps_floating_point_reductions(self):
        if OPEN_MPI and "libucc" not in self.run_command("ldd", CALLS).stdout:
            self.skipTest("this Open MPI has no UCC")
        offload = {"OMPI_MCA_coll_ucc_enable": "1", "OMPI_MCA_coll_ucc_priority": "100", "MVP_ENABLE_SHARP": "1"}
        _, served = self.run_with_driver(ONE_HOST, [], BUILD / "tests/mpi/scenarios", "padded_pairs", env=offload)
        self.assertEqual(served, {("allreduce", "host: configured to offload reductions")})


if __name__ == "__main__":
    unittest.main()
