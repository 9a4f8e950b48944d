from math import pi

import numpy as np
import pytest
from pypcd4 import PointCloud

from boxes import cast_cloud, make_ring_directions, make_room_grid, make_transform
from probloc_ros.errors import InputError
from probloc_ros.geometry.pose import Pose
from probloc_ros.geometry.se3 import compose, invert, rotate, to_se3
from probloc_ros.geometry.transform_tree import Transform
from probloc_ros.io.bag_reader import Bag
from probloc_ros.io.bag_writer import BagWriter
from probloc_ros.io.messages import Imu
from probloc_ros.localizer.pairing import Pairing
from probloc_ros.models.cloud import Cloud
from probloc_ros.models.scan import Scan
from probloc_ros.replay.overrides import InputOverrides
from probloc_ros.replay.run import ReplayRequest, open_replay
from probloc_ros.replay.sensor_topics import select_scan_topic
from probloc_ros.settings import Settings

LIDAR = make_transform(0.2, 0, 0.7, pitch=0.2)
PATH = [Pose(-2 + 0.1 * tick, 0.5, 0.03 * tick) for tick in range(25)]


def record_clouds(path, mount=LIDAR, has_tf=True, poses=PATH, extra=lambda bag, stamp: None):
    with BagWriter(path) as bag:
        bag.write_grid(1.0, make_room_grid())
        if has_tf:
            bag.write_transforms([Transform(1.0, "base_link", "lidar", mount)], static=True)
        for tick, pose in enumerate(poses):
            stamp = 1 + tick / 10
            if has_tf:
                bag.write_transforms([Transform(stamp, "odom", "base_link", to_se3(Pose(1.05 * pose.x, *pose[1:])))])
            points = cast_cloud(make_ring_directions(16, 300, 0.4), compose(to_se3(pose), mount))
            bag.write_cloud(stamp, "lidar", dict(zip("xyz", points, strict=True)), "/points")
            extra(bag, stamp)
    return path


def run_replay(bag, map=None, start=PATH[0], **overrides):
    with open_replay(ReplayRequest(bag, map, start, overrides=InputOverrides(**overrides))) as run:
        return run.run(), run


def test_clouds_localize_on_grid_and_on_3d_map(tmp_path):
    positions = [(x, 0.0, 1.0) for x in (-3, 0, 4)]
    points = np.concatenate(
        [
            cast_cloud(make_ring_directions(32, 500, 0.7), make_transform(*position)).T + position
            for position in positions
        ]
    )
    PointCloud.from_xyz_points(points.astype(np.float32)).save(tmp_path / "site.pcd")
    bag = record_clouds(tmp_path / "bag")
    for map in (None, tmp_path / "site.pcd"):
        results, run = run_replay(bag, map)
        assert np.abs(results.get_columns("x", "y", "yaw").T - PATH)[5:].max() < 0.04
        assert (run.notes, run.describe_inputs()["scans"]) == ([], "/points")


def test_malformed_cloud_is_skipped_with_note(tmp_path):
    def write_malformed_cloud(bag, stamp):
        if stamp == 2.0:
            bag.write_cloud(stamp, "lidar", {"x": np.ones(5), "y": np.ones(5)}, "/points")

    results, run = run_replay(record_clouds(tmp_path / "bag", extra=write_malformed_cloud))
    assert len(results) == len(PATH)
    assert run.notes == ['Skipped 1 of the messages on /points. For the first, a cloud has no field "z". It has: x, y.']


def test_sensor_topic_selection(tmp_path):
    def make_cloud_writer(topic):
        return lambda bag, stamp: bag.write_cloud(stamp, "lidar", dict.fromkeys("xyz", np.ones(5)), topic)

    def write_laser_scan(bag, stamp):
        bag.write_transforms([Transform(stamp, "base_link", "laser", make_transform())], static=True)
        bag.write_scan(Scan(stamp, np.ones(9), 0.0, 0.1, frame="laser"), "/front")

    extras = {
        "slam": make_cloud_writer("/cloud_registered"),
        "laser": write_laser_scan,
        "camera": make_cloud_writer("/camera"),
    }
    bags = {name: record_clouds(tmp_path / name, poses=PATH[:2], extra=extra) for name, extra in extras.items()}
    assert run_replay(bags["slam"])[1].inputs.scan_topics == ["/points"]
    assert run_replay(bags["laser"])[1].inputs.scan_topics == ["/front"]
    assert len(run_replay(bags["laser"], scan_topics=("front", "points"))[0]) == 4
    with pytest.raises(InputError, match=r"several PointCloud2 topics: /camera, /points\. Pick one with --scan-topic"):
        run_replay(bags["camera"])


@pytest.mark.parametrize(
    ("scan_frames", "ring_count", "configured", "expected"),
    [
        ({"/ouster/scan": "os_sensor"}, 16, "scan", "/ouster/points"),
        ({"/scan": "os_sensor"}, 16, "scan", "/ouster/points"),
        ({"/ouster/scan": "os_lidar"}, 16, "scan", "/ouster/points"),
        ({"/ouster/scan": "os_sensor", "/front": "laser"}, 16, "scan", "/front"),
        ({"/ouster/scan": "os_sensor"}, 16, "ouster/scan", "/ouster/scan"),
        ({"/scan": "laser"}, 16, "scan", "/scan"),
        ({"/scan": "os_sensor"}, 1, "scan", "/scan"),  # a 2D lidar that also publishes clouds
    ],
)
def test_cloud_is_preferred_to_scan_extracted_from_it(tmp_path, scan_frames, ring_count, configured, expected):
    points = cast_cloud(make_ring_directions(ring_count, 50, 0.4 * (ring_count > 1)), make_transform(z=1))
    with BagWriter(tmp_path / "bag") as bag:
        columns = dict(zip("xyz", points, strict=True), time=np.linspace(0, 0.1, points.shape[1]))
        bag.write_cloud(1.0, "os_sensor", columns, "/ouster/points")
        for topic, frame in scan_frames.items():
            bag.write_scan(Scan(1.0, np.ones(9), 0.0, 0.1, frame=frame), topic)
    with Bag(tmp_path / "bag") as bag:
        assert select_scan_topic(bag, "", configured) == expected
        assert select_scan_topic(bag, next(iter(scan_frames)), configured) == next(iter(scan_frames))


ALIGNED_AXES = np.eye(3)
AIRY_AXES = np.array([[0, -1, 0], [-1, 0, 0], [0, 0, -1]])
SIDEWAYS_AXES = np.array([[0, 0, 1], [0, 1, 0], [-1, 0, 0]])


def make_imu_writer(mount, axes, frame="lidar"):
    """The IMU turns with PATH. `axes` converts a vector from the lidar's axes to the IMU's."""

    def write_imu(bag, stamp):
        up = axes @ rotate(invert(mount), (0, 0, 1))
        rates, acceleration = (bag.create_message("geometry_msgs/Vector3", *each) for each in (0.3 * up, up))
        identity, covariance = bag.create_message("geometry_msgs/Quaternion", 0.0, 0.0, 0.0, 1.0), np.zeros(9)
        fields = (bag.build_header(stamp, frame), identity, covariance, rates, covariance, acceleration, covariance)
        bag.write("/imu", stamp, bag.create_message("sensor_msgs/Imu", *fields))

    return write_imu


def assert_follows_path(results, tolerance=0.05):
    assert results.get_columns("x", "y", "yaw")[:, -1] == pytest.approx(PATH[len(results) - 1], abs=tolerance)
    assert results["fitness"][-1] > 0.9


@pytest.mark.parametrize(
    ("roll", "pitch", "axes", "reported_tilt"),
    [
        (0, 0.6, ALIGNED_AXES, 34),
        (pi, 0, ALIGNED_AXES, 180),
        (0, 0, AIRY_AXES, None),
        (0, 0.6, AIRY_AXES, 34),
        (pi, 0, AIRY_AXES, 180),
        (0, 0, SIDEWAYS_AXES, None),
    ],
)
def test_lidar_without_tf_is_levelled_by_its_imu_whatever_the_imu_axes(tmp_path, roll, pitch, axes, reported_tilt):
    mount = make_transform(z=1.2, roll=roll, pitch=pitch)
    results, run = run_replay(record_clouds(tmp_path / "bag", mount, False, PATH[:8], make_imu_writer(mount, axes)))
    assert_follows_path(results)
    tilt_notes = [note for note in run.notes if "tilted" in note]
    assert [f"by {reported_tilt} degrees" in note for note in tilt_notes] == [True] * bool(reported_tilt)


def test_mount_option_keeps_lidar_upright(tmp_path):
    mount = make_transform(z=1.2, roll=pi)
    bag = record_clouds(tmp_path / "bag", mount, False, PATH[:2], make_imu_writer(mount, ALIGNED_AXES))
    (selected,) = run_replay(bag, mount=Pose())[1].inputs.mount_candidates
    assert rotate(selected.rigid, (0, 0, 1)) == pytest.approx((0, 0, 1), abs=1e-9)


def test_gyro_with_the_lidar_frame_id_takes_its_vertical_from_gravity():
    pairing = Pairing(Settings(motion_source="lidar"))
    pairing.add_transform(Transform(0.0, "base_footprint", "lidar", make_transform(z=1)), static=True)
    pairing.add_scan(Cloud(0.0, np.ones((3, 5))))
    for stamp in np.arange(11) / 10:
        pairing.add_imu(Imu(stamp, "lidar", (0.0, 0.0, -0.5), (0.0, 0.0, -1.0)))
    assert pairing.get_odometry(1.0).yaw == pytest.approx(0.5)


@pytest.mark.parametrize(("parent", "has_odometry"), [("imu_initial", False), ("imu_initial", True), ("odom", False)])
def test_attitude_only_transform_is_not_used_as_odometry(tmp_path, parent, has_odometry):
    mount = make_transform(z=1.2, pitch=0.5)

    def write_transforms(bag, stamp):
        pose = PATH[round(10 * stamp) - 10]
        attitude = make_transform(pitch=0.5, yaw=pose.yaw)
        imu_to_lidar = make_transform(0.008, 0.015, -0.007)
        bag.write_transforms(
            [Transform(stamp, parent, "imu", attitude), Transform(stamp, "imu", "lidar", imu_to_lidar)]
        )
        if has_odometry:
            bag.write_transforms([Transform(stamp, "base_link", parent, make_transform(z=1.2))], static=True)
            bag.write_transforms([Transform(stamp, "odom", "base_link", to_se3(pose))])

    results, run = run_replay(record_clouds(tmp_path / "bag", mount, False, PATH[:12], write_transforms))
    assert run.inputs.settings.motion_source == ("tf" if has_odometry else "lidar")
    assert f'from "{parent}" to "imu" only rotates' in run.notes[0]
    assert_follows_path(results)
