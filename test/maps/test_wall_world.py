import numpy as np
import pytest

from probloc_ros.geometry.segments import Segments
from probloc_ros.maps.grid import FREE, OCCUPIED, UNKNOWN
from probloc_ros.maps.world import WallWorld

HOUSE = [(0, 0), (6, 0), (6, 2), (3, 5), (0, 2), (0, 0)]
PILLAR = [(2, 1), (3, 1), (3, 2), (2, 2), (2, 1)]


def get_cell_value(polylines, x, y):
    grid = WallWorld(Segments.from_polylines(polylines)).to_grid(0.1)
    column, row = grid.to_cells([[x], [y]]).astype(int)
    return grid.cells[row, column].item()


@pytest.mark.parametrize(
    ("x", "y", "expected"),
    [(1, 2, FREE), (5, 2, FREE), (2.5, 1.5, UNKNOWN), (0.5, 4, UNKNOWN), (4, 5, UNKNOWN), (4.5, 3.5, OCCUPIED)],
)
def test_interior_is_free_and_exterior_is_unknown(x, y, expected):
    assert get_cell_value([HOUSE, PILLAR], x, y) == expected


def test_open_partition_keeps_exterior_unknown():
    walls = [HOUSE, [(3, 0), (3, 3)]]
    assert [get_cell_value(walls, *point) for point in [(1, 1), (5, 1), (0.5, 4)]] == [FREE, FREE, UNKNOWN]


def test_open_walls_are_surrounded_by_free_space():
    assert get_cell_value([HOUSE[:3]], 3, 1) == FREE


def test_grid_ranges_match_walls_and_exclude_clutter():
    world = WallWorld(Segments.from_polylines([HOUSE]), Segments.from_polylines([PILLAR]))
    pose, rays = np.array([[1.0], [1.5], [0]]), np.outer((0, 0, 1), np.linspace(0, 6, 100))
    assert world.cast_rays(pose, rays)[0, 0] == pytest.approx(5)
    assert np.median(abs(world.to_grid(0.05).cast_rays(pose, rays) - world.cast_rays(pose, rays))) < 0.01
