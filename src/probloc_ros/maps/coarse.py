"""The low-resolution map on which the correlative search runs."""

from copy import copy

import numpy as np

from probloc_ros.arrays import Bools, Floats, Ints
from probloc_ros.geometry.pose import Pose
from probloc_ros.maps.field import DistanceField
from probloc_ros.maps.grid import OCCUPIED, OccupancyGrid
from probloc_ros.maps.surface import DISTANCE_BIT, DISTANCE_UNITS, OPEN, UNKNOWN

MAX_BEAM_SCORE = 5  # a beam's maximum score; 3 beams fit in four bits, and 51 in a byte
BLOCK_SIZE = 128  # consecutive cells that the search scores at once
MAX_BEAM_LENGTH = 40.0  # m
_CELL_SIZE, _BLUR, _CLEARANCE = 0.2, 0.22, 0.08  # m


class CoarseMap:
    """Flat arrays over a grid of about 0.2 m.

    A cell's score rises with its proximity to a wall. After `padding` bytes, `scores` has it in the low four bits, and
    that of the cell half a block later in the high four. `free_mask` marks where a robot can be. `blocks` has the first
    cell of each block that the mask touches, so that a search's cost follows the free area.
    """

    def __init__(self, field: DistanceField) -> None:
        stride = max(1, round(_CELL_SIZE / field.resolution))
        middle = np.s_[stride // 2 :: stride, stride // 2 :: stride]
        distances = np.abs(field.lines[middle] >> DISTANCE_BIT) * np.float32(field.resolution / DISTANCE_UNITS)
        kinds = field.kinds[middle]
        corner = (stride // 2 + 0.5) * field.resolution
        self.cell_size = stride * field.resolution
        self.column_count = kinds.shape[1]
        self.origin = field.origin.compose(Pose(corner, corner))  # the centre of cell 0
        self.padding = (int(MAX_BEAM_LENGTH / self.cell_size) + 2) * (self.column_count + 1)
        scores = np.rint(MAX_BEAM_SCORE * np.exp(-0.5 * (distances / _BLUR) ** 2)).astype(np.uint8)
        self.scores = np.pad(scores.ravel(), (self.padding, self.padding + BLOCK_SIZE))
        self.scores[: -BLOCK_SIZE // 2] |= self.scores[BLOCK_SIZE // 2 :] << 4

        free = (kinds == OPEN) & (distances > _CLEARANCE)
        barriers = kinds == UNKNOWN
        edge = (field.reach + 2) // stride + 1
        barriers[:edge] = barriers[-edge:] = barriers[:, :edge] = barriers[:, -edge:] = False
        indoors = free & _find_enclosed(barriers | (distances < 0.75 * self.cell_size))
        free_mask = indoors if indoors.sum() * self.cell_size**2 > 2 else free
        self.free_mask = np.pad(free_mask.ravel(), (0, -free_mask.size % BLOCK_SIZE))
        self.blocks = _find_blocks(self.free_mask)
        self.free_area = float(np.count_nonzero(free_mask) * self.cell_size**2)  # m^2

    def exclude_cells(self, cells: Ints) -> "CoarseMap":
        """Return a copy in which the robot cannot be at these flat indices. It shares `scores`."""
        restricted = copy(self)
        restricted.free_mask = free_mask = self.free_mask.copy()
        free_mask[cells] = False
        restricted.blocks = _find_blocks(free_mask)
        restricted.free_area = float(np.count_nonzero(free_mask) * self.cell_size**2)
        return restricted

    def to_grid(self) -> OccupancyGrid:
        """Return the grid whose occupied cells are those next to a wall, so that no ray passes through a thin one."""
        scores = self.scores[self.padding : -self.padding - BLOCK_SIZE].reshape(-1, self.column_count) & 15
        corner = self.origin.compose(Pose(-self.cell_size / 2, -self.cell_size / 2))
        return OccupancyGrid(
            np.where(scores >= MAX_BEAM_SCORE - 1, OCCUPIED, 0).astype(np.int8), self.cell_size, corner
        )

    def get_cell_centers(self, cells: Ints) -> Floats:
        """Return the centers (2, n) of the cells at these flat indices."""
        rows, columns = np.divmod(cells, self.column_count)
        return self.origin.transform_points(np.array([columns, rows]) * self.cell_size)


def _find_enclosed(barriers: Bools) -> Bools:
    """Return where at least six of eight directions hit a barrier. This excludes outdoor space saved as free."""
    count = np.zeros(barriers.shape, np.uint8)
    for flip in (np.s_[:, :], np.s_[::-1, ::-1]):
        walls, counts = barriers[flip], count[flip]
        counts += np.logical_or.accumulate(walls, axis=1)
        shadows = np.zeros((3, walls.shape[1]), np.uint8)
        for row, counted in zip(walls, counts, strict=True):
            shadows[0, 1:], shadows[2, :-1] = shadows[0, :-1], shadows[2, 1:]
            shadows[0, 0] = shadows[2, -1] = 0
            shadows |= row
            counted += shadows[0] + shadows[1] + shadows[2]
    return count >= 6


def _find_blocks(free_mask: Bools) -> Ints:
    return np.flatnonzero(free_mask.reshape(-1, BLOCK_SIZE).any(axis=1)) * BLOCK_SIZE
