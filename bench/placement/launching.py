#!/usr/bin/python3
"""Measures the time that `tutti launch` adds to a job, with Open MPI on this machine and on emulated `racks`."""

import argparse
import os
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

LAB = Path(__file__).resolve().parent.parent / "lab"
ENVIRONMENT = {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}


def time_command(command: str) -> float:
    start = time.monotonic()
    subprocess.run(shlex.split(command), check=True, capture_output=True, timeout=90)
    return time.monotonic() - start


def get_launch_command(build: Path) -> str:
    launcher = shlex.quote(os.environ["LAB_LAUNCHER"])
    return f"{build}/bin/tutti launch --launcher {launcher} --hostfile {os.environ['LAB_HOSTFILE']}"


def compare_start_times(label: str, commands: dict[str, str], round_count: int) -> None:
    seconds = [[time_command(command) for command in commands.values()] for _ in range(round_count)]
    medians = map(statistics.median, zip(*seconds))
    print(f"{label}:", ", ".join(f"{name} {median:.3f} s" for name, median in zip(commands, medians)))


def time_one_host(build: Path) -> None:
    program = f"{build}/tests/launch/launch_print_placement"
    compare_start_times("one host", {"mpiexec": f"mpiexec.openmpi -n 2 {program}",
                                     "tutti launch": f"{build}/bin/tutti launch -n 2 {program}"}, 15)


def time_start_up(build: Path) -> None:
    program = f"{build}/tests/launch/launch_print_placement"
    launch = f"{get_launch_command(build)} {program}"
    print(f"the first launch, which measures: {time_command(launch):.3f} s")

    plain = f"{os.environ['LAB_LAUNCHER']} --hostfile {os.environ['LAB_HOSTFILE']} --map-by seq -n 12 {program}"
    compare_start_times("12 hosts", {"mpiexec": plain, "tutti launch": launch}, 5)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=lambda path: Path(path).resolve())
    parser.add_argument("part", choices=["one-host", "start"])
    arguments = parser.parse_args()

    if "LAB_LAUNCHER" not in os.environ and arguments.part == "start":
        command = [sys.executable, Path(__file__).resolve(), arguments.build, arguments.part]
        os.execv(LAB / "lab", [LAB / "lab", LAB / "clusters/racks.conf", "--once", "--", *command])

    with tempfile.TemporaryDirectory(dir="/tmp") as directory:  # each host of the lab has its own TMPDIR
        os.chdir(directory)
        os.environ.update(ENVIRONMENT, XDG_CACHE_HOME=directory)
        if arguments.part == "one-host":
            time_one_host(arguments.build)
        else:
            time_start_up(arguments.build)


if __name__ == "__main__":
    main()
