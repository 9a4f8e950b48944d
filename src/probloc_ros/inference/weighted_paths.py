"""Weighted samples of whole paths, the result type of every sampler."""

from collections.abc import Sequence
from math import log
from typing import NamedTuple

import numpy as np

from probloc_ros.arrays import Floats
from probloc_ros.inference.history import Step, lineage
from probloc_ros.inference.resampling import log_sum


class WeightedPaths(NamedTuple):
    """Paths `poses` of shape (steps, 3, n). The mean of exp(`log_weights`) estimates the evidence."""

    poses: Floats
    log_weights: Floats

    @classmethod
    def through(cls, steps: Sequence[Step]) -> "WeightedPaths":
        """Return the ancestral paths of the particles of the last of `steps`."""
        poses = [step.population.poses[:, indices] for step, indices in zip(steps, lineage(steps), strict=True)]
        return cls(np.array(poses), steps[-1].population.log_weights)

    @property
    def weights(self) -> Floats:
        """The normalized weights."""
        return np.exp(self.log_weights - log_sum(self.log_weights))

    @property
    def log_evidence(self) -> float:
        """The estimate of log p(scans)."""
        return float(log_sum(self.log_weights)) - log(len(self.log_weights))

    def draw(self, count: int, rng: np.random.Generator) -> Floats:
        """Return independent posterior samples (steps, 3, count), drawn in proportion to the weights."""
        weights = self.weights
        return self.poses.take(rng.choice(len(weights), count, p=weights / weights.sum()), axis=2)
