"""Figures of the results of the samplers and filters."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from matplotlib.figure import Figure

from probloc_ros.geometry.pose import Pose
from probloc_ros.inference.filter import ParticleFilter
from probloc_ros.inference.history import Step
from probloc_ros.inference.moves.drift import Drift
from probloc_ros.inference.path_samplers import importance_sample, rejection_sample, sir
from probloc_ros.inference.predictive import draw_beam_labels, predictive_check
from probloc_ros.inference.proposal import BOOTSTRAP, INFORMED
from probloc_ros.maps.field import DistanceField
from probloc_ros.models.beams import select_beams
from probloc_ros.registration.likelihood_field import LikelihoodFieldModel
from probloc_ros.tutorial import drawing
from probloc_ros.tutorial.algorithms import run_filter
from probloc_ros.tutorial.comparison import Result
from probloc_ros.tutorial.datasets import LOW_MOTION_NOISE, Dataset
from probloc_ros.tutorial.drawing import (
    ESTIMATE_COLOUR,
    SCAN_COLOUR,
    SECONDARY_COLOUR,
    TRUTH_COLOUR,
    WARNING_COLOUR,
    add_legend,
    create_panels,
)

_SHORT_PATH_LENGTH = 7  # steps; about the limit of the whole-path samplers


def plot_likelihoods(datasets: list[Dataset], rng: np.random.Generator) -> Figure:
    """Plot histograms of the range residuals of paths from the prior, from the posterior, and of the true path."""
    figure = Figure(figsize=(10, 3.2), layout="constrained")
    for axes, dataset in zip(figure.subplots(1, len(datasets), sharex=True, squeeze=False)[0], datasets, strict=True):
        model = dataset.model
        readings = dataset.readings
        posterior = np.dstack([run_filter("controlled", dataset, rng).draw(1, rng) for _ in range(10)])
        paths_by_source = {
            "prior": model.sample(200, rng).poses,
            "controlled filter": posterior,
            "truth": dataset.truth.T[..., None],
        }
        for (name, paths), colour in zip(
            paths_by_source.items(), (SECONDARY_COLOUR, ESTIMATE_COLOUR, TRUTH_COLOUR), strict=True
        ):
            log_likelihoods = model.log_sensor(paths, readings).mean(axis=0) / readings.shape[1]
            squares = 1 + 2 * (model.sensor.expected_log_density - log_likelihoods)
            fractions = np.full(len(squares), 1 / len(squares))
            axes.hist(squares**0.5, np.geomspace(0.5, 100, 50), weights=fractions, color=colour, alpha=0.8, label=name)
        axes.set(
            title=dataset.name, xscale="log", xlabel="root mean square error of a reading (sigmas)", ylabel="fraction"
        )
    return add_legend(figure)


def plot_samplers(dataset: Dataset, rng: np.random.Generator) -> Figure:
    """Plot the samples of the whole-path samplers on a short path, and those of SIR on the full path."""
    _, model, truth, readings = dataset.truncate_steps(_SHORT_PATH_LENGTH)
    weighted = importance_sample(model, readings, 60, rng)
    samples = {"Importance sampling": weighted.poses}
    for burn_in in 0, 100, 1000:
        accepted = rejection_sample(model, readings, 20, rng, burn_in=burn_in, most_proposals=20_000)
        samples[f"Rejection, burn-in {burn_in}: {accepted.shape[2]} accepted"] = accepted
    samples["SIR"] = sir(model, readings, 10, rng)
    samples["SIR on the whole path"] = sir(dataset.model, dataset.readings, 10, rng)
    figure, all_axes = create_panels(model.sensor.world, list(samples))
    for axes, paths in zip(all_axes, samples.values(), strict=True):
        drawing.draw_path(axes, dataset.truth if axes is all_axes[-1] else truth)
        drawing.draw_paths(axes, paths, weighted.weights if axes is all_axes[0] else None)
    return add_legend(figure)


def plot_paths(dataset: Dataset, results: Sequence[Result]) -> Figure:
    """Plot each algorithm's paths on `dataset`."""
    dataset_results = [result for result in results if result.dataset == dataset.name]
    titles = [f"{result.algorithm}: {100 * result.error:.0f} cm" for result in dataset_results]
    figure, all_axes = create_panels(dataset.model.sensor.world, titles, columns=6, width=2.6)
    for axes, result in zip(all_axes, dataset_results, strict=True):
        drawing.draw_path(axes, dataset.truth)
        drawing.draw_paths(axes, result.paths)
    figure.suptitle(dataset.name)
    return add_legend(figure)


def plot_costs(results: Sequence[Result]) -> Figure:
    """Plot each algorithm's error and CPU time, with one marker per dataset."""
    figure = Figure(figsize=(10, 5.5), layout="constrained")
    error_axes, cost_axes = figure.subplots(1, 2, sharey=True)
    for name, marker in zip(dict.fromkeys(result.dataset for result in results), "os^Dx", strict=False):
        algorithms, _, _, errors, times = zip(*(result for result in results if result.dataset == name), strict=True)
        error_axes.plot(errors, algorithms, marker, label=name, alpha=0.85)
        cost_axes.plot(times, algorithms, marker, alpha=0.85)
    for axes, label in (error_axes, "error (m)"), (cost_axes, "CPU time of a run (ms)"):
        axes.set(xscale="log", xlabel=label, axisbelow=True)
        axes.grid(color="0.9")
    error_axes.invert_yaxis()
    return add_legend(figure)


def plot_proposals(dataset: Dataset, rng: np.random.Generator) -> Figure:
    """Plot one step's particles from the bootstrap and the informed proposal, under the likelihood field model."""
    sensor = LikelihoodFieldModel(DistanceField(dataset.model.sensor.world), sigma=0.1)
    motion = dataset.model.motions[0]
    scan = sensor.given(select_beams(dataset.to_observations()[0], 180))
    titles = ["Motion model", "Informed proposal"]
    figure, all_axes = create_panels(dataset.model.sensor.world, titles, width=5)
    for axes, title, proposal in zip(all_axes, titles, (BOOTSTRAP, INFORMED), strict=True):
        filter = ParticleFilter(dataset.model.start, rng, 64, proposal=proposal)
        filter.step(motion, scan)
        drawing.zoom_to(axes, dataset.truth[:, 0], 1.3)
        drawing.draw_poses(axes, filter.population.poses, SECONDARY_COLOUR, "particles", 0.06)
        x, y, _ = filter.population.poses
        axes.scatter(x, y, 500 * filter.population.weights, ESTIMATE_COLOUR, label="weight", zorder=6)
        axes.plot(*dataset.truth[:2, 0], "+", color=TRUTH_COLOUR, markersize=14, label="true position", zorder=7)
        axes.set_title(f"{title}: {filter.population.ess:.0f} of 64 particles are effective", fontsize=10)
    return add_legend(figure)


def plot_predictive_checks(clean: Dataset, cluttered: Dataset, rng: np.random.Generator) -> Figure:
    """Plot the predictive p-values with and without clutter, and the beam labels under a model with outliers."""
    world = clean.model.sensor.world
    figure, (label_axes, p_value_axes) = create_panels(world, ["Beam labels in the cluttered world", ""], width=5)
    p_value_axes.remove()
    p_value_axes = figure.add_subplot(1, 2, 2, xlabel="step", ylabel="p-value")
    p_value_axes.set_title("Posterior predictive check, without outliers", fontsize=10)
    for dataset, colour in (clean, ESTIMATE_COLOUR), (cluttered, TRUTH_COLOUR):
        checks = predictive_check(_run_reference_filter(dataset, 0.0, rng), 100, rng)
        p_value_axes.plot([check.p_value for check in checks], "o-", color=colour, markersize=4, label=dataset.name)
    drawing.draw_clutter(label_axes, world)
    for poses, hits, ends in draw_beam_labels(_run_reference_filter(cluttered, 0.1, rng), 1, rng):
        points = Pose(*poses[:, 0]).transform_points(ends)
        label_axes.plot(*points[:, hits[0]], ".", color=SCAN_COLOUR, markersize=3, label="hit")
        label_axes.plot(*points[:, ~hits[0]], ".", color=WARNING_COLOUR, markersize=4, label="outlier")
    return add_legend(figure)


def _run_reference_filter(dataset: Dataset, outlier_share: float, rng: np.random.Generator) -> Sequence[Step]:
    """Return the history of a 300-particle run with the true motion noise, which isolates the sensor model's errors."""
    model = replace(
        dataset.model, sensor=dataset.model.sensor._replace(outlier_share=outlier_share), **LOW_MOTION_NOISE
    )
    filter = ParticleFilter(model.start, rng, 300, remedies=[Drift((1.0, 0.5, 0.2))])
    filter.run(model.steps(dataset.readings))
    return filter.history
