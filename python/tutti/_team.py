"""A team, and calls into the library on its behalf."""

import atexit
import ctypes
import sys
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Optional

from mpi4py import MPI

from ._exit import watch_exit_code
from ._functions import FUNCTIONS
from ._library import EXCEPTIONS, Error, Interrupt, library
from ._pickling import load_exception
from ._sum import Sum


@dataclass(frozen=True)
class Progress:
    """The outcome of the root's last call, as tutti_progress."""

    code: str
    workers: int
    storage: float
    survives: int
    seconds: float
    late: tuple[int, ...]
    lost: int
    recomputed: int


def catch_interrupts(exceptions: list[BaseException]) -> Iterator[int]:
    """The library resumes this while it waits, which lets Python run its signal handlers. In a function, their
    exception could be raised before the `try`."""
    while True:
        try:
            while True:
                yield 0
        except GeneratorExit:
            return
        except BaseException as exception:
            exceptions.append(exception)
            yield 1


class FairLock:
    """A reentrant lock. A thread that takes it in a loop passes through `turnstile`, and so lets waiting threads in."""

    def __init__(self) -> None:
        self.turnstile = threading.Lock()
        self._lock = threading.RLock()

    def __enter__(self) -> None:
        if not self._lock.acquire(blocking=False):
            with self.turnstile:
                self._lock.acquire()

    def __exit__(self, *exception: object) -> None:
        self._lock.release()


class Team:
    """Rank 0 of `comm` is the root. The other ranks work for it when they call `serve` or leave the `with` block, until
    the root leaves it. Creating a team is collective."""

    def __init__(self, comm: MPI.Intracomm = MPI.COMM_WORLD) -> None:
        if not isinstance(comm, MPI.Intracomm) or not comm:
            raise TypeError("a team needs an intracommunicator of mpi4py")

        self.is_root = comm.rank == 0
        self._rank_count = comm.size
        self._lock = FairLock()
        self._executors: list[Callable[[bool], None]] = []  # their stop functions, which take `aborts`
        self._error = Error()
        self._error_address = ctypes.addressof(self._error)
        self._interrupt_exceptions: list[BaseException] = []
        self._destructors: dict[int, Callable[[int], None]] = {}  # by the handle of each object on the team
        self._unused_handles: list[int] = []
        self._handle: Optional[int] = None

        handle = ctypes.c_void_p()
        status = library.tutti_team_create_fortran(comm.py2f(), ctypes.byref(handle), self._error_address)
        self._check_status(status)
        self._handle = handle.value

        interrupts = catch_interrupts(self._interrupt_exceptions)
        next(interrupts)
        self._interrupt = Interrupt(interrupts.__next__)
        library.tutti_team_set_interrupt(handle, self._interrupt)

        for name, function in FUNCTIONS.items():
            self._call(library.tutti_team_register, None, name, function)
        atexit.register(self._close_at_exit)

    def __enter__(self) -> "Team":
        return self

    def __exit__(self, kind: object, exception: object, traceback: object) -> None:
        self._close(exception.code if isinstance(exception, SystemExit) else None, aborts=exception is not None)

    def serve(self) -> None:
        """On a worker: works for the root until that closes the team. On the root it returns at once."""
        with self._lock:
            library.tutti_team_serve(self._get_handle())
            self._check_status(0)

    def sum(self, function: Callable[[Any, Any], Any], shards: Iterable[Any], *,
            load: Optional[Callable[[Any], Any]] = None, copies: Optional[int] = None, eager: bool = False) -> Sum:
        """Stores each shard on `copies` workers. Returns a callable that takes the parameters, and adds up
        `function(parameters, shard)` over all shards. With `load`, a worker keeps `load(shard)` instead of the shard.
        The other options are those of tutti_sum_options."""
        return Sum(self, function, shards, load, copies, eager)

    def close(self) -> None:
        """Waits for unfinished tasks, and frees the team with all that lives on it. Collective, but waits for no lost
        worker."""
        self._close(None)

    def _close_at_exit(self) -> None:
        """The exit code is no longer available, so a job that has lost workers does not claim success."""
        self._close(1, aborts=hasattr(sys, "last_value"))

    def _close(self, exit_code: object, aborts: bool = False) -> None:
        for stop_executor in list(self._executors):
            stop_executor(aborts)

        with self._lock:
            if not self._handle:
                return
            self._unused_handles.extend(self._destructors)
            self._free_unused_handles()

            handle, self._handle = self._handle, None
            atexit.unregister(self._close_at_exit)
            if library.tutti_team_free(handle):
                watch_exit_code(exit_code)
            self._check_status(0)

    @property
    def progress(self) -> Progress:
        with self._lock:
            progress = library.tutti_team_progress(self._get_handle()).contents
            late = tuple(rank for rank in range(1, self._rank_count) if progress.late[rank])
            return Progress(progress.code.decode(), progress.workers, progress.storage, progress.survives,
                            progress.seconds, late, progress.lost, progress.recomputed)

    def _get_handle(self) -> int:
        if not self._handle:
            raise ValueError("the team is closed")
        return self._handle

    def _check_status(self, status: int) -> None:
        if self._interrupt_exceptions:
            raise self._interrupt_exceptions.pop()
        if not status:
            return

        message = self._error.message.decode(errors="replace")
        details = library.tutti_team_take_failure(self._handle) if self._handle else None
        if details and details.bytes:
            raise load_exception(details, message)
        raise EXCEPTIONS[status](message)

    def _free_unused_handles(self) -> None:
        while self._unused_handles:
            handle = self._unused_handles.pop()
            if handle in self._destructors:
                free = self._destructors.pop(handle)
                free(handle)

    def _call(self, function: Callable[..., int], object_handle: Optional[int], *arguments: object) -> None:
        """Calls a function of the team or, given its handle, of an object that lives on it."""
        with self._lock:
            team = self._get_handle()
            self._free_unused_handles()
            self._check_status(function(object_handle or team, *arguments, self._error_address))

    def _create(self, owner: object, function: Callable[..., int], free: Callable[[int], None],
                *arguments: object) -> int:
        """The garbage collector may run during a call, so the next call frees the handle of a collected `owner`."""
        created = ctypes.c_void_p()
        self._call(function, None, *arguments, ctypes.byref(created))
        assert created.value
        self._destructors[created.value] = free
        weakref.finalize(owner, self._unused_handles.append, created.value)
        return created.value
