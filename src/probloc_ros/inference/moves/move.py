"""The base class of moves."""

from abc import ABC, abstractmethod
from math import nan
from time import perf_counter

import numpy as np

from probloc_ros.arrays import Bools, Floats
from probloc_ros.inference.filter import ParticleFilter


class Move(ABC):
    """A rejuvenation move with run statistics. A subclass implements `apply`, and may override `reset`."""

    name = "move"
    trigger = "keyframe"  # when a localizer runs it: at every "keyframe", after "resampling", or after a "misfit"
    runs = 0
    proposed = 0
    accepted = 0
    seconds = 0.0

    def __init_subclass__(cls) -> None:
        cls.name = vars(cls).get("name", cls.__name__.lower())

    @abstractmethod
    def apply(self, filter: ParticleFilter) -> None:
        """Move the particles of `filter.current`, keeping them properly weighted, and pass them to `filter.replace`."""

    def run(self, filter: ParticleFilter) -> None:
        """Call `apply`, and update `runs` and `seconds`."""
        start_time = perf_counter()
        self.apply(filter)
        self.runs += 1
        self.seconds += perf_counter() - start_time

    def reset(self) -> None:
        """Clear the statistics and any adapted state."""
        self.runs = 0
        self.proposed = 0
        self.accepted = 0
        self.seconds = 0.0

    def accept(self, log_ratios: Floats, rng: np.random.Generator) -> Bools:
        """Return the Metropolis-Hastings acceptance mask, true with probability min(1, exp(`log_ratios`))."""
        return self.count(log_ratios > -rng.standard_exponential(len(log_ratios)))

    def count(self, accepted: Bools) -> Bools:
        """Add the mask `accepted` to the acceptance statistics, and return it."""
        self.proposed += accepted.size
        self.accepted += int(np.count_nonzero(accepted))
        return accepted

    @property
    def acceptance_rate(self) -> float:
        """The fraction of proposals accepted since the last reset, or NaN if there were none."""
        return self.accepted / self.proposed if self.proposed else nan

    def __repr__(self) -> str:
        rate = f", {self.acceptance_rate:.0%} accepted" if self.proposed else ""
        return f"<{self.name}: {self.runs} runs{rate}, {1000 * self.seconds:.1f} ms>"
