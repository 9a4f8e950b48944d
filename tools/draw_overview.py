"""Draw the README's picture, docs/images/overview.png, from three simulated runs."""

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from probloc_ros.experiments.trials import run_localizer
from probloc_ros.localizer.localizer import Localizer
from probloc_ros.models.beams import compute_endpoints
from probloc_ros.report.matplotlib_plots import draw_map
from probloc_ros.report.scene import COLOURS
from probloc_ros.settings.simulator import SimulatorSettings
from probloc_ros.simulation.run import Simulation

PANELS = {
    "Follows the robot through a crowd": SimulatorSettings("crowd", seed=4, duration=24),
    "Finds it again after each kidnap": SimulatorSettings("kidnap", seed=2, duration=47, kidnap_period=12),
    "Says so when two places fit": SimulatorSettings("twin_rooms", seed=1, duration=5),
}


def draw_panel(axes: Axes, settings: SimulatorSettings) -> None:
    """Draw the paths of one run, and its last scan at the two best hypotheses."""
    simulation = Simulation(settings)
    run, localizer = list(simulation), Localizer(simulation.map)
    trial = run_localizer(localizer, run)
    draw_map(axes, simulation.map)
    axes.plot(*trial.truth.poses[:2], ".", color="#8fd6a4", ms=7, label="truth")
    axes.plot(
        *trial.trajectory.poses[:2, trial.get_state_mask("tracking")],
        ".",
        color=COLOURS["tracking"],
        ms=1.5,
        label="estimate",
    )
    colour, is_unexplained = COLOURS[trial.estimates[-1].state], localizer.unexplained()
    for hypothesis in localizer.hypotheses()[:2]:
        ends = hypothesis.pose.transform_points(compute_endpoints(run[-1][0]))
        axes.plot(*ends[:, ~is_unexplained], ".", color="#00a37a", ms=3, label="beams on the map")
        axes.plot(*ends[:, is_unexplained], ".", color=COLOURS["lost"], ms=3, label="unexplained beams")
        axes.plot(*hypothesis.pose[:2], "o", color=colour, mec="white", ms=10)
        if hypothesis.probability < 0.99:
            axes.annotate(f"{hypothesis.probability:.0%}", hypothesis.pose[:2], (-34, -4), textcoords="offset points")
    low, high = np.array(axes.viewLim)
    if settings.scenario == "crowd":
        low, high = trial.truth.poses[:2].min(axis=1) - 2.5, trial.truth.poses[:2].max(axis=1) + 2.5
    (x, y), half_height = (low + high) / 2, max((high - low) / (1.5, 1)) / 2 + 0.3
    axes.set(
        xlim=(x - 1.5 * half_height, x + 1.5 * half_height),
        ylim=(y - half_height, y + half_height),
        xticks=[],
        yticks=[],
    )


if __name__ == "__main__":
    figure = Figure(figsize=(13, 3.7), layout="constrained")
    for axes, (title, settings) in zip(figure.subplots(1, 3), PANELS.items(), strict=True):
        draw_panel(axes, settings)
        axes.set_title(title)
    handles, labels = figure.axes[0].get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside lower center", ncols=4, frameon=False, markerscale=3)
    figure.savefig(Path(__file__).parents[1] / "docs/images/overview.png", dpi=110)
