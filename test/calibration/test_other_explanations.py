"""Faulty odometry, sideslip and a changed map are not corrected as faults of the lidar."""

import numpy as np
import pytest
from calibration_runs import FAST_DRIVE, calibrate_from_truth, create_simulation, localize_run

from probloc_ros.geometry.pose import Pose
from probloc_ros.geometry.segments import Segments
from probloc_ros.maps.field import DistanceField
from probloc_ros.maps.grid import OCCUPIED, OccupancyGrid
from probloc_ros.maps.world import WallWorld
from probloc_ros.preprocessing.scan_preprocessor import ScanPreprocessor
from probloc_ros.registration.likelihood_field import LikelihoodFieldModel
from probloc_ros.replay.run import ReplayRequest, open_replay
from probloc_ros.settings import Settings
from probloc_ros.settings.simulator import SimulatorSettings
from probloc_ros.simulation.layouts import make_rectangle
from probloc_ros.simulation.recording import record
from probloc_ros.simulation.run import Simulation


def replay_simulation(simulation, directory):
    record(simulation, directory)
    with open_replay(ReplayRequest(directory / "bag", None, simulation.initial_pose)) as replay:
        results = replay.run()
    return results, replay.localizer.lidar_calibrations()["laser"]


@pytest.mark.parametrize("sweep", [0.0, 1.0])
def test_correct_lidar_loses_no_accuracy(sweep):
    simulation = create_simulation(sweep=sweep, **FAST_DRIVE)
    enabled, disabled = (localize_run(simulation, Settings(calibrate=value)) for value in (True, False))
    assert enabled.compute_rmse() < disabled.compute_rmse() + 0.001
    assert enabled.covariances[200:, 0, 0].mean() < 1.2 * disabled.covariances[200:, 0, 0].mean()
    assert enabled.calibration.advice() == []


@pytest.mark.parametrize(
    ("scenario", "duration"), [("crop_rows", 30.0), ("car_park", 20.0), ("racing", 15.0), ("truncated_yaw", 30.0)]
)
def test_changed_map_sideslip_and_truncated_yaw_lose_no_accuracy(scenario, duration):
    simulation = create_simulation(scenario, duration=duration, rays=180)
    enabled, disabled = (localize_run(simulation, Settings(calibrate=value)) for value in (True, False))
    assert enabled.calibration.faults == ()
    assert enabled.compute_rmse() < max(1.1 * disabled.compute_rmse(), disabled.compute_rmse() + 0.002)


@pytest.mark.parametrize("scenario", ["slip", "frozen_odometry", "dead_odometry", "high_noise", "kidnap", "corridor"])
def test_faulty_odometry_gives_no_lidar_fault(scenario):
    simulation = create_simulation(scenario, sweep=1.0, duration=50.0)
    calibration = calibrate_from_truth(simulation).get_calibrations()["laser"]
    assert (calibration.faults, calibration.stamp_error) == ((), 0)


def test_noisy_odometry_on_a_long_straight_gives_no_timing_error():
    simulation = create_simulation("frozen_odometry", freeze_period=1000.0, turn_noise=0.03, distance_noise=0.02)
    preprocessor = calibrate_from_truth(simulation)
    assert preprocessor.get_calibrations()["laser"].stamp_error == 0
    latest = preprocessor.observation
    scan = latest.scan._replace(time_increment=0.1 / 359)
    preprocessor.preprocess_scan(
        latest._replace(scan=scan, sweep=(latest.odometry.compose(Pose(yaw=0.2)),)), Settings()
    )
    sweep = preprocessor.get_corrected_observation().sweep
    assert latest.odometry.between(sweep[-1]).yaw == pytest.approx(0.2, abs=0.025)


@pytest.mark.parametrize("fault", [{"odometry_burst_period": 0.2}, {"odometry_delay": 0.15}], ids=str)
def test_odometry_that_is_stamped_on_receipt_does_not_shift_the_pose(tmp_path, fault):
    simulation = create_simulation(rays=180, **FAST_DRIVE | fault | {"duration": 15.0})
    results, calibration = replay_simulation(simulation, tmp_path)
    assert (calibration.trusted_stamps, calibration.stamp_error) == ("scans", 0)
    assert calibration.faults == ("delay",)
    truth = np.loadtxt(tmp_path / "truth.tum")
    assert np.nanmax(np.hypot(results["x"] - truth[:, 1], results["y"] - truth[:, 2])[20:]) < 0.03


def test_odometry_bursts_do_not_distort_a_swept_scan(tmp_path):
    simulation = create_simulation(odometry_burst_period=0.2, sweep=1.0, rays=180, **FAST_DRIVE | {"duration": 10.0})
    results, calibration = replay_simulation(simulation, tmp_path)
    truth = np.loadtxt(tmp_path / "truth.tum")
    assert calibration.sweep_error == 0
    assert np.nanmean(np.hypot(results["x"] - truth[:, 1], results["y"] - truth[:, 2])[20:]) < 0.015


def test_long_odometry_delay_is_reported_and_not_corrected():
    simulation = create_simulation(rays=180, **FAST_DRIVE | {"duration": 60.0})
    observations, truths = zip(*simulation, strict=True)
    delayed = [each._replace(odometry=observations[max(i - 25, 0)].odometry) for i, each in enumerate(observations)]
    calibration = calibrate_from_truth(simulation, list(zip(delayed, truths, strict=True))).get_calibrations()["laser"]
    assert (calibration.faults, calibration.stamp_error) == (("delay",), 0)
    assert calibration.odometry_delay == pytest.approx(2.5, abs=0.03)
    assert "s later than the scans" in calibration.advice()[0]


def test_range_offset_does_not_hide_a_pose_on_the_far_faces_of_the_walls():
    """The walls' faces are 12 cm apart, so with ranges 6 cm longer a pose that is off to one side fits well."""
    world = WallWorld(Segments.from_polylines([make_rectangle(0, 0, 5, 4)]))
    cells = np.pad(np.pad(np.zeros((99, 124), np.int8), 4, constant_values=OCCUPIED), 5)
    sensor = LikelihoodFieldModel(DistanceField(OccupancyGrid(cells, 0.04, Pose(-0.34, -0.34))), sigma=0.02)
    preprocessor, settings = ScanPreprocessor(), Settings()
    for observation, (x, y, yaw) in Simulation(SimulatorSettings(duration=30.0), world):
        preprocessor.preprocess_scan(observation, settings)
        likelihood = sensor.given(preprocessor.buffer.get_beams())
        preprocessor.update_calibration(likelihood, Pose(x + 0.08, y + 0.08, yaw))
    assert abs(preprocessor.get_calibrations()["laser"].range_offset) < 0.01
