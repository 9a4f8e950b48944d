"""Searches for perceptual aliases: other poses that see the same scans along a route.

Comparing all pairs of poses would be quadratic in the area. Candidates come from a k-d tree of scan descriptors, and
then from the best aliases of nearby cells, as in PatchMatch (Barnes et al., 2009): a lasting alias is a rigid
transform that fits a whole region, so it has to be found at only one of the region's cells.
"""

import os
from collections.abc import Callable
from itertools import pairwise
from math import pi
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from probloc_ros.arrays import Floats, Ints
from probloc_ros.jit import kernel
from probloc_ros.map_check.alias_kernels import evaluate_candidates
from probloc_ros.map_check.routes import MAX_DRIVE_DISTANCE, ROUTE_COUNT, Routes
from probloc_ros.map_check.scans import ScanTable, get_first_ray
from probloc_ros.parallel import run_parallel_ranges

_SECTOR_COUNT = 12  # dimensions of a descriptor
_NEIGHBOR_COUNT = 32  # candidates from the tree, which the routes of a cell share out
# A query may return neighbours this much farther than the nearest, relative to their distance. A more exact query
# visits more leaves on a larger map, and propagation recovers what this one misses.
_TREE_ERROR = 4.0
_PROPAGATION_STEPS = (1, 8, 4, 2, 1)  # cells to the neighbours whose aliases are tried, for each pass
_PASS_FRACTIONS = (0.6, 0.1, 0.1, 0.1, 0.1)  # of the total time, approximately


class Aliases(NamedTuple):
    """The longest-lasting alias of each route's start, in the frame of the distance field."""

    poses: Floats  # (routes, 3): x, y and the rotation from the start pose; NaN without an alias
    mismatches: Floats  # fraction of the returns that differ at the start
    distances: Floats  # m to drive until a scan contradicts the alias; 0 without one


def find_aliases(table: ScanTable, routes: Routes, tolerance: float, progress: Callable[[float], None]) -> Aliases:
    """Find poses whose scans differ by at most the fraction `tolerance`. Increments to `progress` sum to 1."""
    route_count = len(routes.samples)
    starts = routes.samples[:, 0]
    descriptors = _compute_descriptors(table)
    tree = KDTree(descriptors.reshape(-1, _SECTOR_COUNT), balanced_tree=False)
    best = np.tile([np.nan, np.nan, np.nan, 1.0, 0.0], (route_count, 1))
    thread_count = os.cpu_count() or 1

    def query_tree(indices: Ints) -> Floats:
        keys, inverse = np.unique(4 * starts[indices] + routes.quadrants[indices], return_inverse=True)
        matches = tree.query(tree.data[keys], _NEIGHBOR_COUNT, eps=_TREE_ERROR, workers=thread_count)[1][inverse]
        ranks = np.arange(0, _NEIGHBOR_COUNT, ROUTE_COUNT) + indices[:, None] % ROUTE_COUNT
        samples, quadrants = np.divmod(np.take_along_axis(matches, ranks, axis=1), 4)
        rotations = table.axes[samples] + quadrants * pi / 2 - routes.headings[indices, None]
        return np.dstack([table.positions[samples], rotations])

    cell_coordinates = np.argwhere(routes.cell_indices >= 0)
    padding = max(_PROPAGATION_STEPS)
    padded_cells = np.pad(routes.cell_indices, padding, constant_values=-1)

    def copy_from_neighbors(indices: Ints, step: int) -> Floats:
        cells, goals = np.divmod(indices[:, None], ROUTE_COUNT)
        rows, columns = (cell_coordinates[cells] + padding + step * np.array([[0, 1], [0, -1], [1, 0], [-1, 0]])).T
        neighbors = padded_cells[rows, columns].T
        same_cell = ROUTE_COUNT * cells + np.arange(ROUTE_COUNT)
        sources = np.hstack([np.where(neighbors >= 0, ROUTE_COUNT * neighbors + goals, indices[:, None]), same_cell])
        return transfer_aliases(
            best[sources, :3], table.positions[starts[indices, None]] - table.positions[starts[sources]]
        )

    def evaluate_row(first: int, last: int, candidates: Floats) -> None:
        row = np.s_[first:last]
        arguments = (
            table,
            routes.samples[row],
            routes.headings[row],
            np.ascontiguousarray(candidates),
            tolerance,
            best[row],
        )
        run_parallel_ranges(evaluate_candidates, arguments, last - first, 2e4 * (last - first), thread_count)

    # Each row of cells starts from the aliases of the row before it. Those are usually the longest-lasting already,
    # so that one scan rejects most of the tree's candidates, and few are followed along the route.
    row_starts = ROUTE_COUNT * np.unique(cell_coordinates[:, 0], return_index=True)[1]
    for pass_index, step in enumerate(_PROPAGATION_STEPS):
        for first, last in pairwise([*row_starts.tolist(), route_count]):
            indices = np.arange(first, last)
            candidates = copy_from_neighbors(indices, step)
            candidates[best[first:last, 4] == MAX_DRIVE_DISTANCE] = np.nan  # No other alias can last longer.
            evaluate_row(first, last, candidates)
            if pass_index == 0:
                evaluate_row(first, last, query_tree(indices))
            progress(len(indices) / route_count * _PASS_FRACTIONS[pass_index])
    return Aliases(best[:, :3], best[:, 3], best[:, 4])


def transfer_aliases(aliases: Floats, offsets: Floats) -> Floats:
    """Return the aliases (..., 3) that the same rigid transforms give for positions `offsets` (..., 2) away."""
    rotated = (offsets[..., 0] + 1j * offsets[..., 1]) * np.exp(1j * aliases[..., 2])
    transferred: Floats = aliases + np.stack([rotated.real, rotated.imag, np.zeros(rotated.shape)], axis=-1)
    return transferred


@kernel
def _compute_descriptors(table: ScanTable) -> Floats:
    """Return the mean inverse square root of the range by sector (samples, 4, sectors), facing along each axis."""
    descriptors = np.zeros((len(table.ranges), 4, _SECTOR_COUNT))
    for sample in range(len(table.ranges)):
        for quadrant in range(4):
            first_ray = get_first_ray(table, table.axes[sample] + quadrant * pi / 2)
            for i in range(table.view_ray_count):
                distance = table.ranges[sample, (first_ray + i) % len(table.directions)]
                descriptors[sample, quadrant, i * _SECTOR_COUNT // table.view_ray_count] += 1 / np.sqrt(1 + distance)
    return descriptors
