from math import dist

import numpy as np
import pytest

pytest.importorskip("rclpy")

from diagnostic_msgs.msg import DiagnosticArray
from geometry_msgs.msg import Point, Pose, PoseStamped, PoseWithCovarianceStamped, Twist, Vector3
from nav_msgs.msg import OccupancyGrid, Odometry, Path
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import LaserScan
from std_msgs.msg import String
from std_srvs.srv import Empty
from visualization_msgs.msg import MarkerArray

from probloc_ros.io.messages import to_seconds
from probloc_ros.ros import qos
from probloc_ros.settings.simulator import SimulatorSettings
from probloc_ros.simulation.run import Simulation
from ros.harness import Graph
from ros.robot import SIM_TIME, build_initial_pose_parameters

FAST = {"publish_clock": True, "time_scale": 4, "localizer_wait": 200}


def get_position(pose):
    return pose.position.x, pose.position.y


def create_publish_step(graph, publisher, message):
    return lambda: (publisher.publish(message), graph.spin(0.1))


def assert_follows_truth(graph, metres=2.0):
    """While the simulated robot drives this far, the localizer stays within 5 cm of it."""
    truths, estimates = (
        graph.collect_messages(PoseStamped, "true_pose"),
        graph.collect_messages(PoseWithCovarianceStamped, "amcl_pose"),
    )

    def match_poses():
        truth = {round(to_seconds(message.header.stamp), 3): get_position(message.pose) for message in truths}
        found = [(truth.get(round(to_seconds(m.header.stamp), 3)), get_position(m.pose.pose)) for m in estimates]
        found = [pair for pair in found if pair[0]]
        return len(found) > 20 and dist(found[0][0], found[-1][0]) > metres and found

    assert np.median([dist(*pair) for pair in graph.wait_until(match_poses)[-20:]]) < 0.05


def test_localizer_follows_a_pursuit_and_the_goals_node_names_its_goal():
    with Graph(forks=True) as graph:
        goals = graph.collect_messages(DiagnosticArray, "goal_probabilities", qos.LATCHED)
        done, rooms = (graph.collect_messages(DiagnosticArray, topic) for topic in ("tasks_done", "room_probabilities"))
        room, route = graph.collect_messages(String, "room"), graph.collect_messages(Path, "route")
        markers = graph.collect_messages(MarkerArray, "goal_markers")
        graph.start("localizer", {"use_sim_time": True})
        graph.start("goals", {"use_sim_time": True})
        graph.wait_until(lambda: all(map(graph.probe.count_publishers, ("amcl_pose", "room"))))
        graph.start("simulator", {"goal": "repair in the lab", "start": [13.0, 5.0, 0.0], "speed": 1.0, **FAST})
        assert_follows_truth(graph)

        def parse_table(messages):
            return {row.key: row.value for row in messages[-1].status[0].values} if messages else {}

        graph.wait_until(
            lambda: parse_table(done).get("repair in the lab") == "tools, bench" and room[-1].data == "lab"
        )
        graph.wait_until(lambda: goals[-1].status[0].message == "repair in the lab")
        assert sum(map(float, parse_table(goals).values())) == pytest.approx(1, abs=0.01)
        assert float(parse_table(rooms)["lab"]) > 0.9
        assert {"south hall", "store"} <= {message.data for message in room}
        assert any(path.poses and get_position(path.poses[-1].pose) == (16.7, 7.3) for path in route)
        assert any("repair in the lab" in marker.text for marker in markers[-1].markers)
        # RViz takes scale.x for the width of a space, and makes it a metre or so if that is 0.
        assert all(0 < marker.scale.x < marker.scale.z for marker in markers[-1].markers if " " in marker.text)

        graph.call(Empty, "reset_goals")
        graph.wait_until(lambda: parse_table(done)["repair in the lab"] == "")


@pytest.mark.parametrize("sensor", ["rings", "depth"])
def test_localizer_follows_the_simulators_clouds(sensor):
    start = Simulation(SimulatorSettings()).pose
    with Graph(forks=True) as graph:
        graph.start("localizer", SIM_TIME | build_initial_pose_parameters(start) | {"scan_topic": "points"})
        graph.start("simulator", {"sensor": sensor, **FAST})
        assert_follows_truth(graph, metres=1.0)


def test_node_publishes_the_run_of_its_seed_and_ends_with_it():
    values = {"scenario": "changed", "seed": 5, "duration": 3.0, "sweep": 1.0, "radio_sigma": 0.3}
    simulation = Simulation(SimulatorSettings(**values))
    expected = {observation.scan.ranges.tobytes() for observation, _ in simulation}
    with Graph(forks=True) as graph:
        scans, clocks = graph.collect_messages(LaserScan, "scan"), graph.collect_messages(Clock, "/clock")
        maps, markers = (
            graph.collect_messages(OccupancyGrid, "map", qos.LATCHED),
            graph.collect_messages(MarkerArray, "clutter"),
        )
        paths = graph.collect_messages(Path, "true_path")
        measurements = graph.collect_messages(PoseWithCovarianceStamped, "pose_measurement")
        simulator = graph.start("simulator", {**values, **FAST})
        graph.wait_until(lambda: scans and clocks and maps and markers and paths and measurements)
        assert list(measurements[0].pose.covariance[[0, 35]]) == pytest.approx([0.09, 1e6])
        simulator.may_exit, poses = True, graph.probe.create_publisher(PoseWithCovarianceStamped, "amcl_pose", 1)
        graph.wait_until(
            lambda: simulator.popen.poll() is not None, create_publish_step(graph, poses, PoseWithCovarianceStamped())
        )
        graph.spin(0.3)
        assert simulator.wait() == 0, simulator.log
    assert len(expected & {scan.ranges.tobytes() for scan in scans}) >= 15  # The last few may be lost in the exit.
    assert maps[0].data.tobytes() == simulation.map.cells.tobytes()
    assert len(markers[-1].markers[0].points) == 2 * len(simulation.site.clutter)
    assert get_position(paths[-1].poses[0].pose) == Simulation(SimulatorSettings(**values)).pose[:2]
    assert to_seconds(clocks[-1].clock) == pytest.approx(to_seconds(scans[-1].header.stamp), abs=5)


def test_simulator_follows_cmd_vel_and_kidnap_requests():
    with Graph(forks=True) as graph:
        truths, odometry = graph.collect_messages(PoseStamped, "true_pose"), graph.collect_messages(Odometry, "odom")
        commands = graph.probe.create_publisher(Twist, "cmd_vel", 1)
        kidnaps = graph.probe.create_publisher(PoseStamped, "kidnap", 1)
        simulator = graph.start("simulator", {"driver": "cmd_vel", "start": [7.0, 5.0, 0.0], "localizer_wait": 0})

        forward = Twist(linear=Vector3(x=1.0))
        graph.wait_until(
            lambda: truths and get_position(truths[-1].pose)[0] > 7.5, create_publish_step(graph, commands, forward)
        )
        graph.wait_until(lambda: odometry[-1].pose.pose.position.x > 0.4 and odometry[-1].twist.twist.linear.x == 0)
        before = odometry[-1].pose.pose

        outside, lab = (PoseStamped(pose=Pose(position=Point(x=x, y=2.5))) for x in (-9.0, 18.0))
        graph.wait_until(
            lambda: "not in the world's free space" in simulator.log, create_publish_step(graph, kidnaps, outside)
        )
        graph.wait_until(lambda: get_position(truths[-1].pose) == (18, 2.5), create_publish_step(graph, kidnaps, lab))
        graph.call(Empty, "kidnap_anywhere")
        graph.wait_until(lambda: dist(get_position(truths[-1].pose), (18, 2.5)) > 4)
        assert odometry[-1].pose.pose == before
        assert simulator.stop() == 0


@pytest.mark.parametrize(
    ("command", "parameters", "message"),
    [("simulator", {"scenario": "kidnapp"}, "one of low_noise"), ("goals", {"goals_file": "g.json"}, "Give both")],
)
def test_bad_parameter_ends_the_node_with_one_line(command, parameters, message):
    with Graph(forks=True) as graph:
        process = graph.start(command, parameters)
        assert process.wait() == 1
        assert message in process.log
        assert "Traceback" not in process.log
