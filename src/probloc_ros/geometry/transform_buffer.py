"""The recent samples of one dynamic transform."""

from bisect import bisect_left
from math import hypot, inf, remainder, tau

from probloc_ros.geometry.pose import Pose
from probloc_ros.geometry.se3 import Rigid, interpolate

TIME_JUMP_THRESHOLD = 1.0  # s. An older stamp means that the clock was reset, not that it is out of order.
_TIME_JUMP_SAMPLE_COUNT = 3  # consecutive old stamps that confirm a clock reset
_CAPACITY = 4096  # Counted in samples, so that one stamp far in the future cannot push out the rest.


def is_jump(distance: float, duration: float) -> bool:
    """Return whether `distance` metres in `duration` seconds is impossible for a ground robot."""
    return distance > 0.3 + 20.0 * duration


def is_pose_jump(start: Pose, end: Pose, duration: float) -> bool:
    """Apply `is_jump` to the step from `start` to `end`. Rotation counts as arc length at a radius of 2 m."""
    distance, turn = hypot(end[0] - start[0], end[1] - start[1]), abs(remainder(end[2] - start[2], tau))
    return is_jump(distance, duration) or is_jump(2.0 * turn, duration)


class TransformBuffer:
    """Samples sorted by stamp, regardless of arrival order."""

    def __init__(self) -> None:
        self.clear()

    def clear(self) -> None:
        """Drop all samples."""
        self.latest_stamp = -inf
        self._stamps: list[float] = []
        self._values: list[Rigid] = []
        self._old_samples: list[tuple[float, Rigid]] = []

    def add(self, stamp: float, value: Rigid) -> None:
        """Store a sample. A second one with the same stamp is ignored."""
        stamps, values = self._stamps, self._values
        if stamp < self.latest_stamp - TIME_JUMP_THRESHOLD:
            self._add_old_sample(stamp, value)
            return
        self._old_samples.clear()
        if stamp > self.latest_stamp:
            self.latest_stamp = stamp
            stamps.append(stamp)
            values.append(value)
        elif stamps[index := bisect_left(stamps, stamp)] != stamp:
            stamps.insert(index, stamp)
            values.insert(index, value)
        if len(stamps) > 2 * _CAPACITY:
            del stamps[:_CAPACITY], values[:_CAPACITY]

    def interpolate(self, stamp: float) -> Rigid | None:
        """Return the value at `stamp`; None before the first sample and after the last."""
        stamps, values = self._stamps, self._values
        if not stamp < self.latest_stamp:
            return values[-1] if stamp == self.latest_stamp and values else None
        index = len(stamps) - 1
        if index and stamp <= stamps[index - 1]:  # Most queries fall in the last interval, and need no search.
            index = bisect_left(stamps, stamp)
        if (end_stamp := stamps[index]) == stamp:
            return values[index]
        if index == 0:
            return None
        start_stamp, start, end = stamps[index - 1], values[index - 1], values[index]
        duration = end_stamp - start_stamp
        fraction = (stamp - start_stamp) / duration
        if is_jump(hypot(end[0] - start[0], end[1] - start[1]), duration):  # Never interpolate a jump.
            return start if fraction < 0.5 else end
        return interpolate(start, end, fraction)

    def get_oldest(self) -> Rigid | None:
        """Return the oldest buffered value."""
        return self._values[0] if self._values else None

    def _add_old_sample(self, stamp: float, value: Rigid) -> None:
        old_samples = self._old_samples
        old_samples.append((stamp, value))
        if len(old_samples) == _TIME_JUMP_SAMPLE_COUNT:
            self.clear()
            for sample in old_samples:
                self.add(*sample)
