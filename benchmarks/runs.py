"""Simulated runs that are generated once and localized with several settings."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from multiprocessing import get_context
from typing import NamedTuple, TypeVar

import numpy as np

from probloc_ros.experiments.trials import Trial, run_localizer
from probloc_ros.geometry.pose import Pose
from probloc_ros.io.programs import load_program
from probloc_ros.localizer.localizer import Localizer
from probloc_ros.localizer.warm_up import warm_up
from probloc_ros.maps.prepared import PreparedMap
from probloc_ros.maps.world import Map
from probloc_ros.models.scan import Observation
from probloc_ros.resources import share_path
from probloc_ros.settings import Settings
from probloc_ros.settings.simulator import SCENARIOS, SimulatorSettings
from probloc_ros.simulation.run import Simulation
from probloc_ros.simulation.site import resolve_world
from probloc_ros.tutorial.datasets import generate_datasets

FIRST_SEED = 1000  # The tests use lower ones.
Item = TypeVar("Item")
Result = TypeVar("Result")


class Run(NamedTuple):
    """A map, the initial pose if there is one, and the (observation, true pose) pairs."""

    map: PreparedMap
    start: Pose | None
    steps: list[tuple[Observation, Pose]]
    seed: int

    def localize(self, **settings: object) -> Trial:
        """Run the localizer with `settings` overriding the defaults."""
        localizer = Localizer(self.map, Settings(**settings), self.seed)
        if self.start:
            localizer.set_pose(self.start)
        return run_localizer(localizer, self.steps)


def simulate_run(scenario: str, seed: int = FIRST_SEED, building: Map | None = None, **changes: object) -> Run:
    """Simulate `scenario` on a surveyed map of `building`, the scenario's world, or a random building from `seed`."""
    defaults = {"world": SCENARIOS[scenario].get("world", "random"), "map_kind": "surveyed"}
    simulation = Simulation(SimulatorSettings(scenario, seed, **defaults | changes), building)
    return Run(PreparedMap(simulation.map), simulation.initial_pose, list(simulation), seed)


def load_tutorial_run(name: str, seed: int) -> Run:
    """Return the tutorial's dataset `name` in the office, which has 41 beams and long steps."""
    dataset = generate_datasets(_prepare_office().source, load_program(share_path("maps/office_program.json")), seed)[
        name
    ]
    steps = zip(dataset.to_observations(), map(Pose._make, dataset.truth.T.tolist()), strict=True)
    return Run(_prepare_office(), dataset.model.start, list(steps), seed)


def compute_cpu_ms_per_s(trial: Trial) -> float:
    """Return the filter's CPU time in ms per second of the run."""
    return 1e3 * trial.cpu_seconds / float(np.ptp(trial.truth.stamps))


def map_over_seeds(function: Callable[[int], Result], count: int) -> list[Result]:
    """Return the results of `function` for `count` seeds from FIRST_SEED."""
    return map_in_parallel(function, range(FIRST_SEED, FIRST_SEED + count))


def map_in_parallel(function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """Return the results of `function` for `items`, computed on all cores available to this process."""
    with ProcessPoolExecutor(len(os.sched_getaffinity(0)), get_context("spawn"), warm_up) as pool:
        return list(pool.map(function, items))


@cache
def _prepare_office() -> PreparedMap:
    return PreparedMap(resolve_world("office"))
