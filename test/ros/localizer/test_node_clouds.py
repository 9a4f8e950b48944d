"""Sensors other than a plain 2D lidar."""

from array import array

import numpy as np
import pytest

pytest.importorskip("rclpy")

from pypcd4 import PointCloud
from sensor_msgs.msg import LaserEcho, MultiEchoLaserScan, PointCloud2
from tf2_msgs.msg import TFMessage

from boxes import cast_cloud, compute_box_distances, make_ring_directions, make_transform
from probloc_ros.geometry.pose import Pose
from probloc_ros.geometry.se3 import compose, to_se3
from probloc_ros.geometry.transform_tree import Transform
from probloc_ros.io.messages import reading_from
from probloc_ros.ros import messages
from ros.robot import SIM_TIME, Robot, build_initial_pose_parameters

MOUNT = make_transform(x=0.2, z=0.8, pitch=0.15)


def test_node_localizes_from_clouds_alone_on_a_3d_map(graph, tmp_path):
    positions = [(x, y, 0.8) for x in (-3, 0.5, 4.5) for y in (-2.5, 1.0)]
    map_points = np.concatenate(
        [cast_cloud(make_ring_directions(32, 400, 0.7), make_transform(*place)).T + place for place in positions]
    )
    PointCloud.from_xyz_points(map_points.astype(np.float32)).save(tmp_path / "room.pcd")
    robot, used = Robot(graph, with_map=False), graph.collect_messages(PointCloud2, "points_used")
    robot.static.publish(
        TFMessage(transforms=[messages.builder.build_transform(Transform(0.0, robot.base, "lidar", MOUNT))])
    )
    start = Pose(0.0, -1.5)
    settings = {"scan_topic": "points", "map_file": tmp_path / "room.pcd"}
    node = graph.start("localizer", SIM_TIME | build_initial_pose_parameters(start) | settings)
    graph.wait_until(lambda: graph.probe.count_subscribers("/points"))  # The driver comes up later.
    clouds = graph.probe.create_publisher(PointCloud2, "points", 2)
    robot.now = robot.now._replace(truth=start)

    def step(extra_width=0):
        robot.advance(moving=False)
        truth = robot.now.truth.compose(Pose(0.045, 0.0, 0.03) if robot.poses else Pose())  # round a circle
        robot.now = robot.now._replace(truth=truth)
        robot.send_odometry(Pose(1.05 * truth.x, 1.05 * truth.y, truth.yaw))
        points = cast_cloud(make_ring_directions(16, 300), compose(to_se3(truth), MOUNT))
        message = messages.build_point_cloud(robot.time, "lidar", dict(zip("xyz", points, strict=True)))
        message.width += extra_width
        clouds.publish(message)
        robot.wait_for_pose()

    robot.wait_until_localized(step)
    assert robot.drive(40, step) < 0.06
    graph.wait_until(lambda: used, step)
    graph.wait_until(lambda: reading_from(used[-1]).stamp == pytest.approx(robot.time, abs=0.01))
    published = reading_from(used[-1])
    on_map = np.array([robot.now.truth.compose(Pose(x, y))[:2] for x, y, _ in published.points.T]).T
    assert (published.frame, len(on_map.T) > 150) == (robot.base, True)
    assert (
        np.quantile(compute_box_distances(on_map), 0.95) < 0.1
    )  # The floor, which the tilted lidar sees much of, is left out.
    graph.wait_until(lambda: 'Skipped on "/points": a cloud of' in node.log, lambda: step(extra_width=1))
    assert robot.drive(3, step) < 0.06


def test_node_localizes_from_echoes(graph):
    robot, publisher = Robot(graph), graph.probe.create_publisher(MultiEchoLaserScan, "echoes", 10)
    graph.start("localizer", SIM_TIME | {"scan_topic": "echoes"})

    def step():
        robot.advance()
        robot.send_odometry()
        scan = robot.build_scan()
        fields = {name: getattr(scan, name) for name in ("header", "angle_min", "angle_increment", "range_max")}
        echoes = [LaserEcho(echoes=array("f", [each / 2, each])) for each in scan.ranges]  # through dust
        publisher.publish(MultiEchoLaserScan(ranges=echoes, **fields))
        robot.wait_for_pose()

    robot.wait_until_localized(step)
    assert robot.drive(10, step) < 0.05
