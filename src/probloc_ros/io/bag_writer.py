"""Writes ROS 2 bags that `ros2 bag play` accepts."""

import errno
import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, Final

import numpy as np
from rosbags.interfaces import Connection, Qos, QosDurability, QosHistory, QosLiveliness, QosReliability, QosTime
from rosbags.rosbag2 import StoragePlugin, Writer

from probloc_ros.arrays import Floats
from probloc_ros.errors import InputError
from probloc_ros.geometry.pose import Pose
from probloc_ros.geometry.transform_tree import Transform
from probloc_ros.io.bag_reader import get_type_store
from probloc_ros.io.message_builder import MessageBuilder
from probloc_ros.io.messages import Command, to_nanoseconds
from probloc_ros.io.staging import write_atomically
from probloc_ros.maps.grid import OccupancyGrid
from probloc_ros.models.scan import Scan

STORAGES = {"mcap": StoragePlugin.MCAP, "sqlite3": StoragePlugin.SQLITE3}
_METADATA_VERSION: Final = 8  # The last that stores QoS profiles as text, the only form that Humble reads.
_UNSPECIFIED_DURATION = QosTime(0, 0)


class BagWriter:
    """A new bag in the directory `path`, which appears when the `with` block succeeds. Humble needs sqlite3.

    Each write method records one message. Its receive time is its stamp, unless `received` is given.
    """

    def __init__(self, path: str | Path, storage: str = "mcap") -> None:
        self._path = Path(path)
        if self._path.exists():
            raise InputError(f"{path} already exists. Remove it, or give another name for the bag.")
        if storage not in STORAGES:
            raise InputError(f'There is no bag storage "{storage}". Give {" or ".join(STORAGES)}.')
        self._storage = STORAGES[storage]
        self._store = get_type_store(False)
        self.builder = MessageBuilder(self._get_message_class)
        self._connections: dict[str, Connection] = {}

    def __enter__(self) -> "BagWriter":
        with ExitStack() as stack:
            path = stack.enter_context(write_atomically(self._path.parent)) / self._path.name
            stack.enter_context(_convert_sqlite_errors())
            self._writer = stack.enter_context(Writer(path, version=_METADATA_VERSION, storage_plugin=self._storage))
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *exception_info: Any) -> None:
        self._stack.__exit__(*exception_info)

    def write_scan(self, scan: Scan, topic: str = "/scan", received: float | None = None) -> None:
        """Write a LaserScan."""
        self.write(topic, scan.stamp if received is None else received, self.builder.build_laser_scan(scan))

    def write_cloud(
        self,
        stamp: float,
        frame: str,
        columns: Mapping[str, Floats],
        topic: str = "/points",
        received: float | None = None,
    ) -> None:
        """Write a PointCloud2 with a float32 field for each column, such as x, y, z and time."""
        message = self.builder.build_point_cloud(stamp, frame, columns)
        self.write(topic, stamp if received is None else received, message)

    def write_transforms(
        self, transforms: Iterable[Transform], static: bool = False, received: float | None = None, namespace: str = ""
    ) -> None:
        """Write a TFMessage on /tf or /tf_static."""
        transforms = list(transforms)
        message = self.builder.build_tf(*transforms)
        stamp = transforms[0].stamp if received is None else received
        self.write(namespace + ("/tf_static" if static else "/tf"), stamp, message, latched=static)

    def write_odometry(self, odometry: Transform, velocity: Command | None = None, topic: str = "/odom") -> None:
        """Write an Odometry."""
        self.write(topic, odometry.stamp, self.builder.build_odometry(odometry, velocity))

    def write_command(self, command: Command, topic: str = "/cmd_vel") -> None:
        """Write a Twist."""
        self.write(topic, command.stamp, self.builder.build_twist(command))

    def write_imu(self, stamp: float, frame: str, rates: tuple[float, float, float], topic: str = "/imu") -> None:
        """Write an Imu that has only an angular velocity."""
        absent = np.array([-1.0] + [0.0] * 8)
        vectors = [self.create_message("geometry_msgs/Vector3", *values) for values in (rates, (0.0, 0.0, 0.0))]
        orientation = self.create_message("geometry_msgs/Quaternion", 0.0, 0.0, 0.0, 1.0)
        fields = orientation, absent, vectors[0], np.zeros(9), vectors[1], absent
        self.write(topic, stamp, self.create_message("sensor_msgs/Imu", self.build_header(stamp, frame), *fields))

    def write_grid(self, stamp: float, grid: OccupancyGrid, topic: str = "/map", frame: str = "map") -> None:
        """Write an OccupancyGrid, transient local."""
        self.write(topic, stamp, self.builder.build_occupancy_grid(stamp, frame, grid), latched=True)

    def write_pose(
        self, topic: str, stamp: float, pose: Pose, covariance: Floats | None = None, frame: str = "map"
    ) -> None:
        """Write a PoseStamped; with a 3 x 3 covariance, a PoseWithCovarianceStamped."""
        if covariance is None:
            self.write(topic, stamp, self.builder.build_pose_stamped(stamp, frame, pose))
        else:
            self.write(topic, stamp, self.builder.build_pose_with_covariance(stamp, frame, pose, covariance))

    def write_poses(self, topic: str, stamp: float, poses: Floats, frame: str = "map") -> None:
        """Write poses (3, n) as a PoseArray."""
        values = [self.builder.build_pose(pose) for pose in poses.T.tolist()]
        self.write(
            topic, stamp, self.create_message("geometry_msgs/PoseArray", self.build_header(stamp, frame), values)
        )

    def write_particle_cloud(self, topic: str, stamp: float, poses: Floats, weights: Floats, frame: str) -> None:
        """Write poses (3, n) and their weights as a nav2_msgs/ParticleCloud."""
        particles = [
            self.create_message("nav2_msgs/Particle", self.builder.build_pose(pose), weight)
            for pose, weight in zip(poses.T.tolist(), weights.tolist(), strict=True)
        ]
        header = self.build_header(stamp, frame)
        self.write(topic, stamp, self.create_message("nav2_msgs/ParticleCloud", header, particles))

    def write_path(self, topic: str, stamp: float, poses: Floats, frame: str = "map") -> None:
        """Write poses (3, n) as a Path, transient local."""
        header = self.build_header(stamp, frame)
        values = [self.builder.build_pose_stamped(stamp, frame, pose) for pose in poses.T.tolist()]
        self.write(topic, stamp, self.create_message("nav_msgs/Path", header, values), latched=True)

    def create_message(self, message_type: str, *fields: Any) -> Any:
        """Return a message of a standard type, such as "std_msgs/String", from all its fields in order."""
        return self._get_message_class(message_type)(*fields)

    def build_header(self, stamp: float, frame: str) -> Any:
        """Return a Header."""
        return self.builder.build_header(stamp, frame)

    def write(self, topic: str, received: float, message: Any, latched: bool = False) -> None:
        """Write any message at the receive time `received`. A latched topic is played back as transient local."""
        data = self._store.serialize_cdr(message, message.__msgtype__)
        self.write_serialized(topic, message.__msgtype__, to_nanoseconds(received), data, latched)

    def write_serialized(
        self, topic: str, message_type: str, received_ns: int, data: bytes | memoryview, latched: bool = False
    ) -> None:
        """Write a message that is already in CDR, at the receive time `received_ns` in nanoseconds."""
        if topic not in self._connections:
            durability = QosDurability.TRANSIENT_LOCAL if latched else QosDurability.VOLATILE
            timing_policies = (
                _UNSPECIFIED_DURATION,
                _UNSPECIFIED_DURATION,
                QosLiveliness.AUTOMATIC,
                _UNSPECIFIED_DURATION,
            )
            qos = Qos(QosHistory.KEEP_LAST, 100, QosReliability.RELIABLE, durability, *timing_policies, False)
            add_connection = self._writer.add_connection
            self._connections[topic] = add_connection(
                topic, message_type, typestore=self._store, offered_qos_profiles=[qos]
            )
        self._writer.write(self._connections[topic], received_ns, data)

    def _get_message_class(self, name: str) -> Any:
        return self._store.types[name.replace("/", "/msg/")]


@contextmanager
def _convert_sqlite_errors() -> Iterator[None]:
    """Raise a storage failure of sqlite3, such as a full disk, as the OSError that any other file would give."""
    try:
        yield
    except sqlite3.OperationalError as error:
        raise OSError(errno.EIO, str(error)) from error
