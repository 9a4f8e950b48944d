"""Samples the drivable floor of a map as a graph.

Positions are in metres in the frame of the distance field, whose axes are those of the grid.
"""

from math import hypot
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import coo_matrix
from scipy.sparse.csgraph import connected_components

from probloc_ros.arrays import Floats, Ints
from probloc_ros.errors import InputError
from probloc_ros.jit import kernel
from probloc_ros.maps.field import DistanceField
from probloc_ros.maps.surface import OPEN, Kinds, Lines, unpack_line

MAX_FLOOR_AREA = 100_000  # m^2
_SPACING = 0.5  # m between samples
_MIN_CLEARANCE = 0.25  # m from a sample to the nearest surface
_PREFERRED_CLEARANCE = 0.5  # m; within its block, a sample moves off the centre to gain up to this clearance
_MIN_EDGE_CLEARANCE = 0.18  # m
_MIN_COMPONENT_AREA = 4.0  # m^2; smaller patches of free cells are mapping artefacts or the inside of furniture
_MIN_COMPONENT_SAMPLES = 8  # Routes need distinct goals, and the alias search 32 poses.
_MAX_SEED_DISTANCE = 1.0  # m from --reachable-from to the nearest sample


class Floor(NamedTuple):
    """At most one sample in each square block of the field's cells."""

    spacing: float  # m, the side of a block
    sample_indices: Ints  # (block rows, block columns); -1 for a block without a sample
    positions: Floats  # (n, 2)
    clearances: Floats  # (n,), m, saturating at the field's reach
    graph: Any  # sparse (n, n): the cost of driving between adjacent samples, which is higher near walls
    components: Ints  # (n,), labels from 0 of the graph's connected components


def sample_floor(field: DistanceField, reachable_from: tuple[float, float] | None) -> Floor:
    """Sample the free cells that a robot fits on, or only those connected to the map point `reachable_from`."""
    block_size = max(1, round(_SPACING / field.resolution))
    spacing = block_size * field.resolution
    blocks = np.zeros((*(np.array(field.kinds.shape) // block_size + 1), 3))
    _select_block_cells(field.kinds, field.lines, field.resolution, block_size, blocks)
    has_sample = blocks[..., 2] > 0
    floor = _build_floor(field, spacing, blocks, has_sample)
    min_sample_count = max(_MIN_COMPONENT_SAMPLES, _MIN_COMPONENT_AREA / spacing**2)
    included = np.bincount(floor.components)[floor.components] >= min_sample_count
    if not included.any():
        raise InputError(
            f"The map has no free area of {min_sample_count * spacing**2:g} m² "
            f"that is {_MIN_CLEARANCE:g} m clear of walls. Check its resolution, negate and free_thresh."
        )
    if reachable_from is not None:
        seed = field.origin.inverse().transform_points(np.array(reachable_from)[:, None])[:, 0]
        distances = np.where(included, np.hypot(*(floor.positions - seed).T), np.inf)
        if distances.min() > _MAX_SEED_DISTANCE:
            raise InputError(
                "--reachable-from {:g} {:g} is {:.1f} m from the nearest drivable floor. "
                "Give a point in the map's frame.".format(*reachable_from, distances.min())
            )
        included = floor.components == floor.components[distances.argmin()]
    if (area := included.sum() * spacing**2) > MAX_FLOOR_AREA:
        raise InputError(
            f"The map has {area:,.0f} m² of floor, and the limit is {MAX_FLOOR_AREA:,} m². "
            "Crop it, or exclude the outdoors with --reachable-from X Y."
        )
    has_sample[has_sample] = included
    return _build_floor(field, spacing, blocks, has_sample)


def _build_floor(field: DistanceField, spacing: float, blocks: Floats, has_sample: Any) -> Floor:
    count = int(has_sample.sum())
    indices = np.full(has_sample.shape, -1, np.int32)
    indices[has_sample] = np.arange(count)
    positions, clearances = blocks[has_sample][:, :2].copy(), blocks[has_sample][:, 2]
    neighbors = [
        (indices[:, :-1], indices[:, 1:]),
        (indices[:-1], indices[1:]),
        (indices[:-1, :-1], indices[1:, 1:]),
        (indices[:-1, 1:], indices[1:, :-1]),
    ]
    edges = np.hstack([np.array([first, second])[:, (first >= 0) & (second >= 0)] for first, second in neighbors])
    starts, ends = positions[edges]
    is_clear = _compute_edge_clearances(field.lines, 1 / field.resolution, starts, ends) >= _MIN_EDGE_CLEARANCE
    costs = np.hypot(*(ends - starts).T) / clearances[edges].min(axis=0)
    graph = coo_matrix((costs[is_clear], tuple(edges[:, is_clear])), (count, count)).tocsr()
    components = connected_components(graph, directed=False)[1] if count else np.zeros(0, np.int32)
    return Floor(spacing, indices, positions, clearances, graph, components)


@kernel
def get_surface_line(lines: Lines, scale: float, x: float, y: float) -> tuple[float, float, float]:
    """Return the normal of the surface nearest to (x, y) and the signed distance in m. `scale` is cells per metre.

    Beyond the field's reach, the normal is zero and the distance is the reach.
    """
    u, v = x * scale, y * scale
    column, row = min(max(int(u), 0), lines.shape[1] - 1), min(max(int(v), 0), lines.shape[0] - 1)
    nx, ny, distance = unpack_line(lines[np.uint64(row), np.uint64(column)])
    return np.float64(nx), np.float64(ny), np.float64(distance + nx * (u - column - 0.5) + ny * (v - row - 0.5)) / scale


@kernel
def _select_block_cells(kinds: Kinds, lines: Lines, resolution: float, block_size: int, blocks: Floats) -> None:
    """Write the x, y and clearance of each block's best cell to `blocks`. A block without one keeps its zeros."""
    scores = np.full(blocks.shape[:2], -np.inf)
    centre = (block_size - 1) / 2
    for row in range(kinds.shape[0]):
        for column in range(kinds.shape[1]):
            clearance = abs(float(unpack_line(lines[row, column])[2])) * resolution
            if kinds[row, column] != OPEN or clearance < _MIN_CLEARANCE:
                continue
            offset = hypot(row % block_size - centre, column % block_size - centre) * resolution
            score = min(clearance, _PREFERRED_CLEARANCE) - 0.1 * offset
            i, j = row // block_size, column // block_size
            if score > scores[i, j]:
                scores[i, j] = score
                blocks[i, j, 0] = (column + 0.5) * resolution
                blocks[i, j, 1] = (row + 0.5) * resolution
                blocks[i, j, 2] = clearance


@kernel
def _compute_edge_clearances(lines: Lines, scale: float, starts: Floats, ends: Floats) -> Floats:
    """Return the minimum clearance in m of five points on each edge."""
    clearances = np.full(len(starts), np.inf)
    for i in range(len(starts)):
        for k in range(1, 6):
            x = starts[i, 0] + (ends[i, 0] - starts[i, 0]) * k / 6
            y = starts[i, 1] + (ends[i, 1] - starts[i, 1]) * k / 6
            clearances[i] = min(clearances[i], abs(get_surface_line(lines, scale, x, y)[2]))
    return clearances
