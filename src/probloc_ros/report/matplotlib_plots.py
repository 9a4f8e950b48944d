"""Plots of maps and paths with Matplotlib."""

import warnings
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.transforms import Affine2D

from probloc_ros.arrays import Floats
from probloc_ros.io.trajectories import Trajectory
from probloc_ros.maps.grid import OccupancyGrid
from probloc_ros.maps.world import Map
from probloc_ros.report.scene import COLOURS, build_display_grid, compute_grid_bounds, crop_grid, split_path

_MAX_PIXELS = 1600  # along a side; Matplotlib needs tens of bytes for each while it resamples


def draw_map(axes: Axes, map: Map) -> None:
    """Draw a grid or a wall map with equal axis scales, and fit `axes` to it."""
    if isinstance(map, OccupancyGrid):
        grid = build_display_grid(map, _MAX_PIXELS)
        x, y, yaw = grid.origin
        bounds = compute_grid_bounds(grid)
        transform = Affine2D().translate(0.5, 0.5).scale(grid.resolution).rotate(yaw).translate(x, y)
        colormap = ListedColormap([COLOURS[name] for name in ("unknown", "free", "wall")])
        axes.imshow(colormap(np.sign(grid.cells) + 1, bytes=True), origin="lower", transform=transform + axes.transData)
        axes.set_facecolor(COLOURS["unknown"])
    else:
        axes.add_collection(LineCollection(list(map.walls.ends.reshape(-1, 2, 2)), color=COLOURS["wall"], linewidth=1))
        bounds = np.array(map.walls.compute_bounds()) + np.array([[-0.5], [0.5]])
    axes.set(xlim=bounds[:, 0], ylim=bounds[:, 1], aspect="equal")


def draw_comparison(path: Path, map: Map, estimate: Trajectory, truth: Trajectory, title: str) -> None:
    """Save a plot of `estimate` over `truth` to `path`."""
    tracking = np.ones(len(estimate.stamps), dtype=bool) if estimate.tracking is None else estimate.tracking
    paths = split_path(truth.poses[:2], ["truth"] * len(truth.stamps))
    paths += split_path(estimate.poses[:2], np.where(tracking, "estimate", "unconfirmed").tolist())
    bounds = np.array([truth.poses[:2].min(axis=1) - 4, truth.poses[:2].max(axis=1) + 4])
    _save_figure(path, _build_figure(map, paths, bounds)[0], title)


def _build_figure(map: Map, paths: list[tuple[str, Floats]], bounds: Floats) -> tuple[Figure, Axes]:
    width, height = bounds[1] - bounds[0]
    inches = 8 / max(width, height)
    figure = Figure(figsize=(max(inches * width, 6.5) + 1, max(inches * height, 2) + 1.7), layout="constrained")
    axes = figure.subplots()
    draw_map(axes, crop_grid(map, bounds) if isinstance(map, OccupancyGrid) else map)
    colours = {**COLOURS, "truth": "#8fd6a4", "estimate": COLOURS["tracking"], "unconfirmed": COLOURS["ambiguous"]}
    for name in dict(paths):
        lines = [points.T for each, points in paths if each == name]
        thickness = 5 if name == "truth" else 1.6
        axes.add_collection(LineCollection(lines, color=colours[name], lw=thickness, label=name))
    axes.set(xlim=bounds[:, 0], ylim=bounds[:, 1], xlabel="x (m)", ylabel="y (m)")
    return figure, axes


def _save_figure(path: Path, figure: Figure, title: str) -> None:
    figure.axes[0].set_title(title, parse_math=False, fontsize=11)
    if figure.axes[0].get_legend_handles_labels()[0]:
        figure.legend(loc="outside lower center", ncols=5, frameon=False, fontsize=9)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # A bag's name may be in a script that the font lacks.
        figure.savefig(path, dpi=130, bbox_inches="tight")  # Equal axis scales can push the title out of the figure.
