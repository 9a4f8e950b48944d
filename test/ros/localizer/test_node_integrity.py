"""Whenever `localized` is true, map to base in TF is the true pose. `FaultyRobot.step` asserts that."""

import re

import numpy as np
import pytest

pytest.importorskip("rclpy")

import rclpy
from tf2_msgs.msg import TFMessage
from visualization_msgs.msg import MarkerArray

from probloc_ros.geometry.pose import Pose
from probloc_ros.ros import cdr, qos
from ros.faulty_robot import FaultyRobot
from ros.harness import Graph
from ros.robot import SIM_TIME, build_initial_pose_parameters


@pytest.fixture(scope="module")
def running_robot():
    with Graph(forks=True) as graph:
        robot = FaultyRobot(graph)
        robot.node = graph.start("localizer", SIM_TIME)
        ekf = rclpy.create_node("ekf", context=graph.probe.context, start_parameter_services=False, enable_rosout=False)
        graph.callback(ekf.destroy_node)
        robot.ekf = ekf.create_publisher(TFMessage, "tf", qos.TF)
        graph.wait_until(lambda: robot.ekf.get_subscription_count() >= 3)
        yield robot


@pytest.fixture
def robot(running_robot):
    running_robot.wait_until_localized()
    running_robot.clear_history()
    yield running_robot
    running_robot.clear_faults()


@pytest.mark.parametrize("motion_source", ["odom", "lidar"])
def test_correction_is_composed_with_the_odometry_in_tf(graph, motion_source):
    robot = FaultyRobot(graph)
    robot.tf_origin = Pose(8.0, -5.0, 2.0)
    graph.start(
        "localizer", SIM_TIME | build_initial_pose_parameters(robot.now.truth) | {"motion_source": motion_source}
    )
    robot.wait_until_localized(robot.step_at_rest)
    robot.clear_history()
    for _ in range(40):
        robot.tf_origin = robot.tf_origin.compose(Pose(0.01))  # TF's odometry drifts from the filter's.
        robot.step()
    assert all(robot.get_localized_values())
    robot.reset_odometry()
    robot.run_steps(15)
    robot.wait_until_localized()
    assert "invalid_transform" in robot.get_states()


def test_missing_odometry_transform_is_reported(graph):
    robot = FaultyRobot(graph)
    robot.sends_odometry = False
    graph.start("localizer", SIM_TIME | build_initial_pose_parameters(robot.now.truth) | {"motion_source": "lidar"})
    robot.wait_for_state("invalid_transform", "set publish_odom_tf")
    assert graph.set_parameter("localizer", "publish_odom_tf", True).successful
    robot.wait_until_localized()


@pytest.mark.parametrize(("distance", "outage_steps"), [(13.0, 0), (1.0, 0), (13.0, 4), (2.0, 20)])
def test_odometry_reset(robot, distance, outage_steps):
    robot.sends_odometry = False
    robot.run_steps(outage_steps, moving=False)
    robot.sends_odometry = True
    robot.tf_origin = Pose(distance).compose(robot.tf_origin)
    robot.run_steps(20)
    assert not all(robot.get_localized_values())
    robot.wait_until_localized()


def test_second_odometry_publisher_is_named(robot):
    markers = robot.graph.collect_messages(MarkerArray, "hypotheses")
    robot.second_publisher = robot.ekf, Pose(1.5)
    status = robot.wait_for_state(
        "invalid_transform", 'Two nodes publish the transform from "odom" to "base_footprint"'
    )
    assert '"/tf": /ekf, /probe.' in status["cause"]
    robot.clear_history()
    assert robot.drive(20) < 0.05  # `amcl_pose` follows the first publisher.
    assert not any(robot.get_localized_values())
    robot.graph.wait_until(
        lambda: markers and any("Two nodes" in each.text for each in markers[-1].markers), robot.step
    )
    assert "/ekf" in robot.wait_for_status("inputs", robot.step)["odometry conflict"]
    robot.second_publisher = None
    robot.wait_until_localized()


def test_second_localizer_is_named(robot):
    for _ in range(5):
        robot.ekf.publish(cdr.serialize_transform(robot.time + 0.55, "map", "odom", Pose(3.0)))
        robot.step()
    robot.wait_for_state("invalid_transform", 'Another node publishes the transform from "map" to "odom"')
    robot.wait_until_localized()


def test_late_scans_then_kidnap(robot):
    for robot.scan_delay in np.repeat(np.arange(12), 3):  # Scans keep arriving as they fall behind.
        robot.step()
    robot.simulation.kidnap()
    robot.run_steps(15)
    robot.wait_for_state("no_input", "s after their stamps")
    robot.scan_delay = 0
    robot.wait_until_localized()


def test_covered_lidar(robot):
    robot.cover_lidar()
    robot.run_steps(10)
    robot.graph.wait_until(lambda: not robot.is_localized(), timeout=10)
    robot.clear_history()
    robot.run_steps(50)
    assert not any(robot.get_localized_values())
    assert robot.wait_for_status(step=robot.step)["cause"]
    robot.clear_faults()
    robot.wait_until_localized()


def test_noisy_range_limit(graph):
    robot, rng = FaultyRobot(graph), np.random.default_rng(0)

    def limit_range():
        ranges = robot.now.observation.scan.ranges
        return {"range_max": 3.5, "ranges": np.where(ranges < 3.5, ranges, rng.normal(3.5, 0.015, len(ranges)))}

    robot.alter_scan = limit_range
    graph.start("localizer", SIM_TIME | build_initial_pose_parameters(robot.now.truth))
    robot.wait_until_localized(robot.step_at_rest)
    assert robot.drive(250) < 0.2
    assert robot.is_localized()


def test_each_state_change_is_logged_with_cause_pose_and_fitness(robot):
    log_length = len(robot.node.log)
    robot.kidnap()
    robot.graph.wait_until(lambda: "relocated" in robot.get_states(), robot.step)
    robot.wait_until_localized()
    pattern = r"State: (\w+)\. (.*)Pose x \S+, y \S+, yaw \S+; fitness -?[01]\.\d\d\."
    logged = re.findall(pattern, robot.node.log[log_length:])
    assert [state for state, _ in logged] == robot.get_states()[1:]
    assert all(bool(cause) == (state != "tracking") for state, cause in logged)


def test_random_mix_of_faults(robot):
    rng = np.random.default_rng(20)

    def add_second_publisher():
        robot.second_publisher = robot.ekf, Pose(*rng.uniform(0.5, 3.0, 2))
        robot.skip_checks(0.25)  # A small offset takes three samples to tell from a correction of the odometry.

    faults = [
        robot.reset_odometry,
        robot.kidnap,
        robot.cover_lidar,
        add_second_publisher,
        lambda: setattr(robot, "scan_delay", rng.integers(2, 25)),
        lambda: setattr(robot, "sends_odometry", False),
    ]
    for _ in range(6):
        for index in rng.choice(len(faults), 3, replace=False):
            faults[index]()
            robot.run_steps(rng.integers(1, 12))
        robot.clear_faults()
        robot.run_steps(10)
        robot.wait_until_localized()
    assert {"invalid_transform", "no_input"} <= set(robot.get_states())


def test_publish_odom_tf_conflicts_with_the_drives_transform(graph):
    robot = FaultyRobot(graph)
    robot.tf_origin = Pose(3.0)
    parameters = {"motion_source": "lidar", "publish_odom_tf": True}
    graph.start("localizer", SIM_TIME | build_initial_pose_parameters(robot.now.truth) | parameters)
    robot.wait_for_state("invalid_transform", "Two nodes publish")
