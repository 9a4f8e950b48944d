"""Projects the vertical surfaces of a cloud to a 2D scan."""

from collections import deque
from collections.abc import Sequence
from math import inf, sqrt, tau

import numpy as np

from probloc_ros.arrays import Floats
from probloc_ros.geometry.pose import Pose
from probloc_ros.geometry.se3 import IDENTITY, Rigid, to_matrix
from probloc_ros.models import rays
from probloc_ros.models.cloud import Cloud
from probloc_ros.models.scan import Mount, Observation, Scan
from probloc_ros.preprocessing import vertical_surface_filter as surface_filter
from probloc_ros.preprocessing.deskew_detection import DeskewDetector
from probloc_ros.preprocessing.self_filter import SelfFilter
from probloc_ros.preprocessing.tilt_estimation import correct_tilt

_MAX_HEIGHT_ABOVE_SENSOR = 2.5  # m; higher points are trusses and tree tops
_RESIDUAL_TILT_SIGMA = 0.007  # rad after correction, measured in crowds and with noisy lidars
_PERSISTENCE_LAGS = (0.5, 1.0)  # s; a static surface is also in the clouds this much earlier
_RELIABLE_RANGE_FRACTION = 0.95  # of the sensor's maximum range
_RANGE_TOLERANCE = 0.01  # relative difference within which two ranges are equal
_HISTORY_LENGTH = 128  # clouds


class Flattener:
    """Projects the clouds of one sensor to scans. `tilt` is the last cloud's tilt beyond that of the given mount."""

    def __init__(self) -> None:
        self.tilt: Floats = np.zeros(2)  # m along the base's x and y, per metre of height
        self._self_filter = SelfFilter()
        self._deskew_detector = DeskewDetector()
        self._history: deque[tuple[float, Pose, Floats]] = deque(maxlen=_HISTORY_LENGTH)  # stamp, pose, nearest ranges
        self._first_stamp = 0.0
        self._longest_range = 0.0, Pose()  # with the sensor pose at which it was measured
        self._range_limit = inf

    def observation(self, cloud: Cloud, odometry: Pose, mount: Rigid, path: Sequence[Rigid] = ()) -> Observation:
        """Return the cloud as a scan. `mount` is the sensor's pose at the stamp, in a level frame at the base.

        `path` is the sensor's pose in that frame at the start, middle and end of the sweep; empty if it is at rest.
        """
        cloud = cloud.thinned()
        points = self._transform_to_level_frame(cloud, odometry, mount, path)
        is_planar = surface_filter.is_planar(cloud.points)
        polar_points = surface_filter.convert_to_polar(points, points.shape[1])
        sensor_height = float(mount[2])
        max_ranges = rays.compute_max_ranges(polar_points)
        count, other_points = surface_filter.select_vertical_points(
            points, polar_points, sensor_height, sensor_height + _MAX_HEIGHT_ABOVE_SENSOR, is_planar
        )
        self.tilt = np.zeros(2) if is_planar else correct_tilt(points, count, other_points, sensor_height)[:2]
        surfaces, angle_min = rays.find_surfaces(surface_filter.convert_to_polar(points, count))
        sensor_pose = odometry.compose(Pose(mount[0], mount[1]))
        earlier_ranges, motions = self._get_earlier_surfaces(cloud.stamp, sensor_pose)
        # At the start, near surfaces are admitted gradually. A sudden change of the scan would look like a kidnap.
        admitted_fraction = (cloud.stamp - self._first_stamp) / _PERSISTENCE_LAGS[-1] - 1
        ranges, overhead = rays.select_ranges(surfaces, max_ranges, earlier_ranges, motions, admitted_fraction)
        self._update_range_limit(float(max_ranges.max()), sensor_pose)
        rays.drop_far_ranges(ranges, _RELIABLE_RANGE_FRACTION * self._range_limit)
        self._history.append((cloud.stamp, sensor_pose, surfaces[0]))
        heights = points[2, : 0 if is_planar else count : 16]
        scan = Scan(
            cloud.stamp,
            ranges,
            angle_min,
            tau / rays.RAYS,
            range_max=surface_filter.MAX_RANGE,
            frame=cloud.frame,
            overhead=overhead,
            shared_error=_RESIDUAL_TILT_SIGMA * sqrt(float(heights @ heights) / max(len(heights), 1)),
        )
        return Observation(scan, odometry, Mount(mount[0], mount[1]))

    def _transform_to_level_frame(self, cloud: Cloud, odometry: Pose, mount: Rigid, path: Sequence[Rigid]) -> Floats:
        """Return the deskewed points (4, n), with NaN for those on the robot."""
        is_on_robot = self._self_filter.find_own_points(cloud.points, odometry)
        times = np.zeros(len(is_on_robot), np.float32) if cloud.times is None else cloud.times
        matrices = np.array([to_matrix(rigid) for rigid in (mount, *(path or [mount] * 3))], np.float64)
        matrices[:, :2, 3] -= mount[:2]
        self._deskew_detector.update(cloud, matrices[0], matrices[1:])
        if self._deskew_detector.is_deskewed:
            matrices[1:] = matrices[0]
        return surface_filter.transform_points(cloud.points, is_on_robot, times, matrices[1:], cloud.get_time_span())

    def _update_range_limit(self, max_range: float, sensor_pose: Pose) -> None:
        """Estimate the sensor's maximum range. Unlike the range of a wall, it is the same from every position."""
        longest, pose = self._longest_range
        if max_range > longest * (1 + _RANGE_TOLERANCE):
            self._longest_range = max_range, sensor_pose
            self._range_limit = inf
        elif max_range > longest * (1 - _RANGE_TOLERANCE):
            has_moved = not pose.is_within(sensor_pose, (10 * _RANGE_TOLERANCE * longest, inf))
            self._range_limit = longest if has_moved else self._range_limit

    def _get_earlier_surfaces(self, stamp: float, sensor_pose: Pose) -> tuple[Floats, Floats]:
        """Return the nearest surfaces at each persistence lag, and the sensor's motion since then."""
        if self._history and stamp < self._history[-1][0] - _PERSISTENCE_LAGS[-1]:  # The clock jumped back.
            self._history.clear()
        if not self._history:
            self._first_stamp = stamp
        surfaces = []
        motions = []
        for lag in _PERSISTENCE_LAGS:
            for earlier_stamp, earlier_pose, ranges in reversed(self._history):
                if earlier_stamp <= stamp - lag:
                    surfaces.append(ranges)
                    motions.append(earlier_pose.between(sensor_pose))
                    break
        return np.array(surfaces, np.float32).reshape(-1, rays.RAYS), np.array(motions, np.float64).reshape(-1, 3)


def warm_up_clouds() -> None:
    """Compile the kernels for clouds, or load them from the cache, before the first cloud needs them."""
    Flattener().observation(Cloud(0.0, np.tri(3).T + np.eye(3)), Pose(), IDENTITY)
