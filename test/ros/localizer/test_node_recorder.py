"""The flight recorder, from the node's inputs to the replay of its bag."""

import resource
from math import dist
from pathlib import Path

import pytest

pytest.importorskip("rclpy")

from std_srvs.srv import Trigger

from probloc_ros import replay_bag
from probloc_ros.io.bag_reader import Bag
from probloc_ros.io.messages import to_seconds
from ros.faulty_robot import FaultyRobot
from ros.robot import SIM_TIME, build_initial_pose_parameters, parse_pose


def test_replay_of_a_requested_recording_reproduces_the_poses(graph):
    """A search could not tell the twin rooms apart, and the default settings would use other inputs."""
    robot = FaultyRobot(graph, scenario="twin_rooms", scan_topic="front/ranges")
    settings = {"recording_duration": 3, "scan_topic": "front/ranges", "motion_source": "odom", "beams": 90}
    graph.start("localizer", SIM_TIME | build_initial_pose_parameters(robot.now.truth) | settings)
    robot.wait_until_localized(robot.step_at_rest)
    robot.drive(50)
    response = graph.call(Trigger, "save_recording")
    assert response.success, response.message
    assert Path(response.message).parent == graph.directory / "probloc_ros/localizer_recordings"
    results = replay_bag(response.message).results
    trajectory = results.to_trajectory()
    live_poses = {round(to_seconds(message.header.stamp), 3): parse_pose(message) for message in robot.poses}
    assert robot.time - 3.1 < trajectory.stamps[0] < robot.time - 2
    assert set(results.states) == {"tracking"}
    for stamp, pose in zip(trajectory.stamps, trajectory.poses.T, strict=True):
        assert dist(live_poses.get(round(stamp, 3), pose)[:2], pose[:2]) < 0.03


def test_kidnap_is_saved_once_and_a_full_disk_is_survived(graph, tmp_path):
    robot = FaultyRobot(graph)
    node = graph.start("localizer", SIM_TIME | {"recording_duration": 10, "recording_directory": tmp_path})
    robot.wait_until_localized()
    robot.drive(60)
    robot.kidnap()
    kidnap_stamp, destination = robot.time, robot.simulation.pose
    robot.run_steps(60)
    graph.wait_until(lambda: "Saved a recording" in node.log)
    (path,) = tmp_path.iterdir()
    with Bag(path) as bag:
        assert {"/map", "/scan", "/tf", "/tf_static", "/amcl_pose", "/initialpose"} <= bag.topics.keys()
    results = replay_bag(path).results
    trajectory = results.to_trajectory()
    is_before = trajectory.stamps <= kidnap_stamp
    assert min(is_before.sum(), (~is_before).sum()) > 30
    assert results.states[0] == results.states[-1] == "tracking"
    assert dist(trajectory.poses[:2, is_before][:, -1], destination[:2]) > 2
    assert dist(trajectory.poses[:2, -1], robot.now.truth[:2]) < 1

    resource.prlimit(node.popen.pid, resource.RLIMIT_FSIZE, (100_000, 100_000))  # Writes fail as on a full disk.
    response = graph.call(Trigger, "save_recording")
    assert not response.success
    assert str(tmp_path) in response.message
    assert list(tmp_path.iterdir()) == [path]
    robot.wait_until_localized()
    assert "Traceback" not in node.log


def test_memory_limit_shortens_the_recording(graph):
    robot = FaultyRobot(graph, rays=20_000)
    graph.start("localizer", SIM_TIME | {"recording_duration": 60, "recording_memory_limit": 1})
    robot.drive(30, robot.step_at_rest)
    with Bag(graph.call(Trigger, "save_recording").message) as bag:
        assert 5 < bag.topics["/scan"].message_count <= 1e6 / (4 * 20_000)
    assert graph.set_parameter("localizer", "recording_duration", 0).successful
    assert "recording_duration is 0" in graph.call(Trigger, "save_recording").message
