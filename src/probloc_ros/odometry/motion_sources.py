"""Odometry sources: TF, Odometry messages or integrated velocity commands."""

from bisect import bisect_right
from math import cos, inf, isfinite, sin
from typing import Protocol

from probloc_ros.geometry.pose import Pose
from probloc_ros.geometry.se3 import Rigid, compose, to_se3
from probloc_ros.geometry.transform_buffer import TIME_JUMP_THRESHOLD, TransformBuffer
from probloc_ros.geometry.transform_tree import Transform, Transforms
from probloc_ros.io.messages import Command

_COMMAND_CAPACITY = 4096


class MotionSource(Protocol):
    """The base's pose in the odometry frame over the recent past."""

    name: str  # used in error messages

    def get_pose(self, stamp: float) -> Rigid | None:
        """Return the pose at `stamp`, with roll and pitch; None if it is unknown."""

    def get_latest_stamp(self) -> float:
        """Return the newest stamp that `get_pose` covers; -inf if there is none."""


class TransformMotion:
    """Motion from TF."""

    def __init__(self, transforms: Transforms, odom: str, base: str) -> None:
        self.name = f'transform from "{odom}" to "{base}"'
        self._transforms = transforms
        self._odom = odom
        self._base = base

    def get_pose(self, stamp: float) -> Rigid | None:
        """Return the base's pose at `stamp`."""
        return self._transforms.lookup(self._odom, self._base, stamp)

    def get_latest_stamp(self) -> float:
        """Return the newest stamp that TF covers."""
        return self._transforms.get_latest_stamp(self._odom, self._base)


class OdometryMotion:
    """Motion from Odometry messages. Their child frame is the base, unless TF has an offset between the two."""

    def __init__(self, transforms: Transforms, topic: str, odom: str, base: str) -> None:
        self._transforms = transforms
        self._base = base
        self._child = base
        self.buffer = TransformBuffer()
        self.name = f'odometry from "{odom}" to "{base}" on "{topic}"'

    def add(self, odometry: Transform) -> None:
        """Buffer the pose of an Odometry message."""
        self._child = odometry.child or self._base
        self.buffer.add(odometry.stamp, odometry.rigid)

    def get_pose(self, stamp: float) -> Rigid | None:
        """Return the base's pose at `stamp`."""
        if (rigid := self.buffer.interpolate(stamp)) is None:
            return None
        if (
            self._child != self._base
            and (offset_stamp := self._transforms.get_latest_stamp(self._child, self._base)) > -inf
        ):
            offset = self._transforms.lookup(self._child, self._base, min(stamp, offset_stamp))
            return offset and compose(rigid, offset)
        return rigid

    def get_latest_stamp(self) -> float:
        """Return the newest buffered stamp."""
        return self.buffer.latest_stamp


class CommandMotion:
    """Motion from velocity commands, each integrated until the next or for `timeout` seconds."""

    name = "velocity command"

    def __init__(self, timeout: float) -> None:
        self._timeout = timeout or inf
        self._stamps: list[float] = []
        self._segments: list[tuple[Pose, Command]] = []  # each command, with the pose where it took effect
        self._initial_pose = Pose()

    def clear(self) -> None:
        """Drop all commands, and restart from the pose at the last one."""
        self._initial_pose = self._segments[-1][0] if self._segments else self._initial_pose
        self._stamps.clear()
        self._segments.clear()

    def add(self, command: Command) -> bool:
        """Buffer `command`. Return False if it is not finite."""
        if not isfinite(sum(command)):
            return False
        if self._stamps and command.stamp < self._stamps[-1] - TIME_JUMP_THRESHOLD:
            self.clear()
        stamp = max([command.stamp, *self._stamps[-1:]])  # A late command cannot act in the past.
        self._segments.append((self._integrate(stamp), command))
        self._stamps.append(stamp)
        if len(self._stamps) > 2 * _COMMAND_CAPACITY:
            del self._stamps[:_COMMAND_CAPACITY], self._segments[:_COMMAND_CAPACITY]
        return True

    def get_pose(self, stamp: float) -> Rigid:
        """Return the base's pose at `stamp`. The robot is stationary before the first command."""
        return to_se3(self._integrate(stamp))

    def get_latest_stamp(self) -> float:
        """Return inf: a missing command means zero velocity, so no scan has to wait."""
        return inf

    def _integrate(self, stamp: float) -> Pose:
        if (index := bisect_right(self._stamps, stamp) - 1) < 0:
            return self._segments[0][0] if self._segments else self._initial_pose
        start, command = self._segments[index]
        duration = min(stamp - self._stamps[index], self._timeout)
        half = command.turn * duration / 2
        chord = duration * (sin(half) / half if half else 1.0)  # An arc's chord points along its middle heading.
        x, y = command.forward * chord, command.left * chord
        c, s = cos(half), sin(half)
        return start.compose(Pose(c * x - s * y, s * x + c * y, 2 * half))
