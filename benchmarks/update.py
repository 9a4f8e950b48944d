"""Time of one full update through `Localizer.observe`, with fixed particle and beam counts."""

from importlib.util import find_spec
from itertools import product
from math import dist
from statistics import median
from time import perf_counter

import numpy as np

from benchmarks.halls import build_halls_map, simulate_scans
from benchmarks.scoring import SIZES
from benchmarks.tables import Row, Table, check_at_least, load_peer_results
from benchmarks.timing import time_call_ms
from probloc_ros.geometry.pose import Pose
from probloc_ros.localizer.localizer import Localizer
from probloc_ros.maps.grid import OccupancyGrid
from probloc_ros.maps.prepared import PreparedMap
from probloc_ros.models.beams import select_beams
from probloc_ros.models.scan import Observation
from probloc_ros.settings import Settings

_WARM_UP_COUNT = 4  # scans that are not timed; an uncertain initial pose takes more work
_START = Pose(22.2, 25.2)  # 0.28 m off, so odometry alone does not pass
_MAX_ERROR = 0.2  # m


def time_update(prepared: PreparedMap, run: list[Observation], **changes: object) -> float:
    """Return the median time in ms. Raise if an update used other counts or a move, or lost the robot."""
    settings = Settings(**{"beams": 10_000, "threads": 1, "remedies": (), **changes})
    times = []
    localizer = Localizer(prepared, settings)
    localizer.set_pose(_START)
    for observation in run[:_WARM_UP_COUNT]:
        localizer.observe(observation)
    for observation in run[_WARM_UP_COUNT:]:
        localizer.request_update()
        start_time = perf_counter()
        estimate = localizer.observe(observation)
        times.append(1e3 * (perf_counter() - start_time))
        assert estimate.particles == settings.particles, estimate
        assert estimate.motion_level, estimate  # It is empty if the update was skipped.
        assert select_beams(observation, settings.beams).points.shape[1] == len(observation.scan.ranges)
        assert not estimate.remedies, estimate
        assert dist(estimate.pose[:2], observation.odometry[:2]) < _MAX_ERROR, estimate
    return median(times)


def time_amcl(grid: OccupancyGrid, run: list[Observation], particles: int) -> float | None:
    """Return the same for the PyPI package `amcl`, a build of Nav2's filter, or None if it is not installed."""
    if not find_spec("amcl"):
        return None
    import amcl

    scan = run[0].scan
    times = []
    angles = scan.angle_min + scan.angle_increment * np.arange(len(scan.ranges))
    laser = amcl.LaserParameters(0.5, 0.05, 0.05, 0.5, 0.2, 0.1, 0.0, len(angles))
    peer = amcl.AMCL(particles, particles, 0.0, 0.0, amcl.MotionParameters(*[0.2] * 5), laser, "differential")
    peer.set_map(amcl.create_occupancy_grid_from_list(grid.cells.tolist(), grid.resolution))
    peer.set_laser_pose(amcl.Vector3D(0.0, 0.0, 0.0))
    peer.set_initial_pose(amcl.Vector3D(*_START), amcl.create_diagonal_covariance(0.06, 0.06, 0.0025))
    for scan, odometry, *_ in run[: 2 * _WARM_UP_COUNT]:
        readings = amcl.create_laser_scan_from_list(np.c_[scan.ranges, angles].tolist(), scan.range_max)
        times.append(time_call_ms(peer.update, readings, amcl.Vector3D(*odometry)))
    mean = peer.get_pose_mean()
    assert dist((mean.x, mean.y), odometry[:2]) < _MAX_ERROR, mean
    return median(times[_WARM_UP_COUNT:])


def compare_with_peers(prepared: PreparedMap, model: str, particles: int, beams: int) -> Row:
    """Return a row that compares a bootstrap step with the peers'. The last column uses the default settings."""
    run = simulate_scans(prepared.source, beams)
    size = f"{particles} x {beams}"
    own_time = min(
        time_update(prepared, run, sensor_model=model, particles=particles, proposal="bootstrap") for _ in range(3)
    )
    stored = load_peer_results()
    peers = {name: stored["time_scale"] * time for name, time in stored["update_ms"][model][size].items()}
    peers["amcl"] = time_amcl(prepared.source, run, particles) if model == "ray" else None
    ratio = min(filter(None, peers.values())) / own_time
    return {
        "Model": model,
        "Particles x beams": size,
        "Bootstrap, ms": own_time,
        "Beluga (scaled)": peers["beluga"],
        "nav2_amcl (scaled)": peers["nav2"],
        "PyPI amcl": peers["amcl"],
        "Times faster": ratio,
        "Goal": check_at_least(ratio, 10 if model == "ray" else 5),
        "Default step, without particles, ms": time_update(prepared, run) if model == "field" else None,
    }


def build_table() -> Table:
    """Return the comparison on one thread."""
    prepared = PreparedMap(build_halls_map())
    return [compare_with_peers(prepared, model, *size) for model, size in product(("field", "ray"), SIZES)]
