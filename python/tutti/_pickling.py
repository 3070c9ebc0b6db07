"""Python objects and exceptions in the library's messages.

A message is a count n, n sizes, and n pieces: a pickle, and the large buffers that it refers to. Those are copied
straight from their arrays into the message."""

import ctypes
import functools
import pickle
import struct
import traceback
from typing import Any

import numpy
from mpi4py import MPI

from ._library import Bytes, Input, nonblocking, view_memory

MIN_BUFFER_BYTES = 32 << 10
WORD = struct.Struct("Q")


class RemoteTraceback(Exception):
    """The `__cause__` of an exception from a worker."""


def get_name(function: object) -> str:
    if isinstance(function, functools.partial):
        return get_name(function.func)
    return getattr(function, "__qualname__", None) or str(function)[:200]


def is_picklable(value: object) -> bool:
    try:
        pickle.dumps(value)
    except Exception:
        return False
    return True


class Pickled:
    """`value`, which refers to its large buffers until the library has copied it. If it cannot be pickled, the error
    names `function`, or else `description` of that function."""

    def __init__(self, value: object, function: object, description: str = "the arguments") -> None:
        self._buffers: list[memoryview] = []
        try:
            stream = pickle.dumps(value, 5, buffer_callback=self._keep_in_stream)
        except Exception as error:
            if is_picklable(function):
                raise pickle.PicklingError(f"cannot pickle {description} of {get_name(function)}: {error}") from error
            raise pickle.PicklingError(f"cannot pickle the function {get_name(function)}: {error}; define it at the "
                                       "top level of a module") from error

        sizes = [len(stream), *map(len, self._buffers)]
        self._head = [struct.pack(f"{len(sizes) + 1}Q", len(sizes), *sizes), stream]

    def _keep_in_stream(self, buffer: pickle.PickleBuffer) -> bool:
        view = buffer.raw()
        if len(view) < MIN_BUFFER_BYTES:
            return True
        self._buffers.append(view)
        return False

    @property
    def inputs(self) -> "ctypes.Array[Input]":
        """A chain of tutti_input, valid as long as both it and this object live."""
        pieces: list[Any] = [(piece, len(piece)) for piece in self._head]
        pieces += [(numpy.frombuffer(view, "u1").ctypes.data, len(view)) for view in self._buffers]

        chain = (Input * len(pieces))(*pieces)
        for index in range(1, len(pieces)):
            chain[index - 1].next = ctypes.addressof(chain) + index * ctypes.sizeof(Input)
        return chain

    def write_result(self, invocation: int) -> None:
        pieces: list[Any] = [*self._head, *self._buffers]
        size = sum(map(len, pieces))
        destination = view_memory(nonblocking.tutti_invocation_allocate(invocation, size), size)

        offset = 0
        for piece in pieces:
            destination[offset:offset + len(piece)] = piece
            offset += len(piece)


def unpickle(message: Bytes) -> Any:
    """The result shares no memory with `message`."""
    view = view_memory(message.data, message.bytes)
    count, = WORD.unpack_from(view)
    offset = (count + 1) * WORD.size
    pieces = []
    for size in struct.unpack_from(f"{count}Q", view, WORD.size):
        pieces.append(view[offset:offset + size])
        offset += size
    return pickle.loads(pieces[0], buffers=map(bytearray, pieces[1:]))


def summarize_exception(exception: BaseException) -> str:
    return traceback.format_exception_only(type(exception), exception)[-1].strip()


def pickle_exception(exception: BaseException) -> Pickled:
    """The traceback travels as text, so it arrives even if the exception cannot."""
    text = "".join(traceback.format_exception(type(exception), exception, exception.__traceback__))
    stream = pickle.dumps(exception) if is_picklable(exception) else b""
    return Pickled((MPI.COMM_WORLD.rank, text, stream), None)


def load_exception(details: Bytes, message: str) -> BaseException:
    """An exception that does not survive pickling becomes a RuntimeError with `message`."""
    rank, text, stream = unpickle(details)
    try:
        exception: BaseException = pickle.loads(stream)
    except Exception:
        exception = RuntimeError(message)

    exception.__cause__ = RemoteTraceback(f"on rank {rank}, {message}\n{text.rstrip()}")
    return exception
