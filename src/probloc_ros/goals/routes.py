"""Shortest routes through doorways. Furniture is ignored."""

from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np
from scipy.sparse.csgraph import dijkstra

from probloc_ros.arrays import Floats
from probloc_ros.errors import InputError
from probloc_ros.goals.roadmap import Roadmap
from probloc_ros.maps.rooms import Doorway, FloorPlan, Location

Endpoint = Location | Sequence[float]  # a room, a doorway, a point or a pose


class Route(NamedTuple):
    """The rooms and doorways in order, the waypoints (2, n), and the length in metres."""

    locations: tuple[Location, ...]
    points: Floats
    length: float


class Router:
    """A route planner on a floor plan."""

    def __init__(self, plan: FloorPlan) -> None:
        self.plan = plan
        self._roadmap = Roadmap(plan)

    def route(self, start: Endpoint, end: Endpoint) -> Route | None:
        """Return the shortest route between two rooms, doorways or points, or None if there is none."""
        return RouteTable(self._roadmap, self._resolve_endpoint(end)).find_route(self._resolve_endpoint(start), 0)

    def _resolve_endpoint(self, endpoint: Endpoint) -> Floats:
        if isinstance(endpoint, Doorway):
            return np.array([[endpoint.x], [endpoint.y]])
        if isinstance(endpoint, str):
            if endpoint not in self.plan.rooms:
                raise InputError(f'There is no room "{endpoint}". The rooms are {", ".join(self.plan.rooms)}.')
            return self._roadmap.find_interior_point(
                self.plan.locations.index(endpoint), self.plan.rooms[endpoint].mean(axis=0)
            )[:, None]
        return np.full((2, 1), np.nan) if endpoint is None else np.array(endpoint[:2], np.float64)[:, None]


class RouteTable:
    """Precomputed shortest paths from every roadmap node to each of the fixed `targets` (2, m)."""

    def __init__(self, roadmap: Roadmap, targets: Floats) -> None:
        self._roadmap = roadmap
        self._targets = targets
        self._target_locations = roadmap.plan.locate_indices(targets)
        self._costs = np.full(
            (len(self._target_locations), len(roadmap.location_indices)), np.inf
        )  # from each node to each target
        self._next_nodes = np.full(self._costs.shape, -1)  # the next node on that path
        for target, location_index in enumerate(self._target_locations.tolist()):
            exit_nodes, (lengths,) = roadmap.get_location_nodes(location_index, targets[:, [target]])
            if len(exit_nodes):
                node_distances, predecessors = dijkstra(
                    roadmap.graph, directed=False, indices=exit_nodes, return_predecessors=True
                )
                best = (node_distances + lengths[:, None]).argmin(axis=0), np.arange(len(roadmap.location_indices))
                self._costs[target] = node_distances[best] + lengths[best[0]]
                self._next_nodes[target] = predecessors[best]

    def compute_distances(self, points: Floats) -> Floats:
        """Return the route lengths (n, m) from `points` (2, n) to the targets; inf where there is no route."""
        roadmap = self._roadmap
        point_locations = roadmap.plan.locate_indices(points)
        distances = np.full((points.shape[1], len(self._target_locations)), np.inf)
        for location_index in set(point_locations.tolist()) - {len(roadmap.plan.locations) - 1}:
            rows = np.flatnonzero(point_locations == location_index)
            is_local_target = self._target_locations == location_index
            exit_nodes, lengths = roadmap.get_location_nodes(location_index, points[:, rows])
            shortest = (lengths[:, None, :] + self._costs[:, exit_nodes]).min(axis=2, initial=np.inf)
            if is_local_target.any():
                direct = roadmap.compute_visible_distances(
                    location_index, points[:, rows], self._targets[:, is_local_target]
                )
                shortest[:, is_local_target] = np.minimum(shortest[:, is_local_target], direct)
            distances[rows] = shortest
        return distances

    def find_route(self, start: Floats, target: int) -> Route | None:
        """Return the route from `start` (2, 1) to the target with index `target`, or None if there is none."""
        roadmap = self._roadmap
        end = self._targets[:, [target]]
        length = float(self.compute_distances(start)[0, target])
        if length == np.inf:
            return None
        location_index = roadmap.plan.locate_indices(start).item()
        nodes = []
        if (
            location_index != self._target_locations[target]
            or roadmap.compute_visible_distances(location_index, start, end).item() > length + 1e-9
        ):
            exit_nodes, (lengths,) = roadmap.get_location_nodes(location_index, start)
            nodes = [exit_nodes[(lengths + self._costs[target, exit_nodes]).argmin()]]
            while (node := self._next_nodes[target, nodes[-1]]) >= 0:
                nodes.append(node)
        visited = groupby([location_index, *roadmap.location_indices[nodes], self._target_locations[target]])
        locations = tuple(roadmap.plan.locations[index] for index, _ in visited)
        return Route(locations, np.hstack([start, roadmap.points[:, nodes], end]), length)
