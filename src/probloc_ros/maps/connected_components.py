"""Neighbourhoods and connected components of sparse masks.

scipy.ndimage offers the same, but its import takes a tenth of a short replay, and it visits every cell.
"""

from math import ceil

import numpy as np

from probloc_ros.arrays import Bools, Ints
from probloc_ros.jit import kernel


def get_neighbor_indices(rows: Ints, columns: Ints, radius: float) -> tuple[Ints, Ints]:
    """Return the rows and columns, (cells, neighbours), within `radius` cells of each cell; `radius` is at least 2."""
    dy, dx = _build_disc_offsets(max(radius, 2.0))
    return rows[:, None] + dy, columns[:, None] + dx


def dilate_mask(mask: Bools, radius: float) -> Bools:
    """Return the mask of cells within `radius` cells of `mask`."""
    rows, columns = np.nonzero(mask)
    padding = ceil(radius)
    dilated = np.zeros(np.add(mask.shape, 2 * padding), bool)
    for dy, dx in _build_disc_offsets(radius).T + padding:
        dilated[rows + dy, columns + dx] = True
    return dilated[padding : padding + mask.shape[0], padding : padding + mask.shape[1]]


def find_components(mask: Bools, gap: float) -> list[tuple[Ints, Ints]]:
    """Return the rows and columns of each component, whose cells are linked by steps of at most `gap` cells."""
    if not (count := np.count_nonzero(mask)):
        return []
    cells = np.empty((count, 2), np.int64)
    starts = np.zeros(count, bool)
    _flood_fill(mask.copy(), _build_disc_offsets(max(gap, 1.5)), cells, starts)
    return [(part[:, 0], part[:, 1]) for part in np.split(cells, np.flatnonzero(starts)[1:])]


def _build_disc_offsets(radius: float) -> Ints:
    steps = np.arange(-ceil(radius), ceil(radius) + 1)
    return np.array(np.nonzero(np.hypot(steps, steps[:, None]) <= radius + 1e-6)) - ceil(radius)


@kernel
def _flood_fill(remaining: Bools, steps: Ints, cells: Ints, starts: Bools) -> None:
    """Move the `remaining` cells into the list `cells`, component by component, and mark each start in `starts`."""
    rows, columns = remaining.shape
    queued_count = 0
    visited_count = 0
    for seed in range(rows * columns):
        if remaining[seed // columns, seed % columns]:
            remaining[seed // columns, seed % columns] = False
            cells[queued_count, 0], cells[queued_count, 1] = seed // columns, seed % columns
            starts[queued_count] = True
            queued_count += 1
        while visited_count < queued_count:
            for k in range(steps.shape[1]):
                row, column = cells[visited_count, 0] + steps[0, k], cells[visited_count, 1] + steps[1, k]
                if 0 <= row < rows and 0 <= column < columns and remaining[row, column]:
                    remaining[row, column] = False
                    cells[queued_count, 0], cells[queued_count, 1] = row, column
                    queued_count += 1
            visited_count += 1
