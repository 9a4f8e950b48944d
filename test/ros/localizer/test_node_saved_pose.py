"""Restarts from a saved pose. `FaultyRobot.step` asserts that TF is true whenever `localized` is."""

import signal
from math import dist, inf

import pytest
import yaml

pytest.importorskip("rclpy")

from probloc_ros.geometry.pose import Pose
from ros.faulty_robot import FaultyRobot
from ros.robot import SIM_TIME, build_initial_pose_parameters

SAVING = SIM_TIME | {"initialize_at_saved_pose": True, "save_pose_rate": 20}


def read_saved_pose(graph):
    path = graph.directory / "probloc_ros/localizer.yaml"
    return yaml.safe_load(path.read_text()) if path.exists() else {}


def restart_at_rest(robot):
    """Start a new node, and park until it is localized."""
    robot.clear_history()
    node = robot.graph.start("localizer", SAVING)
    robot.graph.wait_until(lambda: "starting" in robot.get_states()[1:] and not robot.is_localized())
    robot.resume_checks()
    robot.wait_until_localized(robot.step_at_rest)
    return node


def test_power_cut_while_driving(graph):
    robot = FaultyRobot(graph)
    node = graph.start("localizer", SAVING)
    robot.wait_until_localized()
    graph.wait_until(lambda: read_saved_pose(graph).get("moving"), robot.step)
    node.stop(signal.SIGKILL)
    assert "WARN" not in "".join(line for line in node.log.splitlines() if "saved" in line)
    saved = read_saved_pose(graph)
    assert not saved["clean_exit"]
    robot.skip_checks(inf)  # `localized` is silent, which counts as false.
    while dist((saved["x"], saved["y"]), robot.now.truth[:2]) < 2.4:
        robot.step()
    restart_at_rest(robot)


def test_robot_moved_while_off_is_found_without_driving(graph):
    robot = FaultyRobot(graph)
    node = graph.start("localizer", SAVING)
    robot.wait_until_localized(robot.step_at_rest)
    robot.drive(15, robot.step_at_rest)
    assert node.stop() == 0
    assert read_saved_pose(graph).items() >= {"moving": False, "clean_exit": True}.items()
    robot.skip_checks(inf)
    robot.simulation.kidnap(Pose(7.0, 5.0, 2.0))
    robot.now = robot.simulation.step_at_rest()
    robot.run_steps(15, moving=False)
    assert "Starting from" in restart_at_rest(robot).log


def test_parked_robot_resumes_in_the_right_one_of_two_identical_rooms(graph):
    robot = FaultyRobot(graph, scenario="twin_rooms")
    node = graph.start("localizer", SAVING | build_initial_pose_parameters(robot.now.truth))
    robot.wait_until_localized(robot.step_at_rest)
    assert node.stop() == 0
    restart_at_rest(robot)
    graph.wait_until(lambda: not read_saved_pose(graph)["clean_exit"], robot.step_at_rest)
