"""Samples a replay's observations for the map-free input checks."""

from math import hypot, inf

from probloc_ros.integrity.estimate import Estimate
from probloc_ros.models.scan import Observation

_MAX_SINGLES = 100
_MAX_PAIRS = 60
_MIN_PAIR_MOTION = 0.3  # m or rad between the scans of a pair
_MAX_PAIR_INTERVAL = 3.0  # s


class ObservationSampler:
    """A replay observer that samples from `scan_count` scans."""

    def __init__(self, scan_count: int) -> None:
        self.singles: list[Observation] = []  # evenly spaced in time
        self.pairs: list[tuple[Observation, Observation]] = []  # scans of one lidar, separated by a short motion
        self._scan_count = scan_count
        self._scan_index = 0
        self._pair_start: Observation | None = None
        self._next_pair_index = -inf

    def record_scan(self, time: float, observation: Observation, estimate: Estimate) -> None:
        """Add `observation` to the sample if it is due."""
        if self._scan_index % (1 + self._scan_count // _MAX_SINGLES) == 0:
            self.singles.append(observation)
        self._scan_index += 1
        if self._scan_index >= self._next_pair_index:
            self._collect_pair(observation)

    def _collect_pair(self, observation: Observation) -> None:
        first = self._pair_start
        if first is None or abs(observation.scan.stamp - first.scan.stamp) > _MAX_PAIR_INTERVAL:
            self._pair_start = observation
        elif first.scan.frame == observation.scan.frame:
            x, y, turn = first.odometry.between(observation.odometry)
            if max(hypot(x, y), abs(turn)) > _MIN_PAIR_MOTION:
                self.pairs.append((first, observation))
                self._pair_start = None
                self._next_pair_index = self._scan_index + self._scan_count / _MAX_PAIRS
