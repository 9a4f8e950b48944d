"""Simulated absolute measurements: fiducial tags give the full pose, and radio ranging gives the position."""

from collections import deque
from math import ceil, cos, sin, tau

import numpy as np

from probloc_ros.arrays import Floats
from probloc_ros.geometry.pose import Pose, wrap
from probloc_ros.models.measurement import UNOBSERVED_VARIANCE, PoseMeasurement
from probloc_ros.settings.simulator import SimulatorSettings

_PERIOD = 0.5  # s between the measurements of each source
_TAG_SIGMAS = np.array([0.05, 0.05, 0.03])  # m, m and rad
_OUTLIER_DISTANCES = 2.0, 6.0  # m


class PoseSensors:
    """Tags are detected within `tag_range`, in any direction and through walls."""

    def __init__(self, settings: SimulatorSettings, rng: np.random.Generator) -> None:
        self._settings = settings
        self._rng = rng
        self._tags = np.reshape(settings.tags, (-1, 2))
        self._scans_per_period = ceil(_PERIOD * settings.scan_rate)
        self._in_transit: deque[PoseMeasurement] = deque()

    def measure_poses(self, scan_index: int, stamp: float, truth: Pose) -> tuple[PoseMeasurement, ...]:
        """Take the measurements that are due at this scan. Return those that arrive, after `measurement_delay`."""
        settings, in_transit = self._settings, self._in_transit
        if scan_index % self._scans_per_period == 0:
            offsets = self._tags - truth[:2]
            for index in np.flatnonzero(np.hypot(*offsets.T) <= settings.tag_range):
                confusions = np.delete(self._tags, index, axis=0) - self._tags[index]
                pose = self._sample_pose(truth, _TAG_SIGMAS, confusions)
                in_transit.append(PoseMeasurement(stamp, pose, np.diag(_TAG_SIGMAS**2), "tags"))
            if sigma := settings.radio_sigma:
                pose = self._sample_pose(truth, np.array([sigma, sigma, 0.0]), np.empty((0, 2)))._replace(yaw=0.0)
                covariance = np.diag([sigma**2, sigma**2, UNOBSERVED_VARIANCE])
                in_transit.append(PoseMeasurement(stamp, pose, covariance, "radio"))
        count = sum(each.stamp + settings.measurement_delay <= stamp + 1e-6 for each in in_transit)
        return tuple(in_transit.popleft() for _ in range(count))

    def _sample_pose(self, truth: Pose, sigmas: Floats, confusions: Floats) -> Pose:
        """Add noise. An outlier is displaced by one of `confusions` (n, 2), as by a misread tag, or else at random."""
        rng = self._rng
        pose = rng.normal(truth, sigmas)
        if rng.random() < self._settings.measurement_outliers:
            distance, angle = rng.uniform(*_OUTLIER_DISTANCES), rng.uniform(0, tau)
            pose[:2] += rng.choice(confusions) if len(confusions) else (distance * cos(angle), distance * sin(angle))
        x, y, yaw = pose.tolist()
        return Pose(x, y, wrap(yaw))
