"""Systematic resampling in linear time, and operations on log weights."""

import numpy as np

from probloc_ros.arrays import Floats, Ints
from probloc_ros.jit import kernel


def resample(weights: Floats, count: int, rng: np.random.Generator) -> Ints:
    """Return `count` indices. The expected frequency of each is its normalized weight."""
    return _resample_systematic(weights, count, rng.random())


def thin_particles(poses: Floats, weights: Floats, max_count: int) -> tuple[Floats, Floats]:
    """Return at most `max_count` of the particles, and normalized weights that represent the same distribution."""
    if len(weights) <= max_count:
        return poses, weights
    indices, counts = np.unique(_resample_systematic(weights, max_count, 0.5), return_counts=True)
    return poses.take(indices, axis=1), counts / max_count


def pick_in_rows(log_weights: Floats, rng: np.random.Generator) -> Ints:
    """Sample one index per row in proportion to exp(`log_weights`), by the Gumbel-max trick."""
    indices: Ints = np.argmax(log_weights + rng.gumbel(size=log_weights.shape), axis=-1)
    return indices


def log_sum(log_weights: Floats) -> Floats:
    """Return the log-sum-exp over the last axis."""
    max_log_weights = np.maximum(log_weights.max(axis=-1), -1e300)
    with np.errstate(divide="ignore"):
        sums: Floats = max_log_weights + np.log(np.exp(log_weights - max_log_weights[..., None]).sum(axis=-1))
    return sums


@kernel
def _resample_systematic(weights: Floats, count: int, uniform: float) -> Ints:
    indices = np.empty(count, np.int64)
    source = 0
    cumulative_weight = weights[0]
    for i in range(count):
        while cumulative_weight <= (i + uniform) / count and source < len(weights) - 1:
            source += 1
            cumulative_weight += weights[source]
        indices[i] = source
    return indices
