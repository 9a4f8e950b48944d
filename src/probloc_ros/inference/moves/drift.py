"""The drift move: a Gaussian step from each latent pose x to x'. With r = target(x') / target(x), the rules are

    metropolis   accept with probability min(1, r); the weight is unchanged
    boltzmann    accept with probability r / (1 + r) (Barker's rule); the weight is unchanged
    smcp3        always accept, and multiply the weight by r back(x | x') / forward(x' | x)

The backward kernel `back` ignores the scan. It is properly weighted, but leaves the factor 1 / likelihood(x) in the
weight, which is heavy-tailed when the likelihood is narrow.
"""

from collections.abc import Sequence
from typing import Literal, get_args

import numpy as np

from probloc_ros.arrays import Floats
from probloc_ros.errors import InputError
from probloc_ros.geometry.pose import wrap
from probloc_ros.geometry.se2 import compose_batch, wrap_angle
from probloc_ros.inference.filter import ParticleFilter
from probloc_ros.inference.history import Step
from probloc_ros.inference.moves.walk import Walk
from probloc_ros.jit import kernel

Rule = Literal["metropolis", "boltzmann", "smcp3"]


class Drift(Walk):
    """A Gaussian random walk of the latest latent poses."""

    trigger = "resampling"

    def __init__(
        self, factors: Sequence[float] = (10.0, 3.0, 1.0), rule: Rule = "metropolis", target_rate: float | None = None
    ) -> None:
        super().__init__(factors, target_rate)
        if rule not in get_args(Rule):
            raise InputError(f'drift: the rule "{rule}" is not known. Give one of {", ".join(get_args(Rule))}.')
        if rule == "smcp3" and target_rate is not None:
            raise InputError("drift: the rule smcp3 accepts every step, so it cannot adapt. Give no target rate.")
        self.rule = rule

    def apply(self, filter: ParticleFilter) -> None:
        """Move the latest step's particles."""
        step = filter.current
        rng = filter.rng
        noise = self.noise(filter.current.motion)
        attempts = step.population.attempts
        log_weights = step.population.log_weights
        log_targets = step.log_target(attempts)
        candidates = []
        for factor in (self.scale * factor for factor in self.factors):
            normals = rng.standard_normal(attempts.shape)
            proposed = _add_steps(attempts, noise, factor, normals)
            proposed_log_targets = step.log_target(proposed)
            log_ratios = proposed_log_targets - log_targets
            if self.rule == "metropolis":
                accepted = self.accept(log_ratios, rng)
            elif self.rule == "boltzmann":
                accepted = self.count(log_ratios > rng.logistic(size=len(log_ratios)))
            else:
                accepted = self.count(np.ones(len(log_ratios), bool))
                log_weights = log_weights + log_ratios + self.log_reversal(step, proposed, normals, factor)
            attempts = np.where(accepted, proposed, attempts)
            log_targets = np.where(accepted, proposed_log_targets, log_targets)
            candidates.append(proposed)
        filter.replace(step.moved_to(attempts, log_weights), self.name, candidates)

    def log_reversal(self, step: Step, proposed: Floats, normals: Floats, factor: float) -> Floats:
        """Return log back(x | x') - log forward(x' | x) for the steps `factor` * noise * `normals`.

        In units of the motion noise, with g = factor^2 / (1 + factor^2), back is N(x' + g (expected - x'), g).
        """
        offset = compose_batch(step.previous(), step.motion.expected) - proposed
        offset[2] = wrap(offset[2])
        gain = factor**2 / (1 + factor**2)
        residuals = factor * normals + gain * offset / self.noise(step.motion)
        log_ratios: Floats = 0.5 * (normals**2 - residuals**2 / gain + np.log1p(factor**2)).sum(axis=0)
        return log_ratios


@kernel
def _add_steps(poses: Floats, noise: Floats, factor: float, normals: Floats) -> Floats:
    """Return `poses` plus `factor` times `noise` (3, 1) times `normals`."""
    moved = np.empty(poses.shape)
    for i in range(poses.shape[1]):
        for row in range(3):
            moved[row, i] = poses[row, i] + factor * noise[row, 0] * normals[row, i]
        moved[2, i] = wrap_angle(moved[2, i])
    return moved
