"""What the launch files and the RViz layout assume of the nodes. These tests need neither launch nor RViz."""

import re

import pytest
import yaml

pytest.importorskip("rclpy")

from rclpy.qos import DurabilityPolicy, ReliabilityPolicy

from probloc_ros.resources import share_path
from ros.harness import Graph

SHOWN_TYPES = {
    "Map": "nav_msgs/msg/OccupancyGrid",
    "LaserScan": "sensor_msgs/msg/LaserScan",
    "PointCloud2": "sensor_msgs/msg/PointCloud2",
    "PoseArray": "geometry_msgs/msg/PoseArray",
    "PoseWithCovariance": "geometry_msgs/msg/PoseWithCovarianceStamped",
    "Path": "nav_msgs/msg/Path",
    "MarkerArray": "visualization_msgs/msg/MarkerArray",
}
SENT_TYPES = {"SetInitialPose": SHOWN_TYPES["PoseWithCovariance"], "SetGoal": "geometry_msgs/msg/PoseStamped"}


def iterate_topics(entries):
    for entry in entries:
        yield from iterate_topics(entry.get("Displays", ()))
        if "Topic" in entry:
            yield entry["Class"].removeprefix("rviz_default_plugins/"), entry["Topic"]


def test_nodes_provide_the_topics_and_log_line_that_launch_files_need():
    layout = yaml.safe_load(share_path("config/probloc.rviz").read_text())["Visualization Manager"]
    displays, tools = list(iterate_topics(layout["Displays"])), list(iterate_topics(layout["Tools"]))
    assert (len(displays), len(tools)) == (13, 2)
    with Graph(forks=True) as graph:
        localizer, *_ = (graph.start(node) for node in ("localizer", "simulator", "goals"))

        def wait_for_endpoint(find, topic):
            return graph.wait_until(lambda: find("/" + topic["Value"]))[0]

        for class_name, topic in displays:
            publisher = wait_for_endpoint(graph.probe.get_publishers_info_by_topic, topic)
            assert publisher.topic_type == SHOWN_TYPES[class_name], topic
            if topic.get("Reliability Policy", "Reliable") == "Reliable":
                assert publisher.qos_profile.reliability == ReliabilityPolicy.RELIABLE, topic
            latched = publisher.qos_profile.durability == DurabilityPolicy.TRANSIENT_LOCAL
            assert latched == (topic.get("Durability Policy") == "Transient Local"), topic
        for class_name, topic in tools:
            assert (
                wait_for_endpoint(graph.probe.get_subscriptions_info_by_topic, topic).topic_type
                == SENT_TYPES[class_name]
            )

        ready = re.search(r'READY = b"(.+?)"', share_path("launch/replay.launch.py").read_text())[1]
        graph.wait_until(lambda: ready in localizer.log)
