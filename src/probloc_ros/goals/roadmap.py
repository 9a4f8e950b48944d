"""The visibility graph that routes are planned on.

Its nodes are the doorways and, in each room, a point just inside each doorway and each reflex corner. Mutually visible
nodes of a room are connected. A location index is an index into `FloorPlan.locations`.
"""

import numpy as np
from scipy import sparse

from probloc_ros.arrays import Floats, Ints
from probloc_ros.maps.rooms import FloorPlan

_PROBE_CIRCLE = 0.02 * np.array([f(np.linspace(0, 2 * np.pi, 64, endpoint=False)) for f in (np.cos, np.sin)])


class Roadmap:
    """Nodes at `points` (2, n) in the locations `location_indices`, with the edge lengths in m in `graph`."""

    def __init__(self, plan: FloorPlan) -> None:
        self.plan = plan
        room_count = len(plan.rooms)
        points = [np.array([doorway.x, doorway.y]) for doorway in plan.doorways]
        location_indices = list(range(room_count, room_count + len(points)))
        edges = []
        self._is_convex = [True] * len(plan.locations)
        for room, (name, polygon) in enumerate(plan.rooms.items()):
            doorway_indices = [
                doorway_index for doorway_index, doorway in enumerate(plan.doorways) if name in doorway.rooms
            ]
            room_nodes = [
                self.find_interior_point(room, point)
                for point in (
                    *(points[doorway_index] for doorway_index in doorway_indices),
                    *_find_reflex_vertices(polygon),
                )
            ]
            edges += [
                (doorway_index, len(points) + i, np.hypot(*room_nodes[i] - points[doorway_index]))
                for i, doorway_index in enumerate(doorway_indices)
            ]
            self._is_convex[room] = len(room_nodes) == len(doorway_indices)
            if room_nodes:
                lengths = self.compute_visible_distances(room, np.transpose(room_nodes), np.transpose(room_nodes))
                edges += [(len(points) + i, len(points) + j, lengths[i, j]) for i, j in np.argwhere(lengths < np.inf)]
            points += room_nodes
            location_indices += [room] * len(room_nodes)
        self.points = np.reshape(points, (-1, 2)).T
        self.location_indices = np.array(location_indices, int)
        first, second, length = np.reshape(edges, (-1, 3)).T
        ends = first.astype(np.int32), second.astype(np.int32)
        self.graph = sparse.csr_matrix((length + 1e-9, ends), shape=(len(points), len(points)))

    def get_location_nodes(self, location_index: int, points: Floats) -> tuple[Ints, Floats]:
        """Return the node indices of a location, and the distances (n, nodes) to them from `points` (2, n) in it."""
        nodes = np.flatnonzero(self.location_indices == location_index)
        return nodes, self.compute_visible_distances(location_index, points, self.points[:, nodes])

    def compute_visible_distances(self, location_index: int, points: Floats, targets: Floats) -> Floats:
        """Return the distances (n, m) from `points` to `targets` in one location; inf where a wall is between them."""
        dx, dy = targets[:, None, :] - points[:, :, None]
        lengths: Floats = np.hypot(dx, dy)
        if self._is_convex[location_index]:
            return lengths
        # The tolerances keep a point on a wall from being occluded by that wall.
        poses = np.array(np.broadcast_arrays(targets[0], targets[1], np.arctan2(-dy, -dx))).reshape(3, -1)
        ranges = (
            self.plan.outlines[location_index].cast_rays(poses, np.array([[1e-6], [0.0], [0.0]])).reshape(lengths.shape)
        )
        return np.where(ranges >= lengths - 1e-4, lengths, np.inf)

    def find_interior_point(self, room: int, point: Floats) -> Floats:
        """Return a point strictly inside the room with index `room`, as close as possible to `point`."""
        if self.plan.locate_indices(point[:, None]).item() != room:
            point = self.plan.project_onto_outline(room, point)
        probes = point[:, None] + _PROBE_CIRCLE
        inside = self.plan.locate_indices(probes) == room
        return probes[:, inside].mean(axis=1) if inside.any() else point


def _find_reflex_vertices(polygon: Floats) -> Floats:
    """Return the vertices at which the anticlockwise `polygon` turns right."""
    incoming = polygon - np.roll(polygon, 1, axis=0)
    outgoing = np.roll(polygon, -1, axis=0) - polygon
    corners: Floats = polygon[incoming[:, 0] * outgoing[:, 1] - incoming[:, 1] * outgoing[:, 0] < -1e-9]
    return corners
