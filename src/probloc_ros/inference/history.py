"""The record of one filter step, and particle ancestry across steps."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from probloc_ros.arrays import Floats, Ints
from probloc_ros.inference.population import ParticleSet
from probloc_ros.models.motion import Motion
from probloc_ros.models.sensor import Likelihood


@dataclass(slots=True)
class Step:
    """The models of one step, and the particles before and after it. `before` is independent of this step's scan."""

    motion: Motion
    sensor: Likelihood
    before: ParticleSet
    population: ParticleSet
    levels: Sequence[float]  # posterior probability of each motion mode

    def previous(self, parents: Ints | None = None) -> Floats:
        """Return the poses in `before` at the indices `parents`; by default, the parents of the current particles."""
        return self.before.poses.take(self.population.parents if parents is None else parents, axis=1)

    def log_target(self, attempts: Floats, parents: Ints | None = None) -> Floats:
        """Return log p(latent pose | parent) + log p(scan | pose), the density that a move must leave invariant."""
        previous = self.previous(parents)
        poses = self.motion.resolve_collisions(previous, attempts)
        return self.motion.log_motion(previous, attempts) + self.sensor.log_sensor(poses)

    def moved_to(self, attempts: Floats, log_weights: Floats | None = None) -> ParticleSet:
        """Return a copy of the particles with the latent poses `attempts` and, if given, `log_weights`."""
        old = self.population
        poses = self.motion.resolve_collisions(self.previous(), attempts)
        return ParticleSet(attempts, poses, old.log_weights if log_weights is None else log_weights, old.parents)


def lineage(steps: Sequence[Step]) -> list[Ints]:
    """Return, for each of the consecutive `steps`, the ancestor index of each particle of the last step."""
    ancestor_indices: list[Ints] = [np.arange(len(steps[-1].population))]
    for step in list(steps)[:0:-1]:
        ancestor_indices.append(step.population.parents[ancestor_indices[-1]])
    return ancestor_indices[::-1]
