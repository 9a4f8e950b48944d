"""2D ray casting against simulated obstacles. Rays have shape (3, n): x, y and angle in the base frame."""

from math import pi, sqrt

import numpy as np

from probloc_ros.arrays import Floats
from probloc_ros.geometry.pose import Pose, wrap
from probloc_ros.geometry.segments import Segments
from probloc_ros.jit import kernel
from probloc_ros.simulation.crowd import PERSON_RADIUS
from probloc_ros.simulation.trailer import TRAILER_OUTLINE

_GLASS_MAX_INCIDENCE = 0.07  # rad; glass returns only rays within this angle of its normal.


def cast_to_walls(
    pose: Pose, rays: Floats, opaque: Segments, glass: Segments, trailer: Pose | None, max_range: float
) -> Floats:
    """Return the ranges to the `opaque` segments, to `glass` at near-normal incidence, and to the trailer."""
    base = np.array(pose)[:, None]
    distances: Floats = opaque.cast_rays(base, rays, max_range)[0]
    if len(glass):
        (glass_ranges,), (glass_indices,) = glass.trace_rays(base, rays, max_range)
        x1, y1, x2, y2 = glass.ends[glass_indices].T
        is_reflected = abs(np.cos(base[2] + rays[2] - np.arctan2(y2 - y1, x2 - x1))) < _GLASS_MAX_INCIDENCE
        distances = np.minimum(distances, np.where(is_reflected, glass_ranges, np.inf))
    if trailer:
        distances = np.minimum(distances, TRAILER_OUTLINE.cast_rays(np.array(trailer.between(pose))[:, None], rays)[0])
    return distances


def cast_to_people(pose: Pose, rays: Floats, people: Floats) -> Floats:
    """Return the ranges to the nearest of `people` (2, m), modelled as discs."""
    distances = np.full(rays.shape[1], np.inf)
    if people.size:
        _clip_rays_to_discs(distances, rays, pose.inverse().transform_points(people), PERSON_RADIUS)
    return distances


def cast_to_cover(angles: Floats, opening_angle: float, open_fraction: float) -> Floats:
    """Return the ranges to a cover around the sensor with `open_fraction` of a turn open at `opening_angle`."""
    offsets = wrap(angles - opening_angle)
    return np.where(abs(offsets) < open_fraction * pi, np.inf, 0.25 + 0.05 * np.sin(3 * offsets))


@kernel
def _clip_rays_to_discs(ranges: Floats, rays: Floats, centres: Floats, radius: float) -> None:
    """Shorten `ranges` in place where a ray intersects a disc."""
    for i in range(len(ranges)):
        c, s = np.cos(rays[2, i]), np.sin(rays[2, i])
        for j in range(centres.shape[1]):
            x, y = centres[0, j] - rays[0, i], centres[1, j] - rays[1, i]
            along, across = c * x + s * y, c * y - s * x
            if along > 0 and abs(across) < radius:
                ranges[i] = min(ranges[i], along - sqrt(radius**2 - across**2))
