"""libtutti_coded through ctypes: the declarations of its headers."""

import ctypes
import operator
from ctypes import POINTER, Structure, c_bool, c_char, c_char_p, c_double, c_int, c_long, c_size_t, c_uint64, c_void_p
from pathlib import Path
from typing import Optional

from mpi4py import MPI


class WorkersLost(RuntimeError):
    """Too many workers are lost."""


# By tutti_status.
EXCEPTIONS: dict[int, type[Exception]] = {
    1: ValueError, 2: ValueError, 3: MemoryError, 4: OSError, 5: WorkersLost, 6: FloatingPointError}
INVALID = 1


class Error(Structure):
    _fields_ = [("message", c_char * 512)]


class Matrix(Structure):
    _fields_ = [("element", c_int), ("rows", c_size_t), ("columns", c_size_t), ("data", c_void_p)]


class SparseMatrix(Structure):
    _fields_ = [("element", c_int), ("rows", c_size_t), ("columns", c_size_t), ("entries", c_size_t),
                ("index_bytes", c_size_t), ("row_starts", c_void_p), ("column_indices", c_void_p), ("values", c_void_p)]


class OperatorOptions(Structure):
    _fields_ = [("code", c_char_p), ("storage", c_double), ("tolerance", c_double), ("wait_for", c_int),
                ("route", c_int)]


class MatmulOptions(Structure):
    _fields_ = [("code", c_char_p), ("split", c_int * 3), ("stragglers", c_int), ("tolerance", c_double)]


class LayerOptions(Structure):
    _fields_ = [("code", c_char_p), ("split", c_int * 2), ("stragglers", c_int), ("tolerance", c_double)]


class ShuffleReport(Structure):
    _fields_ = [("route", c_int), ("bytes", c_uint64 * 5), ("seconds", c_double)]


class Progress(Structure):
    _fields_ = [("code", c_char_p), ("workers", c_int), ("split", c_int * 3), ("storage", c_double),
                ("survives", c_int), ("handed_out", c_double), ("needed", c_int), ("received", c_int),
                ("seconds", c_double), ("late", POINTER(c_bool)), ("shuffle", ShuffleReport), ("lost", c_int),
                ("recomputed", c_size_t)]


class Bytes(Structure):
    _fields_ = [("data", c_void_p), ("bytes", c_size_t)]


class Input(Structure):
    _fields_ = [("data", c_char_p), ("bytes", c_size_t), ("next", c_void_p)]


class Invocation(Structure):
    _fields_ = [("argument", Bytes), ("index", c_size_t), ("shard", Bytes), ("state", c_void_p)]


Interrupt = ctypes.CFUNCTYPE(c_int)
Run = ctypes.CFUNCTYPE(c_int, c_void_p, c_void_p, c_void_p)
Release = ctypes.CFUNCTYPE(None, c_void_p, c_void_p)
Map = ctypes.CFUNCTYPE(c_int, c_void_p, c_int, c_int, c_void_p, c_void_p)
Reduce = ctypes.CFUNCTYPE(c_int, c_void_p, Bytes, POINTER(Bytes), c_size_t, c_void_p)


class Function(Structure):
    _fields_ = [("run", Run), ("load", Run), ("release", Release), ("context", c_void_p)]


class ExecutorOptions(Structure):
    _fields_ = [("tries", c_int), ("disable_backups", c_bool)]


class TaskResult(Structure):
    _fields_ = [("id", c_long), ("status", c_int), ("message", c_char_p), ("value", Bytes), ("rank", c_int)]


class SumOptions(Structure):
    _fields_ = [("copies", c_int), ("eager", c_bool)]


class SumResult(Structure):
    _fields_ = [("reals", c_void_p), ("real_count", c_size_t), ("integers", c_void_p), ("integer_count", c_size_t),
                ("layout", c_char_p)]


class MapReduceJob(Structure):
    _fields_ = [("replicas", c_int), ("route", c_int), ("context", c_void_p), ("map", Map), ("reduce", Reduce),
                ("reduce_bytes", c_void_p)]


class SortInput(Structure):
    _fields_ = [("row_count", c_size_t), ("rows", c_void_p), ("row_bytes", c_size_t), ("keys", c_void_p),
                ("key_bytes", c_size_t), ("key_type", c_int)]


class SortOutput(Structure):
    _fields_ = [("rows", c_void_p), ("row_count", c_size_t)]


class FeedOptions(Structure):
    _fields_ = [("server", c_int), ("rows", c_size_t), ("row_bytes", c_size_t), ("cache_rows", c_size_t),
                ("seed", c_uint64)]


class Batch(Structure):
    _fields_ = [("rows", c_size_t), ("data", c_void_p), ("index", c_void_p)]


def find_library() -> Path:
    """Returns the library of the build for the MPI that mpi4py has loaded, or else that of the default build."""
    # An installation by CMake has a link here, and the library finds its dependencies only from its real path.
    default = Path(__file__).with_name("libtutti_coded.so.0").resolve()
    mapped_files = Path("/proc/self/maps").read_text(errors="replace")

    for manifest in default.parent / "tutti/mpi.txt", *sorted(default.parent.glob("tutti/*/lib*/**/tutti/mpi.txt")):
        path = manifest.parents[1] / "libtutti_coded.so.0"
        if f"/{manifest.read_text().split()[-1]}\n" in mapped_files and path.exists():
            return path
    return default


library = ctypes.CDLL(str(find_library()))

# The same library, for calls that do not wait. They keep the GIL, since getting it back from a busy thread takes 5 ms.
nonblocking = ctypes.PyDLL(library._name)

if ctypes.cast(library.PMPI_Init, c_void_p).value != ctypes.cast(ctypes.CDLL(MPI.__file__).PMPI_Init, c_void_p).value:
    raise ImportError("tutti was built for another MPI library than mpi4py; install it again with MPICC set to the "
                      f"compiler of {MPI.get_vendor()[0]}")


def declare(name: str, result: object, *parameters: object) -> None:
    for handle in library, nonblocking:
        function = getattr(handle, f"tutti_{name}")
        function.restype = result
        function.argtypes = parameters


create_memoryview = ctypes.PYFUNCTYPE(ctypes.py_object, c_void_p, ctypes.c_ssize_t, c_int)(
    ("PyMemoryView_FromMemory", ctypes.pythonapi))
PYBUF_WRITE = 0x200


def view_memory(address: Optional[int], size: int) -> memoryview:
    """Returns a view of the library's memory. An `address` of None is a failed allocation."""
    if not size:
        return memoryview(bytearray())
    if not address:
        raise MemoryError(f"cannot allocate a message of {size} bytes")
    view: memoryview = create_memoryview(address, size, PYBUF_WRITE)
    return view


def convert_count(name: str, value: int, minimum: int = 1, bits: int = 31) -> int:
    """ctypes would silently truncate a value that is out of range."""
    if not minimum <= operator.index(value) < 2**bits:
        raise ValueError(f"{name} must be from {minimum} to 2**{bits} - 1, not {value}")
    return int(value)


pointer = c_void_p
declare("team_create_fortran", c_int, c_int, pointer, pointer)
declare("team_set_interrupt", None, pointer, Interrupt)
declare("team_serve", None, pointer)
declare("team_progress", POINTER(Progress), pointer)
declare("team_free", c_int, pointer)
declare("end_if_lost", None, c_int)
declare("operator_create_ordered", c_int, pointer, POINTER(Matrix), c_int, POINTER(OperatorOptions), pointer, pointer)
declare("operator_create_sparse", c_int, pointer, POINTER(SparseMatrix), POINTER(OperatorOptions), pointer, pointer)
declare("operator_apply", c_int, pointer, pointer, pointer, c_size_t, pointer)
declare("operator_apply_transposed", c_int, pointer, pointer, pointer, c_size_t, pointer)
declare("operator_free", None, pointer)
declare("matmul_ordered", c_int, pointer, POINTER(Matrix), c_int, POINTER(Matrix), c_int, pointer,
        POINTER(MatmulOptions), pointer)
declare("layer_create", c_int, pointer, POINTER(Matrix), POINTER(LayerOptions), pointer, pointer)
declare("layer_forward", c_int, pointer, pointer, pointer, c_size_t, pointer)
declare("layer_backward", c_int, pointer, pointer, pointer, c_size_t, pointer)
declare("layer_update", c_int, pointer, c_double, pointer, pointer, c_size_t, pointer)
declare("layer_weights", c_int, pointer, pointer, pointer)
declare("layer_free", None, pointer)
declare("operator_create_from_files", c_int, pointer, pointer, c_size_t, POINTER(OperatorOptions), pointer, pointer)
declare("operator_create_from_function", c_int, pointer, c_char_p, pointer, c_size_t, POINTER(OperatorOptions), pointer,
        pointer)
declare("operator_get_shape", Matrix, pointer)

declare("team_register", c_int, pointer, c_char_p, POINTER(Function), pointer)
declare("team_take_failure", Bytes, pointer)
declare("invocation_allocate", pointer, pointer, c_size_t)
declare("invocation_allocate_term", pointer, pointer, c_size_t, c_size_t, c_char_p)
declare("invocation_allocate_block", pointer, pointer, c_int, c_size_t, c_size_t)
declare("executor_create", c_int, pointer, POINTER(ExecutorOptions), pointer, pointer)
declare("executor_submit", c_int, pointer, c_char_p, pointer, POINTER(c_long), pointer)
declare("executor_is_saturated", c_bool, pointer)
declare("executor_wait", c_int, pointer, c_double, pointer)
declare("executor_take_result", c_bool, pointer, POINTER(TaskResult))
declare("executor_free", None, pointer)
declare("sum_create", c_int, pointer, c_char_p, pointer, c_size_t, POINTER(SumOptions), pointer, pointer)
declare("sum_evaluate", c_int, pointer, pointer, POINTER(SumResult), pointer)
declare("sum_free", None, pointer)

communicator = c_int if MPI._sizeof(MPI.Comm) == ctypes.sizeof(c_int) else c_void_p
declare("emit", None, pointer, c_char_p, c_size_t, c_char_p, c_size_t)
declare("mapreduce", c_int, communicator, POINTER(MapReduceJob), POINTER(ShuffleReport), pointer)
declare("sort", c_int, communicator, POINTER(SortInput), POINTER(SortOutput), POINTER(ShuffleReport), pointer)
declare("sort_output_free", None, POINTER(SortOutput))
declare("feed_create", c_int, communicator, POINTER(FeedOptions), pointer, pointer, pointer)
declare("feed_next", c_int, pointer, c_int, POINTER(Batch), POINTER(ShuffleReport), pointer)
declare("feed_free", None, pointer)
