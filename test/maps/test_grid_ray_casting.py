import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from probloc_ros.geometry.pose import Pose
from probloc_ros.maps.grid import OccupancyGrid


def cast_brute_force(grid, wall_corners, pose, ray):
    """Return the range from a slab test of every wall cell."""
    x, y, yaw = grid.origin.between(Pose(*pose).compose(Pose(*ray)))
    corners = wall_corners - (x, y)
    crossings = np.array([corners, corners + grid.resolution]) / (np.cos(yaw), np.sin(yaw))
    enter, leave = np.maximum(*np.minimum(*crossings).T).clip(0), np.minimum(*np.maximum(*crossings).T)
    return enter[enter < leave].min(initial=np.inf) + grid.resolution / 2


@settings(deadline=None, max_examples=40, derandomize=True)
@given(
    seed=st.integers(0, 2**32),
    shape=st.sampled_from([(1, 1), (7, 40), (60, 50), (700, 600)]),
    origin=st.sampled_from([Pose(), Pose(-3, 2, 2.5), Pose(5e5, 1e5, -1)]),
    max_range=st.sampled_from([1.0, np.inf]),
)
def test_ray_casting_matches_brute_force(seed, shape, origin, max_range):
    rng = np.random.default_rng(seed)
    cells = rng.choice(np.int8([0, -1, 64]), shape)
    for row, column in rng.integers(0, shape, (rng.integers(12), 2)):
        cells[row : row + shape[0] // 20 + 1, column : column + shape[1] // 20 + 1] = rng.choice([65, 100])
    grid = OccupancyGrid(cells, 0.05, origin)
    poses = np.vstack([grid.to_points((rng.uniform(-0.3, 1.3, (15, 2)) * shape[::-1]).T), rng.uniform(-7, 7, 15)])
    rays = rng.normal(0, (0.1, 0.1, 3), (18, 3)).T
    corners = np.argwhere(cells >= 65)[:, ::-1] * grid.resolution
    expected = np.array([[cast_brute_force(grid, corners, pose, ray) for ray in rays.T] for pose in poses.T])
    expected[expected > max_range] = np.inf
    np.testing.assert_allclose(grid.cast_rays(poses, rays, max_range), expected, atol=1e-3)


def test_diagonal_wall_blocks_all_rays():
    grid = OccupancyGrid(np.int8(100 * (abs(np.indices((21, 21)) - 10).sum(axis=0) == 7)), 1.0)
    rays = np.outer((0, 0, 1), np.arange(8) * np.pi / 4)
    assert grid.cast_rays(np.array([[10.5], [10.5], [0]]), rays)[0] == pytest.approx([7, 5.45] * 4, abs=1e-3)


def test_to_cells_inverts_to_points():
    grid = OccupancyGrid(np.zeros((2, 3), np.int8), 0.5, Pose(1, 2, np.pi / 2))
    np.testing.assert_allclose(grid.to_points([[2], [0]]), [[0.75], [3.25]])
    np.testing.assert_allclose(grid.to_cells([[0.75], [3.25]]), [[2.5], [0.5]])
