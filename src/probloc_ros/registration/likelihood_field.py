"""The default sensor model: a beam ends near a mapped surface or is an outlier, with estimated noise and rate."""

from functools import lru_cache
from math import sqrt
from typing import NamedTuple

import numpy as np

from probloc_ros.arrays import Bools, Floats
from probloc_ros.geometry.symmetric import Vector
from probloc_ros.jit import kernel
from probloc_ros.maps.field import DistanceField
from probloc_ros.maps.surface import Lines
from probloc_ros.models.beams import Beams
from probloc_ros.parallel import run_parallel_ranges
from probloc_ros.registration import field_scoring
from probloc_ros.registration.gauss_newton import fit_priors
from probloc_ros.registration.match_statistics import compute_match_statistics

_new = tuple.__new__  # twice as fast as a named tuple's own constructor
_INLIER_PEAK = 0.76  # the half Student-t density at zero, times sigma; the outlier density is 1 per m
_MIN_TOLERANCE = 0.12  # m
_RESET_SIGMA, _MAX_SIGMA = 0.1, 0.12  # m
_RESET_ITERATION_COUNT = 8
_CORRELATION_LENGTH = 0.15  # m of surface that share one map error
_MAX_UPDATE_COUNT = 80  # bounds the averaging of sigma, so that it can still change


class MatchStatistics(NamedTuple):
    """How a scan matches the map from one pose. Ratios are fractions of the scan's beams."""

    wall_ratio: float  # beams that end within the tolerance of a wall
    penetration_ratio: float  # beams that pass through a wall
    inlier_ratio: float  # the mean posterior inlier probability
    inlier_variance: float  # m^2

    @property
    def fitness(self) -> float:
        """The wall ratio minus the penetration ratio."""
        return self.wall_ratio - self.penetration_ratio


def compute_inlier_model(sigma: float, outlier_ratio: float) -> tuple[float, float]:
    """Return the width and the peak that `field_scoring` uses."""
    return sqrt(5) * sigma, min((1 - outlier_ratio) * _INLIER_PEAK / (sigma * outlier_ratio), 1e4)


@kernel
def compute_exponent(independent_beams: float, surface: float, beam_count: int) -> float:
    """Return the exponent that tempers a scan of `surface` m to at most `independent_beams` beams."""
    return min(1.0, min(independent_beams, surface / _CORRELATION_LENGTH) / max(beam_count, 1))


@lru_cache(maxsize=4)
def _compute_shape(sigma: float, outlier_ratio: float, resolution: float) -> tuple[float, float, float]:
    return *compute_inlier_model(sigma, outlier_ratio), max(_MIN_TOLERANCE, 2.5 * sigma, 2 * resolution)


class LikelihoodFieldModel:
    """`sigma` and `outlier_share` are estimated by online expectation-maximization, from the given initial values.

    Beams share the map's errors, so a scan is tempered to count as at most `independent_beams` of them.
    """

    def __init__(
        self,
        field: DistanceField,
        sigma: float = 0.05,
        outlier_share: float = 0.2,
        independent_beams: float = 40.0,
        threads: int = 1,
    ) -> None:
        self.field = field
        self.sigma = sigma
        self.outlier_share = outlier_share
        self.independent_beams = independent_beams
        self.threads = threads
        self.effort = 0  # poses scored or fitted so far
        self._update_count = 0

    def given(self, beams: Beams) -> "FieldLikelihood":
        """Return the likelihood of `beams` under the current parameters."""
        points, surface = beams
        width, peak, tolerance = self.get_shape()
        exponent = compute_exponent(float(self.independent_beams), float(surface), points.shape[1])
        return _new(FieldLikelihood, (self, self.field, beams, (width, peak, exponent), tolerance))

    def get_shape(self) -> Vector:
        """Return the width and the peak of `field_scoring`, and the `tolerance`."""
        return _compute_shape(self.sigma, self.outlier_share, self.field.resolution)

    @property
    def tolerance(self) -> float:
        """The distance in m within which a beam is on a wall."""
        return self.get_shape()[2]

    def compute_distances(self, pose: Vector, points: Floats) -> Floats:
        """Return the distance in m from each of `points` (2, n), in the frame of `pose`, to the nearest surface."""
        endpoints = np.nan_to_num(np.ascontiguousarray(points, np.float32))
        cells, residuals = field_scoring.allocate_residuals(endpoints)
        field_scoring.compute_residuals(self.field.lines, self.field.frame, endpoints, pose[:], cells, residuals)
        return np.where(np.isnan(points[0]), np.nan, np.abs(residuals[0]) * self.field.resolution)

    def find_unexplained(self, pose: Vector, points: Floats) -> Bools:
        """Return which of `points` are on no wall. NaN points are not reported."""
        return self.compute_distances(pose, points) >= self.tolerance

    def update_outlier_share(self, statistics: MatchStatistics) -> None:
        """Take an EM step for the outlier share. It adapts quickly, because people come and go."""
        self.outlier_share += 0.5 * (min(max(1 - statistics.inlier_ratio, 0.02), 0.9) - self.outlier_share)

    def update_sigma(self, statistics: MatchStatistics) -> None:
        """Take an EM step for sigma. Call it only at a correct pose: a wrong one widens sigma until any pose fits."""
        self._update_count = min(self._update_count + 1, _MAX_UPDATE_COUNT)
        rate = statistics.inlier_ratio / (1 + self._update_count / 4)
        variance = self.sigma**2 + rate * (statistics.inlier_variance - self.sigma**2)
        self.sigma = max(min(sqrt(variance), _MAX_SIGMA), 0.25 * self.field.resolution)

    def widen_sigma(self, min_sigma: float) -> None:
        """Raise sigma to `min_sigma`, within its own limit."""
        self.sigma = min(max(self.sigma, min_sigma), _MAX_SIGMA)

    def reset_sigma(self, beams: Beams, pose: Vector) -> None:
        """Estimate sigma from one scan. It starts high, because EM does not escape from a sigma that is too small.

        Sigma is unchanged if the scan contradicts `pose`. Otherwise a search would find fits on any map.
        """
        previous_sigma, self.sigma = self.sigma, _RESET_SIGMA
        self._update_count = 0
        for _ in range(_RESET_ITERATION_COUNT):
            self.update_sigma(statistics := self.given(beams).compute_statistics(pose))
        if statistics.fitness <= 0:
            self.sigma = previous_sigma


class FieldLikelihood(NamedTuple):
    """One scan under the likelihood field. Likelihoods are relative to that of a scan of outliers."""

    sensor: LikelihoodFieldModel
    field: DistanceField
    beams: Beams
    model: tuple[float, float, float]  # width, peak and tempering exponent, as in `field_scoring`
    tolerance: float  # m within which a beam is on a wall

    def with_points(self, points: Floats) -> "FieldLikelihood":
        """Return the same model on other beams."""
        return self._replace(beams=self.beams._replace(points=points))

    def subsample(self, count: int) -> "FieldLikelihood":
        """Return the likelihood of at most `count` of the beams, which together weigh as much as all of them."""
        beams = self.beams.thinned(count)
        if beams is self.beams:
            return self
        width, peak, exponent = self.model
        model = width, peak, exponent * self.beams.points.shape[1] / count
        return FieldLikelihood(self.sensor, self.field, beams, model, self.tolerance)

    def get_arrays(self) -> tuple[Lines, Floats, Floats, tuple[float, float, float], float]:
        """Return the kernels' arguments: the field's lines and frame, the points, the model and the tolerance."""
        return self.field.lines, self.field.frame, self.beams.points, self.model, self.tolerance

    def log_sensor(self, poses: Floats) -> Floats:
        """Return the tempered log likelihood of each of the `poses` (3, n)."""
        sensor, field, points, count = self.sensor, self.field, self.beams.points, poses.shape[1]
        out = np.empty(count)
        sensor.effort += count
        arguments = field.lines, field.frame, points, self.model, np.ascontiguousarray(poses), out
        work = count * points.shape[1]
        run_parallel_ranges(field_scoring.compute_log_likelihoods, arguments, count, work, sensor.threads)
        return out

    def fit(self, priors: Floats) -> Floats:
        """Return a Gaussian approximation of the likelihood under each of the `priors`."""
        self.sensor.effort += priors.shape[1]
        return fit_priors(self.field.lines, self.field.frame, self.beams.points, self.model, priors)

    def compute_statistics(self, pose: Vector) -> MatchStatistics:
        """Return how the scan matches the map from `pose`."""
        return MatchStatistics._make(compute_match_statistics(*self.get_arrays(), pose[:]))
