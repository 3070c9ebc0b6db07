"""Maps NumPy's dtypes to the library's element types."""

import math
from typing import Any, Optional

import numpy
import scipy.sparse
from numpy.typing import ArrayLike, NDArray

from ._library import view_memory

Array = NDArray[Any]

# In the order of tutti_element.
ELEMENTS = [numpy.dtype(name) for name in ("float64", "int64", "uint16", "float32", "complex128", "complex64")]
REAL, INTEGER, GF65536, FLOAT, COMPLEX, FLOAT_COMPLEX = ELEMENTS


def choose_element(dtype: "numpy.dtype[Any]") -> "numpy.dtype[Any]":
    """Returns the narrowest element type that holds `dtype` without loss."""
    candidates = (INTEGER,) if dtype.kind in "biu" else (FLOAT, REAL, FLOAT_COMPLEX, COMPLEX)
    for element in candidates:
        if numpy.can_cast(dtype, element):
            return element
    raise TypeError(f"tutti cannot multiply {dtype}; convert it to float32, float64, complex64, complex128 or int64")


def convert_to_dense(a: ArrayLike, name: str) -> Array:
    if scipy.sparse.issparse(a):
        raise TypeError(f"{name} must be dense; only a matrix that is passed whole to an Operator may be sparse")
    if numpy.ma.is_masked(a):  # type: ignore[no-untyped-call]
        raise TypeError(f"{name} has masked entries; fill them first")
    return numpy.asarray(a)


def view_array(address: Optional[int], shape: tuple[int, ...], dtype: "numpy.dtype[Any]") -> Array:
    """Returns a view of the library's memory at `address`."""
    return numpy.ndarray(shape, dtype, view_memory(address, math.prod(shape) * dtype.itemsize))
