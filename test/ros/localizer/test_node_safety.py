"""`localized`, relocations and changes of floor: what a robot that drives by itself relies on."""

from math import dist, inf

import numpy as np
import pytest

pytest.importorskip("rclpy")

from diagnostic_msgs.msg import DiagnosticStatus
from nav_msgs.msg import Path
from nav_msgs.srv import SetMap
from std_msgs.msg import Bool
from std_srvs.srv import Trigger
from visualization_msgs.msg import MarkerArray

from probloc_ros.geometry.pose import Pose
from probloc_ros.resources import share_path
from probloc_ros.ros import messages, qos
from probloc_ros.simulation.drivers import PathDriver, TeleopDriver, Waypoint
from probloc_ros.simulation.motion import Twist
from ros.robot import Robot, is_near, parse_pose, sample_random_ranges

NO_RETURNS = np.full(360, inf)
UNAMBIGUOUS_POSES = (
    Pose(7.0, 5.0, 2.0),
    Pose(16.7, 7.3, 1.0),
)  # Elsewhere the view may not settle it until the robot moves.


def get_position(stamped):
    return stamped.pose.position.x, stamped.pose.position.y


def wait_until_moving(robot):
    robot.graph.wait_until(lambda: robot.now.twist.forward > 0.2, robot.step)


@pytest.mark.parametrize(
    ("fault", "cause"),
    [("scans", "No scans arrive"), ("odometry", "odom"), ("frozen", "frozen"), ("range_max", "range_max is 0")],
)
def test_localized_goes_false_within_a_second_of_a_fault_and_the_cause_is_named(robot, fault, cause):
    wait_until_moving(robot)
    last = robot.now.observation.scan.ranges
    changes = {"frozen": {"ranges": last}, "range_max": {"range_max": 0.0}}.get(fault, {})

    def faulty_step():
        robot.advance()
        if fault != "odometry":
            robot.send_odometry()
        if fault != "scans":
            robot.scans.publish(robot.build_scan(**changes))
        robot.graph.spin(0.02)

    for _ in range(9):
        faulty_step()
    robot.graph.wait_until(lambda: not robot.is_localized(), timeout=10)  # The clock stands at 0.9 s.
    robot.clear_history()
    for _ in range(15):  # Scans that have waited for odometry are given up meanwhile.
        faulty_step()
    status = robot.wait_for_status()
    assert not any(robot.get_localized_values())
    assert (robot.get_state(), status["state"], status["level"]) == ("no_input", "no_input", DiagnosticStatus.ERROR)
    assert cause in status["message"]
    assert cause in robot.node.log


def test_one_bad_scan_does_not_clear_localized(robot):
    for fault in (
        {"ranges": sample_random_ranges()},
        {"ranges": sample_random_ranges(0.2, 0.4)},
        {"ranges": np.empty(0)},
        {"ranges": NO_RETURNS},
        {"frame": "unknown"},
    ):
        robot.step(**fault)
        robot.drive(8)
    assert all(robot.get_localized_values())


def test_localized_is_false_within_a_second_of_pose_loss_and_the_lock_is_its_negation(robot):
    locks = robot.graph.collect_messages(Bool, "localization_lock", qos.LATCHED)
    robot.graph.wait_until(lambda: len(locks) > 2, robot.step)  # It is repeated, for twist_mux's timeout.
    assert not any(lock.data for lock in locks)
    for _ in range(9):
        robot.step(ranges=sample_random_ranges())
    robot.graph.wait_until(lambda: not robot.is_localized() and locks[-1].data, timeout=10)
    assert robot.get_state() in ("lost", "ambiguous")


def test_parked_robot_whose_lidar_has_no_noise_stays_localized(robot):
    driving, robot.simulation = (
        robot.simulation,
        Robot.create_simulation(range_noise=0.0, dropouts=0.0, driver="cmd_vel"),
    )
    robot.simulation.pose = driving.pose
    odometry = robot.now.observation.odometry

    def step_parked():
        robot.advance()
        robot.send_odometry(odometry)
        robot.scans.publish(robot.build_scan())
        robot.wait_for_pose()

    robot.drive(25, step_parked)
    robot.simulation = driving
    assert all(robot.get_localized_values())


def test_relocation_is_published_with_start_and_end(robot):
    received = robot.graph.collect_messages(Path, "relocation", qos.LATCHED)
    start_time, before = robot.time, robot.now.truth
    robot.simulation.kidnap()
    dropped = robot.simulation.pose
    robot.graph.wait_until(lambda: "relocated" in robot.get_states(), robot.step)
    robot.wait_until_localized()
    robot.graph.wait_until(lambda: received and received[-1].header.stamp.sec >= int(start_time))
    start, end = map(get_position, received[-1].poses)
    assert dist(start, before[:2]) < 1
    assert dist(end, dropped[:2]) < 1
    assert f"Relocated from x {start[0]:.2f}, y {start[1]:.2f}" in robot.node.log


def test_relocation_can_wait_for_an_operator(robot):
    graph, before = robot.graph, robot.now.truth
    candidates, markers = (
        graph.collect_messages(Path, "relocation_candidate", qos.LATCHED),
        graph.collect_messages(MarkerArray, "hypotheses"),
    )
    assert graph.set_parameter("localizer", "confirm_relocations", True).successful
    assert not graph.call(Trigger, "accept_relocation").success
    robot.simulation.kidnap()
    graph.wait_until(lambda: robot.get_state() == "awaiting_operator", robot.step)
    robot.drive(3, robot.step_at_rest)
    graph.wait_until(
        lambda: candidates and markers and "candidate" in [marker.ns for marker in markers[-1].markers],
        robot.step_at_rest,
    )
    arrow = next(marker for marker in markers[-1].markers if marker.ns == "candidate")
    for published in (arrow, candidates[-1].poses[1]):
        assert dist(get_position(published), robot.now.truth[:2]) < 0.2
    assert not robot.is_localized()
    for held in (robot.get_latest_tf_pose(), parse_pose(robot.poses[-1])):
        assert dist(held[:2], before[:2]) < 1

    assert graph.call(Trigger, "accept_relocation").success
    robot.wait_until_localized(robot.step_at_rest)
    graph.wait_until(
        lambda: is_near(robot.get_latest_tf_pose(), robot.now.truth, 0.05) and not candidates[-1].poses,
        robot.step_at_rest,
    )
    assert graph.set_parameter("localizer", "confirm_relocations", False).successful


def test_one_call_changes_floor(robot):
    """The other floor has identical rooms, so only the pose that comes with its map can say which the robot is in."""
    graph, office, identical_rooms = robot.graph, robot.simulation, Robot.create_simulation(scenario="twin_rooms")
    assert robot.wait_for_status(step=robot.step)["map"] == "/map"
    relocations = robot.node.log.count("Relocated")

    def wait_for_arrival(simulation, name):
        graph.wait_until(lambda: "starting" in robot.get_states())
        robot.simulation = simulation
        robot.now = simulation.step_at_rest()._replace(twist=Twist())
        robot.wait_until_localized(robot.step_at_rest)
        assert robot.get_status()["map"] == name
        assert is_near(robot.lookup_tf_pose(), robot.now.truth, 0.1)
        robot.clear_history()

    def set_map(grid, pose):
        pose = messages.build_pose_with_covariance(0.0, "map", pose, np.zeros((3, 3)))
        return graph.call(
            SetMap, "set_map", map=messages.build_occupancy_grid(0.0, "map", grid), initial_pose=pose
        ).success

    assert not set_map(identical_rooms.map, Pose(1e4))
    assert robot.drive(3) < 0.05
    assert set_map(identical_rooms.map, identical_rooms.pose)
    wait_for_arrival(identical_rooms, "set_map")

    path = str(share_path("maps/office.json"))
    pose = {f"initial_pose.{name}": float(value) for name, value in office.pose._asdict().items()}
    assert graph.set_parameters_atomically("localizer", {"map_file": path, **pose}).successful
    wait_for_arrival(office, path)
    assert robot.node.log.count("Relocated") == relocations


def test_closed_loop_robot_stops_after_a_kidnap_and_reaches_its_goal(robot):
    """The controller sees only TF and `localized`. The lidar is covered during the kidnap."""
    simulation, remote_control, rng = robot.simulation, TeleopDriver(), np.random.default_rng(0)
    navigator = simulation.site.navigator
    simulation.driver, contacts = remote_control, []

    def step_controller(driver, **changes):
        remote_control.twist = driver.compute_command(robot.lookup_tf_pose()) if robot.is_localized() else Twist()
        robot.step(**changes)
        robot.graph.wait_until(robot.has_current_pose)
        contacts.extend(event for event in robot.now.events if event == "contact")

    def plan_path(distance):
        goal = navigator.plan_random_path(simulation.pose, rng)[:, : round(distance * 7)][:, -1]
        return goal, PathDriver(navigator, [Waypoint(*goal)], simulation.settings, rng)

    def wait_for_arrival(goal, driver):
        robot.graph.wait_until(lambda: not driver.remaining_count, lambda: step_controller(driver))
        assert dist(simulation.pose[:2], goal) < 0.25

    robot.drive(12)  # TF needs a second of history.
    wait_for_arrival(*plan_path(3))
    goal, driver = plan_path(6)
    robot.graph.wait_until(lambda: remote_control.twist.forward > 0.3, lambda: step_controller(driver))
    robot.step(ranges=sample_random_ranges(0.2, 0.4))  # The first such scan is skipped.
    for _ in range(9):
        step_controller(driver, ranges=sample_random_ranges(0.2, 0.4))
    assert remote_control.twist == Twist()
    dropped = max(UNAMBIGUOUS_POSES, key=lambda place: dist(place[:2], simulation.pose[:2]))
    simulation.kidnap(dropped)
    robot.step()  # So is the first one from there.
    robot.graph.wait_until(robot.is_localized, lambda: step_controller(driver))
    assert dist(simulation.pose[:2], dropped[:2]) < 0.1
    assert is_near(robot.lookup_tf_pose(), simulation.pose, 0.2)
    wait_for_arrival(goal, driver)
    assert not contacts
