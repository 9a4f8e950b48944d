"""Localization on the original map and on a weekly updated map, over 20 weeks in which 10 % of the furniture moves.

Each week's drive is scored before it is used to update the map.
"""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.runs import FIRST_SEED
from benchmarks.tables import Row, Table, format_markdown
from probloc_ros.arrays import Floats
from probloc_ros.geometry.segments import Segments
from probloc_ros.io.bag_reader import Bag
from probloc_ros.io.results import Results
from probloc_ros.io.trajectories import Trajectory, read_tum
from probloc_ros.map_update.run import update_map
from probloc_ros.maps.world import WallWorld
from probloc_ros.replay.offline_smoother import OfflineSmoother
from probloc_ros.replay.run import Replay, ReplayRequest
from probloc_ros.report.metrics import compute_scores
from probloc_ros.settings.simulator import SimulatorSettings
from probloc_ros.simulation.buildings import generate_boxes, generate_building
from probloc_ros.simulation.recording import record
from probloc_ros.simulation.run import Simulation
from probloc_ros.simulation.site import Site

FURNITURE_COUNT = 30
WEEKLY_MOVE_COUNT = 3
MIN_FURNITURE_SPACING = 1.8  # m between centres


def generate_weekly_worlds(seed: int) -> Iterator[WallWorld]:
    """Yield the building as it was mapped, and then its state in each week."""
    rng = np.random.default_rng(seed)
    building = generate_building(seed, 32.0, 22.0)
    navigator = Site(building, 0.05, cluttered=False).navigator
    positions = navigator.free_positions[:, navigator.get_clearance(navigator.free_positions) > 1.1]
    furniture: list[Floats] = []
    while True:
        while len(furniture) < FURNITURE_COUNT:
            centres = np.array([piece[:4].mean(axis=0) for piece in furniture]).reshape(-1, 2, 1)
            is_free = (np.linalg.norm(positions - centres, axis=1) > MIN_FURNITURE_SPACING).all(axis=0)
            furniture.append(next(generate_boxes(positions[:, is_free], 1, rng)))
        yield WallWorld(building.walls + Segments.from_polylines(furniture))
        furniture = [furniture[index] for index in rng.permutation(FURNITURE_COUNT)[WEEKLY_MOVE_COUNT:]]


def score_drive(name: str, results: Results, truth: Trajectory) -> Row:
    """Return the RMSE and mean fitness of one drive, in columns prefixed with `name`."""
    error = compute_scores(results.to_trajectory(), truth, skip=5.0).rmse
    return {f"{name}: RMSE, cm": 100 * error, f"{name}: fitness": float(results["fitness"].mean())}


def simulate_weeks(count: int = 20, seconds: float = 300.0, seed: int = FIRST_SEED) -> Table:
    """Return one row per week."""
    building = generate_weekly_worlds(seed)
    original_map = updated_map = Simulation(SimulatorSettings(seed=seed, map_kind="surveyed"), next(building)).map
    rows = []
    for week in range(1, count + 1):
        simulation = Simulation(SimulatorSettings(seed=seed + week, duration=seconds, people=3), next(building))
        with TemporaryDirectory() as directory:
            record(simulation, Path(directory))
            truth = read_tum(Path(directory, "truth.tum"))
            request = ReplayRequest(Path(directory, "bag"), initial_pose=simulation.initial_pose)
            with Bag(request.bag) as bag:
                row = {"Week": week, **score_drive("First map", Replay(request, bag, original_map).run(), truth)}
                replay = Replay(request, bag, updated_map)
                smoother = OfflineSmoother(replay)
                results = replay.run([smoother.record_scan])
                updated_map = update_map(updated_map, smoother.smooth_run(results)).map
        rows.append(row | score_drive("Updated weekly", results, truth))
    return rows


def build_table() -> Table:
    """Return the rows of the first week and of every fifth."""
    return [row for row in simulate_weeks() if row["Week"] == 1 or row["Week"] % 5 == 0]


if __name__ == "__main__":
    print(format_markdown(simulate_weeks()))
