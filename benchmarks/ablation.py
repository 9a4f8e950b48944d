"""Error and recovery time with each of the `remedies` disabled, on the same runs."""

from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.cases import read_initial_pose
from benchmarks.runs import Run, load_tutorial_run, map_in_parallel, map_over_seeds, simulate_run
from benchmarks.tables import Table, format_value
from probloc_ros import Pose, Settings
from probloc_ros.arrays import Bools, Floats
from probloc_ros.experiments.trials import Trial
from probloc_ros.io.trajectories import read_tum
from probloc_ros.replay.run import ReplayRequest, open_replay
from probloc_ros.report.metrics import compute_scores

SEED_COUNT = 40
RECORDING_SEED_COUNT = 2
DISABLED_REMEDIES = {
    "All on": (),
    "No drift": ("drift",),
    "No grid": ("grid",),
    "No backtracking": ("backtrack",),
    "None of those three": ("drift", "grid", "backtrack"),
    "No search": ("search",),
}
METRICS = "Error, cm", "Recovery, s"
_MAX_ERROR = 1.0  # m; errors are clipped to this, or one lost run would outweigh all the others
_MIN_MARKED_RATIO = 1.25  # of two errors on a recording
_MIN_MARKED_Z_SCORE = 3  # of the paired differences


class Scenario(NamedTuple):
    """The function that builds a seed's run, and the settings that all variants share."""

    build_run: Callable[[int], Run]
    settings: dict[str, object]


_BOOTSTRAP: dict[str, object] = {"proposal": "bootstrap"}
_simulate_short_run = partial(simulate_run, duration=20.0)
_simulate_slip = partial(_simulate_short_run, "slip", slip_period=5.0)
_simulate_bad_odometry = partial(
    _simulate_short_run, "high_noise", scan_rate=2.0, speed=1.2, distance_noise=0.3, turn_noise=0.3
)
SCENARIOS = {
    "Kidnap": Scenario(partial(_simulate_short_run, "kidnap", kidnap_period=10.0), {}),
    "Wheel slip": Scenario(_simulate_slip, {}),
    "Bad odometry": Scenario(_simulate_bad_odometry, {}),
    "Tutorial, high noise": Scenario(partial(load_tutorial_run, "high noise"), {}),
    "Wheel slip, bootstrap": Scenario(_simulate_slip, _BOOTSTRAP),
    "Bad odometry, bootstrap": Scenario(_simulate_bad_odometry, _BOOTSTRAP),
}


def compute_metrics(trial: Trial) -> tuple[float, float]:
    """Return METRICS. The recovery time of a run that ends at a wrong pose is its duration."""
    recovery = trial.compute_scores().recovery
    error = np.fmin(trial.errors, _MAX_ERROR).mean()
    return 100 * error, np.ptp(trial.truth.stamps) if recovery is None else recovery


def run_variants(run: Run, settings: dict[str, object]) -> list[Trial]:
    """Return a trial for each entry of DISABLED_REMEDIES."""
    enabled = (
        tuple(name for name in Settings().remedies if name not in disabled) for disabled in DISABLED_REMEDIES.values()
    )
    return [run.localize(**settings | {"remedies": remedies}) for remedies in enabled]


def run_seed(seed: int) -> Floats:
    """Return an array of shape (scenarios, variants, metrics)."""
    trials = (run_variants(build_run(seed), settings) for build_run, settings in SCENARIOS.values())
    return np.array([[compute_metrics(trial) for trial in variants] for variants in trials])


def format_means(values: Floats) -> dict[str, str]:
    """Return each variant's mean of `values` (seeds, variants), marked if it differs significantly from the first."""
    change = values - values[:, :1]
    min_change = _MIN_MARKED_Z_SCORE * change.std(axis=0, ddof=1) / np.sqrt(len(values))
    return _format_cells(values.mean(axis=0), change.mean(axis=0) > min_change, change.mean(axis=0) < -min_change)


def build_simulation_table() -> Table:
    """Return a row for each scenario and metric."""
    results = np.array(map_over_seeds(run_seed, SEED_COUNT))
    return [
        {"Scenario": "" if j else scenario, "Mean": metric, **format_means(results[:, i, :, j])}
        for i, scenario in enumerate(SCENARIOS)
        for j, metric in enumerate(METRICS)
    ]


def run_recording(case: Path) -> Floats:
    """Return the RMSE of each variant in cm, as the mean of RECORDING_SEED_COUNT seeds."""
    start = Pose(*pose) if (pose := read_initial_pose(case)) else None
    steps = []
    with open_replay(ReplayRequest(case / "bag", case / "map.yaml", start)) as replay:
        replay.run([lambda time, observation, estimate: steps.append((observation, Pose()))])
    truth, settings = read_tum(case / "truth.tum"), asdict(replay.inputs.settings)
    seeds = (run_variants(Run(replay.prepared, start, steps, seed), settings) for seed in range(RECORDING_SEED_COUNT))
    return 100 * np.mean(
        [[compute_scores(trial.trajectory, truth, skip=5.0).rmse for trial in trials] for trials in seeds], 0
    )


def build_recording_table(cases: list[Path]) -> Table:
    """Return a row for each case in which a variant is marked, and one that counts the other cases."""
    rows = []
    for case, errors in zip(cases, map_in_parallel(run_recording, cases), strict=True):
        is_worse, is_better = errors > _MIN_MARKED_RATIO * errors[0], errors < errors[0] / _MIN_MARKED_RATIO
        if is_worse.any() or is_better.any():
            rows.append({"Recording": case.name, **_format_cells(errors, is_worse, is_better)})
    return [*rows, {"Recording": f"{len(cases) - len(rows)} others: no difference"}]


def _format_cells(values: Floats, is_worse: Bools, is_better: Bools) -> dict[str, str]:
    marks = np.select([is_worse, is_better], [" ▲", " ▼"], "")
    return {
        name: format_value(value) + mark for name, value, mark in zip(DISABLED_REMEDIES, values, marks, strict=True)
    }
