"""Setup of a simulation: the localizer's map, the start pose and the driver."""

from collections.abc import Sequence
from math import cos, pi, sin
from typing import NamedTuple

import numpy as np

from probloc_ros.arrays import Floats
from probloc_ros.errors import InputError
from probloc_ros.geometry.pose import Pose
from probloc_ros.io.programs import load_program
from probloc_ros.maps.grid import FREE, OccupancyGrid
from probloc_ros.maps.tasks import TaskGraph
from probloc_ros.settings.simulator import SimulatorSettings
from probloc_ros.simulation import map_faults
from probloc_ros.simulation.drivers import Driver, PathDriver, ProgramDriver, TeleopDriver, Waypoint
from probloc_ros.simulation.goal_planning import GoalPlan, load_world_tasks, plan_goal
from probloc_ros.simulation.layouts import generate_racks
from probloc_ros.simulation.mapping import build_surveyed_map
from probloc_ros.simulation.navigation import Navigator
from probloc_ros.simulation.site import Site, get_site


class InitialState(NamedTuple):
    """The result of `initialize_run`."""

    map: OccupancyGrid
    start: Pose
    driver: Driver
    goal_plan: GoalPlan | None = None


def initialize_run(
    settings: SimulatorSettings, site: Site, task_graph: TaskGraph | None, rng: np.random.Generator
) -> InitialState:
    """Build the map, start pose and driver. For a local map fault, the default route enters it and returns."""
    navigator = site.navigator
    mapped_site = _get_mapped_site(site, settings)
    grid = mapped_site.grid
    if settings.map_kind == "surveyed":
        grid = build_surveyed_map(mapped_site.walls, mapped_site.navigator.free_positions, settings.resolution, rng)
    grid, fault_route = _inject_map_fault(grid, settings.map_fault, navigator, rng)
    program = load_program(settings.program) if settings.program else None

    x, y = fault_route[-1] if fault_route else navigator.sample_position(rng)
    if settings.map_fault == "gaps":
        x, y = _sample_mapped_position(grid, navigator.free_positions, rng)
    start = Pose(x, y, rng.uniform(-pi, pi))
    if settings.start:
        start = Pose(*rng.choice(np.reshape(settings.start, (-1, 3))).tolist())
    elif program:
        start = program.start
    check_reachable("start", start, navigator)

    if settings.driver == "cmd_vel":
        return InitialState(grid, start, TeleopDriver())
    if program:
        return InitialState(grid, start, ProgramDriver(program, settings))
    goal_plan = (
        plan_goal(task_graph or load_world_tasks(settings), settings.goal, start, rng) if settings.goal else None
    )
    waypoints = (
        goal_plan.waypoints
        if goal_plan
        else [Waypoint(*waypoint) for waypoint in np.reshape(settings.stops, (-1, 2)).tolist() or fault_route]
    )
    for waypoint in waypoints:
        check_reachable("stop", waypoint, navigator)
    return InitialState(grid, start, PathDriver(navigator, waypoints, settings, rng), goal_plan)


def sample_initial_estimate(start: Pose, settings: SimulatorSettings, rng: np.random.Generator) -> Pose | None:
    """Return the perturbed start pose that the localizer is given, or None unless `start_known`."""
    direction = rng.uniform(-pi, pi)
    yaw_error = settings.start_turn_error * rng.choice((-1, 1)).item()
    error = Pose(settings.start_error * cos(direction), settings.start_error * sin(direction), yaw_error)
    return start.compose(error) if settings.start_known else None


def check_reachable(label: str, position: Sequence[float], navigator: Navigator) -> None:
    """Raise InputError, prefixed with `label`, if the robot cannot reach `position`."""
    if not (
        np.isfinite(position).all()
        and navigator.compute_reachable_distance(position) < 0.5
        and navigator.get_clearance(np.array(position)[:2, None])
    ):
        raise InputError(
            f"{label}: ({position[0]:g}, {position[1]:g}) is not in the world's free space. Choose a free position."
        )


def _get_mapped_site(site: Site, settings: SimulatorSettings) -> Site:
    """Return the site as it was when it was mapped."""
    fault = settings.map_fault
    if fault not in ("restocked", "moved_rows"):
        return site
    if settings.world != "racks":
        raise InputError(f'map_fault: {fault} needs pallet racks, and the world is "{settings.world}". Choose racks.')
    return get_site(
        generate_racks(settings.seed, fault == "restocked", fault == "moved_rows"), settings.resolution, False
    )


def _inject_map_fault(
    grid: OccupancyGrid, fault: str, navigator: Navigator, rng: np.random.Generator
) -> tuple[OccupancyGrid, list[list[float]]]:
    """Return the map with `fault`, and waypoints that visit a local fault. The last waypoint is also the start."""
    positions = navigator.free_positions
    if fault == "furniture":
        return map_faults.move_furniture(grid, rng), []
    if fault == "plan":
        return map_faults.convert_to_floor_plan(grid), []
    if fault == "stale":
        return map_faults.corrupt_patches(grid, rng), []
    if fault == "gaps":
        return map_faults.add_gaps(grid, rng), []
    if fault == "rebuilt":
        centre = np.array(navigator.sample_position(rng))
        depth = map_faults.ROTATED_SQUARE_SIZE / 2 - abs(positions - centre[:, None]).max(axis=0)
        return map_faults.rotate_square(grid, centre), _plan_fault_route(positions, depth, rng)
    if fault == "cropped":
        direction = np.eye(2)[np.ptp(positions, axis=1).argmax()] * rng.choice((-1, 1))
        limit = float(np.quantile(direction @ positions, 0.65))
        return map_faults.crop_map(grid, direction, limit), _plan_fault_route(
            positions, direction @ positions - limit, rng
        )
    return grid, []


def _sample_mapped_position(grid: OccupancyGrid, positions: Floats, rng: np.random.Generator) -> list[float]:
    """Return a random one of `positions` (2, n) that is free in `grid`."""
    column, row = grid.to_cells(positions).astype(int)
    position: list[float] = positions[:, np.argmax((grid.cells[row, column] == FREE) + rng.random(len(row)))].tolist()
    return position


def _plan_fault_route(positions: Floats, depth: Floats, rng: np.random.Generator) -> list[list[float]]:
    """Return two of `positions` whose signed `depth` into the faulty area is closest to 5 m and to -5 m."""
    return [
        positions[:, np.argmin(abs(depth - target_depth) + rng.random(len(depth)))].tolist() for target_depth in (5, -5)
    ]
