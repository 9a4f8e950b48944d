import time

import pytest

pytest.importorskip("rclpy")

from probloc_ros.geometry.se3 import IDENTITY
from probloc_ros.io.messages import to_seconds
from probloc_ros.ros.transforms import create_transform_store
from ros.robot import SIM_TIME, Robot, build_initial_pose_parameters


def test_paused_clock_causes_no_timeout(robot):
    for _ in range(5):  # longer than a running clock may go without scans
        status = robot.wait_for_status("inputs")
    assert "No scans" not in status["message"]
    assert robot.get_corrections()[-1].stamp < robot.time + 1.1
    assert robot.drive(10) < 0.05


def test_transform_expires_and_the_node_idles_without_scans(robot):
    cpu, start_time = robot.node.get_cpu_time(), time.monotonic()

    def advance_clock():
        robot.advance(moving=False)
        robot.graph.spin(0.01)

    robot.graph.wait_until(lambda: 'No scans on "/scan"' in robot.get_status("inputs")["message"], advance_clock)
    robot.graph.wait_until(lambda: robot.get_corrections()[-1].stamp < robot.time, advance_clock)
    assert (
        robot.node.get_cpu_time() - cpu < (time.monotonic() - start_time) / 4
    )  # An executor that spins takes a whole core.


def test_tracking_resumes_after_a_clock_reset_with_static_transforms_kept(robot):
    for _ in range(2):
        robot.drive(150)
        robot.time, robot.simulation = 1000.0, Robot.create_simulation()
        robot.step()
        robot.wait_until_localized()
        assert robot.drive(20) < 0.05
        assert robot.get_corrections()[-1].stamp == pytest.approx(robot.time + 1, abs=0.3)


@pytest.mark.parametrize(("tolerance", "delay_steps"), [(1.0, 0), (0.3, 8)])
def test_lookup_at_the_current_time_never_fails(graph, tolerance, delay_steps):
    """From the first pose on, through late scans and a kidnap. `delay_steps` counts scans."""
    robot, listener, queue, failures = Robot(graph), create_transform_store(), [], []
    graph.start(
        "localizer",
        SIM_TIME
        | build_initial_pose_parameters(robot.now.truth)
        | {"transform_tolerance": tolerance, "input_timeout": 1.5},
    )
    truths, received = {}, 0

    def step(moving=True):
        nonlocal received
        robot.advance(moving)
        robot.send_odometry()
        truths[round(robot.time, 3)] = robot.now.truth
        queue.append(robot.build_scan())
        if len(queue) > delay_steps:
            robot.scans.publish(queue.pop(0))
        graph.spin(0.01)
        if robot.poses:  # Simulated time stands still until the node has answered, so load cannot fail this.
            graph.wait_until(
                lambda: robot.get_corrections() and robot.get_corrections()[-1].stamp >= robot.time + 0.1, timeout=10
            )
            for correction in robot.get_corrections()[received:]:
                listener.add(correction)
                received += 1
            stamps = [robot.time + 0.02 * tick for tick in range(5)]
            failures.extend(stamp for stamp in stamps if listener.lookup("map", "odom", stamp) in (None, IDENTITY))

    graph.wait_until(lambda: len(robot.poses) > 3, lambda: step(moving=False))
    graph.wait_until(lambda: len(robot.poses) > 40, step)
    robot.simulation.kidnap()
    graph.wait_until(
        lambda: robot.get_status().get("relocate_runs", "0") != "0" and robot.get_status()["state"] == "tracking", step
    )
    assert failures == []
    stamp = round(to_seconds(robot.poses[-1].header.stamp), 3)
    assert stamp <= robot.time - 0.1 * delay_steps + 1e-3
    assert robot.poses[-1].pose.pose.position.x == pytest.approx(truths[stamp].x, abs=0.1)


def test_wall_clock_is_used_without_sim_time(graph):
    robot = Robot(graph)
    graph.start("localizer")

    def step():
        graph.spin(0.05)
        robot.time = time.time() - 0.1
        robot.step()

    robot.wait_until_localized(step)
    assert 0 < robot.get_corrections()[-1].stamp - robot.time < 2
