"""Kernels that select one vertical surface for each ray of a point cloud that is projected to a scan.

Most rays take the farthest surface, which is usually a wall. Because the map may have been made at any height, the
others take the nearest. A surface that is very close, or close and seen over, may be a person and is used only if it is
static.
"""

from math import atan2, hypot, pi, tau

import numpy as np

from probloc_ros.arrays import Bools, Floats
from probloc_ros.geometry.se2 import compute_cos_sin
from probloc_ros.jit import kernel

RAYS = 720
_FLOAT32 = np.float32
_SURFACE_DEPTH, _SURFACE_DEPTH_PER_METRE = 0.1, 0.03  # m; range tolerance of one surface along a ray
_NEAR_SURFACE_STRIDE = 3  # rays
_MAX_DYNAMIC_RANGE = 3.0  # m; beyond this, people occlude few rays.
_FULL_OCCLUSION_RANGE = 1.0  # m; within this, a person may occlude the whole view.
_SEE_OVER_MARGIN = 0.4  # m; a point this far behind a surface shows that the sensor sees over it.
_STATIC_TOLERANCE = 0.05  # m; apparent motion allowed for a static surface
_NEIGHBOUR_RAY_COUNT = 2  # rays on each side that count as the same bearing


@kernel
def find_surfaces(polar_points: Floats) -> tuple[Floats, float]:
    """Return the ranges (2, RAYS) of each ray's nearest and farthest surface or NaN, and the first ray's angle.

    `polar_points` (2, n) holds ranges in m and bearings in turns. A surface's range is the mean over its points,
    because the maximum would be biased long.
    """
    ranges = polar_points[0]
    bearings = polar_points[1]
    ray_indices = np.empty(len(ranges), np.uint32)
    offset_sum = _FLOAT32(0)
    for i in range(len(ranges)):
        ray_indices[i] = np.int32(bearings[i] * _FLOAT32(RAYS))
        offset_sum += bearings[i] * _FLOAT32(RAYS) - _FLOAT32(ray_indices[i])
    surfaces = np.zeros((2, RAYS), np.float32)
    for ray in range(RAYS):
        surfaces[0, ray] = np.inf
    for i in range(len(ranges)):
        surfaces[0, ray_indices[i]] = min(surfaces[0, ray_indices[i]], ranges[i])
        surfaces[1, ray_indices[i]] = max(surfaces[1, ray_indices[i]], ranges[i])
    for _ in range(2):
        sums = np.zeros((RAYS, 2, 2), np.float32)
        for i in range(len(ranges)):
            for layer in range(2):
                is_on_surface = _FLOAT32(
                    abs(ranges[i] - surfaces[layer, ray_indices[i]])
                    < _FLOAT32(_SURFACE_DEPTH) + _FLOAT32(_SURFACE_DEPTH_PER_METRE) * ranges[i]
                )
                sums[ray_indices[i], layer, 0] += is_on_surface * ranges[i]
                sums[ray_indices[i], layer, 1] += is_on_surface
        for ray in range(RAYS):
            for layer in range(2):
                surfaces[layer, ray] = sums[ray, layer, 0] / sums[ray, layer, 1]
    return surfaces, -pi + tau / RAYS * float(offset_sum) / max(len(ranges), 1)


@kernel
def compute_max_ranges(polar_points: Floats) -> Floats:
    """Return the range of each ray's farthest point."""
    max_ranges = np.zeros(RAYS, np.float32)
    for i in range(polar_points.shape[1]):
        ray = np.uint32(polar_points[1, i] * _FLOAT32(RAYS))
        max_ranges[ray] = max(max_ranges[ray], polar_points[0, i])
    return max_ranges


@kernel
def select_ranges(
    surfaces: Floats,
    max_ranges: Floats,
    previous_surfaces: Floats,
    relative_poses: Floats,
    static_check_fraction: float,
) -> tuple[Floats, Bools]:
    """Return each ray's range, and whether a nearer surface lies in front of it.

    `previous_surfaces` holds the nearest surfaces of a few previous clouds, and `relative_poses` the current sensor
    pose in the frame of each. Only `static_check_fraction` of the rays may take a surface for being static.
    """
    ranges = np.empty(RAYS, np.float32)
    is_occluded = np.empty(RAYS, np.bool_)
    distant_ray_count = 0
    for ray in range(RAYS):
        distant_ray_count += max_ranges[ray] > _FULL_OCCLUSION_RANGE + _SEE_OVER_MARGIN
    # Next to a wall there are no other returns.
    min_trusted_range = _FULL_OCCLUSION_RANGE if distant_ray_count > 0 else 0.0
    for ray in range(RAYS):
        max_neighbour_range = _FLOAT32(0)
        min_neighbour_range = _FLOAT32(np.inf)
        for neighbour in range(ray - _NEIGHBOUR_RAY_COUNT, ray + _NEIGHBOUR_RAY_COUNT + 1):
            max_neighbour_range = max(max_neighbour_range, max_ranges[neighbour % RAYS])
            min_neighbour_range = (
                surfaces[0, neighbour % RAYS]
                if surfaces[0, neighbour % RAYS] < min_neighbour_range
                else min_neighbour_range
            )
        ranges[ray] = np.nan
        for layer in range(0 if ray % _NEAR_SURFACE_STRIDE == 0 else 1, 2):
            surface_range = surfaces[layer, ray]
            is_seen_over = surface_range < min(_MAX_DYNAMIC_RANGE, max_neighbour_range - _SEE_OVER_MARGIN)
            is_trusted = not (is_seen_over or surface_range < min_trusted_range)
            if is_trusted or (
                ray < static_check_fraction * RAYS
                and _is_static(ray, surface_range, previous_surfaces, relative_poses, not is_seen_over)
            ):
                ranges[ray] = surface_range
                break
        is_occluded[ray] = min_neighbour_range < ranges[ray] - 2 * (
            _SURFACE_DEPTH + _SURFACE_DEPTH_PER_METRE * ranges[ray]
        )
    return ranges, is_occluded


@kernel
def drop_far_ranges(ranges: Floats, max_range: float) -> None:
    """Set the `ranges` beyond `max_range` to NaN, unless they are at least half of all.

    At the sensor's range limit only points with negative noise return, which biases a wall's range short.
    """
    far_count = near_count = 0
    for surface_range in ranges:
        far_count += surface_range > max_range
        near_count += surface_range <= max_range
    for ray in range(RAYS if far_count < near_count else 0):
        if ranges[ray] > max_range:
            ranges[ray] = np.nan


@kernel
def _is_static(
    ray: int, surface_range: float, previous_surfaces: Floats, relative_poses: Floats, may_be_new: bool
) -> bool:
    """Return whether each previous cloud had a surface at this position.

    If `may_be_new`, no return at that bearing also passes, because a camera may just have turned towards a wall.
    """
    for k in range(len(relative_poses)):
        c, s = compute_cos_sin(tau * (ray + 0.5) / RAYS - pi + relative_poses[k, 2])
        x, y = relative_poses[k, 0] + surface_range * c, relative_poses[k, 1] + surface_range * s
        previous_ray = int((atan2(y, x) + pi) * RAYS / tau)
        distance = hypot(x, y)
        was_occupied = False
        was_empty = may_be_new
        for neighbour in range(previous_ray - _NEIGHBOUR_RAY_COUNT, previous_ray + _NEIGHBOUR_RAY_COUNT + 1):
            was_occupied |= abs(previous_surfaces[k, neighbour % RAYS] - distance) < _STATIC_TOLERANCE
            was_empty &= np.isnan(previous_surfaces[k, neighbour % RAYS])
        if not (was_occupied or was_empty):
            return False
    return True
