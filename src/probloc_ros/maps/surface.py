"""Mapped surfaces, stored as one short line in each cell that they cross.

A line is packed into 32 bits: its unit normal in two signed bytes, its wall's depth in two bits, and the signed
distance of the cell's center from it in the rest. A point's distance then takes one load and two multiplications, and
is smooth along a wall, where distances to the cells themselves would add spurious information by aliasing.

The normal of a thin wall's face points into free space, and the depth is the distance to the opposite face.
No beam can hit a face from behind, so an endpoint that is matched that way is measured from the opposite face.
"""

from math import sqrt

import numpy as np
from numpy.typing import NDArray

from probloc_ros.arrays import Floats
from probloc_ros.jit import kernel

Lines = NDArray[np.int32]
Kinds = NDArray[np.uint8]

UNKNOWN, OPEN, SOLID, SURFACE = 0, 1, 2, 3  # cell classes; a surface is a solid cell next to an open one
NORMAL_UNITS, DISTANCE_UNITS = 127.0, 128.0  # per unit length; per cell
DISTANCE_BIT = 18  # the lowest bit of the distance
_DEPTH_BIT = 16
_DEEPEST = 6  # cells; a depth is stored as at most 3, from where the opposite face is the nearer one
FIT_RADIUS = 5  # cells
_RAGGED = 0.7  # cells; the maximum standard deviation about a line of a straight wall
_BAND = 1.5  # cells; the half width of a line's inlier band at a corner


@kernel
def pack_line(nx: float, ny: float, distance: float) -> int:
    """Return the packed line with the unit normal (`nx`, `ny`), at `distance` cells from the cell's center."""
    x, y = int(np.rint(nx * NORMAL_UNITS)), int(np.rint(ny * NORMAL_UNITS))
    return (int(np.rint(distance * DISTANCE_UNITS)) << DISTANCE_BIT) | ((y & 255) << 8) | (x & 255)


@kernel
def unpack_line(line: np.int32) -> tuple[np.float32, np.float32, np.float32]:
    """Return the normal and the distance, in float32 so that loops over lines use the most SIMD lanes."""
    nx = np.float32(np.int8(line)) * np.float32(1 / NORMAL_UNITS)
    ny = np.float32(np.int8(line >> 8)) * np.float32(1 / NORMAL_UNITS)
    return nx, ny, np.float32(np.int32(line >> DISTANCE_BIT)) * np.float32(1 / DISTANCE_UNITS)


@kernel
def get_wall_depth(line: np.int32) -> np.float32:
    """Return the distance in cells from a face to the opposite face of its wall, or 0 if it is unknown."""
    return np.float32(np.int32(line >> _DEPTH_BIT) & np.int32(3))


@kernel
def fit_to_cells(kinds: Kinds, lines: Lines) -> None:
    """Mark the surface cells, and fit a line to each one's neighbors. `kinds` needs a margin of unknown cells."""
    rows, columns = kinds.shape
    facing = np.zeros((rows, (columns + 7) // 8 * 8), np.uint8)  # bits: open right, above, left, below
    for row in range(2, rows - 2):
        current_row, out = kinds[row], facing[row, 2:]
        below, above, lower, higher = kinds[row - 1, 2:], kinds[row + 1, 2:], kinds[row - 2, 2:], kinds[row + 2, 2:]
        for c in range(columns - 4):
            sides = _is_exposed(current_row[c + 3], current_row[c + 4]) + 4 * _is_exposed(
                current_row[c + 1], current_row[c]
            )
            sides += 2 * _is_exposed(above[c], higher[c]) + 8 * _is_exposed(below[c], lower[c])
            out[c] = sides * (current_row[c + 2] == SOLID)
    neighbors = np.empty((2, (2 * FIT_RADIUS + 1) ** 2), np.float32)
    words = facing.view(np.uint64)  # to skip eight empty cells at a time
    for row in range(rows):
        for word in range(words.shape[1]):
            if words[row, word]:
                for column in range(8 * word, 8 * word + 8):
                    if facing[row, column]:
                        kinds[row, column] = SURFACE
                        nx, ny, offset = _fit_line(neighbors, _same_face(facing, row, column, neighbors))
                        lines[row, column] = _with_depth(kinds, row, column, nx, ny, offset)


@kernel
def _with_depth(kinds: Kinds, row: int, column: int, nx: float, ny: float, offset: float) -> int:
    """Return the packed line of a surface cell, with its wall's depth."""
    ahead = _cells_to_open(kinds, row, column, nx, ny)
    behind = _cells_to_open(kinds, row, column, -nx, -ny)
    depth = ahead + behind - 2
    if ahead == behind or min(ahead, behind) > 2 or depth > _DEEPEST:
        return pack_line(nx, ny, offset)
    sign = 1.0 if ahead < behind else -1.0
    return pack_line(sign * nx, sign * ny, sign * offset) | min(depth, 3) << _DEPTH_BIT


@kernel
def _cells_to_open(kinds: Kinds, row: int, column: int, dx: float, dy: float) -> int:
    for distance in range(1, _DEEPEST + 2):
        if kinds[int(row + 0.5 + distance * dy), int(column + 0.5 + distance * dx)] == OPEN:
            return distance
    return _DEEPEST + 2


@kernel
def _is_exposed(next_cell: int, second_cell: int) -> int:
    """Return 1 if a face borders free space. One unknown cell may lie between, as in resized or anti-aliased maps."""
    return int((next_cell == OPEN) | ((next_cell == UNKNOWN) & (second_cell == OPEN)))


@kernel
def _same_face(facing: Kinds, row: int, column: int, neighbors: Floats) -> int:
    """Write the offsets of nearby surface cells, except the opposite face, to `neighbors`. Return their count."""
    own_sides = facing[row, column]
    behind = ((own_sides << 2) | (own_sides >> 2)) & 15 & ~own_sides
    count = 0
    for dy in range(-FIT_RADIUS, FIT_RADIUS + 1):
        for dx in range(-FIT_RADIUS, FIT_RADIUS + 1):
            other = facing[np.uint64(row + dy), np.uint64(column + dx)]
            if other and (other & own_sides or not other & behind):
                neighbors[0, count], neighbors[1, count] = dx, dy
                count += 1
    return count


@kernel
def _fit_line(neighbors: Floats, count: int) -> tuple[float, float, float]:
    """Return the normal and offset of a line through all `neighbors` on a wall, or the nearest ones at a corner."""
    nx, ny, offset, scatter = fit_principal_axis(neighbors, count, FIT_RADIUS + 0.5, 0.0, 0.0, 0.0)
    if scatter > _RAGGED**2:
        nx, ny, offset, _ = fit_principal_axis(neighbors, count, 2.5, 0.0, 0.0, 0.0)
        nx, ny, offset, _ = fit_principal_axis(neighbors, count, 4.5, nx / _BAND, ny / _BAND, offset / _BAND)
    return nx, ny, offset


@kernel
def fit_principal_axis(
    neighbors: Floats, count: int, reach: float, ax: float, ay: float, shift: float
) -> tuple[float, float, float, float]:
    """Return the normal, offset and normal variance of the line through the cells within `reach` and a band.

    The band is |(`ax`, `ay`) . cell + `shift`| < 1.
    """
    total = sx = sy = sxx = sxy = syy = 0.0
    for i in range(count):
        x, y = neighbors[0, i], neighbors[1, i]
        weight = max(0.0, 1 - (x * x + y * y) / reach**2) * max(0.0, 1 - (ax * x + ay * y + shift) ** 2)
        total = total + weight
        sx = sx + weight * x
        sy = sy + weight * y
        sxx, sxy, syy = sxx + weight * x * x, sxy + weight * x * y, syy + weight * y * y
    mx, my = sx / total, sy / total
    xx, xy, yy = sxx / total - mx * mx, sxy / total - mx * my, syy / total - my * my
    radius = sqrt(0.25 * (xx - yy) ** 2 + xy * xy + 1e-12)
    cos_twice = 0.5 * (xx - yy) / radius
    nx, ny = sqrt(0.5 - 0.5 * cos_twice), sqrt(0.5 + 0.5 * cos_twice) * (-1.0 if xy > 0 else 1.0)
    return nx, ny, -nx * mx - ny * my, 0.5 * (xx + yy) - radius


@kernel
def trace_segments(ends: Floats, kinds: Kinds, lines: Lines) -> None:
    """Write the exact lines of the segments `ends` (n, 4), given in cells. Later segments overwrite earlier ones."""
    for index in range(len(ends)):
        x1, y1, x2, y2 = ends[index, 0], ends[index, 1], ends[index, 2], ends[index, 3]
        length = sqrt((x2 - x1) ** 2 + (y2 - y1) ** 2)
        if length == 0:
            continue
        nx, ny = (y1 - y2) / length, (x2 - x1) / length
        steps = int(2 * length) + 1
        for step in range(steps + 1):
            column, row = int(x1 + (x2 - x1) * step / steps), int(y1 + (y2 - y1) * step / steps)
            kinds[row, column] = SURFACE
            lines[row, column] = pack_line(nx, ny, nx * (column + 0.5 - x1) + ny * (row + 0.5 - y1))
