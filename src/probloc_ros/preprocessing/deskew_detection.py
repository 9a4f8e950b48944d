"""Detects clouds that the driver has already deskewed, but that still carry point times.

Velodyne's and Hesai's drivers produce them when `fixed_frame` is set, and so does Autoware's distortion corrector.

Each laser of a spinning lidar has a fixed elevation, so the raw points lie on a few cones about the sensor. Deskewing
moves them off those cones, and applying the sensor's motion in reverse moves them back. The version whose elevations
have the lower entropy is therefore the raw one. A lidar without rings shows no difference, and counts as raw.
"""

from collections import deque
from math import log
from statistics import median

import numpy as np

from probloc_ros.arrays import Floats
from probloc_ros.models.cloud import Cloud

_SAMPLE_SIZE = 1000  # points
_MIN_TRAVEL = 0.01  # m during a sweep, below which the two versions hardly differ
_MIN_ENTROPY_DROP = log(2)  # The rings must become at least twice as thin.
_VOTE_COUNT = 5  # tests whose median decides
_TEST_INTERVAL = 50  # clouds between tests, after the first `_VOTE_COUNT`
_MIN_SPACING = 1e-7  # between sorted elevations; the resolution of float32


class DeskewDetector:
    """Decides for one sensor whether its clouds are already deskewed."""

    def __init__(self) -> None:
        self.is_deskewed = False
        self._entropy_drops: deque[float] = deque(maxlen=_VOTE_COUNT)
        self._moving_cloud_count = 0

    def update(self, cloud: Cloud, mount_matrix: Floats, path_matrices: Floats) -> None:
        """Test `cloud` if a test is due.

        The sensor's 3 x 4 pose is `mount_matrix` at the stamp and `path_matrices` at the sweep's start, middle and end.
        """
        travel = path_matrices[2, :, 3] - path_matrices[0, :, 3]
        if cloud.times is None or travel @ travel < _MIN_TRAVEL**2:
            return
        self._moving_cloud_count += 1
        if self._moving_cloud_count > _VOTE_COUNT and self._moving_cloud_count % _TEST_INTERVAL:
            return
        step = (len(cloud.times) // _SAMPLE_SIZE) | 1
        points, times = cloud.points[:, ::step].astype(np.float64), cloud.times[::step]
        is_valid = np.isfinite(points).all(axis=0) & points.any(axis=0)
        start, end = cloud.get_time_span()
        if is_valid.sum() < _SAMPLE_SIZE // 10 or end <= start:
            return
        points = points[:, is_valid]
        skewed_points = _skew_points(
            points, 2 * (times[is_valid] - start) / (end - start) - 1, mount_matrix, path_matrices
        )
        self._entropy_drops.append(_estimate_elevation_entropy(points) - _estimate_elevation_entropy(skewed_points))
        self.is_deskewed = median(self._entropy_drops) > _MIN_ENTROPY_DROP


def _skew_points(points: Floats, phases: Floats, mount_matrix: Floats, path_matrices: Floats) -> Floats:
    """Move points (3, n) from the sensor's frame at the stamp to its frame at each phase of the sweep, -1 to 1."""
    weights = np.array([phases * (phases - 1) / 2, 1 - phases**2, phases * (phases + 1) / 2])  # Lagrange's basis
    poses = np.einsum("kn,kij->ijn", weights, path_matrices)
    offsets = mount_matrix[:, :3] @ points + mount_matrix[:, 3:] - poses[:, 3]
    skewed_points: Floats = np.einsum("ijn,in->jn", poses[:, :3], offsets)
    return skewed_points


def _estimate_elevation_entropy(points: Floats) -> float:
    """Return the differential entropy of the elevations up to a constant, by Vasicek's spacing estimator."""
    elevations = np.sort(np.arctan2(points[2], np.hypot(points[0], points[1])))
    return float(np.log(np.diff(elevations) + _MIN_SPACING).mean())
