"""Estimates the height of the ground in a 3D map."""

import numpy as np
from scipy import ndimage

from probloc_ros.arrays import Bools, Floats, Ints

GROUND_RESOLUTION = 0.5  # m
_WINDOW_SIZE = 7  # cells
_MAX_SLOPE = 0.2  # rise per metre
_MIN_REGION_FRACTION = 0.1  # of the largest ground region; a smaller one may be a pit or a reflection
_FLOOR_THICKNESS = 0.08  # m within which the points of a floor lie
_MAX_POINTS = 3_000_000


def estimate_ground(offsets: Floats, z: Floats) -> Floats:
    """Return a grid of the ground's z, from the points' non-negative xy `offsets` (n, 2) and their `z`.

    The ground is where the lowest points of several cells agree, which rejects clutter and reflections. It differs from
    the main ground by no more than a slope allows, which rejects roofs, tree tops, stairwells and puddles.
    """
    columns, rows = (offsets.max(axis=0) / GROUND_RESOLUTION).astype(int) + 1
    cells = compute_cell_indices(offsets, GROUND_RESOLUTION, (rows, columns))
    step = 1 + len(z) // _MAX_POINTS
    lowest = _find_lowest_points(cells[::step], z[::step], rows * columns).reshape(rows, columns)
    ground = ndimage.rank_filter(lowest, _WINDOW_SIZE, _WINDOW_SIZE)
    # On a slope the filter's result is too low, so a cell keeps its own lowest point if a slope explains it.
    is_on_slope = np.abs(lowest - ground) < _MAX_SLOPE * GROUND_RESOLUTION * _WINDOW_SIZE / 3
    is_main = _find_main_ground(ground, is_on_slope & (lowest < z.max()))
    ground = np.where(is_on_slope, lowest, ground)
    ground = np.minimum(ground, _compute_height_bound(ground, is_main))
    ground = np.maximum(ground, -_compute_height_bound(-ground, is_main))
    return np.asarray(ground)


def _find_main_ground(ground: Floats, is_observed: Bools) -> Bools:
    """Return the observed cells of the largest region without a step, and of any region of comparable size."""
    is_smooth = ndimage.morphological_gradient(ground, 3) < 4 * _MAX_SLOPE * GROUND_RESOLUTION
    regions = ndimage.label(is_smooth)[0] * is_observed
    areas = np.bincount(regions.ravel())
    areas[0] = 0
    is_large: Bools = areas[regions] > _MIN_REGION_FRACTION * areas.max()
    return is_large


def _compute_height_bound(ground: Floats, is_known: Bools) -> Floats:
    """Return each cell's greatest possible height, given the maximum slope from every known cell."""
    ground = np.where(is_known, ground, np.inf)
    for axis in (0, 1):
        ramp = np.expand_dims(_MAX_SLOPE * GROUND_RESOLUTION * np.arange(ground.shape[axis]), 1 - axis)
        for _ in range(2):
            ground = np.flip(np.minimum.accumulate(ground - ramp, axis) + ramp, axis)
    return ground


def _find_lowest_points(cells: Ints, z: Floats, size: int) -> Floats:
    """Return the z of each cell's lowest point that has others just above it, unlike a reflection; else its lowest."""
    order = np.lexsort((z, cells))
    cells = cells[order]
    z = z[order]
    above = np.minimum(np.arange(len(z)) + 2 + np.bincount(cells)[cells] // 100, len(z) - 1)
    is_supported = (cells[above] == cells) & (z[above] - z < _FLOOR_THICKNESS)
    lowest = np.full(size, z.max())
    for selected in (np.arange(len(z)), np.flatnonzero(is_supported)):
        occupied, first_indices = np.unique(cells[selected], return_index=True)
        lowest[occupied] = z[selected[first_indices]]
    return lowest


def compute_cell_indices(offsets: Floats, size: float, shape: tuple[int, ...]) -> Ints:
    """Return each point's index in a flattened grid of `shape`, whose cells are `size` metres wide."""
    return (offsets[:, 1] / size).astype(np.int64) * shape[1] + (offsets[:, 0] / size).astype(np.int64)
