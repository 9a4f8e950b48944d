"""Detects the robot's own body and load: points that stay fixed in the sensor frame while the robot turns and travels.

Neither motion suffices alone. A corridor's walls stay fixed during travel, and everything does while the wheels spin.
"""

from collections import deque
from math import hypot, inf, remainder, tau

import numpy as np

from probloc_ros.arrays import Bools, Floats, Ints
from probloc_ros.geometry.pose import Pose
from probloc_ros.jit import kernel

_VOXEL_SIZE = 0.06  # m
_GRID_SIZE = 64  # voxels along each axis, with the sensor at the centre
_KEYFRAME_TURN = 0.3  # rad between the scans that update the grid
_KEYFRAME_DISTANCE = 0.5  # m between them
_MIN_TURN = 1.0  # rad over which a voxel must be occupied in every keyframe
_MIN_DISTANCE = 1.0  # m, likewise
_KEYFRAME_CAPACITY = 64


class SelfFilter:
    """The filter for one sensor. A load that is removed is forgotten at the next keyframe."""

    def __init__(self) -> None:
        self.has_own_points = False  # whether the last points included any on the robot
        self._runs = np.zeros((_GRID_SIZE**3, 2), np.int32)  # each voxel's latest occupied run: first and last keyframe
        self._keyframes: deque[tuple[int, float, float, float]] = deque(maxlen=_KEYFRAME_CAPACITY)  # id and pose
        self._latest_keyframe = inf, inf, 0.0
        self._keyframe_id = 1  # of the latest keyframe
        self._reference_id = 0  # the latest keyframe since which the robot has both turned and travelled enough

    def is_keyframe_due(self, odometry: Pose) -> bool:
        """Return whether the robot has moved enough since the last keyframe."""
        x, y, yaw = self._latest_keyframe
        return (
            hypot(odometry[0] - x, odometry[1] - y) > _KEYFRAME_DISTANCE
            or abs(remainder(odometry[2] - yaw, tau)) > _KEYFRAME_TURN
        )

    def find_own_points(self, points: Floats, odometry: Pose) -> Bools:
        """Return which `points`, float32 (3, n) in the sensor frame, lie on the robot."""
        mask = np.zeros(points.shape[1], np.bool_)
        if is_keyframe := self.is_keyframe_due(odometry):
            self._add_keyframe(odometry)
        if is_keyframe or self.has_own_points:
            ids = self._keyframe_id, self._reference_id
            self.has_own_points = _classify_points(points, mask, self._runs, *ids, is_keyframe)
        return mask

    def mask_own_rays(self, ranges: Floats, directions: Floats, range_min: float, odometry: Pose) -> bool:
        """Set the float32 `ranges` that end on the robot to NaN, in place. Return whether there were any."""
        if is_keyframe := self.is_keyframe_due(odometry):
            self._add_keyframe(odometry)
        self.has_own_points = _mask_rays(
            ranges, directions, range_min, self._runs, self._keyframe_id, self._reference_id, is_keyframe
        )
        return self.has_own_points

    def _add_keyframe(self, odometry: Pose) -> None:
        new_x, new_y, new_yaw = odometry
        for keyframe_id, x, y, yaw in reversed(self._keyframes):
            if keyframe_id <= self._reference_id:
                break
            if abs(remainder(new_yaw - yaw, tau)) > _MIN_TURN and hypot(new_x - x, new_y - y) > _MIN_DISTANCE:
                self._reference_id = keyframe_id
                break
        self._keyframe_id += 1
        self._latest_keyframe = new_x, new_y, new_yaw  # A plain tuple unpacks faster than a named one.
        self._keyframes.append((self._keyframe_id, new_x, new_y, new_yaw))


@kernel
def _classify_points(
    points: Floats, mask: Bools, runs: Ints, keyframe_id: int, reference_id: int, is_keyframe: bool
) -> bool:
    """Mark the own points in `mask`, and return whether there are any."""
    has_own_points = False
    marked_count = 8 if is_keyframe else 0
    for i in range(len(mask)):
        x, y, z = points[0, i] / _VOXEL_SIZE, points[1, i] / _VOXEL_SIZE, points[2, i] / _VOXEL_SIZE
        if _is_in_grid(x, y, z) and _classify_voxel(x, y, z, runs, keyframe_id, reference_id, marked_count):
            mask[i] = has_own_points = True
    return has_own_points


@kernel
def _mask_rays(
    ranges: Floats,
    directions: Floats,
    range_min: float,
    runs: Ints,
    keyframe_id: int,
    reference_id: int,
    is_keyframe: bool,
) -> bool:
    """A reading below `range_min` is an error code, and occupies no voxel."""
    has_own_points = False
    marked_count = 4 if is_keyframe else 0  # A plane through the centres of one layer needs no other layer.
    for i in range(len(ranges)):
        if not range_min <= ranges[i] < _GRID_SIZE * _VOXEL_SIZE:
            continue
        x, y = ranges[i] * directions[0, i] / _VOXEL_SIZE, ranges[i] * directions[1, i] / _VOXEL_SIZE
        if _is_in_grid(x, y, 0.0) and _classify_voxel(x, y, 0.5, runs, keyframe_id, reference_id, marked_count):
            ranges[i] = np.nan
            has_own_points = True
    return has_own_points


@kernel
def _is_in_grid(x: float, y: float, z: float) -> bool:
    """The coordinates are in voxels. The sensor's own position is a driver's code for no return."""
    limit = _GRID_SIZE // 2 - 1
    return (abs(x) < limit) & (abs(y) < limit) & (abs(z) < limit) & (abs(x) + abs(y) + abs(z) > 0)


@kernel
def _classify_voxel(
    x: float, y: float, z: float, runs: Ints, keyframe_id: int, reference_id: int, marked_count: int
) -> bool:
    """Mark the point's `marked_count` nearest voxels as occupied. Return whether the point is on the robot."""
    corner = _compute_voxel_index(x - 0.5, y - 0.5, z - 0.5)
    for k in range(marked_count):
        voxel = np.uint64(corner + (k & 1) + (k >> 1 & 1) * _GRID_SIZE + (k >> 2) * _GRID_SIZE**2)
        if runs[voxel, 1] < keyframe_id - 1:
            runs[voxel, 0] = keyframe_id
        runs[voxel, 1] = keyframe_id
    voxel = np.uint64(_compute_voxel_index(x, y, z))
    return bool((runs[voxel, 1] == keyframe_id) & (runs[voxel, 0] <= reference_id))


@kernel
def _compute_voxel_index(x: float, y: float, z: float) -> int:
    half = _GRID_SIZE // 2
    return (int(z + half) * _GRID_SIZE + int(y + half)) * _GRID_SIZE + int(x + half)
