"""One step of motion: a Gaussian mixture about the previous pose. Its component, the level, is a latent variable.

    p(attempt | previous) = sum over levels k of prior_k N(attempt in previous's frame; step_k, diag(sigma_k^2))

The latent pose is the attempted pose. With walls, the sensor and the next step use the pose after the collision.
"""

from collections.abc import Sequence
from math import exp, log, tau

import numpy as np

from probloc_ros.arrays import Floats
from probloc_ros.geometry.se2 import between, compose, get_pose, wrap_angle
from probloc_ros.geometry.segments import Segments
from probloc_ros.geometry.symmetric import Symmetric, Vector
from probloc_ros.jit import kernel

BOUNCE = 0.1  # m off a wall
MAX_TURN_SIGMA = 1.0  # rad; a wider Gaussian would wrap around noticeably
Level = tuple[float, float, float, float, float, float, float]  # the step, its three sigmas, the prior


class Motion:
    """The motion model for one step. With `walls`, an attempt that crosses one bounces off it."""

    __slots__ = ("bounce", "levels", "walls")

    def __init__(self, levels: Sequence[Level] | Floats, walls: Segments | None = None, bounce: float = BOUNCE) -> None:
        self.levels = np.array(levels, np.float64)
        self.walls = walls
        self.bounce = bounce

    @classmethod
    def from_control(
        cls, advance: float, turn: float, position_noise: float, heading_noise: float, walls: Segments | None = None
    ) -> "Motion":
        """Return the motion that advances and then turns, with constant noise."""
        return cls([(advance, 0.0, turn, position_noise, position_noise, heading_noise, 1.0)], walls)

    @property
    def expected(self) -> Vector:
        """The first level's step, without noise."""
        return self.levels[0, 0], self.levels[0, 1], self.levels[0, 2]

    @property
    def noise(self) -> Floats:
        """The first level's standard deviations: along, across and in heading."""
        return self.levels[0, 3:6]

    def add_covariance(self, covariance: Symmetric) -> "Motion":
        """Return the same motion from a pose with `covariance` in its own frame. Correlations are dropped."""
        motion = Motion(self.levels, self.walls, self.bounce)
        sigmas = motion.levels[:, 3:6]
        sigmas[:] = np.sqrt(sigmas**2 + (covariance[0], covariance[3], covariance[5]))
        np.minimum(sigmas[:, 2], MAX_TURN_SIGMA, out=sigmas[:, 2])
        return motion

    def sample(self, previous: Floats, rng: np.random.Generator) -> Floats:
        """Return an attempted pose for each of the `previous` poses."""
        return _sample_poses(previous, self.levels, rng.random(previous.shape[1:]), rng.standard_normal(previous.shape))

    def log_motion(self, previous: Floats, poses: Floats) -> Floats:
        """Return the log density of each attempted pose, given the previous pose in the same column."""
        return _compute_log_densities(np.ascontiguousarray(previous), np.ascontiguousarray(poses), self.levels)

    def resolve_collisions(self, previous: Floats, attempts: Floats) -> Floats:
        """Return the poses at which `attempts` end after any collision with a wall."""
        return attempts if self.walls is None else self.walls.bounce_steps(previous, attempts, self.bounce)


@kernel
def get_level(levels: Floats, k: int) -> tuple[Vector, Vector]:
    """Return the step and the standard deviations of level `k`."""
    return (levels[k, 0], levels[k, 1], levels[k, 2]), (levels[k, 3], levels[k, 4], levels[k, 5])


@kernel
def add_noise(step: Vector, sigma: Vector, normal: Vector) -> Vector:
    """Return `step` plus `sigma` times the standard normal draws `normal`."""
    return step[0] + sigma[0] * normal[0], step[1] + sigma[1] * normal[1], step[2] + sigma[2] * normal[2]


@kernel
def compute_half_mahalanobis(taken: Vector, step: Vector, sigma: Vector) -> float:
    """Return half the squared Mahalanobis distance of `taken` from `step`."""
    x, y, a = (
        (taken[0] - step[0]) / sigma[0],
        (taken[1] - step[1]) / sigma[1],
        wrap_angle(taken[2] - step[2]) / sigma[2],
    )
    return 0.5 * (x * x + y * y + a * a)


@kernel
def sample_index(probabilities: Floats, uniform: float) -> int:
    """Return the index that the draw `uniform` selects, by inverse transform sampling."""
    for k in range(len(probabilities) - 1):
        uniform -= probabilities[k]
        if uniform < 0:
            return k
    return len(probabilities) - 1


@kernel
def _sample_poses(previous: Floats, levels: Floats, uniforms: Floats, normals: Floats) -> Floats:
    out = np.empty(previous.shape)
    priors = levels[:, 6].copy()
    for i in range(len(uniforms)):
        step, sigma = get_level(levels, sample_index(priors, uniforms[i]))
        out[0, i], out[1, i], out[2, i] = compose(get_pose(previous, i), add_noise(step, sigma, get_pose(normals, i)))
    return out


@kernel
def _compute_log_densities(previous: Floats, poses: Floats, levels: Floats) -> Floats:
    out = np.empty(poses.shape[1])
    peaks = np.empty(len(levels))
    for k in range(len(levels)):
        peaks[k] = log(max(levels[k, 6], 1e-300) / (tau**1.5 * levels[k, 3] * levels[k, 4] * levels[k, 5]))
    for i in range(len(out)):
        taken = between(get_pose(previous, i), get_pose(poses, i))
        top = -1e300
        total = 0.0
        for k in range(len(levels)):
            step, sigma = get_level(levels, k)
            term = peaks[k] - compute_half_mahalanobis(taken, step, sigma)
            total = total * exp(top - term) + 1 if term > top else total + exp(term - top)
            top = max(top, term)
        out[i] = top + log(total)
    return out
