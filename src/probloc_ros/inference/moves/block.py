"""The block move: a rigid transform of each particle's last few latent poses, about the first of them.

A drift cannot correct an earlier pose, because that would make the next step improbable. This move preserves the
relative motion within the block. It is volume-preserving and symmetric, so it is accepted with probability min(1,
target(transformed) / target(block)), and the weights are unchanged.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from probloc_ros.arrays import Floats, Ints
from probloc_ros.errors import InputError
from probloc_ros.geometry.pose import wrap
from probloc_ros.inference.filter import ParticleFilter
from probloc_ros.inference.history import Step, lineage
from probloc_ros.inference.moves.walk import Walk
from probloc_ros.inference.population import ParticleSet
from probloc_ros.models.path import Paths, resolve_paths


class Block(Walk):
    """A random walk of the last `depth` poses, scaled by the motion noise of the first of them."""

    trigger = "misfit"

    def __init__(
        self, depth: int = 4, factors: Sequence[float] = (10.0, 3.0, 1.0), target_rate: float | None = None
    ) -> None:
        super().__init__(factors, target_rate)
        if depth < 1:
            raise InputError(f"block: the depth {depth} is not allowed. Give 1 or more steps.")
        self.depth = depth

    def apply(self, filter: ParticleFilter) -> None:
        """Move the last `depth` steps of `filter.history`."""
        history = list(filter.history)
        rng = filter.rng
        steps = history[-self.depth :]
        ancestor_indices = lineage(steps)
        roots = steps[0].population.parents[ancestor_indices[0]]
        attempts = np.array(
            [step.population.attempts[:, indices] for step, indices in zip(steps, ancestor_indices, strict=True)]
        )
        paths, log_targets = _evaluate_block(steps, roots, attempts)
        for factor in self.factors:
            shift = self.scale * factor * self.noise(steps[0].motion) * rng.standard_normal(attempts.shape[1:])
            proposed, proposed_log_targets = _evaluate_block(steps, roots, _transform_block(paths.attempts, shift))
            accepted = self.accept(proposed_log_targets - log_targets, rng)
            paths = Paths(*np.where(accepted, proposed, paths))
            log_targets = np.where(accepted, proposed_log_targets, log_targets)
        rewritten = _rewrite_steps(steps, roots, paths)
        filter.restore(history[: -len(steps)] + rewritten, rewritten[-1].population)
        filter.notify(self.name)


def _transform_block(attempts: Floats, shift: Floats) -> Floats:
    x, y, yaw = attempts.swapaxes(0, 1)
    dx, dy = x - x[0], y - y[0]
    c, s = np.cos(shift[2]), np.sin(shift[2])
    return np.stack([x[0] + shift[0] + c * dx - s * dy, y[0] + shift[1] + s * dx + c * dy, wrap(yaw + shift[2])], 1)


def _evaluate_block(steps: Sequence[Step], roots: Ints, attempts: Floats) -> tuple[Paths, Floats]:
    start = steps[0].previous(roots)
    motions = [step.motion for step in steps]
    paths = resolve_paths(start, motions, attempts)
    log_sensors = [step.sensor.log_sensor(poses) for step, poses in zip(steps, paths.poses, strict=True)]
    return paths, (paths.log_motion(start, motions) + log_sensors).sum(axis=0)


def _rewrite_steps(steps: Sequence[Step], parents: Ints, paths: Paths) -> list[Step]:
    """Return `steps` with the moved `paths`.

    The moved poses depend on later scans, so earlier steps store them only as zero-weight ancestors. Backtracking can
    then still restart from any of those steps.
    """
    before = steps[0].before
    rewritten = []
    for step, attempts, poses in zip(steps, *paths, strict=True):
        if step is steps[-1]:
            population = ParticleSet(attempts, poses, step.population.log_weights, parents)
        else:
            population = step.population.with_ancestors(attempts, poses, parents)
        rewritten.append(replace(step, before=before, population=population))
        before = population
        parents = np.arange(len(population) - len(parents), len(population))
    return rewritten
