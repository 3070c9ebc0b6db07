"""The terms of a sum: nested tuples, lists and dicts of numbers and arrays, as the library's two flat arrays.

The layout is the repr of the same nesting, with a string such as 'float64[3, 4]' for each leaf."""

import ast
import functools
import math
from collections.abc import Callable
from typing import Any

import numpy

from ._arrays import COMPLEX, INTEGER, REAL, Array, convert_to_dense, view_array
from ._library import SumResult, nonblocking

WORD_BYTES = 8
DTYPES = {"b": INTEGER, "i": INTEGER, "u": INTEGER, "f": REAL, "c": COMPLEX}


def map_leaves(function: Callable[[Any], Any], tree: Any) -> Any:
    if isinstance(tree, tuple):
        return tuple(map_leaves(function, branch) for branch in tree)
    if isinstance(tree, list):
        return [map_leaves(function, branch) for branch in tree]
    if not isinstance(tree, dict):
        return function(tree)

    if not all(type(key) in (str, int) for key in tree):
        raise TypeError(f"the keys of a dict must be str or int, not {list(tree)!r:.100}")
    return {key: map_leaves(function, branch) for key, branch in tree.items()}


@functools.lru_cache(maxsize=1024)
def describe_leaf(dtype: "numpy.dtype[Any]", shape: tuple[int, ...]) -> str:
    if dtype.kind not in DTYPES or not numpy.can_cast(dtype, DTYPES[dtype.kind]):
        raise TypeError(f"values of dtype {dtype} cannot be summed; use int64, float64, complex128 or a narrower type")
    return f"{DTYPES[dtype.kind]}{list(shape)}"


@functools.lru_cache(maxsize=16)
def describe_array(shape: tuple[int, ...]) -> bytes:
    return repr(describe_leaf(REAL, shape)).encode()


def write_term(term: Any, invocation: int) -> None:
    if type(term) is numpy.ndarray and term.dtype == REAL:  # the common case
        data = nonblocking.tutti_invocation_allocate_term(invocation, term.size, 0, describe_array(term.shape))
        view_array(data, term.shape, REAL)[...] = term
        return

    reals: list[Array] = []
    integers: list[Array] = []

    def collect_leaf(leaf: Any) -> str:
        array = leaf if type(leaf) is numpy.ndarray else convert_to_dense(leaf, "an array")
        if array.dtype.kind == "O" and not array.ndim:
            raise TypeError(f"{leaf!r:.60} is neither an array nor a number of at most 64 bits")
        (reals if array.dtype.kind in "fc" else integers).append(array)
        return describe_leaf(array.dtype, array.shape)

    layout = repr(map_leaves(collect_leaf, term)).encode()
    real_count = sum(array.size * DTYPES[array.dtype.kind].itemsize for array in reals) // WORD_BYTES
    integer_count = sum(array.size for array in integers)
    address = nonblocking.tutti_invocation_allocate_term(invocation, real_count, integer_count, layout)

    for array in reals + integers:
        destination = view_array(address, array.shape, DTYPES[array.dtype.kind])
        destination[...] = array
        address += destination.nbytes


@functools.lru_cache(maxsize=1024)
def parse_leaf(description: str) -> tuple["numpy.dtype[Any]", tuple[int, ...]]:
    start = description.index("[")
    return numpy.dtype(description[:start]), tuple(ast.literal_eval(description[start:]))


@functools.lru_cache(maxsize=16)
def parse_layout(layout: bytes) -> Any:
    return ast.literal_eval(layout.decode())


def read_total(result: SumResult) -> Any:
    addresses = {False: result.reals, True: result.integers}

    def read_leaf(description: str) -> Any:
        dtype, shape = parse_leaf(description)
        array = view_array(addresses[dtype == INTEGER], shape, dtype).copy()
        addresses[dtype == INTEGER] += math.prod(shape) * dtype.itemsize
        return array if shape else array[()]

    return map_leaves(read_leaf, parse_layout(result.layout))
