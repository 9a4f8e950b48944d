"""Services, initial poses, live parameters and changes of map."""

from dataclasses import replace
from math import inf, nan

import numpy as np
import pytest

pytest.importorskip("rclpy")

from geometry_msgs.msg import PoseWithCovarianceStamped
from nav2_msgs.srv import SetInitialPose
from std_srvs.srv import Empty

from probloc_ros.geometry.pose import Pose
from probloc_ros.resources import share_path
from probloc_ros.ros import messages, qos
from ros.robot import Robot, assert_transform_was_always_valid, is_near, parse_pose

NO_RETURNS = np.full(360, inf)


def build_initial_pose(pose, stamp=0.0, frame="map", variance=0.0):
    return messages.build_pose_with_covariance(stamp, frame, pose, variance * np.eye(3))


def get_relocation_count(robot):
    return int(robot.wait_for_status(step=robot.step)["relocate_runs"])


def test_global_localization_searches_again_with_the_transform_kept_valid(robot):
    before = get_relocation_count(robot)
    robot.graph.call(Empty, "reinitialize_global_localization")
    robot.graph.wait_until(lambda: int(robot.get_status()["relocate_runs"]) > before, robot.step)
    robot.wait_until_localized()
    assert_transform_was_always_valid(robot.get_corrections())


def test_unmatched_service_client_does_not_block_others(robot):
    """Its reply reader never matches, so every attempt to answer times out."""
    client = robot.graph.probe.create_client(Empty, "request_nomotion_update", qos_profile=qos.LATCHED)
    robot.graph.spin(0.3)
    client.call_async(Empty.Request())
    robot.graph.spin(0.1)
    assert robot.graph.get_lifecycle_state("localizer") == "active"
    assert "failed to send response" not in robot.node.log
    robot.graph.probe.destroy_client(client)


def test_update_can_be_requested_at_rest(robot):
    robot.drive(3, robot.step_at_rest)
    before = int(robot.wait_for_status()["updates"])
    robot.graph.call(Empty, "request_nomotion_update")
    robot.drive(1, robot.step_at_rest)
    assert int(robot.wait_for_status()["updates"]) > before


def test_service_sets_the_pose(robot):
    given = robot.now.truth.compose(Pose(1.0, 0.5, 0.4))
    robot.graph.call(SetInitialPose, "set_initial_pose", pose=build_initial_pose(given))
    robot.drive(1, lambda: robot.step(moving=False, ranges=NO_RETURNS))
    assert is_near(parse_pose(robot.poses[-1]), given, 0.1)


def test_initial_pose_is_propagated_from_its_stamp(robot):
    offset, then, stamp = Pose(1.0, 1.0), robot.now.truth, robot.time
    robot.drive(15)
    count = robot.node.log.count("Starting from")
    robot.initial_poses.publish(build_initial_pose(offset.compose(then), stamp))
    robot.graph.wait_until(
        lambda: robot.node.log.count("Starting from") > count, lambda: robot.step(False, ranges=NO_RETURNS)
    )
    robot.graph.wait_until(robot.has_current_pose)
    assert is_near(parse_pose(robot.poses[-1]), offset.compose(robot.now.truth), 0.15)


def test_invalid_initial_pose_is_refused_and_the_pose_is_kept(robot):
    zero_quaternion, skewed = (
        PoseWithCovarianceStamped(header=messages.build_header(0, "map")),
        build_initial_pose(Pose()),
    )
    zero_quaternion.pose.pose.orientation.w = 0.0
    skewed.pose.covariance[[1, 6]] = 5.0
    invalid_poses = {
        'in the frame "odom"': build_initial_pose(Pose(), frame="odom"),
        "NaN": build_initial_pose(Pose(nan)),
        "quaternion": zero_quaternion,
        "negative variance": build_initial_pose(Pose(), variance=-1.0),
        "positive semi-definite": skewed,
        "off the map": build_initial_pose(Pose(1e9)),
    }
    before = get_relocation_count(robot)
    for reason, message in invalid_poses.items():
        robot.initial_poses.publish(message)
        robot.graph.wait_until(lambda reason=reason: reason in robot.node.log, robot.step)
        assert robot.drive(2) < 0.05
    assert get_relocation_count(robot) == before


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("max_particles", -1),
        ("particles", 10**9),
        ("alpha1", nan),
        ("beams", "many"),
        ("beams", 2),
        ("scan_topic", "a b"),
        ("map_topic", "{a}"),
        ("sensor_model", "this:Class"),
    ],
)
def test_bad_live_value_is_refused_with_a_reason(robot, name, value):
    result = robot.graph.set_parameter("localizer", name, value)
    assert not result.successful
    assert result.reason.startswith(f"{name}: ")
    assert "is not allowed" in result.reason


def test_live_changes_take_effect_and_keep_the_pose(robot):
    before = get_relocation_count(robot)
    changes = {"laser_max_range": 11, "laser_min_range": -1, "max_particles": 9000, "particles": 100}
    for name, value in (changes | {"odometry_timeout": 0.9, "transform_tolerance": 2}).items():
        assert robot.graph.set_parameter("localizer", name, value).successful
        assert robot.drive(2, robot.step_at_rest) < 0.05
    assert robot.drive(30) < 0.05
    assert get_relocation_count(robot) == before
    assert robot.get_status()["particles"] == "100"
    assert robot.get_corrections()[-1].stamp == pytest.approx(robot.time + 2, abs=0.3)
    assert "no file" in robot.graph.set_parameter("localizer", "map_file", "/no/such.yaml").reason
    assert "another use" in robot.graph.set_parameter("localizer", "scan_topic", "map").reason
    assert robot.graph.set_parameter("localizer", "particles", 64).successful


def test_transform_and_later_maps_can_be_switched_off(robot):
    def set_switches(value):
        assert robot.graph.set_parameter("localizer", "tf_broadcast", not value).successful
        assert robot.graph.set_parameter("localizer", "first_map_only", value).successful

    set_switches(True)
    robot.send_map(Robot.create_simulation(world="apartment").map)
    robot.maps.wait_for_all_acked()
    robot.drive(2)
    sent = len(robot.get_corrections())
    assert robot.drive(40) < 0.05
    assert len(robot.get_corrections()) == sent
    set_switches(False)
    robot.graph.wait_until(lambda: len(robot.get_corrections()) > sent, robot.step)


def switch_map(robot, grid, step):
    count = robot.node.log.count("The map is ready")
    robot.send_map(grid)
    robot.graph.wait_until(lambda: robot.node.log.count("The map is ready") > count, step)


def edit_grid(grid, number):
    cells = grid.cells.copy()
    cells[:2, : number + 1] = 100
    return replace(grid, cells=cells)


def test_small_edit_or_a_broken_map_does_not_interrupt_tracking(robot):
    before = get_relocation_count(robot)
    broken = messages.build_occupancy_grid(0.0, "map", robot.simulation.map)
    broken.info.width += 1
    robot.maps.publish(broken)
    robot.graph.wait_until(lambda: "Ignored a map" in robot.get_status("inputs")["message"], robot.step)
    switch_map(robot, edit_grid(robot.simulation.map, 200), robot.step)
    assert robot.drive(30) < 0.05
    assert get_relocation_count(robot) == before
    assert {status["state"] for status in robot.get_statuses()} == {"tracking"}


def test_another_floor_starts_a_search(robot):
    before, office = get_relocation_count(robot), robot.simulation
    for simulation in (Robot.create_simulation(world="apartment", seed=4), office):
        robot.simulation = simulation
        robot.send_map()
        robot.step()
        robot.wait_until_localized()
    assert get_relocation_count(robot) >= before + 2


def test_hundred_maps_leak_no_memory(robot):
    grid, memory = robot.simulation.map, []
    for number in range(110):
        switch_map(robot, edit_grid(grid, number), robot.step)
        memory.append(robot.node.get_memory())
    assert min(memory[-10:]) - max(memory[5:15]) < 10  # MB; the cells alone of 100 such maps come to 20
    assert grid.cells.size > 200_000
    assert robot.drive(5) < 0.05


@pytest.mark.parametrize("name", ["floor.yaml", "floor.pcd"])
def test_floor_change_to_a_broken_map_fails_and_changes_nothing(robot, tmp_path, name):
    (tmp_path / name).write_text("image: [unclosed")
    result = robot.graph.set_parameters_atomically(
        "localizer", {"map_file": str(tmp_path / name), "initial_pose.x": 1.0}
    )
    assert not result.successful
    assert result.reason.startswith(f"map_file: {tmp_path / name}")
    assert robot.drive(5) < 0.05
    assert all(robot.get_localized_values())


def test_floor_change_with_a_pose_off_the_map_fails(robot):
    values = {"map_file": str(share_path("maps/office.json")), "initial_pose.x": 500.0}
    assert "off the map" in robot.graph.set_parameters_atomically("localizer", values).reason


def test_introspection_mode_publishes_service_calls(graph):
    pytest.importorskip("rclpy.service_introspection")
    events = graph.collect_messages(Empty.Event, "request_nomotion_update/_service_event")
    graph.start("localizer", {"introspection_mode": "contents"})
    graph.wait_until(lambda: events, lambda: graph.call(Empty, "request_nomotion_update"))
    assert events[0].request or events[0].response
