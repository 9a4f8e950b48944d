"""`motion_source: lidar`."""

from itertools import pairwise

import numpy as np
import pytest

pytest.importorskip("rclpy")

from geometry_msgs.msg import Vector3
from sensor_msgs.msg import Imu

from probloc_ros.geometry.pose import wrap
from probloc_ros.geometry.se3 import to_se2
from probloc_ros.ros import messages
from ros.robot import SIM_TIME, Robot, is_near, parse_pose


def test_scans_alone_give_the_pose_and_a_smooth_odometry_frame(graph):
    robot, truths = Robot(graph), {}
    graph.start("localizer", SIM_TIME | {"motion_source": "lidar", "publish_odom_tf": True})
    robot.send_odometry = lambda: truths.update({round(robot.time, 3): robot.now.truth})

    def step(**changes):
        robot.step(**changes)
        graph.wait_until(robot.has_current_pose)

    robot.wait_until_localized()
    robot.clear_history()
    assert robot.drive(100, step) < 0.05
    graph.wait_until(lambda: is_near(robot.get_latest_tf_pose(), robot.now.truth, 0.05))
    links = [(to_se2(link.rigid), truths[round(link.stamp, 3)]) for link in robot.get_corrections("odom")]
    for (odometry, truth), (next_odometry, next_truth) in pairwise(links):
        assert is_near(odometry.between(next_odometry), truth.between(next_truth), 0.03)

    robot.simulation.kidnap()  # The map's frame jumps, and the odometry's must not.
    robot.step()
    robot.wait_until_localized()
    positions = np.array([link.rigid[:2] for link in robot.get_corrections("odom")[-100:]])
    assert np.hypot(*np.diff(positions, axis=0).T).max() < 0.5

    last = robot.now.observation.scan.ranges
    for _ in range(9):
        robot.step(ranges=last)
    graph.wait_until(lambda: "frozen" in robot.get_status()["message"] and not robot.is_localized(), timeout=10)


def test_imu_provides_yaw_while_the_lidar_has_no_returns(graph):
    robot, publisher = Robot(graph, driver="cmd_vel"), graph.probe.create_publisher(Imu, "imu", 100)
    graph.start("localizer", SIM_TIME | {"motion_source": "lidar", "publish_odom_tf": True})

    def send_rates():
        for early in (0.075, 0.05, 0.025, 0.0):
            header = messages.build_header(robot.time - early, robot.base)
            publisher.publish(Imu(header=header, angular_velocity=Vector3(z=float(robot.now.twist.turn))))

    robot.send_odometry = send_rates
    graph.wait_until(publisher.get_subscription_count)
    robot.wait_until_localized()
    robot.drive(5)
    start = robot.now.truth
    robot.simulation.driver.twist = robot.now.twist._replace(turn=0.8)
    robot.drive(10, lambda: robot.step(ranges=np.full(360, np.inf)))
    graph.wait_until(robot.has_current_pose)
    assert abs(wrap(robot.now.truth.yaw - start.yaw)) > 0.6
    assert is_near(parse_pose(robot.poses[-1]), robot.now.truth, 0.15)
