"""Counts the hits and misses of each grid cell, from scans at known poses."""

from collections.abc import Iterable
from math import hypot
from typing import NamedTuple

import numpy as np

from probloc_ros.arrays import Bools, Floats, Ints
from probloc_ros.geometry.pose import Pose, wrap
from probloc_ros.jit import kernel
from probloc_ros.maps.grid import FREE, WALL_THRESHOLD, OccupancyGrid

MAX_RANGE = 10.0  # m; beyond it, a small heading error moves a point by several cells
BEARING_BIN_COUNT = 30  # in half a turn
_CLEARANCE = 0.1  # m by which a ray must miss every endpoint to count as a miss; it covers the pose error
_MAX_ADJACENT_RAY_ANGLE = 0.05  # rad within which the adjacent ray always limits a ray's free length
_NEIGHBOR_SEARCH_ANGLE = 0.35  # rad within which any ray may limit it
_KEYFRAME_SPACING = 0.15  # m or rad
_KEYFRAME_INTERVAL = 1.0  # s
_COUNTED, _OCCLUDING = 1, 2  # roles of a cell: rays are counted in it; it stops rays

# The fields of a cell. Scans are numbered from 1. A miss is a scan that shows the cell to be empty.
HITS, VISITS = 0, 1  # rays that ended in the cell; those plus the rays that crossed it
NEAR_COUNT, FIRST_NEAR_SCAN, LAST_NEAR_SCAN = 2, 3, 4  # scans with an endpoint in or beside the cell
MISS_COUNT, LAST_MISS_SCAN, RECENT_MISS_COUNT = 5, 6, 7  # the recent misses are those since the last such endpoint
MISS_BEARINGS = 8  # one bit for each bearing bin with a miss
CLOSEST_SCAN, CLOSENESS = 9, 10  # the closest scan that contradicts the map; the maximum range minus its range
FIELD_COUNT = 11


class PosedScan(NamedTuple):
    """A scan at a reliable pose."""

    time: float
    pose: Pose
    lidar: tuple[float, float]  # its position in the base frame
    points: Floats  # (2, n), in the base frame
    overhead: Bools  # the rays of a cloud that passed over an obstacle, and so show no free space


def select_keyframes(times: Iterable[float], poses: Iterable[Pose]) -> list[int]:
    """Return the indices of scans that are spaced in pose or time, so that standing still does not dominate."""
    indices: list[int] = []
    last_time = -np.inf
    last_pose = Pose()
    for index, (time, pose) in enumerate(zip(times, poses, strict=True)):
        x, y, rotation = last_pose.between(pose)
        if max(hypot(x, y), abs(rotation)) > _KEYFRAME_SPACING or abs(time - last_time) > _KEYFRAME_INTERVAL:
            indices.append(index)
            last_time = time
            last_pose = pose
    return indices


def count_hits_and_misses(scans: Iterable[PosedScan], grid: OccupancyGrid, occluders: Bools | None = None) -> Ints:
    """Return the fields of each cell, (rows, columns, FIELD_COUNT). A ray is counted up to the first of `occluders`.

    Free cells in which no ray ever ends are skipped: most cells are such, and none of them can change.
    """
    walls = grid.cells >= WALL_THRESHOLD
    scale = 1 / grid.resolution
    grid_rays = [_convert_to_grid_rays(scan, grid) for scan in scans]
    roles = (grid.cells != FREE).astype(np.uint8) * np.uint8(_COUNTED)
    for x, y, rays in grid_rays:
        _mark_endpoint_cells(roles, x, y, rays)
    if occluders is not None:
        roles[occluders] = _OCCLUDING
    counts = np.zeros((*walls.shape, FIELD_COUNT), np.int32)
    for scan_number, (x, y, rays) in enumerate(grid_rays, 1):
        _accumulate_scan(counts, walls, roles, scan_number, x, y, rays, _CLEARANCE * scale, MAX_RANGE * scale)
    return counts


def _convert_to_grid_rays(scan: PosedScan, grid: OccupancyGrid) -> tuple[float, float, Floats]:
    """Return the lidar's position and its rays (bearing, range, overhead) sorted by bearing. Lengths are in cells."""
    scale = 1 / grid.resolution
    x, y, yaw = grid.origin.between(scan.pose.compose(Pose(*scan.lidar)))
    along, across = scan.points[0] - scan.lidar[0], scan.points[1] - scan.lidar[1]
    bearings = wrap(np.arctan2(across, along, dtype=np.float64) + yaw)
    rays = np.array([bearings, np.sqrt(along * along + across * across) * scale, scan.overhead])
    return x * scale, y * scale, rays.take(bearings.argsort(kind="stable"), axis=1)


@kernel
def _mark_endpoint_cells(roles: Ints, x: float, y: float, rays: Floats) -> None:
    for i in range(rays.shape[1]):
        row = _to_index(y + rays[1, i] * np.sin(rays[0, i]))
        column = _to_index(x + rays[1, i] * np.cos(rays[0, i]))
        if row < roles.shape[0] and column < roles.shape[1]:
            roles[row, column] = _COUNTED


@kernel
def _accumulate_scan(
    counts: Ints,
    walls: Bools,
    roles: Ints,
    scan_number: int,
    x: float,
    y: float,
    rays: Floats,
    clearance: float,
    max_range: float,
) -> None:
    """Add the rays of one scan to `counts`."""
    rows, columns = walls.shape
    for i in range(rays.shape[1]):
        bearing = rays[0, i]
        length = rays[1, i]
        dx, dy = np.cos(bearing), np.sin(bearing)
        free_length = 0.0 if rays[2, i] else length - clearance
        is_exact = False  # The exact value is costly, and most rays cross no counted cell.
        bit = 1 << int((bearing / np.pi + 2) * BEARING_BIN_COUNT) % BEARING_BIN_COUNT
        end_row, end_column = _to_index(y + length * dy), _to_index(x + length * dx)
        stride = 1 / max(abs(dx), abs(dy))
        first = int(max(length - clearance, 0.0) / stride) if rays[2, i] else 0
        for step in range(first, int(min(length, max_range) / stride) + 1):
            along = step * stride
            row, column = _to_index(y + along * dy), _to_index(x + along * dx)
            if row >= rows or column >= columns:
                break
            if not roles[row, column]:
                continue
            if row == end_row and column == end_column:
                break
            if roles[row, column] == _OCCLUDING:
                length = max_range
                break
            counts[row, column, VISITS] += 1
            if along < free_length and not is_exact:
                free_length = _compute_free_length(rays, i, clearance)
                is_exact = True
            if along < free_length:
                is_first = counts[row, column, LAST_MISS_SCAN] != scan_number
                counts[row, column, MISS_BEARINGS] |= bit
                counts[row, column, MISS_COUNT] += is_first
                counts[row, column, RECENT_MISS_COUNT] += is_first
                counts[row, column, LAST_MISS_SCAN] = scan_number
                if walls[row, column]:
                    _update_closest_scan(counts[row, column], scan_number, max_range - along)
        if length < max_range and 0 < end_row < rows - 1 and 0 < end_column < columns - 1:
            _record_hit(
                counts, walls, scan_number, int(np.int64(end_row)), int(np.int64(end_column)), max_range - length
            )


@kernel
def _to_index(coordinate: float) -> np.uint64:
    """Return an unsigned index, which spares numba the check for negative indices."""
    return np.uint64(np.int64(coordinate))


@kernel
def _record_hit(counts: Ints, walls: Bools, scan_number: int, end_row: int, end_column: int, closeness: float) -> None:
    counts[end_row, end_column, HITS] += 1
    counts[end_row, end_column, VISITS] += 1
    for row in range(end_row - 1, end_row + 2):
        for column in range(end_column - 1, end_column + 2):
            counts[row, column, NEAR_COUNT] += counts[row, column, LAST_NEAR_SCAN] != scan_number
            if not counts[row, column, FIRST_NEAR_SCAN]:
                counts[row, column, FIRST_NEAR_SCAN] = scan_number
            counts[row, column, LAST_NEAR_SCAN] = scan_number
            counts[row, column, RECENT_MISS_COUNT] = 0
    if not walls[end_row, end_column]:
        _update_closest_scan(counts[end_row, end_column], scan_number, closeness)


@kernel
def _compute_free_length(rays: Floats, i: int, clearance: float) -> float:
    """Return how far ray `i` stays `clearance` from all endpoints. A ray that grazes a wall shows nothing there."""
    count = rays.shape[1]
    length = rays[1, i]
    for side in (-1, 1):
        for offset in range(1, count):
            j = i + side * offset
            wrap_count = int(j >= count) - int(j < 0)
            j -= wrap_count * count
            angle = side * (rays[0, j] - rays[0, i] + wrap_count * 2 * np.pi)
            if angle > _NEIGHBOR_SEARCH_ANGLE:
                break
            if angle * rays[1, j] < clearance or (offset == 1 and angle < _MAX_ADJACENT_RAY_ANGLE):
                length = min(length, rays[1, j])
    return float(length - clearance)


@kernel
def _update_closest_scan(cell: Ints, scan_number: int, closeness: float) -> None:
    if closeness > cell[CLOSENESS]:
        cell[CLOSEST_SCAN] = scan_number
        cell[CLOSENESS] = int(closeness) + 1
