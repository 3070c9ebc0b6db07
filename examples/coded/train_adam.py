"""Trains a small neural network with Adam. The workers generate and keep the data, and the root only the weights.

    OPENBLAS_NUM_THREADS=1 tutti launch --survive -n 9 python3 train_adam.py [STEPS]
"""

import sys
from typing import Any

import numpy
import tutti
from numpy.typing import NDArray

Array = NDArray[Any]

SHARD_COUNT = 32
SHARD_ROWS = 500
FEATURE_COUNT = 20
HIDDEN_COUNT = 32
RATE, BETA1, BETA2, EPSILON = 0.02, 0.9, 0.999, 1e-8


def load_shard(index: int) -> tuple[Array, Array]:
    """A real program would read a file here."""
    inputs = numpy.random.default_rng(index).normal(size=(SHARD_ROWS, FEATURE_COUNT))
    return inputs, numpy.sin(inputs[:, 0]) + inputs[:, 1] * inputs[:, 2]


def compute_gradient(weights: dict[str, Array], shard: tuple[Array, Array]) -> tuple[float, dict[str, Array]]:
    """The sum of squared errors over one shard, and its gradient."""
    inputs, targets = shard
    hidden: Array = numpy.tanh(inputs @ weights["hidden"] + weights["bias"])
    errors: Array = hidden @ weights["output"] - targets

    hidden_gradient: Array = numpy.outer(2 * errors, weights["output"]) * (1 - hidden**2)
    gradient = {"hidden": inputs.T @ hidden_gradient, "bias": hidden_gradient.sum(0), "output": 2 * hidden.T @ errors}
    return float(errors @ errors), gradient


def train(team: tutti.Team, step_count: int) -> None:
    objective = team.sum(compute_gradient, range(SHARD_COUNT), load=load_shard)

    random = numpy.random.default_rng(1)
    shapes = {"hidden": (FEATURE_COUNT, HIDDEN_COUNT), "bias": (HIDDEN_COUNT,), "output": (HIDDEN_COUNT,)}
    weights = {name: random.normal(scale=0.2, size=shape) for name, shape in shapes.items()}
    means = {name: numpy.zeros(shape) for name, shape in shapes.items()}
    variances = {name: numpy.zeros(shape) for name, shape in shapes.items()}

    for step in range(1, step_count + 1):
        loss, gradient = objective(weights)
        for name in weights:
            means[name] = BETA1 * means[name] + (1 - BETA1) * gradient[name]
            variances[name] = BETA2 * variances[name] + (1 - BETA2) * gradient[name] ** 2
            deviation = numpy.sqrt(variances[name] / (1 - BETA2**step))
            weights[name] -= RATE * means[name] / (1 - BETA1**step) / (deviation + EPSILON)

        if step == 1 or step % 50 == 0:
            print(f"step {step}: loss {loss / (SHARD_COUNT * SHARD_ROWS):.4f}, {team.progress.lost} workers lost")


with tutti.Team() as team:
    if team.is_root:
        train(team, int(sys.argv[1]) if len(sys.argv) > 1 else 300)
