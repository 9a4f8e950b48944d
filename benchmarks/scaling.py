"""The filter's CPU time with default settings, and how it grows with ten times the input."""

from collections.abc import Callable
from functools import cache, partial

import numpy as np

from benchmarks.runs import FIRST_SEED, Run, compute_cpu_ms_per_s, simulate_run
from benchmarks.tables import Row, Table
from benchmarks.threads import time_first_pose
from benchmarks.timing import time_call_ms
from probloc_ros.geometry.segments import Segments
from probloc_ros.maps.prepared import PreparedMap
from probloc_ros.maps.world import WallWorld
from probloc_ros.simulation.buildings import generate_building

SITUATIONS = {
    "Parked": ("low_noise", {"wait": 60.0}),
    "Driving at 0.6 m/s": ("low_noise", {}),
    "Driving, 1080 rays at 40 Hz": ("low_noise", {"rays": 1080, "scan_rate": 40.0}),
    "Among 25 people": ("crowd", {}),
    "Kidnapped every 20 s": ("kidnap", {}),
    "Driving off the map": ("off_map", {}),
}


def build_cpu_table() -> Table:
    """Return the median and maximum CPU time over five buildings, for each situation."""
    rows = []
    for name, (scenario, changes) in SITUATIONS.items():
        costs = [measure_tracking(simulate_run(scenario, FIRST_SEED + k, **changes)) for k in range(5)]
        rows.append({"Situation": name, "CPU, ms per second": np.median(costs), "Costliest building": max(costs)})
    return rows


def measure_tracking(run: Run, **settings: object) -> float:
    """Return the CPU time in ms per second of `run`; the minimum of three."""
    return min(compute_cpu_ms_per_s(run.localize(**settings)) for _ in range(3))


@cache
def simulate_building_run(area_factor: int) -> Run:
    """Return a drive through a building of `area_factor` times 1900 m^2."""
    return simulate_run(
        "low_noise", building=generate_building(FIRST_SEED, 52 * area_factor**0.5, 36 * area_factor**0.5)
    )


@cache
def simulate_wall_map_run(piece_count: int) -> Run:
    """Return a short drive on a map of wall segments, each split into `piece_count` segments."""
    world = generate_building(FIRST_SEED)
    lines = [np.linspace(ends[:2], ends[2:], piece_count + 1) for ends in world.walls.ends]
    return simulate_run("low_noise", duration=10.0)._replace(map=PreparedMap(WallWorld(Segments.from_polylines(lines))))


def measure_preparation(run: Run) -> float:
    """Return the time to prepare the map of `run`, in ms."""
    return min(time_call_ms(PreparedMap, run.map.source) for _ in range(5))


def measure_search(run: Run) -> float:
    """Return the time to the first pose without an initial pose, in ms."""
    return min(time_first_pose(run.map, run.steps[0][0], threads=1) for _ in range(5))


def measure_growth(name: str, size: int, cost: Callable[[int], float]) -> Row:
    """Return a row that compares `cost(1)` with `cost(10)`. The argument scales the input `size`."""
    before, after = cost(1), cost(10)
    return {"Input: cost": name, "Size": size, "Cost": before, "At 10 times the size": after, "Ratio": after / before}


def build_table() -> Table:
    """Return the growth of each cost, on one thread."""
    drive = partial(simulate_run, "low_noise")
    track = partial(measure_tracking, threads=1)
    area = 52 * 36
    walls = len(generate_building(FIRST_SEED).walls)
    return [
        measure_growth("Rays of the lidar: ms/s", 360, lambda k: track(drive(rays=360 * k))),
        measure_growth("Beams used: ms/s", 180, lambda k: track(drive(rays=3600), beams=180 * k)),
        measure_growth("Map area in m²: ms/s", area, lambda k: track(simulate_building_run(k))),
        measure_growth(
            "Map area in m²: preparation, ms", area, lambda k: measure_preparation(simulate_building_run(k))
        ),
        measure_growth("Map area in m²: search, ms", area, lambda k: measure_search(simulate_building_run(k))),
        measure_growth("Wall segments: ms/s", walls, lambda k: track(simulate_wall_map_run(k))),
        measure_growth(
            "Wall segments: preparation, ms", walls, lambda k: measure_preparation(simulate_wall_map_run(k))
        ),
        measure_growth("Seconds of driving: ms/s", 120, lambda k: track(drive(duration=120.0 * k))),
    ]
