"""Large or frequent messages in their wire format: pass the bytes to `publish`, or take them from a raw subscription.

rclpy builds and converts three objects for each pose, which for 2000 of them takes tens of milliseconds.
The format is little-endian CDR: each value is aligned to its own size, counted after the 4-byte encapsulation.
"""

import struct
from functools import lru_cache
from math import cos, sin

import numpy as np
from rclpy.serialization import deserialize_message
from sensor_msgs.msg import Imu as ImuMessage
from sensor_msgs.msg import LaserScan
from tf2_msgs.msg import TFMessage

from probloc_ros.arrays import Floats
from probloc_ros.geometry.pose import Pose
from probloc_ros.geometry.transform_tree import Transform
from probloc_ros.io.message_builder import split_stamp
from probloc_ros.io.messages import Imu, check_ray_count, normalize_frame_id, parse_imu, parse_scan, parse_transform
from probloc_ros.models.scan import Scan

_ENCAPSULATION = b"\x00\x01\x00\x00"
_FRAME_CACHE_SIZE = 256
_RIGID = struct.Struct("<7d")
_STAMP = struct.Struct("<iI")
_SIZE = struct.Struct("<I")
_STAMP_AND_SIZE = struct.Struct("<iII")  # a header up to its frame id
_SCAN = struct.Struct("<f4xff4xffI")  # angle_min, both increments, range_min, range_max, and the length of `ranges`
_PLANAR_COVARIANCE = struct.Struct("<2d24x3d24xd144x2d24xd")  # the entries of x, y and yaw in a 6 x 6 matrix
_SINGLE_TRANSFORM = _ENCAPSULATION + struct.pack("<I", 1)  # the start of a TFMessage with one transform
_IMU = struct.Struct("<104x3dd64x3d")  # angular velocity, its first covariance entry, linear acceleration


def serialize_transform(stamp: float, parent: str, child: str, pose: Pose) -> bytes:
    """Serialize a tf2_msgs/TFMessage with one transform."""
    frames = _serialize_frame_pair(parent, child)
    return _SINGLE_TRANSFORM + _STAMP.pack(*split_stamp(stamp)) + frames + _serialize_pose(pose)


def parse_transforms(message: bytes) -> list[Transform]:
    """Return the transforms in a tf2_msgs/TFMessage."""
    if message[:2] != _ENCAPSULATION[:2]:  # The sender has chosen another encoding.
        return [parse_transform(each) for each in deserialize_message(message, TFMessage).transforms]
    transforms = []
    offset = len(_SINGLE_TRANSFORM)
    for _ in range(int.from_bytes(message[len(_ENCAPSULATION) : offset], "little")):
        seconds, nanoseconds, parent_size = _STAMP_AND_SIZE.unpack_from(message, offset)
        parent_offset = offset + _STAMP_AND_SIZE.size
        child_offset = parent_offset + parent_size + -parent_size % 4 + _SIZE.size
        offset = child_offset + _SIZE.unpack_from(message, child_offset - _SIZE.size)[0]
        parent = _decode_frame_id(message[parent_offset : parent_offset + parent_size])
        child = _decode_frame_id(message[child_offset:offset])
        offset += (len(_ENCAPSULATION) - offset) % 8
        transforms.append(Transform(seconds + nanoseconds * 1e-9, parent, child, _RIGID.unpack_from(message, offset)))
        offset += _RIGID.size
    return transforms


def parse_laser_scan(message: bytes) -> Scan:
    """Return the scan in a sensor_msgs/LaserScan. Raise InputError if it has too many rays."""
    if message[:2] != _ENCAPSULATION[:2]:
        return parse_scan(deserialize_message(message, LaserScan))
    stamp, frame, offset = _parse_header(message)
    offset += -offset % 4
    angle_min, angle_increment, time_increment, range_min, range_max, ray_count = _SCAN.unpack_from(message, offset)
    check_ray_count(ray_count)
    ranges = np.frombuffer(message, "<f4", ray_count, offset + _SCAN.size)
    return Scan(stamp, ranges, angle_min, angle_increment, range_min, range_max, time_increment, frame)


def parse_imu_reading(message: bytes) -> Imu:
    """Return the reading in a sensor_msgs/Imu."""
    if message[:2] != _ENCAPSULATION[:2]:
        return parse_imu(deserialize_message(message, ImuMessage))
    stamp, frame, offset = _parse_header(message)
    values = _IMU.unpack_from(message, offset + (len(_ENCAPSULATION) - offset) % 8)
    return Imu(stamp, frame, values[:3], values[4:], values[3] != -1)


def serialize_pose_with_covariance(stamp: float, frame: str, pose: Pose, covariance: Floats) -> bytes:
    """Serialize a geometry_msgs/PoseWithCovarianceStamped, from a 3 x 3 covariance of x, y and yaw."""
    start = _ENCAPSULATION + _pad(_serialize_header(stamp, frame), 8)
    return start + _serialize_pose(pose) + _PLANAR_COVARIANCE.pack(*covariance.ravel().tolist())


def serialize_pose_array(stamp: float, frame: str, poses: Floats) -> bytes:
    """Serialize a geometry_msgs/PoseArray of poses (3, n)."""
    return _serialize_rows(stamp, frame, _build_pose_rows(poses, 7))


def serialize_particle_cloud(stamp: float, frame: str, poses: Floats, weights: Floats) -> bytes:
    """Serialize a nav2_msgs/ParticleCloud."""
    rows = _build_pose_rows(poses, 8)
    rows[:, 7] = weights
    return _serialize_rows(stamp, frame, rows)


def serialize_path(stamp: float, frame: str, poses: Floats) -> bytes:
    """Serialize a nav_msgs/Path of poses (3, n), each with the path's own header."""
    rows = _build_pose_rows(poses, 7)
    header = _serialize_header(stamp, frame)
    start = _pad(header, 4) + struct.pack("<I", len(rows))
    if not len(rows):
        return _ENCAPSULATION + start
    headers = np.tile(np.frombuffer(_pad(header, 8), np.uint8), (len(rows) - 1, 1))
    rest = np.hstack([headers, rows[1:].view(np.uint8)])  # Only the first pose may start off an 8-byte boundary.
    return _ENCAPSULATION + _pad(start + header, 8) + rows[:1].tobytes() + rest.tobytes()


def _serialize_rows(stamp: float, frame: str, rows: Floats) -> bytes:
    start = _pad(_serialize_header(stamp, frame), 4) + struct.pack("<I", len(rows))
    return _ENCAPSULATION + _pad(start, 8) + rows.tobytes()


def _build_pose_rows(poses: Floats, width: int) -> Floats:
    """Return a row for each pose: position x, y, z, then orientation x, y, z, w."""
    x, y, yaw = poses
    rows = np.zeros((len(x), width), "<f8")
    rows[:, 0] = x
    rows[:, 1] = y
    rows[:, 5] = np.sin(yaw / 2)
    rows[:, 6] = np.cos(yaw / 2)
    return rows


def _serialize_pose(pose: Pose) -> bytes:
    return _RIGID.pack(pose.x, pose.y, 0, 0, 0, sin(pose.yaw / 2), cos(pose.yaw / 2))


def _serialize_header(stamp: float, frame: str) -> bytes:
    return _STAMP.pack(*split_stamp(stamp)) + _serialize_string(frame)


@lru_cache(maxsize=_FRAME_CACHE_SIZE)
def _serialize_frame_pair(parent: str, child: str) -> bytes:
    """Return the bytes between the stamp and the pose of a TFMessage's first transform."""
    offset = _SIZE.size + _STAMP.size
    return _pad(bytes(offset) + _pad(_serialize_string(parent), 4) + _serialize_string(child), 8)[offset:]


@lru_cache(maxsize=_FRAME_CACHE_SIZE)
def _serialize_string(text: str) -> bytes:
    encoded = text.encode() + b"\0"
    return struct.pack("<I", len(encoded)) + encoded


def _parse_header(message: bytes) -> tuple[float, str, int]:
    """Return the stamp and the frame id that `message` starts with, and the offset after them."""
    seconds, nanoseconds, size = _STAMP_AND_SIZE.unpack_from(message, len(_ENCAPSULATION))
    offset = len(_ENCAPSULATION) + _STAMP_AND_SIZE.size
    return seconds + nanoseconds * 1e-9, _decode_frame_id(message[offset : offset + size]), offset + size


@lru_cache(maxsize=_FRAME_CACHE_SIZE)
def _decode_frame_id(data: bytes) -> str:
    """`data` includes the terminating zero byte."""
    return normalize_frame_id(data[:-1].decode(errors="replace"))


def _pad(data: bytes, alignment: int) -> bytes:
    return data + bytes(-len(data) % alignment)
