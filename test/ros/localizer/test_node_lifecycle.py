import os
import re
import shutil
import signal
import subprocess
import sys
import time
from dataclasses import replace

import numpy as np
import pytest

pytest.importorskip("rclpy")

from bond.msg import Status
from geometry_msgs.msg import PoseWithCovarianceStamped
from lifecycle_msgs.msg import Transition

from probloc_ros.geometry.pose import Pose
from probloc_ros.io.messages import to_seconds
from probloc_ros.jit import get_cache_directory
from probloc_ros.localizer.warm_up import warm_up
from probloc_ros.ros import messages, qos
from ros.robot import SIM_TIME, Robot, build_initial_pose_parameters, is_near, parse_pose

MANAGED, AS_AMCL = SIM_TIME | {"autostart_node": False}, ("-r", "__node:=amcl")
NO_RETURNS = np.full(360, np.inf)
TEMPORARY_FILES = shutil.ignore_patterns("*.tmp.*")  # Another test may be writing to the cache.


def get_load_scaled_second():
    """Return one second, scaled by the load average per core."""
    return max(1.0, os.getloadavg()[0] / len(os.sched_getaffinity(0)))


def run_transitions(graph, *transitions):
    return [graph.change_state("amcl", transition) for transition in transitions]


def list_startup_kernels():
    warm_up()
    command = [sys.executable, "-c", f"from {warm_up.__module__} import warm_up; warm_up()"]
    trace = subprocess.check_output(command, env={**os.environ, "NUMBA_DEBUG_CACHE": "1"}, text=True)
    return re.findall("data loaded from '(.+)'", trace)


def test_repeated_lifecycle_transitions_keep_the_pose(graph):
    robot, heartbeats = Robot(graph), graph.collect_messages(Status, "bond")
    node = graph.start("localizer", MANAGED | build_initial_pose_parameters(robot.now.truth), *AS_AMCL)
    assert graph.get_lifecycle_state("amcl") == "unconfigured"
    assert not any(run_transitions(graph, "activate", "nonsense", Transition.TRANSITION_ACTIVATE, 200))
    for _ in range(3):
        assert run_transitions(graph, "configure", Transition.TRANSITION_CONFIGURE) == [True, False]
        for _ in range(2):
            heartbeats.clear()
            assert all(run_transitions(graph, "activate"))
            assert (
                robot.drive(1, lambda: robot.step(moving=False, ranges=NO_RETURNS)) < 0.2
            )  # remembered, not searched for
            robot.wait_until_localized()
            robot.drive(30)
            assert graph.wait_until(lambda: heartbeats)[0].active
            assert all(run_transitions(graph, "deactivate"))
            graph.wait_until(lambda: not heartbeats[-1].active)
            assert len({(heartbeat.id, heartbeat.instance_id) for heartbeat in heartbeats}) == 1
            assert (heartbeats[0].id, graph.get_lifecycle_state("amcl")) == ("amcl", "inactive")
            graph.wait_until(lambda: robot.get_state() == "inactive" and not robot.is_localized())
            graph.spin(0.05)
            received = len(robot.poses), len(robot.get_corrections())
            robot.step_at_rest()
            assert (len(robot.poses), len(robot.get_corrections())) == received
        assert all(run_transitions(graph, "cleanup"))
        graph.wait_until(lambda: not robot.scans.get_subscription_count())
    assert all(run_transitions(graph, "configure", "activate", "shutdown"))
    assert not any(run_transitions(graph, Transition.TRANSITION_CONFIGURE))
    assert graph.get_lifecycle_state("amcl") == "finalized"
    assert node.stop() == 0
    assert "Traceback" not in node.log


def test_pose_given_while_inactive_is_kept_until_a_cleanup_that_resets_it(graph):
    robot, given, start = Robot(graph), Pose(3, 2, 1), Pose(5, 4, -1)
    graph.start(
        "localizer", MANAGED | build_initial_pose_parameters(start) | {"always_reset_initial_pose": True}, *AS_AMCL
    )
    assert all(run_transitions(graph, "configure"))
    graph.wait_until(robot.initial_poses.get_subscription_count)
    robot.initial_poses.publish(messages.build_pose_with_covariance(0.0, "map", given, np.zeros((3, 3))))
    robot.initial_poses.wait_for_all_acked()
    for expected in (given, start):
        assert all(run_transitions(graph, "activate"))
        robot.drive(1, lambda: robot.step(moving=False, ranges=NO_RETURNS))
        assert is_near(parse_pose(robot.poses[-1]), expected, 0.1)
        assert all(run_transitions(graph, "deactivate", "cleanup", "configure"))


def test_basic_navigator_initial_pose_is_used_in_identical_rooms(graph):
    """BasicNavigator sends its pose once, before discovery, and again only for as long as no `amcl_pose` has come."""
    robot = Robot(graph, scenario="twin_rooms")
    graph.start("localizer", SIM_TIME, *AS_AMCL)
    graph.wait_until(
        lambda: robot.get_state() == "ambiguous", robot.step_at_rest
    )  # The node has run for a while. The first is lost.
    received = graph.collect_messages(PoseWithCovarianceStamped, "amcl_pose", qos.LATCHED)
    graph.wait_until(lambda: graph.get_lifecycle_state("amcl") == "active")
    for _ in range(5):
        robot.step_at_rest()

    def send():
        robot.initial_poses.publish(messages.build_pose_with_covariance(0.0, "map", robot.now.truth, np.zeros((3, 3))))
        robot.step_at_rest()

    graph.wait_until(lambda: received, send)
    assert is_near(parse_pose(received[0]), robot.now.truth, 0.1)
    robot.wait_until_localized(robot.step_at_rest)


def test_bond_and_transitions_continue_during_compilation_and_map_preparation(graph, tmp_path):
    """A power cut has emptied the largest kernel's file, so the longest compilation has to be repeated."""
    largest = max(list_startup_kernels(), key=os.path.getsize)
    copy = shutil.copytree(
        get_cache_directory(), tmp_path / "probloc_ros" / get_cache_directory().name, ignore=TEMPORARY_FILES
    )
    (copy / os.path.relpath(largest, get_cache_directory())).write_bytes(b"")
    robot, heartbeats = Robot(graph, with_map=False), graph.collect_messages(Status, "bond")
    office = robot.simulation.map
    tiles = np.tile(office.cells, (4000 // office.cells.shape[0] + 1, 12000 // office.cells.shape[1] + 1))
    node = graph.start("localizer", MANAGED, *AS_AMCL, environment={"NUMBA_CACHE_DIR": str(tmp_path)})
    assert all(run_transitions(graph, "configure", "activate"))
    assert "The map is ready" not in node.log
    robot.send_map(replace(office, cells=np.ascontiguousarray(tiles[:4000, :12000])))
    graph.wait_until(lambda: "The map is ready" in node.log, timeout=240)
    ready = time.monotonic()
    graph.wait_until(lambda: to_seconds(heartbeats[-1].header.stamp) > ready)
    assert np.diff([to_seconds(heartbeat.header.stamp) for heartbeat in heartbeats]).max() < get_load_scaled_second()
    assert node.log.count("Compiling") == node.log.count("cannot be read") == 1
    assert "waiting for the compiler" in {status["message"] for status in robot.get_statuses()}
    assert node.get_memory("VmHWM") < 1500


@pytest.mark.parametrize(("number", "is_cold"), [(signal.SIGINT, False), (signal.SIGTERM, True)])
def test_signal_causes_a_clean_exit_even_during_compilation(graph, tmp_path, number, is_cold):
    """These nodes are started as new processes, not forked."""
    robot, heartbeats = Robot(graph), graph.collect_messages(Status, "bond")
    node = graph.start("localizer", SIM_TIME, environment={"NUMBA_CACHE_DIR": str(tmp_path)} if is_cold else {})
    graph.wait_until(lambda: heartbeats and ("Compiling" in node.log if is_cold else robot.is_localized()), robot.step)
    start_time, node.may_exit = time.monotonic(), True
    for _ in range(2):  # A terminal and `ros2 launch` each send one.
        node.popen.send_signal(number)
    graph.wait_until(lambda: not heartbeats[-1].active, timeout=10)
    assert node.wait(10) == 0
    assert not robot.is_localized()
    assert time.monotonic() - start_time < 2 * get_load_scaled_second()
    assert "Traceback" not in node.log
