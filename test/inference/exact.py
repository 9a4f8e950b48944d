"""A small model whose posterior is known by numerical integration, and z-scores of samplers against it.

The robot takes three scans while it drives towards a wall. About a third of its paths bounce, and its yaw straddles
+-pi. The likelihood is as broad as the prior, which exposes errors in a move best. The integral uses Sobol points of
the prior and an implementation of the model that shares no code with the package.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri
from scipy.stats import qmc

from probloc_ros.geometry.pose import Pose
from probloc_ros.geometry.segments import Segments
from probloc_ros.inference.filter import ParticleFilter
from probloc_ros.maps.world import WallWorld
from probloc_ros.models.path_model import PathModel
from probloc_ros.models.ray_sensor import RaySensor, fan

SIDE, SIGMA, NOISE, ANGLES = 4.0, 0.4, np.array([[0.25], [0.25], [0.12]]), np.array([-1.2, 0.0, 1.2])
START, CONTROLS = (1.6, 1.8, 3.1), ((0.6, 0.15), (0.8, -0.15))
READINGS = np.array([[2.3, 1.9, 1.6], [2.2, 1.0, 1.5], [0.7, 0.1, 0.5]])
ROOM = WallWorld(Segments.from_polylines([SIDE * np.array([(0, 0), (1, 0), (1, 1), (0, 1), (0, 0)])]))
MODEL = PathModel(Pose(*START), CONTROLS, RaySensor(ROOM, SIGMA), fan(3, 2.4), 0.25, 0.12)
STEPS = MODEL.steps(READINGS)
MAX_Z_SCORE, MIN_FAILURE_Z_SCORE = 4.0, 8.0  # standard errors


def wrap_angle(angle):
    return np.angle(np.exp(1j * angle))


def cast_to_walls(x, y, direction):
    """Return the ranges along `direction` to the x wall and to the y wall."""
    c, s = np.cos(direction), np.sin(direction)
    return (SIDE * (c > 0) - x) / c, (SIDE * (s > 0) - y) / s


def bounce_off_walls(previous, attempts):
    dx, dy = attempts[:2] - previous[:2]
    direction = np.arctan2(dy, dx)
    ranges = np.array(cast_to_walls(previous[0], previous[1], direction))
    contact = previous[:2] + ranges.min(axis=0) * np.array([np.cos(direction), np.sin(direction)])
    off_wall = contact - 0.1 * np.sign([dx, dy]) * (ranges == ranges.min(axis=0))
    return np.vstack([np.where(ranges.min(axis=0) <= np.hypot(dx, dy), off_wall, attempts[:2]), attempts[2]])


def compute_log_likelihood(poses, readings, sigma=SIGMA):
    errors = np.minimum(*cast_to_walls(poses[0], poses[1], poses[2] + ANGLES[:, None])) - readings[:, None]
    return (-0.5 * (errors / sigma) ** 2 - np.log(sigma * np.sqrt(2 * np.pi))).sum(axis=0)


def predict_pose(previous, control):
    x, y, yaw = previous
    return np.array([x + control[0] * np.cos(yaw), y + control[0] * np.sin(yaw), yaw + control[1]])


def compute_log_prior(attempts, centres):
    residuals = attempts - centres
    residuals[2] = wrap_angle(residuals[2])
    return (-0.5 * (residuals / NOISE) ** 2 - np.log(NOISE * np.sqrt(2 * np.pi))).sum(axis=0)


def generate_sobol_points(dimensions, power):
    return qmc.Sobol(dimensions, seed=0).random_base2(power).T.clip(1e-12, 1 - 1e-12)


def flatten_paths(paths):
    """Return `paths` (steps, 3, n) as rows of x, y and yaw - pi."""
    return np.vstack([[x, y, wrap_angle(yaw - np.pi)] for x, y, yaw in paths])


class Posterior(NamedTuple):
    log_evidence: float
    mean: np.ndarray
    sigma: np.ndarray

    @classmethod
    def from_samples(cls, paths, log_weights):
        weights, values = np.exp(log_weights - log_weights.max()), flatten_paths(paths)
        mean = np.average(values, axis=1, weights=weights)
        sigma = np.average((values - mean[:, None]) ** 2, axis=1, weights=weights) ** 0.5
        return cls(np.log(weights.mean()) + log_weights.max(), mean, sigma)

    def estimate_moments(self, paths, log_weights):
        """Return estimates of 1, each standardized coordinate and its square, scaled by estimated / true evidence."""
        values = (flatten_paths(paths) - self.mean[:, None]) / self.sigma[:, None]
        weights = np.exp(log_weights - self.log_evidence) / len(log_weights)
        return np.vstack([np.ones(len(weights)), values, values**2]) @ weights

    def compute_z_scores(self, runs, precision=0.05):
        """Return the z-score of the evidence of `runs`, and the maximum z-score of their means and variances."""
        moments = np.array([self.estimate_moments(*run) for run in runs])
        evidence, truth = moments[:, :1], np.repeat([0.0, 1.0], len(self.mean))
        residuals = np.hstack([evidence - 1, moments[:, 1:] - evidence * truth]) / evidence.mean()
        standard_errors = residuals.std(axis=0) / len(runs) ** 0.5
        assert standard_errors.max() < precision, "too few runs to detect a bias"
        errors = np.abs(residuals.mean(axis=0)) / np.hypot(standard_errors, 0.002)  # 0.002 is the integration error.
        return ZScores(errors[0], errors[1:].max())


class ZScores(NamedTuple):
    evidence: float
    posterior: float


@cache
def sample_prior(steps=3):
    """Return the latent poses, poses and log likelihoods at the Sobol points."""
    normals = ndtri(generate_sobol_points(3 * steps, 17)).reshape(steps, 3, -1)
    attempts = [np.array(START)[:, None] + NOISE * normals[0]]
    poses = attempts.copy()
    for control, normal in zip(CONTROLS, normals[1:], strict=False):
        attempts.append(predict_pose(poses[-1], control) + NOISE * normal)
        poses.append(bounce_off_walls(poses[-1], attempts[-1]))
    scans = zip(poses, READINGS, strict=False)
    return np.array(attempts), np.array(poses), sum(compute_log_likelihood(*each) for each in scans)


@cache
def compute_posterior(steps=3):
    return Posterior.from_samples(*sample_prior(steps)[1:])


def run_filters(runs, particles, steps=STEPS, start=MODEL.start, **options):
    rng = np.random.default_rng(0)
    return [ParticleFilter(start, rng, particles, **options).run(steps) for _ in range(runs)]
