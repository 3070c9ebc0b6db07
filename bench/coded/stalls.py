"""Injects stalls with SIGSTOP and SIGCONT."""

import os
import signal
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def freeze_half_of_the_time(pid: int, seconds: float) -> Iterator[None]:
    """Alternately stops and resumes process `pid`, for `seconds` each."""
    loop = f"while :; do kill -STOP {pid}; sleep {seconds}; kill -CONT {pid}; sleep {seconds}; done"
    with subprocess.Popen(["sh", "-c", loop]) as freezer:
        try:
            yield
        finally:
            freezer.kill()
    os.kill(pid, signal.SIGCONT)
