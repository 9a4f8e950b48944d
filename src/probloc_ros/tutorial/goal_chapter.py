"""Figures of the tutorial's last chapter: rooms, routes, and goal inference from the localizer's particles."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Circle

from probloc_ros.arrays import Floats
from probloc_ros.goals.routes import Router
from probloc_ros.goals.tracker import GoalEstimate, GoalTracker
from probloc_ros.localizer.localizer import Localizer
from probloc_ros.maps.tasks import TaskGraph
from probloc_ros.maps.world import Map
from probloc_ros.report.matplotlib_plots import draw_map
from probloc_ros.settings.simulator import SimulatorSettings
from probloc_ros.simulation.goal_planning import load_world_tasks
from probloc_ros.simulation.run import Simulation

_TEXT_STYLE: dict[str, Any] = {"ha": "center", "va": "center", "parse_math": False, "fontsize": 8}


def draw_goal_chapter(
    output_directory: Path, world: Map | None = None, task_graph: TaskGraph | None = None, seed: int = 0
) -> list[Path]:
    """Write routes.png and goals.png for the goal with the most tasks, by default in the office. Return their paths."""
    task_graph = task_graph or load_world_tasks(SimulatorSettings())
    goal = max(task_graph.goals, key=lambda name: len(task_graph.goals[name]))
    simulation = Simulation(SimulatorSettings(goal=goal, seed=seed), world, task_graph)
    path, estimates = _infer_goals(simulation, task_graph)
    figures = {
        output_directory / "routes.png": _plot_routes(simulation.world, task_graph, path[:, 0]),
        output_directory / "goals.png": _plot_goal_posterior(simulation.world, task_graph, goal, path, estimates),
    }
    for file, figure in figures.items():
        figure.savefig(file, dpi=130)
    return list(figures)


def _infer_goals(simulation: Simulation, task_graph: TaskGraph) -> tuple[Floats, list[GoalEstimate]]:
    """Return the true positions (2, n), and the goal estimate from the localizer's output at each."""
    localizer = Localizer(simulation.map)
    tracker = GoalTracker(task_graph)
    path = []
    estimates = []
    localizer.set_pose(simulation.initial_pose or simulation.pose)
    for observation, truth in simulation:
        localizer.observe(observation)
        estimates.append(tracker.update(observation.scan.stamp, *localizer.particles(), observation.odometry))
        path.append(truth[:2])
    return np.transpose(path), estimates


def _plot_routes(world: Map, task_graph: TaskGraph, start: Floats) -> Figure:
    figure = Figure(figsize=(9, 6.5), layout="constrained")
    router = Router(task_graph.plan)
    axes = figure.subplots()
    for index, (name, polygon) in enumerate(task_graph.plan.rooms.items()):
        axes.fill(*polygon.T, color=colormaps["Set3"](index % 12), alpha=0.5, linewidth=0, zorder=0.5)
        low, high = polygon.min(axis=0), polygon.max(axis=0)
        x, y = low + (high - low) * (0.5, 0.15)
        axes.text(x, y, name, color="0.35", **_TEXT_STYLE)
    _draw_map_and_tasks(axes, world, task_graph, start)
    axes.plot(
        *np.reshape([door[1:] for door in task_graph.plan.doorways], (-1, 2)).T, "o", color="C3", ms=4, label="doorway"
    )
    for task in task_graph.tasks.values():
        if route := router.route(start.tolist(), task):
            axes.plot(*route.points, color="C0", linewidth=1.2)
    axes.set_title("Rooms, doorways, and the route to each task")
    axes.legend(loc="lower left")
    return figure


def _plot_goal_posterior(
    world: Map, task_graph: TaskGraph, goal: str, path: Floats, estimates: list[GoalEstimate]
) -> Figure:
    figure = Figure(figsize=(9, 9), layout="constrained")
    map_axes, probability_axes = figure.subplots(2, height_ratios=(2.2, 1))
    _draw_map_and_tasks(map_axes, world, task_graph, path[:, 0])
    best_goals = [next(iter(estimate.goals)) for estimate in estimates]
    distances = np.append(0, np.hypot(*np.diff(path)).cumsum())
    is_confident = np.array([max(estimate.goals.values()) > 0.6 for estimate in estimates])
    map_axes.plot(*path[:, ~is_confident], ".", color="0.7", ms=4)
    lines = []
    for index, name in enumerate(task_graph.goals):
        map_axes.plot(*path[:, is_confident & (np.array(best_goals) == name)], ".", color=f"C{index}", ms=4)
        probabilities = [estimate.goals[name] for estimate in estimates]
        # Decreasing line widths keep coincident curves visible.
        lines += probability_axes.plot(
            distances, probabilities, color=f"C{index}", linewidth=5 - 4 * (index + 1) / len(task_graph.goals)
        )
    for index, task in enumerate(estimates[-1].done[goal]):
        completion_distance = distances[
            next(i for i, estimate in enumerate(estimates) if len(estimate.done[goal]) > index)
        ]
        probability_axes.axvline(completion_distance, color="0.7", linestyle=":")
        probability_axes.text(completion_distance, 1.06, task, **_TEXT_STYLE)
    map_axes.set_title(f'True goal: "{goal}". The path has the colour of a goal above 60 %', parse_math=False)
    probability_axes.set(xlabel="distance driven (m)", ylabel="probability", ylim=(0, 1.02))
    for text in figure.legend(lines, task_graph.goals, loc="outside lower center", ncols=3, frameon=False).get_texts():
        text.set_parse_math(False)
    return figure


def _draw_map_and_tasks(axes: Axes, world: Map, task_graph: TaskGraph, start: Floats) -> None:
    draw_map(axes, world)
    for name, (x, y, radius) in task_graph.tasks.items():
        axes.add_patch(Circle((x, y), radius, color="gold", alpha=0.7, linewidth=0))
        axes.text(x, y + radius + 0.2, name, fontweight="bold", **_TEXT_STYLE)
    axes.plot(*start, "k*", ms=12, label="start", zorder=5)
    axes.set(xlabel="x (m)", ylabel="y (m)")
