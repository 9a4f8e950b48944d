"""The probabilities of the modes and of the null hypothesis.

Log weights are relative to a wrong pose: a keyframe multiplies a hypothesis's weight by its likelihood ratio, raised to
the keyframe's novelty. The null hypothesis has three parts:

    unsearched   on the map, at a pose that no search has examined; its likelihood ratio is 1
    unresolved   at a pose that a search missed or that was pruned; it may fit as well as the best hypothesis
    off_map      where no search can find the robot

Between perceptual aliases on an imperfect map, a lead in log likelihood is partly noise. With D_r the difference of two
hypotheses' endpoint scores in region r, the regions that contradict the lead estimate that noise,

    z = sum D_r / sqrt(2 sum min(D_r, 0)^2 + v),

where v grows with the surface that the leading hypothesis does not explain.
The evidence between the two is bounded by z + z^2 / 4.
"""

from math import exp, inf, log, log1p, sqrt
from statistics import median
from typing import NamedTuple

import numpy as np

from probloc_ros.arrays import Bools, Floats, Ints
from probloc_ros.jit import kernel
from probloc_ros.odometry.keyframes import REGION_COUNT
from probloc_ros.relocalization.hypothesis_likelihood import Evidence
from probloc_ros.relocalization.parameters import WeightParameters

_TINY = 1e-300


class EntryPriors(NamedTuple):
    """The log weights from which a hypothesis that is found later can enter at one keyframe."""

    earlier: float  # unsearched before this keyframe
    inflow: float  # that became unsearched at it
    unresolved_odds: float  # of the unresolved poses against the best hypothesis


class Candidates(NamedTuple):
    """New hypotheses, compared with the best existing one on the same keyframes."""

    gaussians: Floats
    log_weights: Floats
    evidence_leads: Floats  # the part of their log odds against it that comes from the scans
    region_leads: Floats  # (n, regions): the differences of their endpoint scores from its
    misfit_lengths: Floats  # m of surface on those keyframes that are outliers
    reference_misfit_length: float


class HypothesisWeights:
    """`probabilities` has an element for each mode, and `best` indexes the mode that the tracker follows."""

    def __init__(self, parameters: WeightParameters, has_pose: bool, confidence: float | None = None) -> None:
        """Without a `confidence`, an initial pose is an operator's: only evidence from driving can overrule it."""
        self._parameters = p = parameters
        self._noise = p.min_score_sigma**2, p.misfit_variance
        self.best = 0
        self.log_weights: Floats = np.zeros(int(has_pose))
        self.region_scores: Floats = np.zeros((int(has_pose), REGION_COUNT), np.float32)
        self._evidence_sums: Floats = np.zeros(int(has_pose))
        self._misfit_lengths: Floats = np.zeros(int(has_pose))  # m, while there has been more than one hypothesis
        self._off_map, self._unsearched = log(p.off_map_prior), log1p(-p.off_map_prior)
        if confidence is not None:
            wrong_odds = log(max(1 / confidence - 1, p.wrong_start_prior))
            self._off_map, self._unsearched = self._off_map + wrong_odds, self._unsearched + wrong_odds
        elif has_pose:
            self._off_map, self._unsearched = log(p.wrong_start_prior), -inf
        self._unresolved_odds = -inf  # of all unresolved poses against the best hypothesis
        self._has_keyframe = False
        self.update_probabilities()

    @property
    def searchable_probability(self) -> float:
        """The probability that the robot is at a pose that has no particles, and that a search could find."""
        return max(self.null_probability - exp(self._off_map - self._log_total), 0.0)

    @property
    def resolved_probability(self) -> float:
        """The best hypothesis's probability if no search had missed a pose."""
        unresolved = self.best_probability * exp(min(self._unresolved_odds, 100.0))
        return self.best_probability / max(1 - unresolved, 1e-3)

    @property
    def plausible_count(self) -> int:
        """The number of hypotheses that are probable enough, against the best one, to prevent its confirmation."""
        return int(np.count_nonzero(self._log_odds > -4))

    def add_evidence(self, evidence: Evidence | None, novelty: float, kidnap_probability: float) -> EntryPriors:
        """Apply the transition to a keyframe, and then its `evidence`, which is None if there is no hypothesis."""
        p = self._parameters
        earlier = self._unsearched + log1p(-kidnap_probability)
        inflow = self._off_map + log(p.map_reentry_rate * novelty * self._has_keyframe + _TINY)
        if evidence is not None:
            undetected = p.undetected_kidnap_prior * self._has_keyframe
            # All of the surface is new to a robot that was moved. To compensate, staying gets credit for all of it.
            credit = (1 - novelty) * evidence.log_ratios.item(self.best)
            moved = self._log_total + log(kidnap_probability * exp(-credit) + undetected * exp(-max(credit, 0)) + _TINY)
            stayed = log1p(-kidnap_probability)
            is_protected = self.best_probability > 0.5  # Among equals, the limit would only favor the incumbent.
            gains = compute_gains(*evidence[:2], self.best, novelty, p.endpoint_gain, is_protected)
            is_restarted = kidnap_probability > 0.5 or len(gains) == 1
            sums = self.log_weights, self._evidence_sums, self._misfit_lengths, self.region_scores
            _accumulate_gains(*sums, gains, stayed, evidence.misfit_lengths, is_restarted)
            self._unresolved_odds -= min(gains.item(self.best), 0.0)
            self._off_map = add_logs(self._off_map + stayed, moved + log(p.kidnap_off_map_prior))
            inflow = add_logs(inflow, moved)
        self._unsearched = add_logs(earlier, inflow)
        self._has_keyframe = True
        return EntryPriors(earlier, inflow, self._unresolved_odds)

    def add_log_likelihoods(self, log_likelihoods: Floats) -> None:
        """Multiply the hypotheses' weights by likelihoods that are independent of the map's errors."""
        self.log_weights += log_likelihoods
        self._unresolved_odds -= max(log_likelihoods.item(self.best), 0.0)  # Those poses are elsewhere.

    def add_candidates(self, candidates: Candidates, is_new: Bools, omitted_count: int, map_quality: float) -> None:
        """Append a search's hypotheses by descending fit. Some are new. `omitted_count` further peaks fit no better.

        `map_quality` is the probability that the map is good, on which a search seldom misses the true pose.
        """
        has_best = len(self.log_weights) > 0
        sums = candidates.evidence_leads + (self._evidence_sums[self.best] if has_best else 0.0)
        scores = candidates.region_leads + (self.region_scores[self.best] if has_best else 0.0)
        self.log_weights = np.append(self.log_weights, candidates.log_weights)
        self._evidence_sums = np.append(self._evidence_sums, sums)
        self.region_scores = np.vstack([self.region_scores, scores], dtype=np.float32)
        # Before the window, a candidate has the best hypothesis's scores, and so their noise.
        earlier_misfit = self._misfit_lengths[self.best] - candidates.reference_misfit_length if has_best else 0.0
        self._misfit_lengths = np.append(self._misfit_lengths, candidates.misfit_lengths + max(earlier_misfit, 0.0))
        if earlier_misfit < 0:
            self._misfit_lengths[self.best] = candidates.reference_misfit_length
        good, poor = self._parameters.search_miss_probability
        log_miss = log(poor + (good - poor) * map_quality)
        self._unsearched += log_miss
        self._unresolved_odds += log_miss
        self.update_probabilities()
        if is_new.any():
            odds = np.where(is_new, self._log_odds[-len(is_new) :], -inf)
            self._add_unresolved(log_miss + odds.max())
            if omitted_count:
                # The next peaks are as probable as the last ones, which is much if aliases fill the list.
                self._add_unresolved(float(np.logaddexp.reduce(odds[-(len(odds) // 4 + 1) :])))
                worst = median(np.sort(candidates.log_weights)[:10].tolist()) - self.log_weights[self.best]
                self._add_unresolved(float(worst) + log(omitted_count))

    def rank_hypotheses(self) -> Ints:
        """Return the indices by descending probability. An alias's weight can be far below its bounded odds."""
        return np.argsort(-self._log_odds)

    def merge_duplicates(self, originals: Ints) -> None:
        """Zero the weight of each hypothesis that has another as its original. The best takes the largest of theirs."""
        for duplicate in np.flatnonzero(originals != np.arange(len(originals))).tolist():
            original = originals[duplicate]
            if original == self.best and (gain := self.log_weights[duplicate] - self.log_weights[original]) > 0:
                evidence_lead = max(self._evidence_sums[duplicate] - self._evidence_sums[original], 0.0)
                self.log_weights[original] += gain
                self._evidence_sums[original] += min(gain, evidence_lead)
                self._unresolved_odds -= max(gain - evidence_lead, 0.0)
            if duplicate == self.best:
                self.best = int(original)
            self.log_weights[duplicate] = -inf
        self.update_probabilities()

    def select_best(self, log_ratios: Floats, is_first: bool, is_searched: bool = False) -> bool:
        """Make the most probable hypothesis the best if it leads by enough, and return whether that is a change.

        A hypothesis that the latest keyframe's `log_ratios` do not support needs a larger lead; the first needs none.
        Unless a search has found it, the unresolved poses gain its lead too: they may be aliases of it.
        """
        p, previous = self._parameters, self.best
        for _ in range(3):  # The bound on the odds is pairwise, so another hypothesis may lead against the new best.
            index = int(self._log_odds.argmax())
            min_lead = 0.0 if is_first else p.min_lead + (log_ratios[index] < 1) * p.unsupported_lead
            if self._log_odds[index] <= min_lead:
                break
            self._unresolved_odds -= self._log_odds.item(index) * (is_searched or is_first)
            # The null hypothesis is compared with the best one's weight, which must not fall to that of an alias.
            deficit = max(self.log_weights[self.best] + self._log_odds[index] - self.log_weights[index], 0.0)
            self.log_weights[index] += deficit
            self._evidence_sums[index] += deficit
            self.best = index
            self.update_probabilities()
        return self.best != previous

    def prune(self) -> Bools:
        """Remove the improbable hypotheses, and return which are kept."""
        p, odds = self._parameters, self._log_odds
        is_kept: Bools = odds > odds.max() + log(p.min_probability)
        is_kept[np.argsort(-odds)[p.max_hypothesis_count :]] = False
        is_kept[self.best] = True
        if not is_kept.all():
            removed = odds[~is_kept]
            self._add_unresolved(float(np.logaddexp.reduce(removed)))
            self.best = int(np.count_nonzero(is_kept[: self.best]))
            self.log_weights, self._evidence_sums = self.log_weights[is_kept], self._evidence_sums[is_kept]
            self.region_scores, self._misfit_lengths = self.region_scores[is_kept], self._misfit_lengths[is_kept]
            self.update_probabilities()
        return is_kept

    def update_probabilities(self) -> None:
        """Recompute `probabilities`, `best_probability` and `null_probability` from the weights."""
        null = add_logs(self._unsearched, self._off_map)
        if not len(self.log_weights):
            self._log_odds: Floats = np.empty(0)
            self.probabilities: Floats = np.empty(0)
            self._log_total, self.best_probability, self.null_probability = null, 0.0, 1.0
            return
        hypotheses = self.log_weights, self._evidence_sums, self._misfit_lengths, self.region_scores, self.best
        self._log_odds, self.probabilities, self.null_probability, self._log_total = _compute_probabilities(
            *hypotheses, null, self._unresolved_odds, self._noise
        )
        self.best_probability = self.probabilities.item(self.best)

    def _add_unresolved(self, log_odds: float) -> None:
        self._unresolved_odds = add_logs(self._unresolved_odds, log_odds)


def add_logs(a: float, b: float) -> float:
    """Return log(exp(a) + exp(b))."""
    if a < b:
        a, b = b, a
    return a + log1p(exp(b - a)) if b > -inf else a


@kernel
def compute_gains(
    log_ratios: Floats, scores: Floats, best: int, novelty: float, factors: tuple[float, float], is_protected: bool
) -> Floats:
    """Return what a keyframe adds to each log weight. `factors` is `WeightParameters.endpoint_gain`.

    If hypothesis `best` `is_protected`, the others' endpoint scores gain on it by a limited amount.
    """
    gains = np.empty(len(scores))
    # A blocked scan fits other poses better by chance. Against a poor fit, only the class ratio therefore counts.
    max_gain = novelty * min(max(log_ratios[best], 0.0), factors[1]) if is_protected else inf
    for k in range(len(scores)):
        gains[k] = novelty * log_ratios[k] + min(factors[0] * (scores[k] - scores[best]), max_gain)
    return gains


@kernel
def _accumulate_gains(
    log_weights: Floats,
    evidence_sums: Floats,
    misfit_lengths: Floats,
    region_scores: Floats,
    gains: Floats,
    log_transition: float,
    new_misfit_lengths: Floats,
    is_restarted: bool,
) -> None:
    """Add a keyframe to the first three arrays. If `is_restarted`, the leads so far become part of the prior."""
    for k in range(len(gains)):
        log_weights[k] += gains[k] + log_transition
        evidence_sums[k] = 0.0 if is_restarted else evidence_sums[k] + gains[k]
        misfit_lengths[k] = 0.0 if is_restarted else misfit_lengths[k] + new_misfit_lengths[k]
        for r in range(region_scores.shape[1] * is_restarted):
            region_scores[k, r] = 0.0


@kernel
def _compute_probabilities(
    log_weights: Floats,
    evidence_sums: Floats,
    misfit_lengths: Floats,
    region_scores: Floats,
    best: int,
    null: float,
    unresolved_odds: float,
    noise: tuple[float, float],
) -> tuple[Floats, Floats, float, float]:
    """Return the log odds against `best`, the probabilities, the null hypothesis's probability and the log total."""
    log_odds, probabilities = np.zeros(len(log_weights)), np.empty(len(log_weights))
    min_variance, misfit_variance = noise
    null_odds = null - log_weights[best]
    maximum = max(null_odds, unresolved_odds, 0.0)
    for k in range(len(log_weights)):
        if k != best:
            lead = evidence_sums[k] - evidence_sums[best]
            sign = np.float32(1.0 if lead > 0 else -1.0)
            total = contradiction = np.float32(0)
            for r in range(region_scores.shape[1]):
                difference = sign * (region_scores[k, r] - region_scores[best, r])
                total += difference
                contradiction += difference * difference if difference < 0 else np.float32(0)
            variance = min_variance + misfit_variance * misfit_lengths[k if lead > 0 else best] ** 0.75
            z = max(float(total), 0.0) / sqrt(2 * contradiction + variance)
            log_odds[k] = log_weights[k] - log_weights[best] - lead + sign * min(abs(lead), z + z * z / 4)
            maximum = max(maximum, log_odds[k])
    null_total = exp(null_odds - maximum) + exp(unresolved_odds - maximum)
    normalizer = null_total
    for k in range(len(log_weights)):
        probabilities[k] = exp(log_odds[k] - maximum)
        normalizer += probabilities[k]
    for k in range(len(log_weights)):
        probabilities[k] /= normalizer
    return log_odds, probabilities, null_total / normalizer, log_weights[best] + maximum + log(normalizer)
