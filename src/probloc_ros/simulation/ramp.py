"""A ramp along the map's x axis. A 2D lidar tilts with the floor below it, so some of its rays end on the floor."""

import numpy as np

from probloc_ros.arrays import Floats
from probloc_ros.geometry.pose import Pose


def cast_to_floor(pose: Pose, rays: Floats, ramp: tuple[float, ...], height: float) -> Floats:
    """Return the ranges to the floor of `rays` (3, n) from a lidar `height` metres above it.

    `ramp` is the x at which the ramp starts, the x at which it ends, and its gradient.
    """
    start, end, gradient = ramp
    x = pose.transform_points(rays[:2])[0]
    direction_x = np.cos(pose.yaw + rays[2])
    ray_gradient = gradient * (start < pose.x < end)
    z = gradient * (min(max(pose.x, start), end) - start) + ray_gradient * (x - pose.x) + height
    ranges = np.full(len(x), np.inf)
    sections = (-np.inf, start, 0.0, 0.0), (start, end, gradient, 0.0), (end, np.inf, 0.0, gradient * (end - start))
    for low, high, section_gradient, section_z in sections:
        with np.errstate(divide="ignore", invalid="ignore"):
            clearance = z - section_z - section_gradient * (x - start)
            distances = clearance / ((section_gradient - ray_gradient) * direction_x)
            hit_x = x + distances * direction_x
        ranges = np.where((distances > 0) & (low <= hit_x) & (hit_x <= high), np.minimum(ranges, distances), ranges)
    return ranges
