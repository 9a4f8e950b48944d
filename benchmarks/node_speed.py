"""CPU, memory, latency and start-up time of the whole node over DDS, in real time. Needs an idle machine.

A robot drives through the office with 1080-ray scans at 10 Hz and TF at 50 Hz.

    python benchmarks/node_speed.py [SECONDS for each run]
"""

import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
from geometry_msgs.msg import PoseArray, PoseWithCovarianceStamped
from nav2_msgs.msg import ParticleCloud
from nav_msgs.msg import OccupancyGrid
from sensor_msgs.msg import LaserScan
from std_msgs.msg import Bool
from tf2_msgs.msg import TFMessage

from probloc_ros.geometry.pose import Pose
from probloc_ros.io.messages import to_seconds
from probloc_ros.models.scan import Scan
from probloc_ros.ros import cdr, messages, qos
from probloc_ros.ros.polled_subscriptions import PolledSubscriptions, take_messages
from probloc_ros.settings.simulator import SimulatorSettings
from probloc_ros.simulation.run import Simulation

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "test"))
from ros.harness import Graph, Process

EMPTY_NODE = (sys.executable, Path(__file__).with_name("empty_node.py"))
TICK_PERIOD = 0.02
TICKS_PER_SCAN = 5
_COMPILE_TIMEOUT = 900.0  # s; a slow machine compiles for minutes


class PacedRobot:
    """A robot that publishes in real time, and measures the latency from sending each scan to receiving its pose."""

    SENSOR: tuple[type, str, Any] = LaserScan, "scan", qos.SENSOR

    def __init__(self, graph: Graph, **simulation: float) -> None:
        self._simulation = Simulation(SimulatorSettings(wait=0.0, **{"rays": 1080, **simulation}))
        self._poller = PolledSubscriptions(graph.probe)
        publisher = graph.probe.create_publisher
        self._poses = self._poller.subscribe(PoseWithCovarianceStamped, "amcl_pose", 10)
        self.scans = publisher(*self.SENSOR)
        self._tf = publisher(TFMessage, "/tf", qos.TF)
        mount = messages.build_planar_transform(0.0, "base_footprint", "laser", Pose(self._simulation.settings.mount_x))
        publisher(TFMessage, "/tf_static", qos.TF_STATIC).publish(TFMessage(transforms=[mount]))
        publisher(OccupancyGrid, "map", qos.LATCHED).publish(
            messages.build_occupancy_grid(0.0, "map", self._simulation.map)
        )
        self._send_times: dict[float, float] = {}
        self.latencies: list[float] = []

    def make_message(self, scan: Scan) -> Any:
        """Return the sensor message for `scan`."""
        return messages.build_laser_scan(scan)

    def step(self) -> None:
        """Publish one scan period of messages."""
        start_time = time.time()
        step = self._simulation.step()
        scan = self.make_message(step.observation.scan._replace(stamp=start_time))
        for tick in range(TICKS_PER_SCAN):
            pose = step.observation.odometry.compose(step.odometry_twist.integrate(tick * TICK_PERIOD))
            transform = messages.build_planar_transform(start_time + tick * TICK_PERIOD, "odom", "base_footprint", pose)
            self._tf.publish(TFMessage(transforms=[transform]))
            if tick == 0:
                self._send_times[to_seconds(scan.header.stamp)] = time.perf_counter()
                self.scans.publish(scan)
            self._receive_poses(start_time + (tick + 1) * TICK_PERIOD)

    def drive(self, node: Process, duration: float) -> float:
        """Drive for `duration` seconds. Return the fraction of one core that `node` used."""
        self.latencies.clear()
        cpu = node.get_cpu_time()
        start_time = time.monotonic()
        while time.monotonic() - start_time < duration:
            self.step()
        return (node.get_cpu_time() - cpu) / (time.monotonic() - start_time)

    def _receive_poses(self, deadline: float) -> None:
        while (timeout := deadline - time.time()) > 0:
            self._poller.wait([self._poses], timeout)
            self.latencies += [
                time.perf_counter() - self._send_times[to_seconds(m.header.stamp)] for m in take_messages(self._poses)
            ]


def time_first_pose(graph: Graph, robot: PacedRobot, **options: object) -> tuple[Process, float]:
    """Start a localizer without an initial pose. Return its process and the seconds until its first pose."""
    start_time = time.monotonic()
    node = graph.start("localizer", {"scan_topic": robot.SENSOR[1]}, time_limit=3600, **options)
    graph.wait_until(lambda: robot.latencies, robot.step, _COMPILE_TIMEOUT)
    return node, time.monotonic() - start_time


def measure_startup() -> dict[str, float]:
    """Return the seconds from process start to the first pose, with a cold and with a warm kernel cache."""
    times = []
    with tempfile.TemporaryDirectory() as cache:
        for run in range(4):
            with Graph() as graph:
                robot = PacedRobot(graph)
                node, elapsed = time_first_pose(graph, robot, environment={"NUMBA_CACHE_DIR": cache})
                _wait_until_localized(graph, robot, "localized")
                assert ("Compiling" in node.log) == (run == 0), node.log
                times.append(elapsed)
    return {"cold_start_s": times[0], "warm_start_s": float(np.median(times[1:]))}


def measure_tracking(duration: float, make_robot: type[PacedRobot] = PacedRobot) -> dict[str, float]:
    """Measure the localizer and then the empty node on the same drive."""
    with Graph() as graph:
        robot = make_robot(graph)
        node, _ = time_first_pose(graph, robot)
        robot.drive(node, 2.0)
        cpu = robot.drive(node, duration)
        metrics = {"cpu_percent": 100 * cpu, "memory_mb": node.get_memory("VmHWM")}
        metrics["latency_median_ms"] = 1e3 * float(np.median(robot.latencies))
        metrics["poses_per_s"] = len(robot.latencies) / duration
    with Graph() as graph:
        robot = make_robot(graph)
        node = graph.run(*EMPTY_NODE, time_limit=3600)
        graph.wait_until(robot.scans.get_subscription_count)
        robot.drive(node, 2.0)
        empty = robot.drive(node, duration)
    return metrics | {"empty_node_cpu_percent": 100 * empty, "cpu_ratio": cpu / empty}


def measure_cold_start(checkout: Path) -> tuple[float, float]:
    """Return the seconds until the node of `checkout`, with an empty cache, publishes a pose, and `localized`."""
    with tempfile.TemporaryDirectory() as cache, Graph() as graph:
        robot = PacedRobot(graph)
        start_time = time.monotonic()
        environment = {"NUMBA_CACHE_DIR": cache, "PYTHONPATH": str(checkout.resolve() / "src")}
        _, first_pose = time_first_pose(graph, robot, environment=environment)
        _wait_until_localized(graph, robot, "localized")
        return first_pose, time.monotonic() - start_time


def compare_with_baseline(baseline: Path, duration: float = 60.0) -> list[dict[str, float]]:
    """Return the metrics of this checkout's node and of `baseline`'s, which run concurrently on one drive.

    Load then affects both alike. The default `duration` fills the flight recorder's buffer.
    """
    checkouts = {"ours": Path(__file__).resolve().parents[1], "baseline": baseline.resolve()}
    for drive_duration in (0.1, duration):  # The first round fills the caches.
        with Graph() as graph:
            robot = PacedRobot(graph)
            nodes = [_start_checkout_node(checkout, name, graph, robot) for name, checkout in checkouts.items()]
            start_times = [node.get_cpu_time() for node in nodes]
            robot.drive(nodes[0], drive_duration)
            metrics = [
                {
                    "CPU, % of a core": 100 * (node.get_cpu_time() - start_time) / drive_duration,
                    "Peak memory, MB": node.get_memory("VmHWM"),
                }
                for node, start_time in zip(nodes, start_times, strict=True)
            ]
    return metrics


def _wait_until_localized(graph: Graph, robot: PacedRobot, topic: str) -> None:
    flags: list[Bool] = []
    subscription = graph.probe.create_subscription(Bool, topic, flags.append, qos.LATCHED)
    graph.wait_until(lambda: flags and flags[-1].data, lambda: (robot.step(), graph.spin()), _COMPILE_TIMEOUT)
    graph.probe.destroy_subscription(subscription)


def _start_checkout_node(checkout: Path, name: str, graph: Graph, robot: PacedRobot) -> Process:
    """Start the node of `checkout`, and return its process 2 s after it has localized."""
    names = "-r", f"__node:={name}", "-r", f"amcl_pose:={name}_pose", "-r", f"localized:={name}_localized"
    parameters = {"global_frame_id": name}  # Two publishers of one transform would be reported as a conflict.
    node = graph.start(
        "localizer", parameters, *names, time_limit=3600, environment={"PYTHONPATH": str(checkout / "src")}
    )
    graph.probe.create_subscription(PoseWithCovarianceStamped, f"{name}_pose", lambda _: None, 1, raw=True)
    _wait_until_localized(graph, robot, f"{name}_localized")
    robot.drive(node, 2.0)
    return node


def measure_kidnap_latency(duration: float) -> dict[str, float]:
    """Return the tail latencies with a kidnap every five seconds."""
    with Graph() as graph:
        robot = PacedRobot(graph, kidnap_period=5.0)
        robot.drive(time_first_pose(graph, robot)[0], duration)
    return {
        "latency_p99_ms": 1e3 * float(np.percentile(robot.latencies, 99)),
        "latency_max_ms": 1e3 * max(robot.latencies),
    }


def measure_publishing(count: int = 2000) -> dict[str, float]:
    """Return the median ms to serialize and publish `count` particles to a subscriber in another process."""
    poses = np.random.default_rng(0).uniform(-3, 3, (3, count))
    weights = np.full(count, 1 / count)
    outputs = {
        "particles": (PoseArray, 1, lambda: cdr.serialize_pose_array(1.0, "map", poses)),
        "particle_cloud": (ParticleCloud, qos.SENSOR, lambda: cdr.serialize_particle_cloud(1.0, "map", poses, weights)),
    }
    metrics = {}
    with Graph() as graph:
        graph.run(*EMPTY_NODE)
        for topic, (message_type, profile, build) in outputs.items():
            publisher = graph.probe.create_publisher(message_type, topic, profile)
            times = []
            graph.wait_until(publisher.get_subscription_count)
            for _ in range(50):
                start_time = time.perf_counter()
                publisher.publish(build())
                times.append(time.perf_counter() - start_time)
                time.sleep(TICK_PERIOD)
            metrics[f"publish_{count}_{topic}_ms"] = 1e3 * float(np.median(times))
    return metrics


def measure_node(duration: float = 30.0) -> dict[str, float]:
    """Return all metrics by name. This takes about three times `duration` seconds plus one cold compilation."""
    with Graph() as graph:  # Fill the usual cache, since a process that has compiled keeps the compiler's memory.
        robot = PacedRobot(graph)
        time_first_pose(graph, robot)
        _wait_until_localized(graph, robot, "localized")
    return measure_startup() | measure_tracking(duration) | measure_kidnap_latency(duration) | measure_publishing()


if __name__ == "__main__":
    for name, value in measure_node(*map(float, sys.argv[1:])).items():
        print(f"{name:32} {value:8.2f}")
