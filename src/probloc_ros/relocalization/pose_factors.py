"""Absolute pose measurements as likelihood factors at a keyframe.

A measurement is an outlier with probability e. Outliers fall on perceptual aliases, as a misread marker does, so with K
hypotheses a pose at Mahalanobis distance d has the likelihood 1 + K (1 - e) / e exp(-d^2 / 2), relative to one that the
measurement contradicts. One measurement can therefore give a hypothesis a probability of at most about 1 - e.
A source repeats its errors while the robot stays where it is, so a measurement that agrees with an earlier one from
there is no further evidence.
"""

from bisect import bisect_left
from collections import deque
from collections.abc import Iterator, Sequence
from math import hypot, log, pi, sqrt
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from probloc_ros.arrays import Floats
from probloc_ros.geometry.pose import Pose, wrap
from probloc_ros.geometry.se2 import between, compose, compose_batch, is_step_within, subtract_poses
from probloc_ros.geometry.symmetric import Vector, as_matrix
from probloc_ros.models.measurement import UNOBSERVED_VARIANCE, MeasurementStatistics, PoseMeasurement
from probloc_ros.registration.tracker import Registration

_GATE = 16.3  # squared Mahalanobis distance within which a pose agrees with a measurement: chi-squared at 99.9 %
_HISTORY_LENGTH = 1000  # scans for which the odometry is kept; an older measurement is dropped
_MAX_PENDING_COUNT = 1000
_CORRELATION_STEP = 0.25, 0.3  # m and rad of motion after which a source's errors are new
_MAX_DISTINCT_COUNT = 32  # measurements of one source at one pose that later ones are compared with
_MIN_SIGMAS = np.array([0.05, 0.05, 0.02])  # m, m and rad
_DRIFT = np.array([0.03, 0.03, 0.01])  # m and rad of odometry error per m since the measurement


class PoseFactor(NamedTuple):
    """A measurement, relative to the keyframe at which it is applied."""

    measurement: PoseMeasurement
    offset: Vector  # from that keyframe to the base at the measurement's stamp
    precision: Floats  # 3 x 3, with zeros for unobserved components
    log_peak: float  # log(K (1 - e) / e)
    log_floor: float = 0.0  # of a pose that contradicts the measurement
    is_repeated: bool = False

    def compute_residuals(self, poses: Floats) -> Floats:
        """Return measured minus predicted (3, n), for the `poses` (3, n) at the keyframe."""
        residuals: Floats = np.array(self.measurement.pose)[:, None] - compose_batch(
            np.ascontiguousarray(poses), self.offset
        )
        residuals[2] = wrap(residuals[2])
        return residuals

    def compute_squared_distances(self, poses: Floats) -> Floats:
        """Return the squared Mahalanobis distance of each of the `poses` from the measurement."""
        residuals = self.compute_residuals(poses)
        distances: Floats = (residuals * (self.precision @ residuals)).sum(axis=0)
        return distances

    def compute_log_likelihoods(self, poses: Floats) -> Floats:
        """Return the log likelihood of each of the `poses`, which is `log_floor` far from the measurement."""
        return np.logaddexp(self.log_floor, self.log_peak - self.compute_squared_distances(poses) / 2)

    def is_explained_by(self, gaussians: Floats) -> bool:
        """Return whether the mean of any of the `gaussians` agrees with the measurement."""
        return bool((self.compute_squared_distances(gaussians[:, :3].T) < _GATE).any())


def build_prior_factor(pose: Pose, covariance: Floats, wrong_prior: float, area: float, max_ratio: float) -> PoseFactor:
    """Return the density of a wide initial pose, relative to the uniform density on `area` m^2 of free space."""
    volume = 2 * pi * sqrt(np.linalg.det(covariance[:2, :2])) * min(sqrt(2 * pi * covariance[2, 2]), 2 * pi)
    log_peak = log(min(max(2 * pi * area / volume, 1.0), max_ratio))
    measurement = PoseMeasurement(0.0, pose, covariance)
    return PoseFactor(measurement, (0.0, 0.0, 0.0), _compute_precision(covariance), log_peak, log(wrong_prior))


class MeasurementQueue:
    """Holds measurements, in any order, until the scans have reached their stamps."""

    def __init__(self, outlier_prior: float) -> None:
        self._outlier_prior = outlier_prior
        self._pending: deque[PoseMeasurement] = deque(maxlen=_MAX_PENDING_COUNT)
        self._due: deque[tuple[PoseMeasurement, Vector]] = deque(maxlen=_MAX_PENDING_COUNT)  # with the odometry's pose
        self._history: deque[tuple[float, Vector]] = deque(maxlen=_HISTORY_LENGTH)
        self._counted: dict[str, tuple[Vector, deque[Pose]]] = {}  # by source: since which pose, and what
        self.statistics: dict[str, MeasurementStatistics] = {}

    def add_measurement(self, measurement: PoseMeasurement) -> None:
        """Queue `measurement`."""
        self._pending.append(measurement)

    def clear_history(self) -> None:
        """Forget the odometry, because it does not connect earlier measurements with the present pose."""
        self._history.clear()
        self._due.clear()
        self.reset_repetitions()

    def reset_repetitions(self) -> None:
        """Let each source's next measurement count, because the belief no longer holds its earlier ones."""
        self._counted.clear()

    def advance(self, stamp: float, pose: Vector, is_discontinuous: bool) -> bool:
        """Record a scan's lidar odometry `pose`, and return whether a measurement is due."""
        history = self._history
        if is_discontinuous:
            self.clear_history()
        if not history or stamp > history[-1][0]:  # Another lidar's scan may be slightly older.
            history.append((stamp, pose))
        if self._pending:
            oldest, newest = history[0][0], history[-1][0]
            self._due += [
                (each, self._interpolate(each.stamp)) for each in self._pending if oldest <= each.stamp <= newest
            ]
            self._pending = deque((each for each in self._pending if each.stamp > newest), _MAX_PENDING_COUNT)
        return bool(self._due)

    def take_factors(self, keyframe_pose: Vector, hypothesis_count: int) -> list[PoseFactor]:
        """Return the due measurements, widened by the odometry's drift and by the particles' resolution."""
        factors = []
        while self._due:
            measurement, pose = self._due.popleft()
            offset = between(keyframe_pose, pose)
            sigmas = _MIN_SIGMAS + _DRIFT * hypot(offset[0], offset[1])
            log_peak = log(max(hypothesis_count, 1) * (1 / self._outlier_prior - 1))
            precision = _compute_precision(measurement.covariance + np.diag(sigmas**2))
            is_repeated = self._record_measurement(measurement, pose, precision)
            factors.append(PoseFactor(measurement, offset, precision, log_peak, 0.0, is_repeated))
        return factors

    def check_factors(self, factors: Sequence[PoseFactor], confirmed: Registration) -> Iterator[tuple[Floats, Floats]]:
        """Update `statistics`, and yield the residual and precision of each new factor that agrees with `confirmed`."""
        for factor in factors:
            residual, precision = (
                factor.compute_residuals(np.array(confirmed.pose).reshape(3, 1))[:, 0],
                factor.precision,
            )
            # The innovation's precision (R + P)^-1, in a form that allows unobserved components.
            innovation_precision = np.linalg.solve(np.eye(3) + precision @ as_matrix(confirmed.covariance), precision)
            is_rejected = bool(residual @ innovation_precision @ residual > _GATE)
            checked, rejected, consecutive = self.statistics.get(factor.measurement.source, MeasurementStatistics())
            counts = checked + 1, rejected + is_rejected, (consecutive + 1) * is_rejected
            self.statistics[factor.measurement.source] = MeasurementStatistics(*counts)
            if not (is_rejected or factor.is_repeated):
                yield residual, precision

    def _record_measurement(self, measurement: PoseMeasurement, pose: Vector, precision: Floats) -> bool:
        """Return whether `measurement`, at the lidar odometry `pose`, repeats an earlier one from about there."""
        origin, earlier = self._counted.get(measurement.source, (pose, None))
        if earlier is None or not is_step_within(between(origin, pose), _CORRELATION_STEP):
            _, earlier = self._counted[measurement.source] = pose, deque(maxlen=_MAX_DISTINCT_COUNT)
        differences = (np.array(subtract_poses(measurement.pose[:], each[:])) for each in earlier)
        is_repeated = any(difference @ precision @ difference < 2 * _GATE for difference in differences)
        if not is_repeated:
            earlier.append(measurement.pose)
        return is_repeated

    def _interpolate(self, stamp: float) -> Vector:
        index = bisect_left(self._history, stamp, key=itemgetter(0))
        (start_stamp, start), (end_stamp, end) = self._history[max(index - 1, 0)], self._history[index]
        fraction = (stamp - start_stamp) / (end_stamp - start_stamp) if end_stamp > start_stamp else 1.0
        x, y, turn = between(start, end)
        return compose(start, (fraction * x, fraction * y, fraction * turn))


def _compute_precision(covariance: Floats) -> Floats:
    """Return the inverse of `covariance`, with zeros for the unobserved components."""
    observed = np.flatnonzero(covariance.diagonal() < UNOBSERVED_VARIANCE)
    precision = np.zeros((3, 3))
    precision[np.ix_(observed, observed)] = np.linalg.inv(covariance[np.ix_(observed, observed)])
    return precision
