"""tutti matvec, matmul and simulate, against NumPy."""

import unittest
from xml.etree import ElementTree

import numpy
import products
import scipy.io
import scipy.sparse


def multiply_galois(a, b):
    product = numpy.zeros(numpy.broadcast(a, b).shape, numpy.int64)
    for bit in range(16):
        product ^= a * (b >> bit & 1)
        a = a << 1 ^ (a >> 15) * 0x1002D
    return product


class Matvec(products.Case):
    def test_stalled_workers_are_named_and_rows_of_any_scale_stay_accurate(self):
        scales = 10.0 ** self.random.integers(-100, 100, (500, 1))
        a, x = self.random.normal(size=(500, 300)) * scales, self.random.normal(size=300)
        y = self.compute_product(9, "matvec", a, x, "--storage", "1.33", "--stall", "2-3:1.5")
        self.assert_close(y / scales[:, 0], a @ x / scales[:, 0])
        self.assertRegex(self.report, r"late ranks: (1, )?2, 3")

    def test_baselines_wait_and_report_the_late_ranks(self):
        a, x = self.random.normal(size=(90, 40)), self.random.normal(size=(40, 3))
        self.assert_close(self.compute_product(4, "matvec", a, x, "--code", "steal", "--stall", "2:1.2"), a @ x)
        self.assertRegex(self.report, r"1 s: \d+ of \d+ blocks in; late ranks: 2\n")

    def test_integers_are_exact_up_to_the_edge_of_64_bits(self):
        a, x = self.random.integers(-2**28, 2**28, (60, 30)), self.random.integers(-2**30, 2**30, (30, 9))
        a[7], x[:, 2] = 2**28, -2**30
        y = self.compute_product(5, "matvec", a, x, "--stall", "1:0.2")
        self.assertEqual((y.dtype, y.tolist()), (numpy.int64, (a.astype(object) @ x.astype(object)).tolist()))
        self.assert_refused("could overflow", 3, "matvec", a, 2 * x)

    def test_walsh_multiplies_in_the_field(self):
        a, x = self.random.integers(0, 2**16, (77, 50)), self.random.integers(0, 2**16, 50)
        y = self.compute_product(5, "matvec", a.astype("u2"), x.astype("u2"), "--code", "walsh", "--stall", "1:0.2")
        self.assertEqual(y.dtype, numpy.uint16)
        numpy.testing.assert_array_equal(y, numpy.bitwise_xor.reduce(multiply_galois(a, x), 1))

    def test_rows_that_decode_inaccurately_are_recomputed(self):
        a, x = numpy.diag([1e-30, 1.0] * 20), numpy.array([1e30, 1.0] * 20)
        self.assert_close(self.compute_product(5, "matvec", a, x, "--stall", "2:0.2"), numpy.ones(40))

    def test_small_entries_beside_large_ones_meet_the_tolerance(self):
        a = scipy.sparse.block_diag([self.random.random((100, 100)) for _ in range(6)]).toarray()
        x = self.random.random(600) * numpy.repeat([1, 1e-6, 1e-12], 200)
        numpy.testing.assert_allclose(self.compute_product(7, "matvec", a, x, "--stall", "4:1"), a @ x, rtol=1e-10)

    def test_a_sparse_file_is_never_made_dense(self):
        coordinates = self.random.integers(0, 300_000, (2, 5000))
        a = scipy.sparse.coo_matrix((self.random.integers(-9, 9, 5000), coordinates), (300_000, 300_000))
        scipy.io.mmwrite(self.directory / "a.mtx", a)
        x = self.random.integers(-2**40, 2**40, 300_000)
        numpy.testing.assert_array_equal(self.compute_product(5, "matvec", "a.mtx", x, "--stall", "2:60"), a @ x)
        self.assertIn("code steal", self.report)
        self.assert_close(self.compute_product(0, "matmul", "a.mtx", x * 0.5j), a @ x * 0.5j)
        self.assert_refused("as a dense matrix", 0, "matvec", "a.mtx", x, "--code", "mds")

    def test_single_precision_stays_unless_the_tolerance_needs_more(self):
        a, x = self.random.random((50, 40), "f4"), self.random.random(40, "f4")
        for operand, options, dtype in ((x, (), "f4"), (x * 1j, (), "c8"), (x, ("--tolerance", "1e-10"), "f8")):
            y = self.compute_product(0, "matvec", a, operand, *options)
            self.assertEqual(y.dtype, dtype)
            numpy.testing.assert_allclose(y, a @ operand, rtol=1e-5)

    def test_bad_input_gets_one_message(self):
        a, x = numpy.ones((6, 4)), numpy.ones(4)
        self.assert_refused("shapes do not match", 3, "matvec", a, x[1:])
        self.assert_refused("too little", 3, "matvec", a, x, "--storage", "1")
        self.assert_refused("only workers can stall", 3, "matvec", a, x, "--stall", "3:1")
        self.assert_refused("overflows", 3, "matvec", a * 1e200, x * 1e200)
        self.assert_refused("misses the tolerance", 0, "matvec", a / 7, x / 3, "--tolerance", "1e-30")
        self.assert_refused("choose from mds, lt", 0, "matvec", a, x, "--code", "turbo")
        a[4, 1] = numpy.inf
        self.assert_refused("infinity at [4, 1]", 0, "matvec", a, x)


class Matmul(products.Case):
    def test_the_default_survives_its_stragglers(self):
        a = self.random.normal(size=(301, 207)) * 10.0 ** self.random.integers(-50, 50, (301, 1))
        b = self.random.normal(size=(207, 113)) * 10.0 ** self.random.integers(-50, 50, 113)
        a[3], b[:, 5] = 0, 0
        c = self.compute_product(9, "matmul", a, b, "--stragglers", "2", "--stall", "1,4:0.3")
        self.assertTrue((abs(c - a @ b) <= 1e-10 * (abs(a) @ abs(b))).all())
        self.assertIn("khatri-rao", self.report)

    def test_an_inner_dimension_of_mixed_scales_stays_accurate(self):
        scales = numpy.repeat([1e8, 1.0], 2000)
        a, b = self.random.normal(size=(30, 4000)) * scales, self.random.normal(size=(4000, 30)) / scales[:, None]
        self.assertTrue((abs(self.compute_product(7, "matmul", a, b) - a @ b) <= 1e-10 * (abs(a) @ abs(b))).all())

    def test_exact_zeros_stay_zero(self):
        a = numpy.tril(self.random.random((200, 200)))
        numpy.testing.assert_allclose(self.compute_product(7, "matmul", a, a, "--stall", "1:9"), a @ a, rtol=1e-10)

    def test_integer_products_are_exact(self):
        a, b = self.random.integers(0, 200, (37, 8000)), self.random.integers(0, 200, (8000, 29))
        c = self.compute_product(6, "matmul", a, b, "--code", "packed", "--split", "2,2,2", "--stall", "2:0.2")
        numpy.testing.assert_array_equal(c, a @ b)
        self.assert_refused("past the bound", 6, "matmul", a, b, "--code", "packed", "--split", "2,3,2")
        a, b = (a - 100) << 20, (b - 100) << 10
        numpy.testing.assert_array_equal(self.compute_product(5, "matmul", a, b, "--stall", "1:0.2"), a @ b)
        self.assertIn("entangled", self.report)

    def test_too_few_ranks_name_the_number_and_a_split(self):
        a = numpy.ones((8, 8))
        self.assert_refused("needs 14 ranks (the root and 13 workers) to survive 1 straggler; on this job's ranks the "
                            "split", 4, "matmul", a, a, "--code", "polydot", "--split", "2,2,2", "--stragglers", "1")


class Simulate(products.Case):
    def test_tables_and_plots(self):
        table = self.run_tutti("simulate", "--workers", 16, "--trials", 300, "--svg", "codes.svg").stdout
        self.assertRegex(table, r"\nnone +1\.00 +0 +0\.0% +4\.38 +4\.[2-6]")
        self.assertRegex(table, r"polydot +1, +4, +1 +7 .*\npolydot +2, +2, +2 +12 .*\npolydot +4, +1, +4 +16 ")
        self.assertIn("lt-feedback", "".join(ElementTree.parse(self.directory / "codes.svg").getroot().itertext()))


if __name__ == "__main__":
    unittest.main()
