"""Logistic regression with scipy.optimize.minimize, over shards that the root hands out.

    OPENBLAS_NUM_THREADS=1 tutti launch --survive -n 9 python3 minimize.py
"""

from typing import Any

import numpy
import tutti
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import expit

Array = NDArray[Any]

ROW_COUNT = 40_000
FEATURE_COUNT = 30
SHARD_COUNT = 16


def compute_loss(weights: Array, shard: tuple[Array, Array]) -> tuple[float, Array]:
    """The negative log-likelihood of one shard, and its gradient."""
    inputs, labels = shard
    logits = inputs @ weights
    return numpy.logaddexp(0, logits).sum() - labels @ logits, (expit(logits) - labels) @ inputs


with tutti.Team() as team:
    if team.is_root:
        random = numpy.random.default_rng(1)
        true_weights = random.normal(size=FEATURE_COUNT)
        inputs = random.normal(size=(ROW_COUNT, FEATURE_COUNT))
        labels = random.binomial(1, expit(inputs @ true_weights))
        shards = zip(numpy.array_split(inputs, SHARD_COUNT), numpy.array_split(labels, SHARD_COUNT))

        result = minimize(team.sum(compute_loss, shards), numpy.zeros(FEATURE_COUNT), jac=True, method="L-BFGS-B")
        error = abs(result.x - true_weights).max()
        print(f"success: {result.success}, after {result.nfev} evaluations; the weights are within {error:.3f}")
