"""Tests whether two poses look alike, and for how many metres of a route they continue to.

An alias of a pose is stored as the x and y of the other pose and the rotation between the two.
"""

from math import atan2, cos, hypot, pi, sin

import numpy as np

from probloc_ros.arrays import Floats, Ints
from probloc_ros.geometry.symmetric import add_matrices, add_scaled, invert_matrix, multiply_vector
from probloc_ros.jit import kernel
from probloc_ros.map_check.scans import ScanTable, build_normal_equations, count_outliers, gather_endpoints

# Poses that are closer than both of these are one hypothesis.
MIN_ALIAS_DISTANCE = 1.0  # m
MIN_ALIAS_ROTATION = 0.5  # rad
_COMPARED_RAYS = 45  # at least, out of those in view
_MIN_RETURNS = 10  # Outliers are counted against at least this many returns, so that one post is no landmark.
_STRIDE_PER_METRE = 0.15
_MAX_ITERATIONS = 5
_MIN_STEP = 0.02  # m at a range of 5 m
_MAX_GAIN_PER_ITERATION = 0.2  # Registration stops once this reduction of the mismatch cannot reach the tolerance.
_DAMPING = 0.5, 0.0, 0.0, 0.5, 0.0, 0.5  # Half a ray's information keeps a pose from sliding in a degenerate direction.
# Of two aliases that last equally long, the more similar wins. This cost in mismatch per metre of separation breaks
# ties alike for neighbouring cells, which then form one region.
_COST_PER_METRE = 0.002

Alias = tuple[float, float, float]


@kernel
def is_same_hypothesis(first: Alias, second: Alias) -> bool:
    """Return whether two aliases of one pose are too close to count as different hypotheses."""
    rotation = (first[2] - second[2] + pi) % (2 * pi) - pi
    return hypot(first[0] - second[0], first[1] - second[1]) < MIN_ALIAS_DISTANCE and abs(rotation) < MIN_ALIAS_ROTATION


@kernel
def _compute_tie_cost(alias: Alias, mismatch: float, x: float, y: float) -> float:
    """Return the cost that ranks equally lasting aliases of the position (x, y)."""
    return mismatch + _COST_PER_METRE * hypot(alias[0] - x, alias[1] - y)


@kernel
def _register_scan(
    table: ScanTable, endpoints: Floats, count: int, alias: Alias, tolerance: float, target: float
) -> tuple[Alias, float]:
    """Refine `alias` by damped Gauss-Newton until its outlier fraction is at most `target`. Return both."""
    mismatch = 1.0
    for remaining in range(_MAX_ITERATIONS - 1, -1, -1):
        information, gradient, outlier_count = build_normal_equations(table, endpoints, count, *alias)
        mismatch = outlier_count / max(count, _MIN_RETURNS)
        if mismatch <= target or mismatch > tolerance + remaining * _MAX_GAIN_PER_ITERATION or remaining == 0:
            break
        step = multiply_vector(invert_matrix(add_matrices(information, _DAMPING))[0], gradient)
        if abs(step[0]) + abs(step[1]) + 5 * abs(step[2]) < _MIN_STEP:
            break
        alias = add_scaled(alias, step, -1.0)
    return alias, mismatch


@kernel
def _compare_poses(
    table: ScanTable, sample: int, heading: float, alias: Alias, tolerance: float, target: float, endpoints: Floats
) -> tuple[Alias, float]:
    """Return the refined `alias`, and the fraction of returns that differ between the two poses.

    Each pose's scan is tested at the other pose, because a surface that only one of them sees also tells them apart.
    """
    stride = table.view_ray_count // _COMPARED_RAYS
    count = gather_endpoints(table, sample, heading, stride, endpoints)
    alias, mismatch = _register_scan(table, endpoints, count, alias, tolerance, target)
    x, y, rotation = alias
    own_x, own_y = table.positions[sample, 0], table.positions[sample, 1]
    row, column = int(y / table.spacing), int(x / table.spacing)
    is_on_map = 0 <= row < table.sample_indices.shape[0] and 0 <= column < table.sample_indices.shape[1]
    other = table.sample_indices[row, column] if is_on_map else -1
    if mismatch > tolerance or other < 0 or is_same_hypothesis(alias, (own_x, own_y, 0.0)):
        return alias, 1.0
    dx, dy, c, s = table.positions[other, 0] - x, table.positions[other, 1] - y, cos(rotation), sin(rotation)
    count = gather_endpoints(table, other, heading + rotation, stride, endpoints)
    outlier_count = count_outliers(table, endpoints, count, own_x + c * dx + s * dy, own_y - s * dx + c * dy, -rotation)
    return alias, max(mismatch, outlier_count / max(count, _MIN_RETURNS))


@kernel
def _advance_alias(
    table: ScanTable, route: Ints, alias: Alias, start: int, end: int, tolerance: float, endpoints: Floats
) -> tuple[Alias, float]:
    """Move `alias` from metre `start` of `route` to metre `end`. Return it and its mismatch there."""
    positions = table.positions
    x, y = positions[route[end], 0], positions[route[end], 1]
    dx, dy = x - positions[route[start], 0], y - positions[route[start], 1]
    c, s = cos(alias[2]), sin(alias[2])
    alias = alias[0] + c * dx - s * dy, alias[1] + s * dx + c * dy, alias[2]
    heading = atan2(y - positions[route[end - 1], 1], x - positions[route[end - 1], 0])
    return _compare_poses(table, route[end], heading, alias, tolerance, tolerance / 2, endpoints)


@kernel
def _follow_route(table: ScanTable, route: Ints, alias: Alias, tolerance: float, endpoints: Floats) -> int:
    """Return the first metre of `route` at which a scan contradicts `alias`, or the route's length.

    The stride grows with the distance that the alias has lasted, so that long routes cost little more than short ones.
    """
    metre, first_failure = 0, len(route)
    while metre + 1 < first_failure:
        stride = 1 + int(_STRIDE_PER_METRE * metre)
        is_bisecting = first_failure < len(route)
        target = metre + min(stride, (first_failure - metre) // 2 if is_bisecting else len(route) - 1 - metre)
        advanced, mismatch = _advance_alias(table, route, alias, metre, target, tolerance, endpoints)
        if mismatch > tolerance:
            first_failure = target
        else:
            metre, alias = target, advanced
    return first_failure


@kernel
def evaluate_candidates(
    table: ScanTable,
    routes: Ints,
    headings: Floats,
    candidates: Floats,
    tolerance: float,
    best: Floats,
    first: int,
    last: int,
) -> None:
    """Update rows `first` to `last` of `best` with the longest-lasting of each route's `candidates` (routes, k, 3).

    A row of `best` holds the alias, its mismatch at the start, and the metres for which it lasts. NaN is no candidate.
    """
    endpoints = np.empty((table.view_ray_count, 2))
    matches = np.empty((candidates.shape[1], 4))  # a refined alias and its mismatch
    costs = np.empty(candidates.shape[1])
    for i in range(first, last):
        x, y = table.positions[routes[i, 0], 0], table.positions[routes[i, 0], 1]
        current = best[i, 0], best[i, 1], best[i, 2]
        best_cost = _compute_tie_cost(current, best[i, 3], x, y)
        match_count = 0
        for k in range(candidates.shape[1]):
            alias = candidates[i, k, 0], candidates[i, k, 1], candidates[i, k, 2]
            is_useful = not (np.isnan(alias[0]) or is_same_hypothesis(alias, current))
            if best[i, 4] == routes.shape[1]:  # Only a tie can be won.
                is_useful = is_useful and _compute_tie_cost(alias, 0.0, x, y) < best_cost
            for j in range(match_count):
                is_useful = is_useful and not is_same_hypothesis(alias, (matches[j, 0], matches[j, 1], matches[j, 2]))
            if not is_useful:
                continue
            alias, mismatch = _compare_poses(table, routes[i, 0], headings[i], alias, tolerance, 0.0, endpoints)
            if mismatch <= tolerance:
                matches[match_count, 0], matches[match_count, 1], matches[match_count, 2] = alias
                matches[match_count, 3], costs[match_count] = mismatch, _compute_tie_cost(alias, mismatch, x, y)
                match_count += 1
        for _ in range(match_count):  # In order of cost, so that a later match is followed only if it lasts longer.
            k = int(costs[:match_count].argmin())
            alias, cost = (matches[k, 0], matches[k, 1], matches[k, 2]), costs[k]
            costs[k] = np.inf
            required = int(best[i, 4]) + (0 if cost < best_cost else 1)
            if required > routes.shape[1]:
                break
            # Most candidates fail where the best one did, so test that point before the whole route.
            if (
                required > 1
                and _advance_alias(table, routes[i], alias, 0, required - 1, tolerance, endpoints)[1] > tolerance
            ):
                continue
            distance = _follow_route(table, routes[i], alias, tolerance, endpoints)
            if distance >= required:
                best[i, 0], best[i, 1], best[i, 2] = alias
                best[i, 3], best[i, 4], best_cost = matches[k, 3], distance, cost
