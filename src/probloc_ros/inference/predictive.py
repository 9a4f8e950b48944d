"""Posterior predictive checks and beam label sampling from a filter's history."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from probloc_ros.arrays import Bools, Floats
from probloc_ros.errors import InputError
from probloc_ros.inference.history import Step
from probloc_ros.inference.weighted_paths import WeightedPaths
from probloc_ros.models.ray_sensor import RayLikelihood, RaySensor
from probloc_ros.registration.likelihood_field import FieldLikelihood


class Check(NamedTuple):
    """A measured scan (b,) and scans (n, b) simulated from the posterior.

    `p_value` is the fraction of simulated scans that are less likely than the measured one. A value near 0 indicates
    model misspecification.
    """

    real: Floats
    simulated: Floats
    p_value: float


class BeamLabels(NamedTuple):
    """Joint posterior samples of a step's pose (3, n) and of the inlier label of each beam (n, b)."""

    poses: Floats
    hits: Bools
    ends: Floats  # beam endpoints (2, b) in the base frame


def predictive_check(
    history: Sequence[Step], count: int, rng: np.random.Generator, sensor: RaySensor | None = None
) -> list[Check]:
    """Return a check of each step from `count` simulated scans.

    The likelihood field model cannot simulate scans, so its steps require `sensor`.
    """
    checks = []
    for likelihood, poses in _sample_smoothed_poses(history, count, rng):
        if isinstance(likelihood, RayLikelihood):
            scan = likelihood._replace(sensor=sensor or likelihood.sensor)
        elif sensor:
            scan = sensor.given(likelihood.beams)
        else:
            raise InputError("The distance field cannot simulate scans. Give a RaySensor as `sensor`.")
        ideal = scan.sensor.ideal(poses, scan.rays)
        simulated = scan.sensor.sample(poses, scan.rays, rng)
        is_less_likely = scan.sensor.log_density(simulated - ideal) <= scan.sensor.log_density(scan.readings - ideal)
        checks.append(Check(scan.readings, simulated, float(is_less_likely.mean())))
    return checks


def draw_beam_labels(history: Sequence[Step], count: int, rng: np.random.Generator) -> list[BeamLabels]:
    """Return, for each step, `count` samples of the inlier labels that the likelihood marginalizes out."""
    labels = []
    for scan, poses in _sample_smoothed_poses(history, count, rng):
        if isinstance(scan, RayLikelihood):
            probabilities = scan.sensor.hit_probabilities(scan.errors(poses))
            ends = scan.ends
        else:
            probabilities = _compute_field_inlier_probabilities(scan, poses)
            ends = scan.beams.points[:2]
        labels.append(BeamLabels(poses, rng.random(probabilities.shape) < probabilities, ends))
    return labels


def _sample_smoothed_poses(
    history: Sequence[Step], count: int, rng: np.random.Generator
) -> Iterator[tuple[RayLikelihood | FieldLikelihood, Floats]]:
    """Yield each step's unwrapped likelihood with `count` poses sampled from the smoothing posterior."""
    if not history:
        return
    for step, poses in zip(history, WeightedPaths.through(history).draw(count, rng), strict=True):
        scan = getattr(step.sensor, "scan", step.sensor)
        if not isinstance(scan, RayLikelihood | FieldLikelihood):
            raise InputError(f"A {type(scan).__name__} has no beams. Give steps of the ray or the field model.")
        yield scan, poses


def _compute_field_inlier_probabilities(scan: FieldLikelihood, poses: Floats) -> Floats:
    """Return P(inlier) (n, b). A beam's untempered likelihood, relative to an outlier's, is 1 / P(outlier)."""
    points = scan.beams.points
    untempered = scan._replace(model=(*scan.model[:2], 1.0))
    log_likelihoods = [
        untempered.with_points(points[:, [beam]].copy()).log_sensor(poses) for beam in range(points.shape[1])
    ]
    probabilities: Floats = -np.expm1(-np.reshape(log_likelihoods, (points.shape[1], poses.shape[1])).T)
    return probabilities
