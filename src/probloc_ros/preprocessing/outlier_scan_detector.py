"""Detects a single scan that differs from its predecessor in most ranges, as when something brushes past the lidar.

The filter would treat it as a kidnap, and need several scans to confirm the pose again.
"""

from math import exp, inf

import numpy as np

from probloc_ros.arrays import Floats
from probloc_ros.jit import kernel
from probloc_ros.models.scan import Scan

_MAX_RANGE_RATIO = exp(0.25)  # Driving changes few ranges by this factor from one scan to the next.
_MAX_CHANGED_FRACTION = 0.7
_MAX_TURN = 0.6  # rad between two scans


class OutlierScanDetector:
    """The detector for one lidar. After a real kidnap the next scan differs too, and that one is accepted."""

    def __init__(self) -> None:
        self.changed_fraction = 0.0  # of the latest scan's ranges
        self._ranges = self._reference = np.empty(0, np.float32)  # two buffers that swap roles
        self._angle_min = 0.0  # of the reference
        self._was_changed = False

    def is_outlier(self, scan: Scan) -> bool:
        """Return whether most of the ranges have changed, and those of the previous scan had not."""
        ranges, new_ranges = self._ranges, scan.ranges
        if len(ranges) != len(new_ranges):
            ranges = self._ranges = np.empty(len(new_ranges), np.float32)
        ranges[...] = new_ranges
        self.changed_fraction = fraction = _compare_scans(ranges, self._reference, float(scan.angle_increment))
        is_changed = fraction > _MAX_CHANGED_FRACTION and abs(scan.angle_min - self._angle_min) < _MAX_TURN
        is_outlier = is_changed and not self._was_changed
        self._was_changed = is_changed
        if not is_outlier:
            self._ranges, self._reference, self._angle_min = self._reference, ranges, scan.angle_min
        return is_outlier


@kernel
def _compare_scans(ranges: Floats, reference: Floats, increment: float) -> float:
    """Return the fraction of changed ranges at the first rotation that explains the scan, or else at the best one."""
    lowest = 1.0
    shift = 0
    while lowest > _MAX_CHANGED_FRACTION and abs(shift) <= len(ranges) // 3 and not abs(shift * increment) > _MAX_TURN:
        new, old = ranges[max(shift, 0) :], reference[max(-shift, 0) :]
        valid_count = changed_count = 0
        ratio = np.float32(_MAX_RANGE_RATIO)
        for i in range(min(len(new), len(old))):
            is_valid = (new[i] > 0) & (new[i] < inf) & (old[i] > 0) & (old[i] < inf)
            valid_count += is_valid
            changed_count += is_valid & ((new[i] > ratio * old[i]) | (old[i] > ratio * new[i]))
        lowest = min(lowest, changed_count / max(valid_count, len(new) / 4, 1.0))
        shift = -shift if shift > 0 else 1 + len(ranges) // 360 - shift
    return lowest
