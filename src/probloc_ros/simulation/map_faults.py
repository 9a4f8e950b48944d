"""Fault injection into occupancy grids. Each function returns a modified copy."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy import ndimage

from probloc_ros.arrays import Bools, Floats, Ints
from probloc_ros.maps.grid import FREE, OCCUPIED, UNKNOWN, OccupancyGrid

MAX_FURNITURE_SIZE = 2.6  # m
_FURNITURE_MOVE_PROBABILITY = 0.6
_MAX_FURNITURE_SHIFT = 0.8  # m along each axis
_PATCH_SIZE = 2.5  # m
_CORRUPTED_PATCH_FRACTION = 0.35
_PATCH_SHIFT_RANGE = (0.2, 0.6)  # m
_GAP_SIZE = 7.0  # m
_GAP_FRACTION = 0.3
ROTATED_SQUARE_SIZE = 7.0  # m


def move_furniture(grid: OccupancyGrid, rng: np.random.Generator) -> OccupancyGrid:
    """Return `grid` with most small free-standing obstacles shifted at random."""
    cells = grid.cells.copy()
    for old_cells in _find_furniture(grid):
        if rng.random() < _FURNITURE_MOVE_PROBABILITY:
            shift = (rng.uniform(-_MAX_FURNITURE_SHIFT, _MAX_FURNITURE_SHIFT, 2) / grid.resolution).astype(int)
            new_cells = np.clip(old_cells + shift, 0, np.subtract(cells.shape, 1))
            cells[tuple(old_cells.T)] = FREE
            cells[tuple(new_cells.T)] = grid.cells[tuple(old_cells.T)]
    return replace(grid, cells=cells)


def convert_to_floor_plan(grid: OccupancyGrid) -> OccupancyGrid:
    """Return `grid` as an architectural floor plan: no furniture, and every cell except the walls is free."""
    cells = np.where(grid.cells == OCCUPIED, np.int8(OCCUPIED), np.int8(FREE))
    for component in _find_furniture(grid):
        cells[tuple(component.T)] = FREE
    return replace(grid, cells=cells)


def corrupt_patches(grid: OccupancyGrid, rng: np.random.Generator) -> OccupancyGrid:
    """Return `grid` with the obstacles removed in some patches, and shifted in as many others."""
    cells = grid.cells.copy()
    for index, patch in enumerate(_sample_tiles(grid, _PATCH_SIZE, _CORRUPTED_PATCH_FRACTION, rng)):
        if index % 2:
            cells[patch][cells[patch] > FREE] = FREE
        else:
            shift = rng.uniform(*_PATCH_SHIFT_RANGE, 2) * rng.choice((-1, 1), 2) / grid.resolution
            cells[patch] = np.roll(grid.cells, shift.astype(int).tolist(), (0, 1))[patch]
    return replace(grid, cells=cells)


def add_gaps(grid: OccupancyGrid, rng: np.random.Generator) -> OccupancyGrid:
    """Return `grid` with some room-sized squares set to unknown."""
    cells = grid.cells.copy()
    for square in _sample_tiles(grid, _GAP_SIZE, _GAP_FRACTION, rng):
        cells[square] = UNKNOWN
    return replace(grid, cells=cells)


def rotate_square(grid: OccupancyGrid, centre: Floats) -> OccupancyGrid:
    """Return `grid` with the square around `centre` rotated by 90 degrees."""
    cells = grid.cells.copy()
    side = min(round(ROTATED_SQUARE_SIZE / grid.resolution), *cells.shape)
    middle = grid.to_cells(centre[:, None])[::-1, 0].astype(int)
    row, column = np.clip(middle - side // 2, 0, np.subtract(cells.shape, side))
    square = np.s_[row : row + side, column : column + side]
    cells[square] = np.rot90(grid.cells[square])
    return replace(grid, cells=cells)


def crop_map(grid: OccupancyGrid, direction: Floats, limit: float) -> OccupancyGrid:
    """Return `grid` with the cells beyond `limit` metres along the unit vector `direction` set to unknown."""
    rows, columns = np.indices(grid.cells.shape).reshape(2, -1)
    is_cropped: Bools = direction @ grid.to_points(np.array([columns, rows])) > limit
    return replace(grid, cells=np.where(is_cropped.reshape(grid.cells.shape), np.int8(UNKNOWN), grid.cells))


def _find_furniture(grid: OccupancyGrid) -> Iterator[Ints]:
    """Yield the (row, column) indices (n, 2) of each small free-standing obstacle."""
    labels, _ = ndimage.label(grid.cells != FREE, np.ones((3, 3)))
    for index, box in enumerate(ndimage.find_objects(labels), 1):
        if max(labels[box].shape) * grid.resolution < MAX_FURNITURE_SIZE:
            yield np.argwhere(labels[box] == index) + [side.start for side in box]


def _sample_tiles(
    grid: OccupancyGrid, tile_size: float, fraction: float, rng: np.random.Generator
) -> list[tuple[slice, slice]]:
    """Return the slices of a random `fraction` of the square tiles, `tile_size` metres wide, that cover `grid`."""
    side = round(tile_size / grid.resolution)
    rows, columns = (range(0, length, side) for length in grid.cells.shape)
    squares = [(slice(row, row + side), slice(column, column + side)) for row in rows for column in columns]
    return [squares[i] for i in rng.permutation(len(squares))[: round(fraction * len(squares))]]
