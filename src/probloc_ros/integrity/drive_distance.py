"""Predicts how far the robot must drive forward until its scans tell the best hypothesis from the others."""

from math import ceil, dist

import numpy as np

from probloc_ros.arrays import Floats
from probloc_ros.geometry.se2 import between, compose_batch
from probloc_ros.geometry.symmetric import Vector
from probloc_ros.maps.coarse import CoarseMap
from probloc_ros.maps.grid import OccupancyGrid
from probloc_ros.models.scan import Observation
from probloc_ros.relocalization.belief import Belief

_MAX_DISTANCE = 40  # m, in steps of 1 m
_CLEARANCE = 0.5  # m at which the robot stops before a wall
_MAX_RANGE = 30.0  # m
_RAY_COUNT = 72
_HYPOTHESIS_COUNT = 8
_RANGE_TOLERANCE = 0.7  # m; the coarse grid changes a range by less
_MIN_DIFFERING_FRACTION = 0.05  # of the visible surface, for two scans to differ
_UPDATE_OFFSET = 1.0, 0.5  # m and rad of motion after which the prediction is repeated


class DriveDistancePredictor:
    """Casts rays on the coarse map, and only after the robot has moved or the best hypothesis has changed."""

    def __init__(self, coarse: CoarseMap) -> None:
        self._coarse = coarse
        self._grid: OccupancyGrid | None = None
        self._pose: Vector | None = None  # the best hypothesis at the latest prediction
        self._distance: int | None = None

    def get_distance(self, belief: Belief, pose: Vector, observation: Observation) -> int | None:
        """Return the distance in m from the best hypothesis's `pose`, or None if no straight drive is enough."""
        last = self._pose
        if not last or dist(last[:2], pose[:2]) > _UPDATE_OFFSET[0] or abs(between(last, pose)[2]) > _UPDATE_OFFSET[1]:
            self._grid = self._grid or self._coarse.to_grid()
            weights, peaks = belief.weights, belief.gaussians[:, :3]
            order = np.argsort(-weights.probabilities)[: min(weights.plausible_count, _HYPOTHESIS_COUNT)]
            indices = np.append(weights.best, order[order != weights.best])
            x, y, yaw = peaks[weights.best].tolist()
            poses = compose_batch(np.ascontiguousarray(peaks[indices].T), between((x, y, yaw), pose))
            rays = observation.build_rays()[:, :: ceil(len(observation.scan.ranges) / _RAY_COUNT)]
            max_range = observation.scan.range_max if 0 < observation.scan.range_max < _MAX_RANGE else _MAX_RANGE
            self._pose, self._distance = pose, predict_drive_distance(self._grid, poses, rays, max_range)
        return self._distance


def predict_drive_distance(grid: OccupancyGrid, poses: Floats, rays: Floats, max_range: float) -> int | None:
    """Return after how many m the scan from the first of `poses` (3, n) has differed from that of each other one.

    A pose also differs once it has driven into a wall. Return None if the first pose reaches a wall before that.
    """
    free_distances = grid.cast_rays(poses, np.zeros((3, 1)), _MAX_DISTANCE + 1)[:, 0]
    distances = np.arange(np.clip(free_distances[0] - _CLEARANCE, 0.5, _MAX_DISTANCE + 0.5))
    path = np.repeat(poses[:, None], len(distances), axis=1)  # (3, distances, poses)
    path[:2] += distances[:, None] * np.array([np.cos(poses[2]), np.sin(poses[2])])[:, None]
    ranges = np.minimum(grid.cast_rays(path.reshape(3, -1), rays, max_range), max_range)
    ranges = ranges.reshape(len(distances), poses.shape[1], rays.shape[1])
    surfaces = np.minimum(ranges[:, 1:], ranges[:, :1])  # that a ray covers, up to a constant factor
    is_different = np.abs(ranges[:, 1:] - ranges[:, :1]) > _RANGE_TOLERANCE
    differing_fractions = (surfaces * is_different).sum(axis=2) / surfaces.sum(axis=2)
    # The differences that the map already predicts here have not been enough, as among restocked racks.
    min_fractions = _MIN_DIFFERING_FRACTION + 2 * differing_fractions[0]
    differs = (differing_fractions >= min_fractions) | (distances[:, None] > free_distances[1:])
    sufficient = distances[np.logical_or.accumulate(differs).all(axis=1) & (distances > 0)]
    return int(sufficient[0]) if len(sufficient) else None
