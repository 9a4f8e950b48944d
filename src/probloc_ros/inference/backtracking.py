"""Backtracking: rerun the last few steps when rejuvenating the latest step is not enough."""

from collections.abc import Sequence
from dataclasses import replace
from math import log

import numpy as np

from probloc_ros.inference.filter import ParticleFilter
from probloc_ros.inference.history import Step
from probloc_ros.inference.moves.move import Move
from probloc_ros.inference.proposal import Proposal
from probloc_ros.inference.resampling import log_sum, pick_in_rows


class Backtrack(Move):
    """Rerun the last steps, for each depth in `schedule`, until a run passes the fitness test (an acceptance).

    A run restarts from the particles saved before its window, so no scan is counted twice. It uses `proposal`, if
    given, instead of the filter's, and applies `moves` to steps that fail the test. If no run passes, one is sampled in
    proportion to its evidence and is assigned the mean evidence of all runs.
    """

    trigger = "misfit"

    def __init__(
        self, schedule: Sequence[int] = (2, 4, 8), moves: Sequence[Move] = (), proposal: Proposal | None = None
    ) -> None:
        self.schedule = schedule
        self.moves = moves
        self.proposal = proposal

    def apply(self, filter: ParticleFilter) -> None:
        """Rerun the last steps of `filter.history` and replace them."""
        original = list(filter.history)
        runs = [original]
        for depth in sorted({min(depth, len(original)) for depth in self.schedule if depth > 0}):
            self.rewind(filter, original, depth)
            for step in original[-depth:]:
                filter.advance(step.motion, step.sensor, self.proposal or filter.proposal)
                filter.remedy(self.moves)
            if self.count(np.array(filter.fits())):
                return
            runs.append(list(filter.history))
        self.pool(filter, runs)

    def rewind(self, filter: ParticleFilter, history: list[Step], depth: int) -> None:
        """Restore the particles from before the last `depth` steps of `history`."""
        filter.restore(history[:-depth], history[-depth].before)
        filter.notify(self.name)

    def pool(self, filter: ParticleFilter, runs: list[list[Step]]) -> None:
        """Continue from one of `runs`, sampled in proportion to its evidence."""
        log_evidences = np.array([run[-1].population.log_evidence for run in runs])
        *earlier, last = runs[int(pick_in_rows(log_evidences, filter.rng))]
        pooled = last.population.with_evidence(float(log_sum(log_evidences)) - log(len(runs)))
        filter.restore([*earlier, replace(last, population=pooled)], pooled)
        filter.notify("pool")
