"""The jobs on users' functions that bench/coded/compare.py times. Usage: function_jobs.py JOB [ARGUMENT...]

All ranks are on one host. The jobs whose names start with `plain` do not use tutti."""

import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import numpy
from mpi4py import MPI
from numpy.typing import NDArray
from stalls import freeze_half_of_the_time

Array = NDArray[Any]
Submit = Callable[..., Any]

WORKER_COUNT = 8
FEATURE_COUNT = 100
HIDDEN_COUNT = 64
world = MPI.COMM_WORLD


def load_shard(source: tuple[int, int]) -> tuple[Array, Array]:
    index, row_count = source
    inputs = numpy.random.default_rng(index).normal(size=(row_count, FEATURE_COUNT))
    return inputs, numpy.sin(inputs[:, 0]) + inputs[:, 1] * inputs[:, 2]


def compute_gradient(parameters: Array, shard: tuple[Array, Array]) -> Array:
    """Returns the gradient of the squared error of a network with one hidden layer."""
    inputs, targets = shard
    weights, output_weights = parameters[:-1], parameters[-1]
    hidden = numpy.maximum(inputs @ weights, 0)
    errors = hidden @ output_weights - targets
    hidden_gradient = numpy.outer(errors, output_weights) * (hidden > 0)
    return numpy.vstack([inputs.T @ hidden_gradient, errors @ hidden])


def run_adam(get_gradient: Callable[[Array], Array], step_count: int) -> Array:
    parameters: Array = numpy.random.default_rng(1).normal(scale=0.1, size=(FEATURE_COUNT + 1, HIDDEN_COUNT))
    mean, variance = numpy.zeros((2, *parameters.shape))
    for step in range(1, step_count + 1):
        gradient = get_gradient(parameters)
        mean = 0.9 * mean + 0.1 * gradient
        variance = 0.999 * variance + 0.001 * gradient**2
        parameters -= 1e-3 * mean / (1 - 0.9**step) / (numpy.sqrt(variance / (1 - 0.999**step)) + 1e-8)
    return parameters


def time_training(get_gradient: Callable[[Array], Array], step_count: int, pids: list[int]) -> Array:
    run_adam(get_gradient, 5)
    for name in "calm", "frozen":
        should_freeze = name == "frozen" and not world.rank
        with freeze_half_of_the_time(pids[-1], 0.25) if should_freeze else nullcontext():
            start = time.perf_counter()
            parameters = run_adam(get_gradient, step_count)
            if not world.rank:
                print(f"{name} {time.perf_counter() - start:.3f}", end=" ")
    return parameters


def train_with_tutti(shard_count: str, row_count: str, step_count: str, mode: str) -> None:
    """With the mode `check`, also trains serially."""
    import tutti

    pids = world.allgather(os.getpid())
    sources = [(index, int(row_count)) for index in range(int(shard_count))]
    with tutti.Team() as team:
        if not team.is_root:
            return
        total = team.sum(compute_gradient, sources, load=load_shard)
        actual = time_training(total, int(step_count), pids)

    if mode == "check":
        shards = [load_shard(source) for source in sources]
        expected = run_adam(lambda point: numpy.asarray(sum(compute_gradient(point, shard) for shard in shards)),
                            int(step_count))
        print(f"error {abs(actual - expected).max() / abs(expected).max():.1e}")


def train_with_allreduce(shard_count: str, row_count: str, step_count: str) -> None:
    shards = [load_shard((index, int(row_count))) for index in range(world.rank, int(shard_count), world.size)]

    def get_gradient(parameters: Array) -> Array:
        gradient: Array = compute_gradient(parameters, shards[0])
        for shard in shards[1:]:
            gradient += compute_gradient(parameters, shard)
        world.Allreduce(MPI.IN_PLACE, gradient)
        return gradient

    time_training(get_gradient, int(step_count), world.allgather(os.getpid()))


def sleep_and_return(seconds: float, index: int) -> int:
    time.sleep(seconds)
    return index


def spin_and_return(seconds: float, index: int) -> int:
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        pass
    return index


def sum_and_return(array: Array, index: int) -> int:
    return index + int(array.sum())


def measure_rate(submit: Submit, function: Callable[[Any, int], int], argument: object, task_count: int) -> float:
    start = time.perf_counter()
    futures = [submit(function, argument, index) for index in range(task_count)]
    assert [future.result() for future in futures] == list(range(task_count))
    return task_count / (time.perf_counter() - start)


def time_tasks(submit: Submit) -> None:
    """Tasks that sleep emulate workers with a core each; those that spin share this machine's cores."""
    large = numpy.concatenate([numpy.ones(625_000), -numpy.ones(625_000)])
    cases: list[tuple[str, Callable[[Any, int], int], object, int]] = [
        ("sleep-1ms", sleep_and_return, 1e-3, 2000), ("spin-1ms", spin_and_return, 1e-3, 1000),
        ("sleep-100ms", sleep_and_return, 0.1, 80), ("spin-100ms", spin_and_return, 0.1, 24),
        ("10MB", sum_and_return, large, 80)]
    for name, function, argument, task_count in cases:
        measure_rate(submit, function, argument, WORKER_COUNT if "100ms" not in name else 1)
        print(f"{name} {measure_rate(submit, function, argument, task_count):.1f}", end=" ")


def run_tutti_tasks() -> None:
    import tutti

    with tutti.Team() as team:
        if team.is_root:
            with tutti.Executor(team) as executor:
                time_tasks(executor.submit)


def run_mpi4py_tasks() -> None:
    from mpi4py.futures import MPICommExecutor

    with MPICommExecutor() as executor:
        if executor is not None:
            time_tasks(executor.submit)


def run_tasks_with_losses(signal_name: str) -> None:
    """Three workers get the signal, a third of the way through."""
    import tutti

    pids = world.allgather(os.getpid())
    with tutti.Team() as team:
        if not team.is_root:
            return
        with tutti.Executor(team) as executor:
            for rank in 2, 5, 8:
                threading.Timer(0.7, os.kill, (pids[rank], signal.Signals[signal_name])).start()
            rate = measure_rate(executor.submit, sleep_and_return, 0.1, 160)
        print(f"{signal_name}: 160 tasks of 100 ms in {160 / rate:.2f} s; {team.progress.lost} workers lost")


if __name__ == "__main__":
    JOBS: dict[str, Callable[..., None]] = {
        "train": train_with_tutti,
        "plain_train": train_with_allreduce,
        "tasks": run_tutti_tasks,
        "plain_tasks": run_mpi4py_tasks,
        "tasks_with_losses": run_tasks_with_losses,
    }
    JOBS[sys.argv[1]](*sys.argv[2:])
