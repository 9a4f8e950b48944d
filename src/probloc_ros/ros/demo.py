"""The demo over ROS: starts the simulator and the localizer as processes, and listens to both."""

import json
import os
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict
from tempfile import TemporaryFile
from time import monotonic
from typing import Any

import rclpy
from geometry_msgs.msg import PoseStamped, PoseWithCovarianceStamped
from rclpy.signals import SignalHandlerOptions
from std_msgs.msg import String

from probloc_ros.errors import InputError
from probloc_ros.experiments.demo import PoseRow, build_trajectory
from probloc_ros.geometry.se3 import to_se2
from probloc_ros.io.messages import parse_rigid_transform, to_seconds
from probloc_ros.io.trajectories import Trajectory
from probloc_ros.ros.simulator.outputs import TRUTH
from probloc_ros.simulation.run import Simulation

_TIME_SCALE = 4.0
_GLOBAL_TOPICS = ("tf", "tf_static", "clock", "diagnostics")
_TIMEOUT = 60.0  # s without a true pose, after which the demo fails


def run_as_nodes(simulation: Simulation, on_scan: Callable[[], None]) -> tuple[Trajectory, Trajectory]:
    """Return the estimated and the true path."""
    _restrict_dds_to_localhost()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))  # so that the nodes are stopped on the way out
    namespace = f"/demo_{os.getpid()}"
    settings = simulation.settings
    duration = simulation.count_scans() / settings.scan_rate
    parameters = {**asdict(settings), "duration": duration, "publish_clock": True, "time_scale": _TIME_SCALE}
    parameters["localizer_wait"] = _TIMEOUT
    estimates: list[PoseRow] = []
    truths: list[PoseRow] = []
    states = ["tracking"]

    def on_estimate(message: PoseWithCovarianceStamped) -> None:
        estimates.append(_build_row(message.header, message.pose.pose, states[-1] in ("tracking", "relocated")))

    def on_truth(message: PoseStamped) -> None:
        truths.append(_build_row(message.header, message.pose))
        if estimates or states[-1] in ("ambiguous", "lost"):  # Until then the robot waits for the localizer.
            on_scan()

    rclpy.init(args=[], signal_handler_options=SignalHandlerOptions.NO)
    try:
        node = rclpy.create_node("listener", namespace=namespace)
        node.create_subscription(PoseStamped, "true_pose", on_truth, TRUTH)
        node.create_subscription(PoseWithCovarianceStamped, "amcl_pose", on_estimate, 1000)
        node.create_subscription(String, "localization_state", lambda message: states.append(message.data), 100)
        scan_topic = "scan" if settings.sensor == "lidar" else "points"
        with _run_node_process("localizer", namespace, {"use_sim_time": True, "scan_topic": scan_topic}) as localizer:
            _spin_while(node, lambda: localizer() and not node.count_publishers("amcl_pose"), truths)
            with _run_node_process("simulator", namespace, parameters) as simulator:
                _spin_while(node, lambda: localizer() and simulator(), truths)
    finally:
        rclpy.try_shutdown()
    return build_trajectory(estimates), build_trajectory(truths)


def _restrict_dds_to_localhost() -> None:
    humble = os.environ.get("ROS_DISTRO") == "humble"
    os.environ.update({"ROS_LOCALHOST_ONLY": "1"} if humble else {"ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST"})
    os.environ.setdefault("ROS_DOMAIN_ID", str(40 + os.getpid() % 20))
    for name in ("ROS_STATIC_PEERS", "ROS_DISCOVERY_SERVER"):
        os.environ.pop(name, None)


@contextmanager
def _run_node_process(command: str, namespace: str, parameters: dict[str, Any]) -> Iterator[Callable[[], bool]]:
    """Run a node with all its topics in `namespace`. Yield a function that tells whether it is still running."""
    arguments = [f"-r __ns:={namespace}", *(f"-r /{topic}:={topic}" for topic in _GLOBAL_TOPICS)]
    arguments += [f"-p {name}:={_to_yaml(value)}" for name, value in parameters.items() if value not in ("", ())]
    ros_arguments = [part for argument in arguments for part in argument.split(" ", 1)]
    with TemporaryFile("w+", errors="replace") as log:
        process = subprocess.Popen(
            [sys.executable, "-m", "probloc_ros", command, "--ros-args", *ros_arguments], stdout=log, stderr=log
        )

        def is_running() -> bool:
            if process.poll():
                log.seek(0)
                last_line = log.read().strip().rpartition("\n")[2]
                raise InputError(f"The {command} node ended with status {process.returncode}. {last_line}")
            return process.returncode is None

        try:
            yield is_running
        finally:
            process.terminate()
            with suppress(subprocess.TimeoutExpired):
                process.wait(5)
            process.kill()


def _spin_while(node: Any, condition: Callable[[], bool], truths: list[PoseRow]) -> None:
    truth_count = len(truths)
    last_arrival = monotonic()
    while condition():
        rclpy.spin_once(node, timeout_sec=0.1)
        if len(truths) > truth_count:
            truth_count = len(truths)
            last_arrival = monotonic()
        elif monotonic() - last_arrival > _TIMEOUT:
            raise InputError(
                "No message from the nodes has arrived. Does a firewall block DDS on localhost? Try --no-ros."
            )


def _to_yaml(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def _build_row(header: Any, pose: Any, is_tracking: bool = True) -> PoseRow:
    return (to_seconds(header.stamp), *to_se2(parse_rigid_transform(pose.position, pose.orientation)), is_tracking)
