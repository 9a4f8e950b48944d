"""Converts ROS messages to plain values. It uses only field names, so it accepts rclpy's and rosbags' messages."""

from math import isfinite, nan
from typing import Any, NamedTuple

import numpy as np

from probloc_ros.arrays import Floats
from probloc_ros.errors import InputError
from probloc_ros.geometry.se3 import Rigid, to_se2
from probloc_ros.geometry.transform_tree import Transform
from probloc_ros.io.cloud_messages import parse_cloud
from probloc_ros.maps.grid import OccupancyGrid
from probloc_ros.models.cloud import Cloud
from probloc_ros.models.scan import Scan
from probloc_ros.settings.limits import MAX_MAP_CELLS, MAX_RAYS

PLANAR_COVARIANCE_INDICES = [0, 1, 5, 6, 7, 11, 30, 31, 35]  # of x, y and yaw in a flat 6 x 6 covariance


class Command(NamedTuple):
    """A velocity in the base frame, commanded at `stamp`."""

    stamp: float
    forward: float  # m/s
    left: float  # m/s
    turn: float  # rad/s


class Imu(NamedTuple):
    """An IMU measurement in the IMU's own frame."""

    stamp: float
    frame: str
    rates: tuple[float, float, float]  # rad/s
    acceleration: tuple[float, float, float] = (0.0, 0.0, 0.0)  # in any unit; it points up at rest
    has_gyro: bool = True  # false if the message marks `rates` as not measured


def to_seconds(stamp: Any) -> float:
    """Convert a builtin_interfaces Time to seconds."""
    return float(stamp.sec + stamp.nanosec * 1e-9)


def to_nanoseconds(stamp: float) -> int:
    """Convert seconds to integer nanoseconds. The fraction is scaled separately, to keep its last digits."""
    return int(stamp // 1) * 10**9 + round(stamp % 1 * 1e9)


def normalize_frame_id(name: str) -> str:
    """Return the frame id without ROS 1's leading slash."""
    return name.lstrip("/")


def parse_rigid_transform(position: Any, orientation: Any) -> Rigid:
    """Convert a Point or Vector3, and a Quaternion."""
    return (position.x, position.y, position.z, orientation.x, orientation.y, orientation.z, orientation.w)


def reading_from(message: Any) -> Scan | Cloud:
    """Convert a LaserScan, a MultiEchoLaserScan, a PointCloud2, or a Livox CustomMsg as `Bag` yields it."""
    if hasattr(message, "ranges"):
        return parse_scan(message)
    return parse_cloud(message, to_seconds(message.header.stamp), normalize_frame_id(message.header.frame_id))


def parse_scan(message: Any) -> Scan:
    """Convert a LaserScan, without copying its ranges, or a MultiEchoLaserScan."""
    check_ray_count(len(message.ranges))
    is_multi_echo = len(message.ranges) and hasattr(message.ranges[0], "echoes")
    return Scan(
        to_seconds(message.header.stamp),
        _select_last_echoes(message) if is_multi_echo else np.asarray(message.ranges, dtype=np.float32),
        message.angle_min,
        message.angle_increment,
        message.range_min,
        message.range_max,
        message.time_increment,
        normalize_frame_id(message.header.frame_id),
    )


def check_ray_count(ray_count: int) -> None:
    """Raise InputError if a scan has more than `MAX_RAYS` rays."""
    if ray_count > MAX_RAYS:
        raise InputError(f"a scan has {ray_count:,} rays, more than the limit of {MAX_RAYS:,}. Downsample it.")


def parse_transform(message: Any) -> Transform:
    """Convert a TransformStamped, which is one element of a TFMessage's `transforms`."""
    return _make_transform(message, parse_rigid_transform(message.transform.translation, message.transform.rotation))


def parse_odometry(message: Any) -> Transform:
    """Return the pose of an Odometry message as a transform."""
    return _make_transform(message, parse_rigid_transform(message.pose.pose.position, message.pose.pose.orientation))


def parse_command(message: Any, receive_time: float) -> Command:
    """Convert a Twist or TwistStamped. Without a stamp, `receive_time` is used."""
    twist = getattr(message, "twist", message)
    stamp = 0.0 if twist is message else to_seconds(message.header.stamp)
    return Command(stamp or receive_time, twist.linear.x, twist.linear.y, twist.angular.z)


def parse_imu(message: Any) -> Imu:
    """Convert an Imu. The orientation is ignored: many drivers leave it empty, and a compass is unreliable indoors."""
    rates = message.angular_velocity
    acceleration = message.linear_acceleration
    header = message.header
    return Imu(
        to_seconds(header.stamp),
        normalize_frame_id(header.frame_id),
        (rates.x, rates.y, rates.z),
        (acceleration.x, acceleration.y, acceleration.z),
        bool(message.angular_velocity_covariance[0] != -1),
    )


def parse_grid(message: Any) -> OccupancyGrid:
    """Convert an OccupancyGrid, without copying its cells."""
    info = message.info
    if info.width * info.height > MAX_MAP_CELLS:
        raise InputError(f"the map has {info.width} x {info.height} cells, over the limit of {MAX_MAP_CELLS:,}.")
    if not 0 < len(message.data) == info.width * info.height:
        raise InputError(f"the map is {info.width} x {info.height} but contains {len(message.data)} cells.")
    origin = to_se2(parse_rigid_transform(info.origin.position, info.origin.orientation))
    if not (info.resolution > 0 and isfinite(info.resolution + sum(origin))):
        raise InputError(f"the map has resolution {info.resolution} and origin {tuple(origin)}. Correct them.")
    resolution = float(str(np.float32(info.resolution)))  # The message stores 0.05 as 0.05000000075.
    return OccupancyGrid(np.asarray(message.data, dtype=np.int8).reshape(info.height, -1), resolution, origin)


def _select_last_echoes(message: Any) -> Floats:
    """Return each ray's farthest valid echo. Nearer echoes come from rain, dust and glass."""
    range_max = message.range_max
    farthest = [max((echo for echo in ray.echoes if echo < range_max), default=nan) for ray in message.ranges]
    return np.array(farthest, np.float32)


def _make_transform(message: Any, rigid: Rigid) -> Transform:
    header = message.header
    return Transform(
        to_seconds(header.stamp), normalize_frame_id(header.frame_id), normalize_frame_id(message.child_frame_id), rigid
    )
