"""Groups the cells of a map check into regions that a person can inspect."""

from math import degrees
from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_matrix
from scipy.sparse.csgraph import connected_components

from probloc_ros.arrays import Bools, Ints
from probloc_ros.geometry.pose import wrap
from probloc_ros.map_check.alias_kernels import MIN_ALIAS_DISTANCE, MIN_ALIAS_ROTATION
from probloc_ros.map_check.aliasing import transfer_aliases
from probloc_ros.map_check.analysis import MapCheck
from probloc_ros.map_check.constraints import MIN_SUPPORT

_MAX_REGIONS = 20  # of each kind
_MIN_AREA = 2.0  # m^2


class UnconstrainedRegion(NamedTuple):
    """Adjacent cells in which the position is unconstrained. The fields but `cells` are keys of summary.json."""

    cells: Ints  # the first is near the centre, and `x` and `y` are its position
    x: float
    y: float
    area_m2: float
    direction_deg: float | None  # at (x, y), from the map's x axis; None if no direction is constrained


class AliasedRegion(NamedTuple):
    """Adjacent cells that one rigid transform maps onto an area that looks the same."""

    cells: Ints
    x: float
    y: float
    area_m2: float
    alias_x: float
    alias_y: float
    rotation_deg: float
    drive_distance_m: float  # mean over the cells


def find_unconstrained_regions(check: MapCheck) -> list[UnconstrainedRegion]:
    """Return the largest regions in which the position is unconstrained, largest first."""
    edges = _list_adjacent_cells(check)
    regions = []
    for cells in _group_cells(check, check.is_unconstrained, edges)[:_MAX_REGIONS]:
        direction = degrees(check.weak_directions[cells[0]]) if check.cross_support[cells[0]] >= MIN_SUPPORT else None
        x, y = check.positions[cells[0]].tolist()
        regions.append(UnconstrainedRegion(cells, x, y, float(check.areas[cells].sum()), direction))
    return regions


def find_aliased_regions(check: MapCheck) -> list[AliasedRegion]:
    """Return the aliased regions that cost the most driving in total, worst first. A pair of regions is listed once."""
    edges = _list_adjacent_cells(check)
    first, second = edges
    difference = transfer_aliases(check.aliases[first], check.positions[second] - check.positions[first])
    difference -= check.aliases[second]
    agrees = (np.hypot(*difference.T[:2]) < MIN_ALIAS_DISTANCE) & (np.abs(wrap(difference.T[2])) < MIN_ALIAS_ROTATION)
    distances = check.distances
    groups = _group_cells(check, distances > 0, edges[:, agrees])
    regions: list[AliasedRegion] = []
    for cells in sorted(groups, key=lambda cells: -distances[cells] @ check.areas[cells]):
        # The centre of a symmetric region is its own alias, so describe the region by a cell that is farther out.
        separations = np.hypot(*(check.aliases[cells, :2] - check.positions[cells]).T)
        cells = np.roll(cells, -int((separations >= np.median(separations) / 2).argmax()))
        *alias, rotation = check.aliases[cells[0]].tolist()
        offsets = [check.positions[region.cells] - alias for region in regions]
        is_listed = any(
            np.hypot(*offset.T).min() < check.cell_size
            and np.hypot(*(check.aliases[region.cells, :2] - check.positions[cells[0]]).T).min() < check.cell_size
            for region, offset in zip(regions, offsets, strict=True)
        )
        if not is_listed:
            x, y = check.positions[cells[0]].tolist()
            area, distance = float(check.areas[cells].sum()), float(distances[cells].mean())
            regions.append(AliasedRegion(cells, x, y, area, alias[0], alias[1], degrees(rotation), distance))
        if len(regions) == _MAX_REGIONS:
            break
    return regions


def _list_adjacent_cells(check: MapCheck) -> Ints:
    """Return the pairs (2, n) of cells that share a side."""
    indices = check.cell_indices
    pairs = np.hstack([[indices[:, :-1].ravel(), indices[:, 1:].ravel()], [indices[:-1].ravel(), indices[1:].ravel()]])
    return pairs[:, (pairs >= 0).all(axis=0)]


def _group_cells(check: MapCheck, included: Bools, edges: Ints) -> list[Ints]:
    """Return the connected components of the `included` cells, largest first, each sorted from its centre outwards."""
    edges = edges[:, included[edges].all(axis=0)]
    graph = coo_matrix((np.ones(edges.shape[1], bool), tuple(edges)), (len(included),) * 2)
    labels = connected_components(graph, directed=False)[1]
    areas = np.bincount(labels, check.areas * included)
    centres = np.column_stack([np.bincount(labels, axis) / np.bincount(labels) for axis in check.positions.T])
    order = np.lexsort((np.hypot(*(check.positions - centres[labels]).T), labels, -areas[labels]))
    order = order[areas[labels[order]] >= _MIN_AREA]
    return np.split(order, np.flatnonzero(np.diff(labels[order])) + 1) if order.size else []
