"""Animation of a particle filter, with one frame per stage."""

import numpy as np
from matplotlib.axes import Axes

from probloc_ros.inference.backtracking import Backtrack
from probloc_ros.inference.filter import ParticleFilter
from probloc_ros.report.matplotlib_plots import draw_map
from probloc_ros.tutorial import drawing
from probloc_ros.tutorial.algorithms import make_filter, run_filter
from probloc_ros.tutorial.animation import Animation
from probloc_ros.tutorial.datasets import Dataset
from probloc_ros.tutorial.drawing import SECONDARY_COLOUR, TRUTH_COLOUR, WARNING_COLOUR, create_panels

_MAX_FRAME_COUNT = 300
_CANDIDATE_SEED_COUNT = 12
_ZOOM_HALF_WIDTH = 1.6  # m
_STAGE_CAPTIONS = {
    "advance": "propagate and weight",
    "backtrack": "fitness test failed; backtracking to this step",
    "pool": "all reruns failed; one is sampled by its evidence",
}


def animate_filter(name: str, dataset: Dataset, seed: int) -> Animation:
    """Animate the filter `name` of `FILTERS` on the whole map and zoomed in."""
    world = dataset.model.sensor.world
    figure, (overview_axes, zoom_axes) = create_panels(
        world, [f"Filter: {name}. Data: {dataset.name}", "Around the true pose"], width=4.6
    )
    zoom_axes.collections[0].remove()
    drawing.zoom_to(zoom_axes, dataset.truth[:, 0], _ZOOM_HALF_WIDTH)
    drawing.draw_path(overview_axes, dataset.truth)
    for colour, label in (
        (drawing.ESTIMATE_COLOUR, "particles"),
        (WARNING_COLOUR, "not fit"),
        (SECONDARY_COLOUR, "poses tried"),
    ):
        overview_axes.plot([], [], ".", color=colour, label=label)
    overview_axes.legend(
        loc="upper center", bbox_to_anchor=(0.5, 0.01), ncols=4, frameon=False, fontsize=8, columnspacing=1
    )
    animation = Animation(figure)

    def draw_stage(stage: str, filter: ParticleFilter) -> None:
        if len(animation.frames) < _MAX_FRAME_COUNT:
            step = max(len(filter.history) - 1, 0)
            with animation.record_frame(
                f"Step {step}: {_STAGE_CAPTIONS.get(stage, stage)}", 1.5 if stage == "backtrack" else 0.4
            ):
                draw_map(zoom_axes, world)
                drawing.zoom_to(zoom_axes, dataset.truth[:, step], _ZOOM_HALF_WIDTH)
                for axes in overview_axes, zoom_axes:
                    _draw_particles(axes, filter)
                drawing.draw_poses(zoom_axes, dataset.truth[:, [step]], TRUTH_COLOUR)
                zoom_axes.plot(*dataset.truth[:2, step], "o", color=TRUTH_COLOUR, markersize=11, fillstyle="none")

    rng = np.random.default_rng(_find_backtracking_seed(dataset, seed) if name == "backtracking" else seed)
    run_filter(name, dataset, rng, draw_stage)
    return animation


def _draw_particles(axes: Axes, filter: ParticleFilter) -> None:
    for poses in filter.tried:
        axes.plot(*poses[:2], ".", color=SECONDARY_COLOUR, markersize=3)
    if filter.history:
        drawing.draw_paths(axes, filter.paths().poses, filter.population.weights)
    is_unfit = filter.history and filter.is_fit and not filter.fits()
    drawing.draw_poses(
        axes, filter.population.poses, WARNING_COLOUR if is_unfit else drawing.ESTIMATE_COLOUR, length=0.3
    )


def _find_backtracking_seed(dataset: Dataset, first_seed: int) -> int:
    """Return the seed with the fewest reruns, preferring those with an accepted rerun that does not start at step 0."""

    def rank_seed(seed: int) -> tuple[bool, int]:
        stages = set()
        filter = make_filter("backtracking", dataset, np.random.default_rng(seed))
        filter.observer = lambda stage, filter: stages.add((stage, bool(filter.history)))
        filter.run(dataset.model.steps(dataset.readings))
        backtrack = next(move for move in filter.remedies if isinstance(move, Backtrack))
        return not (backtrack.accepted and ("backtrack", True) in stages), backtrack.proposed

    return min(range(first_seed, first_seed + _CANDIDATE_SEED_COUNT), key=rank_seed)
