"""The probabilities of the hypotheses and of the null hypothesis."""

import numpy as np
import pytest

from probloc_ros.odometry.keyframes import REGION_COUNT
from probloc_ros.relocalization.hypothesis_likelihood import Evidence
from probloc_ros.relocalization.hypothesis_weights import Candidates, HypothesisWeights
from probloc_ros.relocalization.parameters import WeightParameters

PARAMETERS = WeightParameters()


def add_keyframe(weights, *log_ratios, novelty=1.0, kidnap=0.0):
    weights.add_evidence(Evidence(np.array(log_ratios), *np.zeros((2, len(log_ratios))), 0.0), novelty, kidnap)
    weights.update_probabilities()
    assert weights.probabilities.sum() + weights.null_probability == pytest.approx(1)
    return weights.best_probability


def create_from_search(log_weights, evidence_leads=0.0, region_leads=0.0, omitted_count=0, map_quality=1.0, misfit=0.0):
    weights, count = HypothesisWeights(PARAMETERS, has_pose=False), len(log_weights)
    leads = np.zeros(count) + evidence_leads, np.zeros((count, REGION_COUNT)) + region_leads
    misfits = np.zeros(count) + misfit, 0.0
    weights.add_candidates(
        Candidates(None, np.array(log_weights), *leads, *misfits), np.ones(count, bool), omitted_count, map_quality
    )
    weights.update_probabilities()
    return weights


def compute_bounded_log_odds(differences, misfit=0.0):
    """Return the log odds of a hypothesis that leads by 20 nats, with these differences of its region scores."""
    region_leads = np.zeros((2, REGION_COUNT))
    region_leads[1, : len(differences)] = differences
    first, second = create_from_search([20.0, 40.0], [0.0, 20.0], region_leads, misfit=[0.0, misfit]).probabilities
    return np.log(second / first)


def test_null_hypothesis_is_certain_without_hypotheses():
    weights = HypothesisWeights(PARAMETERS, has_pose=False)
    assert (weights.null_probability, weights.best_probability) == (1, 0)
    assert weights.searchable_probability == pytest.approx(1 - PARAMETERS.off_map_prior)


def test_confidence_is_prior_probability_of_initial_pose():
    weights = HypothesisWeights(PARAMETERS, True, 0.9)
    assert (weights.best_probability, weights.searchable_probability) == pytest.approx((0.9, 0.1), abs=0.005)
    assert HypothesisWeights(PARAMETERS, True, 1.0).searchable_probability > PARAMETERS.wrong_start_prior / 2
    assert HypothesisWeights(PARAMETERS, True).searchable_probability == pytest.approx(0, abs=1e-12)


def test_evidence_is_tempered_by_novelty():
    probability = add_keyframe(HypothesisWeights(PARAMETERS, True, 0.5), 4.0, novelty=0.25)
    assert np.log(probability / (1 - probability)) == pytest.approx(1, abs=0.01)


def test_null_hypothesis_overtakes_long_confirmed_pose_that_stops_fitting():
    weights = HypothesisWeights(PARAMETERS, True)
    for _ in range(500):
        add_keyframe(weights, 10.0)
    probabilities = [add_keyframe(weights, -3.0) for _ in range(8)]
    assert probabilities[0] > 0.99
    assert probabilities[-1] < 0.01


def test_kidnap_makes_weight_searchable_unless_scan_still_fits():
    moved, stayed = HypothesisWeights(PARAMETERS, True), HypothesisWeights(PARAMETERS, True)
    assert add_keyframe(moved, -3.0, kidnap=0.9) < 0.01
    assert moved.searchable_probability > 0.95
    assert add_keyframe(stayed, 10.0, kidnap=0.9) > 0.99


def test_aliases_stay_equally_probable_under_equal_evidence():
    weights = create_from_search([10.0] * 4)
    for _ in range(50):
        add_keyframe(weights, *[10.0] * 4)
    assert weights.probabilities == pytest.approx([0.25] * 4, abs=0.005)
    assert weights.plausible_count == 4


def test_lead_is_bounded_by_its_significance():
    z = 1 / np.sqrt(2 * 4 + PARAMETERS.min_score_sigma**2)
    assert compute_bounded_log_odds([3.0, -2.0]) == pytest.approx(z + z * z / 4, rel=1e-4)
    assert compute_bounded_log_odds([1.0] * 10) == pytest.approx(20)
    assert compute_bounded_log_odds([-1.0]) == pytest.approx(0)


def test_misfit_of_leading_hypothesis_counts_as_noise():
    z = 10 / np.sqrt(PARAMETERS.min_score_sigma**2 + 27 * PARAMETERS.misfit_variance)
    assert compute_bounded_log_odds([1.0] * 10, misfit=81.0) == pytest.approx(z + z * z / 4, rel=1e-4)


def test_missed_and_omitted_peaks_prevent_confirmation():
    assert create_from_search([20.0]).best_probability > 0.98
    poor_map = create_from_search([20.0], map_quality=0.0)
    assert poor_map.best_probability < 0.9 < 0.99 < poor_map.resolved_probability
    assert create_from_search([20.0], omitted_count=8).best_probability == pytest.approx(0.1, abs=0.005)


def test_search_that_aliases_fill_has_probably_dropped_more_of_them():
    assert create_from_search([20.0] * 40 + [0.0] * 60, omitted_count=50).null_probability < 0.001
    assert create_from_search([20.0] * 90 + [0.0] * 10, omitted_count=50).null_probability > 0.1


def test_unresolved_poses_keep_up_with_alias_that_outlives_best_one():
    weights = create_from_search([20.0, 20.0], map_quality=0.0)
    weights.region_scores[1, :10] = 1.0
    add_keyframe(weights, 0.0, 10.0)
    assert weights.select_best(np.array([0.0, 10.0]), is_first=False)
    assert weights.best_probability < 0.9 < 0.99 < weights.resolved_probability


def test_best_hypothesis_changes_with_hysteresis():
    weights, log_ratios = create_from_search([20.0, 20.0]), np.full(2, 10.0)
    for gain, is_changed in (0.8 * PARAMETERS.min_lead, False), (0.8 * PARAMETERS.min_lead, True):
        weights.add_log_likelihoods(np.array([0.0, gain]))
        weights.update_probabilities()
        assert weights.select_best(log_ratios, is_first=False) == is_changed
    assert weights.best == 1


def test_hypothesis_that_scan_does_not_support_needs_larger_lead():
    weights = create_from_search([20.0, 25.0])
    assert not weights.select_best(np.array([-3.0, 0.4]), is_first=False)
    assert weights.select_best(np.array([-3.0, 2.0]), is_first=False)


def test_change_to_alias_with_lower_weight_does_not_favor_null_hypothesis():
    weights = create_from_search([20.0, -8.0], evidence_leads=[0.0, -30.0])
    assert weights.select_best(np.full(2, 10.0), is_first=True)
    assert weights.null_probability < 0.011


@pytest.mark.parametrize(("lead", "expected_gain"), [(5.0, 0.0), (-0.1, 10.0)], ids=["probable", "among equals"])
def test_endpoint_gain_is_limited_only_against_probable_hypothesis(lead, expected_gain):
    weights = create_from_search([20.0 + lead, 20.0])
    weights.add_evidence(Evidence(np.zeros(2), np.array([0.0, 5.0]), np.zeros(2), 0.0), 1.0, 0.0)
    assert weights.log_weights == pytest.approx([20.0 + lead, 20.0 + expected_gain])


def test_duplicates_are_not_counted_twice_and_pruning_keeps_best_index():
    weights = create_from_search([0.0, 20.0, 20.0, 20.0])
    weights.select_best(np.zeros(4), is_first=True)
    weights.merge_duplicates(np.array([0, 1, 1, 3]))
    assert weights.prune().tolist() == [False, True, False, True]
    assert weights.best == 0
    assert weights.probabilities == pytest.approx([0.5, 0.5], abs=0.01)


def test_alias_keeps_its_bounded_odds_when_search_finds_it_again():
    # The alias trails by 20 nats that no region supports. Its duplicate trails by 8 nats of prior.
    weights = create_from_search([40.0, 20.0, 32.0], evidence_leads=[0.0, -20.0, 0.0])
    assert weights.rank_hypotheses().tolist()[-1] == 2
    weights.merge_duplicates(np.array([0, 1, 1]))
    assert weights.probabilities == pytest.approx([0.5, 0.5, 0.0], abs=0.01)


def test_pruned_aliases_move_to_null_hypothesis():
    weights = create_from_search([20.0] * 2 * PARAMETERS.max_hypothesis_count)
    before = weights.best_probability
    assert weights.prune().sum() <= PARAMETERS.max_hypothesis_count + 1
    assert weights.best_probability == pytest.approx(before)
