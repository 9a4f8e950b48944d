"""The class likelihood ratio and the endpoint score of a keyframe."""

import numpy as np
import pytest

from probloc_ros.geometry.pose import Pose
from probloc_ros.maps.field import DistanceField
from probloc_ros.maps.grid import OccupancyGrid
from probloc_ros.odometry.keyframes import REGION_COUNT
from probloc_ros.registration.likelihood_field import LikelihoodFieldModel
from probloc_ros.relocalization.hypothesis_likelihood import HypothesisLikelihood
from probloc_ros.relocalization.parameters import MAP_QUALITY_CLASSES, EvidenceParameters
from synthetic_scans import ANGLES, build_gaussians, build_keyframe, cast_ranges, get_map

POSE, WRONG_POSE = Pose(3.0, 2.5, 0.3), Pose(6.0, 3.0, 2.0)
RANGES = cast_ranges("room", POSE)


def create_likelihood(field=None):
    return HypothesisLikelihood(EvidenceParameters(), LikelihoodFieldModel(field or get_map("room").field))


def evaluate(likelihood, ranges, *poses, probability=0.0):
    region_scores = np.zeros((len(poses), REGION_COUNT), np.float32)
    return likelihood.evaluate_hypotheses(
        build_keyframe(ranges), build_gaussians(*poses), region_scores, 0, probability
    )


def test_ratio_supports_true_pose_and_refutes_wrong_pose_within_class_bounds():
    evidence = evaluate(create_likelihood(), RANGES, POSE, WRONG_POSE)
    bounds = [np.log(at_true / at_wrong) for *_, at_true, at_wrong in MAP_QUALITY_CLASSES]
    assert min(bounds) <= evidence.log_ratios[1] < -1
    assert 8 < evidence.log_ratios[0] <= max(bounds)
    assert evidence.scores[0] > 2 * evidence.scores[1]


def test_penetrations_count_more_against_pose_than_short_readings():
    short, long = (
        evaluate(create_likelihood(), np.where(ANGLES < -0.5, np.minimum(factor * RANGES, 7.9), RANGES), POSE)
        for factor in (0.6, 1.4)
    )
    assert short.log_ratios[0] > long.log_ratios[0] + 1
    assert short.obstacle_ratio > 0.2 > 0 > long.obstacle_ratio


def test_half_unmapped_scan_is_weaker_evidence_than_whole_scan_with_few_outliers():
    cells = np.pad(np.zeros((99, 99), np.int8), 1, constant_values=100)
    half = np.where(np.arange(101) > 50, np.int8(-1), cells)
    ranges = 2.5 / np.maximum(abs(np.cos(ANGLES)), abs(np.sin(ANGLES)))

    def compute_log_ratio(cells, ranges):
        likelihood = create_likelihood(DistanceField(OccupancyGrid(cells, 0.05)))
        return evaluate(likelihood, ranges, Pose(2.525, 2.525)).log_ratios[0]

    with_outliers = np.where(np.arange(len(ranges)) < 0.08 * len(ranges), 1.0, ranges)
    assert 0 < compute_log_ratio(half, ranges) < compute_log_ratio(cells, with_outliers)


def test_pose_outside_map_has_no_evidence():
    assert evaluate(create_likelihood(), RANGES, Pose(-50.0, -50.0)).log_ratios[0] == pytest.approx(0, abs=0.1)


def test_region_scores_sum_to_endpoint_score():
    region_scores = np.zeros((2, REGION_COUNT), np.float32)
    gaussians = build_gaussians(POSE, WRONG_POSE)
    evidence = create_likelihood().evaluate_hypotheses(build_keyframe(RANGES), gaussians, region_scores)
    assert region_scores.sum(axis=1) == pytest.approx(evidence.scores, rel=1e-4)
    assert np.count_nonzero(region_scores[0]) > 10


def test_scans_without_inliers_never_become_evidence_for_pose():
    likelihood = create_likelihood()
    log_ratios = [evaluate(likelihood, 0.6 * RANGES, POSE, probability=1.0).log_ratios[0] for _ in range(30)]
    assert max(log_ratios) < 0.5


def test_class_frequencies_adapt_only_by_probability_until_reset():
    likelihood, cluttered = create_likelihood(), np.where(ANGLES < 0, 0.6 * RANGES, RANGES)
    initial = likelihood.good_map_probability
    evaluate(likelihood, cluttered, POSE)
    assert likelihood.good_map_probability == initial
    first, *_, last = (evaluate(likelihood, cluttered, POSE, probability=1.0).log_ratios[0] for _ in range(10))
    assert likelihood.good_map_probability < initial / 2
    assert last > first
    likelihood.reset()
    assert likelihood.good_map_probability == initial
