"""The beam sensor model: each reading is Gaussian around the ray-cast range to the first wall.

With the outlier fraction e, its density is (1 - e) N(reading; range, sigma^2) + e / max_range.
"""

from math import log, tau
from typing import NamedTuple

import numpy as np

from probloc_ros.arrays import Floats
from probloc_ros.maps.world import Map
from probloc_ros.models.beams import Beams
from probloc_ros.parallel import run_parallel_ranges

_NANOSECONDS_PER_RAY = 20
_MAX_BATCH_RAYS = 1 << 18  # bounds the memory use


def fan(beams: int = 41, field_of_view: float = tau * 2 / 3) -> Floats:
    """Return `beams` evenly spaced rays (3, beams) from the base origin, centred on the x axis."""
    rays = np.zeros((3, beams))
    rays[2] = field_of_view * (np.arange(beams) - (beams - 1) / 2) / max(beams - 1, 1)
    return rays


class RaySensor(NamedTuple):
    """The beam model. A ray with no hit reads `max_range`. A scan is tempered to at most `independent_beams` beams."""

    world: Map
    sigma: float = 0.1
    max_range: float = 100.0
    independent_beams: float = np.inf
    threads: int = 1
    outlier_share: float = 0.0

    def ideal(self, poses: Floats, rays: Floats) -> Floats:
        """Return the noiseless readings (n, b) from `poses`. `rays` (3, b) are origins and angles in the base frame."""
        return np.minimum(self.world.cast_rays(np.ascontiguousarray(poses), rays, self.max_range), self.max_range)

    def sample(self, poses: Floats, rays: Floats, rng: np.random.Generator) -> Floats:
        """Sample noisy readings (n, b) from `poses`."""
        readings = rng.normal(self.ideal(poses, rays), self.sigma)
        outliers = rng.random(readings.shape) < self.outlier_share
        return np.where(outliers, rng.uniform(0, self.max_range, readings.shape), readings)

    def given(self, beams: Beams) -> "RayLikelihood":
        """Return the likelihood of `beams`."""
        x, y, start_x, start_y = beams.points.astype(np.float64)
        rays = np.array([start_x, start_y, np.arctan2(y - start_y, x - start_x)])
        return RayLikelihood(self, rays, np.hypot(x - start_x, y - start_y))

    def log_density(self, errors: Floats) -> Floats:
        """Return the log density of each row of range residuals `errors` (n, b)."""
        if self.outlier_share:
            sums: Floats = np.logaddexp(self._compute_log_inlier(errors**2), self._log_outlier).sum(axis=1)
            return sums
        beam_count = errors.shape[1]  # The log density is linear in the squared errors, so their mean suffices.
        return self._compute_log_inlier(np.einsum("nb,nb->n", errors, errors) / max(beam_count, 1)) * int(beam_count)

    def hit_probabilities(self, errors: Floats) -> Floats:
        """Return the posterior inlier probability of each range residual in `errors`."""
        log_inliers = self._compute_log_inlier(errors**2)
        return np.exp(log_inliers - np.logaddexp(log_inliers, self._log_outlier))

    @property
    def expected_log_density(self) -> float:
        """The expected log density of one reading at the true pose, neglecting the overlap of inliers and outliers."""
        outlier_fraction = self.outlier_share
        log_inlier = float(self._compute_log_inlier(np.array(self.sigma**2)))
        return (
            (1 - outlier_fraction) * log_inlier + outlier_fraction * self._log_outlier
            if outlier_fraction
            else log_inlier
        )

    def _compute_log_inlier(self, squares: Floats) -> Floats:
        return log(1 - self.outlier_share) - 0.5 * log(tau * self.sigma**2) - 0.5 / self.sigma**2 * squares

    @property
    def _log_outlier(self) -> float:
        return log(self.outlier_share / self.max_range) if self.outlier_share else -np.inf


class RayLikelihood(NamedTuple):
    """The likelihood of one scan under the beam model."""

    sensor: RaySensor
    rays: Floats
    readings: Floats

    @property
    def beams(self) -> float:
        """The effective number of independent beams."""
        return min(len(self.readings), self.sensor.independent_beams)

    @property
    def ends(self) -> Floats:
        """The beam endpoints (2, b) in the base frame."""
        x, y, angles = self.rays
        return np.array([x + self.readings * np.cos(angles), y + self.readings * np.sin(angles)])

    def log_sensor(self, poses: Floats) -> Floats:
        """Return the tempered log likelihood of each of `poses` (3, n)."""
        sensor = self.sensor
        beam_count = max(len(self.readings), 1)
        log_likelihoods = np.empty(poses.shape[1])

        def evaluate_range(first: int, last: int) -> None:
            for start in range(first, last, batch := 1 + _MAX_BATCH_RAYS // beam_count):
                part = slice(start, min(start + batch, last))
                log_likelihoods[part] = sensor.log_density(self.errors(poses[:, part]))

        run_parallel_ranges(
            evaluate_range,
            (),
            len(log_likelihoods),
            len(log_likelihoods) * beam_count * _NANOSECONDS_PER_RAY,
            sensor.threads,
        )
        return log_likelihoods * (self.beams / beam_count)

    def errors(self, poses: Floats) -> Floats:
        """Return the measured minus the expected ranges (n, b) from `poses`."""
        ideal = self.sensor.ideal(poses, self.rays)
        return np.subtract(self.readings, ideal, out=ideal)
