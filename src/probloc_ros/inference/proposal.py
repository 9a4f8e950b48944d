"""Proposal distributions of the particle filter.

The informed proposal fits a Gaussian to the scan likelihood for each motion mode k, and samples mode and pose from

    q(k, x | parent) = e prior_k N_k(x | parent) + (1 - e) r_k G_k(x | parent),

where N_k is the mode's motion density, G_k is the normalized product of N_k and the fitted Gaussian, and r_k is the
mode's posterior probability by Laplace's method. The defensive fraction e bounds the weights where the fit is wrong.
"""

from collections.abc import Sequence
from math import exp, log, sqrt
from typing import NamedTuple

import numpy as np

from probloc_ros.arrays import Floats
from probloc_ros.geometry.se2 import between, compose, get_pose, propagate_covariance, sample_gaussian, subtract_poses
from probloc_ros.geometry.symmetric import (
    Symmetric,
    Vector,
    add_matrices,
    compute_cholesky,
    compute_quadratic_form,
    get_matrix,
    invert_matrix,
    multiply_vector,
    rotate_diagonal,
)
from probloc_ros.inference.population import ParticleSet
from probloc_ros.jit import kernel
from probloc_ros.models.motion import Motion, add_noise, compute_half_mahalanobis, get_level, sample_index
from probloc_ros.models.sensor import (
    COVARIANCE,
    FIT_ROWS,
    GRADIENT,
    INFORMATION,
    LOG_LIKELIHOOD,
    MEAN,
    PRIOR_ROWS,
    SEARCH_RADIUS,
    START,
    FittedLikelihood,
    Likelihood,
    compute_search_radius,
)
from probloc_ros.parallel import run_parallel_ranges

_MODE_PROBABILITY = FIT_ROWS  # index of the extra row in a table of fits
_NANOSECONDS_PER_PARTICLE = 40
_GOLDEN_RATIO_STEP = 0.6180339887498949  # gives a low-discrepancy sequence of mixture components


class Draw(NamedTuple):
    """Latent poses, their log(motion density / proposal density), and the posterior motion mode probabilities."""

    attempts: Floats
    log_ratios: Floats | float
    levels: Sequence[float]


class Proposal(NamedTuple):
    """The informed proposal. It is the bootstrap proposal if `from_motion` is 1 or the likelihood has no `fit`.

    Each mode's fit is the best of `starts` optimizations; all but the first start from random poses.
    """

    from_motion: float = 0.1
    starts: int = 1
    threads: int = 1

    def draw(
        self, before: ParticleSet, previous: Floats, motion: Motion, sensor: Likelihood, rng: np.random.Generator
    ) -> Draw:
        """Sample a latent pose for each of the parent poses `previous`, which are taken from `before`."""
        if self.from_motion == 1 or not isinstance(sensor, FittedLikelihood):
            return Draw(motion.sample(previous, rng), 0.0, motion.levels[:, 6].tolist())
        levels, mean = motion.levels, before.mean[:]
        count = previous.shape[1]
        random_start_count = len(levels) * (self.starts - 1)
        normals = rng.standard_normal((3, random_start_count + (count + 1) // 2))
        out = np.empty((4, count))
        priors = np.empty((PRIOR_ROWS, len(levels) + random_start_count))
        fits = np.empty((FIT_ROWS + 1, len(levels)))
        _predict_mode_priors(mean, before.covariance, levels, normals, priors)
        _select_best_fits(priors, sensor.fit(priors), levels, fits)
        arguments = previous, mean[2], levels, fits, self.from_motion, rng.random(), normals, out
        run_parallel_ranges(_sample_particles, arguments, count, _NANOSECONDS_PER_PARTICLE * count, self.threads)
        return Draw(out[:3], out[3], fits[_MODE_PROBABILITY].tolist())


INFORMED = Proposal()
BOOTSTRAP = Proposal(from_motion=1.0)


@kernel
def _predict_mode_priors(mean: Vector, covariance: Symmetric, levels: Floats, normals: Floats, priors: Floats) -> None:
    """Fill `priors` with one Gaussian per mode and start. Extra starts are sampled with the last `normals`."""
    count = priors.shape[1]
    for j in range(count):
        step, sigma = get_level(levels, j % len(levels))
        centre = compose(mean, step)
        mode_covariance = add_matrices(
            propagate_covariance(covariance, mean, centre),
            rotate_diagonal(sigma[0] ** 2, sigma[1] ** 2, sigma[2] ** 2, mean[2]),
        )
        start = centre
        priors[SEARCH_RADIUS, j] = compute_search_radius(mode_covariance)
        if j >= len(levels):
            start = sample_gaussian(centre, compute_cholesky(mode_covariance), get_pose(normals, j - count))
            priors[SEARCH_RADIUS, j] = min(priors[SEARCH_RADIUS, j], 0.2)
        for i in range(3):
            priors[MEAN + i, j], priors[START + i, j] = centre[i], start[i]
        for i in range(6):
            priors[COVARIANCE + i, j] = mode_covariance[i]


@kernel
def _select_best_fits(priors: Floats, fits: Floats, levels: Floats, best: Floats) -> None:
    """Fill `best` with each mode's highest-evidence fit and posterior probability."""
    count = len(levels)
    probabilities = best[_MODE_PROBABILITY]
    max_log_evidence = -np.inf
    total = 0.0
    for j in range(fits.shape[1]):
        precision, prior_determinant = invert_matrix(get_matrix(priors, COVARIANCE, j))
        _, precision_determinant = invert_matrix(add_matrices(precision, get_matrix(fits, INFORMATION, j)))
        mahalanobis_squared = compute_quadratic_form(precision, subtract_poses(get_pose(fits, j), get_pose(priors, j)))
        k = j % count
        log_evidence = (
            log(max(levels[k, 6], 1e-300) / sqrt(prior_determinant * precision_determinant))
            + fits[LOG_LIKELIHOOD, j]
            - mahalanobis_squared / 2
        )
        if j < count or log_evidence > probabilities[k]:
            probabilities[k] = log_evidence
            max_log_evidence = max(max_log_evidence, log_evidence)
            for i in range(FIT_ROWS):
                best[i, k] = fits[i, j]
    for k in range(count):
        probabilities[k] = exp(probabilities[k] - max_log_evidence)
        total += probabilities[k]
    for k in range(count):
        probabilities[k] /= total


@kernel
def _sample_particles(
    previous: Floats,
    heading: float,
    levels: Floats,
    fits: Floats,
    from_motion: float,
    uniform: float,
    normals: Floats,
    out: Floats,
    first: int,
    last: int,
) -> None:
    """Fill the columns `first:last` of `out` with a latent pose and its log density ratio.

    G_k aligns the motion noise with the mean `heading`, so that all particles of a mode share one covariance.
    """
    count = len(levels)
    component_weights = np.empty(2 * count)
    mode_table = np.empty((19, count))
    for k in range(count):
        _, sigma = get_level(levels, k)
        motion_precision = rotate_diagonal(sigma[0] ** -2, sigma[1] ** -2, sigma[2] ** -2, heading)
        mode_covariance, precision_determinant = invert_matrix(
            add_matrices(motion_precision, get_matrix(fits, INFORMATION, k))
        )
        cholesky = compute_cholesky(mode_covariance)
        component_weights[k], component_weights[count + k] = (
            (1 - from_motion) * fits[_MODE_PROBABILITY, k],
            from_motion * levels[k, 6],
        )
        for i in range(6):
            mode_table[i, k], mode_table[6 + i, k], mode_table[12 + i, k] = (
                motion_precision[i],
                mode_covariance[i],
                cholesky[i],
            )
        odds = (
            component_weights[k]
            / max(levels[k, 6], 1e-300)
            * sqrt(precision_determinant)
            * sigma[0]
            * sigma[1]
            * sigma[2]
        )
        # log ratio of the peak densities of the fitted and motion components
        mode_table[18, k] = log(max(odds, 1e-300))
    for i in range(first, last):
        phase = uniform + i * _GOLDEN_RATIO_STEP
        component = sample_index(component_weights, phase - int(phase))
        k = component - count if component >= count else component
        parent = get_pose(previous, i)
        mode = get_pose(fits, k)
        motion_precision = get_matrix(mode_table, 0, k)
        step, sigma = get_level(levels, k)
        x, y, a = multiply_vector(motion_precision, subtract_poses(compose(parent, step), mode))
        x, y, a = multiply_vector(
            get_matrix(mode_table, 6, k), (x + fits[GRADIENT, k], y + fits[GRADIENT + 1, k], a + fits[GRADIENT + 2, k])
        )
        centre = (mode[0] + x, mode[1] + y, mode[2] + a)
        # Antithetic pairs reduce the variance of the mean.
        (x, y, a), sign = get_pose(normals, i >> 1), 1 - 2.0 * (i & 1)
        normal = (sign * x, sign * y, sign * a)
        if component < count:
            pose = sample_gaussian(centre, get_matrix(mode_table, 12, k), normal)
            mahalanobis_squared = x * x + y * y + a * a
        else:
            pose = compose(parent, add_noise(step, sigma, normal))
            mahalanobis_squared = compute_quadratic_form(
                add_matrices(motion_precision, get_matrix(fits, INFORMATION, k)), subtract_poses(pose, centre)
            )
        out[3, i] = (
            mode_table[18, k] - mahalanobis_squared / 2 + compute_half_mahalanobis(between(parent, pose), step, sigma)
        )
        out[0, i], out[1, i], out[2, i] = pose
    ratios = out[3, first:last]
    for i in range(len(ratios)):  # A separate loop keeps the libm calls from stalling the arithmetic above.
        ratios[i] = -ratios[i] if ratios[i] > 40 else -log(from_motion + exp(ratios[i]))
