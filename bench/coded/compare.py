"""Compares tutti with plain mpi4py, with real arithmetic and signals. Usage: compare.py BUILD PART..."""

import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy

BUILD = Path(sys.argv[1]).resolve()
TUTTI = BUILD / "bin" / "tutti"
JOBS = (sys.executable, Path(__file__).with_name("jobs.py"))
FUNCTION_JOBS = (sys.executable, Path(__file__).with_name("function_jobs.py"))
PLAIN_PRODUCT = (sys.executable, Path(__file__).with_name("plain_product.py"))
OPTIONS = ("--oversubscribe", "--bind-to", "none")
ENVIRONMENT = {"OPENBLAS_NUM_THREADS": "1", "OMPI_MCA_pml": "ob1", "OMPI_MCA_btl": "self,vader",
               "OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}


def run_command(*command: object) -> str:
    environment = {**os.environ, "PYTHONPATH": str(BUILD / "lib/python3/dist-packages")}
    return subprocess.run(["timeout", "280", *map(str, command)], env=environment, check=True, text=True,
                          stdout=subprocess.PIPE).stdout


def run_job(rank_count: int, *command: object) -> str:
    return run_command("mpiexec.openmpi", *OPTIONS, "-n", rank_count, *command)


def parse_number_after(label: str, text: str) -> float:
    return float(re.findall(rf"{label} (\S+)", text)[0])


def get_ratio(label: str, numerator: str, denominator: str) -> float:
    """Divides the numbers after `label` in two outputs."""
    return parse_number_after(label, numerator) / parse_number_after(label, denominator)


def launch_surviving_job(rank_count: int, *command: object) -> str:
    launcher = " ".join(("mpiexec.openmpi", *OPTIONS))
    return run_command(TUTTI, "launch", "--survive", "--launcher", launcher, "-n", rank_count, *command)


def measure_losses() -> None:
    report = launch_surviving_job(13, *JOBS, "losses")
    print(report.splitlines()[0])
    print(f"the job ended {time.time() - parse_number_after('result at', report):.2f} s after the result")


def compare_pagerank() -> None:
    for rank_count in 5, 13:
        plain, coded = (run_job(rank_count, *JOBS, name, 1_000_000) for name in ("plain_pagerank", "pagerank"))
        print(f"{rank_count} ranks:\n{plain}{coded}tutti over plain:",
              *(f"{label} {get_ratio(label, coded, plain):.2f}" for label in ("calm", "frozen")))


def time_job(rank_count: int, *command: object) -> float:
    start = time.perf_counter()
    run_job(rank_count, *command)
    return time.perf_counter() - start


def compare_file_products(command: str, left_shape: tuple[int, ...], right_shape: tuple[int, ...],
                          round_count: int) -> None:
    """Times whole jobs, from file to file. Takes the fastest round, since page faults vary on a virtual machine."""
    random = numpy.random.default_rng(1)
    with tempfile.TemporaryDirectory() as directory:
        a, b, coded, plain = (Path(directory, f"{name}.npy") for name in ("a", "b", "coded", "plain"))
        numpy.save(a, random.random(left_shape))
        numpy.save(b, random.random(right_shape))
        for rank_count in 5, 13:
            times = []
            for _ in range(round_count):
                for output in coded, plain:  # tutti would sync a file that replaces another one
                    output.unlink(missing_ok=True)
                times.append((time_job(rank_count, TUTTI, command, a, b, "-o", coded, "--quiet"),
                              time_job(rank_count, *PLAIN_PRODUCT, a, b, plain)))
            numpy.testing.assert_allclose(numpy.load(coded), numpy.load(plain), rtol=1e-10)

            coded_seconds, plain_seconds = numpy.min(times, 0)
            print(f"{rank_count} ranks: tutti {coded_seconds:.2f} s, plain {plain_seconds:.2f} s: "
                  f"{coded_seconds / plain_seconds:.2f} times")


def compare_training(shard_count: int, row_count: int, step_count: int, mode: str) -> None:
    size = shard_count, row_count, step_count
    plain = run_job(8, *FUNCTION_JOBS, "plain_train", *size)
    coded = run_job(9, *FUNCTION_JOBS, "train", *size, mode)
    calm, frozen = (get_ratio(label, coded, plain) for label in ("calm", "frozen"))
    print(f"{shard_count} shards of {row_count} rows, {step_count} steps, {mode}: Allreduce {plain.strip()}; tutti "
          f"{coded.strip()}; tutti over Allreduce: calm {calm:.2f} frozen {frozen:.2f}", flush=True)


def compare_sums() -> None:
    """The settings make glibc keep freed memory in both jobs, as tutti's workers do by default."""
    os.environ.update(MALLOC_MMAP_THRESHOLD_=str(32 << 20), MALLOC_TRIM_THRESHOLD_=str(64 << 20))
    for case in (8, 4000, 100, "check"), (32, 200, 400, "lazy"):
        compare_training(*case)


def compare_executors() -> None:
    """Prints tasks per second."""
    print("tutti         ", run_job(9, *FUNCTION_JOBS, "tasks"))
    print("mpi4py.futures", run_job(9, *FUNCTION_JOBS, "plain_tasks"))
    for signal_name in "SIGKILL", "SIGSTOP":
        print(launch_surviving_job(9, *FUNCTION_JOBS, "tasks_with_losses", signal_name), end="")


PARTS: dict[str, Callable[[], None]] = {
    "losses": measure_losses,
    "sums": compare_sums,
    "executor": compare_executors,
    "pagerank": compare_pagerank,
    "one-matvec": lambda: compare_file_products("matvec", (11200, 11200), (11200,), 5),
    "one-matmul": lambda: compare_file_products("matmul", (7900, 7900), (7900, 7900), 2),
}
os.environ.update(ENVIRONMENT)
for part in sys.argv[2:]:
    PARTS[part]()
