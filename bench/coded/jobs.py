"""The MPI jobs that bench/coded/compare.py times. Usage: jobs.py JOB [ARGUMENT...]; all ranks are on one host.

plain_pagerank uses only mpi4py. All its ranks compute, including the root.
"""

import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from typing import Any

import numpy
import scipy.sparse
import tutti
from mpi4py import MPI
from numpy.typing import NDArray
from scipy.sparse.linalg import cg
from stalls import freeze_half_of_the_time

Array = NDArray[Any]
Product = Callable[[Array], Array]

PAGERANK_STEP_COUNT = 150

world = MPI.COMM_WORLD
pids: list[int] = world.allgather(os.getpid())
random = numpy.random.default_rng(1)


def time_call(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def read_peak_mebibytes(pid: int) -> float:
    with open(f"/proc/{pid}/status") as status:
        return next(int(line.split()[1]) for line in status if line.startswith("VmHWM")) / 1024


def partition_rows(row_count: int) -> Array:
    return numpy.diff(numpy.arange(world.size + 1) * row_count // world.size)


def solve_with_losses() -> None:
    """Conjugate gradients, undisturbed and then while 6 of 12 workers are killed or stopped at equal intervals."""
    with tutti.Team() as team:
        if not team.is_root:
            return
        dimension = 4800
        points = numpy.sort(random.random(dimension))
        a = numpy.exp(-abs(points[:, None] - points) * 20) + 1e-3 * numpy.eye(dimension)
        b = random.normal(size=dimension)
        operator = tutti.Operator(team, a)
        spare_count = team.progress.survives

        solutions = []
        calm = time_call(lambda: solutions.append(cg(operator, b, tol=1e-10, atol=0)[0]))

        for index, rank in enumerate((2, 11, 5, 8, 1, 6), 1):
            signal_number = signal.SIGKILL if index % 2 else signal.SIGSTOP
            threading.Timer(index * calm / 7, os.kill, (pids[rank], signal_number)).start()
        with_losses = time_call(lambda: solutions.append(cg(operator, b, tol=1e-10, atol=0)[0]))

        difference = numpy.linalg.norm(solutions[1] - solutions[0]) / numpy.linalg.norm(solutions[0])
        print(f"calm {calm:.2f} s; with {team.progress.lost} lost, of whom the code covered {spare_count}, "
              f"{with_losses:.2f} s: {with_losses / calm:.2f} times; the solutions differ by {difference:.1e}")
        print("result at", time.time(), flush=True)


def time_pagerank(name: str, multiply: Product, node_count: int) -> None:
    def run_iterations() -> None:
        scores = numpy.full(node_count, 1 / node_count)
        for _ in range(PAGERANK_STEP_COUNT):
            scores = 0.85 * multiply(scores) + 0.15 / node_count
        results.append(scores)

    results: list[Array] = []
    calm = time_call(run_iterations)
    with freeze_half_of_the_time(pids[-1], 0.25):
        frozen = time_call(run_iterations)
    assert numpy.array_equal(results[0], results[1])

    memory = sum(read_peak_mebibytes(pid) for pid in pids)
    print(f"{name} calm {calm:.3f} frozen {frozen:.3f} memory {memory:.0f} leader {results[0].argmax()}")


def create_random_graph(node_count: int) -> Any:
    sources = numpy.arange(node_count, dtype="i4").repeat(10)
    targets = random.integers(0, node_count, sources.size, dtype="i4")
    return scipy.sparse.csr_matrix((numpy.full(sources.size, 0.1), (targets, sources)), (node_count, node_count))


def run_tutti_pagerank(node_count: str) -> None:
    with tutti.Team() as team:
        if team.is_root:
            operator = tutti.Operator(team, create_random_graph(int(node_count)))
            time_pagerank("tutti", operator.matvec, int(node_count))


def run_plain_pagerank(node_count: str) -> None:
    counts = partition_rows(int(node_count))
    shares = []
    if not world.rank:
        links = create_random_graph(int(node_count))
        shares = [links[end - count:end] for count, end in zip(counts, counts.cumsum())]
    share = world.scatter(shares)

    def multiply(x: Array) -> Array:
        world.Bcast(x)
        y = numpy.empty(len(x) if not world.rank else 0)
        world.Gatherv(share @ x, (y, counts))
        return y

    if not world.rank:
        time_pagerank("plain", multiply, int(node_count))
        return

    x = numpy.empty(int(node_count))
    for _ in range(2 * PAGERANK_STEP_COUNT):
        multiply(x)


JOBS: dict[str, Callable[..., None]] = {
    "losses": solve_with_losses,
    "pagerank": run_tutti_pagerank,
    "plain_pagerank": run_plain_pagerank,
}
JOBS[sys.argv[1]](*sys.argv[2:])
