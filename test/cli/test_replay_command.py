import json
import subprocess
import sys
from math import nan

import numpy as np
import pytest

from probloc_ros.geometry.pose import Pose
from probloc_ros.geometry.se3 import to_se2, to_se3
from probloc_ros.geometry.transform_tree import Transform, TransformTree
from probloc_ros.io.bag_reader import Bag
from probloc_ros.io.bag_writer import BagWriter
from probloc_ros.io.messages import parse_transform
from probloc_ros.io.results import read_poses_csv
from probloc_ros.io.trajectories import read_poses, read_tum
from probloc_ros.localizer.localizer import Localizer
from recordings import read_pose_rows, record_bag, run_probloc, simulate_drive


@pytest.fixture(scope="module")
def bag(tmp_path_factory):
    return record_bag(tmp_path_factory.mktemp("replay") / "drive")


def replay_without_report(bag, out, *options):
    run = run_probloc("replay", bag, "--out", out, "--no-report", *options)
    assert run.status == 0, run.err
    return run


def test_default_replay_localizes_and_writes_all_outputs(bag, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run, out = run_probloc("replay", bag), tmp_path / "replay-drive"
    assert (run.status, run.err, "!" in run.out) == (0, "", False)
    assert {file.name for file in out.iterdir()} == {
        *("poses.csv", "trajectory.tum", "summary.json", "report.html", "path.png", ".probloc-written")
    }
    rows, poses = read_pose_rows(out), read_poses_csv(out / "poses.csv")
    assert list(rows[0])[:10] == ["stamp", "x", "y", "yaw", "cov_xx", "cov_xy", "cov_yy", "cov_yaw", "state", "cpu_ms"]
    assert poses.stamps == pytest.approx(simulate_drive().truth.stamps, abs=1e-6)
    assert (poses.tracking[-1], simulate_drive().errors(poses)[poses.tracking].max() < 0.05) == (True, True)
    assert sum(float(row["cpu_ms"]) for row in rows) > 0
    assert read_tum(out / "trajectory.tum").poses == pytest.approx(
        poses.poses[:, np.isfinite(poses.poses[0])], abs=1e-6
    )
    assert json.loads((out / "summary.json").read_text())["last_pose"] == pytest.approx(poses.poses[:, -1], abs=1e-6)


def test_replay_matches_library_poses(bag, tmp_path):
    localizer = Localizer(simulate_drive().map, seed=7)
    localizer.set_pose(simulate_drive().start)
    expected = np.array([localizer.observe(step.observation).pose for step in simulate_drive().steps]).T
    replay_without_report(bag, tmp_path, "--seed", 7, "--initial-pose", *simulate_drive().start)
    poses = read_poses_csv(tmp_path / "poses.csv").poses
    assert poses == pytest.approx(expected, abs=0.01)  # A bag stores the angles in 32 bits.


def test_seed_determines_sampled_poses(bag, tmp_path):
    poses = []
    for seed in (7, 7, 8):
        replay_without_report(
            bag, tmp_path, "--seed", seed, "--set", "sensor_model=ray", "--initial-pose", *simulate_drive().start
        )
        poses.append(read_poses_csv(tmp_path / "poses.csv").poses)
    assert (np.array_equal(poses[0], poses[1]), np.array_equal(poses[0], poses[2])) == (True, False)


def test_settings_come_from_file_and_set_option(bag, tmp_path):
    params = tmp_path / "nav2.yaml"
    params.write_text("amcl:\n  ros__parameters:\n    set_initial_pose: true\n    initial_pose: {x: -1.0, y: -2.5}\n")
    replay_without_report(bag, tmp_path, "--params", params, "--set", "motion_source=odom")
    inputs = json.loads((tmp_path / "summary.json").read_text())["inputs"]
    assert (inputs["initial pose"], inputs["motion"]) == ("-1.000 -2.500 0.000", "/odom")
    replay_without_report(bag, tmp_path, "--params", params, "--initial-pose", "-3", "-4e0", "-.5")
    assert json.loads((tmp_path / "summary.json").read_text())["inputs"]["initial pose"] == "-3.000 -4.000 -0.500"


def test_invalid_stamps_and_values_still_give_one_row_per_scan(tmp_path):
    run, stamps = simulate_drive(), simulate_drive().truth.stamps
    with BagWriter(tmp_path / "bag") as bag:
        bag.write_grid(stamps[0], run.map)
        for index, step in enumerate(run.steps):
            scan, stamp = step.observation.scan, stamps[index] - 500 * (index >= 60)  # The clock is set back.
            pose = Pose(nan) if index == 30 else step.observation.odometry
            bag.write_transforms([Transform(stamp, "odom", "base_link", to_se3(pose))], received=stamps[index])
            scan = scan._replace(stamp=stamp, angle_min=nan if index == 40 else scan.angle_min)
            bag.write_scan(scan, received=stamps[index] + 0.15 * (index == 20))  # out of order
    result = replay_without_report(tmp_path / "bag", tmp_path, "--initial-pose", *run.start, "--mount", 0.2, 0.1, 0.5)
    poses = read_poses_csv(tmp_path / "poses.csv")
    assert poses.stamps == pytest.approx(stamps - 500 * (np.arange(80) >= 60), abs=1e-6)
    assert np.flatnonzero(np.isnan(poses.poses[0])).tolist() == [40]
    assert np.nanmax(run.errors(poses)[5:]) < 0.1
    assert "1 of 80 scans have no pose" in result.out
    assert "1 motion messages contained NaN" in result.out


def test_results_bag_matches_poses_csv(bag, tmp_path):
    replay_without_report(bag, tmp_path, "--mcap", "--initial-pose", *simulate_drive().start)
    poses, tree = read_poses_csv(tmp_path / "poses.csv"), TransformTree()
    with Bag(tmp_path / "results.mcap") as results:
        assert set(results.topics) == {"/map", "/tf", "/scan", "/amcl_pose", "/particles", "/particle_cloud", "/path"}
        clouds = [cloud for _, _, cloud in results.read_messages(["/particle_cloud"])]
        weights = [[particle.weight for particle in cloud.particles] for cloud in clouds]
        assert [sum(row) for row in weights] == pytest.approx([1] * len(weights))
        assert any(max(row) > min(row) for row in weights)  # They are equal after resampling.
        assert read_poses(results, "/amcl_pose").covariances == pytest.approx(poses.covariances)
        for _, _, message in results.read_messages(["/tf"]):
            for transform in message.transforms:
                tree.add(parse_transform(transform))
    lidar = Pose(*poses.poses[:, 40]).compose(Pose(0.2, 0.1, 0.5))
    assert to_se2(tree.lookup("map", "laser", poses.stamps[40])) == pytest.approx(lidar, abs=1e-5)


def test_results_bag_has_no_pose_before_confirmation(tmp_path):
    replay_without_report(record_bag(tmp_path / "bag", simulate_drive(20.0, scenario="twin_rooms")), tmp_path, "--mcap")
    poses = read_poses_csv(tmp_path / "poses.csv")
    with Bag(tmp_path / "results.mcap") as results:
        links = [
            parse_transform(each) for _, _, message in results.read_messages(["/tf"]) for each in message.transforms
        ]
        first = [read_poses(results, "/amcl_pose").stamps[0], min(link.stamp for link in links if link.parent == "map")]
    confirmed = poses.tracking.argmax()
    assert np.isfinite(poses.poses[0, confirmed - 10])
    assert first == pytest.approx([poses.stamps[confirmed]] * 2, abs=1e-5, rel=0)


def test_unconfirmed_last_pose_is_labelled(bag, tmp_path):
    symmetric_bag = record_bag(tmp_path / "bag", simulate_drive(1.0, scenario="twin_rooms"))
    outputs = [
        run_probloc("replay", each, "--out", tmp_path / "out", "--no-report").out for each in (symmetric_bag, bag)
    ]
    assert ["(not confirmed)" in out for out in outputs] == [True, False]


def test_failed_run_keeps_earlier_results(bag, tmp_path):
    def oversize_one_scan(scan):
        return scan._replace(ranges=np.ones(100_001)) if scan.stamp == simulate_drive().truth.stamps[70] else scan

    replay_without_report(bag, out := tmp_path / "out", "--mcap")
    before = {file.name: file.read_bytes() for file in out.iterdir()}
    run = run_probloc("replay", record_bag(tmp_path / "bad", alter=oversize_one_scan), "--out", out, "--mcap")
    assert (run.status, "100,001 rays, more than the limit" in run.err) == (1, True)
    assert {file.name: file.read_bytes() for file in out.iterdir()} == before


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--map", "absent.yaml"], "absent.yaml: No such file"),
        (["--map", "a\nb\x1b[0m.pgm"], r"a\nb\x1b[0m.pgm: an image has no scale"),
        (["--initial-pose", "nan", "0", "0"], "three finite numbers"),
        (["--set", "partcles=5"], 'The nearest is "particles"'),
        (["--set", "particles=1e9"], "particles: 1000000000 is not allowed"),
        (["--set", "particles"], "Write NAME=VALUE"),
        (["--out", "file/out"], "cannot write there"),
    ],
)
def test_invalid_option_gives_one_line_error_and_writes_nothing(bag, tmp_path, monkeypatch, options, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "file").touch()
    run = run_probloc("replay", bag, *options)
    assert (run.status, len(run.err.splitlines()), message in run.err) == (1, 1, True), run.err
    assert [file.name for file in tmp_path.iterdir()] == ["file"]


@pytest.mark.parametrize(
    ("directory", "recording", "map", "end"),
    [
        ("olin_mac_tb4", "macfirst_floor_take_2", "mac_1st_floor_9_23", (8.15, -14.71, -1.02)),
        ("waterloo_mte544", "point2", "map_maze_1", (-0.29, -1.49, 3.07)),
        ("mit_rss", "localization_bag3.bag", "stata_basement", (-17.89, 8.65, 1.02)),
    ],
)
def test_real_recordings_end_at_scan_matched_pose(shared, tmp_path, directory, recording, map, end):
    replay_without_report(
        shared / "data/bags" / directory / recording, tmp_path, "--map", shared / f"data/bags/{directory}/{map}.yaml"
    )
    assert read_poses_csv(tmp_path / "poses.csv").poses[:, -1] == pytest.approx(end, abs=0.1)


def test_help_avoids_heavy_imports():
    command = [sys.executable, "-X", "importtime", "-m", "probloc_ros", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True, timeout=60)
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert ("replay" in result.stdout, "typer" in imported) == (True, True)
    assert not imported & {"numpy", "numba", "rclpy", "rosbags", "matplotlib", "rich"}
