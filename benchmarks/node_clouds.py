"""CPU and memory of the node on 131,072-point clouds at 10 Hz, against an empty rclpy node. Needs an idle machine.

python -m benchmarks.node_clouds [SECONDS for each run]
"""

import sys
from array import array
from pathlib import Path

import numpy as np
from sensor_msgs.msg import PointCloud2, PointField

from benchmarks.node_speed import Graph, PacedRobot, measure_tracking, time_first_pose
from probloc_ros.models.scan import Scan
from probloc_ros.ros import messages

COLUMN_COUNT = 1024
RING_COUNT = 128
SLOPES = np.tan(np.radians(np.linspace(22.5, -22.5, RING_COUNT)))[:, None]
FLOOR = -0.5  # m from the sensor
CEILING = 2.3  # m from the sensor
POINT_DTYPE = np.dtype({"names": ["x", "y", "z"], "formats": ["<f4"] * 3, "itemsize": 48})  # as wide as Ouster's


class CloudRobot(PacedRobot):
    """A robot that publishes each ray of the simulated scan as a column of points between floor and ceiling."""

    SENSOR = PointCloud2, "points", 2

    def __init__(self, graph: Graph) -> None:
        super().__init__(graph, rays=COLUMN_COUNT)

    def make_message(self, scan: Scan) -> PointCloud2:
        """Return `scan` as an organized point cloud."""
        angles = scan.angle_min + scan.angle_increment * np.arange(COLUMN_COUNT)
        ranges = np.minimum(scan.ranges, np.where(SLOPES < 0, FLOOR, CEILING) / SLOPES)
        points = np.zeros((RING_COUNT, COLUMN_COUNT), POINT_DTYPE)
        points["x"] = ranges * np.cos(angles)
        points["y"] = ranges * np.sin(angles)
        points["z"] = ranges * SLOPES
        fields = [
            PointField(name=name, offset=4 * n, datatype=PointField.FLOAT32, count=1) for n, name in enumerate("xyz")
        ]
        sizes = {
            "height": RING_COUNT,
            "width": COLUMN_COUNT,
            "point_step": POINT_DTYPE.itemsize,
            "row_step": COLUMN_COUNT * POINT_DTYPE.itemsize,
        }
        header = messages.build_header(scan.stamp, scan.frame)
        return PointCloud2(header=header, fields=fields, data=array("B", points.tobytes()), **sizes)


def measure_cloud_node(duration: float = 30.0) -> dict[str, float]:
    """Return all metrics by name. This takes about twice `duration` seconds."""
    # Fill the kernel cache first, because a process that compiles retains the compiler's memory.
    with Graph(Path(__file__).with_name("large_clouds.xml")) as graph:
        time_first_pose(graph, CloudRobot(graph))
    metrics = measure_tracking(duration, CloudRobot)
    return metrics | {"extra_cpu_percent": metrics["cpu_percent"] - metrics["empty_node_cpu_percent"]}


if __name__ == "__main__":
    for name, value in measure_cloud_node(*map(float, sys.argv[1:])).items():
        print(f"{name:32} {value:8.2f}")
