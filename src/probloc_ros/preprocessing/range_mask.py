"""Masks the rays of a 2D scan that end on the floor or on the robot itself."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from probloc_ros.arrays import Floats
from probloc_ros.geometry.pose import Pose
from probloc_ros.jit import kernel
from probloc_ros.models.scan import Scan
from probloc_ros.preprocessing.self_filter import SelfFilter

_MIN_TILT = 1e-3  # rad below which no ray reaches the floor
_MIN_LIDAR_HEIGHT = 0.05  # m; if the lidar is lower on the base, the base frame is not on the floor
_MIN_FLOOR_DEPTH = 0.1  # m; the floor is then the lowest return, but at least this far below the lidar
_MAX_DROP_FRACTION = 0.75  # A ray that has descended by more of the lidar's height may be on the floor.


class FloorPlane(NamedTuple):
    """The descent per metre along a tilted lidar's x and y axes, and its height on the base."""

    drop_x: float
    drop_y: float
    height: float


def compute_floor_plane(vertical_row: Sequence[float]) -> FloorPlane | None:
    """Return the floor, given the z row of the lidar's matrix in a level frame at the base; None for a level lidar."""
    rise_x, rise_y, _, height = vertical_row
    return FloorPlane(-rise_x, -rise_y, float(height)) if abs(rise_x) + abs(rise_y) > _MIN_TILT else None


def mask_floor(scan: Scan, floor: FloorPlane) -> Scan:
    """Return `scan` with NaN for each ray that may have ended on the floor."""
    ranges = scan.ranges.astype(np.float32)
    directions = _compute_directions(scan.angle_min, scan.angle_increment, len(ranges))
    has_masked = _mask_low_rays(ranges, directions, float(scan.range_max), *floor)
    return _replace_ranges(scan, ranges) if has_masked else scan


def mask_robot(scan: Scan, self_filter: SelfFilter, odometry: Pose) -> Scan:
    """Return `scan` with NaN for each ray that ends on the robot. This also updates `self_filter`."""
    ranges = scan.ranges.astype(np.float32)
    directions = _compute_directions(scan.angle_min, scan.angle_increment, len(ranges))
    has_masked = self_filter.mask_own_rays(ranges, directions, float(scan.range_min), odometry)
    return _replace_ranges(scan, ranges) if has_masked else scan


def _replace_ranges(scan: Scan, ranges: Floats) -> Scan:
    return tuple.__new__(Scan, (scan[0], ranges, *scan[2:]))  # three times as fast as `_replace`


@lru_cache(maxsize=16)
def _compute_directions(angle_min: float, increment: float, count: int) -> Floats:
    with np.errstate(invalid="ignore"):  # The scan preprocessor reports non-finite angles.
        angles = angle_min + increment * np.arange(count)
        return np.array([np.cos(angles), np.sin(angles)], np.float32)


@kernel
def _mask_low_rays(
    ranges: Floats, directions: Floats, range_max: float, drop_x: float, drop_y: float, height: float
) -> bool:
    """Set the rays near the floor to NaN. Returns whether there were any."""
    if height < _MIN_LIDAR_HEIGHT:
        height = _MIN_FLOOR_DEPTH
        for i in range(len(ranges)):
            drop = _compute_drop(ranges[i], drop_x * directions[0, i] + drop_y * directions[1, i], range_max)
            height = drop if drop > height else height
    masked_count = 0
    for i in range(len(ranges)):
        drop = _compute_drop(ranges[i], drop_x * directions[0, i] + drop_y * directions[1, i], range_max)
        is_low = drop > _MAX_DROP_FRACTION * height
        ranges[i] = np.float32(np.nan) if is_low else ranges[i]
        masked_count += is_low
    return masked_count > 0


@kernel
def _compute_drop(reading: float, slope: float, range_max: float) -> float:
    return reading * slope if (reading > 0) & (reading < range_max) else 0.0
