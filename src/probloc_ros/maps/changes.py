"""Detects where a map no longer matches the world, from scans at reliable poses.

A cell is added if it stops rays in many scans, including the last ones, which rejects passing people. A mapped wall
that rays pass through may be glass, which returns only rays near its normal. It is removed only if rays along its
normal gave no return, if the robot drove through it, or if it is furniture that now stands next to its mapped position.
"""

from collections.abc import Callable, Iterator, Sequence
from math import hypot, pi
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from probloc_ros.arrays import Bools, Floats, Ints
from probloc_ros.errors import InputError
from probloc_ros.geometry.pose import Pose
from probloc_ros.maps import hit_miss_counts as fields
from probloc_ros.maps.connected_components import dilate_mask, find_components, get_neighbor_indices
from probloc_ros.maps.grid import FREE, OCCUPIED, UNKNOWN, WALL_THRESHOLD, OccupancyGrid
from probloc_ros.maps.hit_miss_counts import PosedScan
from probloc_ros.settings.limits import MAX_MAP_CELLS

ComplexPoints = NDArray[np.complex128]  # x + iy, in metres

_MIN_SCAN_COUNT = 3  # that must agree on a change
_EVIDENCE_RATIO = 4  # scans for a change, for each scan against it
_MIN_DURATION = 2.0  # s for which an added object must be observed
_MIN_SMALL_OBJECT_DURATION = 10.0  # s, likewise for an object as small as a person, who may pause for several seconds
_MIN_HIT_RATIO = 0.25  # of the rays that reach an occupied cell; SLAM packages use the same
_WALL_TOLERANCE = 0.075  # m within which a point belongs to a mapped wall, which is then left unchanged
_PATCH_RADIUS = 0.25  # m around a cell from which the direction of its wall is estimated
_MAX_VARIANCE_RATIO = 0.35  # of the variance across a wall to that along it
_REMOVAL_RADIUS = 1.0  # m over which evidence of removal extends to the transparent cells of the same object
_SMALL_OBJECT_SIZE = 0.8  # m; a smaller object may be a person, and its sides are too short to have a direction
_MIN_PANE_LENGTH = 1.5  # m; also the distance from a return within which a wall counts as the same pane
_MAX_FURNITURE_LENGTH = 3.0  # m
_MIN_ROBOT_RADIUS = 0.1  # m


class Changes(NamedTuple):
    """The observed part of a map, with a mask over it for each kind of change."""

    window: OccupancyGrid  # cells beyond the map are unknown
    added: Bools
    removed: Bools
    glass: Bools  # walls that rays pass through, but that may still exist
    freed: Bools  # unknown cells that are free
    scan_indices: Ints  # the index of a scan that shows each change


class Change(NamedTuple):
    """A connected group of cells with one kind of change."""

    kind: str
    points: Floats  # (2, n): their centres in the map frame
    resolution: float  # m
    scan_index: int  # the index of a scan that shows it


def find_changes(grid: OccupancyGrid, scans: Sequence[PosedScan]) -> Changes:
    """Return the changes that `scans`, in time order, show."""
    path = np.array([scan.pose[:2] for scan in scans]).reshape(-1, 2).T
    window = _crop_to_sensor_range(grid, path, max((hypot(*scan.lidar) for scan in scans), default=0.0))
    walls = window.cells >= WALL_THRESHOLD
    footprint = _rasterize_path(window, path)
    counts = fields.count_hits_and_misses(scans, window)
    transparent = _filter_cells(walls, counts, _is_transparent)
    near_walls = dilate_mask(walls & ~transparent, _WALL_TOLERANCE / window.resolution)
    hit_mask = (counts[..., fields.HITS] > 0) & ~walls & ~near_walls
    added = _find_added_cells(hit_mask, counts, np.array([0.0, *(scan.time for scan in scans)]), window.resolution)
    known_empty = footprint | _find_moved_furniture(window, counts, transparent, added)
    panes = _find_glass_panes(window, counts, transparent, known_empty)
    panes |= _find_glass_back_faces(window, counts, transparent) & ~footprint
    removed = _find_removed_cells(window, counts, transparent & ~panes, known_empty)
    visible_counts = counts
    if (transparent & ~removed).any():  # Nothing is cleared behind glass: it may be a reflection.
        occluders = dilate_mask(walls & ~removed & (counts[..., fields.MISS_COUNT] > 0), 1.0)
        visible_counts = fields.count_hits_and_misses(scans, window, occluders)
        removed = _find_removed_cells(window, visible_counts, removed, known_empty)
    visited = (window.cells == UNKNOWN) & (visible_counts[..., fields.VISITS] >= _MIN_SCAN_COUNT)
    freed = _filter_cells(visited & ~added, visible_counts, _is_free)
    return Changes(window, added, removed, transparent & ~removed, freed, counts[..., fields.CLOSEST_SCAN] - 1)


def apply_changes(grid: OccupancyGrid, changes: Changes) -> OccupancyGrid:
    """Return the changed map. It grows by whole cells if needed, so that every wall keeps its coordinates."""
    changed = changes.added | changes.removed | changes.freed
    if not changed.any():
        return grid
    rows, columns = np.nonzero(changed)
    indices = np.floor(grid.to_cells(changes.window.to_points(np.array([columns, rows])))).astype(int)
    low = np.minimum(indices.min(axis=1), 0)
    enlarged = resize_grid(grid, low, np.maximum(indices.max(axis=1) + 1, grid.cells.shape[::-1]))
    enlarged.cells[indices[1] - low[1], indices[0] - low[0]] = np.where(changes.added[changed], OCCUPIED, FREE)
    return enlarged


def group_changes(
    window: OccupancyGrid, kind: str, changed: Bools, scan_indices: Ints, min_length: float
) -> list[Change]:
    """Return the connected groups in `changed` whose cells would fill a row of at least `min_length` metres."""
    changes = []
    for rows, columns in find_components(changed, _PATCH_RADIUS / window.resolution):
        if len(rows) * window.resolution >= min_length:
            scan_index = int(np.bincount(scan_indices[rows, columns].clip(0)).argmax())
            changes.append(Change(kind, window.to_points(np.array([columns, rows])), window.resolution, scan_index))
    return changes


def resize_grid(grid: OccupancyGrid, low: Ints, high: Ints) -> OccupancyGrid:
    """Return a copy of the columns and rows from `low` up to `high`. Cells beyond the grid are unknown."""
    columns, rows = (high - low).tolist()
    if columns * rows > MAX_MAP_CELLS:
        raise InputError(f"The drive spans more than the limit of {MAX_MAP_CELLS:,} cells. Use a coarser map.")
    cells = np.full((rows, columns), UNKNOWN, np.int8)
    first = np.maximum(low, 0)
    inside = grid.cells[first[1] : max(high[1], 0), first[0] : max(high[0], 0)]
    left, bottom = first - low
    cells[bottom : bottom + inside.shape[0], left : left + inside.shape[1]] = inside
    return OccupancyGrid(cells, grid.resolution, grid.origin.compose(Pose(*(low * grid.resolution).tolist())))


def _crop_to_sensor_range(grid: OccupancyGrid, path: Floats, lidar_offset: float) -> OccupancyGrid:
    if not path.size:
        return resize_grid(grid, np.zeros(2, int), np.ones(2, int))
    visited = grid.to_cells(path)
    margin = (fields.MAX_RANGE + lidar_offset + 2 * _PATCH_RADIUS) / grid.resolution + 4
    return resize_grid(grid, (visited.min(axis=1) - margin).astype(int), (visited.max(axis=1) + margin).astype(int))


def _filter_cells(candidates: Bools, counts: Ints, predicate: Callable[[Ints], Bools]) -> Bools:
    """Return the mask of the `candidates` whose counts satisfy `predicate`."""
    mask = np.zeros_like(candidates)
    mask[candidates] = predicate(counts[candidates].T)
    return mask


def _is_transparent(cell: Ints) -> Bools:
    min_miss_count = np.maximum(_MIN_SCAN_COUNT, _EVIDENCE_RATIO * cell[fields.NEAR_COUNT])
    is_transparent: Bools = cell[fields.MISS_COUNT] >= min_miss_count
    return is_transparent


def _has_returns(cell: Ints) -> Bools:
    has_returns: Bools = (cell[fields.HITS] > 0) & (cell[fields.NEAR_COUNT] > 1)
    return has_returns


def _find_added_cells(hit_mask: Bools, counts: Ints, times: Floats, resolution: float) -> Bools:
    """Return the persistent cells, without three kinds that are no static surface.

    Range noise scatters points behind each wall, where no ray passes. In a crowd some cells are never seen empty,
    but have many transient neighbours. A person who pauses is small, and is seen only briefly.
    """
    persistent = _filter_cells(hit_mask, counts, lambda cell: _is_persistent(cell, times))
    transient = _filter_cells(hit_mask & ~persistent, counts, lambda cell: cell[fields.MISS_COUNT] > 0)
    persistent_rows, persistent_columns = np.nonzero(persistent)
    hits = counts[..., fields.HITS]
    neighbors = get_neighbor_indices(persistent_rows, persistent_columns, _WALL_TOLERANCE / resolution)
    is_local_maximum = _EVIDENCE_RATIO * hits[persistent] > hits[neighbors].max(axis=1)
    patch = get_neighbor_indices(persistent_rows, persistent_columns, _PATCH_RADIUS / resolution)
    persistent_hits, transient_hits = ((hits[patch] * mask[patch]).sum(axis=1) for mask in (persistent, transient))
    is_static_area = persistent_hits > _EVIDENCE_RATIO * transient_hits
    added = persistent.copy()
    added[persistent] = is_local_maximum & is_static_area
    for rows, columns in find_components(added, _PATCH_RADIUS / resolution):
        is_small = hypot(np.ptp(rows), np.ptp(columns)) * resolution < _SMALL_OBJECT_SIZE
        if is_small and _compute_durations(counts[rows, columns].T, times).max() < _MIN_SMALL_OBJECT_DURATION:
            added[rows, columns] = False
    return added


def _is_persistent(cell: Ints, times: Floats) -> Bools:
    is_surface = cell[fields.HITS] > _MIN_HIT_RATIO * cell[fields.VISITS]
    is_consistent = cell[fields.NEAR_COUNT] >= np.maximum(_MIN_SCAN_COUNT, _EVIDENCE_RATIO * cell[fields.MISS_COUNT])
    has_lasted = _compute_durations(cell, times) >= _MIN_DURATION
    persistent: Bools = is_surface & is_consistent & has_lasted & (cell[fields.RECENT_MISS_COUNT] < _MIN_SCAN_COUNT)
    return persistent


def _compute_durations(cell: Ints, times: Floats) -> Floats:
    """Return the seconds from each cell's first nearby endpoint to its last."""
    durations: Floats = times[cell[fields.LAST_NEAR_SCAN]] - times[cell[fields.FIRST_NEAR_SCAN]]
    return durations


def _is_free(cell: Ints) -> Bools:
    is_free: Bools = cell[fields.HITS] <= _MIN_HIT_RATIO * cell[fields.VISITS]
    return is_free


def _rasterize_path(window: OccupancyGrid, path: Floats) -> Bools:
    footprint = np.zeros(window.cells.shape, bool)
    columns, rows = window.to_cells(path).astype(int)
    footprint[rows, columns] = True
    return dilate_mask(footprint, _MIN_ROBOT_RADIUS / window.resolution)


def _find_moved_furniture(window: OccupancyGrid, counts: Ints, transparent: Bools, added: Bools) -> Bools:
    """Return the transparent cells of furniture that has moved slightly. Furniture is free-standing and not thin."""
    moved = np.zeros_like(transparent)
    if not (transparent.any() and added.any()):
        return moved
    is_beside = dilate_mask(added, 2 * _PATCH_RADIUS / window.resolution) & transparent
    walls = window.cells >= WALL_THRESHOLD
    solid = dilate_mask(added | (walls & ~transparent), 2 * _WALL_TOLERANCE / window.resolution)
    returns = _filter_cells(transparent & ~solid, counts, _has_returns)
    for rows, columns in find_components(walls, 1.5):
        if is_beside[rows, columns].any() and returns[rows, columns].sum() < _MIN_SCAN_COUNT:
            length, width = _project_on_principal_axes((columns + 1j * rows).astype(np.complex128) * window.resolution)
            moved[rows, columns] = np.ptp(length) < _MAX_FURNITURE_LENGTH and np.ptp(width) > _PATCH_RADIUS
    return moved & transparent


def _project_on_principal_axes(positions: ComplexPoints) -> tuple[Floats, Floats]:
    """Return the coordinates of `positions` along their major axis and across it."""
    offsets = positions - positions.mean()
    rotated = offsets * np.exp(-0.5j * np.angle(np.sum(offsets**2)))
    return rotated.real, rotated.imag


def _find_glass_panes(window: OccupancyGrid, counts: Ints, transparent: Bools, known_empty: Bools) -> Bools:
    """Return the transparent walls that gave a return or are shaped like partitions, except near `known_empty`."""
    panes = np.zeros_like(transparent)
    for rows, columns, positions, is_joined in _iterate_objects(window, transparent):
        returns = _has_returns(counts[rows, columns].T) & ~is_joined
        return_distances = _compute_nearest_distances(positions, returns)
        empty_distances = _compute_nearest_distances(positions, known_empty[rows, columns])
        is_partition = np.isinf(empty_distances).all() and _is_partition(positions, is_joined)
        panes[rows, columns] = is_partition or return_distances < np.minimum(empty_distances, _MIN_PANE_LENGTH)
    return panes


def _find_glass_back_faces(window: OccupancyGrid, counts: Ints, transparent: Bools) -> Bools:
    """Return the cells just behind a semi-transparent wall. Thick glass returns rays only from its near face."""
    opaque = (window.cells >= WALL_THRESHOLD) & ~transparent
    semi_transparent = _filter_cells(
        opaque, counts, lambda cell: _has_returns(cell) & (cell[fields.MISS_COUNT] >= _MIN_SCAN_COUNT)
    )
    return dilate_mask(semi_transparent, 2 * _WALL_TOLERANCE / window.resolution)


def _find_removed_cells(window: OccupancyGrid, counts: Ints, transparent: Bools, known_empty: Bools) -> Bools:
    walls = window.cells >= WALL_THRESHOLD
    removed = np.zeros_like(walls)
    for rows, columns, positions, is_joined in _iterate_objects(window, transparent):
        diameter = 2 * np.abs(positions - positions.mean()).max()
        if diameter < _SMALL_OBJECT_SIZE and not is_joined.any():
            cell = counts[rows, columns].T
            # Over 90 degrees of bearings, one side of a box is seen along its normal.
            bearing_count = int(np.bitwise_or.reduce(cell[fields.MISS_BEARINGS])).bit_count()
            is_covered = bearing_count >= fields.BEARING_BIN_COUNT / 2 or diameter < _PATCH_RADIUS
            has_no_returns = _is_transparent(cell) & (cell[fields.NEAR_COUNT] == 0) & is_covered
        else:
            has_no_returns = _has_no_normal_returns(rows, columns, walls, counts, _PATCH_RADIUS / window.resolution)
        distances = _compute_nearest_distances(positions, has_no_returns | known_empty[rows, columns])
        removed[rows, columns] = distances < _REMOVAL_RADIUS
    return removed


def _iterate_objects(window: OccupancyGrid, selected: Bools) -> Iterator[tuple[Ints, Ints, ComplexPoints, Bools]]:
    """Yield each component's rows, columns and positions, and which of its cells touch another wall."""
    gap = 2 * _WALL_TOLERANCE / window.resolution
    others = dilate_mask((window.cells >= WALL_THRESHOLD) & ~selected, gap)
    for rows, columns in find_components(selected, gap):
        yield rows, columns, (columns + 1j * rows).astype(np.complex128) * window.resolution, others[rows, columns]


def _is_partition(positions: ComplexPoints, is_joined: Bools) -> bool:
    """Return whether the object runs straight between two walls, like glass that was drawn into the map."""
    along, across = _project_on_principal_axes(positions)
    joints = along[is_joined]
    is_straight = np.ptp(along) > _MIN_PANE_LENGTH and np.ptp(across) < _PATCH_RADIUS
    return bool(is_straight and joints.size and np.ptp(joints) > np.ptp(along) - _PATCH_RADIUS)


def _has_no_normal_returns(rows: Ints, columns: Ints, walls: Bools, counts: Ints, radius: float) -> Bools:
    """Return, for each cell, whether rays along its wall's normal and to both sides of it passed through."""
    patch = get_neighbor_indices(rows, columns, radius)
    dy, dx = patch[0][0] - rows[0], patch[1][0] - columns[0]
    is_wall = walls[patch]
    weights = is_wall / is_wall.sum(axis=1, keepdims=True)
    offsets = dx + 1j * dy - (weights @ (dx + 1j * dy))[:, None]
    axis = np.sum(
        weights * offsets**2, axis=1
    )  # Its argument is twice the wall's angle; its modulus measures linearity.
    is_linear = np.abs(axis) > (1 - _MAX_VARIANCE_RATIO) / (1 + _MAX_VARIANCE_RATIO) * np.sum(
        weights * np.abs(offsets) ** 2, axis=1
    )
    rotated = (dx + 1j * dy) * np.exp(-0.5j * np.angle(axis))[:, None]
    in_line = rotated.real * (is_wall & (np.abs(rotated.imag) < 0.75))
    runs_through = np.minimum(in_line.max(axis=1), -in_line.min(axis=1)) > 0.6 * dx.max()  # rejects corners
    normal = ((np.angle(axis) / 2 / pi + 1.5) * fields.BEARING_BIN_COUNT).astype(int)
    required_bearings = sum(1 << (normal + side) % fields.BEARING_BIN_COUNT for side in (-1, 0, 1))
    bearings = np.bitwise_or.reduce(counts[..., fields.MISS_BEARINGS][patch] * is_wall, axis=1)
    has_no_returns = ~(counts[..., fields.HITS][patch] * is_wall).any(axis=1)
    has_no_normal_returns: Bools = (
        is_linear & runs_through & has_no_returns & (bearings & required_bearings == required_bearings)
    )
    return has_no_normal_returns


def _compute_nearest_distances(positions: ComplexPoints, selected: Bools) -> Floats:
    """Return each position's distance to the nearest `selected` position."""
    distances = np.full(len(positions), np.inf)
    for part in np.array_split(positions[selected], 1 + selected.sum() // 256):
        distances = np.minimum(distances, np.abs(positions[:, None] - part).min(axis=1, initial=np.inf))
    return distances
