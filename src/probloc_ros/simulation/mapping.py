"""Occupancy grid mapping from noisy simulated scans, which imitates a SLAM map."""

import numpy as np

from probloc_ros.arrays import Floats, Ints
from probloc_ros.geometry.pose import Pose
from probloc_ros.geometry.segments import Segments
from probloc_ros.jit import kernel
from probloc_ros.maps.grid import FREE, OCCUPIED, UNKNOWN, OccupancyGrid

_MAX_RANGE = 10.0
_RAY_COUNT = 360
_POSITIONS_PER_SCAN = 80  # about one scan per square metre
_RANGE_NOISE = 0.015  # m
_POSE_NOISE = (0.01, 0.01, 0.002)  # m, m, rad
_MIN_HIT_RATIO = 0.25  # A cell is occupied if more than this fraction of the rays that reach it end in it.


def build_surveyed_map(
    walls: Segments, positions: Floats, resolution: float, rng: np.random.Generator
) -> OccupancyGrid:
    """Return a grid of `walls` from noisy scans at some `positions` (2, n), with a randomly rotated origin."""
    scan_count = positions.shape[1] // _POSITIONS_PER_SCAN + 20
    poses = np.vstack(
        [positions[:, rng.integers(positions.shape[1], size=scan_count)], rng.uniform(-np.pi, np.pi, scan_count)]
    )
    rays = np.outer([0, 0, 1], np.linspace(-np.pi, np.pi, _RAY_COUNT, endpoint=False))
    ranges = walls.cast_rays(poses, rays, _MAX_RANGE) + rng.normal(0.0, _RANGE_NOISE, (scan_count, _RAY_COUNT))
    x, y, yaw = poses + rng.normal(0.0, _POSE_NOISE, (scan_count, 3)).T
    scan_indices, ray_indices = np.nonzero(np.isfinite(ranges))
    angles = yaw[scan_indices] + rays[2, ray_indices]
    starts = np.array([x[scan_indices], y[scan_indices]])
    ends = starts + ranges[scan_indices, ray_indices] * np.array([np.cos(angles), np.sin(angles)])

    grid_frame = Pose(yaw=rng.uniform(0.05, 0.25) * rng.choice((-1.0, 1.0)))
    extent = grid_frame.inverse().transform_points(np.hstack([positions, starts, ends]))
    corner = extent.min(axis=1) - 0.5
    columns, rows = ((extent.max(axis=1) + 0.5 - corner) / resolution).astype(int) + 1
    grid = OccupancyGrid(
        np.full((rows, columns), UNKNOWN, np.int8), resolution, grid_frame.compose(Pose(*corner.tolist()))
    )
    visits, hits = np.zeros((2, rows, columns), np.int32)
    _count_visits_and_hits(grid.to_cells(starts), grid.to_cells(ends), visits, hits)
    grid.cells[visits > 0] = FREE
    grid.cells[hits > _MIN_HIT_RATIO * visits] = OCCUPIED
    return grid


@kernel
def _count_visits_and_hits(starts: Floats, ends: Floats, visits: Ints, hits: Ints) -> None:
    for i in range(starts.shape[1]):
        x, y = ends[0, i], ends[1, i]
        dx, dy = starts[0, i] - x, starts[1, i] - y
        steps = max(abs(dx), abs(dy), 1.0)
        hits[int(y), int(x)] += 1
        for step in range(int(steps) + 1):
            visits[int(y + dy * step / steps), int(x + dx * step / steps)] += 1
