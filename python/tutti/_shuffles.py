"""MapReduce, sorting and feeding batches, on NumPy arrays. Every call is collective, and needs no team."""

import ast
import ctypes
import math
import pickle
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Optional, TypeVar, Union

import numpy
from mpi4py import MPI
from numpy.typing import ArrayLike

from . import _library
from ._arrays import Array, convert_to_dense, view_array
from ._functions import write_error
from ._library import EXCEPTIONS, INVALID, Bytes, Error, convert_count, library, nonblocking, view_memory
from ._pickling import summarize_exception

Result = TypeVar("Result")

ROUTES = ["auto", "plain", "xor", "server"]  # in the order of tutti_route
KEY_TYPES = {"S": 0, "b": 1, "u": 1, "i": 2, "f": 3}  # tutti_key_type, by the kind of dtype


@dataclass
class ShuffleReport:
    """What a shuffle moved, as tutti_shuffle_report. Pass one as `report` to have it filled in."""

    route: str = "auto"
    total_bytes: int = 0
    missing_bytes: int = 0
    multicast_bytes: int = 0
    wire_bytes: int = 0
    most_received_bytes: int = 0
    seconds: float = 0


def call_shuffle(function: Callable[..., int], report: Optional[ShuffleReport], *arguments: object) -> None:
    counters = _library.ShuffleReport()
    call_library(function, *arguments, counters)
    if report is not None:
        values = [ROUTES[counters.route], *counters.bytes, counters.seconds]
        vars(report).update(vars(ShuffleReport(*values)))


def call_library(function: Callable[..., int], *arguments: object) -> None:
    error = Error()
    status = function(*arguments, ctypes.addressof(error))
    if status:
        raise EXCEPTIONS[status](error.message.decode(errors="replace"))


def prepare_on_all_ranks(comm: MPI.Intracomm, prepare: Callable[[], tuple[Result, object]]) -> Result:
    """Runs `prepare`, which returns a result and a description of the input. Raises on all ranks if it does on one, or
    if descriptions differ, so that no rank is left waiting."""
    if not isinstance(comm, MPI.Intracomm) or not comm:
        raise TypeError("a shuffle needs an intracommunicator of mpi4py")

    try:
        result, description = prepare()
    except Exception as exception:
        comm.allgather((summarize_exception(exception), None))
        raise

    outcomes = comm.allgather((None, description))
    for rank, (failure, _) in enumerate(outcomes):
        if failure:
            raise ValueError(f"rank {rank} failed with {failure}")
    for rank, (_, other) in enumerate(outcomes):
        if other != outcomes[0][1]:
            raise ValueError(f"rank {rank} passes {other}, but rank 0 passes {outcomes[0][1]}")
    return result


def convert_route(route: str) -> int:
    if route not in ROUTES:
        raise ValueError(f"the route is one of {ROUTES}, not {route!r}")
    return ROUTES.index(route)


def convert_rows(rows: ArrayLike, name: str) -> Array:
    array = convert_to_dense(rows, name)
    if not array.ndim or array.dtype.hasobject:
        raise TypeError(f"{name} must have at least one dimension, and hold no Python objects")
    return numpy.ascontiguousarray(array)


def count_row_bytes(shape: tuple[int, ...], dtype: "numpy.dtype[Any]") -> int:
    return math.prod(shape[1:]) * dtype.itemsize


def normalize_key(key: Any) -> Any:
    """Equal keys, such as 1, 1.0 and numpy.int32(1), must have the same repr."""
    if isinstance(key, numpy.generic):
        key = key.item()
    if isinstance(key, tuple):
        return tuple(map(normalize_key, key))
    if isinstance(key, int) or (isinstance(key, float) and key.is_integer()):
        return int(key)
    if key is None or type(key) in (str, bytes) or (type(key) is float and math.isfinite(key)):
        return key
    raise TypeError(f"a key is a str, bytes, a finite number, None or a tuple of those, not {key!r:.100}")


def mapreduce(map: Callable[[int, int], Iterable[tuple[Any, Any]]], reduce: Callable[[Any, list[Any]], Result], *,
              replicas: int = 1, route: str = "auto", comm: MPI.Intracomm = MPI.COMM_WORLD,
              report: Optional[ShuffleReport] = None) -> dict[Any, Result]:
    """`map(batch, batch_count)` yields pairs of a key and a value, such as an array, for one part of the input. It runs
    on `replicas` ranks, and must give the same pairs on each. `reduce(key, values)` gets a key's values in the order of
    the input. Returns its results for the keys that fall to this rank."""
    results: dict[Any, Result] = {}
    exceptions: list[BaseException] = []

    def catch_exceptions(body: Callable[[], None], error: int) -> int:
        try:
            body()
            return 0
        except BaseException as exception:
            exceptions.append(exception)
            write_error(error, exception)
            return INVALID

    def run_map(context: int, batch: int, batch_count: int, emitter: int, error: int) -> int:
        def emit_pairs() -> None:
            for key, value in map(batch, batch_count):
                key_bytes = repr(normalize_key(key)).encode()
                value_bytes = pickle.dumps(value, 5)
                nonblocking.tutti_emit(emitter, key_bytes, len(key_bytes), value_bytes, len(value_bytes))
        return catch_exceptions(emit_pairs, error)

    def run_reduce(context: int, key_bytes: Bytes, values: Any, count: int, error: int) -> int:
        def reduce_key() -> None:
            key = ast.literal_eval(str(view_memory(key_bytes.data, key_bytes.bytes), "utf-8"))
            results[key] = reduce(key, [pickle.loads(view_memory(value.data, value.bytes)) for value in values[:count]])
        return catch_exceptions(reduce_key, error)

    def create_job() -> tuple[_library.MapReduceJob, None]:
        replica_count = convert_count("replicas", replicas)
        callbacks = _library.Map(run_map), _library.Reduce(run_reduce)
        return _library.MapReduceJob(replica_count, convert_route(route), None, *callbacks), None

    job = prepare_on_all_ranks(comm, create_job)
    try:
        call_shuffle(library.tutti_mapreduce, report, MPI._handleof(comm), job)
    except ValueError:
        if not exceptions:
            raise
    if exceptions:
        raise exceptions[0]
    return results


def convert_keys(keys: Array) -> Array:
    """Converts `keys` to a type that the library orders as NumPy does."""
    if keys.dtype.kind == "U":
        return keys.astype(keys.dtype.newbyteorder(">")).view(f"S{keys.itemsize}")

    keys = keys.astype(keys.dtype.newbyteorder("="), copy=False)
    if keys.dtype.kind in "mM":
        return keys.view("int64") - 1  # NaT, the smallest, wraps around to the end
    if keys.dtype.kind not in KEY_TYPES:
        raise TypeError(f"keys of dtype {keys.dtype} cannot be sorted; pass numbers, strings or dates as `key`")
    return keys


def sort(rows: ArrayLike, key: Union[ArrayLike, str, None] = None, *, comm: MPI.Intracomm = MPI.COMM_WORLD,
         report: Optional[ShuffleReport] = None) -> Array:
    """Sorts the rows of all ranks, stably, and returns this rank's share: rank 0 gets the smallest. `key` is an array
    with a key for each row, or the name of a field; a one-dimensional array may be its own key."""
    def prepare() -> tuple[tuple[Array, Array], str]:
        array = convert_rows(rows, "the array")
        keys = array
        if key is not None:
            keys = convert_rows(array[key] if isinstance(key, str) else key, "`key`")
        if keys.shape != array.shape[:1]:
            raise ValueError(f"the keys have the shape {keys.shape}; pass one for each of {len(array)} rows as `key`")
        return (array, convert_keys(keys)), f"rows of {array.dtype}{list(array.shape[1:])} with keys of {keys.dtype}"

    array, keys = prepare_on_all_ranks(comm, prepare)
    local_input = _library.SortInput(len(array), array.ctypes.data, count_row_bytes(array.shape, array.dtype),
                                     keys.ctypes.data, keys.itemsize, KEY_TYPES[keys.dtype.kind])
    output = _library.SortOutput()
    try:
        call_shuffle(library.tutti_sort, report, MPI._handleof(comm), local_input, output)
        return view_array(output.rows, (output.row_count, *array.shape[1:]), array.dtype).copy()
    finally:
        library.tutti_sort_output_free(output)


class Feed:
    """Assigns the rows of `data`, which only the rank `server` passes, at random for each epoch. `data` is not copied
    if it is contiguous, and must stay unchanged. Each other rank caches `cache_rows` rows; by default, two batches."""

    def __init__(self, data: Optional[ArrayLike] = None, *, cache_rows: Optional[int] = None, seed: int = 0,
                 server: int = 0, comm: MPI.Intracomm = MPI.COMM_WORLD) -> None:
        def prepare() -> tuple[Optional[Array], str]:
            if convert_count("server", server, 0) >= comm.size:
                raise ValueError(f"the server must be one of the {comm.size} ranks, not {server}")
            convert_count("seed", seed, 0, 64)
            convert_count("cache_rows", 1 if cache_rows is None else cache_rows, 1, 63)
            array = convert_rows(numpy.asanyarray(data), "the server's data") if comm.rank == server else None
            return array, f"server={server}"

        self._data = prepare_on_all_ranks(comm, prepare)
        description = None if self._data is None else (self._data.shape, self._data.dtype)
        self._shape, self._dtype = comm.bcast(description, server)

        row_count = self._shape[0]
        if cache_rows is None:
            cache_rows = 2 * math.ceil(row_count / max(1, comm.size - 1))
        options = _library.FeedOptions(server, row_count, count_row_bytes(self._shape, self._dtype), cache_rows, seed)
        self._comm = comm
        self._handle = ctypes.c_void_p()
        call_library(library.tutti_feed_create, MPI._handleof(comm), options,
                     None if self._data is None else self._data.ctypes.data, ctypes.byref(self._handle))

    def __enter__(self) -> "Feed":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> Any:
        raise TypeError("a Feed cannot be copied or pickled")

    def next(self, route: str = "auto", *, report: Optional[ShuffleReport] = None) -> tuple[Array, Array]:
        """Returns this rank's rows for the next epoch, and their indices in `data`. Both are empty on the server."""
        if not self._handle:
            raise ValueError("the feed is closed")

        route_number = prepare_on_all_ranks(self._comm, lambda: (convert_route(route), None))
        batch = _library.Batch()
        call_shuffle(library.tutti_feed_next, report, self._handle, route_number, batch)
        rows = view_array(batch.data, (batch.rows, *self._shape[1:]), self._dtype)
        return rows.copy(), view_array(batch.index, (batch.rows,), numpy.dtype("intc")).astype("intp")

    def close(self) -> None:
        library.tutti_feed_free(self._handle)
        self._handle = ctypes.c_void_p()
