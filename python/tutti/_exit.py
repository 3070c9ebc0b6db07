"""Ending a job that has lost workers with the program's exit code, before mpi4py's MPI_Finalize waits for them."""

import atexit
import sys
from types import FrameType
from typing import Any, Optional

from ._library import library


class ExitCodeTracer:
    """Python does not tell an exit handler the code, so this watches for SystemExit in the outermost frame."""

    def __init__(self, exit_argument: object) -> None:
        self.exit_argument = exit_argument
        frame = sys._getframe()
        while frame.f_back:
            frame = frame.f_back
        frame.f_trace = self.trace_frame
        if not sys.gettrace():
            sys.settrace(lambda *event: None)

    def trace_frame(self, frame: FrameType, event: str, detail: Any) -> Any:
        if event == "exception" and isinstance(detail[1], SystemExit):
            self.exit_argument = detail[1].code
        return self.trace_frame

    def get_exit_code(self) -> int:
        if hasattr(sys, "last_value"):  # an uncaught exception
            return 1
        if isinstance(self.exit_argument, int):
            return self.exit_argument
        return 0 if self.exit_argument is None else 1


tracer: Optional[ExitCodeTracer] = None


def watch_exit_code(exit_argument: object) -> None:
    """`exit_argument` is the code of a SystemExit that is already propagating, or None."""
    global tracer
    tracer = ExitCodeTracer(exit_argument)


@atexit.register
def end_job_if_lost() -> None:
    """Registered on import, so that handlers which the program registers later run before it."""
    for stream in sys.stdout, sys.stderr:
        if stream and not stream.closed:
            stream.flush()
    library.tutti_end_if_lost(tracer.get_exit_code() if tracer else 0)
