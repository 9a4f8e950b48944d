import numpy as np
import pytest

from probloc_ros.geometry.pose import Pose
from probloc_ros.models.beams import compute_endpoints, select_beams
from probloc_ros.models.scan import Mount, Observation, Scan


def create_observation(ranges, increment=np.pi / 2, **fields):
    return Observation(Scan(0.0, np.array(ranges, float), 0.0, increment, 0.1, 10.0), Pose(), **fields)


def test_only_valid_ranges_give_points():
    points = compute_endpoints(create_observation([np.nan, np.inf, -np.inf, 0.0, 0.05, 10.0, 11.0, 0.1, 9.9]))
    assert np.isfinite(points[0]).tolist() == [False] * 7 + [True] * 2


def test_the_first_ray_is_at_angle_min():
    assert compute_endpoints(create_observation([1, 2, 3])) == pytest.approx(
        np.array([[1, 0, -3], [0, 2, 0]]), abs=1e-6
    )


def test_upside_down_mount_reverses_the_ray_order():
    points = compute_endpoints(create_observation([1, 2], mount=Mount.level(0.5, 0.0, np.pi / 2, upside_down=True)))
    assert points == pytest.approx(np.array([[0.5, 2.5], [1, 0]]), abs=1e-6)


def test_each_ray_starts_where_the_base_was_at_its_time():
    points = compute_endpoints(create_observation([1, 1, 1], increment=0.0, sweep=(Pose(0.2, 0.0, np.pi / 2),)))
    assert points == pytest.approx(np.array([[1, 0.1 + 0.5**0.5, 0.2], [0, 0.5**0.5, 1]]), abs=1e-6)


def test_beams_are_spaced_by_surface_length():
    beams = select_beams(create_observation([0.3] * 270 + [4.0] * 90, np.pi / 180), 60)
    assert beams.points.shape[1] in (59, 60)
    assert np.mean(np.hypot(*beams.points[:2]) < 1) == pytest.approx(81 / 441, abs=0.03)
    assert beams.surface == pytest.approx(441 * np.pi / 180)


def test_overhead_ray_starts_near_its_endpoint():
    observation = create_observation([2, 3])
    beams = select_beams(observation._replace(scan=observation.scan._replace(overhead=np.array([False, True]))), 10)
    assert beams.points == pytest.approx(np.array([[2, 0], [0, 3], [0, 0], [0, 2.9]]), abs=1e-6)


def test_range_limits_narrow_those_of_the_scan():
    assert select_beams(create_observation([0.5, 2.0, 6.0]), 100, 1.0, 5.0).points.shape[1] == 1
