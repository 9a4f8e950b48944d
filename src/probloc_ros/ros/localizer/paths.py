"""Default locations of the node's files."""

import os

from rclpy.node import Node


def get_default_path(node: Node, suffix: str) -> str:
    """Return a path in `$ROS_HOME/probloc_ros` that is the node's full name followed by `suffix`."""
    ros_home = os.environ.get("ROS_HOME") or "~/.ros"
    name = node.get_fully_qualified_name().strip("/").replace("/", ".")
    return f"{ros_home}/probloc_ros/{name}{suffix}"
