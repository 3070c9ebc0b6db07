"""What the tests of `tutti matvec` and `tutti matmul` share."""

import harness
import numpy


class Case(harness.Case):
    def setUp(self):
        super().setUp()
        self.random = numpy.random.default_rng(1)

    def run_product(self, rank_count, command, a, b, *options, output="c.npy", fails=False):
        """a and b are arrays or file names. If `rank_count` is 0, the command runs without mpiexec."""
        names = []
        for name, operand in (("a.npy", a), ("b.npy", b)):
            if not isinstance(operand, str):
                numpy.save(self.directory / name, operand)
            names.append(operand if isinstance(operand, str) else name)
        arguments = (harness.TUTTI, command, *names, "-o", output, *options)
        if rank_count:
            return self.run_mpiexec(rank_count, *arguments, fails=fails)
        return self.run_command(*arguments, fails=fails, env={"OMPI_MCA_ess_singleton_isolated": "1"})

    def compute_product(self, *arguments):
        self.report = self.run_product(*arguments).stderr
        return numpy.load(self.directory / "c.npy")

    def assert_close(self, actual, expected):
        self.assertEqual(actual.shape, expected.shape)
        self.assertLessEqual(numpy.linalg.norm(actual - expected), 1e-10 * numpy.linalg.norm(expected))

    def assert_refused(self, cause, *arguments):
        """The command must print one message that contains `cause`, and leave an existing output unchanged."""
        old_output = self.write_file("c.npy", "older")
        stderr = self.run_product(*arguments, fails=True).stderr
        self.assertEqual(stderr.count(cause), 1, stderr)
        self.assertEqual(old_output.read_text(), "older")
        self.assertEqual(list(self.directory.glob("*.part")), [])
