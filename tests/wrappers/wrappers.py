"""Programs reach tutti through every language, beside threads, profilers, GPUs and many communicators."""

import sys
import unittest

from harness import MPIEXEC, OPEN_MPI, PROGRAMS, SANITIZE
from jobs import (C, FORCED, HAS_MATCHING_MPI4PY, PYTHON, STRESS, Job, get_expected_calls, get_preload_command,
                  get_run_command)

FORTRAN = [[PROGRAMS / name] for name in ("with_mpif_h", "with_mpi", "with_mpi_f08")]
WIDE = [PROGRAMS / "wrappers_wide_calls"]
MIXED_PYTHON = [PYTHON] * (HAS_MATCHING_MPI4PY and OPEN_MPI)  # MPICH 5 fails such a job even without tutti
COMMUNICATORS = PROGRAMS / "wrappers_communicators"
IN_PLACE_EXTENSION = """
subroutine add_in_place() bind(c)
  use mpi
  integer :: term(1) = 7, error
  call MPI_Init(error)
  call MPI_Allreduce(MPI_IN_PLACE, term, 1, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, error)
  print *, term
  call MPI_Finalize(error)
end
"""


class Languages(Job):
    def test_ranks_may_use_different_wrappers(self):
        """A call counts as whole only if every rank passed a wrapper, and only one."""
        programs = [*FORTRAN, C, WIDE] + MIXED_PYTHON
        self.run_with_report(programs)
        self.assertEqual(self.count_served_calls(), get_expected_calls(len(programs)))

    def test_every_wrapper_leads_on_to_the_host(self):
        programs = [C, WIDE, *FORTRAN] + MIXED_PYTHON
        self.run_with_report(programs, "--algorithm=" + ",".join(f"{collective}=host" for collective in FORCED))
        self.assertEqual(self.count_served_calls(),
                         get_expected_calls(len(programs), **dict.fromkeys(FORCED, "host: by request")))

    @unittest.skipUnless(HAS_MATCHING_MPI4PY, "needs an mpi4py for this MPI")
    def test_python(self):
        self.run_with_report([PYTHON] * 3)
        self.assertEqual(self.count_served_calls(), get_expected_calls(3))

    def test_fortran_that_python_loads_in_a_scope_of_its_own(self):
        load = [sys.executable, "-c", "import ctypes, sys; ctypes.CDLL(sys.argv[1]).make_calls()",
                PROGRAMS / "fortran_calls.so"]
        self.run_with_report([load, load], "--algorithm=barrier=host,gather=host")
        self.assertEqual(self.count_served_calls(),
                         get_expected_calls(2, barrier="host: by request", gather="host: by request"))

    @unittest.skipUnless(OPEN_MPI, "MPICH's bindings translate the sentinels themselves")
    def test_sentinels_in_a_scope_of_their_own(self):
        """The extension has its own MPI_IN_PLACE, which the bindings use and the MPI library does not."""
        self.write_file("extension.f90", IN_PLACE_EXTENSION)
        self.run_command(MPIEXEC.replace("mpiexec", "mpifort"), "-shared", "-fPIC", "extension.f90", "-o", "sum.so")
        load = [sys.executable, "-c", "import ctypes; ctypes.CDLL('./sum.so').add_in_place()"]
        self.assertEqual(self.run_with_report([load] * 3).stdout.split(), ["21"] * 3)
        self.assertEqual(self.count_served_calls(), {("allreduce", "ring"): 1})

    def test_nothing_is_printed_without_a_report(self):
        result = self.run_mpiexec(3, *get_run_command(3), *C)
        self.assertEqual(result.stdout + result.stderr, "")


class Communicators(Job):
    def test_threads_on_different_communicators(self):
        self.assertIn("300 calls right", self.run_with_report([[STRESS, 5, 100, 20000, 3]] * 3).stdout)
        self.assertLessEqual(set(FORCED.items()), set(self.count_served_calls()))

    def test_memory_stays_flat(self):
        count = 20000
        growth_kib = int(self.run_with_report([[COMMUNICATORS, "churn", count]] * 2).stdout)
        self.assertEqual(self.count_served_calls(), {("allreduce", "ring"): count})
        if not SANITIZE:  # which holds freed memory back
            self.assertLess(growth_kib, 1024)

    def test_as_many_live_as_the_host_allows(self):
        """MPICH has about 2,000. Open MPI's 65,000 take too long for a test."""
        alone = int(self.run_mpiexec(2, COMMUNICATORS, "live", 2100).stdout)
        beside_tutti = int(self.run_with_report([[COMMUNICATORS, "live", 2100]] * 2).stdout)
        self.assertGreaterEqual(beside_tutti, alone - 1)
        self.assertEqual(self.count_served_calls(), {("allreduce", "ring"): beside_tutti})

    def test_intercommunicators_go_to_the_host(self):
        self.assertEqual(self.run_with_report([[COMMUNICATORS, "foreign"]] * 4).stdout, "4\n")
        self.assertEqual(set(self.count_served_calls()),
                         {("allreduce", "host: intercommunicator, session or other job")})


class OtherLibraries(Job):
    def test_a_profiler_behind_tutti_sees_what_the_host_gets(self):
        program = [*get_preload_command("profiler", in_front=False), *C]
        self.assertEqual(self.run_with_report([program] * 3).stdout, "starts 1, broadcasts 0\n")
        self.assertEqual(self.count_served_calls(), get_expected_calls(3))
        self.assertEqual(self.run_with_report([program] * 3, "--algorithm=bcast=host").stdout,
                         "starts 1, broadcasts 6\n")

    def test_a_profiler_in_front_leaves_tutti_what_it_does_not_wrap(self):
        result = self.run_with_report([[*get_preload_command("profiler", in_front=True), *C]] * 3)
        self.assertEqual(result.stdout, "starts 1, broadcasts 6\n")
        self.assertEqual(self.count_served_calls(),
                         {key: calls for key, calls in get_expected_calls(3).items() if key[0] != "bcast"})

    def test_a_profiler_that_hides_everything_is_pointed_out(self):
        result = self.run_with_report([[*get_preload_command("profiler", in_front=True), COMMUNICATORS, "foreign"]] * 2)
        self.assertIn("no report: tutti never saw MPI_Init", result.stderr)

    def test_a_gpu_on_one_rank_sends_all_to_the_host(self):
        programs = [C, C, ["env", "GPU_FILES=kfd,rocm", *get_preload_command("gpu", in_front=True), *C]]
        self.run_with_report(programs, "--device-memory=detect")
        self.assertEqual(self.count_served_calls(),
                         get_expected_calls(3, **dict.fromkeys(FORCED, "host: device memory possible")))
        self.run_with_report(programs, "--device-memory=no")
        self.assertEqual(self.count_served_calls(), get_expected_calls(3))

    def test_a_gpu_without_a_compute_runtime_does_not(self):
        self.run_with_report([["env", "GPU_FILES=renderD", *get_preload_command("gpu", in_front=True), *C]] * 3,
                             "--device-memory=detect")
        self.assertEqual(self.count_served_calls(), get_expected_calls(3))

    def test_level_zero_needs_a_render_node_that_may_be_intels(self):
        on_host = dict.fromkeys(FORCED, "host: device memory possible")
        for vendor, served_by in ("GPU_VENDOR=0x10de", {}), ("GPU_VENDOR=0x8086", on_host), ("-uGPU_VENDOR", on_host):
            with self.subTest(vendor):
                program = ["env", vendor, "GPU_FILES=renderD,oneapi", *get_preload_command("gpu", in_front=True), *C]
                self.run_with_report([program] * 3, "--device-memory=detect")
                self.assertEqual(self.count_served_calls(), get_expected_calls(3, **served_by))


if __name__ == "__main__":
    unittest.main()
