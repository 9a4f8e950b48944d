"""A topological map of rooms and doorways."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from math import dist
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from probloc_ros.arrays import Floats, Ints
from probloc_ros.errors import InputError
from probloc_ros.geometry.segments import Segments
from probloc_ros.jit import kernel

DOORWAY_RADIUS = 1.0  # m


class Doorway(NamedTuple):
    """A point that connects two rooms."""

    rooms: tuple[str, str]
    x: float
    y: float


Location = str | Doorway | None  # a room name, a doorway, or None for outside both


def describe_location(location: Location) -> str:
    """Return the display name of `location`."""
    if isinstance(location, Doorway):
        return "doorway between {} and {}".format(*location.rooms)
    return "nowhere" if location is None else location


class FloorPlan:
    """Rooms as polygons (vertices, 2), closed or not, and their doorways.

    A point outside all rooms is in the nearest doorway within DOORWAY_RADIUS, if there is one.
    """

    def __init__(self, rooms: Mapping[str, ArrayLike], doorways: Iterable[Doorway]) -> None:
        self.rooms = {name: _parse_polygon(name, vertices) for name, vertices in rooms.items()}
        self.doorways = tuple(doorways)
        if not self.rooms:
            raise InputError("there are no rooms. Give at least one.")
        self.locations: tuple[Location, ...] = (*self.rooms, *self.doorways, None)
        self.outlines = [
            Segments.from_polylines([np.vstack([polygon, polygon[:1]])]) for polygon in self.rooms.values()
        ]
        for doorway in self.doorways:
            self._validate_doorway(doorway)
        self._edges = np.vstack([outline.ends for outline in self.outlines])
        self._edge_offsets = np.cumsum([0, *map(len, self.outlines)])
        self._boxes = np.array([np.concatenate(outline.compute_bounds()) for outline in self.outlines])
        self._doorway_points = np.array([(doorway.x, doorway.y) for doorway in self.doorways], np.float64).reshape(
            -1, 2
        )

    def locate(self, point: ArrayLike) -> Location:
        """Return the location that contains `point`, which may be a pose."""
        return self.locations[self.locate_indices(np.asarray(point)[:2, None]).item()]

    def locate_indices(self, points: Floats) -> Ints:
        """Return the index into `locations` of each of `points`, shaped (2, n) or (3, n)."""
        return _locate_points(
            np.ascontiguousarray(points[:2], np.float64),
            self._edges,
            self._edge_offsets,
            self._boxes,
            self._doorway_points,
        )

    def compute_probabilities(self, particles: Floats, weights: Floats | None = None) -> dict[Location, float]:
        """Return the probability of each location that contains a particle, in descending order."""
        totals = np.bincount(self.locate_indices(particles), weights)
        occupied_indices = sorted(np.flatnonzero(totals).tolist(), key=lambda index: -totals[index])
        return {self.locations[index]: float(totals[index] / totals.sum()) for index in occupied_indices}

    def project_onto_outline(self, room: int, point: Floats) -> Floats:
        """Return the point nearest to `point` on the outline of the room with index `room`."""
        ends = self.outlines[room].ends
        start = ends[:, :2]
        extent = ends[:, 2:] - ends[:, :2]
        fractions = (((point - start) * extent).sum(axis=1) / (extent**2).sum(axis=1)).clip(0, 1)
        nearest = start + fractions[:, None] * extent
        return np.array(nearest[np.hypot(*(nearest - point).T).argmin()])

    def _validate_doorway(self, doorway: Doorway) -> None:
        point = np.array([doorway.x, doorway.y])
        name = f"the doorway at ({doorway.x:g}, {doorway.y:g})"
        for room in doorway.rooms:
            if room not in self.rooms:
                raise InputError(f'{name} names an unknown room, "{room}". Add that room or correct the name.')
            distance = dist(point, self.project_onto_outline(self.locations.index(room), point))
            if distance > 2 * DOORWAY_RADIUS:
                raise InputError(
                    f'{name} is {distance:.1f} m from the room "{room}". Put it on the edge of both its rooms.'
                )


def _parse_polygon(name: str, vertices: ArrayLike) -> Floats:
    """Return the distinct `vertices` in anticlockwise order. Raise InputError if they enclose no area."""
    with suppress(TypeError, ValueError, OverflowError):
        polygon: Floats = np.array(vertices, np.float64)
        if polygon.ndim == 2 and polygon.shape[1] == 2 and np.isfinite(polygon).all():
            polygon = polygon[np.roll(polygon @ (1, 1j), -1) != polygon @ (1, 1j)]
            x, y = (polygon - polygon[:1]).T
            if area := x @ np.roll(y, -1) - y @ np.roll(x, -1):
                return np.array(polygon if area > 0 else polygon[::-1])
    raise InputError(f'the room "{name}" is not a polygon. Give finite [x, y] points that enclose an area.')


@kernel
def _locate_points(points: Floats, edges: Floats, edge_offsets: Ints, boxes: Floats, doorway_points: Floats) -> Ints:
    room_count = len(boxes)
    location_indices = np.full(points.shape[1], room_count + len(doorway_points))
    for i in range(len(location_indices)):
        x = points[0, i]
        y = points[1, i]
        inside = False
        for room in range(room_count):
            if boxes[room, 0] <= x <= boxes[room, 2] and boxes[room, 1] <= y <= boxes[room, 3]:
                for edge in range(edge_offsets[room], edge_offsets[room + 1]):
                    x1, y1, x2, y2 = edges[edge, 0], edges[edge, 1], edges[edge, 2], edges[edge, 3]
                    # Edges are half open, so a vertex level with the point counts once.
                    inside ^= (y1 > y) != (y2 > y) and x < x1 + (y - y1) * (x2 - x1) / (y2 - y1)
                if inside:
                    location_indices[i] = room
                    break
        min_squared_distance = DOORWAY_RADIUS**2
        for doorway in range(0 if inside else len(doorway_points)):
            squared_distance = (x - doorway_points[doorway, 0]) ** 2 + (y - doorway_points[doorway, 1]) ** 2
            if squared_distance < min_squared_distance:
                location_indices[i] = room_count + doorway
                min_squared_distance = squared_distance
    return location_indices
