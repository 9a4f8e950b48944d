"""The belief: weighted particles, grouped into modes, and the null hypothesis that the robot is at none of them.

At each keyframe the particles move and are weighted, each mode's peak is registered and scored, and the modes'
probabilities are updated. While the null hypothesis is probable, a search of the map adds modes.
"""

from collections import deque
from collections.abc import Callable, Sequence
from math import hypot, inf, log
from typing import NamedTuple

import numpy as np

from probloc_ros.arrays import Floats
from probloc_ros.geometry.gaussian_mixture import COLUMN_COUNT, LOG_WEIGHT, get_component
from probloc_ros.geometry.pose import Pose, wrap
from probloc_ros.geometry.se2 import subtract_poses
from probloc_ros.geometry.symmetric import Symmetric, Vector, as_matrix, from_matrix
from probloc_ros.inference.mixture import Agreement, MixtureFilter, compute_volume
from probloc_ros.maps.coarse import CoarseMap
from probloc_ros.odometry.keyframes import Keyframe
from probloc_ros.registration.likelihood_field import LikelihoodFieldModel
from probloc_ros.registration.tracker import Registration
from probloc_ros.relocalization.global_search import GlobalSearch, find_originals
from probloc_ros.relocalization.hypothesis_likelihood import Evidence, HypothesisLikelihood
from probloc_ros.relocalization.hypothesis_weights import HypothesisWeights
from probloc_ros.relocalization.keyframe_filter import KeyframeFilter
from probloc_ros.relocalization.parameters import BeliefParameters, WeightParameters
from probloc_ros.relocalization.pose_factors import PoseFactor, build_prior_factor
from probloc_ros.relocalization.search_area import build_dock_factors
from probloc_ros.relocalization.search_scheduler import SearchScheduler
from probloc_ros.relocalization.window_weighting import (
    NANOSECONDS_PER_HYPOTHESIS,
    WindowEntry,
    WindowWeighting,
    register_hypotheses,
)
from probloc_ros.settings import Settings

_MIN_COVARIANCE = np.array([0, 0, 0, 0.05**2, 0, 0, 0.05**2, 0, 0.02**2, 0])  # added to a row of a mixture
_NO_AGREEMENT = Agreement(1.0, (0.0,) * 6)
_MIN_JUMP_PROBABILITY = 1e-4  # a less probable jump does not disable the drift gate of a restart
_MAX_PERIOD = 2.0  # s; a longer one is a gap in the scans
_NANOSECONDS_PER_KEYFRAME = 1_000_000  # nominal, as in `global_search`
_RESTARTS = "refit", "relocate"
_MAX_PLUGIN_PENALTY = 5.0  # log likelihood per keyframe by which another sensor model can lower a hypothesis


class BeliefUpdate(NamedTuple):
    """What the belief did at a scan, and what follows for the tracker."""

    actions: tuple[str, ...] = ()  # the moves that ran, "search", and "refit" or "relocate" for a restart
    restart: tuple[Vector, Symmetric] | None = None  # the Gaussian at the latest keyframe to restart the tracker from


class Belief:
    """`gaussians` has each mode's registered peak at the latest keyframe, and `weights` has their probabilities."""

    def __init__(
        self,
        parameters: tuple[BeliefParameters, WeightParameters],
        sensor: LikelihoodFieldModel,
        likelihood: HypothesisLikelihood,
        mixture: MixtureFilter,
        particle_filter: KeyframeFilter,
    ) -> None:
        self._parameters, self._weight_parameters = parameters
        self._sensor = sensor
        self._likelihood = likelihood
        self._mixture = mixture
        self._particle_filter = particle_filter
        self._scheduler = SearchScheduler(self._parameters)
        self._window: deque[WindowEntry] = deque(maxlen=self._parameters.window_length)
        self.keyframe_pose: Vector = 0.0, 0.0, 0.0  # of the latest keyframe, in the lidar odometry frame
        self._work = 0  # of a keyframe at the latest scan
        self.clear()

    def configure(self, map: CoarseMap, settings: Settings) -> None:
        """Set the map to search, and the settings."""
        self._map = map
        self._settings = settings
        self._dock_factors = build_dock_factors(settings.dock_poses)
        self._pose_count = min(max(map.free_area * self._parameters.poses_per_area, 10), self._parameters.peak_count)

    def clear(self) -> None:
        """Remove all hypotheses, so that the next keyframe starts a search."""
        self.weights = HypothesisWeights(self._weight_parameters, has_pose=False)
        self.gaussians: Floats = np.empty((0, COLUMN_COUNT))
        self.agreement = _NO_AGREEMENT  # of the best mode's particles with the tracker
        self.log_ratio = 0.0  # of the best hypothesis against the null hypothesis, at the latest keyframe
        self.max_log_ratio = 0.0  # the same for the hypothesis that fits it best
        self.obstacle_ratio = 0.0
        self.alias_count = 0  # the largest number of modes since the last confirmation
        self._wall_ratio = 0.0
        self._unresolved_covariance: Symmetric = (0.0,) * 6
        self.settled_wall_ratio = inf  # while scans fit better than this, fewer keyframes would change nothing
        self._prior_factors: list[PoseFactor] = []  # for the next keyframe
        self._mixture.clear()
        self.clear_window()

    def clear_window(self) -> None:
        """Forget the earlier keyframes, which do not connect to the next one or are from another map."""
        self._window.clear()
        self._scheduler.cancel_search()
        self._weighting: WindowWeighting | None = None

    def start_from_pose(self, pose: Vector, covariance: Symmetric, confidence: float | None) -> bool:
        """Start from a Gaussian at the next keyframe. Return False if it is too wide, and must guide a search."""
        self.clear()
        volume = compute_volume(covariance, self._mixture.bandwidth)
        if volume > self._parameters.max_prior_volume:
            return False
        self.weights = HypothesisWeights(self._weight_parameters, True, confidence)
        self.agreement = Agreement(1.0, covariance)
        self._particle_filter.start(pose, covariance, volume)
        return True

    def set_search_prior(self, pose: Pose, covariance: Floats, confidence: float | None) -> None:
        """Weight the next search's peaks by a wide Gaussian, which holds at the next keyframe."""
        wrong_prior = max(1 - (confidence or 1.0), self._weight_parameters.wrong_start_prior)
        self._prior_factors = [build_prior_factor(pose, covariance, wrong_prior, self._map.free_area, self._pose_count)]

    @property
    def is_confirmed(self) -> bool:
        """Whether the best hypothesis is probable enough to drive by."""
        return self.weights.best_probability > self._parameters.confirmation_probability

    @property
    def is_searching(self) -> bool:
        """Whether `advance_search` has work to do."""
        return self._scheduler.search is not None

    @property
    def defers_keyframes(self) -> bool:
        """Whether a search's peaks are being weighted, which a keyframe would restart. It takes a few scans."""
        return self._weighting is not None

    def update(
        self, keyframe: Keyframe, wheel_step: Vector, registration: Registration, factors: Sequence[PoseFactor]
    ) -> BeliefUpdate:
        """Condition on a keyframe, at which the tracker has `registration`, and on the measurements up to it."""
        p, weights, kidnap = self._parameters, self.weights, keyframe.kidnap_probability
        self.keyframe_pose = keyframe.pose
        self._work = _NANOSECONDS_PER_KEYFRAME + NANOSECONDS_PER_HYPOTHESIS * len(self.gaussians)
        self._weighting = None
        self.alias_count = max(len(self.gaussians), self.alias_count * (not self.is_confirmed))
        if not (self._window or len(weights.log_weights) or self._prior_factors):  # a start without a pose
            self._prior_factors = self._dock_factors
        factors, self._prior_factors = [*self._prior_factors, *(f for f in factors if not f.is_repeated)], []
        if kidnap > 0.5:
            self.clear_window()
        if kidnap > 1 - p.confirmation_probability:
            self._scheduler.reset_backoff()
            self._work = p.search_work_per_scan  # The tracker has tried every starting point.
        update, evidence = BeliefUpdate(), None
        if len(weights.log_weights):
            # After a long step, a discontinuity may only be the odometry's failure, and the robot is then nearby.
            jump = kidnap * p.nearby_jump_fraction * min(hypot(wheel_step[0], wheel_step[1]), 1.0) ** 2
            jump *= jump > _MIN_JUMP_PROBABILITY
            kidnap -= jump
            may_have_jumped = self._particle_filter.is_starting or jump > 0
            is_fit = self._build_fitness_test(keyframe, registration)
            has_fit_dropped = is_fit is not None
            if kidnap > 0.5:  # No move reaches another part of the map.
                is_fit = None
            moment = self.agreement.second_moment
            spans_basins = moment[0] + moment[3] > p.diffusion_sigma**2
            misfit_ratio = spans_basins * (1 - registration.statistics.wall_ratio)
            likelihood = self._likelihood.build_particle_likelihood(keyframe, misfit_ratio)
            actions = self._particle_filter.update(
                keyframe, wheel_step, jump / (1 - kidnap), likelihood, has_fit_dropped, is_fit
            )
            for factor in factors:
                weights.add_log_likelihoods(self._mixture.apply_likelihood(factor.compute_log_likelihoods))
            update = self._register_modes(keyframe, registration, tuple(actions), may_have_jumped)
            evidence = self._evaluate_modes(keyframe)
        self._window.append(WindowEntry(keyframe, weights.add_evidence(evidence, keyframe.novelty, kidnap), factors))
        weights.update_probabilities()
        if evidence and len(self.gaussians) > 1 and self._select_modes(evidence.log_ratios, len(self.gaussians)):
            update = self._relocate(update.actions)
        self._schedule_search(keyframe, factors)
        is_settled = weights.resolved_probability > p.settled_probability and self.log_ratio > p.settled_log_ratio
        is_settled &= weights.searchable_probability < p.search_probability
        is_settled &= len(self.gaussians) == 1 and not update.restart and self._particle_filter.can_skip_keyframes
        # Particles that are much wider than the tracker's Gaussian span other basins, which keyframes rule out.
        moment, covariance = self.agreement.second_moment, registration.covariance
        is_settled &= moment[0] + moment[3] < p.diffusion_sigma**2 / 4 + 4 * (covariance[0] + covariance[3])
        self.settled_wall_ratio = self._wall_ratio - p.max_wall_ratio_drop / 2 if is_settled else inf
        return update

    def advance_search(self, update: BeliefUpdate, period: float) -> BeliefUpdate:
        """Continue any search at a scan `period` s after the last, and return `update` with what that has changed."""
        if not (search := self._scheduler.search):
            return update
        p, work, self._work = self._parameters, self._work, 0
        budget = p.search_work_per_scan if len(self.gaussians) else p.cold_search_work_per_scan
        budget = max(budget, int(p.search_work_per_second * min(period, _MAX_PERIOD)))
        window = list(self._window)[-(p.window_length if "backtrack" in self._settings.remedies else 1) :]
        has_changed, max_work = False, budget - work
        is_first_step = True  # It always runs, so that the search advances even if every scan is a keyframe.
        while self._scheduler.search and ((cost := (self._weighting or search).next_work) <= max_work or is_first_step):
            max_work, is_first_step = max_work - cost, False
            has_changed = self._run_search_step(search, window)
        actions = (*(action for action in update.actions if action not in _RESTARTS), "search")
        if has_changed or "relocate" in update.actions:
            return self._relocate(actions)
        return update._replace(actions=(*update.actions, "search"))

    def _build_fitness_test(self, keyframe: Keyframe, registration: Registration) -> Callable[[Vector], bool] | None:
        """Return the test that ends the recovery moves, or None if the wall ratio has not dropped."""
        previous, self._wall_ratio = self._wall_ratio, registration.statistics.wall_ratio
        drop = self._parameters.max_wall_ratio_drop
        if self._wall_ratio > previous - drop or len(self.gaussians) > 1:
            return None
        scan = self._sensor.given(keyframe.beams)
        return lambda pose: scan.compute_statistics(pose).wall_ratio > previous - drop / 2

    def _register_modes(
        self, keyframe: Keyframe, registration: Registration, actions: tuple[str, ...], may_have_jumped: bool
    ) -> BeliefUpdate:
        """Update `gaussians`, and restart the tracker if the best mode's peak is more probable than its pose."""
        p, mixture, best, pose = self._parameters, self._mixture, self.weights.best, registration.pose
        self.agreement = mixture.compute_agreement(pose, registration.covariance)
        # The particles' odds for the peak are bounded, so that a scan that clearly contradicts them prevails.
        particle_lead = min(-log(self.agreement.density_ratio), p.max_particle_lead)
        min_wall_ratio = registration.statistics.wall_ratio + (p.restart_lead - particle_lead) / p.wall_ratio_weight
        peak = mixture.get_dominant_gaussian()[0] if min_wall_ratio < 1 else None
        is_peak_better = (
            peak and self._sensor.given(keyframe.beams).compute_statistics(peak).wall_ratio > min_wall_ratio
        )
        if is_peak_better or len(mixture.modes) > 1:
            # With a wide prior, a wrong mode could shift to the best local fit at every keyframe, and never be refuted.
            peaks, (distance, angle) = mixture.modes.copy(), p.refinement_sigmas
            peaks[:, 3:LOG_WEIGHT] = distance**2, 0.0, 0.0, distance**2, 0.0, angle**2
            self.gaussians = register_hypotheses(peaks, keyframe.pose, keyframe, self._sensor)
        if is_peak_better:
            refined, covariance = get_component(self.gaussians + _MIN_COVARIANCE, best)
            drift = as_matrix(registration.covariance) + as_matrix(self._unresolved_covariance)
            if may_have_jumped or self._is_within_drift(subtract_poses(refined, pose), drift):
                self.agreement = mixture.compute_agreement(refined)
                # Along a plain wall, only the tracker keeps the spread: resampling soon depletes the particles.
                spread = self._compute_spread()
                return BeliefUpdate((*actions, "refit"), (refined, from_matrix(as_matrix(covariance) + spread)))
        # The tracker's covariance also shrinks in a wrong basin. Its maximum counts until the particles contract too.
        variance, unresolved = registration.covariance[0] + registration.covariance[3], self._unresolved_covariance
        if variance > unresolved[0] + unresolved[3] or self._is_best_mode_compact():
            self._unresolved_covariance = registration.covariance
        if len(mixture.modes) == 1:
            self.gaussians = np.array([(*pose, *registration.covariance, 0.0)])
        # Depleted particles can stay beside a pose that fits too well for them ever to lead.
        is_depleted = min_wall_ratio >= 1 and particle_lead > p.restart_lead / 2 and self._is_best_mode_compact()
        if is_peak_better or is_depleted or particle_lead > p.restart_lead:
            mixture.shift_dominant_mode(pose)
            self.gaussians[best, :3] = pose
            self.agreement = mixture.compute_agreement(pose)
        return BeliefUpdate(actions)

    def _is_best_mode_compact(self) -> bool:
        _, moment = self._mixture.get_dominant_gaussian()
        return moment[0] + moment[3] < self._parameters.diffusion_sigma**2

    def _compute_spread(self) -> Floats:
        """Return the best mode's second moment, less the diffusion that it has wherever no surface is new."""
        moment = self._mixture.get_dominant_gaussian()[1]
        return as_matrix(moment) * max(1 - self._parameters.diffusion_sigma**2 / (moment[0] + moment[3]), 0.0)

    def _is_within_drift(self, offset: Vector, covariance: Floats) -> bool:
        """Return whether a tracker with `covariance` can have drifted by `offset` from the best mode's peak.

        Racks that were moved as a whole favor the same wrong pose at every keyframe, and pull the particles there.
        """
        p = self._parameters
        distance, angle = (self._sensor.sigma * factor for factor in p.map_displacement)
        total = covariance + np.diag([distance, distance, angle]) ** 2
        return bool(offset @ np.linalg.solve(total, offset) < p.max_restart_deviations**2)

    def _evaluate_modes(self, keyframe: Keyframe) -> Evidence:
        weights = self.weights
        arguments = self.gaussians, weights.region_scores, weights.best, weights.best_probability
        evidence = self._likelihood.evaluate_hypotheses(keyframe, *arguments)
        self.log_ratio, self.obstacle_ratio = evidence.log_ratios.item(weights.best), evidence.obstacle_ratio
        self.max_log_ratio = self.log_ratio
        if len(self.gaussians) > 1 and self._particle_filter.sensor_model:
            weights.add_log_likelihoods(keyframe.novelty * self._score_with_plugin(keyframe, evidence.log_ratios))
        return evidence

    def _score_with_plugin(self, keyframe: Keyframe, log_ratios: Floats) -> Floats:
        """Return the other sensor model's bounded log likelihood of the last `len(log_ratios)` hypotheses."""
        assert self._particle_filter.sensor_model
        poses = np.ascontiguousarray(self.gaussians[-len(log_ratios) :, :3].T)
        values = self._particle_filter.sensor_model.given(keyframe.beams).log_sensor(poses)
        values = np.nan_to_num(values, nan=-1e9, neginf=-1e9)
        reference = values[log_ratios > log_ratios.max() - _MAX_PLUGIN_PENALTY].max()
        scores: Floats = np.clip(values - reference, -_MAX_PLUGIN_PENALTY, 0.0)
        return scores

    def _schedule_search(self, keyframe: Keyframe, factors: Sequence[PoseFactor]) -> None:
        p, weights = self._parameters, self.weights
        is_unexplained = any(not factor.is_explained_by(self.gaussians) for factor in factors)
        if weights.searchable_probability < p.search_probability and not is_unexplained:
            self._scheduler.reset_backoff()
        elif "search" in self._settings.remedies or not len(self.gaussians):
            # A hypothesis that only a missed alias keeps from confirmation is verified by another search at once.
            is_verification = not self.is_confirmed and weights.resolved_probability > p.confirmation_probability
            is_urgent = (is_verification and keyframe.is_after_motion) or (is_unexplained and not self.is_confirmed)
            self._scheduler.schedule_search(keyframe, self._map, self._settings.threads, is_urgent)

    def _run_search_step(self, search: GlobalSearch, window: Sequence[WindowEntry]) -> bool:
        """Find peaks, weight them, or add them. Return whether the best hypothesis has changed."""
        if not search.is_complete:
            search.run_step(self._sensor, window)
        elif not len(search.peaks):
            self._scheduler.search = None
        elif not (weighting := self._weighting):
            self._weighting = self._start_weighting(search, window)
        elif not weighting.is_complete:
            weighting.run_step()
        else:
            self._scheduler.search = self._weighting = None
            return self._add_candidates(weighting, window[-1].keyframe)
        return False

    def _start_weighting(self, search: GlobalSearch, window: Sequence[WindowEntry]) -> WindowWeighting:
        peaks, keyframe, best = search.peaks, window[-1].keyframe, self.weights.best
        if keyframe is not search.keyframe:
            peaks = register_hypotheses(peaks, search.keyframe.pose, keyframe, self._sensor)
        gaussians = np.vstack([self.gaussians[best : best + 1], peaks])
        inherited = self._compute_inherited_weights(gaussians, window) if len(self.gaussians) else None
        counts = self._pose_count + search.omitted_count, search.omitted_count + search.dropped_count
        models = self._sensor, self._likelihood, self._weight_parameters
        return WindowWeighting(gaussians, inherited, window, counts, models)

    def _add_candidates(self, weighting: WindowWeighting, keyframe: Keyframe) -> bool:
        """Add the weighted peaks as hypotheses. Return whether the best hypothesis has changed."""
        p, weights, old_count = self._parameters, self.weights, len(self.gaussians)
        candidates, log_ratios = weighting.get_candidates()
        self.gaussians = np.vstack([self.gaussians, candidates.gaussians])
        if self._particle_filter.sensor_model:
            candidates.log_weights[:] += self._score_with_plugin(keyframe, log_ratios)
        order = np.arange(len(self.gaussians))
        is_new = find_originals(self.gaussians, order, p.duplicate_distance)[old_count:] >= old_count
        is_decisive = float(log_ratios.max() > self._weight_parameters.decisive_log_ratio)
        weights.add_candidates(
            candidates, is_new, weighting.omitted_count, max(self._likelihood.good_map_probability, is_decisive)
        )
        return self._select_modes(np.append(np.zeros(old_count), log_ratios), old_count) or not old_count

    def _compute_inherited_weights(self, gaussians: Floats, window: Sequence[WindowEntry]) -> tuple[Floats, float]:
        """Return the log weight that each candidate inherits as a nearby pose, and that of the unresolved poses."""
        offsets = gaussians[:, :3] - gaussians[0, :3]
        offsets[:, 2] = wrap(offsets[:, 2])
        spread = 4 * as_matrix(self.agreement.second_moment) + 1e-4 * np.eye(3)
        distances = (offsets * np.linalg.solve(spread, offsets.T).T).sum(axis=1)
        nearby_odds = log(self._weight_parameters.nearby_prior) - distances / 2
        unresolved_odds = max(window[0].priors.unresolved_odds, window[-1].priors.unresolved_odds)
        best = self.weights.log_weights.item(self.weights.best)
        return best + nearby_odds, best + unresolved_odds

    def _select_modes(self, log_ratios: Floats, old_count: int) -> bool:
        """Merge, select and prune; give particles to those from `old_count` on. Return whether the best changed."""
        weights, mixture = self.weights, self._mixture
        order = weights.rank_hypotheses()
        if old_count:
            order = np.append(weights.best, order[order != weights.best])
        weights.merge_duplicates(find_originals(self.gaussians, order, self._parameters.duplicate_distance))
        # After an absolute measurement, a lead needs no support from the scan.
        supports = log_ratios + (inf if any(entry.factors for entry in self._window) else 0.0)
        has_changed = weights.select_best(supports, is_first=not old_count, is_searched=old_count < len(log_ratios))
        mixture.dominant = weights.best
        if has_changed or not old_count:
            self.log_ratio = log_ratios.item(weights.best)
        is_kept = weights.prune()
        self.max_log_ratio = float(log_ratios[is_kept][weights.probabilities > 0.05].max(initial=self.log_ratio))
        if old_count < len(is_kept) or not is_kept.all():
            mixture.replace_modes(is_kept, self.gaussians[old_count:] + _MIN_COVARIANCE)
            self.gaussians = self.gaussians[is_kept]
        return has_changed

    def _relocate(self, actions: tuple[str, ...]) -> BeliefUpdate:
        restart = get_component(self.gaussians, self.weights.best)
        self.agreement = self._mixture.compute_agreement(restart[0])
        self._wall_ratio = 0.0
        return BeliefUpdate((*actions, "relocate"), restart)
