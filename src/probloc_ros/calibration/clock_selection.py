"""Decides whether a time offset between a lidar and the odometry is the lidar's fault, from stamps and arrival order.

A constant offset does not show which clock is wrong, so by default the scans are corrected. They are not if

- the odometry has no clock of its own: it is stamped in bursts, on receipt, or with the scans' stamps;
- the correction would have each scan measured after it arrived, which only late odometry explains.
"""

from collections import deque
from collections.abc import Collection
from math import inf
from statistics import median

import numpy as np

ODOMETRY_WINDOW = 512  # stamps
_SCAN_WINDOW = 128
_FIRST_UPDATE, _MAX_UPDATE_INTERVAL = 8, 512  # scans; the interval quadruples from the first to the second
_MAX_INTERVAL = 1.0  # s between two messages; a longer one is an outage
_BURST_INTERVAL = 0.25  # fraction of the mean interval. A periodic source drops messages, but never bunches them.
_MIN_BURST_FRACTION = 0.02
_MIN_BUNCHED_FRACTION = 0.4  # from which nearly every message is part of a burst
_MIN_SHARED_FRACTION = 0.6  # Simulated odometry at twice the scan rate shares half of its stamps.
_ARRIVAL_MARGIN = 0.02  # s


class ClockSelector:
    """The decision for one lidar. `odometry_stamps` is a window of recent stamps that the caller keeps up to date."""

    def __init__(self, odometry_stamps: Collection[float]) -> None:
        self.max_time_offset = inf  # s; the largest offset that may be added to the scans' stamps, or -inf for none
        self.burst_period = 0.0  # s from one burst of odometry stamps to the next; 0 if they are regular
        # For recent scans: the newest odometry stamp when the scan arrived, minus the time of its middle ray.
        self.arrival_delays: deque[float] = deque(maxlen=_SCAN_WINDOW)
        self._odometry_stamps = odometry_stamps
        self._scan_stamps: deque[float] = deque(maxlen=_SCAN_WINDOW)
        self._interval = self._countdown = _FIRST_UPDATE

    def add_scan_stamp(self, stamp: float) -> None:
        """Record a scan's stamp, and periodically update `max_time_offset`."""
        self._scan_stamps.append(stamp)
        self._countdown -= 1
        if self._countdown == 0:
            self._interval = self._countdown = min(4 * self._interval, _MAX_UPDATE_INTERVAL)
            self.max_time_offset = self._compute_max_time_offset()

    def _compute_max_time_offset(self) -> float:
        period, burst_fraction = _measure_intervals(self._odometry_stamps)
        # Hysteresis: once the odometry has had bursts, a few of them suffice.
        threshold = _MIN_BURST_FRACTION if self.max_time_offset > -inf else 0.0
        has_bursts = burst_fraction > threshold + _measure_intervals(self._scan_stamps)[1]
        self.burst_period = period / (1 - burst_fraction) if burst_fraction > _MIN_BUNCHED_FRACTION else 0.0
        if has_bursts or _shares_stamps(self._odometry_stamps, self._scan_stamps):
            return -inf
        if not (period and self.arrival_delays):
            return inf
        return max(median(self.arrival_delays) + period, 0.0) + _ARRIVAL_MARGIN


def _measure_intervals(stamps: Collection[float]) -> tuple[float, float]:
    """Return the mean interval between distinct stamps, and the fraction of intervals that are much shorter."""
    intervals = np.diff(np.fromiter(stamps, float, len(stamps)))
    intervals = intervals[(intervals > 0) & (intervals < _MAX_INTERVAL)]
    if not len(intervals):
        return 0.0, 0.0
    mean = float(intervals.mean())
    return mean, np.count_nonzero(intervals < _BURST_INTERVAL * mean) / len(intervals)


def _shares_stamps(odometry: Collection[float], scans: Collection[float]) -> bool:
    """Return whether most odometry stamps within the scans' time span are also stamps of scans."""
    first, last = min(scans), max(scans)
    overlapping = {stamp for stamp in odometry if first <= stamp <= last}
    return len(overlapping.intersection(scans)) > _MIN_SHARED_FRACTION * len(overlapping)
