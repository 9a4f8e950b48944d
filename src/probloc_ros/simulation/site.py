"""World loading and preprocessing. This is the slow part of a simulation, so sites are cached."""

from functools import cache, lru_cache
from pathlib import Path

import numpy as np
from scipy import ndimage, sparse

from probloc_ros.arrays import Floats, Ints
from probloc_ros.errors import InputError
from probloc_ros.geometry.segments import Segments
from probloc_ros.io.maps import load_map
from probloc_ros.maps.grid import WALL_THRESHOLD, OccupancyGrid
from probloc_ros.maps.world import Map, WallWorld
from probloc_ros.resources import share_path
from probloc_ros.simulation.buildings import generate_boxes, generate_building
from probloc_ros.simulation.layouts import LAYOUTS, generate_racks, make_rectangle
from probloc_ros.simulation.map_faults import MAX_FURNITURE_SIZE
from probloc_ros.simulation.navigation import Navigator

WORLDS = ("office", "apartment", "warehouse", "corridor", "twin_rooms")
_LEG_WIDTH = 0.05  # m
_MAX_OBSTACLE_SIZE = 5.0  # m; a car, but no wall


def get_world_path(name: str) -> Path:
    """Return the path of the built-in world `name`, or `name` itself as a path."""
    path = share_path(f"maps/{name}.json") if name in WORLDS else Path(name).expanduser()
    if not path.suffix and not path.exists():
        names = ", ".join([*WORLDS, *LAYOUTS, "racks", "random"])
        raise InputError(f'world: "{name}" is unknown. Give {names} or the path of a map file.')
    return path


def resolve_world(name: str, seed: int = 0) -> Map:
    """Return the built-in world `name`, the generated world for `seed`, or the map in the file `name`."""
    if name == "random":
        return generate_building(seed)
    if name == "racks":
        return generate_racks(seed)
    return _load_builtin_world(name) if name in WORLDS or name in LAYOUTS else load_map(get_world_path(name))


class Site:
    """A world's walls, its clutter if `cluttered`, its exact occupancy grid, and a navigator of its free space."""

    def __init__(self, world: Map, resolution: float, cluttered: bool) -> None:
        self.clutter = Segments.from_polylines([])
        if isinstance(world, OccupancyGrid):
            self.walls = _extract_wall_segments(world)
            self.grid = world
            floor = world
        else:
            self.walls = world.walls
            self.grid = world.to_grid(resolution)
            floor = world.to_grid(0.05)
            self.clutter = world.clutter if cluttered else self.clutter
        if cluttered and not len(self.clutter):
            empty_navigator = Navigator(floor, self.clutter)
            positions = empty_navigator.free_positions[
                :, empty_navigator.get_clearance(empty_navigator.free_positions) > 0.9
            ]
            self.clutter = Segments.from_polylines(
                generate_boxes(positions, positions.shape[1] // 800 + 1, np.random.default_rng(0))
            )
        self.obstacles = self.walls + self.clutter
        self.navigator = Navigator(floor, self.clutter)

    def split_glass(
        self, glass_fraction: float, rng: np.random.Generator, legs: bool = False
    ) -> tuple[Segments, Segments]:
        """Return the (opaque, glass) segments, with glass walls in `glass_fraction` of the 3 m tiles of the world.

        If `legs`, only the legs of the furniture are visible.
        """
        walls = _replace_furniture_with_legs(self.walls) if legs else self.walls
        if not glass_fraction:
            return walls + self.clutter if legs else self.obstacles, Segments.from_polylines([])
        points, segment_indices = walls.sample_points(0.5)
        pieces = np.vstack([points[:, :-1], points[:, 1:]]).T[segment_indices[:-1] == segment_indices[1:]]
        midpoints = (pieces[:, :2] + pieces[:, 2:]) / 2 + rng.uniform(0, 3, 2)
        squares, square_indices = np.unique(midpoints // 3 @ (1, 1j), return_inverse=True)
        is_glass = (rng.permutation(len(squares)) < glass_fraction * len(squares))[square_indices]
        return Segments(pieces[~is_glass]) + self.clutter, Segments(pieces[is_glass])


get_site = lru_cache(maxsize=4)(Site)


@cache
def _load_builtin_world(name: str) -> Map:
    return WallWorld(Segments.from_polylines(LAYOUTS[name]())) if name in LAYOUTS else load_map(get_world_path(name))


def alter_obstacles(walls: Segments, growth: float, shift_sigma: float, rng: np.random.Generator) -> Segments:
    """Return `walls` with each free-standing obstacle grown by `growth` metres and moved at random."""
    corners, corner_indices, labels, sizes = _find_obstacles(walls)
    centers = np.column_stack([np.bincount(labels, axis) / np.bincount(labels) for axis in corners.T])
    radii = corners - centers[labels]
    changes = growth * radii / np.hypot(*radii.T)[:, None] + rng.normal(0.0, shift_sigma, centers.shape)[labels]
    altered = corners + changes * (sizes[labels, None] < _MAX_OBSTACLE_SIZE)
    return Segments(np.hstack(altered[corner_indices]))


def _find_obstacles(walls: Segments) -> tuple[Floats, Ints, Ints, Floats]:
    """Return the corners (m, 2), each segment's corner indices (2, n), each corner's obstacle, and their sizes."""
    corners, corner_indices = np.unique(walls.ends.reshape(-1, 2).round(6), axis=0, return_inverse=True)
    corner_indices = corner_indices.reshape(-1, 2).T
    adjacency = sparse.coo_matrix((np.ones(len(walls)), tuple(corner_indices)), shape=(len(corners), len(corners)))
    count, labels = sparse.csgraph.connected_components(adjacency, directed=False)
    sizes = np.array([np.ptp(corners[labels == label], axis=0).max() for label in range(count)])
    return corners, corner_indices, labels, sizes


def _replace_furniture_with_legs(walls: Segments) -> Segments:
    """Return `walls` with each small free-standing obstacle replaced by a leg at each of its corners."""
    corners, (first, _), labels, sizes = _find_obstacles(walls)
    is_small = sizes[labels] < MAX_FURNITURE_SIZE
    legs = [make_rectangle(x, y, _LEG_WIDTH, _LEG_WIDTH) for x, y in corners[is_small] - _LEG_WIDTH / 2]
    return Segments(walls.ends[~is_small[first]]) + Segments.from_polylines(legs)


def _extract_wall_segments(grid: OccupancyGrid) -> Segments:
    """Return the segments between the centres of adjacent wall surface cells of `grid`."""
    walls = grid.cells >= WALL_THRESHOLD
    surface = np.pad(walls & ~ndimage.binary_erosion(walls), 1)
    cells = np.argwhere(surface)[:, ::-1]
    ends = []
    for offset in (1, 0), (0, 1), (1, 1), (-1, 1):
        column, row = (cells + offset).T
        first = cells[surface[row, column]] - 1
        ends.append(np.vstack([grid.to_points(first.T), grid.to_points((first + offset).T)]).T)
    return Segments(np.vstack(ends))
