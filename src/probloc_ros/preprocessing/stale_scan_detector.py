"""Detects a lidar whose driver repeats its last ranges under new stamps."""

from collections import deque
from math import hypot, inf

import numpy as np

from probloc_ros.arrays import Floats
from probloc_ros.geometry.pose import Pose
from probloc_ros.geometry.transform_buffer import is_pose_jump
from probloc_ros.models.cloud import Cloud
from probloc_ros.models.scan import Scan

_MIN_MOTION = 0.02  # m or rad within `_MOTION_WINDOW`. The odometry of a parked robot may drift by less.
_MOTION_WINDOW = 1.0  # s
_MAX_LAG = 0.15  # s by which the lidar's stamps and the odometry's may disagree on when the robot starts or stops
_HISTORY_LENGTH = 5  # consecutive distinct scans from which the lidar's noise is measured
_MIN_ROUGHNESS = 5e-4  # m. In the simulator, 2 mm of noise gives 8e-3, and noiseless driving gives 1e-5.
_CLOUD_STRIDE = 31  # A few hundred of a cloud's points suffice.


class StaleScanDetector:
    """The detector for one lidar. Equal ranges alone prove nothing: a noiseless simulated lidar gives them at rest.

    They prove a fault once the robot has moved, or if the lidar has just shown noise at rest.
    """

    def __init__(self) -> None:
        self.is_stale = False  # whether the latest scan was a repeat although the robot had moved; it may be only a lag
        self._history: deque[tuple[float, Pose, Floats]] = deque(maxlen=_HISTORY_LENGTH)  # stamp, odometry, ranges
        self._last_bytes: bytes | None = None
        self._reference: tuple[float, Pose] | None = None  # a recent repeat, from which motion is measured
        self._motion_stamp = inf  # of the first repeat by which the robot had moved
        self._is_frozen = False

    @property
    def frozen_since(self) -> float | None:
        """The stamp of the last distinct scan, if the lidar is frozen."""
        return self._history[-1][0] if self._is_frozen else None

    def is_frozen(self, reading: Scan | Cloud, odometry: Pose) -> bool:
        """Return whether `reading` is a repeat that cannot be a measurement. This holds until the ranges change."""
        ranges = reading.ranges if isinstance(reading, Scan) else np.abs(reading.points[:, ::_CLOUD_STRIDE]).max(axis=0)
        if (data := ranges.tobytes()) != self._last_bytes:
            self._last_bytes = data
            self._history.append((reading.stamp, odometry, ranges))
            if self._reference or self._is_frozen:
                self._reference = None
                self._motion_stamp = inf
                self._is_frozen = self.is_stale = False
        elif not self._is_frozen and _has_returns(reading, ranges):
            was_noisy = self._reference is None and self._was_noisy_at_rest()
            self._is_frozen = was_noisy or self._has_moved(reading.stamp, odometry)
        return self._is_frozen

    def _has_moved(self, stamp: float, odometry: Pose) -> bool:
        """Return whether the robot moved, other than within `_MAX_LAG` of the last distinct scan or of `stamp`."""
        reference = reference_stamp, reference_odometry = self._reference or (stamp, odometry)
        last_stamp, last_odometry, _ = self._history[-1]
        seconds = abs(stamp - reference_stamp)
        is_within_lag = stamp - last_stamp < _MAX_LAG
        is_ignored = is_within_lag or is_pose_jump(reference_odometry, odometry, seconds)
        self._reference = (stamp, odometry) if is_ignored or seconds > _MOTION_WINDOW else reference
        if not is_ignored and not _is_at_rest(reference_odometry, odometry):
            self._motion_stamp = min(self._motion_stamp, stamp)
        self.is_stale = self._motion_stamp < inf or (is_within_lag and not _is_at_rest(last_odometry, odometry))
        return stamp - self._motion_stamp > _MAX_LAG

    def _was_noisy_at_rest(self) -> bool:
        _, poses, scans = zip(*self._history, strict=True)
        if len(scans) < _HISTORY_LENGTH or not all(_is_at_rest(poses[0], pose) for pose in poses):
            return False
        ray_count = min(map(len, scans))
        return _compute_roughness(np.array([ranges[:ray_count] for ranges in scans], float)) > _MIN_ROUGHNESS


def _has_returns(reading: Scan | Cloud, ranges: Floats) -> bool:
    low, high = (reading.range_min, reading.range_max) if isinstance(reading, Scan) else (0.0, inf)
    return bool(((ranges > low) & (ranges < high)).any())


def _is_at_rest(start: Pose, end: Pose) -> bool:
    x, y, turn = start.between(end)
    return max(hypot(x, y), abs(turn)) < _MIN_MOTION


def _compute_roughness(scans: Floats) -> float:
    """Return the typical fourth difference across rays of the change between scans. Motion changes ranges smoothly."""
    scans = np.where(np.isfinite(scans) & (scans > 0), scans, np.nan)
    differences = np.abs(np.diff(np.diff(scans, axis=0), 4, axis=1))
    differences = differences[np.isfinite(differences)]
    return float(np.quantile(differences, 0.3)) if differences.size else 0.0  # In a small room, half span a corner.
