"""The drives on which predictions are made: from each cell of the report towards several distant goals."""

from math import hypot, pi
from typing import NamedTuple

import numpy as np
from scipy.sparse.csgraph import dijkstra

from probloc_ros.arrays import Floats, Ints
from probloc_ros.jit import kernel
from probloc_ros.map_check.floor import Floor

ROUTE_COUNT = 4  # from each cell
MAX_DRIVE_DISTANCE = 100  # m
BLOCKS_PER_CELL = 2  # along a side


class Routes(NamedTuple):
    """Route `ROUTE_COUNT * cell + k` starts at the cell's sample and leads to goal k, then to the following goals."""

    cell_indices: Ints  # (rows, columns); -1 where there is no floor
    cell_samples: Ints  # (cells,): the sample that represents each cell
    samples: Ints  # (routes, MAX_DRIVE_DISTANCE): the sample reached after each whole metre
    headings: Floats  # (routes,), rad, at the start: the surface axis nearest to the direction of travel
    quadrants: Ints  # (routes,): quarter turns from the sample's axis to that heading


def plan_routes(floor: Floor, axes: Floats) -> Routes:
    """Plan shortest paths that keep clear of walls. `axes` is the dominant surface orientation at each sample."""
    cell_indices, cell_samples = _select_cell_samples(floor)
    samples = _trace_routes(floor.positions, _find_successors(floor), cell_samples)
    dx, dy = (floor.positions[samples[:, 2]] - floor.positions[samples[:, 0]]).T
    quadrants = np.rint((np.arctan2(dy, dx) - axes[samples[:, 0]]) / (pi / 2)).astype(np.int32) % 4
    return Routes(cell_indices, cell_samples, samples, axes[samples[:, 0]] + quadrants * pi / 2, quadrants)


def _select_cell_samples(floor: Floor) -> tuple[Ints, Ints]:
    """Return the index of each cell that has a sample, and each such cell's sample with the most clearance."""
    rows, columns = np.array(np.nonzero(floor.sample_indices >= 0)) // BLOCKS_PER_CELL
    cell_indices = np.full(np.array(floor.sample_indices.shape) // BLOCKS_PER_CELL + 1, -1, np.int32)
    samples = _find_group_maxima(rows * cell_indices.shape[1] + columns, floor.clearances)
    cell_indices[rows[samples], columns[samples]] = np.arange(len(samples))
    return cell_indices, samples


def _find_group_maxima(groups: Ints, values: Floats) -> Ints:
    """Return the index of the maximum of `values` for each distinct value of `groups`, in ascending group order."""
    order = np.lexsort((-values, groups))
    return order[np.unique(groups[order], return_index=True)[1]]


def _find_successors(floor: Floor) -> Ints:
    """Return the next sample (ROUTE_COUNT, samples) towards each goal; negative at the goal.

    The goals of each connected component are chosen by farthest-point sampling.
    """

    def search_from(sources: Ints) -> tuple[Floats, Ints, Ints]:
        return dijkstra(floor.graph, False, sources, return_predecessors=True, min_only=True)  # type: ignore[no-any-return]

    successors = np.empty((ROUTE_COUNT, len(floor.positions)), np.int32)
    goal_costs = search_from(_find_group_maxima(floor.components, floor.clearances))[0]
    for goal in range(ROUTE_COUNT):
        costs, successors[goal], _ = search_from(_find_group_maxima(floor.components, goal_costs))
        goal_costs = np.minimum(goal_costs, costs) if goal else costs
    return successors


@kernel
def _trace_routes(positions: Floats, successors: Ints, starts: Ints) -> Ints:
    routes = np.empty((len(starts) * ROUTE_COUNT, MAX_DRIVE_DISTANCE), np.int32)
    for route in range(len(routes)):
        sample, goal, length = starts[route // ROUTE_COUNT], route % ROUTE_COUNT, 0.0
        for metre in range(MAX_DRIVE_DISTANCE):
            while length < metre:
                successor = successors[goal, sample]
                if successor < 0:  # The goals are distinct, so the next one has a successor here.
                    goal = (goal + 1) % ROUTE_COUNT
                    continue
                dx, dy = positions[successor, 0] - positions[sample, 0], positions[successor, 1] - positions[sample, 1]
                sample, length = successor, length + hypot(dx, dy)
            routes[route, metre] = sample
    return routes
