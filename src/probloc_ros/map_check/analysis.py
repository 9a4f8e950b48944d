"""Runs the stages of a map check, and collects their results for each cell of the floor."""

from collections.abc import Callable
from math import pi
from typing import NamedTuple

import numpy as np

from probloc_ros.arrays import Bools, Floats, Ints
from probloc_ros.geometry.pose import Pose, wrap
from probloc_ros.map_check.aliasing import find_aliases
from probloc_ros.map_check.constraints import MIN_SUPPORT, measure_constraints
from probloc_ros.map_check.floor import sample_floor
from probloc_ros.map_check.markers import plan_markers
from probloc_ros.map_check.parameters import CheckParameters
from probloc_ros.map_check.routes import BLOCKS_PER_CELL, ROUTE_COUNT, plan_routes
from probloc_ros.map_check.scans import cast_scans
from probloc_ros.maps.field import DistanceField
from probloc_ros.maps.grid import OccupancyGrid


class MapCheck(NamedTuple):
    """Predictions for square cells of the drivable floor. Arrays have one row for each cell, in the map frame."""

    origin: Pose  # the outer corner of the cell in row 0 and column 0
    cell_size: float  # m
    cell_indices: Ints  # (rows, columns); -1 where there is no floor
    areas: Floats  # m^2 of drivable floor
    positions: Floats  # (cells, 2), at which the predictions are made
    weak_directions: Floats  # rad, from 0 to pi
    support: Floats  # fraction of the rays that constrain the weak direction
    cross_support: Floats  # the same at right angles to it
    aliases: Floats  # (cells, 3): x and y of the longest-lasting alias, and the rotation to it; NaN without one
    mismatches: Floats  # fraction of the returns that differ at that alias
    route_distances: Floats  # (cells, ROUTE_COUNT), m to drive until no alias remains
    marker_cells: list[int]  # most useful first
    marker_mean_distances: list[float]  # m, mean drive distance with each marker and those before it
    distances_with_markers: Floats  # m, mean over the routes

    @property
    def distances(self) -> Floats:
        """The metres to drive from each cell until no alias remains, averaged over its routes."""
        return self.route_distances.mean(axis=1)

    @property
    def is_unconstrained(self) -> Bools:
        """Whether a scan leaves the position free in some direction, for each cell."""
        return self.support < MIN_SUPPORT


def check_map(
    grid: OccupancyGrid, parameters: CheckParameters, progress: Callable[[float], None] = lambda fraction: None
) -> MapCheck:
    """Predict where localization on `grid` is weak. `progress` receives increments that sum to 1."""
    field = DistanceField(grid)
    floor = sample_floor(field, parameters.reachable_from)
    progress(0.03)
    table = cast_scans(grid, field, floor, parameters)
    routes = plan_routes(floor, table.axes)
    constraints = measure_constraints(table, routes)
    progress(0.07)
    aliases = find_aliases(table, routes, parameters.tolerance / 100, lambda fraction: progress(0.85 * fraction))
    markers = plan_markers(table, routes, aliases.distances, parameters.markers, parameters.marker_range)
    progress(0.05)

    route_distances = aliases.distances.reshape(-1, ROUTE_COUNT)
    longest = ROUTE_COUNT * np.arange(len(route_distances)) + route_distances.argmax(axis=1)
    alias_poses = aliases.poses[longest]
    sample_rows, sample_columns = np.array(np.nonzero(floor.sample_indices >= 0)) // BLOCKS_PER_CELL
    return MapCheck(
        origin=field.origin,
        cell_size=BLOCKS_PER_CELL * floor.spacing,
        cell_indices=routes.cell_indices,
        areas=np.bincount(routes.cell_indices[sample_rows, sample_columns]) * floor.spacing**2,
        positions=field.origin.transform_points(floor.positions[routes.cell_samples].T).T,
        weak_directions=(constraints.directions + field.origin.yaw) % pi,
        support=constraints.support,
        cross_support=constraints.cross_support,
        aliases=np.column_stack([field.origin.transform_points(alias_poses[:, :2].T).T, wrap(alias_poses[:, 2])]),
        mismatches=aliases.mismatches[longest],
        route_distances=route_distances,
        marker_cells=markers.cells,
        marker_mean_distances=markers.mean_distances,
        distances_with_markers=markers.distances.reshape(-1, ROUTE_COUNT).mean(axis=1),
    )
