"""The .npy and Matrix Market readers and writers, against NumPy and SciPy."""

import io
import itertools
import unittest

import harness
import numpy
import products
import scipy.io
import scipy.sparse

BANNER = "%%MatrixMarket matrix coordinate real general\n"


def encode_npy(array, version=None):
    stream = io.BytesIO()
    numpy.lib.format.write_array(stream, array, version)
    return stream.getvalue()


class Files(products.Case):
    def copy_array(self, content, output="out.npy", fails=False):
        (self.directory / "in").write_bytes(content if isinstance(content, bytes) else content.encode())
        return self.run_command(harness.PROGRAMS / "copy_array", "in", output, fails=fails)

    def assert_reads(self, content, expected):
        self.copy_array(content)
        actual = numpy.load(self.directory / "out.npy")
        widened = numpy.float64 if expected.dtype.kind == "f" else numpy.int64
        self.assertEqual(actual.dtype, expected.dtype.char if expected.dtype.char in "fFD" else widened)
        self.assertEqual((actual.shape, actual.tolist()), (expected.shape, expected.astype(actual.dtype).tolist()))

    def test_npy_of_every_type_order_and_version(self):
        versions = itertools.cycle([(1, 0), (2, 0), (3, 0)])
        for kind, endian, order in itertools.product("?bBhHiIqQefdg", "<>", "CF"):
            values = self.random.normal(size=(5, 3)) * (10.0 ** numpy.array([-6, 0, 3]) if kind in "efdg" else 40)
            array = (abs(values) if kind.isupper() else values).astype(endian + kind, order)
            self.assert_reads(encode_npy(array, next(versions)), array)
        for kind, endian, order in itertools.product("FD", "<>", "CF"):
            array = (self.random.normal(size=(5, 3)) * (1 + 2j)).astype(endian + kind, order)
            self.assert_reads(encode_npy(array), array)
        for array in (numpy.arange(7.0), numpy.ones((0, 3)), self.random.normal(size=(300, 70)).T):
            self.assert_reads(encode_npy(array), array)

    def test_matrix_market_of_every_form(self):
        square = self.random.integers(-3, 4, (5, 5))
        forms = {"general": square[:, :3], "symmetric": square + square.T, "skew-symmetric": square - square.T}
        kinds = (numpy.array, scipy.sparse.coo_matrix)
        for (symmetry, matrix), scale, form in itertools.product(forms.items(), (1, 0.25, 1 + 2j), kinds):
            if (symmetry, scale, form) == ("skew-symmetric", 1 + 2j, numpy.array):
                continue  # SciPy 1.10 writes the diagonal too, against the format
            stream = io.BytesIO()
            scipy.io.mmwrite(stream, form(matrix * scale), symmetry=symmetry)
            self.assert_reads(stream.getvalue(), matrix * scale)
        hermitian = "%%MatrixMarket matrix coordinate complex hermitian\n2 2 1\n2 1 3 4\n"
        self.assert_reads(hermitian, numpy.array([[0, 3 - 4j], [3 + 4j, 0]]))
        pattern = "%%MatrixMarket matrix coordinate pattern symmetric\n2 2 1\n2 1\n"
        self.assert_reads(pattern, 1 - numpy.eye(2, dtype=int))

    def test_matrix_market_with_irregular_formatting(self):
        text = "\ufeff" + BANNER.upper() + "% note\n\n 2\t2  3 \n1 1 1.5D+1\n\n2 1 +2\n2 1 .5"
        for line_ending in ("\n", "\r\n", "\r"):
            self.assert_reads(text.replace("\n", line_ending), numpy.array([[15, 0], [2.5, 0]]))

    def test_matrix_market_output_keeps_every_bit(self):
        real = self.random.normal(size=(4, 3))
        for matrix in (real, real * (1 + 2j), self.random.integers(-2**62, 2**62, (2, 3))):
            self.copy_array(encode_npy(matrix), "out.mtx")
            self.assertEqual(scipy.io.mmread(self.directory / "out.mtx").tolist(), matrix.tolist())

    def test_bad_files_are_refused_with_the_cause(self):
        valid_file = encode_npy(numpy.ones((4, 4)))
        for content, cause in (
            (b"", "empty"),
            (b"PK\3\4", "neither"),
            (valid_file[:40], "truncated"),
            (valid_file[:-1], "truncated"),
            (valid_file.replace(b"(4, 4), }" + b" " * 20, b"(4, 999999999999999999999), }"),
             "more than the file holds"),
            (valid_file.replace(b"shape", b"shade"), "damaged"),
            (encode_npy(numpy.array(["a"])), "type '<U1'"),
            (encode_npy(numpy.ones((2, 2, 2))), "3 dimensions"),
            (encode_npy(numpy.array([2**63], "u8")), "overflows"),
            (BANNER + "2 2 2\n1 1 1\n", "truncated"),
            (BANNER + "2 2 1\n1 1 1\n2 2 1\n", "line 4: more than"),
            (BANNER + "2 2 999999999\n1 1 1\n", "more than the file holds"),
            (BANNER + "2 2 1\n0 1 1\n", "count from 1"),
            (BANNER + "2 2 1\n1 1 nan\n", "not a finite number"),
            (BANNER + "2 2 1\n1 1 1,5\n", "'1,5'"),
            (BANNER + "2000000000 2000000000 1\n1 1 1\n", "as a dense matrix"),
            (BANNER.replace("real", "complex") + "1 1 1\n1 1 1\n", "ROW COLUMN REAL IMAGINARY"),
        ):
            self.assertIn(cause, self.copy_array(content, fails=True).stderr)
        self.assertIn("No space left", self.copy_array(valid_file, "/dev/full", fails=True).stderr)

    def test_an_extension_of_another_format_is_refused(self):
        for name in ("y.csv", "y.TXT", "y.npz", "y.mtx.gz", "y.h5", "y.mat"):
            self.assertIn("end the name in .npy", self.copy_array(encode_npy(numpy.ones(2)), name, fails=True).stderr)
            self.assertFalse((self.directory / name).exists())
        self.copy_array(encode_npy(numpy.ones(2)), "y.out")
        self.assertEqual(numpy.load(self.directory / "y.out").tolist(), [1, 1])
        stderr = self.run_product(3, "matvec", "absent.npy", "absent.npy", output="y.csv", fails=True).stderr
        self.assertEqual(stderr.count("writes no .csv files"), 1)

    def test_the_command_mixes_formats_and_types(self):
        self.write_file("a.mtx", "%%MatrixMarket matrix array integer symmetric\n2 2\n1\n2\n3\n")
        self.assertEqual(self.compute_product(0, "matvec", "a.mtx", numpy.array([0.5, 1], "f4")).tolist(), [2.5, 4])
        self.assertEqual(self.compute_product(3, "matmul", numpy.ones((2, 0)), numpy.ones((0, 1))).tolist(), [[0], [0]])


if __name__ == "__main__":
    unittest.main()
