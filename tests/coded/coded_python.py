"""The Python package, in jobs of its own. Debian's mpi4py is built for Open MPI, so it does not fit Debian's MPICH."""

import subprocess
import sys
import textwrap
import unittest

import harness

PACKAGES = harness.BUILD / "lib/python3/dist-packages"
PRINT_VENDOR = "import mpi4py; mpi4py.rc.initialize = False; from mpi4py import MPI; print(MPI.get_vendor())"
HAS_MATCHING_MPI4PY = (b"Open MPI" in subprocess.check_output([sys.executable, "-c", PRINT_VENDOR])) == harness.OPEN_MPI
RECOVERY = ("--enable-recovery", "--mca", "async_mpi_finalize", 1)
PREAMBLE = """
import os, signal, sys, threading, numpy, tutti
from mpi4py import MPI
pids = MPI.COMM_WORLD.gather(os.getpid())
"""


@unittest.skipIf(harness.SANITIZE, "Python is not built with the sanitizers")
class Package(harness.Case):
    def run_python(self, rank_count, *arguments, launch=(), packages=PACKAGES, **options):
        python = "env", "-u", "LD_PRELOAD", sys.executable, "-B"  # yield.so cannot find an MPI that Python loads
        return self.run_mpiexec(rank_count, *launch, *python, *arguments, env={"PYTHONPATH": str(packages)}, **options)

    def launch_script(self, rank_count, script, **options):
        return self.run_tutti("launch", "--survive", "--launcher", " ".join((harness.MPIEXEC, *harness.LAUNCH)),
                              "-n", rank_count, sys.executable, "-B", script,
                              env={"PYTHONPATH": str(PACKAGES)}, **options)

    def run_script(self, rank_count, text, **options):
        return self.run_python(rank_count, self.write_file("script.py", PREAMBLE + textwrap.dedent(text)), **options)

    @unittest.skipIf(HAS_MATCHING_MPI4PY, "the libraries match")
    def test_another_mpi_than_mpi4pys_is_refused(self):
        source = "import mpi4py; mpi4py.rc.initialize = False; import tutti"
        result = self.run_command(sys.executable, "-B", "-c", source, env={"PYTHONPATH": str(PACKAGES)}, fails=True)
        self.assertIn("built for another MPI library", result.stderr)

    @unittest.skipUnless(HAS_MATCHING_MPI4PY, "no mpi4py")
    def test_all_calls(self):
        self.assertIn("OK", self.run_python(5, harness.SOURCE / "tests/coded/python_calls.py").stderr)

    @unittest.skipUnless(HAS_MATCHING_MPI4PY, "no mpi4py")
    def test_functions_with_and_without_workers(self):
        for rank_count in 1, 5:
            self.assertIn("OK", self.run_python(rank_count, harness.SOURCE / "tests/coded/python_functions.py").stderr)

    @unittest.skipUnless(HAS_MATCHING_MPI4PY, "no mpi4py")
    def test_shuffles(self):
        self.assertIn("OK", self.run_python(3, harness.SOURCE / "tests/shuffle/python_shuffles.py").stderr)

    @unittest.skipUnless(harness.MPIEXEC.endswith("openmpi"), "once is enough: losing all workers takes 10 s")
    def test_functions_outlive_killed_workers(self):
        self.assertIn("OK", self.launch_script(10, harness.SOURCE / "tests/coded/python_losses.py").stderr)

    @unittest.skipUnless(harness.MPIEXEC.endswith("openmpi"), "once is enough")
    def test_the_training_examples_converge(self):
        examples = harness.SOURCE / "examples/coded"
        self.assertRegex(self.run_python(3, examples / "train_adam.py", 100).stdout, r"step 100: loss 0\.0")
        self.assertRegex(self.run_python(3, examples / "minimize.py").stdout, r"success: True.* within 0\.0")

    @unittest.skipUnless(HAS_MATCHING_MPI4PY, "no mpi4py")
    def test_the_example_ranks_pages(self):
        self.assertIn("converged", self.run_python(3, harness.SOURCE / "examples/coded/pagerank.py", 20000).stdout)

    @unittest.skipUnless(HAS_MATCHING_MPI4PY, "no mpi4py")
    def test_ctrl_c_ends_a_wait_and_a_frozen_worker_does_not_keep_the_job(self):
        result = self.run_script(2, """
            def main():
                with tutti.Team() as team:
                    if not team.is_root:
                        return 0
                    a = tutti.Operator(team, numpy.eye(3))
                    os.kill(pids[1], signal.SIGSTOP)
                    threading.Timer(0.2, os.kill, (pids[0], signal.SIGINT)).start()
                    try:
                        a @ numpy.ones(3)
                    except KeyboardInterrupt:
                        os.kill(pids[1], signal.SIGCONT)
                        print("interrupted", a @ numpy.arange(3))
                    os.kill(pids[1], signal.SIGSTOP)
                return 7
            sys.exit(main())
            """, fails=True)
        self.assertEqual((result.returncode, result.stdout), (7, "interrupted [0. 1. 2.]\n"))

    @unittest.skipUnless(HAS_MATCHING_MPI4PY, "no mpi4py")
    def test_an_exit_inside_the_team_keeps_its_code_after_a_loss(self):
        result = self.run_script(2, """
            with tutti.Team() as team:
                if team.is_root:
                    os.kill(pids[1], signal.SIGSTOP)
                    sys.exit(5)
            """, fails=True)
        self.assertEqual(result.returncode, 5)

    @unittest.skipUnless(harness.OPEN_MPI, "--survive needs Open MPI")
    def test_tutti_launch_outlives_a_killed_and_a_frozen_worker(self):
        script = self.write_file("script.py", PREAMBLE + textwrap.dedent("""
            with tutti.Team() as team:
                if team.is_root:
                    a = tutti.Operator(team, numpy.eye(3))
                    os.kill(pids[1], signal.SIGKILL)
                    os.kill(pids[2], signal.SIGSTOP)
                    print(a @ numpy.arange(3))
            sys.exit(3 * team.is_root)
            """))
        result = self.launch_script(4, script, fails=True)
        self.assertEqual((result.returncode, result.stdout), (3, "[0. 1. 2.]\n"))

    @unittest.skipUnless(harness.OPEN_MPI, "MPICH has no options for recovery")
    def test_ctrl_c_makes_a_worker_leave(self):
        result = self.run_script(3, """
            try:
                with tutti.Team() as team:
                    if team.is_root:
                        a = tutti.Operator(team, numpy.eye(3))
                        os.kill(pids[2], signal.SIGINT)
                        while not team.progress.lost:
                            assert (a @ numpy.arange(3)).round(9).tolist() == [0, 1, 2]
            except KeyboardInterrupt:
                print("left:", MPI.COMM_WORLD.rank)
            """, launch=RECOVERY)
        self.assertEqual(result.stdout, "left: 2\n")
        self.assertNotIn("Traceback", result.stderr)


if __name__ == "__main__":
    unittest.main()
