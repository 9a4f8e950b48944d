"""A ring buffer of the odometry around one lidar's recent scans, which kernels can interpolate at any time.

Each row holds a time, x, y and an unwrapped yaw. The extra last row holds the newest row's index and the row count.
"""

import numpy as np

from probloc_ros.arrays import Floats
from probloc_ros.geometry.se2 import between, wrap_angle
from probloc_ros.geometry.symmetric import Vector
from probloc_ros.jit import kernel

_CAPACITY = 2048  # a power of two; 25 s of a 40 Hz lidar with two poses per scan
_MIN_BASELINE = 0.03  # s over which the velocity for extrapolation is measured
_MAX_EXTRAPOLATION = 0.3  # s


def create_odometry_buffer() -> Floats:
    """Return an empty buffer."""
    return np.zeros((_CAPACITY + 1, 4))


def get_samples(buffer: Floats) -> Floats:
    """Return the rows in use, oldest first."""
    newest, count = buffer[_CAPACITY, :2].astype(int)
    return buffer.take(np.arange(newest - count + 1, newest + 1) % _CAPACITY, axis=0)


@kernel
def append_odometry(buffer: Floats, time: float, pose: Vector) -> None:
    """Append a sample, replacing any that are not older than `time`."""
    newest, count = int(buffer[_CAPACITY, 0]), int(buffer[_CAPACITY, 1])
    yaw = buffer[newest, 3] + wrap_angle(pose[2] - buffer[newest, 3])
    while count and buffer[newest, 0] >= time - 1e-4:
        newest, count = (newest - 1) & (_CAPACITY - 1), count - 1
    newest = (newest + 1) & (_CAPACITY - 1)
    buffer[newest, 0], buffer[newest, 1], buffer[newest, 2], buffer[newest, 3] = time, pose[0], pose[1], yaw
    buffer[_CAPACITY, 0], buffer[_CAPACITY, 1] = newest, min(count + 1, _CAPACITY)


@kernel
def get_newest_time(buffer: Floats) -> float:
    """Return the time of the newest sample."""
    time: float = buffer[int(buffer[_CAPACITY, 0]), 0]
    return time


@kernel
def interpolate_odometry(buffer: Floats, time: float) -> Vector:
    """Return the pose at `time`: extrapolated after the newest sample, and constant before the oldest."""
    newest, count = int(buffer[_CAPACITY, 0]), int(buffer[_CAPACITY, 1])
    is_extrapolated = time > buffer[newest, 0]
    limit = buffer[newest, 0] - _MIN_BASELINE if is_extrapolated else time
    before = after = newest
    while count > 1 and buffer[before, 0] > limit:
        after, before, count = before, (before - 1) & (_CAPACITY - 1), count - 1
    after = newest if is_extrapolated else after
    elapsed = min(max(time, buffer[before, 0]), buffer[newest, 0] + _MAX_EXTRAPOLATION) - buffer[before, 0]
    fraction = elapsed / max(buffer[after, 0] - buffer[before, 0], _MIN_BASELINE if is_extrapolated else 1e-9)
    return (
        buffer[before, 1] + fraction * (buffer[after, 1] - buffer[before, 1]),
        buffer[before, 2] + fraction * (buffer[after, 2] - buffer[before, 2]),
        buffer[before, 3] + fraction * (buffer[after, 3] - buffer[before, 3]),
    )


@kernel
def compute_chord(start: Vector, end: Vector) -> Vector:
    """Return the step from `start` to `end` in the frame of their mean heading, in which an arc has no lateral part."""
    turn = wrap_angle(end[2] - start[2])
    forward, left, _ = between((start[0], start[1], start[2] + 0.5 * turn), end)
    return forward, left, turn


@kernel
def compute_velocity(buffer: Floats, time: float, half_window: float) -> Vector:
    """Return the mean velocity in the base frame over `half_window` seconds to either side of `time`."""
    start, end = interpolate_odometry(buffer, time - half_window), interpolate_odometry(buffer, time + half_window)
    forward, left, turn = compute_chord(start, end)
    return forward / (2 * half_window), left / (2 * half_window), turn / (2 * half_window)
