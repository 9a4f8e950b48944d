from math import dist

import numpy as np
import pytest

pytest.importorskip("rclpy")

from geometry_msgs.msg import PoseArray, PoseWithCovarianceStamped
from nav2_msgs.msg import ParticleCloud
from nav_msgs.msg import Path
from sensor_msgs.msg import LaserScan
from visualization_msgs.msg import MarkerArray

from probloc_ros import Pose, replay_bag
from probloc_ros.geometry.se3 import to_se3
from probloc_ros.geometry.transform_tree import Transform
from probloc_ros.io.bag_writer import BagWriter
from probloc_ros.io.messages import parse_scan, to_seconds
from probloc_ros.ros import qos
from probloc_ros.settings import Settings
from ros.robot import (
    SIM_TIME,
    Robot,
    assert_transform_was_always_valid,
    build_initial_pose_parameters,
    is_near,
    parse_pose,
    sample_random_ranges,
)


def get_position(pose):
    return pose.position.x, pose.position.y


def test_pose_follows_the_truth_and_the_transform_agrees(robot):
    assert robot.drive(100) < 0.05
    robot.graph.wait_until(robot.has_current_pose)
    pose, expected_stamp = robot.poses[-1], pytest.approx(robot.time + 1.0, abs=0.02)
    robot.graph.wait_until(lambda: robot.get_corrections()[-1].stamp == expected_stamp)
    assert robot.get_corrections()[-1].child == "odom"
    assert is_near(robot.get_latest_tf_pose(), parse_pose(pose), 1e-6)
    assert pose.header.frame_id == "map"
    assert 0 < min(pose.pose.covariance[[0, 7, 35]]) <= max(pose.pose.covariance) < 0.01


def test_late_subscriber_gets_the_last_pose(robot):
    received = robot.graph.collect_messages(PoseWithCovarianceStamped, "amcl_pose", qos.LATCHED)
    assert to_seconds(robot.graph.wait_until(lambda: received)[-1].header.stamp) == pytest.approx(robot.time)


def test_visualization_shows_particles_path_and_state(robot):
    collect_messages = robot.graph.collect_messages
    arrays, clouds = (
        collect_messages(PoseArray, "particles"),
        collect_messages(ParticleCloud, "particle_cloud", qos.SENSOR),
    )
    paths, markers = collect_messages(Path, "path"), collect_messages(MarkerArray, "hypotheses")
    robot.drive(30)
    robot.graph.wait_until(
        lambda: (
            all(
                received and to_seconds(received[-1].header.stamp) > robot.time - 1
                for received in (arrays, clouds, paths)
            )
            and markers
        ),
        robot.step_at_rest,
    )
    truth = robot.now.truth[:2]
    assert np.median([dist(get_position(pose), truth) for pose in arrays[-1].poses]) < 1.0
    assert sum(particle.weight for particle in clouds[-1].particles) == pytest.approx(1)
    assert len(clouds[-1].particles) >= Settings().particles
    status = robot.wait_for_status(step=robot.step_at_rest)
    assert 1 <= float(status["effective_sample_size"]) <= int(status["particles"])
    assert 0 < float(status["drift_acceptance_rate"]) < 1
    assert len(paths[-1].poses) > 3
    assert dist(get_position(paths[-1].poses[-1].pose), truth) < 1.0
    assert [marker.text for marker in markers[-1].markers if marker.ns == "state"] == ["tracking"]


def test_obstacle_that_the_map_lacks_is_published_as_a_scan(robot):
    scans = robot.graph.collect_messages(LaserScan, "scan_unexplained")
    ranges = robot.now.observation.scan.ranges.copy()
    first = int(np.argmax(np.convolve(np.nan_to_num(ranges, posinf=0), np.ones(20), "valid")))
    ranges[first : first + 20] = 0.5
    robot.graph.wait_until(lambda: scans, lambda: robot.step(moving=False, ranges=ranges))
    published = np.array(scans[-1].ranges)
    assert scans[-1].header.frame_id == "laser"
    assert (published[first : first + 20] == 0.5).all()
    assert np.isposinf(published).sum() >= len(published) - 25


def test_kidnap_is_in_the_diagnostics_and_the_transform_stays_valid(robot):
    before, start = robot.wait_for_status(step=robot.step), robot.time
    assert float(before["fitness"]) > 0.8
    assert int(before["effort"]) > 0
    assert before["motion_level"] in ("1x", "3x", "10x")
    assert float(before["odometry_distance_scale"]) == pytest.approx(1, abs=0.1)
    robot.simulation.kidnap()
    robot.step()
    robot.wait_until_localized()
    after = robot.wait_for_status(step=robot.step)
    assert int(after["relocate_runs"]) > int(before["relocate_runs"])
    for remedy in ("search", "relocate"):
        assert start < float(after[f"{remedy}_last_run"]) <= robot.time
    assert_transform_was_always_valid(robot.get_corrections())


def test_moves_are_in_the_diagnostics(robot):
    start = robot.time
    assert robot.graph.set_parameter("localizer", "rejuvenation", "always").successful
    robot.drive(20)
    status = robot.wait_for_status(step=robot.step)
    assert robot.graph.set_parameter("localizer", "rejuvenation", Settings().rejuvenation).successful
    for move in ("drift", "grid", "backtrack"):
        assert start < float(status[f"{move}_last_run"]) <= robot.time


def test_lost_state_holds_the_transform_and_inflates_the_covariance(robot):
    def step():
        robot.step(moving=False, ranges=sample_random_ranges())

    robot.graph.wait_until(lambda: robot.get_state() == "lost", step)
    robot.clear_history()
    robot.drive(10, step)
    robot.graph.wait_until(lambda: len(robot.get_corrections()) >= 10)
    assert is_near(robot.get_latest_tf_pose(), robot.now.truth, 0.5)
    assert robot.poses[-1].pose.covariance[0] > 1


def test_node_and_replay_agree_despite_faulty_scans(graph, tmp_path):
    robot, received, truths, skipped_indices = Robot(graph), [], [], {20, *range(60, 66)}
    start = robot.now.truth
    node = graph.start("localizer", SIM_TIME | build_initial_pose_parameters(start))

    def is_connected():
        return "The map is ready" in node.log and int(robot.get_status("inputs").get("scans_skipped", 0)) > 0

    graph.wait_until(is_connected, lambda: robot.step(moving=False, frame="unknown"))  # These never reach the filter.
    faults = {20: {"ranges": sample_random_ranges(0.2, 0.4)}, 30: {"ranges": np.empty(0)}, 40: {"range_max": 0.0}}
    with BagWriter(tmp_path / "bag") as bag:
        bag.write_grid(robot.time, robot.simulation.map)
        mount = Transform(0.0, robot.base, "laser", to_se3(Pose(robot.simulation.settings.mount_x)))
        bag.write_transforms([mount], static=True, received=robot.time)
        for index in range(100):
            if index == 60:
                faults |= {later: {"ranges": robot.now.observation.scan.ranges} for later in range(60, 66)}
            robot.step(**faults.get(index, {}))
            if index not in skipped_indices:
                graph.wait_until(robot.has_current_pose)
            received.append(robot.poses[-1])
            truths.append(robot.now.truth)
            bag.write_transforms([Transform(robot.time, "odom", robot.base, to_se3(robot.now.observation.odometry))])
            bag.write_scan(parse_scan(robot.build_scan(**faults.get(index, {}))))
    outcome = replay_bag(tmp_path / "bag", initial_pose=start)
    for index, replayed in enumerate(map(Pose._make, outcome.results.to_trajectory().poses.T)):
        assert is_near(replayed, truths[index], 0.05)
        assert index in skipped_indices or is_near(replayed, parse_pose(received[index]), 1e-6)
    assert np.flatnonzero(outcome.results.states != "tracking").tolist() == sorted({30, 40, *skipped_indices})
    assert "9 of 100 scans were skipped. For the first, " in outcome.advice[0].text
    assert "of its ranges differ from the previous scan's" in outcome.advice[0].text
    assert "the lidar is frozen" in node.log


def test_identical_rooms_are_shown_as_alternatives_and_no_pose_is_published(graph):
    robot, markers = Robot(graph, scenario="twin_rooms"), graph.collect_messages(MarkerArray, "hypotheses")
    graph.start("localizer", SIM_TIME)
    graph.wait_until(
        lambda: markers and any(marker.text == "ambiguous" for marker in markers[-1].markers), robot.step_at_rest
    )
    alternative = next(marker for marker in markers[-1].markers if marker.ns == "alternatives")
    label = next(marker for marker in markers[-1].markers if marker.ns == "state")
    assert dist(get_position(alternative.pose), get_position(label.pose)) > 4
    assert not robot.poses
    assert not robot.get_corrections()
