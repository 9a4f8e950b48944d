"""Procedural generation of buildings by binary space partitioning."""

from collections.abc import Iterator
from functools import lru_cache

import numpy as np
from scipy import ndimage

from probloc_ros.arrays import Bools, Floats
from probloc_ros.geometry.pose import Pose
from probloc_ros.geometry.segments import Segments
from probloc_ros.maps.world import WallWorld

_RESOLUTION = 0.1  # m per cell; the widths below are in cells.
_MIN_ROOM_WIDTH = 28
_DOOR_WIDTH = 10
_CORRIDOR_WIDTH = 20


@lru_cache(maxsize=4)  # Sites are cached by the identity of their world.
def generate_building(seed: int, width: float = 26.0, height: float = 18.0) -> WallWorld:
    """Return a `width` x `height` m building of connected rooms and corridors, with furniture and clutter."""
    rng = np.random.default_rng(seed)
    floor = np.zeros((round(height / _RESOLUTION) + 2, round(width / _RESOLUTION) + 2), bool)
    floor[1:-1, 1:-1] = True
    _partition_space(floor[1:-1, 1:-1], rng)
    clearance = ndimage.distance_transform_edt(floor) * _RESOLUTION
    rows, columns = np.nonzero(clearance > 1.2)
    furniture = list(
        generate_boxes(np.array([columns + 0.5, rows + 0.5]) * _RESOLUTION, round(width * height / 12), rng)
    )
    outline = Segments(
        np.vstack([_find_horizontal_edges(floor), _find_horizontal_edges(floor.T)[:, [1, 0, 3, 2]]]) * _RESOLUTION
    )
    return WallWorld(outline + Segments.from_polylines(furniture[::2]), Segments.from_polylines(furniture[1::2]))


def generate_boxes(positions: Floats, count: int, rng: np.random.Generator) -> Iterator[Floats]:
    """Yield up to `count` closed box outlines, centred on random `positions` (2, n) more than 2 m apart."""
    corners = np.array([[-1, 1, 1, -1, -1], [-1, -1, 1, 1, -1]])
    for _ in range(count):
        if positions.size:
            x, y = positions[:, rng.integers(positions.shape[1])]
            yield Pose(x, y, rng.uniform(0, np.pi)).transform_points(corners * rng.uniform(0.15, (0.5, 0.3))[:, None]).T
            positions = positions[:, np.hypot(positions[0] - x, positions[1] - y) > 2.0]


def _partition_space(space: Bools, rng: np.random.Generator) -> None:
    """Split `space` in place across its longer side with a wall or a corridor, recurse, then add doors."""
    space = space if space.shape[0] >= space.shape[1] else space.T
    length, width = space.shape
    if length < max(2 * _MIN_ROOM_WIDTH + 2, rng.integers(50, 100)):
        corner = space[:: rng.choice((-1, 1)), :: rng.choice((-1, 1))]
        corner[: rng.integers(0, 12), : rng.integers(4, 10)] = False
        return
    divider_width = _CORRIDOR_WIDTH + 2 if length > 130 and width > 80 else 1
    split_index = int(rng.integers(_MIN_ROOM_WIDTH, length - _MIN_ROOM_WIDTH - divider_width))
    for part, wall_index in (
        (space[:split_index], split_index),
        (space[split_index + divider_width :], split_index + divider_width - 1),
    ):
        _partition_space(part, rng)
        space[wall_index] = False
    for wall_index in {split_index, split_index + divider_width - 1}:
        is_clear = (space[wall_index - 8 : wall_index] & space[wall_index + 1 : wall_index + 9]).min(axis=0)
        for section in np.array_split(np.arange(width), width // 70 + 1):
            door_candidates = np.flatnonzero(
                ndimage.minimum_filter1d(is_clear[section], _DOOR_WIDTH + 2, mode="constant")
            )
            if len(door_candidates):
                centre = section[rng.choice(door_candidates)]
                space[wall_index, centre - _DOOR_WIDTH // 2 : centre + _DOOR_WIDTH // 2] = True


def _find_horizontal_edges(floor: Bools) -> Floats:
    """Return the horizontal boundary segments (n, 4) of `floor` as x1, y1, x2, y2, in cells."""
    boundary = np.pad(floor[1:] != floor[:-1], ((1, 0), (1, 1)))
    row, column = np.nonzero(boundary[:, 1:] != boundary[:, :-1])
    return np.array([column[::2], row[::2], column[1::2], row[1::2]], np.float64).T
