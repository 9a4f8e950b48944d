"""The measurement of a 3D lidar or a depth camera."""

from itertools import count
from math import ceil, gcd
from typing import NamedTuple

import numpy as np

from probloc_ros.arrays import Floats

MAX_USED_POINTS = 18_000  # More do not improve a planar pose.
STRIDE_PARTS = 16  # A stride is a fixed-point number with this denominator.


class Cloud(NamedTuple):
    """`points` is (3, n), in the sensor's frame. A point that is zero or not finite is invalid.

    `times` has each point's seconds after the stamp. Without it, the cloud is instantaneous.
    """

    stamp: float
    points: Floats
    times: Floats | None = None
    frame: str = "lidar"

    def get_time_span(self) -> tuple[float, float]:
        """Return the seconds from the stamp to the earliest point and to the latest."""
        if self.times is None or not len(self.times):
            return 0.0, 0.0
        return float(self.times.min()), float(self.times.max())

    def thinned(self) -> "Cloud":
        """Return an even subsample of at most `MAX_USED_POINTS` points, as contiguous float32."""
        point_count = self.points.shape[1]
        indices = (
            np.s_[:]
            if point_count <= MAX_USED_POINTS
            else np.arange(0, point_count * STRIDE_PARTS, compute_stride(point_count)) // STRIDE_PARTS
        )
        points = np.ascontiguousarray(self.points[:, indices], np.float32)
        times = None if self.times is None else np.ascontiguousarray(self.times[indices], np.float32)
        return Cloud(self.stamp, points, times, self.frame)


def compute_stride(point_count: int) -> int:
    """Return the subsampling stride, in units of 1 / `STRIDE_PARTS` points.

    It is coprime with the usual ring counts, so every ring is sampled, in row-major and in column-major order.
    """
    if point_count <= MAX_USED_POINTS:
        return STRIDE_PARTS
    return next(step for step in count(ceil(point_count * STRIDE_PARTS / MAX_USED_POINTS)) if gcd(step, 2 * 3 * 5) == 1)
