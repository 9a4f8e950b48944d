"""Plotting primitives of the tutorial. Ground truth is orange, estimates are blue, and scans are green."""

from math import ceil

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure

from probloc_ros.arrays import Floats
from probloc_ros.geometry.pose import Pose
from probloc_ros.maps.world import Map, WallWorld
from probloc_ros.models.ray_sensor import RayLikelihood
from probloc_ros.report.matplotlib_plots import draw_map
from probloc_ros.report.scene import COLOURS

TRUTH_COLOUR = "#e8710a"
ESTIMATE_COLOUR = COLOURS["tracking"]
SCAN_COLOUR = "#12936b"
WARNING_COLOUR = COLOURS["lost"]
SECONDARY_COLOUR = COLOURS["amcl"]
PALETTE_COLOURS = [
    TRUTH_COLOUR,
    ESTIMATE_COLOUR,
    SCAN_COLOUR,
    WARNING_COLOUR,
    SECONDARY_COLOUR,
    COLOURS["appeared"],
    COLOURS["wall"],
    "black",
]


def create_panels(world: Map, titles: list[str], columns: int = 3, width: float = 4.0) -> tuple[Figure, list[Axes]]:
    """Return a figure with one map panel per title, each `width` inches wide, and its axes."""
    figure = Figure(layout="constrained")
    columns = min(columns, len(titles))
    all_axes = []
    rows = ceil(len(titles) / columns)
    for index, title in enumerate(titles, 1):
        all_axes.append(axes := figure.add_subplot(rows, columns, index))
        draw_map(axes, world)
        axes.set_title(title, fontsize=10)
        axes.set_axis_off()
    aspect_ratio = float(np.clip(all_axes[0].get_data_ratio(), 0.3, 1.5))
    figure.set_size_inches(columns * width, rows * (width * aspect_ratio + 0.3) + 0.3)
    return figure, all_axes


def add_legend(figure: Figure) -> Figure:
    """Add a legend without duplicates below the panels, and return `figure`."""
    handles = {
        name: handle for axes in figure.axes for handle, name in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    figure.legend(handles.values(), handles, loc="outside lower center", ncols=6, frameon=False, fontsize=9)
    return figure


def zoom_to(axes: Axes, centre: Floats, half_width: float) -> None:
    """Show `half_width` metres on either side of `centre`, with a frame and an unchanged aspect ratio."""
    axes.set_axis_on()
    axes.set(xticks=[], yticks=[])
    half_height = half_width * axes.get_data_ratio()
    axes.set(
        xlim=(centre[0] - half_width, centre[0] + half_width), ylim=(centre[1] - half_height, centre[1] + half_height)
    )


def draw_clutter(axes: Axes, world: Map) -> None:
    """Draw the unmapped obstacles of `world`."""
    if isinstance(world, WallWorld) and len(world.clutter):
        lines = list(world.clutter.ends.reshape(-1, 2, 2))
        axes.add_collection(LineCollection(lines, color=COLOURS["appeared"], linewidth=1, label="clutter"))


def draw_path(axes: Axes, poses: Floats, colour: str = TRUTH_COLOUR, label: str = "true path") -> None:
    """Draw one path `poses` (3, steps)."""
    axes.plot(*poses[:2], "o-", color=colour, linewidth=1.2, markersize=2.5, label=label, zorder=3)


def draw_paths(axes: Axes, poses: Floats, weights: Floats | None = None, label: str = "samples") -> None:
    """Draw the paths `poses` (steps, 3, n), with an opacity that increases with `weights`."""
    if poses.shape[2]:
        colours = to_rgba_array(ESTIMATE_COLOUR, 0.45 if weights is None else np.maximum(0.8 * np.sqrt(weights), 0.12))
        lines = list(poses[:, :2].transpose(2, 0, 1))
        axes.add_collection(LineCollection(lines, colors=colours, linewidth=1.1, label=label, zorder=4))


def draw_poses(axes: Axes, poses: Floats, colour: str = ESTIMATE_COLOUR, label: str = "", length: float = 0.6) -> None:
    """Draw each of `poses` (3, n) as a dot with a heading line."""
    tips = poses[:2] + length * np.array([np.cos(poses[2]), np.sin(poses[2])])
    axes.add_collection(LineCollection(list(np.stack([poses[:2].T, tips.T], 1)), color=colour, linewidth=0.9, zorder=5))
    axes.plot(*poses[:2], ".", color=colour, markersize=5, label=label, zorder=5)


def draw_scan(axes: Axes, pose: Floats, likelihood: RayLikelihood, colour: str = TRUTH_COLOUR) -> None:
    """Draw the beams of `likelihood` from `pose`."""
    ends = Pose(*pose).transform_points(likelihood.ends)
    axes.add_collection(
        LineCollection([(pose[:2], end) for end in ends.T], color=SCAN_COLOUR, linewidth=0.5, alpha=0.4)
    )
    axes.plot(*ends, ".", color=SCAN_COLOUR, markersize=4, label="scan")
    draw_poses(axes, pose[:, None], colour)
