"""The distance field: each cell near a surface stores the line from which a beam endpoint's distance is computed."""

from math import ceil, sqrt

import numpy as np

from probloc_ros.geometry.pose import Pose
from probloc_ros.jit import kernel
from probloc_ros.maps.grid import FREE, WALL_THRESHOLD, OccupancyGrid
from probloc_ros.maps.hollow_walls import MAX_HALF_THICKNESS, fill_hollow_walls
from probloc_ros.maps.surface import (
    DISTANCE_BIT,
    DISTANCE_UNITS,
    FIT_RADIUS,
    OPEN,
    SOLID,
    SURFACE,
    UNKNOWN,
    Kinds,
    Lines,
    fit_to_cells,
    pack_line,
    trace_segments,
    unpack_line,
)
from probloc_ros.maps.world import Map

REACH = 0.8  # m; an endpoint that is farther from every surface is an outlier
_GAP = 1.8  # cells by which a line extends past its cell, to bridge holes in a mapped wall
_RUN = 64  # cells of a row that are skipped together when no surface is near
_MAX_REACH = 56  # cells; a line holds distances of up to 64
_WORLD_RESOLUTION = 0.04  # m; the lines of a wall world are exact at any resolution


class DistanceField:
    """`lines` and `kinds` cover the map and a margin, so that an index clamped to the edge is far from any surface.

    `origin` is the outer corner of their cell (0, 0). `reach` is the maximum stored distance, in cells.
    """

    def __init__(self, source: Map) -> None:
        grid = source if isinstance(source, OccupancyGrid) else source.to_grid(_WORLD_RESOLUTION)
        self.resolution = float(grid.resolution)
        self.reach = min(max(ceil(REACH / self.resolution), FIT_RADIUS), _MAX_REACH)
        margin = self.reach + 2
        self.origin = grid.origin.compose(Pose(-margin * self.resolution, -margin * self.resolution))
        self.frame = np.array([*self.origin, 1 / self.resolution])  # for kernels
        self.kinds = _classify_cells(grid, margin)
        self.lines = np.empty(self.kinds.shape, np.int32)
        if isinstance(source, OccupancyGrid):
            fill_hollow_walls(self.kinds, min(round(MAX_HALF_THICKNESS / self.resolution), self.reach))
            fit_to_cells(self.kinds, self.lines)
        else:
            ends = (
                self.origin.inverse().transform_points(source.walls.ends.reshape(-1, 2).T).T.reshape(-1, 4)
                / self.resolution
            )
            shortest_first = np.argsort(np.hypot(*(ends[:, 2:] - ends[:, :2]).T))
            trace_segments(ends[shortest_first], self.kinds, self.lines)
        _propagate_lines(self.kinds, self.lines, self.reach)


def _classify_cells(grid: OccupancyGrid, margin: int) -> Kinds:
    cells = grid.cells
    kinds = np.full((cells.shape[0] + 2 * margin, cells.shape[1] + 2 * margin), UNKNOWN, np.uint8)
    inner = kinds[margin:-margin, margin:-margin]
    np.multiply(cells >= WALL_THRESHOLD, np.uint8(SOLID - OPEN), out=inner)
    inner += cells >= FREE
    return kinds


@kernel
def _propagate_lines(kinds: Kinds, lines: Lines, reach: int) -> None:
    """Give each cell the line of its nearest surface cell, by a bounded, separable Euclidean feature transform.

    A candidate's key is one integer: the squared distance, then the row offset and the column offset in a byte each.
    """
    rows, columns = kinds.shape
    far_line = pack_line(0.0, 0.0, float(reach))
    no_surface = np.int32((reach * reach + 1) << 16)
    above = _count_rows_to_surface(kinds, reach)
    below = np.full(columns, reach + 1, np.uint8)
    column_keys = np.full(columns + 2 * reach + _RUN, no_surface)
    best = np.empty(_RUN, np.int32)
    for row in range(rows):
        current_row, up, out = column_keys[reach:], above[row], lines[row]
        for c in range(columns):
            below[c] = min(below[c] + 1, reach + 1) if up[c] else 0
            dy = np.int32(up[c]) if up[c] <= below[c] else -np.int32(below[c])
            current_row[c] = min((dy * dy << 16) | ((dy + 128) << 8), no_surface)
        for start in range(0, columns, _RUN):
            _find_nearest_keys(column_keys[start : start + _RUN + 2 * reach], no_surface, best)
            run = out[start : start + _RUN]
            for c in range(len(run)):
                if best[c] >= no_surface:
                    run[c] = far_line
                elif best[c] >> 16:
                    dy, dx = ((best[c] >> 8) & 255) - 128, (best[c] & 255) - 128
                    run[c] = _translate_line(lines[np.uint64(row + dy), np.uint64(start + c + dx)], -dx, -dy)


@kernel
def _count_rows_to_surface(kinds: Kinds, reach: int) -> Kinds:
    """Return each cell's distance in rows to the next surface above it, or `reach` + 1 if that is farther."""
    above = np.empty(kinds.shape, np.uint8)
    previous_row = above[-1]
    previous_row[:] = reach + 1
    for row in range(len(kinds) - 2, -1, -1):
        current_row, out = kinds[row], above[row]
        for c in range(len(out)):
            out[c] = 0 if current_row[c] == SURFACE else min(previous_row[c] + 1, reach + 1)
        previous_row = out
    return above


@kernel
def _find_nearest_keys(column_keys: Lines, no_surface: np.int32, best: Lines) -> None:
    """Fill `best` with the minimum key for a run of cells, from the `column_keys` within reach of the run."""
    reach = (len(column_keys) - _RUN) // 2
    minimum = no_surface
    for c in range(len(column_keys)):
        minimum = min(minimum, column_keys[c])
    for c in range(_RUN):
        best[c] = no_surface
    if minimum < no_surface:
        for dx in range(-reach, reach + 1):
            key = np.int32((dx * dx << 16) | (dx + 128))
            shift = np.uint64(reach + dx)
            for c in range(np.uint64(_RUN)):
                best[c] = min(best[c], np.int32(column_keys[shift + np.uint64(c)] + key))


@kernel
def _translate_line(line: np.int32, dx: int, dy: int) -> int:
    """Return a surface cell's `line` for the cell at (`dx`, `dy`). Past its end, measure from that end."""
    nx, ny, distance = unpack_line(line)
    norm = sqrt(nx * nx + ny * ny)  # Quantization changes the length by up to 0.5 %.
    nx /= norm
    ny /= norm
    across = distance + nx * dx + ny * dy
    along = nx * dy - ny * dx
    if abs(along) <= _GAP + 0.3 * abs(across):
        return (int(np.rint(across * DISTANCE_UNITS)) << DISTANCE_BIT) | int(line & ((1 << DISTANCE_BIT) - 1))
    along -= 0.5 * np.sign(along)
    length = sqrt(across * across + along * along)
    return pack_line((across * nx - along * ny) / length, (across * ny + along * nx) / length, length)
