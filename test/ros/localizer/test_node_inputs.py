import signal
from math import inf, nan, pi

import numpy as np
import pytest

pytest.importorskip("rclpy")

from geometry_msgs.msg import Twist, TwistStamped, Vector3
from nav_msgs.msg import Odometry
from sensor_msgs.msg import LaserScan

from probloc_ros.geometry.pose import Pose
from probloc_ros.io.messages import to_seconds
from probloc_ros.resources import share_path
from probloc_ros.ros import messages
from ros.robot import (
    SIM_TIME,
    Robot,
    assert_transform_was_always_valid,
    build_initial_pose_parameters,
    is_near,
    parse_pose,
)


@pytest.mark.parametrize(
    "fault",
    [
        {"ranges": np.empty(0)},
        {"ranges": np.full(360, nan)},
        {"ranges": np.resize([inf, -inf, 0.0, -1.0, 1e30], 360)},
        {"ranges": np.ones(100_001)},
        {"angle_increment": nan},
        {"angle_increment": 0.0},
        {"angle_min": inf},
        {"range_max": -1.0},
        {"range_min": nan, "range_max": nan, "time_increment": nan},
        {"frame": ""},
        {"stamp": 0.0},
        {"stamp": 2e9},
    ],
    ids=lambda fault: "-".join(fault),
)
def test_tracking_continues_after_a_malformed_scan(robot, fault):
    unexplained = robot.graph.collect_messages(LaserScan, "scan_unexplained")
    robot.step(**fault)
    robot.drive(1)
    assert robot.drive(5) < 0.05
    assert all(np.isfinite([*parse_pose(pose), *pose.pose.covariance]).all() for pose in robot.poses)
    assert np.isfinite([correction.rigid for correction in robot.get_corrections()]).all()
    assert max(correction.stamp for correction in robot.get_corrections()) < robot.time + 1.1
    assert not any(np.isnan([*scan.ranges, scan.range_max, scan.time_increment]).any() for scan in unexplained)


def test_bad_scans_and_odometry_are_reported_and_the_transform_stays_valid(robot):
    def step_with_bad_odometry():
        robot.advance(moving=False)
        robot.send_odometry(Pose(nan, 0, 0))
        robot.scans.publish(robot.build_scan())
        robot.graph.spin(0.02)

    robot.graph.wait_until(lambda: "NaN" in robot.get_status("inputs").get("motion", ""), step_with_bad_odometry)
    robot.graph.wait_until(
        lambda: "empty" in robot.get_status("inputs").get("scan", ""),
        lambda: robot.step(moving=False, ranges=np.empty(0)),
    )
    assert robot.drive(5) < 0.05
    assert robot.node.log.count("transform or motion message with NaN") == 1
    assert_transform_was_always_valid(robot.get_corrections())


def test_old_scans_are_dropped_under_load(robot):
    def send_burst():
        for _ in range(8):
            robot.advance()
            robot.send_odometry()
            robot.scans.publish(robot.build_scan())
        robot.graph.wait_until(robot.has_current_pose)

    dropped = int(robot.wait_for_status("inputs")["scans_dropped"])
    assert robot.graph.set_parameter("localizer", "sensor_model", "ray").successful
    assert robot.graph.set_parameter("localizer", "particles", 5000).successful
    robot.graph.wait_until(lambda: int(robot.get_status("inputs")["scans_dropped"]) > dropped, send_burst)
    assert robot.get_error() < 0.1
    assert robot.graph.set_parameter("localizer", "particles", 64).successful
    assert robot.graph.set_parameter("localizer", "sensor_model", "field").successful


def test_backlog_is_skipped_after_a_stall(robot):
    robot.node.popen.send_signal(signal.SIGSTOP)
    for _ in range(50):
        robot.advance()
        robot.send_odometry()
        robot.scans.publish(robot.build_scan())
    robot.node.popen.send_signal(signal.SIGCONT)
    assert robot.drive(3) < 0.1
    assert len(robot.poses) < 30


@pytest.mark.parametrize("topic", ["scan", "scan_rear"])
def test_two_lidars_out_of_order_and_then_only_one(graph, topic):
    """The rear one looks backwards at half the rate, and its scans arrive after the front one's next."""
    robot = Robot(graph)
    robot.send_mounts(laser=Pose(0.1), rear=Pose(0.1, 0, pi))
    rear, pending = graph.probe.create_publisher(LaserScan, topic, 10), []
    graph.start(
        "localizer", SIM_TIME | build_initial_pose_parameters(robot.now.truth) | {"extra_scan_topics": ["scan_rear"]}
    )

    def build_half_scan(frame):
        ranges = np.roll(robot.now.observation.scan.ranges, 180 * (frame == "rear"))
        return robot.build_scan(ranges=ranges[90:270], angle_min=-pi / 2, frame=frame)

    def step_with_one_lidar(publisher, frame):
        robot.advance()
        robot.send_odometry()
        publisher.publish(build_half_scan(frame))
        robot.wait_for_pose()

    def step_with_both_lidars():
        step_with_one_lidar(robot.scans, "laser")
        rear.publish(pending.pop()) if pending else pending.append(build_half_scan("rear"))

    robot.wait_until_localized(robot.step_at_rest)
    robot.clear_history()
    assert robot.drive(80, step_with_both_lidars) < 0.05
    assert (np.diff([to_seconds(pose.header.stamp) for pose in robot.poses]) < 0).any()  # The late scans were used.
    assert_transform_was_always_valid(robot.get_corrections())
    assert robot.drive(80, lambda: step_with_one_lidar(rear, "rear")) < 0.05


def test_deskewing_with_a_rotated_mount_and_a_map_file(graph):
    robot = Robot(graph, with_map=False, sweep=1.0, speed=1.5, turn_rate=2.5, mount_yaw=2.0)
    graph.start(
        "localizer",
        SIM_TIME | build_initial_pose_parameters(robot.now.truth) | {"map_file": share_path("maps/office.json")},
    )
    graph.wait_until(lambda: robot.poses, lambda: robot.step(moving=False, time_increment=0.0))
    truths = {}

    def step():
        """A scan is complete only with the next odometry, so its pose comes a step later."""
        robot.advance()
        robot.send_odometry()
        if truths:
            graph.wait_until(lambda: round(to_seconds(robot.poses[-1].header.stamp), 3) >= max(truths))
        truths[round(robot.time, 3)] = robot.now.truth
        robot.scans.publish(robot.build_scan())

    for _ in range(150):
        step()
    pairs = [(parse_pose(pose), truths.get(round(to_seconds(pose.header.stamp), 3))) for pose in robot.poses[-100:]]
    errors = np.array([truth.between(pose) for pose, truth in pairs])
    assert np.sqrt(np.mean(errors**2, axis=0)) == pytest.approx([0, 0, 0], abs=0.02)


def test_mount_yaw_error_is_reported(graph):
    robot = Robot(graph, mount_yaw=0.04)
    robot.send_mounts(laser=Pose(robot.simulation.settings.mount_x))
    node = graph.start("localizer", SIM_TIME | build_initial_pose_parameters(robot.now.truth))
    graph.wait_until(lambda: "yaw" in robot.get_status("calibration of laser").get("faults", ""), robot.step)
    status = robot.get_status("calibration of laser")
    assert float(status["yaw_error_rad"]) == pytest.approx(0.04, abs=0.01)
    assert "degrees to the left" in status["message"]
    assert node.log.count("degrees to the left") == 1


def test_motion_from_an_odometry_topic(graph):
    robot, publisher = Robot(graph), graph.probe.create_publisher(Odometry, "wheels", 10)
    graph.start("localizer", SIM_TIME | {"motion_source": "odom", "odom_topic": "wheels", "publish_odom_tf": True})

    def send_odometry():
        odometry = Odometry(header=messages.build_header(robot.time, "odom"), child_frame_id=robot.base)
        odometry.pose.pose = messages.build_pose(robot.now.observation.odometry)
        publisher.publish(odometry)

    robot.send_odometry = send_odometry
    robot.wait_until_localized()
    assert robot.drive(100) < 0.05
    graph.wait_until(lambda: is_near(robot.get_latest_tf_pose(), robot.now.truth, 0.05))


@pytest.mark.parametrize("stamped", [False, True])
def test_motion_from_velocity_commands(graph, stamped):
    """With stamps TF has odometry of its own, which the correction must suit. Without, the node supplies it."""
    robot = Robot(graph)
    publisher = graph.probe.create_publisher(TwistStamped if stamped else Twist, "cmd_vel", 10)
    motion = {"motion_source": "cmd_vel", "enable_stamped_cmd_vel": stamped, "publish_odom_tf": not stamped}
    graph.start("localizer", SIM_TIME | build_initial_pose_parameters(robot.now.truth) | motion)
    robot.send_odometry = robot.send_odometry if stamped else lambda: None

    def send_command():
        twist = Twist(linear=Vector3(x=float(robot.now.twist.forward)), angular=Vector3(z=float(robot.now.twist.turn)))
        publisher.publish(TwistStamped(header=messages.build_header(robot.time, ""), twist=twist) if stamped else twist)
        graph.spin(0.005)

    def step(**changes):
        send_command()
        robot.step(**changes)

    robot.wait_until_localized(robot.step_at_rest)
    graph.wait_until(publisher.get_subscription_count)
    assert robot.drive(60, step) < 0.1
    robot.step(moving=False, stamp=2e9)  # Commands pair with any stamp, but this one must not reach TF.
    assert robot.drive(3, step) < 0.1
    assert max(correction.stamp for correction in robot.get_corrections()) < robot.time + 1.1
    start, blind = robot.now.truth, np.full(360, inf)  # With nothing to see, only the commands can move the pose.
    graph.wait_until(lambda: start.between(robot.now.truth).x > 1, lambda: step(ranges=blind))
    graph.wait_until(robot.has_current_pose)
    assert robot.get_error() < 0.4
    graph.wait_until(lambda: is_near(robot.get_latest_tf_pose(), parse_pose(robot.poses[-1]), 0.01))


def test_robots_in_namespaces_are_isolated(graph):
    robots = {"/a": Robot(graph, "/a", seed=1), "/b": Robot(graph, "/b", seed=2, world="apartment")}
    for namespace in robots:
        graph.start("localizer", SIM_TIME, "-r", f"__ns:={namespace}", "-r", "/tf:=tf", "-r", "/tf_static:=tf_static")

    def step():
        for robot in robots.values():
            robot.step()

    graph.wait_until(lambda: all(robot.get_error() < 0.05 for robot in robots.values()), step)
    for robot in robots.values():
        assert robot.drive(20, step) < 0.05
        graph.wait_until(lambda robot=robot: is_near(robot.get_latest_tf_pose(), robot.now.truth, 0.05), step)
    assert graph.probe.count_publishers("/tf") == graph.probe.count_subscribers("/tf") == 0
