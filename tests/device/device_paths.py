"""Collectives on GPU memory: results on each of tutti's paths, and faults of the driver."""

import unittest

from gpu_jobs import CALLS, MIXED, ONE_HOST, STRESS, GpuJobs, needs_mock, select_driver
from harness import BUILD, TUTTI
from mpi.job_fixture import force_algorithms


class DevicePaths(GpuJobs):
    def inject_fault(self, hosts, function):
        """Makes a driver function fail on the last rank. Returns the job."""
        script = f'[ "$OMPI_COMM_WORLD_RANK$PMI_RANK" != 2 ] || export MOCK_CUDA_FAIL={function}; exec "$0" faults'
        return self.run_with_driver(hosts, [], "/bin/sh", "-c", script, CALLS)[0]

    def test_a_route_that_packs_sums_in_scratch_memory(self):
        served = self.run_scenarios("n0,n2,n1,n3,n4,n5", ["--algorithm=allreduce=sites:1:1"], "bits")
        self.assertIn("sites", {how.split(":")[0] for _, how in served})

    def test_mixed_kinds_on_one_host_with_threads(self):
        self.run_with_driver(ONE_HOST, [], STRESS, 2, 100, 700000, 2, env=MIXED)

    def test_mixed_kinds_on_one_rank(self):
        self.run_with_driver("n0", [], STRESS, 6, 60, 10000, env=MIXED)

    def test_bits_equal_those_of_host_buffers(self):
        served = self.run_scenarios(ONE_HOST, [force_algorithms()], "bits", "long", "reset")
        self.assertLessEqual({(name, "device IPC") for name in ("allreduce", "reduce", "reduce_scatter")}, served)

        served = self.run_scenarios("n0,n1,n2", [force_algorithms()], "bits", "long")
        self.assertIn(("allreduce", "repeatable sum"), served)

    def test_default_uses_no_ipc(self):
        served = self.run_scenarios(ONE_HOST, ["--device-memory=detect"], "reset")
        self.assertNotIn(("allreduce", "device IPC"), served)

    def test_unusual_arguments(self):
        served = self.run_scenarios(ONE_HOST, [force_algorithms()], "moves")
        moves = "bcast", "allgather", "allgatherv", "alltoall"
        self.assertLessEqual({(name, "device IPC") for name in moves}, served)

        self.run_scenarios(ONE_HOST, [], "unequal_broadcasts")
        for options in [force_algorithms()], ["--algorithm=bcast=host,scatterv=host"]:
            self.run_scenarios("n0,n1,n1", options, "datatypes", "spare_room", "intercommunicator")

    def test_benchmarks_check_device_buffers(self):
        done = self.run_mpiexec(2, TUTTI, "bench", "--device", "--json", "--sizes=1KiB", "allreduce", "gatherv",
                                env=select_driver())
        self.assertIn('"gatherv"', done.stdout)

        cases = ["reduce+f64+gpu:300000", "alltoall+gpu:64"]
        done, served = self.run_with_driver(ONE_HOST, [], BUILD / "bench/lab/collbench", 1, *cases)
        self.assertEqual(len(done.stdout.splitlines()), len(cases))
        self.assertIn(("reduce", "device IPC"), served)

    @needs_mock
    def test_host_buffers_leave_the_driver_uninitialized(self):
        _, served = self.run_with_driver(ONE_HOST, [force_algorithms()], STRESS, 4, 100, 1000000)
        self.assertIn(("allreduce", "ring"), served)
        self.assertEqual(self.sum_counters("initialized"), 0)

    @needs_mock
    def test_faults_with_a_fallback(self):
        for function in "cuMemHostRegister", "cuModuleLoadData", "cuIpcGetMemHandle", "cuIpcOpenMemHandle":
            with self.subTest(function):
                done = self.inject_fault("n0,n1,n1" if function == "cuMemHostRegister" else ONE_HOST, function)
                self.assertIn("0 ranks failed", done.stdout)
                self.assertEqual(self.sum_counters("launches"), 0)

    @needs_mock
    def test_faults_with_an_error(self):
        for hosts, function in (ONE_HOST, "cuLaunchKernel"), (ONE_HOST, "cuStreamCreate"), ("n0,n1,n2", "cuEventQuery"):
            with self.subTest(function):
                done = self.inject_fault(hosts, function)
                self.assertIn("3 ranks failed", done.stdout)
                self.assertIn(f"rank 2: allreduce on a device buffer failed in {function}: error of the mock driver",
                              done.stderr)

    @needs_mock
    def test_old_driver_leaves_all_calls_to_the_native_mpi(self):
        program = ["/usr/bin/env", "GPU_FILES=nvidia", "/bin/sh", "-c", 'LD_PRELOAD="$0:$LD_PRELOAD" exec "$@"',
                   BUILD / "tests/wrappers/wrappers_gpu.so", STRESS, 5, 20, 1000]
        _, served = self.run_with_driver(ONE_HOST, [force_algorithms()], *program, driver="old_mock_cuda")
        self.assertEqual({how for _, how in served}, {"host: device memory possible"})

        done = self.run_mpiexec(2, TUTTI, "run", "--report", *program, env=select_driver("old_mock_cuda"))
        self.assertIn("because a rank has a CUDA driver older than 12.0", done.stderr)


if __name__ == "__main__":
    unittest.main()
