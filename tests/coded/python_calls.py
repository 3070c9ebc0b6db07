"""The calls of the Python package, against NumPy and SciPy. Runs as an MPI job, whose root runs the tests."""

import copy
import tracemalloc
import unittest

import numpy
import scipy.sparse
import tutti
from mpi4py import MPI
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse.linalg import cg, eigsh, lsqr

random = numpy.random.default_rng(1)


def generate_array(shape, dtype):
    values = random.normal(size=shape) + 1j * random.normal(size=shape)
    return (values if numpy.dtype(dtype).kind == "c" else values.real * 9).astype(dtype)


class Calls(unittest.TestCase):
    def assert_product(self, actual, a, b):
        expected = a @ b
        self.assertEqual((actual.dtype, actual.shape), (expected.dtype, expected.shape))
        tolerance = {"f": 1e-3, "F": 1e-3, "l": 0}.get(actual.dtype.char, 1e-10)
        self.assertTrue((abs(actual - expected) <= tolerance * (abs(a) @ abs(b))).all())

    def test_every_type_and_layout(self):
        for dtype in "fdFDl":
            full_matrix = generate_array((90, 140), dtype)
            sparse_matrices = scipy.sparse.csr_matrix(full_matrix), scipy.sparse.coo_matrix(full_matrix)
            for a in full_matrix, full_matrix.T, full_matrix[::2, ::3], *sparse_matrices:
                operator = tutti.Operator(team, a)
                x, z = generate_array((a.shape[1], 3), dtype), generate_array(a.shape[0], dtype)
                self.assert_product(operator @ x, a, x)
                self.assert_product(operator @ x[:, 1], a, x[:, 1])
                self.assert_product(operator.T @ z, a.T, z)
                self.assert_product(operator.H @ z, a.conj().T, z)
            for a, b in (full_matrix, full_matrix.T), (full_matrix.T, full_matrix[:, ::2]):
                self.assert_product(tutti.matmul(team, a, b), a, b)

    def test_entries_hold_where_roundings_agree_or_peeling_magnifies_them(self):
        constant = numpy.outer(random.random(1000), numpy.ones(4000)).astype("f")
        mostly_zero = random.normal(size=(1000, 300)) * (random.random((1000, 300)) < 0.02)
        for code in "lt", "raptor":
            operator = tutti.Operator(team, constant, code=code)
            for level in random.random(5, "f"):
                assert_allclose(operator @ numpy.full(4000, level), constant[:, 0] * 4000 * level, rtol=1e-3)
            operator = tutti.Operator(team, mostly_zero, code=code)
            for x in random.normal(size=(10, 300, 8)):
                self.assert_product(operator @ x, mostly_zero, x)

    def test_mixed_types_and_empty_shapes(self):
        a, x = generate_array((20, 30), "d"), generate_array((30, 2), "D")
        self.assert_product(tutti.Operator(team, a) @ x, a, x)
        self.assert_product(tutti.Operator(team, a) @ x[:, 0], a, x[:, 0])
        self.assert_product(tutti.matmul(team, a.astype("i2"), x), a.astype("i2"), x)
        assert_array_equal(tutti.Operator(team, numpy.ones((2, 0))) @ numpy.ones(0), [0, 0])
        assert_array_equal(tutti.Operator(team, scipy.sparse.csr_matrix((2, 3))) @ numpy.ones(3), [0, 0])
        self.assertEqual(tutti.matmul(team, numpy.ones((0, 2)), numpy.ones((2, 3))).shape, (0, 3))

    def test_scipys_solvers(self):
        tall, b = generate_array((120, 40), "d"), generate_array(120, "d")
        assert_allclose(lsqr(tutti.Operator(team, tall), b, atol=1e-12, btol=1e-12)[0],
                        numpy.linalg.lstsq(tall, b, rcond=None)[0], atol=1e-8)
        square = tall @ tall.T + 500 * numpy.eye(120)
        operator = tutti.Operator(team, square)
        assert_allclose(cg(operator, b, atol=0)[0], numpy.linalg.solve(square, b), atol=1e-4)
        assert_allclose(eigsh(operator, 3)[0], numpy.linalg.eigvalsh(square)[-3:], rtol=1e-8)
        self.assertEqual((team.progress.code, team.progress.workers, team.progress.survives), ("mds", 4, 1))

    def test_contiguous_arrays_are_not_copied(self):
        a = generate_array((600, 500), "f")
        sparse = scipy.sparse.csr_matrix(a)
        tracemalloc.start()
        for matrix in a, a.T, sparse:
            tutti.Operator(team, matrix) @ numpy.ones(matrix.shape[1], "f")
        tutti.matmul(team, a.T, numpy.ones((600, 4), "f"))
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        self.assertLess(peak, a.nbytes / 10)

    def test_a_layer_follows_numpy(self):
        weights = generate_array((30, 20), "d")
        layer = tutti.Layer(team, weights)
        for _ in range(300):  # enough for the weights to be encoded again
            inputs, gradient = generate_array((20, 4), "d"), generate_array((30, 4), "d")
            self.assert_product(layer.forward(inputs), weights, inputs)
            self.assert_product(layer.backward(gradient), weights.T, gradient)
            layer.update(1e-3, gradient, inputs)
            weights -= 1e-3 * gradient @ inputs.T
        assert_allclose(layer.weights(), weights, atol=1e-11)

    def test_errors_are_exceptions_and_leave_the_team_usable(self):
        a = numpy.ones((3, 2))
        operator, layer = tutti.Operator(team, a), tutti.Layer(team, a)

        def create_invalid_operator(name, index, value):
            sparse = scipy.sparse.csr_matrix(a)
            getattr(sparse, name)[index] = value
            return tutti.Operator(team, sparse)

        for exception_type, cause, call in [
            (ValueError, "[Dd]imension mismatch", lambda: operator @ numpy.ones(3)),
            (ValueError, r"x holds NaN at \[1, 0\]", lambda: operator @ numpy.array([1, numpy.nan])),
            (ValueError, "2 dimensions, not 1", lambda: tutti.Operator(team, [1.0])),
            (TypeError, "cannot multiply <U1", lambda: tutti.Operator(team, [["a"]])),
            (TypeError, "int64 cannot multiply float64", lambda: tutti.Operator(team, [[1]]) @ numpy.ones(1)),
            (TypeError, "cannot be copied", lambda: copy.copy(operator)),
            (ValueError, "column index 2, which is out of range", lambda: create_invalid_operator("indices", 3, 2)),
            (ValueError, "column index -1", lambda: create_invalid_operator("indices", 0, -1)),
            (ValueError, "row starts must not fall", lambda: create_invalid_operator("indptr", 2, 1)),
            (ValueError, "pass the 6 entries", lambda: create_invalid_operator("indptr", 3, 7)),
            (ValueError, r"infinity at \[2, 1\]", lambda: create_invalid_operator("data", 5, numpy.inf)),
            (ValueError, "fills a sparse matrix in", lambda: tutti.Operator(team, scipy.sparse.eye(2), code="mds")),
            (FloatingPointError, "overflows", lambda: tutti.Operator(team, scipy.sparse.eye(1) * 1e300) @ [1e300]),
            (ValueError, "shapes do not match", lambda: tutti.matmul(team, a, a)),
            (TypeError, "must be dense", lambda: tutti.matmul(team, scipy.sparse.eye(3), a)),
            (ValueError, r"not \(2, samples\)", lambda: layer.forward(a)),
            (ValueError, "has 2 samples", lambda: layer.update(1, a, numpy.ones((2, 1)))),
        ]:
            self.assertRaisesRegex(exception_type, cause, call)
        assert_allclose(operator @ numpy.ones(2), [2, 2, 2])

    def test_a_closed_team_refuses(self):
        with tutti.Team(MPI.COMM_SELF) as local_team:
            operator = tutti.Operator(local_team, numpy.eye(2))
            assert_array_equal(operator @ numpy.ones(2), [1, 1])
        self.assertRaisesRegex(ValueError, "closed", operator.matvec, numpy.ones(2))


with tutti.Team() as team:
    if team.is_root:
        unittest.main()
