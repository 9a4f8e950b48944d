"""The reported state and covariance, from given results of the tracker and the belief."""

from types import SimpleNamespace

import numpy as np
import pytest

from probloc_ros.geometry.symmetric import rotate_diagonal
from probloc_ros.inference.mixture import Agreement
from probloc_ros.integrity.monitor import (
    TRACKING,
    Assessment,
    IntegrityMonitor,
    IntegrityParameters,
    assess_registration,
)
from probloc_ros.registration.likelihood_field import MatchStatistics
from probloc_ros.registration.tracker import Registration, ScanMatch
from synthetic_scans import build_gaussians

ORIGIN, ZERO = (0.0, 0.0, 0.0), (0.0,) * 6
TIGHT = 1e-5, 0.0, 0.0, 1e-5, 0.0, 1e-6


def build_belief(probabilities=(1.0,), log_ratio=10.0, moment=ZERO):
    """The hypotheses are 4 m apart along x."""
    weights = SimpleNamespace(
        probabilities=np.array(probabilities),
        null_probability=1 - sum(probabilities),
        plausible_count=len(probabilities),
    )
    return SimpleNamespace(
        weights=weights,
        is_confirmed=probabilities[0] > 0.98,
        gaussians=build_gaussians(*((4 * k, 0, 0) for k in range(len(probabilities)))),
        keyframe_pose=ORIGIN,
        log_ratio=log_ratio,
        max_log_ratio=log_ratio,
        agreement=Agreement(1.0, moment),
    )


def assess(belief, ratio=1.0, covariance=TIGHT, is_blind=False, has_matched_map=False, sigma=0.0, max_sigma=0.1):
    monitor, match = IntegrityMonitor(), ScanMatch()
    monitor.initialize(IntegrityParameters())
    monitor.has_matched_map, monitor.max_position_sigma = has_matched_map, max_sigma
    monitor.read_belief(belief)
    registration = Registration(ORIGIN, covariance, MatchStatistics(ratio, 0.0, ratio, 1e-4))
    match.covariance[:] = covariance
    match.set_parameters("statistics", registration.statistics)
    status = assess_registration(monitor.packed[0], match.packed[0], sigma, ZERO, is_blind)
    if status == TRACKING:
        return Assessment(monitor.covariance_matrix, "tracking", "")
    return monitor.explain_status(status, registration, belief, ORIGIN, None)


def compute_covariance(ratio=1.0, moment=ZERO):
    return assess(build_belief(moment=moment), ratio, sigma=0.02, max_sigma=np.inf).covariance


@pytest.mark.parametrize(
    ("belief", "options", "state", "cause"),
    [
        (build_belief(), {}, "tracking", ""),
        (build_belief(log_ratio=-2.0), {"ratio": 0.2, "has_matched_map": True}, "tracking", ""),
        (build_belief(log_ratio=3.0), {"ratio": 0.2}, "tracking", ""),
        (build_belief(), {"is_blind": True}, "lost", "covered"),
        (build_belief(log_ratio=-2.0), {"ratio": 0.2}, "lost", "since the initial pose"),
        (build_belief((0.3,), -2.0), {"ratio": 0.2, "has_matched_map": True}, "lost", "No known pose fits"),
        (build_belief((0.7,)), {}, "ambiguous", "One pose fits"),
        (build_belief((0.1,) * 10), {}, "ambiguous", "10 poses fit"),
    ],
)
def test_state_and_cause(belief, options, state, cause):
    assessment = assess(belief, **options)
    assert assessment.state == state
    assert cause in assessment.cause
    assert bool(assessment.cause) == (state != "tracking")


@pytest.mark.parametrize(("sigmas", "state"), [((0.09, 0.09), "tracking"), ((0.11, 0.01), "ambiguous")])
def test_max_position_sigma_limits_major_axis(sigmas, state):
    covariance = rotate_diagonal(sigmas[0] ** 2, sigmas[1] ** 2, 1e-6, np.pi / 4)
    assessment = assess(build_belief(), covariance=covariance)
    assert assessment.state == state
    assert ("0.11 m, above max_position_sigma" in assessment.cause) == (state == "ambiguous")


def test_unconfirmed_covariance_spans_hypotheses_and_null_hypothesis():
    assert assess(build_belief((0.5, 0.5))).covariance.diagonal()[:2] == pytest.approx([8, 0], abs=1e-3)
    assert assess(build_belief((0.5,))).covariance.diagonal()[:2].min() > 25


def test_covariance_includes_map_error_and_grows_with_outliers():
    clean, cluttered = compute_covariance(), compute_covariance(ratio=0.5)
    assert clean[0, 0] > TIGHT[0] + (IntegrityParameters().map_error * 0.02) ** 2
    assert (cluttered.diagonal() > clean.diagonal()).all()


def test_wide_particle_spread_counts_along_its_axis():
    assert compute_covariance(moment=(0.1**2, 0.0, 0.0, 0.0, 0.0, 0.0)) == pytest.approx(compute_covariance())
    covariance = compute_covariance(moment=rotate_diagonal(1.0, 0.01, 0.0, np.pi / 2))
    assert covariance[0, 0] < 0.02**2 < 0.95**2 < covariance[1, 1]
