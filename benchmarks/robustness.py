"""Every scenario of the simulator with default settings, in buildings that the tests do not use."""

from typing import NamedTuple

import numpy as np

from benchmarks.runs import FIRST_SEED, map_over_seeds, simulate_run
from benchmarks.tables import Row, Table, check_at_most
from probloc_ros.report.metrics import Scores
from probloc_ros.settings.simulator import SCENARIOS
from probloc_ros.simulation.buildings import generate_building

SEED_COUNT = 20
FALSE_JUMP_SEED_COUNT = 100
FALSE_JUMP_SCENARIOS = "blocked", "wrong_map", "off_map"  # A wrong pose can fit better than the true one.


class RunOutcome(NamedTuple):
    """The result of one run."""

    scores: Scores
    false_jumps: int


def run_seed(seed: int) -> dict[str, RunOutcome]:
    """Run the scenarios that use `seed`, in the same building unless they name a world."""
    building = generate_building(seed)
    outcomes = {}
    for name in SCENARIOS if seed < FIRST_SEED + SEED_COUNT else FALSE_JUMP_SCENARIOS:
        trial = simulate_run(name, seed, None if "world" in SCENARIOS[name] else building).localize()
        outcomes[name] = RunOutcome(trial.compute_scores(skip=1.0), trial.false_jumps)
    return outcomes


def summarize_scenario(name: str, outcomes: list[RunOutcome]) -> Row:
    """Return the row of the scenario `name`: medians of the errors, and means of the percentages."""
    scores = Scores(*np.array([outcome.scores for outcome in outcomes], float).T)
    jump_seed_count = sum(outcome.false_jumps > 0 for outcome in outcomes)
    return {
        "Scenario": name,
        "Seeds": len(outcomes),
        "Median error, cm": 100 * np.median(scores.median),
        "Worst seed's, cm": 100 * scores.median.max(),
        "Coverage, %": scores.coverage.mean(),
        "Off, %": scores.lost.mean().round(2),
        "Misled, %": scores.misled.mean().round(2),
        "Seeds that end off": int(np.isnan(scores.recovery).sum()),
        "Seeds with a false jump": jump_seed_count,
        "Goal": check_at_most(jump_seed_count, 0) if name in FALSE_JUMP_SCENARIOS else None,
    }


def build_table() -> Table:
    """Return one row per scenario."""
    seeds = map_over_seeds(run_seed, FALSE_JUMP_SEED_COUNT)
    return [summarize_scenario(name, [seed[name] for seed in seeds if name in seed]) for name in SCENARIOS]
