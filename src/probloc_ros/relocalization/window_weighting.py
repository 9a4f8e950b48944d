"""Backtracking for new hypotheses: a search peak is registered backwards through the keyframe window, and weighted.

With U_t the weight that became unsearched at keyframe t, N distinguishable poses, and g_t a hypothesis's gain at t,

    log w = max over t of [log(U_t / N) + log L_t + sum over later keyframes s of g_s].

The oldest U includes all earlier ones. The best existing hypothesis takes the same pass, so that all hypotheses are
compared on the same scans.
"""

from collections.abc import Sequence
from math import hypot, log
from statistics import median
from typing import NamedTuple

import numpy as np

from probloc_ros.arrays import Floats
from probloc_ros.geometry.se2 import between, compose_batch
from probloc_ros.geometry.symmetric import Vector
from probloc_ros.odometry.keyframes import REGION_COUNT, Keyframe
from probloc_ros.registration.likelihood_field import LikelihoodFieldModel
from probloc_ros.registration.multiple_model_filter import register_gaussians
from probloc_ros.relocalization.hypothesis_likelihood import HypothesisLikelihood
from probloc_ros.relocalization.hypothesis_weights import Candidates, EntryPriors, add_logs, compute_gains
from probloc_ros.relocalization.parameters import WeightParameters
from probloc_ros.relocalization.pose_factors import PoseFactor

NANOSECONDS_PER_HYPOTHESIS = 25_000  # nominal, to register and score it at a keyframe
_NANOSECONDS_PER_STEP = 250_000
_NANOSECONDS_TO_ADD = 1_200_000  # the weighted candidates to the belief
_BEAM_COUNT = 64
_MAX_LOG_DEFICIT = 10.0  # a candidate that is this far behind the best candidate is not followed further back


class WindowEntry(NamedTuple):
    """What the belief has applied at a keyframe."""

    keyframe: Keyframe
    priors: EntryPriors
    factors: Sequence[PoseFactor]

    def compute_log_prior(self, poses: Floats, odometry: Vector) -> Floats | float:
        """Return the factors' log likelihood of `poses` (3, n), which hold at the lidar odometry pose `odometry`."""
        if not self.factors:
            return 0.0
        poses = compose_batch(poses, between(odometry, self.keyframe.pose))
        return sum(factor.compute_log_likelihoods(poses) for factor in self.factors)


def register_hypotheses(gaussians: Floats, start: Vector, keyframe: Keyframe, sensor: LikelihoodFieldModel) -> Floats:
    """Move `gaussians` from the lidar odometry pose `start` to `keyframe`, and register each against its scan.

    The last column of the result is the scan's log likelihood.
    """
    step = between(start, keyframe.pose)
    length = hypot(step[0], step[1])
    position, heading = (0.01 + 0.06 * length) ** 2, (0.005 + 0.04 * length + 0.04 * abs(step[2])) ** 2
    lines, frame, points, model, _ = sensor.given(keyframe.beams).subsample(_BEAM_COUNT).get_arrays()
    sensor.effort += len(gaussians)
    return register_gaussians(
        lines, frame, points, model, gaussians, step, (position, 0.0, 0.0, position, 0.0, heading)
    )


class WindowWeighting:
    """Call `run_step` until it `is_complete`. Each step goes back by one keyframe."""

    def __init__(
        self,
        gaussians: Floats,
        inherited_log_weights: tuple[Floats, float] | None,
        window: Sequence[WindowEntry],
        counts: tuple[float, int],
        models: tuple[LikelihoodFieldModel, HypothesisLikelihood, WeightParameters],
    ) -> None:
        """`counts` are those of the map's distinguishable poses, and of the peaks that are not among `gaussians`.

        Row 0 of `gaussians` is the reference. It is the best existing hypothesis if `inherited_log_weights` is given,
        and otherwise the best candidate. Those are the weights of candidates that would fit exactly as well as it.
        """
        self._gaussians = gaussians
        self._inherited_log_weights = inherited_log_weights
        self._window = window
        self._pose_count, self.omitted_count = counts
        self._sensor, self._likelihood, self._parameters = models
        self._age = 0
        count = len(gaussians)
        self._log_weights, self._leads, self._misfit_lengths = np.full(count, -np.inf), np.zeros(count), np.zeros(count)
        self._region_leads = np.zeros((count, REGION_COUNT), np.float32)
        # The next four describe the active candidates, summed over the keyframes that are later than the current one.
        self._active, self._current = np.arange(count), gaussians
        self._gains = np.zeros((2, count))  # from the scans, and from the measurements
        self._scores = np.zeros((count, REGION_COUNT), np.float32)
        # Earlier measurements are anticipated, or the candidate that they favor could be dropped before they apply.
        self._anticipated_gains = np.zeros((len(window) + 1, count))  # row k: of the k oldest keyframes
        poses = np.ascontiguousarray(gaussians[:, :3].T)
        for index, entry in enumerate(window):
            if entry.factors:
                self._anticipated_gains[index + 1 :] += entry.compute_log_prior(poses, window[-1].keyframe.pose)

    @property
    def is_complete(self) -> bool:
        """Whether every keyframe of the window has been applied."""
        return self._age == len(self._window)

    @property
    def next_work(self) -> int:
        """The nominal time in ns of the next step, or else of adding the candidates."""
        step_work = _NANOSECONDS_PER_STEP + NANOSECONDS_PER_HYPOTHESIS * len(self._active)
        return _NANOSECONDS_TO_ADD if self.is_complete else step_work

    def run_step(self) -> None:
        """Score the active candidates at the next older keyframe, and drop those that are far behind."""
        window, age, active, scores = self._window, self._age, self._active, self._scores
        keyframe, priors, factors = window[-1 - age]
        self._age += 1
        if age:
            self._current = register_hypotheses(self._current, window[-age].keyframe.pose, keyframe, self._sensor)
        evidence = self._likelihood.evaluate_hypotheses(keyframe, self._current, scores)
        if not age:
            self._latest_log_ratios = evidence.log_ratios
            self._inherited = self._divide_inherited_weights()
        self._misfit_lengths[active] += evidence.misfit_lengths
        gains, factor_gains = self._gains
        gains += compute_gains(*evidence[:2], 0, keyframe.novelty, self._parameters.endpoint_gain, True)
        for factor in factors:
            factor_gains += factor.compute_log_likelihoods(self._current[:, :3].T)
        total = gains + factor_gains
        entering = total + (1 - keyframe.novelty) * evidence.log_ratios - log(self._pose_count)
        # The weight if this were the oldest keyframe. It is final for the candidates that are not followed further.
        truncated = entering + add_logs(priors.earlier, priors.inflow)
        truncated = np.maximum(truncated, self._inherited[active] + total - total[0])
        log_weights, is_followed = self._log_weights[active], np.zeros(len(active), bool)
        if not self.is_complete:
            ranking = np.maximum(truncated + self._anticipated_gains[len(window) - 1 - age, active], log_weights)
            is_followed[(-ranking).argsort()[: max(40 - 6 * age, 10)]] = True
            is_followed &= ranking > ranking[1:].max(initial=-np.inf) - _MAX_LOG_DEFICIT
            is_followed[0] = True
        options = np.where(is_followed, entering + priors.inflow, truncated)
        is_better = options > log_weights
        improved = active[is_better]
        self._log_weights[improved], self._leads[improved] = options[is_better], gains[is_better] - gains[0]
        self._region_leads[improved] = scores[is_better] - scores[0]
        if not is_followed.all():
            self._active, self._current = active[is_followed], self._current[is_followed]
            self._gains, self._scores = self._gains[:, is_followed], scores[is_followed]

    def get_candidates(self) -> tuple[Candidates, Floats]:
        """Return the weighted candidates, and their log likelihood ratios at the latest keyframe."""
        first = int(self._inherited_log_weights is not None)
        columns = self._gaussians, self._log_weights, self._leads, self._region_leads, self._misfit_lengths
        candidates = Candidates._make((*(column[first:] for column in columns), self._misfit_lengths.item(0)))
        return candidates, self._latest_log_ratios[first:]

    def _divide_inherited_weights(self) -> Floats:
        """Return each candidate's part. The unresolved weight is divided by how well the peaks fit the latest scan."""
        if self._inherited_log_weights is None:
            return np.full(len(self._gaussians), -np.inf)
        nearby, unresolved = self._inherited_log_weights
        log_shares = np.minimum(self._latest_log_ratios - self._latest_log_ratios[0], 0.0)
        shares = np.sort(np.exp(log_shares[1:]))
        log_shares -= log(max(shares.sum() + self.omitted_count * median(shares[:10].tolist()), 1.0))
        log_weights: Floats = np.logaddexp(nearby, unresolved + log_shares)
        return log_weights
