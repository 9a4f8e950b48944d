"""Estimates the range from which a lidar's readings mean "no return", for drivers that report a number for that.

Such readings pile up at the far end of a scan: at `range_max` plus noise, or at a limit that the message does not
state. They form an arc that moves with the robot, so they must not be matched as a surface.
"""

from math import dist, inf

import numpy as np

from probloc_ros.arrays import Floats
from probloc_ros.geometry.pose import Pose
from probloc_ros.jit import kernel
from probloc_ros.models.scan import Scan

_MIN_BAND, _BAND_FRACTION = 0.3, 0.03  # m, and fraction of the range; the band of the farthest readings
_MAX_OVERSHOOT = 1.2  # times `range_max`; a larger reading is an error code
_MIN_RAY_COUNT = 12  # in the band
_MIN_DENSITY_RATIO = 3.0  # of the band to the next nearer band
_MIN_OVERSHOOT_FRACTION = 0.25  # of the band at or beyond `range_max`; symmetric noise gives half
_MIN_ARC = 1.0  # rad that an unstated limit must cover
_MAX_SPREAD_RATIO = 2.5  # of the band's central two thirds to the mean difference of adjacent rays; noise gives 1.7
_MIN_TRAVEL = 0.5  # m after which a round wall would no longer be centred on the lidar
_MIN_LIMIT = 2.0  # m; a nearer arc is a cover or the robot, not the end of the range
_MARGIN_SIGMAS = 5.0
_MIN_SIGMA = 0.001  # m


class RangeLimitEstimator:
    """The estimator for one lidar. Readings from `limit` on are no return."""

    def __init__(self) -> None:
        self.limit = inf
        self._max_reading = inf  # A longer reading disproves `limit`.
        self._candidate: tuple[float, Pose] | None = None  # an unstated limit, and where it was first seen

    def update_limit(self, scan: Scan, odometry: Pose) -> None:
        """Update `limit` from one scan. It suffices to call this for a fraction of the scans."""
        ranges = scan.ranges.astype(np.float32)
        max_valid_range = _MAX_OVERSHOOT * scan.range_max
        farthest, width, band_count, nearer_count = _measure_farthest_band(ranges, max_valid_range)
        if farthest > self._max_reading:
            self.limit = self._max_reading = inf
        if band_count < max(_MIN_RAY_COUNT, _MIN_DENSITY_RATIO * nearer_count):
            return
        band = ranges[(ranges > farthest - width) & (ranges <= farthest)]
        ray_noise = float(np.abs(np.diff(band)).mean())
        band.sort()
        # Only the lower half gives the noise, because some drivers clamp their readings at the limit.
        median = float(band[len(band) // 2])
        sigma = max(median - float(band[len(band) // 6]), _MIN_SIGMA)
        is_stated = band[int((1 - _MIN_OVERSHOOT_FRACTION) * len(band))] >= scan.range_max - _MIN_SIGMA
        # Along a wall the range changes by more than the noise between adjacent rays.
        is_arc = band[5 * len(band) // 6] - band[len(band) // 6] < _MAX_SPREAD_RATIO * ray_noise + _MIN_SIGMA
        is_wide = len(band) * abs(scan.angle_increment) > _MIN_ARC and median > _MIN_LIMIT
        if is_stated or (is_arc and is_wide and self._confirm_arc(median, sigma, odometry)):
            self.limit = median - min(_MARGIN_SIGMAS * sigma, width)
            self._max_reading = median + width

    def _confirm_arc(self, radius: float, sigma: float, odometry: Pose) -> bool:
        """Return whether an arc of the same radius has been seen from another position."""
        if self._candidate is None or abs(self._candidate[0] - radius) > sigma:
            self._candidate = radius, odometry
        return dist(self._candidate[1][:2], odometry[:2]) > _MIN_TRAVEL


@kernel
def _measure_farthest_band(ranges: Floats, max_valid_range: float) -> tuple[float, float, int, int]:
    """Return the longest valid reading, the band's width, and the ray counts of that band and the next nearer one."""
    farthest = 0.0
    valid_count = band_count = nearer_count = 0
    for i in range(len(ranges)):
        if ranges[i] < np.float32(max_valid_range):
            valid_count += 1
            farthest = ranges[i] if ranges[i] > farthest else farthest
    width = _BAND_FRACTION * farthest if _BAND_FRACTION * farthest > _MIN_BAND else _MIN_BAND
    for i in range(len(ranges)):
        band_count += (ranges[i] > np.float32(farthest - width)) & (ranges[i] <= farthest)
        nearer_count += (ranges[i] > np.float32(farthest - 2 * width)) & (ranges[i] <= farthest)
    return farthest if valid_count >= _MIN_RAY_COUNT else 0.0, width, band_count, nearer_count - band_count
