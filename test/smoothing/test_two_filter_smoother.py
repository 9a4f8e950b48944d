"""The two-filter smoother."""

import numpy as np
import pytest

from probloc_ros.geometry.se3 import to_se3
from probloc_ros.geometry.transform_tree import Transform
from probloc_ros.io.bag_writer import BagWriter
from probloc_ros.io.trajectories import read_tum
from probloc_ros.localizer.localizer import Localizer
from probloc_ros.replay.outputs import replay_bag
from probloc_ros.smoothing.two_filter_smoother import EstimateSequence, fuse_passes, smooth_estimates
from recordings import MOUNT, record_bag, run_probloc, simulate_drive


def compute_rms(errors):
    return np.sqrt(np.mean(errors**2))


def test_backward_pass_corrects_corridor_drift(tmp_path):
    run = simulate_drive(22.0, scenario="corridor", start=(28.0, 3.0, 0.0), speed=1.5, scan_rate=5.0)
    outcome = replay_bag(record_bag(tmp_path / "bag", run), initial_pose=run.start, smooth=True)
    live, smoothed = run.errors(outcome.results.to_trajectory()), run.errors(outcome.smoothed)
    least_constrained = outcome.results["cov_xx"].argmax()  # just before the far end comes into range
    assert (smoothed[least_constrained] < live[least_constrained] / 3, compute_rms(smoothed) < compute_rms(live)) == (
        True,
        True,
    )


def test_ambiguous_interval_is_resolved(tmp_path):
    run = simulate_drive(20.0, scenario="twin_rooms")
    outcome = replay_bag(record_bag(tmp_path / "bag", run), smooth=True)
    assert outcome.results.to_trajectory().tracking[:30].sum() == 0
    assert (outcome.smoothed.tracking.all(), run.errors(outcome.smoothed).max() < 0.05) == (True, True)


def test_unconfirmed_final_pose_confirms_nothing():
    run = simulate_drive(3.0, scenario="twin_rooms")
    observations = [step.observation for step in run.steps]
    forward = EstimateSequence.create_empty(len(observations))
    forward.poses[-1] = run.steps[-1].truth
    forward.covariances[-1] = 100 * np.eye(3)
    smoothed = smooth_estimates(Localizer(run.map), observations, forward)
    assert smoothed.poses[:, :2] == pytest.approx(run.truth.poses[:2].T, abs=0.05)
    assert not smoothed.confirmed.any()


def test_kidnap_stays_discontinuous_and_live_poses_are_unchanged(tmp_path):
    run = simulate_drive(16.0, kidnap_period=10.0)
    bag = record_bag(tmp_path / "bag", run)
    assert run_probloc("replay", bag, "--out", tmp_path, "--no-report", "--smooth").status == 0
    smoothed, live = read_tum(tmp_path / "smoothed.tum"), (tmp_path / "trajectory.tum").read_text()
    assert smoothed.stamps == pytest.approx(run.truth.stamps, abs=1e-6)
    assert run.errors(smoothed).max() < 0.1
    assert run_probloc("replay", bag, "--out", tmp_path, "--no-report").status == 0
    assert ((tmp_path / "trajectory.tum").read_text(), (tmp_path / "smoothed.tum").exists()) == (live, False)


def test_late_odometry_scans_get_poses_after_clock_reset(tmp_path):
    run, arrivals = simulate_drive(), simulate_drive().truth.stamps
    stamps = arrivals - 500 * (np.arange(80) >= 70)
    with BagWriter(tmp_path / "bag") as bag:
        bag.write_grid(arrivals[0], run.map)
        bag.write_transforms([Transform(0.0, "base_link", "laser", to_se3(MOUNT))], static=True, received=arrivals[0])
        for index, step in enumerate(run.steps):
            for delayed in range(20, 61) if index == 60 else () if 20 <= index < 60 else [index]:
                odometry = to_se3(run.steps[delayed].observation.odometry)
                bag.write_transforms(
                    [Transform(stamps[delayed], "odom", "base_link", odometry)], received=arrivals[index]
                )
            bag.write_scan(step.observation.scan._replace(stamp=stamps[index]), received=arrivals[index] + 0.01)
    outcome = replay_bag(tmp_path / "bag", initial_pose=run.start, smooth=True)
    assert np.isnan(outcome.results["x"]).sum() > 20
    assert outcome.smoothed.stamps == pytest.approx(stamps, abs=1e-6)
    assert run.errors(outcome.smoothed).max() < 0.05


def test_recording_with_late_transforms_gets_all_poses(shared):
    directory = shared / "data/bags/mouse_late_tf"
    outcome = replay_bag(directory / "bagfile.bag", directory / "all.yaml", smooth=True)
    assert np.isnan(outcome.results["x"]).sum() > 100
    assert np.isfinite(outcome.smoothed.poses[0]).sum() == len(outcome.results)
    assert outcome.smoothed.fitness.mean() > outcome.results["fitness"].mean()


def test_skipped_scan_gets_pose(tmp_path):
    run = simulate_drive()
    outlier_stamp = run.truth.stamps[40]

    def occlude_scan(scan):
        return scan._replace(ranges=np.full(180, 0.3)) if scan.stamp == outlier_stamp else scan

    outcome = replay_bag(record_bag(tmp_path / "bag", run, alter=occlude_scan), initial_pose=run.start, smooth=True)
    assert np.isnan(outcome.results["odom_x"]).sum() == 1
    assert outcome.smoothed.poses[:, 10:] == pytest.approx(outcome.results.to_trajectory().poses[:, 10:], abs=0.01)


def test_smoothing_does_not_degrade_skewed_scans(tmp_path):
    run = simulate_drive(20.0, sweep=1.0, speed=2.0, turn_rate=2.5)
    outcome = replay_bag(record_bag(tmp_path / "bag", run), initial_pose=run.start, smooth=True)
    assert compute_rms(run.errors(outcome.smoothed)) < 1.005 * compute_rms(run.errors(outcome.results.to_trajectory()))


def create_estimates(x, fitness, variance=1e-4):
    count = len(x)
    covariances = np.tile(variance * np.eye(3), (count, 1, 1))
    return EstimateSequence(
        np.outer(x, [1.0, 0, 0]), covariances, np.ones(count, bool), np.broadcast_to(fitness, count) * 1.0
    )


def test_conflicting_confirmed_poses_are_not_averaged():
    forward = create_estimates([0, 0, 0, 0, 0, 9], [1, 1, 1, 0.2, 0.2, 1])
    backward = create_estimates([0.1, 9, 9, 9, 9, 9], [1, 0.3, 0.3, 1, 1, 1], variance=1.5e-4)
    fused = fuse_passes(forward, backward, np.zeros((6, 3)))
    assert fused.poses[:, 0] == pytest.approx([0, 0, 0, 9, 9, 9])
    assert fused.confirmed.tolist() == [True, False, False, False, False, True]


def test_only_excess_covariance_is_corrected():
    forward, backward = create_estimates(np.zeros(9), 1), create_estimates(np.zeros(9), 1)
    backward.poses[:, :2] = 0.1
    forward.covariances[[4, 6], 0, 0] = 1.0
    backward.covariances[6, 0, 0] = 1.0
    x, y, _ = fuse_passes(forward, backward, np.zeros((9, 3))).poses.T
    assert x == pytest.approx([0, 0, 0, 0, 0.1, 0, 0.05, 0, 0], abs=1e-3)
    assert y == pytest.approx(0)


def test_drift_to_alias_is_not_followed():
    slide = np.r_[0, np.linspace(9, 0, 199)]
    fused = fuse_passes(create_estimates(np.zeros(200), 0.2), create_estimates(slide, 0.8), np.zeros((200, 3)))
    assert fused.poses[:, 0].max() < 0.7


def test_kidnap_in_backward_pass_only_is_kept():
    forward = create_estimates([0] * 6 + [20] * 3, [1, 1, 1, 0.2, 0.2, 0.2, 1, 1, 1])
    backward = create_estimates([0] * 3 + [9] * 3 + [20] * 3, 1)
    assert fuse_passes(forward, backward, np.zeros((9, 3))).poses[:, 0].tolist() == [0] * 3 + [9] * 3 + [20] * 3


def test_single_better_scan_causes_no_jump():
    fused = fuse_passes(create_estimates([0, 0, 0], [1, 0.1, 1]), create_estimates([0, 9, 0], 1), np.zeros((3, 3)))
    assert fused.poses[:, 0].tolist() == [0, 0, 0]
