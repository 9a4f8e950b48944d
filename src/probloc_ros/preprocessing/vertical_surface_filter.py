"""Kernels that select the points of a cloud that lie on vertical surfaces.

A point is on a vertical surface if its polar bin also contains a higher and a lower point, each by a margin. This
rejects floors, ceilings, ramps and table tops at any height or slope. No floor is visible above the sensor, so there a
point only has to be well below the ceiling, which keeps the strip of a wall that is visible above a crowd.

A point above `WALL_BAND` may be on a tree's crown or a lintel, which 2D maps lack. It is rejected unless something
near the sensor, such as a crowd, hides the band beneath it.

Points are float32 (4, n): x and y from the sensor along the base's axes, height above the base's origin, and time.
"""

from math import pi, sqrt, tau

import numpy as np

from probloc_ros.arrays import Bools, Floats, Ints
from probloc_ros.jit import kernel
from probloc_ros.maps.grid import WALL_BAND

MAX_RANGE = 100.0  # m
_F = np.float32
_SECTOR_COUNT = 180  # A bin is one ring of one sector.
_RING_COUNT = 200  # A ring is 0.1 m deep at 1 m, and its depth grows with the square root of the range.
_HEIGHT_MARGIN = 0.05  # m; more than noise and slope cause within one bin
_HEIGHT_MARGIN_PER_METRE = 0.015  # of range
_MAX_FLOOR_RANGE = 10.0  # m; farther off, the ground may be at another height
_MIN_HEADROOM = 0.5  # m above a high sensor that count as in the band, since the map may have been made with it
_MIN_VISIBLE_STRIP = 0.3  # m; a thinner strip of the band may have no ring on it
_MAX_OCCLUDER_RANGE = 3.0  # m; farther off, people hide few bearings
_OTHER_POINT_STRIDE = 13  # points
_MAX_PLANAR_THICKNESS = 0.3  # m


@kernel
def transform_points(
    points: Floats, is_on_robot: Bools, times: Floats, path: Floats, span: tuple[float, float]
) -> Floats:
    """Transform and deskew points from the sensor's frame. Invalid points and those on the robot become NaN.

    `path` is the sensor's 3 x 4 pose at the start, middle and end of `span`, and is interpolated quadratically.
    """
    result = np.empty((4, len(times)), np.float32)
    x, y, z = points[0], points[1], points[2]
    middle = _F((span[0] + span[1]) / 2)
    time_scale = _F(2 / (span[1] - span[0]) if span[1] > span[0] else 0)
    for axis in range(3):
        start_row, middle_row, end_row = (
            _to_float32_row(path[0, axis]),
            _to_float32_row(path[1, axis]),
            _to_float32_row(path[2, axis]),
        )
        row = result[axis]
        for i in range(len(times)):
            a = start_row[0] * x[i] + start_row[1] * y[i] + start_row[2] * z[i] + start_row[3]
            b = middle_row[0] * x[i] + middle_row[1] * y[i] + middle_row[2] * z[i] + middle_row[3]
            c = end_row[0] * x[i] + end_row[1] * y[i] + end_row[2] * z[i] + end_row[3]
            t = (times[i] - middle) * time_scale
            coordinate = b + _F(0.5) * t * (c - a + t * (a + c - b - b))
            is_return = (abs(x[i]) + abs(y[i]) + abs(z[i]) > 0) & ~is_on_robot[i]
            row[i] = coordinate if is_return else _F(np.nan)
    for i in range(len(times)):
        result[3, i] = times[i]
    return result


@kernel
def _to_float32_row(numbers: Floats) -> tuple[np.float32, np.float32, np.float32, np.float32]:
    return _F(numbers[0]), _F(numbers[1]), _F(numbers[2]), _F(numbers[3])


@kernel
def is_planar(points: Floats) -> bool:
    """Return whether a cloud (3, n) is so thin along its own z that it must come from 2D lidars."""
    min_z = np.inf
    max_z = -np.inf
    for i in range(points.shape[1]):
        if 0 < abs(points[0, i]) < np.inf:
            min_z = min(min_z, points[2, i])
            max_z = max(max_z, points[2, i])
            if max_z - min_z > _MAX_PLANAR_THICKNESS:
                return False
    return True


@kernel
def convert_to_polar(points: Floats, count: int) -> Floats:
    """Return the first `count` points' ranges, 0 if out of range, and their bearings in turns from the rear."""
    result = np.empty((2, count), np.float32)
    xs = points[0]
    ys = points[1]
    ranges = result[0]
    turns = result[1]
    for i in range(count):
        x, y = xs[i], ys[i]
        length = np.sqrt(x * x + y * y)
        ratio = (abs(y) - abs(x)) / (abs(y) + abs(x))  # the tangent of the angle from the diagonal
        s = ratio * ratio
        # Abramowitz and Stegun 4.4.47: the arctangent to 1e-5, in a form that vectorises.
        series = _F(0.999866) + s * (_F(-0.3302995) + s * (_F(0.180141) + s * (_F(-0.085133) + s * _F(0.0208351))))
        angle = _F(pi / 4) + ratio * series
        angle = _F(pi) - angle if x < 0 else angle
        turn = _F(0.5) + _F(1 / tau) * (-angle if y < 0 else angle)
        is_in_range = (length > _F(1e-3)) & (length < _F(MAX_RANGE - 0.01))
        ranges[i] = length if is_in_range else _F(0)
        turns[i] = min(max(turn, _F(0)), _F(0.999999)) if is_in_range else _F(0)
    return result


@kernel
def select_vertical_points(
    points: Floats, polar_points: Floats, sensor_height: float, max_height: float, keep_all: bool
) -> tuple[int, Floats]:
    """Move the points on vertical surfaces to the front. Return their number, and a sample of the other points."""
    ranges = polar_points[0]
    turns = polar_points[1]
    heights = points[2]
    bins = np.empty(len(ranges), np.uint32)
    for i in range(len(ranges)):
        ring = np.int32(np.sqrt(ranges[i]) * _F(_RING_COUNT / sqrt(MAX_RANGE)))
        bins[i] = np.int32(turns[i] * _F(_SECTOR_COUNT)) * _RING_COUNT + ring
    min_z = np.full(_SECTOR_COUNT * _RING_COUNT, np.inf, np.float32)
    max_z = np.full(_SECTOR_COUNT * _RING_COUNT, -np.inf, np.float32)
    for i in range(len(ranges)):
        min_z[bins[i]] = min(min_z[bins[i]], heights[i])
        max_z[bins[i]] = max(max_z[bins[i]], heights[i])
    floor_height = _estimate_floor_height(bins, ranges, min_z, max_z, sensor_height)
    band_top = _F(max(floor_height + WALL_BAND[1], sensor_height + _MIN_HEADROOM))
    visible_ranges = _compute_visible_ranges(polar_points, heights, _F(sensor_height), band_top)
    other_points = np.empty((4, len(ranges) // _OTHER_POINT_STRIDE + 1), np.float32)
    count = np.uint64(0)
    other_count = 0
    for i in range(len(ranges)):
        z = heights[i]
        margin = _F(_HEIGHT_MARGIN) + _F(_HEIGHT_MARGIN_PER_METRE) * ranges[i]
        is_between = (z > min_z[bins[i]] + margin) & (z < max_z[bins[i]] - margin)
        ceiling = max(max_z[bins[i]], max_z[max(bins[i], 2) - 1], max_z[max(bins[i], 2) - 2])
        is_between |= (z > sensor_height + 4 * margin) & (z < ceiling - 2 * margin)
        if i % _OTHER_POINT_STRIDE == 0 and ranges[i] > 0 and not is_between:
            for row in range(4):
                other_points[row, other_count] = points[row, i]
            other_count += 1
        for row in range(4):
            points[row, count] = points[row, i]
        is_above_band = (z > band_top) & (ranges[i] < visible_ranges[np.uint32(turns[i] * _F(_SECTOR_COUNT))])
        count += np.uint64((is_between & ~is_above_band | keep_all) & (z < max_height) & (ranges[i] > 0))
    return int(count), other_points[:, :other_count].copy()


@kernel
def _estimate_floor_height(bins: Ints, ranges: Floats, min_z: Floats, max_z: Floats, sensor_height: float) -> float:
    """Return the mean height of the flat bins below the sensor; without any, that of the base's origin."""
    height_sum = 0.0
    count = 0
    for i in range(0, len(bins), _OTHER_POINT_STRIDE):
        low, high = min_z[bins[i]], max_z[bins[i]]
        if 0 < ranges[i] < _MAX_FLOOR_RANGE and high < sensor_height and high - low < _HEIGHT_MARGIN:
            height_sum += low
            count += 1
    return height_sum / max(count, 1)


@kernel
def _compute_visible_ranges(
    polar_points: Floats, heights: Floats, sensor_height: np.float32, band_top: np.float32
) -> Floats:
    """Return, for each sector, the range up to which the top of the band is visible over the near points."""
    ranges = polar_points[0]
    turns = polar_points[1]
    slopes = np.full(_SECTOR_COUNT, 1e-6, np.float32)
    for i in range(len(ranges)):
        sector = np.uint32(turns[i] * _F(_SECTOR_COUNT))
        is_occluder = (ranges[i] > 0) & (ranges[i] < _F(_MAX_OCCLUDER_RANGE)) & (heights[i] < band_top)
        if is_occluder & (heights[i] - sensor_height > slopes[sector] * ranges[i]):  # rarely true
            slopes[sector] = (heights[i] - sensor_height) / ranges[i]
    return (band_top - _F(_MIN_VISIBLE_STRIP) - sensor_height) / slopes
