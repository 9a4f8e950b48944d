"""The geometry that report.html and path.png draw: the map, the path and the detected map changes."""

from itertools import pairwise
from math import ceil

import numpy as np

from probloc_ros.arrays import Bools, Floats
from probloc_ros.geometry.pose import Pose
from probloc_ros.io.results import Results
from probloc_ros.io.trajectories import Trajectory
from probloc_ros.maps.changes import Change, find_changes, group_changes
from probloc_ros.maps.grid import FREE, OCCUPIED, UNKNOWN, WALL_THRESHOLD, OccupancyGrid
from probloc_ros.maps.hit_miss_counts import MAX_RANGE, select_keyframes
from probloc_ros.report.frame_recorder import Frame

COLOURS = {
    "tracking": "#1a6fd4",
    "ambiguous": "#e69f00",
    "lost": "#d42a2a",
    "appeared": "#c026d3",
    "gone": "#19b9f0",
    "glass": "#0d9488",
    "opened": "#fdf3c4",
    "masked": "#cbd2dc",
    "blocking": "#ea580c",
    "amcl": "#7a8494",
    "visited": "#d6e6fa",
    "low_fitness": "#d8b4fe",
    "unconfirmed": "#e69f00",
    "misled": "#d42a2a",
    "unknown": "#e9ecf1",
    "free": "#ffffff",
    "wall": "#2b3340",
}
DARK_COLOURS = COLOURS | {
    "tracking": "#5aa2ff",
    "ambiguous": "#f0b429",
    "lost": "#ff6161",
    "appeared": "#e879f9",
    "gone": "#67e8f9",
    "glass": "#0f9d8f",
    "amcl": "#8b95a5",
    "unknown": "#0e1116",
    "free": "#232a35",
    "wall": "#c9d1de",
}
LABELS = {
    "tracking": "Tracking",
    "ambiguous": "Ambiguous",
    "lost": "Lost",
    "amcl": "Recorded AMCL",
    "appeared": "New",
    "gone": "Gone",
    "glass": "Seen through: glass?",
    "opened": "Newly mapped floor",
    "masked": "Changed, but masked",
    "visited": "Visited",
    "low_fitness": "Fitness under 0.5",
    "unconfirmed": "Not tracking",
    "misled": "Tracking a wrong pose",
    "blocking": "Not added: closes a passage",
}
# m of changed cells in a row, below which a change is ignored: SLAM maps contain spurious cells
_MIN_CHANGE_LENGTH = {"appeared": 0.4, "gone": 0.8, "glass": 0.8}
_MAX_DISPLAY_PIXELS = 4096  # along a side of the displayed map
_CHANGE_RESOLUTION = 0.05  # m, of the grid on which changes are detected
_MAX_CHANGE_CELLS = 2048  # along a side of that grid
_MAX_PATH_POINTS = 20_000
_MAX_PATH_STEP = 1.5  # m; a path is split at a longer step


class Scene:
    """The drawable layers of a replay."""

    def __init__(self, grid: OccupancyGrid, results: Results, frames: list[Frame], amcl: Trajectory | None) -> None:
        self.results = results
        self.frames = frames
        self.display_grid = build_display_grid(grid)
        self.paths = split_path(results.get_columns("x", "y"), results.states.tolist())
        if amcl is not None:
            self.paths[:0] = split_path(amcl.poses[:2], ["amcl"] * len(amcl.stamps))
        visited = crop_grid(self.display_grid, self.compute_bounds(MAX_RANGE))
        max_cells = min(
            _MAX_CHANGE_CELLS, ceil(max(visited.cells.shape) / max(round(_CHANGE_RESOLUTION / visited.resolution), 1))
        )
        self.changes = detect_map_changes(build_display_grid(visited, max_cells), frames)

    def compute_bounds(self, margin: float = 4.0) -> Floats:
        """Return the minimum and maximum x and y (2, 2) of the path plus `margin` m, or of the map without a path."""
        if estimated_paths := [points for state, points in self.paths if state != "amcl"]:
            points = np.hstack(estimated_paths)
            return np.array([points.min(axis=1) - margin, points.max(axis=1) + margin])
        return compute_grid_bounds(self.display_grid)


def detect_map_changes(grid: OccupancyGrid, frames: list[Frame]) -> list[Change]:
    """Return where the tracked frames contradict `grid`, largest first. Each `scan_index` indexes `frames`."""
    tracked = {i: frame.scan for i, frame in enumerate(frames) if frame.scan and frame.estimate.state == "tracking"}
    indices = list(tracked)
    scans = list(tracked.values())
    indices = [indices[i] for i in select_keyframes([scan.time for scan in scans], [scan.pose for scan in scans])]
    detected = find_changes(grid, [tracked[index] for index in indices])
    masks = {
        "appeared": detected.added & (detected.window.cells != UNKNOWN),
        "gone": detected.removed,
        "glass": detected.glass,
    }
    changes = [
        change._replace(scan_index=indices[change.scan_index])
        for kind, mask in masks.items()
        for change in group_changes(detected.window, kind, mask, detected.scan_indices, _MIN_CHANGE_LENGTH[kind])
    ]
    return sorted(changes, key=lambda change: -change.points.shape[1])


def compute_grid_bounds(grid: OccupancyGrid) -> Floats:
    """Return the minimum and maximum x and y (2, 2) of `grid`."""
    rows, columns = grid.cells.shape
    corners = grid.to_points(np.array([[0, columns, 0, columns], [0, 0, rows, rows]]) - 0.5)
    return np.array([corners.min(axis=1), corners.max(axis=1)])


def crop_grid(grid: OccupancyGrid, bounds: Floats) -> OccupancyGrid:
    """Return the part of `grid` that covers `bounds`, the minimum and maximum x and y. It has at least one cell."""
    (left, bottom), (right, top) = bounds
    corners = grid.to_cells(np.array([[left, left, right, right], [bottom, top, bottom, top]]))
    last = np.array(grid.cells.shape[::-1]) - 1
    low, high = np.clip([corners.min(axis=1), corners.max(axis=1)], 0, last).astype(int)
    corner = grid.origin.compose(Pose(*(low * grid.resolution)))
    return OccupancyGrid(grid.cells[low[1] : high[1] + 1, low[0] : high[0] + 1], grid.resolution, corner)


def build_display_grid(grid: OccupancyGrid, max_pixels: int = _MAX_DISPLAY_PIXELS) -> OccupancyGrid:
    """Return the known part of `grid` as free, occupied or unknown, downsampled to at most `max_pixels` a side."""
    walls = grid.cells >= WALL_THRESHOLD
    known = walls | (grid.cells >= FREE)
    (top, bottom), (left, right) = (np.flatnonzero(known.any(axis) | ~known.any())[[0, -1]] for axis in (1, 0))
    window = np.s_[top : bottom + 1, left : right + 1]
    factor = ceil(max(walls[window].shape) / max_pixels)
    cells = np.where(pool_mask(known[window], factor), np.int8(FREE), np.int8(UNKNOWN))
    cells[pool_mask(walls[window], factor)] = OCCUPIED
    corner = grid.origin.compose(Pose(left * grid.resolution, top * grid.resolution))
    return OccupancyGrid(cells, factor * grid.resolution, corner)


def pool_mask(mask: Bools, factor: int) -> Bools:
    """Downsample `mask` by `factor`: a block is set if any of its cells is."""
    for axis in (0, 1) if factor > 1 else ():
        mask = np.logical_or.reduceat(mask, np.arange(0, mask.shape[axis], factor), axis)
    return mask


def split_path(points: Floats, states: list[str]) -> list[tuple[str, Floats]]:
    """Split a path (2, n) into polylines at each change of state, jump and gap."""
    is_continuous = np.r_[False, np.hypot(*np.diff(points)) < _MAX_PATH_STEP]
    starts = np.flatnonzero(~is_continuous | np.array([True, *(before != after for before, after in pairwise(states))]))
    stride = ceil(len(states) / _MAX_PATH_POINTS)
    lines = []
    for start, end in pairwise([*starts.tolist(), len(states)]):
        if np.isfinite(points[0, start]):
            rows = np.r_[start - int(is_continuous[start]) : end - 1 : stride, end - 1]
            lines.append((states[start], points[:, rows]))
    return lines
