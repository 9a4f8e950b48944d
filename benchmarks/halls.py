"""The map and the scans on which single updates of probloc and its peers are timed."""

from math import pi, tau

import numpy as np

from probloc_ros.geometry.pose import Pose
from probloc_ros.maps.grid import OCCUPIED, OccupancyGrid
from probloc_ros.models.scan import Observation, Scan

_HALL_SIZE = 333  # cells
_BOX_SIZE = 12  # cells
_PATH_ROW = 500  # the row that the robot drives along
_SCAN_SPACING = 0.26  # m; just above the keyframe spacing


def build_halls_map(columns: int = 1000, rows: int = 1000) -> OccupancyGrid:
    """Return a fully known 5 cm grid of square halls with doors, and one box per 100 m^2."""
    cells = np.zeros((rows, columns), np.int8)
    along = np.arange(columns) % _HALL_SIZE
    across = np.arange(rows) % _HALL_SIZE
    cells[np.ix_(across < 2, abs(along - 100) >= 20)] = cells[np.ix_(abs(across - 100) >= 20, along < 2)] = OCCUPIED
    cells[:2] = cells[-2:] = cells[:, :2] = cells[:, -2:] = OCCUPIED
    for row, column in np.random.default_rng(0).integers(0, (rows, columns), (cells.size // 40_000, 2)):
        if abs(row - _PATH_ROW) > 30:
            cells[row : row + _BOX_SIZE, column : column + _BOX_SIZE] = OCCUPIED
    return OccupancyGrid(cells, 0.05)


def simulate_scans(grid: OccupancyGrid, ray_count: int, scans: int = 16) -> list[Observation]:
    """Return observations with 1 cm range noise along a straight line. The odometry is the true pose."""
    poses = [Pose(22 + _SCAN_SPACING * k, _PATH_ROW * grid.resolution) for k in range(scans)]
    ray_geometry = np.outer([0, 0, 1], np.linspace(-pi, pi, ray_count, endpoint=False))
    ranges = np.random.default_rng(1).normal(grid.cast_rays(np.array(poses).T, ray_geometry), 0.01)
    return [
        Observation(Scan(0.5 * k, ranges[k], -pi, tau / ray_count, 0.0, 60.0), pose) for k, pose in enumerate(poses)
    ]
