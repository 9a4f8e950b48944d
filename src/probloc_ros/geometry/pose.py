"""Poses in the plane."""

from collections.abc import Sequence
from math import cos, hypot, pi, sin, tau
from typing import NamedTuple, TypeVar

import numpy as np

from probloc_ros.arrays import Floats

Angle = TypeVar("Angle", float, Floats)
_new_tuple = tuple.__new__  # twice as fast as the NamedTuple constructor


def wrap(angle: Angle) -> Angle:
    """Return `angle`, a number or an array, wrapped to [-pi, pi)."""
    return (angle + pi) % tau - pi


class Pose(NamedTuple):
    """A position in metres and a yaw in radians; equivalently, an SE(2) transform."""

    x: float = 0.0
    y: float = 0.0
    yaw: float = 0.0

    def compose(self, step: Sequence[float]) -> "Pose":
        """Return the pose reached by `step`, which is given in this pose's frame."""
        x, y, yaw = self
        c, s = cos(yaw), sin(yaw)
        return _new_tuple(Pose, (x + c * step[0] - s * step[1], y + s * step[0] + c * step[1], wrap(yaw + step[2])))

    def between(self, other: "Pose") -> "Pose":
        """Return `other` in this pose's frame, so that `a.compose(a.between(b))` equals `b`."""
        x, y, yaw = self
        c, s, dx, dy = cos(yaw), sin(yaw), other[0] - x, other[1] - y
        return _new_tuple(Pose, (c * dx + s * dy, c * dy - s * dx, wrap(other[2] - yaw)))

    def is_within(self, other: "Pose", limits: tuple[float, float]) -> bool:
        """Return whether `other` differs by at most `limits` (distance in m, angle in rad)."""
        x, y, yaw = self
        return hypot(other[0] - x, other[1] - y) <= limits[0] and abs(wrap(other[2] - yaw)) <= limits[1]

    def inverse(self) -> "Pose":
        """Return the inverse transform."""
        return self.between(Pose())

    def transform_points(self, points: Floats) -> Floats:
        """Transform `points` (2, n) from this pose's frame to the parent frame."""
        c, s = cos(self.yaw), sin(self.yaw)
        x, y = np.asarray(points, dtype=np.float64)
        return np.array([self.x + c * x - s * y, self.y + s * x + c * y])
