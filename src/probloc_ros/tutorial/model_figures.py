"""Figures of the model and the datasets."""

from dataclasses import replace
from math import pi

import numpy as np
from matplotlib.figure import Figure

from probloc_ros.inference.pose_posterior import pose_posterior
from probloc_ros.models.path_model import PathModel
from probloc_ros.tutorial import drawing
from probloc_ros.tutorial.animation import Animation
from probloc_ros.tutorial.datasets import Dataset
from probloc_ros.tutorial.drawing import ESTIMATE_COLOUR, SECONDARY_COLOUR, TRUTH_COLOUR, add_legend, create_panels

_HEAT_MAP_CELL_COUNT = 80  # along the longer side


def plot_sensor_model(dataset: Dataset) -> Figure:
    """Plot one scan without and with noise."""
    model = dataset.model
    step = len(dataset.model) // 2
    pose = dataset.truth[:, step]
    noisy = model.scans(dataset.readings)[step]
    titles = ["Ideal sensor", f"With {model.sensor.sigma} m of noise"]
    figure, (left, right) = create_panels(model.sensor.world, titles, width=5)
    drawing.draw_scan(left, pose, noisy._replace(readings=model.sensor.ideal(pose[:, None], model.rays)[0]))
    drawing.draw_scan(right, pose, noisy)
    return figure


def plot_pose_posterior(dataset: Dataset) -> Figure:
    """Plot the position posterior given one scan, on the whole map and zoomed in."""
    step = len(dataset.model) // 2
    titles = ["Posterior given one scan", "Within 10 cm of the truth"]
    truth = dataset.truth[:, step]
    scan = dataset.model.scans(dataset.readings)[step]
    figure, (overview_axes, zoom_axes) = create_panels(dataset.model.sensor.world, titles, width=5)
    drawing.zoom_to(zoom_axes, truth, 0.1)
    headings = np.linspace(-pi, pi, 72, endpoint=False), truth[2] + np.linspace(-0.03, 0.03, 31)
    for axes, yaws in zip((overview_axes, zoom_axes), headings, strict=True):
        (left, right), (bottom, top) = axes.get_xlim(), axes.get_ylim()
        cell = max(right - left, top - bottom) / _HEAT_MAP_CELL_COUNT
        xs, ys = np.arange(left + cell / 2, right, cell), np.arange(bottom + cell / 2, top, cell)
        log_probabilities, mode = pose_posterior(scan, xs, ys, yaws)
        values, min_value = (
            (log_probabilities, float(np.quantile(log_probabilities, 0.75)))
            if axes is overview_axes
            else (np.exp(log_probabilities), 0.0)
        )
        mesh = axes.pcolormesh(xs, ys, values, vmin=min_value, cmap="Blues", zorder=0)
        figure.colorbar(mesh, shrink=0.7, label="log probability" if axes is overview_axes else "probability")
        axes.plot(*truth[:2], "+", color=TRUTH_COLOUR, markersize=11, markeredgewidth=2, label="true position")
        axes.plot(*mode[:2], "o", color="black", markersize=8, fillstyle="none", label="mode")
    return add_legend(figure)


def plot_motion_model(model: PathModel, rng: np.random.Generator) -> Figure:
    """Plot the integrated controls, the motion noise, collisions and the prior over paths."""
    trace = model.simulate(rng)
    step = min(1, len(model) - 1)
    turned, log_ratio = trace.changed(step, yaw=trace.attempts[2, step] + pi / 2)
    titles = ["The controls, without noise", "From an askew start", "The start and the first steps, with noise"]
    titles += ["Attempts that bounce off walls", "The prior over paths"]
    titles += [f"One heading changed: log ratio {log_ratio:.0f}"]
    figure, (ideal, askew, first, bounces, prior, changed) = create_panels(model.sensor.world, titles)
    drawing.draw_clutter(ideal, model.sensor.world)
    for axes, each in (ideal, model), (askew, replace(model, start=model.start._replace(yaw=model.start.yaw + 0.3))):
        drawing.draw_path(axes, each.integrate(walls=False), SECONDARY_COLOUR, "ignoring walls")
        drawing.draw_path(axes, each.integrate(), TRUTH_COLOUR, "among walls")
    attempts, poses = model.sample(60, rng)
    for each in poses[:3]:
        drawing.draw_poses(first, each[:, :30], length=0.3)
    drawing.zoom_to(first, poses[:3].mean(axis=(0, 2)), 4.5)
    steps, samples = (each[:15] for each in np.nonzero((attempts != poses).any(axis=1)))
    bounce_poses = np.array([poses[steps - 1, :, samples].T, attempts[steps, :, samples].T, poses[steps, :, samples].T])
    drawing.draw_paths(bounces, bounce_poses[:2])
    drawing.draw_poses(bounces, bounce_poses[2], length=0.2)
    bounces.plot(*bounce_poses[1, :2], "x", color=drawing.WARNING_COLOUR, markersize=5, label="attempt")
    drawing.zoom_to(bounces, bounce_poses.mean(axis=(0, 2)) if len(steps) else poses[0, :, 0], 4.0)
    drawing.draw_paths(prior, poses[..., :12])
    drawing.draw_path(changed, trace.poses[:, :4], TRUTH_COLOUR, "")
    drawing.draw_poses(changed, turned.poses[:, :4], ESTIMATE_COLOUR)
    drawing.draw_poses(changed, trace.poses[:, :4], TRUTH_COLOUR)
    drawing.zoom_to(changed, trace.poses[:, step], 4.5)
    return add_legend(figure)


def plot_dead_reckoning(datasets: list[Dataset]) -> Figure:
    """Plot the path of the integrated controls, with the last scan drawn from its end pose."""
    figure, all_axes = create_panels(datasets[0].model.sensor.world, [dataset.name for dataset in datasets], width=5)
    for axes, (_, model, truth, readings) in zip(all_axes, datasets, strict=True):
        drawing.draw_path(axes, truth)
        drawing.draw_path(axes, model.integrate(), SECONDARY_COLOUR, "path of the controls")
        drawing.draw_scan(axes, model.integrate()[:, -1], model.scans(readings)[-1], SECONDARY_COLOUR)
    return add_legend(figure)


def animate_datasets(datasets: list[Dataset]) -> Animation:
    """Animate the true path and the scans of each dataset."""
    world = datasets[0].model.sensor.world
    figure, all_axes = create_panels(world, [dataset.name for dataset in datasets], width=3.4)
    for axes, dataset in zip(all_axes, datasets, strict=True):
        if dataset.name == "cluttered":
            drawing.draw_clutter(axes, world)
    animation = Animation(figure)
    scans = [dataset.model.scans(dataset.readings) for dataset in datasets]
    for step in range(len(datasets[0].model)):
        with animation.record_frame(f"Step {step}", 0.6):
            for axes, dataset, dataset_scans in zip(all_axes, datasets, scans, strict=True):
                drawing.draw_path(axes, dataset.truth[:, : step + 1])
                drawing.draw_scan(axes, dataset.truth[:, step], dataset_scans[step])
    return animation
