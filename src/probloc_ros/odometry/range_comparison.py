"""Compares a scan's ranges with an earlier scan's, after a step between the two. This needs no map."""

from math import sqrt

import numpy as np
from numpy import float32 as f32

from probloc_ros.arrays import Floats
from probloc_ros.geometry.se2 import compute_cos_sin
from probloc_ros.geometry.symmetric import Vector
from probloc_ros.jit import kernel, outlined_kernel

SECTOR_COUNT = 120
_TOLERANCE, _TOLERANCE_PER_METER = 0.15, 0.05  # m by which two ranges of one surface may differ


@outlined_kernel
def compare_ranges(points: Floats, earlier_points: Floats, step: Vector) -> tuple[float, float]:
    """Of the beams whose direction the earlier scan covered, return the fractions that are now nearer and farther."""
    bounds = compute_range_bounds(earlier_points)
    c, s = compute_cos_sin(step[2])
    covered = nearer = farther = 0
    for i in range(points.shape[1]):
        x, y = points[0, i], points[1, i]
        sector, distance = to_polar(f32(step[0] + c * x - s * y), f32(step[1] + s * x + c * y))
        tolerance = _TOLERANCE + _TOLERANCE_PER_METER * distance
        if bounds[0, sector]:
            covered += 1
            nearer += distance < bounds[0, sector] - tolerance
            farther += distance > bounds[1, sector] + tolerance
    total = max(covered, 0.2 * points.shape[1], 10.0)
    return nearer / total, farther / total


@kernel
def compute_range_bounds(points: Floats) -> Floats:
    """Return the minimum and maximum range (2, sectors) over each sector and its neighbors; 0 without a return."""
    own = np.zeros((2, SECTOR_COUNT), f32)
    for i in range(points.shape[1]):
        sector, distance = to_polar(points[0, i], points[1, i])
        own[0, sector] = min(own[0, sector], distance) if own[0, sector] else distance
        own[1, sector] = max(own[1, sector], distance)
    bounds = own.copy()
    for sector in range(SECTOR_COUNT):
        for neighbor in (sector - 1, (sector + 1) % SECTOR_COUNT):
            if own[0, sector] and own[0, neighbor]:
                bounds[0, sector] = min(bounds[0, sector], own[0, neighbor])
                bounds[1, sector] = max(bounds[1, sector], own[1, neighbor])
    return bounds


@kernel
def to_polar(x: f32, y: f32) -> tuple[int, f32]:
    """Return the sector and the range. The sector comes from a pseudo-angle, which is monotonic in the bearing."""
    slope = y / (abs(x) + abs(y) + f32(1e-9))
    quadrants = f32(1) + slope if x >= 0 else f32(3) - slope
    return min(int(quadrants * f32(SECTOR_COUNT / 4)), SECTOR_COUNT - 1), f32(sqrt(x * x + y * y) + f32(1e-3))
