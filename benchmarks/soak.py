"""Soak test: run the node for ten minutes and fail if its memory grows.

The robot drives at four times real time among people. It is kidnapped, its map is edited, its clock is set back
and the node is cycled through its lifecycle, repeatedly, with every output subscribed.

    python benchmarks/soak.py [MINUTES]
"""

import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from geometry_msgs.msg import PoseArray
from nav2_msgs.msg import ParticleCloud
from nav_msgs.msg import Path as PathMessage
from sensor_msgs.msg import LaserScan
from visualization_msgs.msg import MarkerArray

from probloc_ros.ros import qos

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "test"))
from ros.harness import Graph
from ros.robot import SIM_TIME, Robot

SCAN_PERIOD = 0.025  # s between scans
MAX_MEMORY_GROWTH = 3.0  # MB over the second half, once the bounded buffers are full
VISUALIZATION_TOPICS = {
    "particles": PoseArray,
    "particle_cloud": ParticleCloud,
    "scan_unexplained": LaserScan,
    "hypotheses": MarkerArray,
    "path": PathMessage,
}


def inject_events(robot: Robot, scan_index: int) -> None:
    """Apply the map edit, clock reset or lifecycle cycle that is due before `scan_index`."""
    if scan_index % 500 == 0:
        cells = robot.simulation.map.cells.copy()
        cells[0, : scan_index // 500] = 100
        robot.send_map(replace(robot.simulation.map, cells=cells))
    if scan_index % 3100 == 0:
        robot.time = 1000.0
    if scan_index % 7300 == 0:
        for transition in ("deactivate", "cleanup", "configure", "activate"):
            assert robot.graph.change_state("localizer", transition)


def run_soak_test(minutes: float = 10.0) -> list[float]:
    """Return the node's resident memory in MB after each tenth of the run."""
    memory = []
    scan_index = 0
    with Graph() as graph:
        robot = Robot(graph, people=5, kidnap_period=45.0)
        for topic, message_type in VISUALIZATION_TOPICS.items():
            graph.probe.create_subscription(message_type, topic, lambda _: None, qos.SENSOR, raw=True)
        node = graph.start("localizer", SIM_TIME, "-p", "initialize_at_saved_pose:=true", time_limit=60 * minutes + 300)
        robot.wait_until_localized()
        for _ in range(10):
            deadline = time.monotonic() + 6 * minutes
            errors = []
            while (start_time := time.monotonic()) < deadline:
                inject_events(robot, scan_index := scan_index + 1)
                robot.step()
                errors.append(robot.get_error())
                robot.clear_history()
                graph.spin(max(start_time + SCAN_PERIOD - time.monotonic(), 0))
            memory.append(node.get_memory())
            print(
                f"{scan_index:6} scans  {memory[-1]:6.1f} MB  median error {100 * np.median(errors):.1f} cm", flush=True
            )
        assert node.stop() == 0, node.log
    return memory


if __name__ == "__main__":
    readings = run_soak_test(*map(float, sys.argv[1:]))
    growth = readings[-1] - readings[4]
    print(f"Growth over the second half: {growth:+.1f} MB")
    sys.exit(growth > MAX_MEMORY_GROWTH)
