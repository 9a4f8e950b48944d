"""Builds ROS messages from plain values. Fields are passed by name, so rclpy's and rosbags' classes both work."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from probloc_ros.arrays import Floats
from probloc_ros.geometry.pose import Pose
from probloc_ros.geometry.se3 import Rigid, to_se3
from probloc_ros.geometry.transform_tree import Transform
from probloc_ros.io.cloud_messages import FLOAT32
from probloc_ros.io.messages import PLANAR_COVARIANCE_INDICES, Command, to_nanoseconds
from probloc_ros.maps.grid import OccupancyGrid
from probloc_ros.models.scan import Scan

MAX_STAMP_SECONDS = 2**31 - 1  # a stamp's `sec` is an int32


def split_stamp(seconds: float) -> tuple[int, int]:
    """Return the `sec` and `nanosec` fields for a time in seconds."""
    return divmod(to_nanoseconds(min(max(seconds, 0.0), MAX_STAMP_SECONDS)), 10**9)


class MessageBuilder:
    """`get_message_class` maps a name such as "std_msgs/Header" to its class.

    `convert_array` converts a NumPy array to the sequence type that those classes require.
    """

    def __init__(
        self, get_message_class: Callable[[str], Any], convert_array: Callable[[NDArray[Any]], Any] = np.asarray
    ) -> None:
        self._get_class = get_message_class
        self._convert_array = convert_array

    def build_time(self, seconds: float) -> Any:
        """Return a Time."""
        sec, nanosec = split_stamp(seconds)
        return self._get_class("builtin_interfaces/Time")(sec=sec, nanosec=nanosec)

    def build_header(self, stamp: float, frame: str) -> Any:
        """Return a Header."""
        return self._get_class("std_msgs/Header")(stamp=self.build_time(stamp), frame_id=frame)

    def build_pose(self, pose: Pose) -> Any:
        """Return a Pose at z = 0."""
        return self._build_pose_3d(to_se3(pose))

    def build_pose_stamped(self, stamp: float, frame: str, pose: Pose) -> Any:
        """Return a PoseStamped."""
        return self._get_class("geometry_msgs/PoseStamped")(
            header=self.build_header(stamp, frame), pose=self.build_pose(pose)
        )

    def build_pose_with_covariance(self, stamp: float, frame: str, pose: Pose, covariance: Floats) -> Any:
        """Return a PoseWithCovarianceStamped, from a 3 x 3 covariance of x, y and yaw."""
        covariance_6x6 = np.zeros(36)
        covariance_6x6[PLANAR_COVARIANCE_INDICES] = covariance.ravel()
        value = self._get_class("geometry_msgs/PoseWithCovariance")(
            pose=self.build_pose(pose), covariance=covariance_6x6
        )
        return self._get_class("geometry_msgs/PoseWithCovarianceStamped")(
            header=self.build_header(stamp, frame), pose=value
        )

    def build_transform(self, transform: Transform) -> Any:
        """Return a TransformStamped."""
        stamp, parent, child, rigid = transform
        value = self._get_class("geometry_msgs/Transform")(
            translation=self._build_vector(*rigid[:3]), rotation=self._build_quaternion(rigid)
        )
        header = self.build_header(stamp, parent)
        return self._get_class("geometry_msgs/TransformStamped")(header=header, child_frame_id=child, transform=value)

    def build_tf(self, *transforms: Transform) -> Any:
        """Return a TFMessage."""
        return self._get_class("tf2_msgs/TFMessage")(transforms=[self.build_transform(each) for each in transforms])

    def build_twist(self, command: Command | None) -> Any:
        """Return a Twist."""
        _, forward, left, yaw_rate = command or (0.0, 0.0, 0.0, 0.0)
        linear = self._build_vector(forward, left, 0.0)
        return self._get_class("geometry_msgs/Twist")(linear=linear, angular=self._build_vector(0.0, 0.0, yaw_rate))

    def build_odometry(self, odometry: Transform, velocity: Command | None = None) -> Any:
        """Return an Odometry."""
        stamp, parent, child, rigid = odometry
        return self._get_class("nav_msgs/Odometry")(
            header=self.build_header(stamp, parent),
            child_frame_id=child,
            pose=self._get_class("geometry_msgs/PoseWithCovariance")(
                pose=self._build_pose_3d(rigid), covariance=np.zeros(36)
            ),
            twist=self._get_class("geometry_msgs/TwistWithCovariance")(
                twist=self.build_twist(velocity), covariance=np.zeros(36)
            ),
        )

    def build_laser_scan(self, scan: Scan) -> Any:
        """Return a LaserScan."""
        ranges = np.asarray(scan.ranges, np.float32)
        return self._get_class("sensor_msgs/LaserScan")(
            header=self.build_header(scan.stamp, scan.frame),
            angle_min=float(scan.angle_min),
            angle_max=float(scan.angle_min + scan.angle_increment * (len(ranges) - 1)),
            angle_increment=float(scan.angle_increment),
            time_increment=float(scan.time_increment),
            scan_time=float(scan.time_increment * len(ranges)),
            range_min=float(scan.range_min),
            range_max=float(scan.range_max),
            ranges=self._convert_array(ranges),
            intensities=self._convert_array(ranges[:0]),
        )

    def build_point_cloud(self, stamp: float, frame: str, columns: Mapping[str, Floats]) -> Any:
        """Return a PointCloud2 with a float32 field for each column, such as x, y, z and time."""
        table = np.column_stack(list(columns.values())).astype("<f4")
        field_class = self._get_class("sensor_msgs/PointField")
        return self._get_class("sensor_msgs/PointCloud2")(
            header=self.build_header(stamp, frame),
            height=1,
            width=len(table),
            fields=[field_class(name=name, offset=4 * n, datatype=FLOAT32, count=1) for n, name in enumerate(columns)],
            is_bigendian=False,
            point_step=4 * len(columns),
            row_step=table.nbytes,
            data=self._convert_array(table.ravel().view(np.uint8)),
            is_dense=False,
        )

    def build_occupancy_grid(self, stamp: float, frame: str, grid: OccupancyGrid) -> Any:
        """Return an OccupancyGrid."""
        header = self.build_header(stamp, frame)
        rows, columns = grid.cells.shape
        info = self._get_class("nav_msgs/MapMetaData")(
            map_load_time=header.stamp,
            resolution=float(grid.resolution),
            width=columns,
            height=rows,
            origin=self.build_pose(grid.origin),
        )
        return self._get_class("nav_msgs/OccupancyGrid")(
            header=header, info=info, data=self._convert_array(grid.cells.ravel())
        )

    def _build_pose_3d(self, rigid: Rigid) -> Any:
        position = self._build_vector(*rigid[:3], message_type="geometry_msgs/Point")
        return self._get_class("geometry_msgs/Pose")(position=position, orientation=self._build_quaternion(rigid))

    def _build_vector(self, x: float, y: float, z: float, message_type: str = "geometry_msgs/Vector3") -> Any:
        return self._get_class(message_type)(x=float(x), y=float(y), z=float(z))

    def _build_quaternion(self, rigid: Rigid) -> Any:
        x, y, z, w = map(float, rigid[3:])
        return self._get_class("geometry_msgs/Quaternion")(x=x, y=y, z=z, w=w)
