"""Code common to the simulated sensors: the mount, and the motion of the base during a sweep."""

from collections import deque
from math import cos, sin, tau
from typing import NamedTuple

import numpy as np

from probloc_ros.arrays import Floats
from probloc_ros.geometry.pose import Pose
from probloc_ros.geometry.se3 import Rigid, compose, to_se3
from probloc_ros.settings.simulator import SimulatorSettings
from probloc_ros.simulation.motion import Twist

SENSOR_FRAMES = {"lidar": "laser", "rings": "lidar", "depth": "camera_optical"}  # frame_id by sensor type
_OPTICAL_FRAME: Rigid = (0.0, 0.0, 0.0, -0.5, 0.5, -0.5, 0.5)  # z forward, x right, y down (REP 103)


class WorldState(NamedTuple):
    """The state of the simulation at a scan stamp. The velocities are constant until the next stamp."""

    stamp: float
    pose: Pose
    twist: Twist
    odometry: Pose
    odometry_twist: Twist
    people: Floats  # (2, n)
    cover_opening: float | None = None  # rad; direction of the opening, if the sensor is covered
    trailer: Pose | None = None


def compute_nominal_mount(settings: SimulatorSettings) -> Rigid:
    """Return the base-to-sensor transform that is published on TF."""
    return compute_sensor_transform(Pose(settings.mount_x, settings.mount_y, settings.mount_yaw), settings)


def compute_true_mount(settings: SimulatorSettings) -> Pose:
    """Return the planar sensor pose on the base, including `mount_error`, in map metres."""
    x, y, yaw = np.add((settings.mount_x, settings.mount_y, settings.mount_yaw), settings.mount_error or 0.0).tolist()
    return Pose(x * settings.map_scale, y * settings.map_scale, yaw)


def compute_sensor_transform(mount: Pose, settings: SimulatorSettings) -> Rigid:
    """Return the 3D base-to-sensor transform for the planar pose `mount`."""
    if settings.sensor == "lidar":
        return to_se3(mount, settings.upside_down)
    half_pitch = settings.mount_pitch / 2
    transform = compose(to_se3(mount), (0.0, 0.0, settings.mount_z, 0.0, sin(half_pitch), 0.0, cos(half_pitch)))
    transform = compose(transform, to_se3(Pose(), settings.upside_down))
    return compose(transform, _OPTICAL_FRAME) if settings.sensor == "depth" else transform


class RayMotionModel:
    """Motion distortion of `rays` (3, n: x, y, angle). `times` are their offsets in s from an undelayed stamp."""

    def __init__(self, rays: Floats, times: Floats, settings: SimulatorSettings) -> None:
        self._rays = rays
        self._period = 1 / settings.scan_rate
        self._times = times - settings.stamp_delay
        self._periods_before = np.maximum(np.ceil(-self._times / self._period), 0).astype(int)
        history_length = int(self._periods_before.max()) + 1
        self._twists = deque([Twist()] * history_length, maxlen=history_length)

    def advance_rays(self, twist: Twist) -> Floats:
        """Return the rays at their measurement times, in the base frame at the next stamp.

        `twist` is the velocity from that stamp on.
        """
        self._twists.appendleft(twist)
        if not self._times.any():
            return self._rays
        starts = [Pose()]
        for earlier_twist in list(self._twists)[1:]:
            starts.append(starts[-1].compose(earlier_twist.integrate(-self._period)))
        durations = self._times + self._periods_before * self._period
        forward, left, rate = np.array(self._twists)[self._periods_before].T
        x, y, yaw = np.array(starts)[self._periods_before].T
        turn = rate * durations
        half_rotation = np.exp(0.5j * turn)
        chord = (forward + 1j * left) * durations * np.sinc(turn / tau)
        origin = (
            x
            + 1j * y
            + np.exp(1j * yaw) * (half_rotation * (chord + half_rotation * (self._rays[0] + 1j * self._rays[1])))
        )
        return np.array([origin.real, origin.imag, self._rays[2] + turn + yaw])
