"""Removes returns that move with the robot: a cover on the lidar, a load, or the floor in view of a tilted lidar.

Such a return is no evidence of the position, and no evidence of standing still. It is recognized by three properties:
its range is constant in the robot's frame, that contradicts the wheel odometry, and it lies in the map's free space.
"""

from math import hypot
from typing import Annotated, NamedTuple

import numpy as np
from numpy import float32 as f32

from probloc_ros.arrays import Floats
from probloc_ros.geometry.se2 import between, compose
from probloc_ros.geometry.symmetric import Vector
from probloc_ros.jit import kernel
from probloc_ros.maps.surface import OPEN, Kinds, Lines, unpack_line
from probloc_ros.models.beams import MIN_BEAM_COUNT
from probloc_ros.odometry.range_comparison import SECTOR_COUNT, compute_range_bounds, to_polar
from probloc_ros.records import Floats3, Record, get_vector, set_values
from probloc_ros.registration.field_scoring import locate_cell, transform_to_grid

_MIN_COVERED_ANGLE = 2.1  # rad; a narrower sensor may simply face a wall
_TOLERANCE = 0.05  # m by which a constant range may vary


class ComovingParameters(NamedTuple):
    """The baseline over which ranges are compared, and the size of a cover."""

    baseline: float = 0.3  # m by the wheel odometry
    cover_radius: float = 0.5  # m; a wide scan without any farther return comes from a covered lidar


class ComovingFilter(Record):
    """Call `filter_beams` for each scan, and `update_mask` when that scan has been registered."""

    parameters: ComovingParameters
    has_mask: bool
    mask: Annotated[Floats, 2, SECTOR_COUNT]  # the minimum and maximum range of the comoving returns
    reference_bounds: Annotated[Floats, 2, SECTOR_COUNT]  # the same of all returns of the reference scan
    reference_odometry: Floats3


@kernel
def filter_beams(state: ComovingFilter, points: Floats, surface: float) -> tuple[Floats, float]:
    """Return the fields of `Beams` without the comoving returns."""
    if _is_covered(points, surface, state.parameters.cover_radius):
        return np.empty((4, 0), f32), 0.0
    if not state.has_mask:
        return points, surface
    kept = _remove_masked(points, state.mask)
    return kept, surface * kept.shape[1] / max(points.shape[1], 1)


@kernel
def update_mask(
    state: ComovingFilter, points: Floats, odometry: Vector, field: tuple[Lines, Kinds, Floats, float], pose: Vector
) -> None:
    """Find the comoving returns among the unfiltered `points` at `pose`, once per baseline.

    `field` is the map's lines, kinds and frame, and the distance in m within which a beam is on a wall.
    """
    step = between(get_vector(state.reference_odometry), odometry)
    if hypot(step[0], step[1]) < state.parameters.baseline:
        return
    state.has_mask = _find_comoving(state, points, step, field, pose) >= 3
    bounds = compute_range_bounds(points)
    for row in range(2):
        set_values(state.reference_bounds[row], bounds[row])
    set_values(state.reference_odometry, odometry)


@kernel
def _is_covered(points: Floats, surface: float, radius: float) -> bool:
    count, total = points.shape[1], 0.0
    if surface >= 2 * np.pi * radius or count < MIN_BEAM_COUNT:
        return False
    for i in range(count):
        distance = hypot(points[0, i] - points[2, i], points[1, i] - points[3, i])
        if distance >= radius:
            return False
        total += distance
    return bool(surface > _MIN_COVERED_ANGLE * total / count)


@kernel
def _find_comoving(
    state: ComovingFilter, points: Floats, step: Vector, field: tuple[Lines, Kinds, Floats, float], pose: Vector
) -> int:
    """Set the mask, and return the number of beams in it. `step` leads from the reference scan to this one."""
    (lines, kinds, frame, tolerance), bounds, mask = field, state.reference_bounds, state.mask
    for sector in range(SECTOR_COUNT):
        mask[0, sector] = mask[1, sector] = 0.0
    u, v, c, s = transform_to_grid(frame, pose)
    count = 0
    for i in range(points.shape[1]):
        x, y = points[0, i], points[1, i]
        cell = locate_cell(u + c * x - s * y, v + s * x + c * y, lines.shape[0], lines.shape[1])[0]
        if abs(unpack_line(lines.ravel()[cell])[2]) < tolerance * frame[3] or kinds.ravel()[cell] != OPEN:
            continue
        sector, distance = to_polar(x, y)
        world_x, world_y, _ = compose(step, (float(x), float(y), 0.0))
        world_sector, world_distance = to_polar(f32(world_x), f32(world_y))
        is_constant = _is_within(bounds, sector, distance, _TOLERANCE)
        has_reference = bounds[0, world_sector] > 0  # Subsampling leaves sectors of a near surface without a beam.
        if is_constant and has_reference and not _is_within(bounds, world_sector, world_distance, 2 * _TOLERANCE):
            count += 1
            for neighbor in (sector - 1, sector, (sector + 1) % SECTOR_COUNT):
                mask[0, neighbor] = min(mask[0, neighbor], distance) if mask[0, neighbor] else distance
                mask[1, neighbor] = max(mask[1, neighbor], distance)
    return count


@kernel
def _remove_masked(points: Floats, mask: Floats) -> Floats:
    indices = np.empty(points.shape[1], np.int32)
    count = 0
    for i in range(points.shape[1]):
        sector, distance = to_polar(points[0, i], points[1, i])
        indices[count] = i
        count += not _is_within(mask, sector, distance, _TOLERANCE)
    kept = np.empty((4, count), f32)
    for row in range(4):
        for j in range(count):
            kept[row, j] = points[row, indices[j]]
    return kept


@kernel
def _is_within(bounds: Floats, sector: int, distance: f32, tolerance: float) -> bool:
    return bool(bounds[0, sector] - tolerance < distance < bounds[1, sector] + tolerance)
