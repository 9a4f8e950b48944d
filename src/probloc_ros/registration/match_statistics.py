"""How a scan matches the map from a pose. Obstacles only shorten beams; a wrong pose also sends them through walls."""

from math import atan2, hypot, log

import numpy as np
from numpy import float32 as f32

from probloc_ros.arrays import Bools, Floats, Ints
from probloc_ros.geometry.se2 import compose, compute_cos_sin
from probloc_ros.geometry.symmetric import Vector
from probloc_ros.jit import kernel, outlined_kernel
from probloc_ros.maps.surface import SOLID, UNKNOWN, Kinds, Lines, unpack_line
from probloc_ros.registration.field_scoring import (
    allocate_residuals,
    compute_cauchy_weight,
    compute_inlier_probability,
    compute_residuals,
    locate_cell,
    transform_to_grid,
)

Ray = tuple[f32, f32, f32, f32]
# A beam ends on a wall; in free space; beyond a wall; on a wall behind another wall; or in unknown space.
INLIER, SHORT, PENETRATION, OCCLUDED_INLIER, UNMAPPED = range(5)
_CHANCE_OFFSET = 0.7  # m
_MAX_RAY_COUNT = 24  # outliers that are ray-cast; they represent the others
_THIN_WALL = f32(0.12)  # m; an inner wall
_MAX_TANGENTIAL_SINE = 0.15  # between an endpoint's displacement and its surface
_PENETRATION_DEPTH = 0.25  # m that a beam must extend behind a wall


@outlined_kernel
def compute_match_statistics(
    lines: Lines, frame: Floats, points: Floats, model: Vector, tolerance: float, pose: Vector
) -> tuple[float, float, float, float]:
    """Return the fields of `MatchStatistics`."""
    count = points.shape[1]
    cells, residuals = allocate_residuals(points)
    inverse_width = f32(1 / (model[0] * frame[3]))
    peak = f32(model[1])
    near = f32(tolerance * frame[3])
    distances = residuals[0]
    compute_residuals(lines, frame, points, pose, cells, residuals)
    inlier_sum = squares = wall_count = f32(0)
    for i in range(count):
        t = compute_cauchy_weight(distances[i], inverse_width)
        probability = compute_inlier_probability(t, peak)
        inlier_sum = inlier_sum + probability
        squares = squares + probability * t * distances[i] * distances[i]
        wall_count += f32(1) if abs(distances[i]) < near else f32(0)
    penetration_count = 0
    if wall_count < count and tolerance < np.inf:
        base = transform_to_grid(frame, pose)
        stride = (count - int(wall_count)) // _MAX_RAY_COUNT + 1
        rays = np.empty((5, count), f32)
        misses = ray_count = 0
        for i in range(count):
            misses += abs(distances[i]) >= near
            if misses == stride:
                misses = 0
                _set_ray(rays, ray_count, _transform_ray(base, points, i), f32(near + _PENETRATION_DEPTH * frame[3]))
                ray_count += 1
        for has_crossed in _march_rays(lines, rays, ray_count):
            penetration_count += stride * has_crossed
    total = float(max(count, 1))
    variance = 1.2 * squares / (inlier_sum + 1e-6) / frame[3] ** 2
    return np.float64(wall_count) / total, penetration_count / total, np.float64(inlier_sum) / total, variance


@kernel
def score_back_faces(
    lines: Lines, frame: Floats, points: Floats, model: Vector, pose: Vector, residuals: Floats
) -> tuple[float, Vector]:
    """Return the log likelihood from beams on the far face of a thin wall, and the pose that matches the near face.

    `residuals` is the output of `compute_residuals` for `pose`.
    """
    inverse_width = f32(1 / (model[0] * frame[3]))
    peak = f32(model[1])
    base = transform_to_grid(frame, pose)
    flat = lines.ravel()
    total = 0.0
    shift_x = shift_y = 0.0
    for i in range(points.shape[1]):
        u, v, du, dv = _transform_ray(base, points, i)
        distance, nx, ny = residuals[0, i], residuals[1, i], residuals[2, i]
        back = distance + (_THIN_WALL if nx * du + ny * dv > 0 else -_THIN_WALL) * f32(frame[3])
        cell, offset_x, offset_y = locate_cell(u + du - back * nx, v + dv - back * ny, lines.shape[0], lines.shape[1])
        mx, my, other = unpack_line(flat[cell])
        if abs(other + mx * offset_x + my * offset_y) < 0.5 * _THIN_WALL * frame[3] and abs(mx * nx + my * ny) > 0.9:
            gain = log(1 + peak * compute_cauchy_weight(distance, inverse_width) ** 3)
            total += gain
            shift_x, shift_y = shift_x - gain * back * nx, shift_y - gain * back * ny
    scale = float(_THIN_WALL) / (hypot(shift_x, shift_y) + 1e-9)
    x, y, _ = compose((pose[0], pose[1], frame[2]), (scale * shift_x, scale * shift_y, 0.0))
    return model[2] * total, (x, y, pose[2])


@kernel
def score_tangential_gain(
    frame: Floats, points: Floats, model: Vector, old: tuple[Vector, Floats], new: tuple[Vector, Floats]
) -> float:
    """Return the log likelihood that `new` gains over `old` on beams that only slide along their walls.

    That gain comes from the map's roughness and is no evidence of motion. Each is a pose with its residuals.
    """
    inverse_width = f32(1 / (model[0] * frame[3]))
    peak = f32(model[1])
    u0, v0, c0, s0 = transform_to_grid(frame, old[0])
    u1, v1, c1, s1 = transform_to_grid(frame, new[0])
    before = old[1]
    after = new[1]
    ratio = 1.0
    total = 0.0
    for i in range(points.shape[1]):
        du = u1 - u0 + (c1 - c0) * points[0, i] - (s1 - s0) * points[1, i]
        dv = v1 - v0 + (s1 - s0) * points[0, i] + (c1 - c0) * points[1, i]
        is_nearer = abs(after[0, i]) < abs(before[0, i])
        nx, ny = (after[1, i], after[2, i]) if is_nearer else (before[1, i], before[2, i])
        if (nx * du + ny * dv) ** 2 < f32(_MAX_TANGENTIAL_SINE**2) * (du * du + dv * dv):
            s, t = compute_cauchy_weight(before[0, i], inverse_width), compute_cauchy_weight(after[0, i], inverse_width)
            ratio *= np.float64((f32(1) + peak * t * t * t) / (f32(1) + peak * s * s * s))
        if i % 64 == 63:
            total += log(ratio)
            ratio = 1.0
    return model[2] * (total + log(ratio))


@kernel
def classify_beams(
    lines: Lines,
    kinds: Kinds,
    frame: Floats,
    points: Floats,
    limits: tuple[float, float],
    pose: Vector,
    classes: Ints,
    distances: Floats,
) -> float:
    """Fill in each beam's class and its distance in m from the nearest surface. Return the chance inlier ratio.

    `limits` is the inliers' tolerance in m, and the cells by which an endpoint inside a wall is nearer to the surface.
    That ratio is the fraction of beams that stay on a wall when the pose shifts along the dominant wall direction.
    """
    count, (rows, columns), flat_kinds = points.shape[1], kinds.shape, kinds.ravel()
    near, wall_depth, resolution = f32(limits[0] * frame[3]), f32(limits[1]), f32(1 / frame[3])
    margin = f32(_PENETRATION_DEPTH * frame[3])
    cells, residuals = allocate_residuals(points)
    rays = np.empty((5, count), f32)
    base = transform_to_grid(frame, pose)
    compute_residuals(lines, frame, points, pose, cells, residuals)
    for i in range(count):
        _set_ray(rays, i, _transform_ray(base, points, i), f32(0))
    cos_twice = sin_twice = f32(0)
    for i in range(count):
        c, s, length, nx, ny = rays[2, i], rays[3, i], rays[4, i], residuals[1, i], residuals[2, i]
        u, v = rays[0, i] + length * c, rays[1, i] + length * s
        depth = wall_depth * f32(flat_kinds[locate_cell(u, v, rows, columns)[0]] >= SOLID)
        distance = max(abs(residuals[0, i]) - depth, f32(0))
        distances[i], sine = distance * resolution, f32(1)
        if distance < near:  # An inlier at a grazing angle runs beside its wall without crossing it.
            classes[i], sine = INLIER, abs(nx * c + ny * s)
            cos_twice, sin_twice = cos_twice + ny * ny - nx * nx, sin_twice - f32(2) * nx * ny
        else:
            is_unknown = flat_kinds[locate_cell(u + near * c, v + near * s, rows, columns)[0]] == UNKNOWN
            classes[i] = UNMAPPED if is_unknown else SHORT
        rays[4, i] = length - (near + depth) / (sine + f32(1e-3)) - margin
    has_crossed = _march_rays(lines, rays, count)
    for i in range(count):
        if has_crossed[i]:
            classes[i] = OCCLUDED_INLIER if classes[i] == INLIER else PENETRATION
    x, y = compute_cos_sin(frame[2] + 0.5 * atan2(sin_twice, cos_twice))
    chance_count = 0
    for offset in (-_CHANCE_OFFSET, _CHANCE_OFFSET):
        compute_residuals(lines, frame, points, (pose[0] + offset * x, pose[1] + offset * y, pose[2]), cells, residuals)
        for i in range(count):
            chance_count += abs(residuals[0, i]) < near
    return chance_count / (2 * max(count, 1))


@kernel
def _transform_ray(base: Ray, points: Floats, i: int) -> Ray:
    """Return the start and extent of beam `i` in cells. `base` is from `transform_to_grid`."""
    u, v, c, s = base
    x, y, dx, dy = points[2, i], points[3, i], points[0, i] - points[2, i], points[1, i] - points[3, i]
    return u + c * x - s * y, v + s * x + c * y, c * dx - s * dy, s * dx + c * dy


@kernel
def _set_ray(rays: Floats, k: int, ray: Ray, margin: f32) -> None:
    """Write column `k` for `_march_rays`: the start, the unit direction, and the length minus `margin`."""
    u, v, du, dv = ray
    length = np.sqrt(du * du + dv * dv)
    rays[0, k] = u
    rays[1, k] = v
    rays[2, k] = du / length
    rays[3, k] = dv / length
    rays[4, k] = length - margin


@kernel
def _march_rays(lines: Lines, rays: Floats, count: int) -> Bools:
    """Return which of the first `count` rays hit a surface, by sphere tracing.

    The rays are interleaved, so that their memory loads overlap.
    """
    flat = lines.ravel()
    has_crossed = np.zeros(count, np.bool_)
    traveled = np.zeros(count, f32)
    active = np.empty(count, np.uint32)
    active_count = np.uint32(0)
    for k in range(count):
        active[active_count] = k
        active_count += np.uint32(rays[4, k] > 0)
    while active_count:
        next_count = np.uint32(0)
        for slot in range(active_count):
            i = active[np.uint32(slot)]
            cell, x, y = locate_cell(
                rays[0, i] + traveled[i] * rays[2, i], rays[1, i] + traveled[i] * rays[3, i], *lines.shape
            )
            nx, ny, distance = unpack_line(flat[cell])
            clearance = abs(distance + nx * x + ny * y)
            has_crossed[i] = clearance < f32(0.55)
            traveled[i] += clearance if clearance > f32(1) else f32(1)
            active[next_count] = i
            next_count += np.uint32((clearance >= f32(0.55)) & (traveled[i] < rays[4, i]))
        active_count = next_count
    return has_crossed
