"""Gaussian random walks with an adaptive scale.

After its n-th run, a walk multiplies its scale by exp(10 (rate - target rate) / (n + 3)^0.8), as in NIMBLE. The
adaptation diminishes, so the chain still converges to the posterior.
"""

from collections.abc import Sequence
from math import exp

import numpy as np

from probloc_ros.arrays import Floats
from probloc_ros.errors import InputError
from probloc_ros.inference.filter import ParticleFilter
from probloc_ros.inference.moves.move import Move
from probloc_ros.models.motion import Motion

_MIN_SCALE = 1e-3
_MAX_SCALE = 1e2


class Walk(Move):
    """A random walk with one round for each of `factors`, of step size `scale` * factor * motion noise."""

    def __init__(self, factors: Sequence[float], target_rate: float | None) -> None:
        if min(factors, default=0) <= 0:
            raise InputError(f"{self.name}: the factors {tuple(factors)} are not allowed. Give positive numbers.")
        if target_rate is not None and not 0 < target_rate < 1:
            raise InputError(f"{self.name}: the target rate {target_rate} is not allowed. Give one between 0 and 1.")
        self.factors = factors
        self.target_rate = target_rate
        self.scale = 1.0

    def run(self, filter: ParticleFilter) -> None:
        """Apply the move, then adapt `scale` if `target_rate` is set."""
        proposed = self.proposed
        accepted = self.accepted
        super().run(filter)
        if self.target_rate is not None:
            rate_error = (self.accepted - accepted) / (self.proposed - proposed) - self.target_rate
            self.scale = min(max(self.scale * exp(10 * rate_error / (self.runs + 3) ** 0.8), _MIN_SCALE), _MAX_SCALE)

    def reset(self) -> None:
        """Clear the statistics and restore `scale` to 1."""
        super().reset()
        self.scale = 1.0

    @staticmethod
    def noise(motion: Motion) -> Floats:
        """Return the standard deviations (3, 1) of `motion`, made isotropic in x and y to be frame-independent."""
        along, across, turn = motion.noise.tolist()
        return np.array([[max(along, across)], [max(along, across)], [turn]])
