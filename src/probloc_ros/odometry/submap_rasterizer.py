"""Rasterizes scans into the local submap, as the packed lines of a distance field.

A return in a cell that an earlier beam has crossed is not static, and is dropped: it is on a moving object, or on the
floor when the lidar pitches.
"""

from math import sqrt

import numpy as np

from probloc_ros.arrays import Bools, Floats
from probloc_ros.geometry.se2 import compute_cos_sin
from probloc_ros.geometry.symmetric import Vector
from probloc_ros.jit import kernel
from probloc_ros.maps.surface import DISTANCE_BIT, DISTANCE_UNITS, Kinds, Lines, fit_principal_axis, pack_line

CELL_SIZE = 0.1  # m
SIDE = 512  # cells
_USABLE_RADIUS = SIDE / 2 - 16  # cells from the center within which a whole segment fits
_LINE_RADIUS = 4.0  # cells on either side of a line that store it
_NEIGHBOR_COUNT = 5  # beams to either side that may lie on the same surface
_CORNER_RADIUS, _WALL_RADIUS, _MAX_RADIUS = 2.0, 4.5, 10.0  # cells, of a line fit
_MAX_PERSON_WIDTH = 6.5  # cells
_OVERHANG = 3.0  # cells that a segment extends past its beam; shorter segments bias the step towards zero
_MAX_SCATTER = 0.3, 0.4  # cells of scatter about a line at a corner, and along a wall
_OVERWRITE_MARGIN = 0.7  # cells by which a new line must be nearer; the first observation has the least drift
_SURFACE_CLEARANCE = 1.7  # cells from its own surface at which a beam is in free space
_MAX_FREE_RANGE = 100.0  # cells from the lidar within which moving objects are detected
EMPTY_LINE = 63 * int(DISTANCE_UNITS) << DISTANCE_BIT  # the line of a cell that is far from any
_RANK_UNITS = 20  # per cell
_MAX_COVERED_RANK = _RANK_UNITS  # a cell up to this rank already lies on a line


@kernel
def rasterize_scan(points: Floats, pose: Vector, lines: Lines, ranks: Kinds, is_free: Bools) -> float:
    """Add `Beams.points` from `pose`, in cells. Return the fraction of the beams that end on moving people."""
    count = points.shape[1]
    dynamic_count = 0
    beams = np.empty((4, count))
    neighbors = np.empty((2, 2 * _NEIGHBOR_COUNT + 1), np.float32)
    c, s = compute_cos_sin(pose[2])
    for row in (0, 2):
        for i in range(count):
            beams[row, i] = pose[0] + (c * points[row, i] - s * points[row + 1, i]) / CELL_SIZE
            beams[row + 1, i] = pose[1] + (s * points[row, i] + c * points[row + 1, i]) / CELL_SIZE
    for i in range(count):
        x, y = beams[0, i], beams[1, i]
        center = SIDE / 2
        if (
            not max(abs(x - center), abs(y - center), abs(beams[2, i] - center), abs(beams[3, i] - center))
            < _USABLE_RADIUS
        ):
            continue
        nx, ny, offset, gap, is_long = _fit_local_line(beams, i, neighbors)
        half = min(gap, _MAX_RADIUS / 2) + _OVERHANG
        dx, dy = x - beams[2, i], y - beams[3, i]
        length = sqrt(dx * dx + dy * dy) + 1e-9
        sine = abs(nx * dx + ny * dy) / length if nx or ny else 0.4
        _mark_free_cells(
            beams[2, i], beams[3, i], dx / length, dy / length, length - _SURFACE_CLEARANCE / (sine + 1e-3), is_free
        )
        if is_free[int(y), int(x)] and _is_surrounded_by_free(is_free, int(y), int(x)):
            dynamic_count += not is_long
        elif nx or ny:
            along_x, along_y = (half - 1.5) * ny, (1.5 - half) * nx
            if (
                max(ranks[int(y + along_y), int(x + along_x)], ranks[int(y - along_y), int(x - along_x)])
                > _MAX_COVERED_RANK
            ):
                _rasterize_segment(x - offset * nx, y - offset * ny, nx, ny, half, lines, ranks)
        elif gap < _CORNER_RADIUS:
            _rasterize_segment(x, y, 0.0, 0.0, _LINE_RADIUS / 2, lines, ranks)
    return float(dynamic_count / count)


@kernel
def _mark_free_cells(x: float, y: float, dx: float, dy: float, length: float, is_free: Bools) -> None:
    """Mark the cells along a beam. Fixed-point steps of 1/65536 cell are twice as fast as floating-point ones."""
    column, row = int(x * 65536), int(y * 65536)
    across, up = int(dx * 65536), int(dy * 65536)
    for _ in range(int(min(length, _MAX_FREE_RANGE))):
        is_free[np.uint64(row >> 16), np.uint64(column >> 16)] = True
        column += across
        row += up


@kernel
def _is_surrounded_by_free(is_free: Bools, row: int, column: int) -> bool:
    """Return whether at least 8 of the 9 cells are free. A single free cell also occurs beside a wall or a post."""
    count = 0
    for cell in range(9):
        count += is_free[row - 1 + cell // 3, column - 1 + cell % 3]
    return count >= 8


@kernel
def _fit_local_line(ends: Floats, i: int, neighbors: Floats) -> tuple[float, float, float, float, bool]:
    """Fit a line to the neighbors of beam `i`.

    Returns its normal and offset (zero if no line fits), the distance to the nearest neighbor, and whether the surface
    is wider than a person.
    """
    count, gap = ends.shape[1], np.inf
    for j in range(max(i - 2, 0), min(i + 3, count)):
        gap = gap if j == i else min(gap, (ends[0, j] - ends[0, i]) ** 2 + (ends[1, j] - ends[1, i]) ** 2)
    gap = sqrt(gap)
    for is_wall in (1, 0):
        radius = min(max(_WALL_RADIUS if is_wall else _CORNER_RADIUS, 3 * gap), _MAX_RADIUS)
        stride = min(int(0.9 * radius / (_NEIGHBOR_COUNT * gap + 1e-3)) + 1, 4)
        point_count = close_count = 0
        for j in range(i - stride * _NEIGHBOR_COUNT, i + stride * _NEIGHBOR_COUNT + 1, stride):
            if 0 <= j < count:
                neighbors[0, point_count], neighbors[1, point_count] = ends[0, j] - ends[0, i], ends[1, j] - ends[1, i]
                close_count += neighbors[0, point_count] ** 2 + neighbors[1, point_count] ** 2 < 0.9 * radius**2
                point_count += 1
        nx, ny, offset, scatter = fit_principal_axis(neighbors, point_count, radius, 0.0, 0.0, 0.0)
        if close_count >= 3 and scatter < _MAX_SCATTER[is_wall] ** 2:
            low = high = 0.0
            for j in range(point_count if is_wall else 0):
                if abs(nx * neighbors[0, j] + ny * neighbors[1, j] + offset) < 2 * _MAX_SCATTER[0]:
                    low = min(low, nx * neighbors[1, j] - ny * neighbors[0, j])
                    high = max(high, nx * neighbors[1, j] - ny * neighbors[0, j])
            return nx, ny, offset, gap, high - low > _MAX_PERSON_WIDTH and close_count >= _NEIGHBOR_COUNT
    return 0.0, 0.0, 0.0, gap, False


@kernel
def _rasterize_segment(x: float, y: float, nx: float, ny: float, half: float, lines: Lines, ranks: Kinds) -> None:
    """Write a segment of half length `half`, or a point if the normal is zero."""
    is_point = nx == 0 and ny == 0
    half_width = _LINE_RADIUS * abs(nx) + half * abs(ny)
    half_height = _LINE_RADIUS * abs(ny) + half * abs(nx)
    if is_point:
        half_width = half_height = half
    for row in range(int(y - half_height), int(y + half_height) + 1):
        for column in range(int(x - half_width), int(x + half_width) + 1):
            cell = np.uint64(row), np.uint64(column)
            dx, dy = column + 0.5 - x, row + 0.5 - y
            if is_point:
                length = sqrt(dx * dx + dy * dy) + 1e-9
                nx, ny = dx / length, dy / length
            across = nx * dx + ny * dy
            along = abs(nx * dy - ny * dx)
            rank = abs(across) + 0.3 * along + is_point * _OVERWRITE_MARGIN
            if along <= half and (rank + _OVERWRITE_MARGIN) * _RANK_UNITS < ranks[cell]:
                ranks[cell] = int(rank * _RANK_UNITS)
                lines[cell] = pack_line(nx, ny, across)
