"""Lidar odometry: without wheel odometry, with wheel faults, and outside the map.

The bounds on the error and on false alarms are the field benchmark's targets for that kind of fault.
"""

import numpy as np
import pytest

from localizer.runs import (
    compute_offsets,
    compute_position_sigmas,
    create_localizer,
    find_overconfident,
    modify_observations,
    record_scenario,
    run_scenario,
)
from probloc_ros.experiments.trials import run_localizer
from probloc_ros.geometry.pose import Pose
from probloc_ros.replay.outputs import replay_bag
from probloc_ros.settings import Settings

SEEDS = range(2)
WARM_UP_TIME = 5.0  # s that the benchmark excludes


def run_without_wheels(scenario="low_noise", **changes):
    recording = record_scenario(scenario, **changes)
    scans_only = modify_observations(recording, odometry=lambda *_: Pose(), sweep=lambda *_: ())
    return run_localizer(create_localizer(recording, Settings(motion_source="lidar")), scans_only)


def compute_estimated_motion(run):
    """Return the motion since the first scan, (3, scans), from `Estimate.odometry`."""
    return np.array([run.estimates[0].odometry.between(estimate.odometry) for estimate in run.estimates]).T


def compute_true_motion(run):
    poses = list(map(Pose._make, run.truth.poses.T.tolist()))
    return np.array([poses[0].between(pose) for pose in poses]).T


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(
    "changes",
    [{}, {"speed": 1.5, "turn_rate": 1.9}, {"people": 10}, {"sweep": 1.0}, {"omnidirectional": True}],
    ids=["slow", "fast", "among people", "sweeping", "sideways"],
)
def test_tracks_without_wheel_odometry(changes, seed):
    run = run_without_wheels(world="random", map_kind="surveyed", seed=seed, duration=30.0, **changes)
    scores = run.compute_scores(WARM_UP_TIME)
    assert scores.rmse < 0.05
    assert scores.median < 0.03
    assert scores.lost == 0
    assert scores.false_alarm < 3
    assert scores.coverage >= 90


@pytest.mark.parametrize("seed", SEEDS)
def test_lidar_odometry_is_smooth_with_low_drift(seed):
    run = run_without_wheels(world="random", seed=seed, duration=40.0, start_error=0.25)
    true = compute_true_motion(run)[:2]
    drift = compute_estimated_motion(run)[:2] - true
    assert np.hypot(*drift[:, -1]) < 0.02 * np.hypot(*np.diff(true)).sum()
    assert np.hypot(*np.diff(drift)).max() < 0.05


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(
    ("scenario", "changes", "rmse"),
    [
        ("frozen_odometry", {"duration": 40.0}, 0.1),
        ("dead_odometry", {"duration": 40.0}, 0.05),
        ("slip", {"world": "hotel", "slip_period": 6.0, "duration": 30.0}, 0.04),
    ],
    ids=["frozen between identical doors", "never moving", "spinning between identical doors"],
)
def test_wheel_faults_are_rejected(scenario, changes, rmse, seed):
    run = run_scenario(scenario, seed=seed, **changes)
    scores = run.compute_scores(WARM_UP_TIME)
    assert scores.rmse < rmse
    assert scores.lost == 0
    assert scores.false_alarm < 10
    assert find_overconfident(run).mean() < 0.005


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("scenario", ["crowd", "trailer"])
def test_moving_objects_do_not_move_parked_robot(scenario, seed):
    run = run_without_wheels(scenario, seed=seed, wait=99.0, duration=20.0)
    assert min(estimate.fitness for estimate in run.estimates) < 0.7
    assert run.errors[10:].max() < 0.05


@pytest.mark.parametrize("seed", SEEDS)
def test_lidar_only_covariance_grows_in_degenerate_corridor(seed):
    run = run_without_wheels("corridor", seed=seed, duration=60.0)
    assert not find_overconfident(run).any()
    assert run.compute_scores().coverage >= 90
    assert run.estimates[-1].state != "tracking"
    assert compute_position_sigmas(run)[-1] > 1


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("localize", [run_scenario, run_without_wheels], ids=["poor wheels", "no wheels"])
def test_crosses_unmapped_area_without_jump(localize, seed):
    wheels = {"distance_scale": 0.95, "turn_scale": 1.08, "drift": 0.02, "distance_noise": 0.05, "turn_noise": 0.05}
    run = localize("off_map", world="random", seed=seed, **wheels)
    assert min(estimate.fitness for estimate in run.estimates) < 0.3
    assert run.errors[10:].max() < 0.3
    assert np.hypot(*np.diff(compute_offsets(run)))[10:].max() < 0.1
    assert run.compute_scores().coverage >= 90
    assert run.errors[-1] < 0.03
    assert run.estimates[-1].state == "tracking"


UNSTEADY_CONFIRMATION = pytest.mark.xfail(
    reason="Until the map's scale error of 5.5 % is corrected, the right pose's probability varies from 0.91 to 0.99."
)


def replay_recording(shared, directory, recording, map):
    directory = shared / "data/bags" / directory
    return replay_bag(directory / recording, directory / f"{map}.yaml").results


@pytest.mark.parametrize(
    "bag",
    [
        pytest.param(("pcar_no_odometry", "csmfail.bag", "pcar_map_rplidar"), marks=UNSTEADY_CONFIRMATION),
        ("olin_mac_tb4", "macfirst_floor_take_2", "mac_1st_floor_9_23"),
        ("waterloo_mte544", "point2", "map_maze_1"),
        ("mit_rss", "localization_bag3.bag", "stata_basement"),
        ("birmingham_stage_sim", "simpath2.bag", "meeting"),
    ],
    ids=lambda bag: bag[0],
)
def test_recording_stays_confirmed_after_cold_start(shared, bag):
    results = replay_recording(shared, *bag)
    is_used = np.isfinite(results["odom_x"])  # Stage repeats some scans, and those are skipped.
    is_tracking = results.states[is_used] == "tracking"
    first = np.argmax(is_tracking)
    assert is_tracking[first:].mean() > 0.95
    assert np.hypot(*np.diff([results["x"][is_used], results["y"][is_used]]))[first:].max() < 0.5


def test_lidar_only_recording_is_confirmed_at_reference_pose_on_oversized_map(shared):
    results = replay_recording(shared, "pcar_no_odometry", "csmfail.bag", "pcar_map_rplidar")
    assert [results[name][-1] for name in ("x", "y", "yaw")] == pytest.approx((4.1, 0.0, -0.12), abs=0.15)
    assert (results.states[-len(results) // 4 :] == "tracking").all()
