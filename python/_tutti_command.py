"""The `tutti` command of a wheel. It is outside the package, because importing that initialises MPI."""

import os
import signal
import sys
from pathlib import Path


def main() -> None:
    for number in signal.SIGPIPE, signal.SIGXFSZ:  # Python ignores them, which the command would inherit
        signal.signal(number, signal.SIG_DFL)

    command = str(Path(__file__).with_name("tutti") / "bin" / "tutti")
    os.execv(command, [command, *sys.argv[1:]])
