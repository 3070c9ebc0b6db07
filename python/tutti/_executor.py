"""concurrent.futures on a team. One thread on the root passes tasks to the library, and results to their futures."""

import concurrent.futures
import ctypes
import pickle
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, Optional, TypeVar

from ._functions import TASK_FUNCTION
from ._library import ExecutorOptions, TaskResult, WorkersLost, convert_count, library, nonblocking
from ._pickling import Pickled, get_name, load_exception, unpickle
from ._team import Team

Result = TypeVar("Result")
Call = tuple[Callable[..., Any], tuple[Any, ...], dict[str, Any]]
Outcome = tuple[Callable[[Any], None], Any]  # Future.set_result or Future.set_exception, and its argument

POLL_SECONDS = 1e-3  # for new tasks, while others run


class TaskCrashed(WorkersLost):
    """Every worker that ran the task was lost, up to the executor's `tries`."""


class Executor(concurrent.futures.Executor):
    """Runs independent tasks on the team's workers, for the root.

    A TASK MAY RUN MORE THAN ONCE, also on two workers at the same time: if its worker is lost or, with `backups`, if
    it is late. The first outcome counts. A task raises TaskCrashed once `tries` workers are lost while they run it.
    The default is 3, or 2 with fewer than 4 workers."""

    def __init__(self, team: Team, *, tries: Optional[int] = None, backups: bool = True) -> None:
        options = ExecutorOptions(0 if tries is None else convert_count("tries", tries), not backups)
        self._team = team
        self._handle = team._create(self, library.tutti_executor_create, library.tutti_executor_free, options)

        self._condition = threading.Condition(threading.Lock())  # protects `_is_shut_down`, and adding to `_pending`
        self._is_shut_down = False
        self._failure: Optional[BaseException] = None  # of all tasks that are unfinished
        self._pending: deque[tuple[Future[Any], Call]] = deque()
        self._running: dict[int, tuple[Future[Any], Callable[..., Any]]] = {}  # by id; for the thread only

        self._thread = threading.Thread(target=self._run_thread, name="tutti.Executor", daemon=True)
        team._executors.append(self._stop)
        self._thread.start()

    def submit(self, function: Callable[..., Result], /, *arguments: Any, **keywords: Any) -> "Future[Result]":
        """The arguments are pickled later, so they must stay unchanged until the future is done."""
        future: Future[Result] = Future()
        with self._condition:
            if isinstance(self._failure, WorkersLost):
                raise WorkersLost(*self._failure.args)
            if self._is_shut_down:
                raise RuntimeError("cannot schedule new futures after shutdown")

            self._pending.append((future, (function, arguments, keywords)))
            self._condition.notify()
        return future

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        with self._condition:
            self._is_shut_down = True
            self._condition.notify()

        if cancel_futures:
            for future, _ in self._pending.copy():
                future.cancel()
        if wait and threading.current_thread() is not self._thread:
            self._thread.join()

    def _stop(self, aborts: bool) -> None:
        if aborts:
            self._failure = RuntimeError("the team was closed before the task finished")
        self.shutdown(cancel_futures=aborts)

    def _run_thread(self) -> None:
        try:
            while self._wait_for_tasks() and not self._failure:
                self._run_round()
        except BaseException as exception:
            self._failure = exception

        with self._condition:
            self._is_shut_down = True
        unfinished = [future for future, _ in self._running.values()]
        unfinished += [future for future, _ in self._pending if future.set_running_or_notify_cancel()]
        self._pending.clear()
        for future in unfinished:
            future.set_exception(self._failure)

        self._team._executors.remove(self._stop)

    def _wait_for_tasks(self) -> bool:
        """Returns False once the executor is shut down and has no more."""
        with self._condition:
            self._condition.wait_for(lambda: self._running or self._pending or self._is_shut_down)
            return bool(self._running or self._pending)

    def _run_round(self) -> None:
        """Futures are completed outside the team's lock, since they run the program's callbacks."""
        outcomes: list[Outcome] = []
        with self._team._lock.turnstile:
            pass

        try:
            with self._team._lock:
                while self._pending and not nonblocking.tutti_executor_is_saturated(self._handle):
                    self._start_task(*self._pending.popleft(), outcomes)
                self._team._call(library.tutti_executor_wait, self._handle, POLL_SECONDS)

                result = TaskResult()
                while nonblocking.tutti_executor_take_result(self._handle, result):
                    outcomes.append(self._convert_result(result))
        finally:
            for complete, value in outcomes:
                complete(value)

    def _start_task(self, future: "Future[Any]", call: Call, outcomes: list[Outcome]) -> None:
        if not future.set_running_or_notify_cancel():
            return

        task_id = ctypes.c_long()
        try:
            pickled = Pickled(call, call[0])
            self._team._call(nonblocking.tutti_executor_submit, self._handle, TASK_FUNCTION, pickled.inputs, task_id)
        except Exception as exception:
            outcomes.append((future.set_exception, exception))
        else:
            self._running[task_id.value] = future, call[0]

    def _convert_result(self, result: TaskResult) -> Outcome:
        future, function = self._running.pop(result.id)
        try:
            if not result.status:
                return future.set_result, unpickle(result.value)

            message = f"{get_name(function)}: {result.message.decode(errors='replace')}"
            if result.rank < 0:
                return future.set_exception, TaskCrashed(message)
            return future.set_exception, load_exception(result.value, message)
        except Exception as error:
            failure = pickle.UnpicklingError(f"cannot unpickle the result of {get_name(function)}: {error}")
            failure.__cause__ = error
            return future.set_exception, failure
