"""Accuracy of each case with and without calibration. Calibration must never make a case worse."""

import json
from pathlib import Path

import numpy as np

from benchmarks.cases import read_initial_pose
from benchmarks.tables import Row, Table, check_at_most
from probloc_ros.geometry.pose import Pose
from probloc_ros.io.bag_reader import Bag
from probloc_ros.io.maps import load_map
from probloc_ros.maps.world import Map
from probloc_ros.replay.run import Replay, ReplayRequest
from probloc_ros.settings import Settings

_SEED_COUNT = 3
_INITIAL_POSE_SIGMA = 0.05, 0.05, 0.02  # m, m and rad, for every seed but the first
_SKIPPED_SECONDS = 5.0
_MAX_STAMP_ERROR = 1e-3  # s between a row and its true pose
_MISSING_POSE_ERROR = 100.0  # m
_MAX_RATIO, _MAX_INCREASE = 1.1, 0.2  # A case fails if it exceeds both; the second is in cm.


def measure_rmse(case: Path, map: Map, seed: int, calibrate: bool) -> float:
    """Return the position RMSE in cm of one replay of `case`."""
    start = np.array(read_initial_pose(case)) + bool(seed) * np.random.default_rng(seed).normal(0, _INITIAL_POSE_SIGMA)
    options = _read_description(case).get("options", [])
    settings = Settings(calibrate=calibrate, motion_source="lidar" if "motion_source=lidar" in options else "tf")
    request = ReplayRequest(case / "bag", case, Pose(*start.tolist()), settings, seed)
    with Bag(request.bag) as bag:
        results = Replay(request, bag, map).run()
    truth = np.loadtxt(case / "truth.tum")
    truth = truth[truth[:, 0] > results["stamp"][0] + _SKIPPED_SECONDS]
    rows = np.searchsorted(results["stamp"], truth[:, 0] - _MAX_STAMP_ERROR).clip(max=len(results) - 1)
    errors = np.hypot(results["x"][rows] - truth[:, 1], results["y"][rows] - truth[:, 2])
    return 100 * float(np.sqrt(np.mean(np.nan_to_num(errors, nan=_MISSING_POSE_ERROR) ** 2)))


def compare_case(case: Path) -> Row:
    """Return the row of `case`: its mean RMSE over the seeds, with and without calibration."""
    map = load_map(case / _read_description(case).get("map", "map.yaml"))
    enabled, disabled = (
        float(np.mean([measure_rmse(case, map, seed, calibrate) for seed in range(_SEED_COUNT)]))
        for calibrate in (True, False)
    )
    goal = check_at_most(enabled, round(max(_MAX_RATIO * disabled, disabled + _MAX_INCREASE), 2))
    return {"Case": case.name, "RMSE, cm": enabled, "Without calibration": disabled, "Goal": goal}


def build_table(cases: list[Path]) -> Table:
    """Return a row for each case that has an initial pose, no kidnap, and a route on the map."""
    return [compare_case(case) for case in cases if _has_rmse(_read_description(case))]


def _read_description(case: Path) -> dict:
    return json.loads((case / "case.json").read_text())


def _has_rmse(description: dict) -> bool:
    return bool(description["initial_pose"] and not description.get("restarts") and not description.get("absent"))
