"""The tutorial's algorithms with its parameters, and `Localizer` for comparison."""

from collections.abc import Callable
from functools import lru_cache, partial
from math import pi
from typing import Any

import numpy as np

from probloc_ros.arrays import Floats
from probloc_ros.inference.backtracking import Backtrack
from probloc_ros.inference.filter import Observer, ParticleFilter
from probloc_ros.inference.fitness import Fitness, average_log_weight
from probloc_ros.inference.moves.block import Block
from probloc_ros.inference.moves.drift import Drift
from probloc_ros.inference.moves.grid import Backward, Grid
from probloc_ros.inference.moves.move import Move
from probloc_ros.inference.path_samplers import rejection_sample, sir
from probloc_ros.inference.weighted_paths import WeightedPaths
from probloc_ros.localizer.localizer import Localizer
from probloc_ros.maps.prepared import PreparedMap
from probloc_ros.maps.world import Map
from probloc_ros.tutorial.datasets import Dataset

# Returns one posterior sample of the path (steps, 3, 1), or no sample (steps, 3, 0).
Algorithm = Callable[[Dataset, np.random.Generator], Floats]
_DRIFT_FACTORS = [0.7**k for k in range(1, 8)]


def _make_grid_move(backward: Backward = "fast", rounds: int = 4) -> Grid:
    sizes = (2 / 3) ** np.arange(rounds)
    return Grid([(0.5 * size, 0.5 * size, pi / 10 * size) for size in sizes], backward=backward)


def _make_escalating_moves() -> list[Move]:
    return [Drift(_DRIFT_FACTORS), _make_grid_move()]


FILTERS: dict[str, Callable[[], dict[str, Any]]] = {
    "plain": lambda: {"resample_below": 0.0},
    "bootstrap": dict,
    "grid": lambda: {"remedies": [_make_grid_move()]},
    "grid, exact": lambda: {"remedies": [_make_grid_move("exact")]},
    "grid, symmetric": lambda: {"remedies": [_make_grid_move("symmetric")]},
    "grid, 1 particle": lambda: {"remedies": [_make_grid_move(rounds=7)], "particles": 1},
    "drift SMCP3": lambda: {"remedies": [Drift(_DRIFT_FACTORS, "smcp3")]},
    "drift Boltzmann": lambda: {"remedies": [Drift(_DRIFT_FACTORS, "boltzmann")]},
    "drift MH": lambda: {"remedies": [Drift(_DRIFT_FACTORS)]},
    "drift MH, 1 particle": lambda: {"remedies": [Drift([2 * 0.9**k for k in range(1, 28)])], "particles": 1},
    "drift MH, block": lambda: {"remedies": [Drift(_DRIFT_FACTORS), Block(3, [1.0] * 3, target_rate=0.25)]},
    "controlled": lambda: {"remedies": _make_escalating_moves(), "is_fit": Fitness()},
    "controlled, strict": lambda: {"remedies": _make_escalating_moves(), "is_fit": Fitness(average_log_weight)},
    "backtracking": lambda: {
        "remedies": [*_make_escalating_moves(), Backtrack(moves=_make_escalating_moves())],
        "is_fit": Fitness(),
    },
}


def make_filter(
    name: str, dataset: Dataset, rng: np.random.Generator, observer: Observer | None = None
) -> ParticleFilter:
    """Return the filter `name` of `FILTERS`. By default it has 10 particles and resamples at an ESS below 2."""
    options = {"particles": 10, "resample_below": 0.2, **FILTERS[name]()}
    return ParticleFilter(dataset.model.start, rng, observer=observer, **options)


def run_filter(
    name: str, dataset: Dataset, rng: np.random.Generator, observer: Observer | None = None
) -> WeightedPaths:
    """Run the filter `name` on `dataset` and return its weighted paths."""
    return make_filter(name, dataset, rng, observer).run(dataset.model.steps(dataset.readings))


def _sample_filter(name: str, dataset: Dataset, rng: np.random.Generator) -> Floats:
    return run_filter(name, dataset, rng).draw(1, rng)


def _run_localizer(dataset: Dataset, rng: np.random.Generator) -> Floats:
    """Return the default localizer's online estimates. Unlike the samples of the others, they are not smoothed."""
    localizer = Localizer(_prepare_map(dataset.model.sensor.world), seed=int(rng.integers(1 << 31)))
    localizer.set_pose(dataset.model.start)
    return np.array([localizer.observe(observation).pose for observation in dataset.to_observations()])[..., None]


@lru_cache(maxsize=1)
def _prepare_map(world: Map) -> PreparedMap:
    return PreparedMap(world)


ALGORITHMS: dict[str, Algorithm] = {
    "rejection": lambda dataset, rng: rejection_sample(dataset.model, dataset.readings, 1, rng, most_proposals=5000),
    "importance (SIR)": lambda dataset, rng: sir(dataset.model, dataset.readings, 1, rng),
    **{name: partial(_sample_filter, name) for name in FILTERS},
    "Localizer": _run_localizer,
}
