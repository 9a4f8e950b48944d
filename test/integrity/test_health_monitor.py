import numpy as np
import pytest

from probloc_ros.geometry.pose import Pose
from probloc_ros.integrity.estimate import Estimate
from probloc_ros.integrity.health import HealthMonitor


def use_scan(health, now, state="tracking", frame="laser", stamp=None, odometry_stamp=-np.inf):
    stamp = now if stamp is None else stamp
    health.record_arrival(frame, stamp, now, odometry_stamp)
    health.record_estimate(frame, Estimate(stamp, Pose(), np.eye(3), state))
    return health.get_status(now).state


def test_unconfirmed_estimates_are_debounced():
    health = HealthMonitor(0.7)
    states = ["lost", "tracking", "lost", "tracking", *["ambiguous"] * 4, "tracking"]
    reported = [use_scan(health, tick / 10, state) for tick, state in enumerate(states)]
    assert reported == ["lost", *["tracking"] * 6, "ambiguous", "tracking"]


def test_debouncing_does_not_restore_tracking_after_a_timeout():
    health = HealthMonitor(0.7)
    use_scan(health, 0.0)
    assert health.get_status(2.0).state == "no_input"
    assert use_scan(health, 2.1, "lost") == "lost"


def test_slow_lidar_may_miss_a_scan():
    health = HealthMonitor(0.7)
    for now in (0.0, 0.5, 1.0):
        use_scan(health, now)
    assert [health.get_status(now).state for now in (2.0, 3.0)] == ["tracking", "no_input"]


def test_one_live_lidar_is_enough():
    health = HealthMonitor(0.7)
    use_scan(health, 0.0, frame="rear")
    assert {use_scan(health, tick / 10) for tick in range(30)} == {"tracking"}


def test_constant_stamp_times_out():
    health = HealthMonitor(0.7)
    assert [use_scan(health, 5 + tick / 10, stamp=5.0) for tick in range(10)][::9] == ["tracking", "no_input"]
    assert "stamp does not advance" in health.get_status(5.9).cause


def test_timeout_applies_after_a_clock_reset():
    health = HealthMonitor(0.7)
    use_scan(health, 100.0)
    assert [health.get_status(now).state for now in (5.0, 5.9)] == ["tracking", "no_input"]


@pytest.mark.parametrize(("latency", "expected"), [(0.4, ""), (2.0, "2.00 s after"), (60, "60.00 s"), (-2, "s before")])
def test_scan_age_is_measured_from_the_stamp(latency, expected):
    health = HealthMonitor(0.7)
    states = {use_scan(health, 100 + tick / 10, stamp=100 + tick / 10 - latency) for tick in range(20)}
    assert states == {"no_input" if expected else "tracking"}
    assert expected in health.get_status(101.9).cause


@pytest.mark.parametrize(("latency", "expected"), [(0.1, "tracking"), (2.0, "no_input")])
def test_scan_age_is_measured_against_the_odometry_on_another_clock(latency, expected):
    health = HealthMonitor(0.7)
    for elapsed in np.arange(20) / 10:
        assert use_scan(health, 1.8e9 + elapsed, stamp=elapsed, odometry_stamp=elapsed + latency) == expected


def run_corrections(get_correction, tolerance=1.0):
    """Return the ticks, at 10 Hz, at which the robot is not localized."""
    health, invalid_ticks = HealthMonitor(0.7, tolerance), []
    for tick in range(60):
        health.transforms.check_correction(tick / 10, get_correction(tick), Pose(20, 0, 0))
        health.transforms.record_correction(tick / 10 + tolerance, get_correction(tick))
        if use_scan(health, tick / 10) != "tracking":
            invalid_ticks.append(tick)
    return invalid_ticks


@pytest.mark.parametrize("jump", [Pose(0.5), Pose(0, 0, 0.025)], ids=["translation", "rotation with a 20 m lever"])
def test_correction_jump_is_invalid_until_the_old_transforms_expire(jump):
    assert run_corrections(lambda tick: jump if tick >= 10 else Pose()) == list(range(10, 25))


def test_jump_that_is_undone_is_invalid_while_it_is_in_effect():
    assert set(run_corrections(lambda tick: Pose(2.0 * (tick == 10)))) >= set(range(10, 25))


def test_relocalization_lasts_until_a_correction_that_is_sent_later_takes_effect():
    health, states = HealthMonitor(0.7, 1.0), []
    for tick in range(30):
        health.transforms.check_correction(tick / 10, Pose(9.0 * (tick > 5)), Pose())
        health.transforms.record_correction(tick / 10 + 1, Pose(9.0 * (tick > 5)))
        if tick == 5:  # An operator accepts it between two scans.
            health.record_relocalization(tick / 10)
        states.append(use_scan(health, tick / 10))
    assert states == ["tracking"] * 5 + ["relocated"] * 16 + ["tracking"] * 9


def test_correction_drift_is_limited_over_the_tolerance():
    assert run_corrections(lambda tick: Pose(0.03 * tick)) == []
    assert run_corrections(lambda tick: Pose(0.03 * tick), tolerance=2.0)[-30:] == list(range(30, 60))
