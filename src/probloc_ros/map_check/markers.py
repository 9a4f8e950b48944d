"""Chooses marker positions greedily, each to shorten the mean drive to a confirmed pose as much as possible."""

from math import tau
from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_matrix
from scipy.spatial import KDTree

from probloc_ros.arrays import Floats, Ints
from probloc_ros.jit import kernel
from probloc_ros.map_check.routes import Routes
from probloc_ros.map_check.scans import ScanTable

_MIN_SAVING = 0.05  # m of mean drive distance; a marker that saves less is not suggested


class MarkerPlan(NamedTuple):
    """The markers, most useful first."""

    cells: list[int]
    mean_distances: list[float]  # m, over all routes, with each marker and those before it
    distances: Floats  # (routes,), m, with all the markers


def plan_markers(
    table: ScanTable, routes: Routes, distances: Floats, max_count: int, marker_range: float
) -> MarkerPlan:
    """Place up to `max_count` markers. One in line of sight and within `marker_range` m gives the robot its pose."""
    cell_positions = table.positions[routes.cell_samples]
    pairs = KDTree(table.positions).sparse_distance_matrix(KDTree(cell_positions), marker_range, output_type="ndarray")
    dx, dy = (cell_positions[pairs["j"]] - table.positions[pairs["i"]]).T
    rays = np.rint(np.arctan2(dy, dx) / tau * len(table.directions)).astype(int) % len(table.directions)
    pairs = pairs[table.ranges[pairs["i"], rays] > pairs["v"]]
    shape = len(table.positions), len(cell_positions)
    visibility = coo_matrix((np.ones(len(pairs), bool), (pairs["i"], pairs["j"])), shape).tocsr()

    def compute_savings(samples: Ints, route_distances: Floats) -> Floats:
        return _compute_savings(samples, route_distances, visibility.indptr, visibility.indices, shape[1])

    plan = MarkerPlan([], [], distances.copy())
    savings = compute_savings(routes.samples, distances)
    for _ in range(max_count):
        cell = int(savings.argmax())
        if savings[cell] < _MIN_SAVING * len(distances):
            break
        is_visible = np.isin(np.arange(shape[0]), pairs["i"][pairs["j"] == cell])[routes.samples]
        detection_distances = np.where(is_visible.any(axis=1), is_visible.argmax(axis=1), np.inf)
        shortened = detection_distances < plan.distances  # Only these routes change any cell's saving.
        savings -= compute_savings(routes.samples[shortened], plan.distances[shortened])
        plan.distances[shortened] = detection_distances[shortened]
        savings += compute_savings(routes.samples[shortened], plan.distances[shortened])
        plan.cells.append(cell)
        plan.mean_distances.append(float(plan.distances.mean()))
    return plan


@kernel
def _compute_savings(routes: Ints, distances: Floats, offsets: Ints, visible_cells: Ints, cell_count: int) -> Floats:
    """Return the metres that a marker in each cell saves, summed over the routes.

    `offsets` and `visible_cells` list the cells that each sample sees, in compressed sparse row form.
    """
    savings, last_route = np.zeros(cell_count), np.full(cell_count, -1)
    for route in range(len(routes)):
        for metre in range(int(distances[route])):
            sample = routes[route, metre]
            for cell in visible_cells[offsets[sample] : offsets[sample + 1]]:
                if last_route[cell] != route:
                    last_route[cell] = route
                    savings[cell] += distances[route] - metre
    return savings
