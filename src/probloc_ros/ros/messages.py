"""Builds rclpy's messages from the package's own types."""

from array import array
from functools import cache
from importlib import import_module
from typing import Any

from numpy.typing import NDArray

from probloc_ros.geometry.pose import Pose
from probloc_ros.geometry.se3 import to_se3
from probloc_ros.geometry.transform_tree import Transform
from probloc_ros.io.message_builder import MessageBuilder


@cache
def _import_message_type(name: str) -> Any:
    package, type_name = name.split("/")
    return getattr(import_module(f"{package}.msg"), type_name)


def _to_array(values: NDArray[Any]) -> "array[Any]":
    """Convert to `array`, since rclpy validates any other sequence element by element."""
    return array(values.dtype.char, values.tobytes())


builder = MessageBuilder(_import_message_type, _to_array)
build_time = builder.build_time
build_header = builder.build_header
build_pose = builder.build_pose
build_pose_with_covariance = builder.build_pose_with_covariance
build_laser_scan = builder.build_laser_scan
build_point_cloud = builder.build_point_cloud
build_occupancy_grid = builder.build_occupancy_grid


def build_planar_transform(stamp: float, parent: str, child: str, value: Pose) -> Any:
    """Return a TransformStamped with the planar pose `value` of `child` in `parent`."""
    return builder.build_transform(Transform(stamp, parent, child, to_se3(value)))
