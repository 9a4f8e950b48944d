"""The particle filter.

Plain, bootstrap, rejuvenated, fitness-controlled and backtracking filters are configurations.
"""

from collections import deque
from collections.abc import Callable, Iterable, Sequence
from typing import Protocol

import numpy as np

from probloc_ros.arrays import Floats
from probloc_ros.errors import InputError
from probloc_ros.geometry.pose import Pose
from probloc_ros.inference.history import Step
from probloc_ros.inference.population import ParticleSet
from probloc_ros.inference.proposal import INFORMED, Proposal
from probloc_ros.inference.resampling import resample
from probloc_ros.inference.weighted_paths import WeightedPaths
from probloc_ros.models.motion import Motion
from probloc_ros.models.sensor import Likelihood

FitnessTest = Callable[[Step], bool]
Observer = Callable[[str, "ParticleFilter"], None]


class Remedy(Protocol):
    """The interface that the filter requires of a move."""

    name: str

    def run(self, filter: "ParticleFilter") -> None:
        """Rejuvenate the particles of `filter`, keeping them properly weighted."""


class ParticleFilter:
    """Sequential Monte Carlo from the fixed pose `start`. The first step's motion model is the initial prior.

    Without the fitness test `is_fit`, all `remedies` run at every step. Particles are resampled when the effective
    sample size is below `resample_below` times their count. `memory` is the maximum history length in steps. `observer`
    is called after each stage.
    """

    def __init__(
        self,
        start: Pose,
        rng: np.random.Generator,
        particles: int,
        *,
        proposal: Proposal = INFORMED,
        resample_below: float = 0.5,
        remedies: Sequence[Remedy] = (),
        is_fit: FitnessTest | None = None,
        memory: int | None = None,
        observer: Observer | None = None,
    ) -> None:
        if particles < 1:
            raise InputError(f"A filter cannot run with {particles} particles. Give at least 1.")
        self.rng = rng
        self.particles = particles
        self.proposal = proposal
        self.resample_below = resample_below
        self.remedies = list(remedies)
        self.is_fit = is_fit
        self.observer = observer
        self.history: deque[Step] = deque(maxlen=memory)
        self.population = ParticleSet.at(start)
        self.tried: Sequence[Floats] = ()  # the candidate poses of the latest stage, for the observer

    @property
    def current(self) -> Step:
        """The latest step."""
        return self.history[-1]

    def run(self, steps: Iterable[tuple[Motion, Likelihood]]) -> WeightedPaths:
        """Process each (motion, likelihood) pair of `steps` and return the weighted paths."""
        for motion, sensor in steps:
            self.step(motion, sensor)
        return self.paths()

    def paths(self) -> WeightedPaths:
        """Return the ancestral paths of the current particles over the stored history."""
        return WeightedPaths.through(self.history)

    def step(self, motion: Motion, sensor: Likelihood) -> list[str]:
        """Process one motion and scan. Return the names of the remedies that ran."""
        self.advance(motion, sensor, self.proposal)
        return self.remedy(self.remedies)

    def advance(self, motion: Motion, sensor: Likelihood, proposal: Proposal) -> None:
        """Resample if the particles are degenerate, sample from `proposal`, and update the weights."""
        before = self.population
        log_weights: Floats | float
        if len(before) != self.particles or self._is_degenerate():
            parents = resample(before.weights, self.particles, self.rng)
            log_weights = before.log_evidence
            previous = before.poses.take(parents, axis=1)
        else:
            parents = np.arange(self.particles)
            log_weights = before.log_weights
            previous = before.poses
        attempts, log_ratios, levels = proposal.draw(before, previous, motion, sensor, self.rng)
        poses = motion.resolve_collisions(previous, attempts)
        self.population = ParticleSet(attempts, poses, sensor.log_sensor(poses) + (log_ratios + log_weights), parents)
        self.history.append(Step(motion, sensor, before, self.population, levels))
        self.notify("advance")

    def remedy(self, remedies: Sequence[Remedy]) -> list[str]:
        """Run `remedies` in order until the fitness test passes. Return the names of those that ran."""
        applied_names = []
        for remedy in remedies:
            if self.fits():
                break
            self.resample_if_degenerate()
            remedy.run(self)
            applied_names.append(remedy.name)
        return applied_names

    def resample_if_degenerate(self) -> bool:
        """Resample the latest step if its effective sample size is below the threshold. Return whether it was."""
        if is_degenerate := self._is_degenerate():
            old = self.population
            survivors = resample(old.weights, len(old), self.rng)
            self.replace(old.take(survivors, np.full(len(old), old.log_evidence)), "resample")
        return is_degenerate

    def fits(self) -> bool:
        """Return whether the latest step passes the fitness test; False if there is no test."""
        return self.is_fit is not None and self.is_fit(self.current)

    def replace(self, population: ParticleSet, stage: str, tried: Sequence[Floats] = ()) -> None:
        """Replace the particles of the latest step with `population`, and notify the observer."""
        self.population = self.current.population = population
        self.notify(stage, tried)

    def restore(self, history: Sequence[Step], population: ParticleSet) -> None:
        """Set the history and the current particles to previously saved values."""
        self.history.clear()
        self.history.extend(history)
        self.population = population

    def notify(self, stage: str, tried: Sequence[Floats] = ()) -> None:
        """Call the observer, if any, after `stage`."""
        if self.observer:
            self.tried = tried
            self.observer(stage, self)

    def _is_degenerate(self) -> bool:
        return self.population.ess < self.resample_below * len(self.population)
