"""Fills the walls that a floor plan draws as outlines. Otherwise their far faces match a scan like the near ones."""

import numpy as np

from probloc_ros.jit import kernel
from probloc_ros.maps.surface import OPEN, SOLID, UNKNOWN, Kinds

MAX_HALF_THICKNESS = 0.15  # m
_QUEUED, _OUTSIDE = 4, 5  # temporary classes of open cells


@kernel
def fill_hollow_walls(kinds: Kinds, radius: int) -> None:
    """Make each open region solid that solid cells enclose, if none of its cells is `radius` cells clear of them.

    `kinds` needs a margin of `radius` unknown cells. Each cell is visited at most once.
    """
    columns = kinds.shape[1]
    cells = kinds.ravel()
    queue = np.empty(len(cells), np.int64)  # Only the pages in use are allocated.
    end = 0
    for seed in range(columns, len(cells)):
        if not (cells[seed - 1] == SOLID and cells[seed - columns] == SOLID and cells[seed] == OPEN):
            continue  # Every enclosed region has such a corner.
        start = position = end
        queue[end], cells[seed] = seed, _QUEUED
        end += 1
        is_enclosed = True
        while is_enclosed and position < end:
            cell = queue[position]
            position += 1
            is_enclosed = _is_near_solid(kinds, cell // columns, cell % columns, radius)
            for neighbor in (cell + 1, cell + columns, cell - 1, cell - columns):
                if cells[neighbor] == OPEN:
                    queue[end], cells[neighbor] = neighbor, _QUEUED
                    end += 1
                is_enclosed &= cells[neighbor] != UNKNOWN and cells[neighbor] != _OUTSIDE
        for position in range(start, end):
            cells[queue[position]] = SOLID if is_enclosed else _OUTSIDE
    for position in range(end):
        if cells[queue[position]] == _OUTSIDE:
            cells[queue[position]] = OPEN


@kernel
def _is_near_solid(kinds: Kinds, row: int, column: int, radius: int) -> bool:
    for r in range(row - radius, row + radius + 1):
        for c in range(column - radius, column + radius + 1):
            if kinds[r, c] == SOLID:
                return True
    return False
