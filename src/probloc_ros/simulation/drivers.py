"""Velocity controllers of the simulated robot. They use the ground-truth pose."""

from collections import deque
from collections.abc import Iterable
from math import atan2, ceil, cos, dist, sin
from typing import NamedTuple, Protocol

import numpy as np

from probloc_ros.geometry.pose import Pose, wrap
from probloc_ros.io.programs import Program
from probloc_ros.settings.simulator import SimulatorSettings
from probloc_ros.simulation.motion import Twist
from probloc_ros.simulation.navigation import Navigator

_ARRIVAL_TOLERANCE = 0.12  # m
_MAX_ACCELERATION = 1.5  # m/s^2


class Waypoint(NamedTuple):
    """A target position. It is reached within `tolerance` metres of the nearest reachable point."""

    x: float
    y: float
    tolerance: float = _ARRIVAL_TOLERANCE


class Driver(Protocol):
    """A source of one velocity command per scan."""

    @property
    def remaining_count(self) -> int | None:
        """The number of waypoints or commands left, or None if the driver runs indefinitely."""

    def compute_command(self, pose: Pose) -> Twist:
        """Return the velocity to apply until the next scan."""


class TeleopDriver:
    """A driver that applies the externally set `twist`."""

    remaining_count = None
    twist = Twist()

    def compute_command(self, pose: Pose) -> Twist:
        """Return `twist`."""
        return self.twist


class ProgramDriver:
    """An open-loop driver that translates and then rotates for each control, and stops after the last."""

    def __init__(self, program: Program, settings: SimulatorSettings) -> None:
        rate = settings.scan_rate
        self._commands: deque[tuple[Twist, int]] = deque()
        for distance, rotation in program.controls:
            if step_count := ceil(abs(distance) * rate / settings.speed):
                self._commands.append((Twist(forward=distance * rate / step_count), step_count))
            if step_count := ceil(abs(rotation) * rate / settings.turn_rate):
                self._commands.append((Twist(turn=rotation * rate / step_count), step_count))

    @property
    def remaining_count(self) -> int:
        """The number of translations and rotations left."""
        return len(self._commands)

    def compute_command(self, pose: Pose) -> Twist:
        """Return the next velocity of the program."""
        twist, step_count = self._commands.popleft() if self._commands else (Twist(), 0)
        if step_count > 1:
            self._commands.appendleft((twist, step_count - 1))
        return twist


class PathDriver:
    """A driver that follows planned paths through `waypoints` and stops. Without waypoints it wanders indefinitely."""

    def __init__(
        self,
        navigator: Navigator,
        waypoints: Iterable[Waypoint],
        settings: SimulatorSettings,
        rng: np.random.Generator,
    ) -> None:
        self._navigator = navigator
        self._settings = settings
        self._rng = rng
        self._waypoints = deque(waypoints)
        self._is_wandering = not self._waypoints
        self._path: deque[tuple[list[float], float]] = deque()  # (point, clearance in m)
        self._speed = self._time = 0.0

    @property
    def remaining_count(self) -> int | None:
        """The number of waypoints not yet reached, or None when wandering."""
        return None if self._is_wandering else len(self._waypoints)

    def compute_command(self, pose: Pose) -> Twist:
        """Return the pure-pursuit velocity, with the speed reduced in turns and at low clearance."""
        if not self._update_path(pose):
            return Twist()
        while len(self._path) > 1 and dist(pose[:2], self._path[0][0]) < min(self._path[0][1], 0.7):
            self._path.popleft()
        (x, y), clearance = self._path[0]
        settings = self._settings
        rate = self._settings.scan_rate
        bearing = wrap(atan2(y - pose.y, x - pose.x) - pose.yaw)
        braking_rate = min(max(3.0, 1.5 * settings.speed), rate / 2)  # 1/s
        speed_limit = min(settings.speed, braking_rate * min(clearance, dist(pose[:2], (x, y))))
        self._time += 1 / rate
        if settings.omnidirectional:
            self._speed = min(speed_limit, self._speed + _MAX_ACCELERATION / rate)
            turn_rate = settings.turn_rate / 2 * sin(self._time / 2)
            return Twist(self._speed * cos(bearing), self._speed * sin(bearing), turn_rate)
        turn_rate = min(max(min(3.0, rate) * bearing, -settings.turn_rate), settings.turn_rate)
        # Limit the speed so that the arc to the lookahead point is feasible at the maximum turn rate.
        speed_limit = min(speed_limit * max(0.0, cos(bearing)) ** 4, settings.turn_rate * 0.2 / (abs(bearing) + 1e-9))
        self._speed = min(speed_limit, self._speed + _MAX_ACCELERATION / rate)
        return Twist(self._speed, 0.0, turn_rate)

    def _update_path(self, pose: Pose) -> bool:
        """Replan on arrival or when far from the path, as after a kidnap. Return whether a path exists."""
        tolerance = self._waypoints[0].tolerance if self._waypoints else _ARRIVAL_TOLERANCE
        if len(self._path) == 1 and dist(pose[:2], self._path[0][0]) < tolerance:
            self._path.clear()
            if self._waypoints:
                self._waypoints.popleft()
        if (self._is_wandering or self._waypoints) and (not self._path or dist(pose[:2], self._path[0][0]) > 1.2):
            navigator = self._navigator
            path = (
                navigator.plan_path(pose, self._waypoints[0])
                if self._waypoints
                else navigator.plan_random_path(pose, self._rng)
            )
            self._path = deque(zip(path.T.tolist(), navigator.get_clearance(path).tolist(), strict=True))
        return bool(self._path)
