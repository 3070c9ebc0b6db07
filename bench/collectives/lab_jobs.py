"""Helpers for the comparisons in this directory: jobs on the lab's emulated clusters, and the command line."""

import argparse
import os
import re
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

LAB = Path(__file__).resolve().parents[1] / "lab"
os.environ.update(OMPI_CC="cc", MPICH_CC="cc")


class Bench:
    """A build of tutti, and a temporary directory with a collbench for that build's MPI."""

    def __init__(self, build: Path, directory: Path) -> None:
        self.build = build
        self.directory = directory
        self.tutti = str(build / "bin/tutti")

        cache = (build / "CMakeCache.txt").read_text()
        compiler = re.findall(r"^MPI_C_COMPILER:\w+=(.*)", cache, re.MULTILINE)[0]
        self.mpiexec = compiler.replace("mpicc", "mpiexec")
        subprocess.run([compiler, "-O2", LAB / "collbench.c", "-lm", "-o", directory / "collbench"], check=True)

    def run_job(self, cluster: str, placement: str, command: list[str]) -> str:
        """Returns the output of `command` on the lab's `cluster`. Each job starts with an empty cache."""
        launcher = [str(LAB / "lab"), str(LAB / f"clusters/{cluster}.conf"), "--place", placement]
        launcher += ["--mpiexec", self.mpiexec, "--timeout", "200"]
        if "mpich" in self.mpiexec:
            launcher.append("--yields")

        cache = tempfile.mkdtemp(dir=self.directory)
        job = [*launcher, "--", "env", f"XDG_CACHE_HOME={cache}", *command]
        return subprocess.run(job, check=True, stdout=subprocess.PIPE, text=True).stdout

    def time_cases(self, cluster: str, placement: str, wrapper: list[str], cases: list[str],
                   repetitions: int = 3) -> list[float]:
        """Returns the mean milliseconds of each case."""
        output = self.run_job(cluster, placement, [*wrapper, f"{self.directory}/collbench", str(repetitions), *cases])
        return [float(line.split()[3]) / 1000 for line in output.splitlines()]

    def write_cluster(self, name: str, lines: list[str]) -> None:
        """Writes a cluster file that the rows of `run_scoreboard` can name."""
        (self.directory / "clusters").mkdir(exist_ok=True)
        (self.directory / f"clusters/{name}.conf").write_text("\n".join(lines) + "\n")

    def run_scoreboard(self, rows: list[str], *options: str) -> None:
        """Runs bench/lab/score, without other MPI libraries, on `rows` in the format of its cases.txt."""
        cases = self.directory / "cases.txt"
        cases.write_text("\n".join(rows) + "\n")
        subprocess.run([LAB / "score", "--cases", cases, "--tutti", self.tutti, *options, "--peers", "none"],
                       check=True)


def is_slower(speedup: float) -> bool:
    """Returns whether tutti takes over 10% longer than the native MPI."""
    return 1.1 * speedup < 1


def print_table(headers: list[str], rows: dict[str, list[float]]) -> None:
    print(f"{'milliseconds':28}", *(f"{header:>24}" for header in headers))
    for name, times in rows.items():
        print(f"{name:28}", *(f"{time:24.2f}" for time in times), flush=True)


def main(description: str | None, **comparisons: Callable[[Bench], None]) -> None:
    listing = "\n".join(f"{name}: {function.__doc__}" for name, function in comparisons.items())
    parser = argparse.ArgumentParser(description=description, epilog=listing,
                                     formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("build", type=Path, help="a build directory with TUTTI_TESTS on")
    parser.add_argument("comparison", choices=comparisons)
    args = parser.parse_args()

    with tempfile.TemporaryDirectory() as directory:
        comparisons[args.comparison](Bench(args.build.resolve(), Path(directory)))
