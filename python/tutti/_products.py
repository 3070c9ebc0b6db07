"""Operators, matrix products and layers on NumPy and SciPy arrays."""

import ctypes
import os
from collections.abc import Callable, Sequence
from typing import Any, Optional

import numpy
import scipy.sparse
from numpy.typing import ArrayLike
from scipy.sparse.linalg import LinearOperator

from ._arrays import ELEMENTS, FLOAT_COMPLEX, GF65536, REAL, Array, convert_to_dense, choose_element
from ._functions import BLOCK_FUNCTION
from ._library import LayerOptions, Matrix, MatmulOptions, OperatorOptions, SparseMatrix, convert_count, library
from ._pickling import Pickled
from ._team import Team

ROUTE_XOR = 2


def describe_matrix(a: Array, element: "numpy.dtype[Any]") -> tuple[Array, Matrix, bool]:
    """Returns the array, which is copied only if necessary, its tutti_matrix, and whether it is column-major."""
    if a.ndim != 2:
        raise ValueError(f"a matrix has 2 dimensions, not {a.ndim}")
    is_column_major = a.flags.f_contiguous and not a.flags.c_contiguous
    a = numpy.require(a, element, ["F" if is_column_major else "C", "A"])
    return a, Matrix(ELEMENTS.index(element), *a.shape, a.ctypes.data), is_column_major


def convert_operand(x: Array, element: "numpy.dtype[Any]") -> Array:
    """Floating-point operands are rounded to the matrix's precision; integers must fit."""
    if x.dtype == element and x.flags.c_contiguous and x.flags.aligned:
        return x
    if not numpy.can_cast(x.dtype, element, "safe" if element.kind in "iu" else "same_kind"):
        raise TypeError(f"a matrix of {element} cannot multiply {x.dtype}; convert one of them with astype")
    return numpy.array(x, element, order="C")


def encode_name(code: Optional[str]) -> Optional[bytes]:
    return None if code is None else code.encode()


def convert_stragglers(stragglers: Optional[int]) -> int:
    """In C, 0 means the default and -1 none."""
    if stragglers is not None and not 0 <= stragglers < 2**31:
        raise ValueError(f"{stragglers} is no number of stragglers")
    if stragglers is None:
        return 0
    return stragglers or -1


def is_path(value: object) -> bool:
    return isinstance(value, (str, bytes, os.PathLike))


class TwoSidedOperator(LinearOperator):  # type: ignore[misc]
    """Allows `b @ operator`, also after `.T` and `.H`, with every version of SciPy."""

    __array_ufunc__ = None  # makes NumPy defer to __rmatmul__

    def __rmatmul__(self, other: Any) -> Any:
        if isinstance(other, LinearOperator):
            return NotImplemented

        b = convert_to_dense(other, "the left operand")
        if b.ndim not in (1, 2) or b.shape[-1] != self.shape[0]:
            raise ValueError(f"cannot multiply an array of shape {b.shape} by an operator of shape {self.shape}")
        return (self.T @ b.T).T

    def _transpose(self) -> "TwoSidedOperator":
        return DerivedOperator(super()._transpose())

    def _adjoint(self) -> "TwoSidedOperator":
        return DerivedOperator(super()._adjoint())


class DerivedOperator(TwoSidedOperator):
    """Wraps SciPy's transpose or adjoint of an operator."""

    def __init__(self, derived: LinearOperator) -> None:
        super().__init__(derived.dtype, derived.shape)
        self._derived = derived

    def _matmat(self, x: Array) -> Any:
        return self._derived._matmat(x)

    def _rmatmat(self, x: Array) -> Any:
        return self._derived._rmatmat(x)

    def _rmatvec(self, x: Array) -> Any:
        return self._derived._rmatvec(x)


class Operator(TwoSidedOperator):
    """A matrix on the team's workers, for the root. It must stay unchanged while the operator lives.

    `a` is a dense or sparse matrix that the root holds. It may also be a dense one that the workers load: the path of a
    .npy file, a list of paths to blocks of rows, or a function that returns block i of `blocks` blocks of rows. The
    other options are those of tutti_operator_options."""

    def __init__(self, team: Team, a: Any, *, blocks: Optional[int] = None, code: Optional[str] = None,
                 storage: float = 0, tolerance: float = 0, wait_for: int = 0) -> None:
        options = OperatorOptions(encode_name(code), storage, tolerance, wait_for, ROUTE_XOR)
        self._team = team
        if isinstance(a, LinearOperator):
            raise TypeError("the matrix must have entries, which a LinearOperator does not give")
        if callable(a) != (blocks is not None):
            raise TypeError("pass blocks=N with a function that loads block i of N, and with nothing else")

        if blocks is not None:
            loader = Pickled(a, a)
            self._create(library.tutti_operator_create_from_function, BLOCK_FUNCTION, loader.inputs,
                         convert_count("blocks", blocks), options)
        elif is_path(a):
            self._create_from_files([a], options)
        elif isinstance(a, (list, tuple)) and all(map(is_path, a)):
            self._create_from_files(a, options)
        elif scipy.sparse.issparse(a):
            self._create_sparse(a.tocsr(), choose_element(a.dtype), options)
        else:
            a = convert_to_dense(a, "the matrix")
            element = GF65536 if a.dtype == GF65536 and (code or "").lower() == "walsh" else choose_element(a.dtype)
            array, matrix, is_column_major = describe_matrix(a, element)
            self._arrays = [array]
            self._create(library.tutti_operator_create_ordered, matrix, is_column_major, options)

        shape = library.tutti_operator_get_shape(self._handle)
        super().__init__(ELEMENTS[shape.element], (shape.rows, shape.columns))

    def _create_from_files(self, paths: Sequence[Any], options: OperatorOptions) -> None:
        names = (ctypes.c_char_p * len(paths))(*map(os.fsencode, paths))
        self._create(library.tutti_operator_create_from_files, names, len(paths), options)

    def _create(self, function: Callable[..., int], *arguments: object) -> None:
        self._handle = self._team._create(self, function, library.tutti_operator_free, *arguments)

    def _create_sparse(self, a: Any, element: "numpy.dtype[Any]", options: OperatorOptions) -> None:
        rows, columns = a.shape
        if a.indptr.shape != (rows + 1,) or a.indices.shape != a.data.shape:
            raise ValueError("the arrays of the sparse matrix do not have the lengths that its shape needs")

        index_type = numpy.dtype("int32" if a.indptr.dtype == a.indices.dtype == "int32" else "int64")
        self._arrays = [convert_operand(a.indptr, index_type), convert_operand(a.indices, index_type),
                        convert_operand(a.data, element)]
        matrix = SparseMatrix(ELEMENTS.index(element), rows, columns, a.data.size, index_type.itemsize,
                              *(array.ctypes.data for array in self._arrays))
        self._create(library.tutti_operator_create_sparse, matrix, options)

    def __reduce__(self) -> Any:
        raise TypeError("an Operator lives on its team, and cannot be copied or pickled")

    def _apply(self, function: Callable[..., int], x: Array, row_count: int) -> Array:
        if x.dtype.kind == "c" and self.dtype.kind == "f":  # the real and imaginary parts are two columns
            paired = convert_operand(x, numpy.result_type(self.dtype, FLOAT_COMPLEX)).reshape(len(x), -1)
            return self._apply(function, paired.view(self.dtype), row_count).view(paired.dtype)

        x = convert_operand(x, self.dtype)
        vector_count = x.shape[1] if x.ndim == 2 else 1
        y = numpy.empty((row_count, vector_count), self.dtype)
        self._team._call(function, self._handle, x.ctypes.data, y.ctypes.data, vector_count)
        return y

    def _matmat(self, x: Array) -> Array:
        return self._apply(library.tutti_operator_apply, numpy.asarray(x), self.shape[0])

    def _rmatmat(self, x: Array) -> Array:
        return self._apply(library.tutti_operator_apply_transposed, numpy.asarray(x).conj(), self.shape[1]).conj()

    _matvec = _matmat
    _rmatvec = _rmatmat


def matmul(team: Team, a: ArrayLike, b: ArrayLike, *, code: Optional[str] = None,
           split: tuple[int, int, int] = (0, 0, 0), stragglers: Optional[int] = None, tolerance: float = 0) -> Array:
    """a @ b for two dense matrices, on the root. The options are those of tutti_matmul_options."""
    a, b = convert_to_dense(a, "A"), convert_to_dense(b, "B")
    element = numpy.result_type(choose_element(a.dtype), choose_element(b.dtype))
    a, left, left_by_columns = describe_matrix(a, element)
    b, right, right_by_columns = describe_matrix(b, element)

    c = numpy.empty((a.shape[0], b.shape[1]), element)
    options = MatmulOptions(encode_name(code), tuple(split), convert_stragglers(stragglers), tolerance)
    team._call(library.tutti_matmul_ordered, None, left, left_by_columns, right, right_by_columns, c.ctypes.data,
               options)
    return c


class Layer:
    """A dense layer of float64 weights, outputs x inputs, for the root. A batch has one column for each sample. The
    options are those of tutti_layer_options."""

    def __init__(self, team: Team, weights: ArrayLike, *, code: Optional[str] = None, split: tuple[int, int] = (0, 0),
                 stragglers: Optional[int] = None, tolerance: float = 0) -> None:
        array = convert_operand(convert_to_dense(weights, "the matrix of weights"), REAL)
        array, matrix, _ = describe_matrix(array, REAL)
        options = LayerOptions(encode_name(code), tuple(split), convert_stragglers(stragglers), tolerance)
        self.shape = array.shape
        self._team = team
        self._handle = team._create(self, library.tutti_layer_create, library.tutti_layer_free, matrix, options)

    def __reduce__(self) -> Any:
        raise TypeError("a Layer lives on its team, and cannot be copied or pickled; save its weights()")

    def _convert_batch(self, values: ArrayLike, row_count: int, name: str) -> Array:
        batch = convert_operand(convert_to_dense(values, name), REAL)
        if batch.ndim != 2 or len(batch) != row_count:
            raise ValueError(f"{name} has the shape {batch.shape}, not ({row_count}, samples)")
        return batch

    def _run_pass(self, function: Callable[..., int], batch: Array, row_count: int) -> Array:
        result = numpy.empty((row_count, batch.shape[1]))
        self._team._call(function, self._handle, batch.ctypes.data, result.ctypes.data, batch.shape[1])
        return result

    def forward(self, inputs: ArrayLike) -> Array:
        """W @ inputs"""
        batch = self._convert_batch(inputs, self.shape[1], "the input")
        return self._run_pass(library.tutti_layer_forward, batch, self.shape[0])

    def backward(self, gradient: ArrayLike) -> Array:
        """W.T @ gradient"""
        batch = self._convert_batch(gradient, self.shape[0], "the gradient")
        return self._run_pass(library.tutti_layer_backward, batch, self.shape[1])

    def update(self, rate: float, gradient: ArrayLike, inputs: ArrayLike) -> None:
        """W -= rate * gradient @ inputs.T"""
        left = self._convert_batch(gradient, self.shape[0], "the gradient")
        right = self._convert_batch(inputs, self.shape[1], "the input")
        if left.shape[1] != right.shape[1]:
            raise ValueError(f"the gradient has {left.shape[1]} samples, but the input has {right.shape[1]}")
        self._team._call(library.tutti_layer_update, self._handle, float(rate), left.ctypes.data, right.ctypes.data,
                         left.shape[1])

    def weights(self) -> Array:
        """Returns a copy of the current W."""
        weights = numpy.empty(self.shape)
        self._team._call(library.tutti_layer_weights, self._handle, weights.ctypes.data)
        return weights
