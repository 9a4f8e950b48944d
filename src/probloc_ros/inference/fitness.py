"""Fitness tests for the ray-casting model, which compare a scan's log likelihood with its expected value."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from probloc_ros.arrays import Floats
from probloc_ros.inference.history import Step
from probloc_ros.inference.resampling import log_sum
from probloc_ros.models.ray_sensor import RayLikelihood


def log_average_weight(log_likelihoods: Floats, weights: Floats) -> float:
    """Return log(sum(w L)), which is high if any particle explains the scan."""
    return float(log_sum(log_likelihoods[weights > 0] + np.log(weights[weights > 0])))


def average_log_weight(log_likelihoods: Floats, weights: Floats) -> float:
    """Return sum(w log(L)), which is high only if all particles explain the scan."""
    return float(log_likelihoods[weights > 0] @ weights[weights > 0])


class Fitness(NamedTuple):
    """A test that `function` of a step's log likelihoods is at most `allowance` nats per beam below expectation.

    The default allows range errors of about 2.8 sigma. If `weighted` is False, the particle weights are ignored.
    """

    function: Callable[[Floats, Floats], float] = log_average_weight
    allowance: float = 3.3
    weighted: bool = True

    def __call__(self, step: Step) -> bool:
        """Return whether `step` passes the test."""
        scan, population = step.sensor, step.population
        if not isinstance(scan, RayLikelihood):
            raise TypeError(f"Fitness requires a RayLikelihood, not a {type(scan).__name__}. Give your own is_fit.")
        weights = population.weights if self.weighted else np.full(len(population), 1 / len(population))
        min_log_likelihood = scan.beams * (scan.sensor.expected_log_density - self.allowance)
        return self.function(scan.log_sensor(population.poses), weights) >= min_log_likelihood
