"""The ROS 2 nodes. This is the only layer that imports rclpy."""

from importlib.util import find_spec

from probloc_ros.errors import InputError

for _package in ("rclpy", "tf2_msgs"):
    if not find_spec(_package):
        raise InputError(f"The nodes need ROS 2, but {_package} is missing. Source its setup file, or run: make setup")
