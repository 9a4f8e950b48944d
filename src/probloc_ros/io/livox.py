"""Presents Livox's CustomMsg as a PointCloud2. A generic deserializer would create one object for each point."""

from collections.abc import Callable
from typing import Any, NamedTuple

from probloc_ros.io.cloud_messages import FLOAT32, UINT32

MESSAGE_TYPES = ("livox_ros_driver/msg/CustomMsg", "livox_ros_driver2/msg/CustomMsg", "livox_interfaces/msg/CustomMsg")
_METADATA_SIZE = 20  # bytes after the header: timebase, point_num, lidar_id, three reserved bytes, and the array length
_POINT_SIZE = 19  # bytes: offset_time, x, y, z, reflectivity, tag, line


class _PointField(NamedTuple):
    name: str
    offset: int
    datatype: int = FLOAT32
    count: int = 1  # type: ignore[assignment]  # The message's field name hides tuple.count.


_FIELDS = (_PointField("offset_time", 0, UINT32), _PointField("x", 4), _PointField("y", 8), _PointField("z", 12))


class LivoxCloud(NamedTuple):
    """The fields of a PointCloud2."""

    header: Any
    width: int
    point_step: int
    data: bytes
    height: int = 1
    row_step: int = 0
    is_bigendian: bool = False
    fields: tuple[_PointField, ...] = _FIELDS


def decode_livox(data: bytes, is_ros1: bool, deserialize: Callable[[bytes, str], Any]) -> LivoxCloud:
    """Decode a serialized CustomMsg. CDR aligns each number to its size from byte 4, and leaves the end unpadded."""
    header_end = 16 + int.from_bytes(data[12:16], "little")  # ROS 1's seq is as long as CDR's encapsulation header.
    points_start = header_end + _METADATA_SIZE + (0 if is_ros1 else (4 - header_end) % 8)
    point_count = int.from_bytes(data[points_start - 4 : points_start], "little")
    header = deserialize(data[:header_end], "std_msgs/msg/Header")
    point_step = _POINT_SIZE if is_ros1 else _POINT_SIZE + 1
    return LivoxCloud(header, point_count, point_step, bytes(data[points_start:]) + bytes(1))
