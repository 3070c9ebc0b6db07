"""Programs on the C API of the coded products: the test of all calls, and the examples."""

import re
import unittest

import harness
import numpy

EXAMPLES = harness.BUILD / "examples" / "coded"


class Programs(harness.Case):
    def test_calls_with_frozen_workers(self):
        self.assertIn("all right", self.run_mpiexec(9, harness.PROGRAMS / "team_calls").stdout)

    def test_each_entry_meets_the_tolerance_with_any_late_worker(self):
        self.assertIn("all right", self.run_mpiexec(7, harness.PROGRAMS / "entries").stdout)

    def test_tasks_sums_and_sharded_operators_with_frozen_workers(self):
        self.assertIn("all right", self.run_mpiexec(5, harness.PROGRAMS / "functions").stdout)

    def test_frozen_workers_are_replaced_and_the_job_ends(self):
        result = self.run_mpiexec(7, harness.PROGRAMS / "lost_workers", "freeze")
        self.assertIn("all right", result.stdout)
        self.assertIn("3 lost workers cannot reach MPI_Finalize", result.stderr)

    @unittest.skipUnless(harness.OPEN_MPI, "MPICH ends the job when a rank dies")
    def test_killed_workers_are_replaced_and_losing_all_is_an_error(self):
        recovery = ("--enable-recovery", "--mca", "async_mpi_finalize", 1, "--mca", "mpi_ft_enable", 1)
        self.assertIn("all right", self.run_mpiexec(7, *recovery, harness.PROGRAMS / "lost_workers", "kill").stdout)

    def test_conjugate_gradients_converge(self):
        output = self.run_mpiexec(5, EXAMPLES / "conjugate_gradients", 500).stdout
        self.assertLess(float(re.search(r"relative residual (\S+)", output)[1]), 1e-8)

    def test_coded_training_follows_uncoded_training(self):
        random = numpy.random.default_rng(1)
        labels = random.integers(0, 10, 400)
        images = random.integers(0, 10, (10, 64))[labels] + random.integers(0, 8, (400, 64))
        numpy.savetxt(self.directory / "samples.csv", numpy.column_stack([images, labels]), "%d", ",")
        runs = [self.run_mpiexec(9, EXAMPLES / "digits", "samples.csv", code, 4, 0.02, 0.002).stdout
                for code in ("polydot", "none")]
        coded, plain = ([float(loss) for loss in re.findall(r"loss (\S+)", run)] for run in runs)
        self.assertEqual(len(coded), 4)
        numpy.testing.assert_allclose(coded, plain, rtol=1e-8)
        self.assertGreater(float(re.search(r"accuracy (\S+)", runs[0])[1]), 0.9)


if __name__ == "__main__":
    unittest.main()
