"""The topic pose_measurement and the other aids to a cold start, over DDS."""

from itertools import groupby
from math import dist

import numpy as np
import pytest

pytest.importorskip("rclpy")

from geometry_msgs.msg import PoseWithCovarianceStamped
from std_srvs.srv import Empty, Trigger

from probloc_ros import replay_bag
from probloc_ros.geometry.pose import Pose
from probloc_ros.ros import messages, qos
from probloc_ros.simulation.ticks import make_initial_covariance
from ros.robot import SIM_TIME, Robot


def test_measurements_resolve_twin_rooms_and_are_diagnosed_and_recorded(graph):
    robot = Robot(graph, scenario="twin_rooms")
    graph.start("localizer", SIM_TIME | {"recording_duration": 60})
    publisher = graph.probe.create_publisher(PoseWithCovarianceStamped, "pose_measurement", qos.SENSOR)
    truth = robot.now.truth

    def step_with_measurement(pose=truth, variances=(0.01, 0.01, 0.01), frame="map"):
        publisher.publish(messages.build_pose_with_covariance(robot.time, frame, pose, np.diag(variances)))
        robot.step_at_rest()

    def step_with_tag_and_radio():
        """At rest, each source counts once, and one alone confirms nothing."""
        step_with_measurement()
        step_with_measurement(variances=(0.1, 0.1, 1e6))

    def wait_for_problem(text, **fields):
        graph.wait_until(
            lambda: text in robot.get_status("inputs").get("message", ""), lambda: step_with_measurement(**fields)
        )

    graph.wait_until(lambda: robot.get_state() == "ambiguous", robot.step_at_rest)
    robot.wait_until_localized(step_with_tag_and_radio)
    robot.drive(5, step_with_measurement)  # The bag starts after the first scan.
    graph.call(Empty, "reinitialize_global_localization")
    graph.wait_until(lambda: robot.get_state() == "ambiguous", robot.step_at_rest)
    robot.wait_until_localized(step_with_tag_and_radio)
    robot.drive(5, step_with_measurement)
    results = replay_bag(graph.call(Trigger, "save_recording").message).results
    assert [is_tracking for is_tracking, _ in groupby(results.states == "tracking")][-3:] == [True, False, True]
    assert dist(results.to_trajectory().poses[:2, -1], truth[:2]) < 0.05

    wait_for_problem('in the frame "camera"', frame="camera")
    wait_for_problem(
        "/pose_measurement (x, y) disagrees", pose=truth._replace(y=truth.y - 3), variances=(0.1, 0.1, 1e6)
    )
    assert robot.drive(3, robot.step_at_rest) < 0.05


def test_rough_click_selects_a_hypothesis_and_a_missing_mask_is_refused(graph):
    robot = Robot(graph, scenario="twin_rooms")
    graph.start("localizer", SIM_TIME)
    graph.wait_until(lambda: robot.get_state() == "ambiguous", robot.step_at_rest)
    result = graph.set_parameter("localizer", "search_mask_file", "absent.yaml")
    assert not result.successful
    assert "absent.yaml" in result.reason
    graph.wait_until(robot.initial_poses.get_subscription_count)
    click = robot.now.truth.compose(Pose(0.9, -0.7, 0.9))
    robot.initial_poses.publish(messages.build_pose_with_covariance(0.0, "map", click, make_initial_covariance()))
    robot.wait_until_localized(robot.step_at_rest)
