"""Occupancy grids."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from probloc_ros.arrays import Floats
from probloc_ros.geometry import marching
from probloc_ros.geometry.marching import BLOCK_SIZE, TRAVELLED, JumpTable
from probloc_ros.geometry.pose import Pose
from probloc_ros.jit import kernel

FREE = 0
OCCUPIED = 100
UNKNOWN = -1
WALL_THRESHOLD = 65  # Minimum value of a wall cell; map_server's usual occupied_thresh.
WALL_BAND = (0.12, 2.0)  # m above the ground; the heights at which a 3D surface counts as a wall of a 2D map


@dataclass(frozen=True, eq=False)
class OccupancyGrid:
    """A map as in nav_msgs/OccupancyGrid: `cells[row, column]` is 0 to 100, or -1 for unknown.

    `origin` is the pose of the outer corner of cell (0, 0). Columns run along its x axis and rows along its y axis.
    """

    cells: NDArray[np.int8]
    resolution: float
    origin: Pose = Pose()

    def to_cells(self, points: Floats) -> Floats:
        """Convert map-frame `points` (2, n) to fractional (column, row) coordinates, whose floor is the cell index."""
        return self.origin.inverse().transform_points(points) / self.resolution

    def to_points(self, cells: Floats) -> Floats:
        """Convert (column, row) indices `cells` (2, n) to the cell centres in the map frame."""
        return self.origin.transform_points((np.asarray(cells) + 0.5) * self.resolution)

    def cast_rays(self, poses: Floats, rays: Floats, max_range: float = np.inf) -> Floats:
        """Return the ranges (n, b) from `poses` (3, n) along `rays` (3, b: x, y, angle in the pose's frame).

        A range ends half a cell past the edge of the first wall cell, which is the expected position of the surface. It
        is inf if no wall is hit. Rays pass through unknown cells.
        """
        grid_poses = np.vstack([self.to_cells(poses[:2]), poses[2] - self.origin.yaw])
        # The offset keeps diagonal rays from a cell centre off the corners, where they would pass between cells.
        origins = marching.to_direction_rows(grid_poses, 1e-5, 3e-5, 1.0)
        ray_rows = marching.to_direction_rows(rays, 0.0, 0.0, 1 / self.resolution)
        ranges = np.full((len(origins), len(ray_rows)), np.inf)
        _cast_rays(self._jump_table, origins, ray_rows, float(max_range), float(self.resolution), ranges.ravel())
        return ranges

    @cached_property
    def _jump_table(self) -> JumpTable:
        return marching.build_jump_table(self.cells >= WALL_THRESHOLD)


def get_cell_values(grid: OccupancyGrid, cells: Floats) -> NDArray[np.int8]:
    """Return the grid's values at fractional columns and rows (2, n). Cells beyond the grid are unknown."""
    inside = ((cells >= 0) & (cells < np.array(grid.cells.shape)[::-1, None])).all(axis=0)
    columns, rows = cells[:, inside].astype(int)
    values = np.full(cells.shape[1], UNKNOWN, np.int8)
    values[inside] = grid.cells[rows, columns]
    return values


@kernel
def _cast_rays(
    jumps: JumpTable, poses: Floats, rays: Floats, max_range: float, resolution: float, ranges: Floats
) -> None:
    state, active, stopped = marching.allocate_block()
    for first in range(0, len(ranges), BLOCK_SIZE):
        count = marching.start_block(jumps, poses, rays, max_range / resolution - 0.5, first, state, active)
        for k in stopped[: marching.march_rays(jumps, state, active, count, stopped)]:
            ranges[first + k] = (state[TRAVELLED + k] + 0.5) * resolution
