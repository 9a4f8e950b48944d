from math import cos, sin

import numpy as np
import pytest

from probloc_ros.geometry.pose import Pose
from probloc_ros.geometry.se3 import IDENTITY, to_se3
from probloc_ros.geometry.transform_tree import Transform
from probloc_ros.odometry.odometry_monitor import OdometryMonitor


def build_samples(rate, speed, offset=0.0, start=0.0, end=6.0, child="base"):
    """Return odometry along a circle of radius 4 m, displaced by `offset` in x."""
    angles = [(stamp, speed * stamp / 4) for stamp in np.arange(start, end, 1 / rate).tolist()]
    return [Transform(t, "odom", child, to_se3(Pose(4 * sin(a) + offset, 4 - 4 * cos(a), a))) for t, a in angles]


def run_monitor(samples):
    monitor = OdometryMonitor("odom", "base")
    monitor.accept_transform(Transform(0.0, "footprint", "base", IDENTITY), static=True)
    return monitor, [sample for sample in samples if monitor.accept_transform(sample)]


@pytest.mark.parametrize("child", ["base", "footprint"])
@pytest.mark.parametrize(("speed", "offset"), [(0.0, 0.2), (0.5, 0.4), (3.0, 1.5), (0.5, 20.0)])
def test_second_publisher_is_detected_and_rejected(speed, offset, child):
    first, second = build_samples(50, speed, child=child), build_samples(30, speed, offset, 1.003, child=child)
    monitor, accepted = run_monitor(sorted(first + second))
    assert monitor.max_separation == pytest.approx(offset, abs=0.1)
    assert [sample for sample in accepted if sample != second[0]] == first


def test_slow_second_publisher_is_detected():
    monitor, _ = run_monitor(sorted(build_samples(50, 0.5) + build_samples(1, 0.5, 0.6, 1.003)))
    assert monitor.conflict_stamp > 5


def test_second_publisher_is_used_once_the_first_stops():
    second = build_samples(30, 0.5, 1.0, 1.003)
    monitor, accepted = run_monitor(sorted(build_samples(50, 0.5, end=3.0) + second))
    assert accepted[-70:] == second[-70:]
    assert monitor.conflict_stamp < 3.1


@pytest.mark.parametrize(("rate", "speed"), [(2, 1.0), (10, 2.0), (50, 8.0)])
@pytest.mark.parametrize("is_shuffled", [False, True])
def test_one_publisher_is_no_conflict_at_any_speed_or_order(rate, speed, is_shuffled):
    samples, rng = build_samples(rate, speed, end=30.0), np.random.default_rng(0)
    samples.sort(key=lambda sample: sample.stamp + is_shuffled * rng.uniform(0, 3 / rate))
    monitor, accepted = run_monitor(samples)
    assert (monitor.conflict_stamp, monitor.jump_stamp, accepted) == (None, None, samples)


@pytest.mark.parametrize("gap", [0.0, 2.0])
def test_reset_is_a_jump_and_no_conflict(gap):
    samples = build_samples(50, 0.5, 13.0, end=2.0) + build_samples(50, 0.5, start=2.0 + gap)
    monitor, accepted = run_monitor(samples)
    assert (monitor.jump_stamp, monitor.conflict_stamp, accepted) == (2.0 + gap, None, samples)


def test_other_children_of_the_odometry_frame_are_ignored():
    docks = build_samples(10, 0.0, child="dock") + build_samples(10, 0.0, 5.0, 0.05, child="dock")
    monitor, _ = run_monitor(sorted(build_samples(50, 0.5) + docks))
    assert (monitor.jump_stamp, monitor.conflict_stamp) == (None, None)
