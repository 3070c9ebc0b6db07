"""The unified scheme through tutti matvec and tutti simulate."""

import re
import unittest

import numpy as np
from harness import PROGRAMS, TUTTI, Case


class Unified(Case):
    def run_matvec(self, worker_count, a, x, options, **run_options):
        np.save(self.directory / "a.npy", a)
        np.save(self.directory / "x.npy", x)
        arguments = f"matvec a.npy x.npy -o y.npy --code unified {options}".split()
        report = self.run_mpiexec(worker_count + 1, TUTTI, *arguments, **run_options).stderr
        return report, None if run_options else np.load(self.directory / "y.npy")

    def test_the_published_example_is_exact_and_moves_its_load(self):
        generator = np.random.default_rng(1)
        a, x = generator.integers(-10**8, 10**8, (200, 30)), generator.integers(-10**8, 10**8, (30, 12))
        for code, load in [("xor", 4.2), ("none", 6)]:
            report, y = self.run_matvec(6, a, x, f"--wait-for 4 --storage 3 --shuffle {code} --stall 1,3:1")
            np.testing.assert_array_equal(y, a @ x)
            self.assertIn("late ranks: 1, 3", report)
            self.assertEqual(int(re.search(r"multicast +(\d+)", report)[1]), round(load * 200 * 8))

    def test_every_shape_of_the_scheme_through_the_api(self):
        self.run_mpiexec(7, PROGRAMS / "shuffle_checks", "unified")

    def test_reals_of_awkward_shapes(self):
        generator = np.random.default_rng(2)
        for worker_count, row_count, vector_count, options in [
            (8, 1001, 13, "--wait-for 6 --storage 4 --stall 2:0.3"),
            (5, 7, 2, "--shuffle auto"),
            (4, 50, 5, "--wait-for 2 --storage 2 --stall 1:0.3"),
            (0, 20, 3, ""),
        ]:
            a = generator.normal(size=(row_count, 17)) * 10.0 ** generator.integers(-30, 30, (row_count, 1))
            x = generator.normal(size=(17, vector_count))
            _, y = self.run_matvec(worker_count, a, x, options)
            self.assertLess((abs(y - a @ x) / (abs(a) @ abs(x))).max(), 1e-10, options)

    def test_a_tolerance_that_the_decoder_misses_is_met_by_recomputing(self):
        generator = np.random.default_rng(3)
        a, x = generator.integers(-9, 9, (300, 8)).astype(float), generator.integers(-9, 9, (8, 6)).astype(float)
        report, y = self.run_matvec(8, a, x, "--wait-for 5 --storage 7 --stall 1,2,3:0.3 --tolerance 1e-13")
        self.assertTrue((abs(y - a @ x) <= 1e-13 * (abs(a) @ abs(x))).all(), report)

    def test_invalid_options_are_refused(self):
        for options, message in [
            ("--wait-for 4", "cannot wait for 4 of 3"),
            ("--wait-for 2 --storage 1.2", "too little"),
            ("--wait-for 2 --code mds", "only for the code 'unified'"),
        ]:
            report, _ = self.run_matvec(3, np.ones((4, 4)), np.ones((4, 4)), options, fails=True)
            self.assertEqual(report.count(message), 1, report)
        self.assertFalse((self.directory / "y.npy").exists())

    def test_simulate_gives_the_published_point(self):
        table = self.run_tutti("simulate", "-n", 6, "--storage", 3, "--trials", 1, "--model", "rate", "--svg",
                               "plot.svg")
        self.assertRegex(table.stdout, r"\n +4 +2 +5\.85 +0\.350 +0\.500\n")  # 3 (1 + H6 - H2), and 4.2 / 12
        self.assertIn("The unified scheme", (self.directory / "plot.svg").read_text())


if __name__ == "__main__":
    unittest.main()
