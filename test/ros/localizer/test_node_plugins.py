"""Users' classes, loaded by name from the node's parameters."""

import os
import re
from pathlib import Path

import pytest

pytest.importorskip("rclpy")

from ros.robot import SIM_TIME, Robot, build_initial_pose_parameters, sample_random_ranges

MODULE = "localizer.test_plugins"
PATH = {"PYTHONPATH": os.pathsep.join([str(Path(__file__).parents[2]), os.environ.get("PYTHONPATH", "")])}


def test_node_runs_a_users_move(graph):
    robot = Robot(graph)
    graph.start("localizer", {**SIM_TIME, "remedies": [f"{MODULE}:Idle", "search"]}, environment=PATH)
    robot.wait_until_localized()
    graph.wait_until(
        lambda: int(robot.get_status().get("idle_runs", 0)), lambda: robot.step(ranges=sample_random_ranges(0.69, 0.71))
    )


@pytest.mark.parametrize(
    ("setting", "name", "reason"),
    [
        ("remedies", "Raises", "ZeroDivisionError"),
        ("remedies", "FailsToSetUp", "FileNotFoundError: table.npy"),
        ("sensor_model", "Refuses", "InputError: no beacon detected"),
        ("sensor_model", "WrongShape", "after (Index|Value)Error"),
    ],
)
def test_failing_plugin_is_reported_once_and_disabled(graph, setting, name, reason):
    robot, plugin = Robot(graph), f"ros.localizer.faulty_plugins:{name}"
    value = [plugin, "search"] if setting == "remedies" else plugin
    node = graph.start("localizer", {**SIM_TIME, setting: value})

    def step_with_mismatched_scan():
        robot.step(ranges=sample_random_ranges(0.69, 0.71))

    def is_reported():
        return plugin in robot.get_status("inputs").get("plugins", "")

    graph.wait_until(lambda: is_reported() or robot.get_status().get("state") == "tracking", robot.step)
    graph.wait_until(is_reported, step_with_mismatched_scan)  # A move runs only on a scan that does not fit.
    assert graph.set_parameter("localizer", "beams", 90).successful
    robot.wait_until_localized()
    for _ in range(3):
        step_with_mismatched_scan()
    robot.wait_until_localized()
    assert re.search(reason, robot.wait_for_status("inputs", robot.step)["message"])
    assert (node.log.count(f"Going on without {plugin}"), node.log.count("Traceback")) == (1, 1)
    assert node.stop() == 0


def test_initial_pose_is_kept_after_a_plugin_failure(graph):
    robot = Robot(graph, scenario="twin_rooms")  # A search could not tell which room it is in.
    faulty = {"sensor_model": "ros.localizer.faulty_plugins:WrongShape"}
    graph.start("localizer", {**SIM_TIME, **build_initial_pose_parameters(robot.now.truth), **faulty})
    robot.wait_until_localized(robot.step_at_rest)
    assert "WrongShape" in robot.wait_for_status("inputs", robot.step_at_rest)["plugins"]
