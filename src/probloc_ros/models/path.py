"""Batches of paths, with shape (steps, 3, n) so that each step is a batch of poses."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from probloc_ros.arrays import Floats
from probloc_ros.models.motion import Motion


class Paths(NamedTuple):
    """The latent poses (`attempts`), and the `poses` after collisions are resolved."""

    attempts: Floats
    poses: Floats

    def log_motion(self, start: Floats, motions: Sequence[Motion]) -> Floats:
        """Return the log density (steps, n) of each latent pose given the previous pose."""
        steps = zip(motions, [start, *self.poses[:-1]], self.attempts, strict=True)
        return np.array([motion.log_motion(previous, attempts) for motion, previous, attempts in steps])


def resolve_paths(start: Floats, motions: Sequence[Motion], attempts: Floats) -> Paths:
    """Return the paths from `start` (3, n) through the latent poses `attempts`, with collisions resolved."""
    poses = [start]
    for motion, attempted in zip(motions, attempts, strict=True):
        poses.append(motion.resolve_collisions(poses[-1], attempted))
    return Paths(attempts, np.array(poses[1:]))
