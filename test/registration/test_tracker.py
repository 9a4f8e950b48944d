"""One step of the tracker, on noise-free scans."""

import numpy as np
import pytest

from front_end import SyntheticFrontEnd
from probloc_ros.geometry.pose import Pose
from probloc_ros.geometry.symmetric import as_matrix
from probloc_ros.odometry.wheel_model import SLIP
from synthetic_scans import cast_ranges

START = Pose(3.0, 2.5, 0.3)


def take_step(front_end, step, reported, period=0.1):
    return front_end.register_ranges(cast_ranges("room", START.compose(step)), reported, period)


def test_restart_converges_from_offset_pose():
    front_end = SyntheticFrontEnd("room", Pose(3.2, 2.35, 0.33), ranges=cast_ranges("room", START), sigma=0.25)
    assert front_end.tracker.get_registration().pose == pytest.approx(START, abs=0.005)
    assert front_end.tracker.get_registration().statistics.fitness == 1


def test_nominal_step_is_corrected_by_map():
    step = Pose(0.2, 0.0, 0.05)
    front_end = SyntheticFrontEnd("room", START)
    result = take_step(front_end, step, Pose(0.21, 0.0, 0.06), period=1.0)
    assert front_end.tracker.latest.motion.mode == 0
    assert result.pose == pytest.approx(START.compose(step), abs=0.004)


def test_spinning_wheels_select_slip_mode():
    front_end = SyntheticFrontEnd("room", START)
    result = take_step(front_end, Pose(), Pose(0.4))
    assert front_end.tracker.latest.motion.mode >= SLIP
    assert result.pose == pytest.approx(START, abs=0.005)


def test_unreported_turn_is_found_by_large_displacement_fallback():
    step = Pose(0.05, 0.0, 0.8)
    front_end = SyntheticFrontEnd("room", START)
    result = take_step(front_end, step, Pose())
    assert front_end.tracker.latest.motion.mode >= SLIP
    assert result.pose == pytest.approx(START.compose(step), abs=0.01)


def test_submap_measures_step_without_map_pose_or_wheels():
    step = Pose(0.08, 0.0, 0.03)
    front_end = SyntheticFrontEnd("room", START, has_pose=False, has_wheels=False)
    take_step(front_end, step, Pose())
    assert front_end.tracker.latest.uses_submap
    assert front_end.odometry.pose == pytest.approx(step, abs=0.015)


def test_repeated_scan_does_not_shrink_covariance():
    front_end = SyntheticFrontEnd("room", START)
    first, *_, last = (take_step(front_end, Pose(), Pose()).covariance for _ in range(20))
    assert last == pytest.approx(first, rel=0.01, abs=1e-9)


def test_scan_without_returns_follows_odometry():
    front_end = SyntheticFrontEnd("room", START)
    before = front_end.tracker.get_registration()
    result = front_end.register_ranges(np.full(180, np.inf), Pose(0.1), period=1.0)
    assert result.pose == pytest.approx(START.compose(Pose(0.1)), abs=0.005)
    assert result.covariance[0] > before.covariance[0]
    assert result.statistics == before.statistics


def test_degenerate_direction_follows_odometry_and_gains_no_information():
    front_end = SyntheticFrontEnd("corridor", Pose(20.0, 1.0))
    variances = []
    for index in range(1, 21):  # The wheels report 3 % too much, and a lateral drift.
        ranges = cast_ranges("corridor", Pose(20 + 0.1 * index, 1.0), 0.01, index)
        result = front_end.register_ranges(ranges, Pose(0.103 * index, 0.002 * index), period=0.5)
        variances.append(result.covariance[0])
    assert result.pose == pytest.approx((22.06, 1.0, 0.0), abs=0.01)
    assert (np.diff(variances) > 0).all()
    assert result.covariance[3] < 0.01**2 < 0.07**2 < result.covariance[0]


def test_shallow_bends_correct_pose_and_lidar_odometry_during_wheel_spin():
    front_end = SyntheticFrontEnd("track", Pose(20.0, 1.0))
    for index in range(1, 41):  # The wheels report 20 % too much, which adds up to 1.2 m.
        ranges = cast_ranges("track", Pose(20 + 0.15 * index, 1.0), 0.01, index)
        result = front_end.register_ranges(ranges, Pose(0.18 * index), period=0.2)
    assert result.pose == pytest.approx((26.0, 1.0, 0.0), abs=0.1)
    assert front_end.odometry.pose[0] == pytest.approx(6.0, abs=0.2)


def test_absolute_measurement_is_fused_by_kalman_update():
    tracker = SyntheticFrontEnd("corridor", Pose(20.0, 1.0), sigma=0.2).tracker
    before = tracker.get_registration()
    tracker.fuse_measurement(np.array([0.1, 0.0, 0.0]), np.diag([1 / before.covariance[0], 0.0, 0.0]))
    assert tracker.get_registration().pose[0] == pytest.approx(before.pose[0] + 0.05)
    assert as_matrix(tracker.get_registration().covariance)[0, 0] == pytest.approx(before.covariance[0] / 2)
