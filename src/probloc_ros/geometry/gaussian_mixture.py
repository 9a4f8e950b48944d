"""Mixtures of Gaussians over poses. A mixture is an array with one row per component: mean, covariance, log weight."""

from math import exp, log

import numpy as np

from probloc_ros.arrays import Floats
from probloc_ros.geometry.se2 import compose, propagate_covariance, subtract_poses
from probloc_ros.geometry.symmetric import (
    Symmetric,
    Vector,
    add_matrices,
    add_scaled,
    compute_outer_product,
    rotate_matrix,
    scale_matrix,
)
from probloc_ros.jit import kernel

LOG_WEIGHT = 9  # the column after the three of the mean and the six of the covariance
COLUMN_COUNT = 10


@kernel
def build_mixture(levels: Floats) -> Floats:
    """Return the mixture for rows of a mean, three standard deviations and a weight, as in `Motion.levels`."""
    mixture = np.empty((len(levels), COLUMN_COUNT))
    for k in range(len(levels)):
        covariance = levels[k, 3] ** 2, 0.0, 0.0, levels[k, 4] ** 2, 0.0, levels[k, 5] ** 2
        mean = levels[k, 0], levels[k, 1], levels[k, 2]
        set_component(mixture, k, mean, covariance, log(max(levels[k, 6], 1e-300)))
    return mixture


@kernel
def get_component(mixture: Floats, k: int) -> tuple[Vector, Symmetric]:
    """Return the mean and covariance of component `k`."""
    m = mixture
    return (m[k, 0], m[k, 1], m[k, 2]), (m[k, 3], m[k, 4], m[k, 5], m[k, 6], m[k, 7], m[k, 8])


@kernel
def set_component(mixture: Floats, k: int, mean: Vector, covariance: Symmetric, log_weight: float) -> None:
    """Overwrite component `k`."""
    for i in range(3):
        mixture[k, i] = mean[i]
    for i in range(6):
        mixture[k, 3 + i] = covariance[i]
    mixture[k, LOG_WEIGHT] = log_weight


@kernel
def predict_gaussian(
    pose: Vector, covariance: Symmetric, step: Vector, step_covariance: Symmetric
) -> tuple[Vector, Symmetric]:
    """Return the mean and covariance after a noisy step in the frame of `pose`: the EKF's prediction."""
    end = compose(pose, step)
    return end, add_matrices(propagate_covariance(covariance, pose, end), rotate_matrix(step_covariance, pose[2]))


@kernel
def find_heaviest_component(mixture: Floats) -> int:
    """Return the index of the component with the largest weight."""
    best = 0
    for k in range(len(mixture)):
        best = k if mixture[k, LOG_WEIGHT] > mixture[best, LOG_WEIGHT] else best
    return best


@kernel
def collapse_mixture(mixture: Floats) -> tuple[int, Vector, Symmetric, Vector]:
    """Return the heaviest component's index and mean, and the mixture's second and first moments about that mean."""
    best = find_heaviest_component(mixture)
    center, _ = get_component(mixture, best)
    second_moment = (0.0, 0.0, 0.0, 0.0, 0.0, 0.0)
    first_moment = (0.0, 0.0, 0.0)
    total = 0.0
    for k in range(len(mixture)):
        if mixture[k, LOG_WEIGHT] > -np.inf:
            mean, covariance = get_component(mixture, k)
            weight = exp(mixture[k, LOG_WEIGHT] - mixture[best, LOG_WEIGHT])
            offset = subtract_poses(mean, center)
            moment = add_matrices(covariance, compute_outer_product(offset, 1.0))
            second_moment = add_matrices(second_moment, scale_matrix(moment, weight))
            first_moment = add_scaled(first_moment, offset, weight)
            total += weight
    return best, center, scale_matrix(second_moment, 1 / total), add_scaled((0.0, 0.0, 0.0), first_moment, 1 / total)
