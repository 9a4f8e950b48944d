"""Free-space analysis and path planning for the simulated robot."""

from collections.abc import Sequence
from functools import cached_property
from math import ceil, hypot

import numpy as np
from scipy import ndimage, sparse
from scipy.sparse.csgraph import dijkstra

from probloc_ros.arrays import Floats, Ints
from probloc_ros.errors import InputError
from probloc_ros.geometry.segments import Segments
from probloc_ros.maps.grid import FREE, OccupancyGrid
from probloc_ros.simulation.motion import ROBOT_RADIUS

_PLANNING_RESOLUTION = 0.1  # m
_MIN_ENDPOINT_CLEARANCE = 0.45  # m, at a random start or goal position
_MAX_RANDOM_PATH_COST = 30.0  # One metre of open space costs about 1.


class Navigator:
    """A planner on the largest connected component of free space that the robot fits in, excluding `clutter`."""

    def __init__(self, floor: OccupancyGrid, clutter: Segments) -> None:
        free = floor.cells == FREE
        column, row = floor.to_cells(clutter.sample_points(floor.resolution / 2)[0]).astype(int)
        inside = (row >= 0) & (row < free.shape[0]) & (column >= 0) & (column < free.shape[1])
        free[row[inside], column[inside]] = False
        self._floor = floor
        self._stride = ceil(_PLANNING_RESOLUTION / floor.resolution - 1e-6)
        distances = ndimage.distance_transform_edt(np.pad(free, 1))[1:-1, 1:-1]
        self._clearance = distances[:: self._stride, :: self._stride] * floor.resolution
        labels, count = ndimage.label(self._clearance > ROBOT_RADIUS + 0.06)
        if not count:
            raise InputError(f"The world has no free space for a robot {2 * ROBOT_RADIUS} m wide. Is it in metres?")
        sizes = np.bincount(labels.ravel()).astype(float)
        is_border = np.ones(labels.shape, bool)
        is_border[4:-4, 4:-4] = False
        # A component at the border is probably outdoor space saved as free.
        sizes[np.unique(labels[is_border])] *= 0.02
        self._rows, self._columns = np.nonzero(labels == sizes[1:].argmax() + 1)
        self._points = floor.to_points(np.array([self._columns, self._rows]) * self._stride)
        self._node_clearances = self._clearance[self._rows, self._columns]
        self._is_endpoint = self._node_clearances >= min(_MIN_ENDPOINT_CLEARANCE, self._node_clearances.max())
        self.free_positions: Floats = self._points[:, self._is_endpoint]

    def get_clearance(self, points: Floats) -> Floats:
        """Return the approximate distance in m from `points` (2, n) to the nearest obstacle; 0 outside free space."""
        column, row = np.rint((self._floor.to_cells(points) - 0.5) / self._stride).astype(int)
        rows, columns = self._clearance.shape
        inside = (row >= 0) & (row < rows) & (column >= 0) & (column < columns)
        clearance: Floats = self._clearance[row * inside, column * inside] * inside
        return clearance

    def sample_position(
        self, rng: np.random.Generator, away_from: Sequence[float] | None = None
    ) -> tuple[float, float]:
        """Return a random one of `free_positions`, at least 5 m from `away_from` if the world is large enough."""
        positions = self.free_positions
        if away_from is not None:
            distances = np.hypot(positions[0] - away_from[0], positions[1] - away_from[1])
            positions = positions[:, distances >= min(5.0, distances.max() / 2)]
        x, y = positions[:, rng.integers(positions.shape[1])].tolist()
        return x, y

    def plan_path(self, start: Sequence[float], end: Sequence[float]) -> Floats:
        """Return the path (2, n) between the reachable cells nearest to `start` and to `end`."""
        source, target = self._find_nearest_node(start), self._find_nearest_node(end)
        # Most paths are short, so try a much cheaper cost-limited search first.
        for limit in (2 * hypot(end[0] - start[0], end[1] - start[1]) + 2, np.inf):
            costs, predecessors = dijkstra(self._graph, indices=source, return_predecessors=True, limit=limit)
            if np.isfinite(costs[target]):
                break
        return self._reconstruct_path(predecessors, target)

    def plan_random_path(self, start: Sequence[float], rng: np.random.Generator) -> Floats:
        """Return a path (2, n) to a random goal, sampled with probability proportional to its path cost."""
        costs, predecessors = dijkstra(
            self._graph, indices=self._find_nearest_node(start), return_predecessors=True, limit=_MAX_RANDOM_PATH_COST
        )
        weights = np.where(np.isfinite(costs), costs * (self._is_endpoint + 1e-6) + 1e-12, 0.0)
        return self._reconstruct_path(predecessors, int(rng.choice(len(weights), p=weights / weights.sum())))

    def compute_reachable_distance(self, point: Sequence[float]) -> float:
        """Return the distance in m from `point` to the nearest reachable cell."""
        return hypot(*self._points[:, self._find_nearest_node(point)] - point[:2])

    def _find_nearest_node(self, point: Sequence[float]) -> int:
        return int(((self._points[0] - point[0]) ** 2 + (self._points[1] - point[1]) ** 2).argmin())

    def _reconstruct_path(self, predecessors: Ints, node: int) -> Floats:
        nodes = [node]
        while (node := predecessors[node]) >= 0:
            nodes.append(node)
        return self._points[:, nodes[::-1]]

    @cached_property
    def _graph(self) -> sparse.csr_matrix:
        """The 16-connected grid graph, with edge costs that increase near obstacles."""
        count = len(self._rows)
        nodes = np.full(np.add(self._clearance.shape, 2), -1, np.int32)  # The padding also covers negative indices.
        nodes[self._rows, self._columns] = np.arange(count)
        row_offsets, column_offsets = np.array(
            [(r, c) for r in range(-2, 3) for c in range(-2, 3) if np.gcd(r, c) == 1]
        ).T
        neighbours = nodes[self._rows[:, None] + row_offsets, self._columns[:, None] + column_offsets]
        is_edge = neighbours >= 0
        lengths = np.hypot(row_offsets, column_offsets) * self._stride * self._floor.resolution
        costs = lengths * (1 + (0.4 / self._node_clearances[neighbours]) ** 4)
        row_starts = np.append(0, is_edge.sum(axis=1).cumsum())
        return sparse.csr_matrix((costs[is_edge], neighbours[is_edge], row_starts), shape=(count, count))
