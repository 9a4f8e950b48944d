"""All the experiments, in the tutorial's order."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from probloc_ros.io.programs import Program
from probloc_ros.maps.world import WallWorld
from probloc_ros.tutorial import inference_figures, model_figures
from probloc_ros.tutorial.algorithms import ALGORITHMS
from probloc_ros.tutorial.animation import Animation
from probloc_ros.tutorial.comparison import Result, evaluate_algorithm, write_results
from probloc_ros.tutorial.datasets import generate_datasets
from probloc_ros.tutorial.filter_animation import animate_filter

_ANIMATED_FILTERS = "plain", "bootstrap", "grid", "drift Boltzmann", "drift MH", "controlled", "backtracking"
_ANIMATED_STEP_COUNT = 14


class Tutorial:
    """The tutorial's experiments. Run the jobs in order: they fill `results`, then write to `output_directory`."""

    def __init__(
        self, output_directory: Path, world: WallWorld, program: Program, run_count: int = 5, seed: int = 0
    ) -> None:
        self.output_directory = output_directory
        self.run_count = run_count
        self.seed = seed
        self.datasets = generate_datasets(world, program, seed)
        self.results: list[Result] = []

    def list_jobs(self) -> list[Callable[[], None]]:
        """Return the work as jobs of about one second each, for a progress bar."""
        return [
            *(partial(self._evaluate_algorithm, algorithm) for algorithm in ALGORITHMS),
            partial(write_results, self.output_directory / "results.csv", self.results),
            *(
                partial(self._save_figure, name.lower().replace(" ", "_"), draw)
                for name, draw in self._list_figures().items()
            ),
        ]

    def _list_figures(self) -> dict[str, Callable[[], Figure | Animation]]:
        datasets = self.datasets
        rng = np.random.default_rng([self.seed, 1])
        low, high = datasets["low noise"], datasets["high noise"]
        return {
            "sensors": partial(model_figures.plot_sensor_model, low),
            "pose posterior": partial(model_figures.plot_pose_posterior, low),
            "motion": partial(model_figures.plot_motion_model, low.model, rng),
            "data": partial(model_figures.animate_datasets, list(datasets.values())),
            "controls alone": partial(model_figures.plot_dead_reckoning, [low, high]),
            "likelihoods": partial(inference_figures.plot_likelihoods, [low, high], rng),
            "samplers": partial(inference_figures.plot_samplers, low, rng),
            **{
                f"filter {name}": partial(animate_filter, name, high.truncate_steps(_ANIMATED_STEP_COUNT), self.seed)
                for name in _ANIMATED_FILTERS
            },
            **{
                f"paths {name}": partial(inference_figures.plot_paths, datasets[name], self.results)
                for name in datasets
            },
            "proposals": partial(inference_figures.plot_proposals, low, rng),
            "checks": partial(inference_figures.plot_predictive_checks, low, datasets["cluttered"], rng),
            "costs": partial(inference_figures.plot_costs, self.results),
        }

    def _evaluate_algorithm(self, algorithm: str) -> None:
        rng = np.random.default_rng([self.seed, 2])
        self.results.extend(
            evaluate_algorithm(algorithm, dataset, self.run_count, rng) for dataset in self.datasets.values()
        )

    def _save_figure(self, name: str, draw: Callable[[], Figure | Animation]) -> None:
        figure = draw()
        if isinstance(figure, Animation):
            figure.save_gif(self.output_directory / f"{name}.gif")
        else:
            figure.savefig(self.output_directory / f"{name}.png", dpi=110)
