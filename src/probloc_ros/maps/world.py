"""Worlds made of wall segments."""

from dataclasses import dataclass, field

import numpy as np

from probloc_ros.arrays import Bools, Floats
from probloc_ros.geometry.pose import Pose
from probloc_ros.geometry.segments import Segments
from probloc_ros.maps.grid import FREE, OCCUPIED, UNKNOWN, OccupancyGrid

_MARGIN = 10  # cells around the walls


@dataclass(frozen=True, eq=False)
class WallWorld:
    """A map of wall segments, and `clutter`: unmapped obstacles that a simulation may add."""

    walls: Segments
    clutter: Segments = field(default_factory=lambda: Segments.from_polylines([]))

    def cast_rays(self, poses: Floats, rays: Floats, max_range: float = np.inf) -> Floats:
        """Return the ranges to the walls; see `Segments.cast_rays`."""
        return self.walls.cast_rays(poses, rays, max_range)

    def to_grid(self, resolution: float = 0.05) -> OccupancyGrid:
        """Rasterize the walls to an occupancy grid. Cells outside the building and inside pillars are unknown.

        Cell centres are multiples of `resolution`, so that walls at round coordinates are not displaced.
        """
        low, high = self.walls.compute_bounds()
        corner = (np.round(low / resolution) - _MARGIN - 0.5) * resolution
        columns, rows = ((high - corner) / resolution).astype(int) + _MARGIN + 1
        outline = Segments((self.walls.ends - np.tile(corner, 2)) / resolution)
        walls = np.zeros((rows, columns), bool)
        column, row = outline.sample_points(0.25)[0].astype(int)
        walls[row, column] = True
        cells = np.where(_compute_free_mask(outline, walls), np.int8(FREE), np.int8(UNKNOWN))
        cells[walls] = OCCUPIED
        return OccupancyGrid(cells, resolution, Pose(float(corner[0]), float(corner[1])))


Map = OccupancyGrid | WallWorld


def _compute_free_mask(outline: Segments, walls: Bools) -> Bools:
    """Return the interior of `outline` if it is closed, else the area that `walls` enclose, else all cells."""
    _, degrees = np.unique(outline.ends.reshape(-1, 2).round(6), axis=0, return_counts=True)
    if (degrees % 2 == 0).all():
        return _fill_even_odd(outline, walls.shape)
    from scipy.ndimage import binary_fill_holes  # Slow to import, and seldom needed.

    enclosed: Bools = binary_fill_holes(walls)
    return enclosed if (enclosed & ~walls).mean() > 0.2 else np.ones_like(walls)


def _fill_even_odd(outline: Segments, shape: tuple[int, ...]) -> Bools:
    """Return the cells with an odd number of segments to their left. Edges are half-open: a vertex counts once."""
    crossings = np.zeros(shape, bool)
    for x1, y1, x2, y2 in outline.ends - 0.5:
        rows = np.arange(np.ceil(min(y1, y2)), np.ceil(max(y1, y2)), dtype=int)
        crossings[rows, np.ceil(x1 + (rows - y1) * (x2 - x1) / (y2 - y1)).astype(int)] ^= True
    return np.logical_xor.accumulate(crossings, axis=1)
