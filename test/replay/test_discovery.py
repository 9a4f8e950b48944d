from math import pi

import numpy as np
import pytest

from probloc_ros.errors import InputError
from probloc_ros.geometry.pose import Pose
from probloc_ros.geometry.se3 import IDENTITY, to_se3
from probloc_ros.geometry.transform_tree import Transform
from probloc_ros.replay.overrides import InputOverrides
from probloc_ros.replay.run import ReplayRequest, open_replay
from probloc_ros.settings import Settings
from recordings import MOUNT, record_bag, simulate_drive

DEFAULT_TOPICS = ("scan", "tf", "tf_static", "odom", "map")


def run_replay(bag, settings=None, start=None, **overrides):
    request = ReplayRequest(
        bag, None, start or simulate_drive().start, settings or Settings(), 0, InputOverrides(**overrides)
    )
    with open_replay(request) as run:
        return run.run(), run


def matches_truth(results):
    return simulate_drive().errors(results.to_trajectory())[5:].max() < 0.05


def write_other_localizer_tf(bag, step):
    """Write a wrong map-to-odom transform, and a direct one from the map to the base."""
    stamp = step.observation.scan.stamp
    bag.write_transforms(
        [Transform(stamp, "map", child, to_se3(Pose(9 * stamp, 3, 1))) for child in ("odom", "base_link")]
    )


def write_second_robot(bag, step):
    stamp = step.observation.scan.stamp
    bag.write_transforms([Transform(stamp, "odom", "base_footprint", to_se3(Pose(-stamp)))], namespace="/two")
    bag.write_odometry(Transform(stamp, "odom", "base_footprint", IDENTITY), topic="/two/odom")
    bag.write_scan(step.observation.scan._replace(ranges=np.ones(180)), "/two/scan")


@pytest.mark.parametrize(
    ("recording", "motion", "base"),
    [
        ({}, "/tf, odom to base_footprint", "base_footprint"),
        (
            {"frames": ("/odom", "/base_footprint", "/base_link", "/laser")},
            "/tf, odom to base_footprint",
            "base_footprint",
        ),
        (
            {"frames": ("r/odom_combined", "r/base_footprint", "r/base_link", "r/lidar")},
            "/tf, r/odom_combined to r/base_footprint",
            "r/base_footprint",
        ),
        ({"frames": ("start", "chassis", "deck", "eye")}, "/tf, start to chassis", "chassis"),
        ({"namespace": "/one"}, "/one/tf, odom to base_footprint", "base_footprint"),
        ({"topics": ("scan", "tf_static", "odom", "map")}, "/odom", "base_footprint"),
        ({"topics": ("scan", "tf", "fixed_on_tf", "map")}, "/tf, odom to base_footprint", "base_footprint"),
        ({"topics": ("scan", "fixed_on_tf", "odom", "map")}, "/odom", "base_footprint"),
        ({"extra": write_other_localizer_tf}, "/tf, odom to base_footprint", "base_footprint"),
    ],
)
def test_topics_and_frames_are_discovered_without_options(tmp_path, recording, motion, base):
    results, run = run_replay(record_bag(tmp_path / "bag", **recording))
    found = run.describe_inputs()
    assert (found["motion"], found["base frame"]) == (motion, base)
    assert matches_truth(results)
    assert not run.notes


def test_commands_use_scan_clock_when_recorder_clock_differs(tmp_path):
    bag = record_bag(tmp_path / "bag", topics=("scan", "tf_static", "cmd_vel", "map"), alter=make_stamp_shifter(-900))
    results, _ = run_replay(bag, Settings(motion_source="cmd_vel"))
    distances = [
        np.hypot(*np.diff(path)).sum()
        for path in (results.get_columns("odom_x", "odom_y"), simulate_drive().truth.poses[:2])
    ]
    assert distances[0] == pytest.approx(distances[1], rel=0.02)


@pytest.mark.parametrize("topics", [DEFAULT_TOPICS, ("scan", "tf_static", "odom", "map")])
def test_two_robots_require_scan_topic_option(tmp_path, topics):
    bag = record_bag(tmp_path / "bag", namespace="/one", topics=topics, extra=write_second_robot)
    with pytest.raises(InputError, match=r"several LaserScan topics: /one/scan, /two/scan. Pick one with --scan-topic"):
        run_replay(bag)
    assert matches_truth(run_replay(bag, scan_topics=("one/scan",))[0])


def test_several_odometry_topics_require_odom_topic_option(tmp_path):
    def write_odometry_topics(bag, step):
        for topic, pose in [("/wheels", step.observation.odometry), ("/camera", Pose())]:
            bag.write_odometry(Transform(step.observation.scan.stamp, "odom", "base_link", to_se3(pose)), topic=topic)

    bag = record_bag(tmp_path / "bag", topics=("scan", "tf_static", "map"), extra=write_odometry_topics)
    with pytest.raises(InputError, match=r"/camera, /wheels. Pick one with --odom-topic"):
        run_replay(bag)
    assert matches_truth(run_replay(bag, odom_topic="wheels")[0])


def test_two_lidars_each_produce_rows(tmp_path):
    def write_rear_scan(bag, step):
        scan = step.observation.scan
        bag.write_transforms([Transform(0.0, "laser", "rear", to_se3(Pose(yaw=pi)))], static=True, received=scan.stamp)
        bag.write_scan(scan._replace(frame="rear", angle_min=scan.angle_min - pi), "/rear", received=scan.stamp + 0.02)

    results, _ = run_replay(record_bag(tmp_path / "bag", extra=write_rear_scan), Settings(extra_scan_topics=("rear",)))
    errors = np.hypot(*(results.get_columns("x", "y") - np.repeat(simulate_drive().truth.poses[:2], 2, axis=1)))
    assert errors[10:].max() < 0.05


def test_missing_mount_is_reported_and_can_be_given(tmp_path):
    for name, motion in (("tf", "tf"), ("topic", "odom")):
        bag = record_bag(tmp_path / name, topics=("scan", motion, "map"))
        results, run = run_replay(bag, start=simulate_drive().start.compose(MOUNT))
        assert 'no transform from "base_footprint" to the lidar "laser"' in run.notes[0]
        assert "--mount" in run.notes[0]
        results, run = run_replay(bag, mount=MOUNT)
        assert (matches_truth(results), run.notes) == (True, [])


def test_mount_options_override_tf(tmp_path):
    assert matches_truth(run_replay(record_bag(tmp_path / "turned", mount=Pose(yaw=3)), mount=MOUNT)[0])
    assert matches_truth(
        run_replay(record_bag(tmp_path / "flipped", simulate_drive(upside_down=True)), upside_down=True)[0]
    )


def test_late_starting_odometry_is_discovered(tmp_path):
    def write_late_odometry(bag, step):
        if (stamp := step.observation.scan.stamp) > simulate_drive().truth.stamps[60]:
            bag.write_transforms([Transform(stamp, "odom", "base_footprint", to_se3(step.observation.odometry))])

    bag = record_bag(tmp_path / "bag", topics=("scan", "tf_static", "map"), extra=write_late_odometry)
    results, run = run_replay(bag, start=simulate_drive().steps[60].truth)
    assert (len(results), set(results.states[:55])) == (80, {"lost"})
    assert np.isnan(results["x"][:55]).all()
    assert simulate_drive().errors(results.to_trajectory())[-5:].max() < 0.05
    assert "of 80 scans have no pose" in run.notes[0]


def make_stamp_shifter(seconds):
    return lambda scan: scan._replace(stamp=scan.stamp + seconds)


def test_lidar_clock_offset_error_suggests_the_setting(tmp_path):
    bag = record_bag(tmp_path / "bag", alter=make_stamp_shifter(3600))
    with pytest.raises(InputError, match=r'"odom" to "base_footprint".*--set scan_time_offset=-3599.99'):
        run_replay(bag)
    assert matches_truth(run_replay(bag, Settings(scan_time_offset=-3599.99))[0])


@pytest.mark.parametrize(
    ("topics", "overrides", "message"),
    [
        (("tf", "map"), {}, "no LaserScan or PointCloud2 topic, only /map, /tf"),
        (DEFAULT_TOPICS, {"recorded_start": True}, "has no /initialpose to start from"),
        (("scan", "tf", "tf_static"), {}, "contains no map. Give one with --map"),
        (DEFAULT_TOPICS, {"scan_topics": ("front",)}, "Give --scan-topic one of /scan"),
        (DEFAULT_TOPICS, {"base_frame": "body"}, "Give --base-frame one of base_footprint, base_link, laser, odom"),
        (DEFAULT_TOPICS, {"odom_frame": "base_link"}, "Check --odom-frame"),
        (DEFAULT_TOPICS, {"map_topic": "floor"}, "Give --map-topic one of /map"),
    ],
)
def test_missing_input_error_names_the_option(tmp_path, topics, overrides, message):
    with pytest.raises(InputError, match=message):
        run_replay(record_bag(tmp_path / "bag", simulate_drive(1.0), topics=topics), **overrides)


def write_imu(bag, step):
    vectors = [bag.create_message("geometry_msgs/Vector3", 0.0, 0.0, z) for z in (-step.twist[2], -9.8)]
    header = bag.build_header(stamp := step.observation.scan.stamp, "imu")
    level, unknown = bag.create_message("geometry_msgs/Quaternion", 0.0, 0.0, 0.0, 1.0), np.zeros(9)
    message = bag.create_message("sensor_msgs/Imu", header, level, unknown, vectors[0], unknown, vectors[1], unknown)
    bag.write("/imu/data", stamp, message)


@pytest.mark.parametrize(
    ("recording", "settings", "motion"),
    [
        ({"topics": ("scan", "map")}, {}, "the scans alone"),
        ({"topics": ("scan", "tf_static", "cmd_vel", "map")}, {}, "the scans alone"),
        ({"topics": ("scan", "tf_static", "map"), "extra": write_imu}, {}, "the scans and /imu/data"),
        ({"topics": ("scan", "tf_static", "map"), "extra": write_imu}, {"imu_topic": "none"}, "the scans alone"),
    ],
)
def test_motion_comes_from_scans_without_odometry(tmp_path, recording, settings, motion):
    results, run = run_replay(record_bag(tmp_path / "bag", **recording), Settings(**settings))
    assert (run.describe_inputs()["motion"], run.inputs.settings.motion_source) == (motion, "lidar")
    assert "has no odometry, so motion was taken from the scans" in run.notes[0]
    assert np.isfinite(results["x"]).all()


def test_scan_stamps_are_trusted_only_if_odometry_copies_them(tmp_path):
    def write_intermediate_odometry(bag, step):
        stamp, pose = step.observation.scan.stamp, step.observation.odometry
        later = pose.compose(step.odometry_twist.integrate(0.05))
        bag.write_transforms([Transform(stamp + 0.05, "odom", "base_footprint", to_se3(later))])

    for extra, expected in (({}, "scans"), ({"extra": write_intermediate_odometry}, "odometry")):
        localizer = run_replay(record_bag(tmp_path / expected, **extra))[1].localizer
        assert localizer.lidar_calibrations()["laser"].trusted_stamps == expected


def test_recorded_initial_pose_is_applied_on_arrival(tmp_path):
    def write_initial_pose(bag, step):
        stamp = step.observation.scan.stamp
        if stamp in simulate_drive().truth.stamps[[20, 30]]:
            frame = "odom" if stamp < simulate_drive().truth.stamps[30] else "map"
            bag.write_pose("/initialpose", stamp, step.truth, np.diag([0.01, 0.01, 0.01]), frame)

    bag, no_recovery = record_bag(tmp_path / "bag", extra=write_initial_pose), Settings(remedies=())
    wrong = simulate_drive().start.compose(Pose(1.5, 1.0, 2.0))
    assert simulate_drive().errors(run_replay(bag, no_recovery, wrong)[0].to_trajectory())[35] > 0.5
    results, run = run_replay(bag, no_recovery, wrong, recorded_start=True)
    errors = simulate_drive().errors(results.to_trajectory())
    assert errors[:30].min() > 0.5
    assert errors[33:].max() < 0.05
    assert 'on /initialpose. For the first, it is in the frame "odom"' in run.notes[0]
