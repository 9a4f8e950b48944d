"""The predictions of `probloc check-map`, compared with simulated drives of the localizer."""

from dataclasses import replace
from functools import partial
from math import degrees, pi
from time import process_time
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree
from scipy.stats import spearmanr

from benchmarks.tables import Table
from probloc_ros import Localizer, PreparedMap, Simulation, SimulatorSettings
from probloc_ros.arrays import Bools, Floats
from probloc_ros.geometry.segments import Segments
from probloc_ros.map_check.analysis import MapCheck, check_map
from probloc_ros.map_check.constraints import MIN_SUPPORT
from probloc_ros.map_check.parameters import CheckParameters
from probloc_ros.maps.grid import OccupancyGrid
from probloc_ros.maps.world import WallWorld
from probloc_ros.report.metrics import MAX_POSITION_ERROR
from probloc_ros.simulation.buildings import generate_building
from probloc_ros.simulation.layouts import generate_racks, make_rectangle
from probloc_ros.simulation.site import resolve_world

WORLDS = ("office", "warehouse", "twin_rooms", "corridor", "hotel", "dock", "hall", "ring", "racks", "random")
RESTOCKED = "racks, restocked"  # The map is that of "racks", and every pallet slot has been refilled at random.
RESTOCKED_TOLERANCE = 40.0  # %
DRIVE_DISTANCE = 60.0  # m; predicted and measured distances are both clipped to this
_RANDOM_PLACEMENTS = 20


class ColdStart(NamedTuple):
    """One drive without an initial pose. Distances are in metres."""

    predicted: float
    measured: float  # until `tracking` at the true pose
    was_first_pose_wrong: bool
    with_suggested_markers: float
    with_random_markers: float


def build_tables(
    worlds: tuple[str, ...] = (*WORLDS, RESTOCKED), drive_count: int = 8, parameters: CheckParameters | None = None
) -> tuple[Table, Table, Table]:
    """Return tables of cold starts by world, of cold starts by prediction, and of tracking by predicted constraint."""
    parameters = parameters or CheckParameters()
    starts, tracked_scans = {}, []
    for world in worlds:
        grid = _create_simulation("racks" if world == RESTOCKED else world, 0, parameters).map
        tolerance = RESTOCKED_TOLERANCE if world == RESTOCKED else parameters.tolerance
        check, prepared = check_map(grid, replace(parameters, tolerance=tolerance)), PreparedMap(grid)
        seeds = range(1, drive_count + 1)
        starts[world] = [_run_cold_start(world, seed, prepared, check, parameters) for seed in seeds]
        tracked_scans += [_run_tracking(world, seed, prepared, check, parameters) for seed in seeds[::4]]
    all_starts = np.vstack(list(starts.values()))
    by_world = [{"World": world, **_summarize_cold_starts(np.array(rows))} for world, rows in starts.items()]
    correlation = float(spearmanr(*all_starts.T[:2]).statistic)
    by_world.append({"World": "all", **_summarize_cold_starts(all_starts), "Rank correlation": correlation})
    return by_world, _tabulate_by_prediction(all_starts), _tabulate_by_constraint(np.vstack(tracked_scans))


def build_cost_table() -> Table:
    """Return the CPU time of a check on an office building and on a warehouse of identical racks, at two sizes."""
    check_map(generate_building(1).to_grid(), CheckParameters())  # Compiles the kernels.
    rows: Table = []
    for name, generate in (("offices", partial(generate_building, 1)), ("identical racks", _generate_warehouse)):
        for width, height in ((100, 60), (200, 120)):
            grid = generate(width, height).to_grid()
            start = process_time()
            distance = float(check_map(grid, CheckParameters()).distances.mean())
            label = f"{name}, {width} x {height} m"
            rows.append({"Map": label, "Predicted drive, m": distance, "CPU s": process_time() - start})
    return rows


def _generate_warehouse(width: float, height: float) -> WallWorld:
    """Return a hall with rows of equal racks in blocks of 14, which is the worst case for the alias search."""
    xs = [block + 2.9 * bay for block in range(4, int(width) - 44, 46) for bay in range(14)]
    racks = [make_rectangle(x, y, 2.6, 1.1) for x in xs for y in np.arange(3, height - 3, 3.9)]
    return WallWorld(Segments.from_polylines([make_rectangle(0, 0, width, height), *racks]))


def _create_simulation(world: str, seed: int, parameters: CheckParameters) -> Simulation:
    """Return a drive through `world`. `seed` selects the start and the route, and does not change the world."""
    settings = SimulatorSettings(
        seed=seed,
        duration=3 * DRIVE_DISTANCE,
        speed=1.0,
        scan_rate=5.0,
        rays=180,
        range_max=parameters.range,
        field_of_view=np.radians(parameters.field_of_view),
    )
    return Simulation(settings, generate_racks(0, restocked=True) if world == RESTOCKED else resolve_world(world))


def _run_cold_start(
    world: str, seed: int, prepared: PreparedMap, check: MapCheck, parameters: CheckParameters
) -> ColdStart:
    localizer = Localizer(prepared, seed=seed)
    path: list[tuple[float, float]] = []
    driven, errors = [0.0], []
    for observation, truth in _create_simulation(world, seed, parameters):
        driven += [driven[-1] + np.hypot(truth.x - x, truth.y - y) for x, y in path[-1:]]
        path.append(truth[:2])
        estimate = localizer.observe(observation)
        errors.append(np.hypot(*estimate.pose.between(truth)[:2]) if estimate.pose else np.inf)
        if (estimate.state == "tracking" and errors[-1] < MAX_POSITION_ERROR) or driven[-1] >= DRIVE_DISTANCE:
            break
    measured = min(driven[-1], DRIVE_DISTANCE)

    def measure_with_markers(cells: list[int]) -> float:
        is_seen = _find_marker_detections(prepared.source, np.array(path), check.positions[cells], parameters)
        return min(measured, driven[is_seen.argmax()]) if is_seen.any() else measured

    cell = KDTree(check.positions).query(path[0])[1]
    random_cells = np.random.default_rng(seed).integers(
        len(check.areas), size=(_RANDOM_PLACEMENTS, len(check.marker_cells))
    )
    return ColdStart(
        predicted=float(check.route_distances[cell].clip(max=DRIVE_DISTANCE).mean()),
        measured=measured,
        was_first_pose_wrong=bool(errors[0] >= MAX_POSITION_ERROR),
        with_suggested_markers=measure_with_markers(check.marker_cells),
        with_random_markers=float(np.mean([measure_with_markers(cells) for cells in random_cells])),
    )


def _find_marker_detections(grid: OccupancyGrid, path: Floats, markers: Floats, parameters: CheckParameters) -> Bools:
    """Return whether a marker is in range and in line of sight, for each point (n, 2) of `path`."""
    is_seen = np.zeros(len(path), bool)
    for marker in markers:
        dx, dy = (marker - path).T
        ranges = grid.cast_rays(np.vstack([path.T, np.arctan2(dy, dx)]), np.zeros((3, 1)))[:, 0]
        is_seen |= np.hypot(dx, dy) < np.minimum(ranges, parameters.marker_range)
    return is_seen


def _run_tracking(world: str, seed: int, prepared: PreparedMap, check: MapCheck, parameters: CheckParameters) -> Floats:
    """Track from the true start, and return a row for each scan.

    A row holds the predicted support along and across the weak direction, the errors in m along and across it, and
    the angle in rad between it and the major axis of the reported ellipse.
    """
    simulation = _create_simulation(world, seed, parameters)
    localizer = Localizer(prepared, seed=seed)
    localizer.set_pose(simulation.pose)
    tree, rows = KDTree(check.positions), []
    for observation, truth in simulation:
        estimate = localizer.observe(observation)
        cell = tree.query(truth[:2])[1]
        direction = check.weak_directions[cell]
        along, across, _ = truth._replace(yaw=direction).between(estimate.pose)
        (xx, xy), (_, yy) = estimate.covariance[:2, :2]
        angle = abs((np.arctan2(2 * xy, xx - yy) / 2 - direction + pi / 2) % pi - pi / 2)
        rows.append((check.support[cell], check.cross_support[cell], abs(along), abs(across), angle))
        if simulation.elapsed > DRIVE_DISTANCE:
            break
    return np.array(rows)


def _summarize_cold_starts(starts: Floats) -> dict[str, float]:
    predicted, measured, _, suggested, random = starts.mean(axis=0).tolist()
    return {
        "Predicted, m": predicted,
        "Measured, m": measured,
        "With suggested markers, m": suggested,
        "With random markers, m": random,
    }


def _tabulate_by_prediction(starts: Floats) -> Table:
    classes = np.digitize(starts[:, 0], [0, 5, 15], right=True)
    return [
        {
            "Predicted drive": label,
            "Starts": len(rows),
            "Measured median, m": float(np.median(rows[:, 1])),
            "90th percentile, m": float(np.percentile(rows[:, 1], 90)),
            "First pose wrong, %": 100 * float(rows[:, 2].mean()),
        }
        for index, label in enumerate(("none: no look-alike", "up to 5 m", "5 to 15 m", "over 15 m"))
        if len(rows := starts[classes == index])
    ]


def _tabulate_by_constraint(scans: Floats) -> Table:
    free_directions = (scans[:, :2] < MIN_SUPPORT).sum(axis=1)
    return [
        {
            "Predicted position": label,
            "Scans": len(rows),
            "Median error along, cm": 100 * float(np.median(rows[:, 2])),
            "Across, cm": 100 * float(np.median(rows[:, 3])),
            "Angle to the ellipse's axis, deg": degrees(np.median(rows[:, 4])) if count == 1 else None,
        }
        for count, label in enumerate(("constrained", "free along a line", "free in all directions"))
        if len(rows := scans[free_directions == count])
    ]
