import numpy as np
import pytest

from probloc_ros.geometry.pose import Pose
from probloc_ros.maps.grid import OccupancyGrid
from probloc_ros.report.scene import build_display_grid, crop_grid, split_path


def test_thin_wall_keeps_its_position_after_cropping_and_downsampling():
    cells = np.full((400, 600), -1, dtype=np.int8)
    cells[50:350, 100:500], cells[201, 333] = 0, 100
    grid = OccupancyGrid(cells, 0.05, Pose(5e5, -7.0, 2.0))
    wall = grid.to_points(np.array([[333], [201]]))
    drawn = build_display_grid(crop_grid(grid, np.array([wall[:, 0] - 4, wall[:, 0] + 4])), max_pixels=80)
    assert max(drawn.cells.shape) <= 80
    assert drawn.to_points(np.array(np.nonzero(drawn.cells == 100)[::-1])) == pytest.approx(wall, abs=0.11)


def test_path_is_split_at_state_changes_jumps_and_gaps():
    x = np.array([0, 1, 2, 3, 30, 31, np.nan, 32])
    lines = split_path(np.array([x, 0 * x]), list("aabbbbbb"))
    assert [(state, points[0].tolist()) for state, points in lines] == [
        ("a", [0, 1]),
        ("b", [1, 2, 3]),
        ("b", [30, 31]),
        ("b", [32]),
    ]
