"""The worker's side: the C functions that every team registers, which call the program's Python functions."""

import contextlib
import itertools
import os
import pickle
import zlib
from collections.abc import Callable
from typing import Any

import numpy

from ._arrays import ELEMENTS, convert_to_dense, choose_element, view_array
from ._library import INVALID, Bytes, Error, Function, Invocation, Release, Run, nonblocking
from ._pickling import Pickled, get_name, pickle_exception, summarize_exception, unpickle
from ._terms import write_term

TASK_FUNCTION = b"tutti.python.task"
SUM_FUNCTION = b"tutti.python.sum"
BLOCK_FUNCTION = b"tutti.python.block"

# The function and the data of each shard that this rank holds, by the `state` that the library keeps.
resident_shards: dict[int, tuple[Callable[[Any, Any], Any], Any]] = {}
shard_keys = itertools.count(1)


def write_error(address: int, exception: BaseException) -> None:
    Error.from_address(address).message = summarize_exception(exception).encode(errors="replace")[:400]


def create_callback(body: Callable[[Invocation, int], None]) -> Any:
    """`body` gets the invocation and its address. Any exception goes to the root, SystemExit too."""
    def run(context: int, address: int, error: int) -> int:
        try:
            body(Invocation.from_address(address), address)
            return 0
        except BaseException as exception:
            write_error(error, exception)
            pickle_exception(exception).write_result(address)
            return INVALID

    return Run(run)


def unpickle_from_root(message: Bytes) -> Any:
    try:
        return unpickle(message)
    except (AttributeError, ImportError) as error:
        raise pickle.UnpicklingError(f"a worker cannot unpickle what the root sent: {error}; define functions and "
                                     "classes on all ranks, before the workers begin to serve") from error


def run_task(invocation: Invocation, address: int) -> None:
    function, arguments, keywords = unpickle_from_root(invocation.argument)
    Pickled(function(*arguments, **keywords), function, "the result").write_result(address)


class ArrayChecksum(pickle.Pickler):
    """Adds up checksums of the arrays in an object. The pickle itself may differ between ranks for equal objects."""

    value = 0

    def persistent_id(self, item: Any) -> Any:
        if not isinstance(item, numpy.ndarray) or item.dtype.kind in "OVT":
            return None

        checksum = zlib.crc32(f"{item.dtype}{item.shape}".encode())
        self.value += zlib.crc32(numpy.ascontiguousarray(item).reshape(-1).view("u1").data, checksum)
        return 0


def compute_checksum(data: object) -> int:
    """Covers the arrays that come before anything that cannot be pickled, such as an open file."""
    with open(os.devnull, "wb") as sink, contextlib.suppress(Exception):
        pickler = ArrayChecksum(sink)
        pickler.dump(data)
    return pickler.value


def load_shard(invocation: Invocation, address: int) -> None:
    function, load, data = unpickle_from_root(invocation.shard)
    if load:
        source = data
        try:
            data = load(source)
        except Exception as error:
            raise OSError(f"cannot load shard {invocation.index}, {source!r:.200}: {error}") from error
        Pickled(compute_checksum(data), None).write_result(address)

    invocation.state = next(shard_keys)
    resident_shards[invocation.state] = function, data


def evaluate_shard(invocation: Invocation, address: int) -> None:
    """Each shard gets its own copy of the parameters, so that a function that modifies them affects no other shard."""
    function, data = resident_shards[invocation.state]
    term = function(unpickle_from_root(invocation.argument), data)
    try:
        write_term(term, address)
    except TypeError as error:
        raise TypeError(f"the result of {get_name(function)} for shard {invocation.index}: {error}") from None


def release_shard(context: int, state: int) -> None:
    del resident_shards[state]


def load_block(invocation: Invocation, address: int) -> None:
    load = unpickle_from_root(invocation.argument)
    name = f"block {invocation.index} from {get_name(load)}"
    block = convert_to_dense(load(invocation.index), name)
    if block.ndim != 2:
        raise ValueError(f"{name} has the shape {block.shape}, but a block of rows has 2 dimensions")

    try:
        element = choose_element(block.dtype)
    except TypeError as error:
        raise TypeError(f"{name}: {error}") from None
    data = nonblocking.tutti_invocation_allocate_block(address, ELEMENTS.index(element), *block.shape)
    view_array(data, block.shape, element)[...] = block


FUNCTIONS = {
    TASK_FUNCTION: Function(create_callback(run_task)),
    SUM_FUNCTION: Function(create_callback(evaluate_shard), create_callback(load_shard), Release(release_shard)),
    BLOCK_FUNCTION: Function(create_callback(load_block)),
}
