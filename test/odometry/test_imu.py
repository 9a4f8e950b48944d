from math import cos, nan, pi, sin

import numpy as np
import pytest

from probloc_ros.geometry.pose import Pose, wrap
from probloc_ros.geometry.se3 import IDENTITY, invert, rotate, to_se3
from probloc_ros.geometry.transform_tree import Transform
from probloc_ros.io.messages import Imu
from probloc_ros.localizer.pairing import Pairing
from probloc_ros.models.scan import Scan
from probloc_ros.settings import Settings

TILTED = (0.0, 0.0, 0.0, 0.0, sin(0.4), 0.0, cos(0.4))


def create_lidar_only_pairing():
    pairing = Pairing(Settings(motion_source="lidar", base_frame_id="base"))
    pairing.add_transform(Transform(0.0, "base", "laser", to_se3(Pose(0.2))), static=True)
    return pairing


def simulate_turn(pairing, seconds, rate=0.5, mount=IDENTITY, bias=0.0, is_published=lambda stamp: True):
    """Return the observations of a constant turn. The true heading is fed back after each."""
    up = np.array(rotate(invert(mount), (0.0, 0.0, 1.0)))
    observations = []
    for tick in range(round(100 * seconds)):
        stamp = tick / 100
        if is_published(stamp):
            pairing.add_imu(Imu(stamp, "imu", tuple((rate + bias) * up), tuple(9.8 * up)))
        if tick % 10 == 5:
            pairing.add_scan(Scan(stamp, np.full(11, 5.0 + stamp / 100), 0.0, 0.1, time_increment=0.008))
        for paired in iter(pairing.take, None):
            observations.append(paired.observation)
            pairing.add_estimated_odometry(paired.scan.stamp, Pose(0.0, 0.0, wrap(rate * paired.scan.stamp)))
    return observations


def compute_turns(observations):
    return wrap(np.diff([each.odometry.yaw for each in observations]))


def test_without_an_imu_no_scan_waits_and_nothing_moves():
    observations = simulate_turn(create_lidar_only_pairing(), 1.0, is_published=lambda stamp: False)
    assert [(each.odometry, each.sweep) for each in observations] == [(Pose(), ())] * 10


@pytest.mark.parametrize("is_in_tf", [True, False])
@pytest.mark.parametrize("mount", [IDENTITY, to_se3(Pose(yaw=pi / 2), upside_down=True), TILTED])
def test_the_turn_is_about_the_vertical_however_the_imu_is_mounted(mount, is_in_tf):
    pairing = create_lidar_only_pairing()
    if is_in_tf:
        pairing.add_transform(Transform(0.0, "base", "imu", mount), static=True)
    observations = simulate_turn(pairing, 8.0, mount=mount)
    assert compute_turns(observations) == pytest.approx(0.05)
    assert observations[0].odometry.between(observations[0].sweep[-1]) == pytest.approx((0, 0, 0.04))


def test_bias_is_estimated_from_the_scans():
    errors = compute_turns(simulate_turn(create_lidar_only_pairing(), 30.0, bias=0.03)) - 0.05
    assert errors[0] == pytest.approx(0.003)
    assert abs(errors[-1]) < 0.0002


def test_stopped_imu_delays_no_scan_and_is_used_again_when_it_resumes():
    observations = simulate_turn(create_lidar_only_pairing(), 6.0, is_published=lambda stamp: not 2 < stamp < 4)
    assert len(observations) == 59
    assert (compute_turns(observations)[21:39] == 0).all()
    assert [each.sweep for each in observations[21:38]] == [()] * 17
    assert compute_turns(observations)[41:] == pytest.approx(0.05)


def test_a_reading_that_is_not_finite_is_skipped():
    pairing = create_lidar_only_pairing()
    pairing.add_imu(Imu(-0.01, "imu", (0.0, 0.0, nan)))
    assert compute_turns(simulate_turn(pairing, 1.0)) == pytest.approx(0.05)
    assert pairing.invalid_motion_count == 1


def test_reading_without_a_gyro_is_ignored():
    pairing = create_lidar_only_pairing()
    for tick in range(20):
        pairing.add_imu(Imu(tick / 100, "imu", (0.0, 0.0, 3.0), has_gyro=False))
    assert (pairing.get_odometry(0.15), pairing.invalid_motion_count) == (Pose(), 0)
