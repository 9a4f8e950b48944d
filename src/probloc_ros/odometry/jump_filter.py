"""Removes jumps from the odometry, and accumulates its travel. The state is an array that a kernel updates."""

from math import hypot

import numpy as np

from probloc_ros.arrays import Floats
from probloc_ros.geometry import transform_buffer
from probloc_ros.geometry.se2 import between, compose
from probloc_ros.geometry.symmetric import Vector
from probloc_ros.jit import kernel

LAST_STAMP = 0  # NaN if the next odometry is unrelated to the last
METRES, RADIANS = 1, 2  # total travel
_REPORTED = 3  # the last pose as reported
_FILTERED = 6  # the same without jumps
_MIN_INTERVAL = 0.05  # s; scans that are stamped on receipt can arrive in bursts
_TURN_RADIUS = 2.0  # m; a turn counts as arc length at this radius
_is_jump = kernel(transform_buffer.is_jump)


def create_jump_filter() -> Floats:
    """Return the state before any odometry."""
    state = np.zeros(_FILTERED + 3)
    state[LAST_STAMP] = np.nan
    return state


@kernel
def filter_odometry(state: Floats, stamp: float, reported: Vector) -> Vector:
    """Update `state` with a reported pose, and return that pose without jumps."""
    seconds = abs(stamp - state[LAST_STAMP])
    step = between((state[_REPORTED], state[_REPORTED + 1], state[_REPORTED + 2]), reported)
    distance = max(hypot(step[0], step[1]), _TURN_RADIUS * abs(step[2]))
    if np.isnan(seconds) or (seconds > 0 and _is_jump(distance, max(seconds, _MIN_INTERVAL))):
        step = 0.0, 0.0, 0.0
    filtered = compose((state[_FILTERED], state[_FILTERED + 1], state[_FILTERED + 2]), step)
    state[LAST_STAMP] = stamp
    state[METRES] += hypot(step[0], step[1])
    state[RADIANS] += abs(step[2])
    for axis in range(3):
        state[_REPORTED + axis] = reported[axis]
        state[_FILTERED + axis] = filtered[axis]
    return filtered
