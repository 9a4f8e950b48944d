"""Simulated pedestrians around the robot."""

import numpy as np

from probloc_ros.arrays import Floats
from probloc_ros.geometry.pose import Pose
from probloc_ros.simulation.navigation import Navigator

PERSON_RADIUS = 0.17  # m
_MIN_DISTANCE = 0.7  # m from the robot
_MAX_DISTANCE = 2.5  # m
_WALKING_SPEED = 1.4  # m/s


class Crowd:
    """Pedestrians that orbit the robot at individual radii, stop at walls, and respawn when out of range."""

    def __init__(self, count: int, navigator: Navigator, rng: np.random.Generator) -> None:
        self._navigator = navigator
        self._rng = rng
        self._offsets = rng.uniform(_MIN_DISTANCE, _MAX_DISTANCE, count) * np.exp(2j * np.pi * rng.random(count))
        self._orbit_rates = rng.normal(0.0, 0.3, count)  # rad/s
        self._positions = np.full(count, complex(np.nan))  # x + iy; NaN until a free position is found

    def move_people(self, robot: Pose, duration: float) -> Floats:
        """Advance by `duration` seconds and return the positions (2, n) of the active pedestrians."""
        if not len(self._positions):
            return np.empty((2, 0))
        centre = complex(robot.x, robot.y)
        self._offsets *= np.exp(1j * self._orbit_rates * duration)
        is_nearby = abs(self._positions - centre) < _MAX_DISTANCE + 1
        positions = np.where(is_nearby, self._positions, centre + self._offsets)
        displacements = centre + self._offsets - positions
        candidates = positions + displacements * (
            _WALKING_SPEED * duration / np.maximum(abs(displacements), _WALKING_SPEED * duration)
        )
        # Push pedestrians out to _MIN_DISTANCE from the robot.
        candidates = centre + (candidates - centre) * np.maximum(1.0, _MIN_DISTANCE / (abs(candidates - centre) + 1e-9))
        is_free = self._navigator.get_clearance(np.array([candidates.real, candidates.imag])) > PERSON_RADIUS
        can_stay = is_nearby & (abs(positions - centre) > _MIN_DISTANCE - 0.2)
        self._positions = np.where(is_free, candidates, np.where(can_stay, positions, np.nan))
        active_positions = self._positions[is_free | can_stay]
        return np.array([active_positions.real, active_positions.imag])
