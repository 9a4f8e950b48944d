"""Real lidar faults are estimated, corrected and reported."""

import numpy as np
import pytest
from calibration_runs import (
    FAST_DRIVE,
    calibrate_from_truth,
    create_simulation,
    localize_run,
    modify_scans,
    simulate_run,
)
from scipy.spatial import KDTree

from probloc_ros.models.beams import compute_endpoints
from probloc_ros.replay.run import ReplayRequest, open_replay
from probloc_ros.settings import Settings
from probloc_ros.simulation.recording import record

SECOND_HALF = np.s_[200:]


@pytest.mark.parametrize(
    ("driver", "first_ray", "sweep", "faults"),
    [
        ({"scenario": "clockwise"}, 0.1, -0.1, ("sweep",)),
        ({"scenario": "stamped_at_end"}, 0.0, -0.1, ("stamp", "sweep")),
        ({"scenario": "stamped_at_end", "sweep_reported": False, "scan_rate": 5.0}, 0.0, -0.2, ("stamp", "sweep")),
        ({"sweep": 1.0, "sweep_reported": False}, 0.0, 0.1, ("stamp", "sweep")),
        ({"stamp_delay": 0.3}, -0.3, 0.0, ("stamp",)),
        ({"sweep": 1.0, "upside_down": True, "mount_yaw": 1.6}, 0.0, 0.1, ()),
        ({"scan_rate": 40.0, "duration": 20.0, "stamp_delay": 0.06}, -0.06, 0.0, ("stamp",)),
    ],
    ids=str,
)
def test_ray_times_are_estimated(driver, first_ray, sweep, faults):
    calibration = localize_run(create_simulation(**FAST_DRIVE | driver)).calibration
    assert (calibration.first_ray, calibration.sweep) == pytest.approx((first_ray, sweep), abs=0.015)
    assert calibration.faults == faults
    assert len(calibration.advice()) == bool(faults)


@pytest.mark.parametrize("scenario", ["stamped_at_end", "uncalibrated"])
def test_pose_is_corrected_and_its_covariance_is_consistent_from_the_start(scenario):
    simulation = create_simulation(scenario, **FAST_DRIVE)
    corrected, uncorrected = (localize_run(simulation, Settings(calibrate=value)) for value in (True, False))
    assert corrected.compute_rmse(SECOND_HALF) < 0.015 < 0.05 < uncorrected.compute_rmse(SECOND_HALF)
    assert corrected.compute_coverage(np.s_[:60]) > 0.85
    assert corrected.compute_coverage() > 0.9 > 0.5 > uncorrected.compute_coverage()


@pytest.mark.parametrize("seed", range(3))
def test_unknown_reversed_sweep_does_not_turn_the_heading(seed):
    result = localize_run(create_simulation("clockwise", seed=seed, scan_rate=7.0, turn_rate=1.5, duration=8.0))
    assert result.is_tracking.mean() > 0.9
    assert np.degrees(abs(result.errors[result.is_tracking, 2]).max()) < 1.5


def test_mount_yaw_is_corrected_and_mount_position_is_reported():
    result = localize_run(create_simulation(mount_error=(0.08, -0.05, -0.06), **FAST_DRIVE))
    calibration = result.calibration
    assert (calibration.x_error, calibration.y_error) == pytest.approx((0.08, -0.05), abs=0.015)
    assert calibration.yaw_error == pytest.approx(-0.06, abs=0.008)
    assert np.median(abs(result.errors[SECOND_HALF, 2])) < 0.008
    assert result.compute_coverage(SECOND_HALF) > 0.9
    yaw_advice, position_advice = calibration.advice()
    assert "degrees to the right" in yaw_advice
    assert "not corrected" in position_advice


@pytest.mark.parametrize(("offset", "scale"), [(-0.02, 1.0), (0.02, 1.0), (0.0, 1.06), (0.01, 0.98)])
def test_range_offset_and_map_scale_are_estimated_for_each_map(offset, scale):
    simulation = create_simulation(map_scale=scale, **FAST_DRIVE)
    run = modify_scans(simulation, lambda scan: scan._replace(ranges=scan.ranges - offset / scale))
    preprocessor = calibrate_from_truth(simulation, run)
    calibration = preprocessor.get_calibrations()["laser"]
    assert calibration.range_offset == pytest.approx(offset, abs=0.003)
    assert calibration.range_scale == pytest.approx(scale, abs=0.001)
    assert ("scale" in calibration.faults) == (scale != 1)
    preprocessor.reset_map()
    calibration = preprocessor.get_calibrations()["laser"]
    assert (calibration.range_offset, calibration.range_scale) == (0.0, 1.0)


def test_each_lidar_has_its_own_calibration():
    rear = create_simulation("clockwise", mount_x=-0.2, **FAST_DRIVE)
    front_run = simulate_run(create_simulation(sweep=1.0, **FAST_DRIVE).settings)
    rear_run = modify_scans(rear, lambda scan: scan._replace(frame="rear"))
    run = [pair for both in zip(front_run, rear_run, strict=True) for pair in both]
    sweeps = {frame: each.sweep for frame, each in calibrate_from_truth(rear, run).get_calibrations().items()}
    assert sweeps == pytest.approx({"laser": 0.1, "rear": -0.1}, abs=0.01)


@pytest.mark.parametrize(
    "values", [{"motion_source": "lidar"}, {"motion_source": "cmd_vel"}, {"trusted_stamps": "scans"}]
)
def test_stamp_is_corrected_only_against_trusted_odometry(values):
    simulation = create_simulation("clockwise", stamp_delay=0.04, **FAST_DRIVE)
    calibration = calibrate_from_truth(simulation, settings=Settings(**values)).get_calibrations()["laser"]
    assert calibration.stamp_error == 0
    assert calibration.sweep == pytest.approx(-0.1, abs=0.02)


def test_time_offset_is_applied_and_withdrawn_as_the_clock_is_set():
    on_time, late = (
        list(create_simulation(stamp_delay=delay, rays=120, **FAST_DRIVE | {"duration": 100.0})) for delay in (0, 0.15)
    )
    result = localize_run(create_simulation(**FAST_DRIVE), run=on_time[:400] + late[400:800])
    assert result.calibration.stamp_error == pytest.approx(0.15, abs=0.015)
    for observation, _ in on_time[800:]:
        result.localizer.observe(observation)
    assert result.calibration.stamp_error == 0


def test_samples_are_rare_once_no_error_remains():
    simulation = create_simulation(sweep=1.0, **FAST_DRIVE)
    run = simulate_run(simulation.settings)
    early, total = (calibrate_from_truth(simulation, part).get_calibrations()["laser"] for part in (run[:200], run))
    assert 0 < total.lessons - early.lessons < early.lessons / 3


def test_only_timing_settings_reset_the_calibration():
    preprocessor = calibrate_from_truth(create_simulation("uncalibrated", duration=10.0))
    preprocessor.preprocess_scan(preprocessor.observation, Settings(beams=90))
    assert preprocessor.get_calibrations()["laser"].lessons > 10
    preprocessor.preprocess_scan(preprocessor.observation, Settings(scan_time_offset=-0.12))
    assert preprocessor.get_calibrations()["laser"].lessons == 0


def test_recalibrated_observations_lie_on_the_walls_from_the_first_scan():
    simulation = create_simulation("stamped_at_end", mount_error=(0, 0, 0.04), map_scale=1.01, **FAST_DRIVE)
    run = list(simulation)
    recorded, truths = zip(*run, strict=True)
    localizer = localize_run(simulation, run=run).localizer
    walls = KDTree(simulation.world.walls.sample_points(0.01)[0].T)

    def compute_mean_distance(observations):
        pairs = zip(observations[:100], truths, strict=False)
        points = np.hstack([truth.transform_points(compute_endpoints(each)) for each, truth in pairs])
        return walls.query(points[:, np.isfinite(points[0])].T)[0].clip(max=0.8).mean()

    corrected = list(localizer.recalibrated(recorded))
    assert compute_mean_distance(corrected) < 0.025 < 0.08 < compute_mean_distance(recorded)
    np.testing.assert_allclose(compute_endpoints(corrected[-1]), compute_endpoints(localizer.calibrated()), atol=0.02)
    rerun = localize_run(simulation, Settings(calibrate=False), list(zip(corrected, truths, strict=True)))
    assert rerun.compute_rmse(SECOND_HALF) < 0.02


@pytest.mark.parametrize(
    ("driver", "names"),
    [({"scenario": "clockwise"}, {"sweep_duration", "scan_time_offset"}), ({"stamp_delay": 0.1}, {"scan_time_offset"})],
)
def test_suggested_settings_leave_nothing_to_correct(tmp_path, driver, names):
    simulation = create_simulation(**FAST_DRIVE | driver | {"duration": 20.0})
    record(simulation, tmp_path)

    def replay_calibration(**values):
        with open_replay(ReplayRequest(tmp_path / "bag", None, simulation.initial_pose, Settings(**values))) as replay:
            replay.run()
        return replay.localizer.lidar_calibrations()["laser"]

    calibration = replay_calibration()
    assert set(calibration.settings) == names
    assert f"measured {abs(calibration.settings['scan_time_offset']):.3f} s" in calibration.advice()[0]
    assert replay_calibration(**calibration.settings).advice() == []


def test_real_turtlebot_fits_as_well_in_turns_as_on_the_straight(shared):
    directory, rows = shared / "data/bags/olin_mac_tb4", []

    def collect_row(time, observation, estimate):
        rows.append((observation.scan.stamp, observation.odometry.yaw, estimate.fitness))

    request = ReplayRequest(directory / "macfirst_floor_take_2", directory / "mac_1st_floor_9_23.yaml")
    with open_replay(request) as replay:
        replay.run([collect_row])
    stamps, headings, fitness = np.array(rows).T
    turn_rates = abs(np.gradient(np.unwrap(headings), stamps))
    assert fitness[turn_rates > 0.4].mean() > fitness[turn_rates < 0.1].mean() - 0.015
    assert next(iter(replay.localizer.lidar_calibrations().values())).sweep < -0.05
