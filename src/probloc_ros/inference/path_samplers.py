"""Samplers that propose whole paths from the motion model and weight them by the likelihood of all scans."""

import numpy as np

from probloc_ros.arrays import Floats
from probloc_ros.inference.weighted_paths import WeightedPaths
from probloc_ros.models.path_model import PathModel

_BATCH_SIZE = 500  # paths


def importance_sample(model: PathModel, readings: Floats, count: int, rng: np.random.Generator) -> WeightedPaths:
    """Return `count` properly weighted paths."""
    poses = model.sample(count, rng).poses
    return WeightedPaths(poses, model.log_sensor(poses, readings).sum(axis=0))


def sir(model: PathModel, readings: Floats, count: int, rng: np.random.Generator, proposals: int = 500) -> Floats:
    """Return paths (steps, 3, count) by sampling importance resampling, each from `proposals` independent proposals."""
    return np.dstack([importance_sample(model, readings, proposals, rng).draw(1, rng) for _ in range(count)])


def rejection_sample(
    model: PathModel,
    readings: Floats,
    count: int,
    rng: np.random.Generator,
    log_bound: float = -np.inf,
    burn_in: int = 100,
    most_proposals: int = 100_000,
) -> Floats:
    """Return up to `count` paths (steps, 3, count), each accepted with probability likelihood / bound.

    Sampling stops after `most_proposals` proposals. The samples are exact if no log likelihood exceeds `log_bound`.
    Otherwise the bound is the running maximum, including `burn_in` discarded proposals, and early samples are biased
    towards the prior.
    """
    accepted_paths = np.empty((len(model), 3, 0))
    proposal_count = 0
    if burn_in:
        log_bound = max(log_bound, float(importance_sample(model, readings, burn_in, rng).log_weights.max()))
    while accepted_paths.shape[2] < count and proposal_count < most_proposals:
        poses, log_weights = importance_sample(model, readings, min(_BATCH_SIZE, most_proposals - proposal_count), rng)
        log_bounds = np.maximum.accumulate(np.maximum(log_weights, log_bound))
        accepted = log_weights - log_bounds >= -rng.standard_exponential(len(log_weights))
        accepted_paths = np.dstack([accepted_paths, poses[..., accepted]])
        proposal_count += len(accepted)
        log_bound = log_bounds[-1]
    return accepted_paths[..., :count]
