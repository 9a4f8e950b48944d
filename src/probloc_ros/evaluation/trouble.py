"""Accumulates where on the map runs had trouble."""

import hashlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from probloc_ros.arrays import Floats, Ints
from probloc_ros.io.bag_reader import Bag
from probloc_ros.io.maps import load_map
from probloc_ros.io.topics import read_recorded_map
from probloc_ros.io.trajectories import Trajectory
from probloc_ros.maps.grid import OccupancyGrid
from probloc_ros.report.checks import select_rows_after
from probloc_ros.report.metrics import interpolate_poses, is_correct_pose

CELL_SIZE = 0.5  # m
LAYERS = ("visited", "low_fitness", "unconfirmed", "misled")  # the columns of TroubleRecord.seconds
_LOW_FITNESS = 0.5
_MAX_SCAN_INTERVAL = 1.0  # s that one scan can stand for; a longer interval is a gap in the recording


@dataclass(frozen=True)
class MapSource:
    """Where a map can be loaded from. Two sources are equal if their maps are."""

    digest: str
    path: Path = field(compare=False)  # of a map file, or of a bag with a map
    topic: str | None = field(compare=False)  # None for a map file

    @classmethod
    def from_grid(cls, grid: OccupancyGrid, path: Path, topic: str | None) -> "MapSource":
        """Return the source of `grid`, which was loaded from `path` and `topic`."""
        digest = hashlib.sha256(np.ascontiguousarray(grid.cells).data)
        digest.update(repr((grid.cells.shape, grid.resolution, tuple(grid.origin))).encode())
        return cls(digest.hexdigest(), path, topic)


class TroubleRecord(NamedTuple):
    """The time that one run spent in each cell that it visited."""

    map: MapSource
    cells: Ints  # (n, 2): x and y in the map frame, in units of CELL_SIZE
    seconds: Floats  # (n, LAYERS)


def load_grid_from(path: Path, topic: str | None) -> OccupancyGrid:
    """Return the map in the file `path`, or on `topic` of the bag `path`. An empty `topic` is discovered."""
    if topic is None:
        map = load_map(path)
        return map if isinstance(map, OccupancyGrid) else map.to_grid()
    with Bag(path) as bag:
        return read_recorded_map(bag, topic or None)[1]


def record_trouble(map: MapSource, estimate: Trajectory, truth: Trajectory | None, skip: float) -> TroubleRecord:
    """Attribute each scan's time to the true position, or without one to the last position that was `tracking`.

    `truth` must be in the map's frame. Without it, the time before the first confirmed pose has no position.
    """
    has_pose = np.isfinite(estimate.poses[0])
    tracking = has_pose if estimate.tracking is None else estimate.tracking & has_pose
    last_tracked_rows = np.maximum.accumulate(np.where(tracking, np.arange(len(tracking)), -1))
    positions = np.where(last_tracked_rows >= 0, estimate.poses[:2, last_tracked_rows], np.nan)
    is_misled = np.zeros(len(tracking), bool)
    if truth is not None:
        true_poses, _, is_covered = interpolate_poses(truth, estimate.stamps)
        positions = np.where(is_covered, true_poses[:2], positions)
        is_misled = tracking & is_covered & ~is_correct_pose(estimate.poses, true_poses)
    has_low_fitness = tracking & (False if estimate.fitness is None else estimate.fitness < _LOW_FITNESS)
    flags = np.column_stack([np.ones(len(tracking)), has_low_fitness, ~tracking, is_misled])
    intervals = np.diff(estimate.stamps, append=estimate.stamps[-1]).clip(0, _MAX_SCAN_INTERVAL)
    included = select_rows_after(estimate, skip) & np.isfinite(positions[0])
    cells = np.floor(positions[:, included].T / CELL_SIZE).astype(np.int64)
    return TroubleRecord(map, *sum_by_cell(cells, (flags * intervals[:, None])[included]))


def sum_by_cell(cells: Ints, values: Floats) -> tuple[Ints, Floats]:
    """Return the distinct rows of `cells`, and the sum of the rows of `values` for each."""
    distinct_cells, inverse = np.unique(cells, axis=0, return_inverse=True)
    sums = np.zeros((len(distinct_cells), values.shape[1]))
    np.add.at(sums, inverse.ravel(), values)
    return distinct_cells, sums
