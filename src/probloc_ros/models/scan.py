"""A 2D lidar's measurement, and the poses from which it was taken."""

from math import cos, inf, sin
from typing import NamedTuple

import numpy as np

from probloc_ros.arrays import Bools, Floats
from probloc_ros.geometry.pose import Pose

MAX_SWEEP_DURATION = 1.0  # s. No lidar is slower, so a longer duration means that its time fields are wrong.


class Scan(NamedTuple):
    """A LaserScan. Ray i points at `angle_min + i * angle_increment`, at `stamp + i * time_increment` seconds.

    A scan that was projected from a cloud has `overhead`, which is true for the rays that passed over or beside a
    nearer obstacle and so do not imply free space. Its `shared_error` is the standard deviation, in metres, of a
    translation that is common to all rays.
    """

    stamp: float
    ranges: Floats
    angle_min: float
    angle_increment: float
    range_min: float = 0.0
    range_max: float = 100.0
    time_increment: float = 0.0
    frame: str = "laser"
    overhead: Bools | None = None
    shared_error: float = 0.0


class Mount(NamedTuple):
    """The lidar's pose on the base, projected to the plane: its position, and its rotation's top left 2 x 2 block."""

    x: float = 0.0
    y: float = 0.0
    xx: float = 1.0
    xy: float = 0.0
    yx: float = 0.0
    yy: float = 1.0

    @classmethod
    def level(cls, x: float, y: float, yaw: float, upside_down: bool = False) -> "Mount":
        """Return the mount of a lidar that scans parallel to the floor."""
        flip = -1.0 if upside_down else 1.0
        return cls(x, y, cos(yaw), -flip * sin(yaw), sin(yaw), flip * cos(yaw))


class Observation(NamedTuple):
    """A scan with the base's pose in the odometry frame at the scan's stamp.

    `sweep` holds further odometry poses at even intervals after the stamp, the last one at the last ray. It is empty
    if the scan is instantaneous. A time offset above `max_time_offset` is the odometry's fault, not the scan's.
    If `fused_odometry` is not empty, it gives the motion instead: `odometry` and `sweep` with a gyro's turns.
    """

    scan: Scan
    odometry: Pose
    mount: Mount = Mount()
    sweep: tuple[Pose, ...] = ()
    max_time_offset: float = inf
    fused_odometry: tuple[Pose, ...] = ()

    def build_rays(self) -> Floats:
        """Return the origin and the angle (3, rays) of each ray in the base frame."""
        scan, mount = self.scan, self.mount
        angles = scan.angle_min + scan.angle_increment * np.arange(len(scan.ranges))
        x, y = np.reshape(mount[2:], (2, 2)) @ np.array([np.cos(angles), np.sin(angles)])
        return np.array([np.full_like(x, mount.x), np.full_like(x, mount.y), np.arctan2(y, x)])
