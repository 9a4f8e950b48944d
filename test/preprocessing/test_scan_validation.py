import numpy as np
import pytest

from probloc_ros.geometry.pose import Pose
from probloc_ros.models.scan import Scan
from probloc_ros.preprocessing.outlier_scan_detector import OutlierScanDetector
from probloc_ros.preprocessing.stale_scan_detector import StaleScanDetector
from probloc_ros.settings.simulator import SimulatorSettings
from probloc_ros.simulation.run import Simulation

ROOM = 3 + np.sin(np.linspace(0, 6, 360))


def find_first_frozen(scans, speed=0.0):
    """Return the index of the first scan that is reported as frozen, at 10 Hz."""
    detector = StaleScanDetector()
    inputs = ((Scan(n / 10, ranges, 0.0, 0.01), Pose(speed * n / 10)) for n, ranges in enumerate(scans))
    return next((n for n, (reading, odometry) in enumerate(inputs) if detector.is_frozen(reading, odometry)), None)


def test_repeated_ranges_are_frozen_once_the_robot_has_moved():
    assert find_first_frozen([ROOM] * 100, speed=0.06) == 7


@pytest.mark.parametrize("lag", [-1, 1])
def test_noiseless_lidar_is_not_frozen_when_odometry_is_offset_by_one_scan(lag):
    """As in Stage: the robot is at rest, drives, and is at rest again."""
    detector = StaleScanDetector()
    for n in range(40):
        measured, reported = (0.05 * np.clip(tick - 10, 0, 10) for tick in (n, n - lag))
        assert not detector.is_frozen(Scan(n / 10, ROOM + measured, 0.0, 0.01), Pose(reported))
        assert detector.is_stale == (n == (21 if lag > 0 else 10))


@pytest.mark.parametrize("speed", [0.0, 0.005])
def test_repeated_ranges_are_not_frozen_while_odometry_only_drifts(speed):
    assert find_first_frozen([ROOM] * 1000, speed) is None


def test_scans_without_returns_are_not_frozen():
    assert find_first_frozen([np.full(360, np.inf)] * 20, speed=1.0) is None


def test_at_rest_only_a_lidar_that_had_noise_can_be_frozen():
    noisy = list(ROOM + np.random.default_rng(0).normal(0, 0.005, (8, 360)))
    assert find_first_frozen(noisy + noisy[-1:]) == 8
    settling = [ROOM + 0.01 * np.cos(np.linspace(0, 6, 360)) / n for n in range(1, 9)]
    assert find_first_frozen(settling + settling[-1:] * 20) is None
    passer_by = [np.where(np.arange(360) // 20 == n, 1.0, ROOM) for n in range(8)]
    assert find_first_frozen(passer_by + [ROOM] * 20) is None


@pytest.mark.parametrize("noise", [0.0, 0.002])
def test_without_odometry_only_noise_tells_a_frozen_lidar_from_a_sudden_stop(noise):
    simulation = Simulation(SimulatorSettings(world="apartment", range_noise=noise, duration=10.0))
    scans = [observation.scan.ranges for observation, _ in simulation]
    indices = {find_first_frozen([*scans[end - 5 : end], scans[end - 1]]) for end in range(15, len(scans))}
    assert indices == {5 if noise else None}


def test_only_the_first_of_consecutive_changed_scans_is_an_outlier():
    detector, covered = OutlierScanDetector(), np.full(360, 0.3)
    scans = [np.full(360, np.inf), ROOM, covered, ROOM, covered, covered, covered]
    assert [n for n, ranges in enumerate(scans) if detector.is_outlier(Scan(0.0, ranges, 0.0, 0.0175))] == [2, 4]


def test_fast_driving_through_a_crowd_gives_no_outlier():
    detector, simulation = (
        OutlierScanDetector(),
        Simulation(SimulatorSettings(speed=1.5, turn_rate=2.5, people=25, duration=30.0)),
    )
    assert not any(detector.is_outlier(observation.scan) for observation, _ in simulation)


def test_slow_lidar_turning_in_a_corridor_gives_no_outlier():
    detector, angles = OutlierScanDetector(), np.radians(np.arange(-90, 90))
    for heading in np.arange(0.01, 7, 0.5):
        assert not detector.is_outlier(Scan(0.0, 1 / np.abs(np.sin(heading + angles)), angles[0], np.radians(1)))
