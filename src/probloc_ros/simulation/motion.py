"""Robot kinematics, collisions and the wheel odometry error model."""

from math import cos, hypot, sin, sqrt
from typing import NamedTuple

import numpy as np

from probloc_ros.geometry.pose import Pose
from probloc_ros.geometry.segments import Segments
from probloc_ros.settings.simulator import SimulatorSettings

ROBOT_RADIUS = 0.18  # m


class Twist(NamedTuple):
    """A velocity in the base frame, in m/s and rad/s."""

    forward: float = 0.0
    left: float = 0.0
    turn: float = 0.0

    def integrate(self, duration: float) -> Pose:
        """Return the displacement after `duration` seconds at this velocity."""
        half_angle = self.turn * duration / 2
        chord = duration * (sin(half_angle) / half_angle if half_angle else 1.0)
        c, s = chord * cos(half_angle), chord * sin(half_angle)
        return Pose(c * self.forward - s * self.left, s * self.forward + c * self.left, 2 * half_angle)


def measure_twist(twist: Twist, duration: float, settings: SimulatorSettings, rng: np.random.Generator) -> Twist:
    """Return the odometry's measurement of `twist`. The noise variance is proportional to distance and rotation."""
    speed = hypot(twist.forward, twist.left)
    forward_noise, lateral_noise, turn_noise = rng.standard_normal(3).tolist()
    speed_sigma = settings.distance_noise * sqrt(speed / duration)
    turn_rate_sigma = settings.turn_noise * sqrt((speed + abs(twist.turn)) / duration)
    scale = settings.distance_scale * settings.map_scale  # World coordinates are in map metres.
    turn_rate = (twist.turn - settings.drift * twist.forward) / settings.turn_scale + turn_rate_sigma * turn_noise
    return Twist(
        twist.forward / scale + speed_sigma * forward_noise,
        twist.left / scale + speed_sigma * lateral_noise * settings.omnidirectional,
        turn_rate if abs(turn_rate) >= settings.turn_rate_deadband else 0.0,
    )


def add_sideslip(twist: Twist, gradient: float) -> Twist:
    """Return `twist` with its velocity turned to the outside of the curve, by `gradient` rad per m/s^2."""
    angle = -gradient * twist.forward * twist.turn
    c, s = cos(angle), sin(angle)
    return Twist(c * twist.forward - s * twist.left, s * twist.forward + c * twist.left, twist.turn)


def resolve_collisions(twist: Twist, duration: float, pose: Pose, obstacles: Segments) -> Twist:
    """Return `twist` constrained by `obstacles`: the robot slides along the first one that it hits, or stops."""
    heading = pose.yaw + twist.turn * duration / 2  # of the arc's chord
    velocity = complex(twist.forward, twist.left)
    for _ in range(2):
        ray = np.array([[pose.x], [pose.y], [heading + np.angle(velocity)]])
        segment_index = obstacles.trace_rays(ray, np.zeros((3, 1)), abs(velocity) * duration + ROBOT_RADIUS)[1].item()
        if segment_index < 0:
            return Twist(velocity.real, velocity.imag, twist.turn)
        x1, y1, x2, y2 = obstacles.ends[segment_index].tolist()
        tangent = complex(x2 - x1, y2 - y1) * complex(cos(heading), -sin(heading))
        velocity = (velocity / tangent).real * tangent
    return Twist(turn=twist.turn)
