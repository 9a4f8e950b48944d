from math import pi

import numpy as np
import pytest

from probloc_ros.errors import InputError
from probloc_ros.geometry.pose import Pose
from probloc_ros.settings.simulator import SimulatorNodeSettings, SimulatorSettings
from probloc_ros.simulation.message_faults import compute_odometry_stamp, split_scan
from probloc_ros.simulation.ramp import cast_to_floor
from probloc_ros.simulation.run import Simulation


def simulate_steps(**settings):
    return list(Simulation(SimulatorSettings(**settings)).steps())


def test_sideslip_points_out_of_the_curve_and_is_not_in_the_odometry():
    steps = simulate_steps(scenario="racing", rays=2, duration=8.0)
    forward, left, turn = np.array([step.twist for step in steps if step.twist.forward > 1]).T
    assert np.arctan2(left, forward) == pytest.approx(-0.04 * np.hypot(forward, left) * turn)
    assert abs(left).max() > 0.2
    assert {step.odometry_twist.left for step in steps} == {0.0}


def test_truncated_yaw_omits_only_slow_rotation():
    steps = simulate_steps(scenario="truncated_yaw", rays=2, duration=20.0)
    true, reported = np.abs([(step.twist.turn, step.odometry_twist.turn) for step in steps]).T
    assert set(reported[(true > 0.1) & (true < 0.85)]) == {0.0}
    assert reported[true > 1.15].min() > 1.0


def test_grown_obstacles_shorten_only_their_own_ranges():
    common = {"world": "crop_rows", "start": (1.0, 2.0, 0.0), "range_noise": 0.0, "dropouts": 0.0, "duration": 0.1}
    before, after = (simulate_steps(obstacle_growth=growth, **common)[0].observation.scan for growth in (0.0, 0.18))
    assert before.ranges[[0, 180]] - after.ranges[[0, 180]] == pytest.approx([0.0, 0.18], abs=1e-5)


def test_noisy_range_limit_straddles_range_max():
    ranges = simulate_steps(scenario="noisy_range_limit", world="hall", start=(25, 16, 0), duration=0.1)[0][
        0
    ].scan.ranges
    assert (np.nanmean(ranges), np.nanstd(ranges)) == pytest.approx((3.5, 0.01), abs=0.002)


@pytest.mark.parametrize(
    ("x", "expected"),
    [(9.0, [3.0, np.inf]), (11.0, [np.inf, 3.0]), (21.0, [np.inf, np.inf])],
    ids=["before", "on", "beyond"],
)
def test_rays_ahead_and_behind_end_on_the_floor_near_a_ramp(x, expected):
    rays = np.array([[0.0, 0.0], [0.0, 0.0], [0.0, pi]])
    assert cast_to_floor(Pose(x), rays, (10.0, 20.0, 0.1), 0.2) == pytest.approx(expected)


def test_full_cover_leaves_no_distant_return():
    steps = simulate_steps(scenario="covered", cover_period=1.0, cover_duration=0.5, duration=2.0)
    assert [index for index, step in enumerate(steps) if np.nanmax(step[0].scan.ranges) < 0.4] == list(range(10, 15))


def test_burst_stamps_are_late_ordered_and_bunched():
    times = 1000 + np.arange(1, 41) / 50
    settings = SimulatorSettings(odometry_burst_period=0.2, odometry_delay=1.0)
    stamps = np.array([compute_odometry_stamp(time, settings) for time in times])
    assert (stamps >= times + 1.0).all()
    assert (np.diff(stamps) > 0).all()
    assert (np.diff(stamps) > 0.001).sum() == 3


def test_sectors_keep_each_rays_angle_and_time():
    scan = simulate_steps(sweep=1.0, duration=0.1)[0].observation.scan
    third = list(split_scan(scan, 4))[2]
    assert (third.stamp - scan.stamp, third.angle_min) == pytest.approx((0.05, 0.0), abs=1e-9)
    np.testing.assert_array_equal(third.ranges, scan.ranges[180:270])


def test_node_refuses_settings_that_only_a_bag_has():
    with pytest.raises(InputError, match="sectors: only a recording"):
        SimulatorNodeSettings(sectors=4)
