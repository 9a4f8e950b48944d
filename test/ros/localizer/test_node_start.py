"""Parameters at start, resuming a saved pose, and what the node says when inputs are missing."""

import re
from math import inf

import numpy as np
import pytest

pytest.importorskip("rclpy")

from geometry_msgs.msg import TwistStamped
from nav_msgs.msg import OccupancyGrid

from probloc_ros.io.params import load_settings
from probloc_ros.resources import share_path
from ros.robot import SIM_TIME, Robot

NAV2_FILES = (
    "clearpath_a200 husarion_rosbot_xl nav2_foxy nav2_jazzy neobotix_mpo700_omni tb3_multi_robot_namespaced turtlebot4"
)


@pytest.mark.parametrize("name", NAV2_FILES.split())
def test_real_robots_nav2_file_works_unchanged(shared, graph, name):
    path = shared / f"data/amcl-params/{name}.yaml"
    settings = load_settings(path)
    robot = Robot(graph, base=settings.base_frame_id, scan_topic=settings.scan_topic)
    node = graph.start("localizer", {}, "--params-file", path)  # It takes the section's name.
    assert graph.set_parameter("amcl", "use_sim_time", True).successful
    robot.wait_until_localized()
    assert robot.drive(50) < 0.05
    assert len(re.findall("not needed.*max_particles", node.log)) == 1


def test_unknown_keys_in_a_parameter_file_cause_a_warning(graph, tmp_path):
    path = tmp_path / "nav2.yaml"
    path.write_text(
        "/**: {ros__parameters: {global_frame: map}}\n"
        "amcl: {ros__parameters: {initial_pose_x: 1.0, use_map_topic: true, min_particles: -1}}"
    )
    node = graph.start("localizer", {}, "--params-file", path)
    graph.wait_until(lambda: graph.get_lifecycle_state("amcl") == "active")
    assert re.search("WARN.*ignored: global_frame.*initial_pose_x.*use_map_topic", node.log)
    assert re.search("WARN.*ignored: min_particles", node.log)


def test_invalid_parameters_exit_with_a_one_line_error(graph):
    invalid_arguments = {
        ("-p", "max_particles:=-5"): "max_particles: -5 is not allowed",
        ("-p", "transform_tolerance:=.nan"): "transform_tolerance: nan is not allowed",
        ("-p", "scan_topc:=front"): 'The nearest is "scan_topic"',
        ("-p", "map_file:=/no/such.yaml"): "/no/such.yaml: No such file",
        ("--params-file", "/no/such.yaml"): "/no/such.yaml",
    }
    nodes = [graph.start("localizer", {}, *arguments) for arguments in invalid_arguments]
    for node, reason in zip(nodes, invalid_arguments.values(), strict=True):
        assert node.wait() == 1
        assert reason in node.log.splitlines()[-1]
        assert "Traceback" not in node.log


def test_saved_pose_is_resumed_and_a_bad_file_leads_to_a_search(graph, tmp_path):
    robot, path, blind = Robot(graph), tmp_path / "pose", np.full(360, inf)
    saving = SIM_TIME | {"initialize_at_saved_pose": True, "saved_pose_filepath": path, "save_pose_rate": 5}

    def restart(expected_log):
        node = graph.start("localizer", saving, "--params-file", share_path("config/probloc.yaml"))
        if expected_log:
            graph.wait_until(lambda: expected_log in node.log and "is searched" in node.log, robot.step)
        else:
            assert robot.drive(1, lambda: robot.step(moving=False, ranges=blind)) < 0.2
        robot.wait_until_localized()
        robot.drive(30)
        graph.wait_until(path.exists)
        graph.wait_until(robot.has_current_pose)
        assert node.stop() == 0

    restart("No pose has been saved")
    restart(None)
    path.write_text(path.read_text().replace("map: grid-", "map: grid-0"))
    restart("saved on another map")
    path.write_bytes(b"x: 1.5\ny\0\0\0")
    restart("not YAML")
    assert [file.name for file in tmp_path.iterdir()] == ["pose"]


def test_each_missing_input_is_named_once_in_the_log_and_in_the_diagnostics(graph):
    graph.probe.create_publisher(OccupancyGrid, "map", 1)  # volatile, where the node asks for transient local
    graph.probe.create_publisher(TwistStamped, "scan_rear", 1)
    robot = Robot(graph, base="base_link", with_map=False)
    node = graph.start("localizer", SIM_TIME | {"extra_scan_topics": ["scan_rear"]})

    expected = []

    def wait_for_problems(*patterns, step=None):
        graph.wait_until(
            lambda: all(re.search(p, robot.get_status("inputs").get("message", "")) for p in patterns), step
        )
        expected.extend(patterns)

    wait_for_problems(
        'No map on "/map"', 'No scans on "/scan"', 'QoS mismatch on "/map".*olatile', "nothing has arrived on /clock"
    )
    assert node.log.count("carries geometry_msgs/msg/TwistStamped, but LaserScan is expected") == 1
    robot.send_map()
    wait_for_problems(
        'no transform from "odom" to "base_footprint"',
        r"stamped 3[67]\.\d\d s behind the clock",
        step=lambda: robot.step(stamp=robot.time - 36.5),
    )
    assert graph.set_parameter("localizer", "base_frame_id", "base_link").successful
    wait_for_problems('no transform from "base_link" to "lidar"', step=lambda: robot.step(frame="lidar"))
    robot.wait_until_localized()
    graph.wait_until(
        lambda: not re.search('No map|"/scan"|clock|transform', robot.get_status("inputs")["message"]), robot.step
    )
    assert [len(re.findall(pattern, node.log)) for pattern in expected] == [1] * len(expected)
