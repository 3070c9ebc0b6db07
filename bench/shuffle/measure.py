#!/usr/bin/python3
"""Measures the shuffles' figures. BUILD is a build directory for Open MPI."""

import argparse
import filecmp
import math
import os
import re
import statistics
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np

LAB = Path(__file__).resolve().parent.parent / "lab"
FLAT_HOSTS, FLAT_RATE = 8, 200e6 / 8
MPIEXEC = """timeout 120 mpiexec.openmpi --allow-run-as-root --oversubscribe --bind-to none
    --mca pml ob1 --mca btl self,vader --mca mpi_yield_when_idle 1 -n""".split()


def run_command(*command: object) -> str:
    result = subprocess.run(list(map(str, command)), stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    if result.returncode:
        raise SystemExit(result.stdout)
    return result.stdout


def run_on_lab(name: str, *command: object) -> str:
    cluster = LAB / "clusters" / f"{name}.conf"
    return run_command(LAB / "lab", cluster, "--timeout", 120, "--", "env", f"TUTTI_CLUSTER={cluster}", *command)


def parse_number_after(label: str, report: str) -> float:
    return float(re.findall(rf"{label} +([\d.]+)", report)[0])


def time_command(*command: object) -> float:
    start = time.monotonic()
    process = os.posix_spawnp("env", ["env", "LC_ALL=C", *map(str, command)], os.environ)
    _, status = os.waitpid(process, 0)
    if status:
        raise SystemExit(f"{command[0]} failed")
    return time.monotonic() - start


@dataclass
class Bench:
    build: Path
    directory: Path
    megabytes: int | None

    def write_records(self, default_megabytes: int) -> int:
        """Writes lines of 100 bytes, each with a random printable key and its index. Returns the total bytes."""
        generator = np.random.default_rng(1)
        megabytes = self.megabytes or default_megabytes
        with open(self.directory / "in", "wb") as file:
            for first in range(0, megabytes * 10000, 10000):
                block = generator.integers(32, 127, (10000, 100), dtype=np.uint8)
                block[:, 10:20] = np.arange(first, first + 10000)[:, None] // 10 ** np.arange(9, -1, -1) % 10 + 48
                block[:, 98:] = 13, 10
                file.write(block.tobytes())
        return megabytes * 10**6

    def get_sort_command(self, output: object, replicas: int = 1, code: str = "auto") -> list[object]:
        return [self.build / "bin" / "tutti", "sort", self.directory / "in", "-o", output, "-r", replicas, "-c", code]

    def measure_flat(self) -> None:
        """The shuffle phase of tutti sort on eight equal hosts; medians of three jobs."""
        total_bytes = self.write_records(128)
        print("replicas  code  seconds  over bound  speed-up  multicast  on the wire  most received")
        unreplicated = math.nan
        for replicas, code in [(1, "auto"), (4, "none"), (4, "xor"), (4, "auto")]:
            command = self.get_sort_command(self.directory / "out", replicas, code)
            reports = [run_on_lab("flat", *command) for _ in range(3)]
            seconds = statistics.median(parse_number_after("took", report) for report in reports)
            lower_bound = total_bytes * (1 - replicas / FLAT_HOSTS) / FLAT_HOSTS / FLAT_RATE
            if replicas == 1:
                unreplicated = seconds

            counts = [parse_number_after(label, reports[0]) for label in ("multicast", "wire", "most received")]
            print(f"{replicas:8}  {code:4} {seconds:8.3f} {seconds / lower_bound:11.3f} {unreplicated / seconds:9.2f}",
                  "{:10.0f} {:12.0f} {:14.0f}".format(*counts))

    def write_text(self, default_megabytes: int) -> None:
        """Writes lines of about ten words, whose frequencies follow Zipf's law."""
        generator = np.random.default_rng(1)
        words = [bytes(generator.integers(97, 123, length, np.uint8)) for length in generator.integers(2, 11, 50000)]
        with open(self.directory / "in", "wb") as text:
            while text.tell() < (self.megabytes or default_megabytes) * 10**6:
                indices = (generator.zipf(1.1, 10**6) % len(words)).tolist()
                separators = generator.choice([b" ", b"\n"], len(indices), p=[0.9, 0.1]).tolist()
                text.write(b"".join(words[index] + separator for index, separator in zip(indices, separators)))

    def measure_lines(self) -> None:
        """tutti sort --lines on two ranks against sort(1) with two threads and a large buffer, on lines of words."""
        self.write_text(1000)
        gnu_output, tutti_output = self.directory / "gnu", self.directory / "tutti"
        gnu_command = ["sort", "--parallel=2", "-S", "50%", self.directory / "in", "-o", gnu_output]
        tutti_command = [*MPIEXEC, 2, *self.get_sort_command(tutti_output), "--lines", "--quiet"]
        rounds = [(time_command(*gnu_command), time_command(*tutti_command)) for _ in range(2)]

        gnu, tutti = np.min(rounds, 0)
        print(f"LC_ALL=C sort {gnu:.2f} s, tutti sort --lines {tutti:.2f} s: speed-up {gnu / tutti:.2f}")
        print("equal:", filecmp.cmp(tutti_output, gnu_output, shallow=False))


def main() -> None:
    figures = {"flat": Bench.measure_flat, "lines": Bench.measure_lines}
    listing = " ".join(f"{name}: {method.__doc__}" for name, method in figures.items())
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, metavar="BUILD")
    parser.add_argument("figure", choices=figures, help=listing.replace("%", "%%"))
    parser.add_argument("--megabytes", type=int, help="of input")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        figures[arguments.figure](Bench(arguments.build.resolve(), Path(directory), arguments.megabytes))


if __name__ == "__main__":
    main()
