"""The stress test with several threads in each rank, under ThreadSanitizer, which fails any rank with a data race."""

import unittest

from harness import BUILD, TUTTI, Case

# The MPI library is not instrumented: the sanitizer would see its copies, but not the atomics that order them.
OPTIONS = {"TSAN_OPTIONS": "halt_on_error=1:ignore_noninstrumented_modules=1:detect_deadlocks=0"}


class Races(Case):
    def test_threads_on_separate_communicators(self):
        cluster = self.write_file("racks.conf",
                                  "SwitchName=left Nodes=a,c Rate=1Gbit\nSwitchName=right Nodes=b Rate=1Gbit\n"
                                  "SwitchName=top Switches=left,right\nNodeName=a,b,c Rate=1Gbit\n")
        for seed, report_options in enumerate([[], ["--report"]]):
            result = self.run_mpiexec(4, TUTTI, "run", "--hosts=a,b,a,c", "--cluster", cluster, "--device-memory=no",
                                      *report_options, BUILD / "tests/mpi/stress", seed, 300, 100000, 3, env=OPTIONS)
            self.assertIn("900 calls right", result.stdout)

    def test_the_progress_thread_beside_the_main_thread(self):
        for hosts in "a,a,a", "a,b,a":
            result = self.run_mpiexec(3, TUTTI, "run", f"--hosts={hosts}", "--device-memory=no", "--overlap",
                                      BUILD / "tests/mpi/stress", 7, 600, 100000, env=OPTIONS)
            self.assertIn("600 calls right", result.stdout)


if __name__ == "__main__":
    unittest.main()
