"""Updates a map from recordings, without changing its frame."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from probloc_ros.arrays import Bools, Floats
from probloc_ros.errors import InputError
from probloc_ros.geometry.pose import Pose
from probloc_ros.map_update.passages import find_blocking_cells
from probloc_ros.maps.changes import Changes, apply_changes, find_changes
from probloc_ros.maps.connected_components import find_components
from probloc_ros.maps.grid import WALL_THRESHOLD, OccupancyGrid, get_cell_values
from probloc_ros.maps.hit_miss_counts import PosedScan, select_keyframes
from probloc_ros.replay.offline_smoother import OfflineSmoother, SmoothedRun
from probloc_ros.replay.run import Replay
from probloc_ros.report.frame_recorder import build_view
from probloc_ros.report.map_renderer import MapRenderer
from probloc_ros.report.scene import compute_grid_bounds, split_path

_MAX_POSITION_SIGMA = 0.15  # m; a less certain pose would blur the map
_MAX_YAW_SIGMA = 0.03  # rad, likewise
_MAX_POINTS_PER_SCAN = 1100
_INLIER_DISTANCE = 0.1  # m
_MIN_GAIN = 0.005  # of the inlier ratio; less rounds to 0 %
_PASSAGE_GAP = 1.0  # m between blocking cells that are reported as one passage


class MapUpdate(NamedTuple):
    """The effect of one recording on a map."""

    map: OccupancyGrid
    cells: dict[str, Floats]  # cell centres (2, n) for each kind of change, which is a layer of MapRenderer
    blocked_passages: list[tuple[float, float]]  # the centre of each addition that was withheld
    path: Floats  # (2, n): the positions of the scans that were used
    reliable_fraction: float  # of the scans
    old_inlier_ratio: float
    held_out_inlier_ratio: float

    def format_summary(self) -> list[str]:
        """Return the lines that describe the update: the changes, their validation, and any warnings."""
        counts = {kind: points.shape[1] for kind, points in self.cells.items()}
        freed_area = counts["opened"] * self.map.resolution**2
        unchanged = [f"{counts['glass']:,} that may be glass"] * bool(counts["glass"])
        unchanged += [f"{counts['masked']:,} under the mask"] * bool(counts["masked"])
        lines = [
            f"From {self.reliable_fraction:.0%} of the scans: {counts['appeared']:,} wall cells added, "
            f"{counts['gone']:,} removed, {freed_area:.1f} square metres of floor newly mapped."
            + (f" Left unchanged: {' and '.join(unchanged)}." if unchanged else ""),
            f"Held-out points on walls: {self.old_inlier_ratio:.0%} before, {self.held_out_inlier_ratio:.0%} after "
            "(each half of the drive, on a map updated from the other half).",
        ]
        if self.held_out_inlier_ratio < self.old_inlier_ratio + _MIN_GAIN and counts["appeared"] + counts["gone"]:
            lines.append("! The held-out scans show no gain. Check the new map on another drive before you use it.")
        return lines + [
            f"! The obstacle at ({x:.1f}, {y:.1f}) was not added, because it closes a passage. It may be a shut door."
            for x, y in self.blocked_passages
        ]


def update_from_replay(
    replay: Replay, mask: OccupancyGrid | None = None, progress: Callable[[int], None] = lambda scan_count: None
) -> MapUpdate:
    """Smooth the replay's trajectory, and update its map. `progress` counts each scan twice."""
    smoother = OfflineSmoother(replay)
    run = smoother.smooth_run(replay.run([smoother.record_scan], progress, smoother.add_measurement), progress)
    if not _find_reliable_poses(run).any():
        raise InputError(
            f"{replay.bag.path}: the robot was never localized well enough to change the map. "
            "Run `probloc replay` on it with the same options to see why."
        )
    return update_map(replay.grid, run, mask)


def update_map(grid: OccupancyGrid, run: SmoothedRun, mask: OccupancyGrid | None = None) -> MapUpdate:
    """Update `grid` from the scans of `run` that have reliable poses. Nothing changes where `mask` is occupied."""
    is_reliable = _find_reliable_poses(run)
    scans = _select_scans(run, is_reliable)
    changes, masked, blocking = _find_allowed_changes(grid, scans, mask)
    window = changes.window
    layers = {
        "opened": changes.freed,
        "masked": masked,
        "glass": changes.glass,
        "gone": changes.removed,
        "appeared": changes.added,
        "blocking": blocking,
    }
    passages = find_components(blocking, _PASSAGE_GAP / window.resolution)
    passage_centres = [window.to_points(np.array([columns, rows])).mean(axis=1) for rows, columns in passages]
    new_grid = apply_changes(grid, changes)
    old_inlier_ratio = compute_inlier_ratio(grid, _collect_points(scans))
    return MapUpdate(
        map=new_grid,
        cells={kind: _get_cell_centres(window, cells) for kind, cells in layers.items()},
        blocked_passages=[(float(x), float(y)) for x, y in passage_centres],
        path=np.array([scan.pose[:2] for scan in scans]).reshape(-1, 2).T,
        reliable_fraction=float(is_reliable.mean()),
        old_inlier_ratio=old_inlier_ratio,
        held_out_inlier_ratio=old_inlier_ratio if new_grid is grid else _cross_validate(grid, scans, mask),
    )


def compute_inlier_ratio(grid: OccupancyGrid, points: Floats) -> float:
    """Return the fraction of `points` (2, n) that are within 0.1 m of the centre of an occupied cell."""
    coordinates = grid.to_cells(points)
    radius = _INLIER_DISTANCE / grid.resolution
    offsets = range(-int(radius + 0.5), int(radius + 0.5) + 1)
    is_inlier = np.zeros(points.shape[1], bool)
    for cells in (np.floor(coordinates) + np.array([[dx], [dy]]) for dx in offsets for dy in offsets):
        is_near = np.hypot(*(cells + 0.5 - coordinates)) <= max(radius, 0.71)
        is_inlier |= is_near & (get_cell_values(grid, cells) >= WALL_THRESHOLD)
    return float(is_inlier.mean()) if is_inlier.size else 0.0


def draw_updates(path: Path, updates: Sequence[MapUpdate], title: str) -> None:
    """Save an image of the last map, with the changes of every update."""
    grid = updates[-1].map
    points = np.hstack([each for update in updates for each in (update.path, *update.cells.values())])
    low, high = compute_grid_bounds(grid)
    bounds = np.array([np.maximum(points.min(axis=1) - 2, low - 1), np.minimum(points.max(axis=1) + 2, high + 1)])
    renderer = MapRenderer(grid, bounds)
    for update in updates:
        for kind, centres in update.cells.items():
            renderer.draw_cells(kind, centres, grid.resolution)
        for state, line in split_path(update.path, ["tracking"] * update.path.shape[1]):
            renderer.draw_line(state, line)
    renderer.save_png(path, title, "Check for added objects that are temporary, and removed ones that still exist.")


def _find_reliable_poses(run: SmoothedRun) -> Bools:
    variances = np.diagonal(run.track.covariances, axis1=1, axis2=2)
    is_precise = (variances[:, 0] + variances[:, 1] < _MAX_POSITION_SIGMA**2) & (variances[:, 2] < _MAX_YAW_SIGMA**2)
    is_reliable: Bools = run.track.confirmed & is_precise
    return is_reliable


def _select_scans(run: SmoothedRun, is_reliable: Bools) -> list[PosedScan]:
    """Return each lidar's keyframes among the reliable scans, in time order."""
    observations = [run.observations[index] for index in np.flatnonzero(is_reliable)]
    poses = [Pose(*pose) for pose in run.track.poses[is_reliable].tolist()]
    # These times are monotonic even if the clock jumped back.
    times = np.cumsum(np.diff([each.scan.stamp for each in observations], prepend=np.inf).clip(0)).tolist()
    scans: list[PosedScan] = []
    for lidar in sorted({each.scan.frame for each in observations}):
        indices = [index for index, each in enumerate(observations) if each.scan.frame == lidar]
        keyframes = [indices[k] for k in select_keyframes([times[i] for i in indices], [poses[i] for i in indices])]
        scans += [build_view(times[i], poses[i], observations[i], _MAX_POINTS_PER_SCAN) for i in keyframes]
    return sorted(scans, key=lambda scan: scan.time)


def _find_allowed_changes(
    grid: OccupancyGrid, scans: list[PosedScan], mask: OccupancyGrid | None
) -> tuple[Changes, Bools, Bools]:
    """Return the changes to apply, the cells that `mask` protects, and the added cells that would close a passage."""
    changes = find_changes(grid, scans)
    changed = changes.added | changes.removed | changes.freed
    masked = np.zeros_like(changed)
    if mask:
        mask_cells = mask.to_cells(_get_cell_centres(changes.window, changed))
        masked[changed] = get_cell_values(mask, mask_cells) >= WALL_THRESHOLD
    changes = changes._replace(
        added=changes.added & ~masked, removed=changes.removed & ~masked, freed=changes.freed & ~masked
    )
    blocking = find_blocking_cells(changes)
    return changes._replace(added=changes.added & ~blocking), masked, blocking


def _cross_validate(grid: OccupancyGrid, scans: list[PosedScan], mask: OccupancyGrid | None) -> float:
    """Return the inlier ratio of each half of `scans` on the map that the other half gives.

    The halves are contiguous. Interleaved scans share their pose errors and their temporary objects, and so would
    confirm any update.
    """
    first, second = scans[: len(scans) // 2], scans[len(scans) // 2 :]
    inlier_count = point_count = 0.0
    for training_scans, test_scans in ((first, second), (second, first)):
        changes, _, _ = _find_allowed_changes(grid, training_scans, mask)
        points = _collect_points(test_scans)
        inlier_count += compute_inlier_ratio(apply_changes(grid, changes), points) * points.shape[1]
        point_count += points.shape[1]
    return inlier_count / max(point_count, 1)


def _collect_points(scans: list[PosedScan]) -> Floats:
    """Return a subsample (2, n) of the scans' endpoints in the map frame."""
    return np.hstack([np.zeros((2, 0)), *(scan.pose.transform_points(scan.points[:, ::4]) for scan in scans)])


def _get_cell_centres(grid: OccupancyGrid, mask: Bools) -> Floats:
    return grid.to_points(np.array(np.nonzero(mask)[::-1]))
