"""Keyframe selection, and the weighting of beams by new surface."""

import numpy as np
import pytest

from probloc_ros.geometry.pose import Pose
from probloc_ros.odometry.parameters import KeyframeParameters
from synthetic_scans import build_beams, cast_ranges, create_selector, offer_scan

BEAMS = build_beams(cast_ranges("corridor", Pose(30.0, 1.0)))
NO_BEAMS = build_beams(np.full(180, np.inf))


@pytest.fixture
def selector():
    selector = create_selector()
    assert offer_scan(selector, BEAMS).novelty == pytest.approx(1)
    return selector


@pytest.mark.parametrize(
    ("pose", "is_due"),
    [(Pose(0.2), False), (Pose(0.3), True), (Pose(0.0, 0.0, -0.2), False), (Pose(0.0, 0.0, -0.4), True)],
)
def test_keyframe_is_due_beyond_spacing(selector, pose, is_due):
    assert (offer_scan(selector, BEAMS, pose) is not None) == is_due


def test_heading_wraparound_is_no_turn(selector):
    offer_scan(selector, BEAMS, Pose(0.0, 0.0, 3.1))
    assert offer_scan(selector, BEAMS, Pose(0.0, 0.0, -3.1)) is None


def test_step_and_variances_accumulate_between_keyframes(selector):
    keyframes = [offer_scan(selector, BEAMS, Pose(0.1 * i), variances=(1e-4, 2e-4, 3e-4)) for i in range(1, 7)]
    assert [keyframe is not None for keyframe in keyframes] == [False, False, True] * 2
    assert keyframes[-1].step == pytest.approx((0.3, 0, 0))
    assert keyframes[-1].step_variances == pytest.approx((3e-4, 6e-4 + 3e-4 * (0.1**2 + 0.2**2), 9e-4))


def test_heading_noise_widens_long_step_without_returns(selector):
    for index in range(1, 100):
        offer_scan(selector, NO_BEAMS, Pose(0.2 * index), variances=(0.0, 0.0, 1e-4))
    keyframe = offer_scan(selector, BEAMS, Pose(20.0), variances=(0.0, 0.0, 1e-4))
    assert keyframe.step_variances == pytest.approx((0, 0.1**2 * 20**2 / 3, 0.1**2), rel=0.02)


def test_settled_belief_skips_keyframes_but_not_kidnaps(selector):
    stride = KeyframeParameters().settled_stride
    keyframes = [offer_scan(selector, BEAMS, Pose(0.3 * i), is_settled=True) for i in range(1, stride + 1)]
    assert keyframes[:-1] == [None] * (stride - 1)
    assert keyframes[-1].step == pytest.approx((0.3 * stride, 0, 0))
    assert offer_scan(selector, BEAMS, Pose(0.3 * stride), kidnap=0.01, is_settled=True)


def test_request_waits_for_scan_with_returns(selector):
    selector.request_keyframe()
    assert offer_scan(selector, NO_BEAMS) is None
    assert not offer_scan(selector, BEAMS).is_after_motion
    assert offer_scan(selector, BEAMS) is None


def test_repeated_scans_add_bounded_novelty_until_kidnap(selector):
    novelties = []
    for _ in range(100):
        selector.request_keyframe()
        novelties.append(offer_scan(selector, BEAMS).novelty)
    assert sum(novelties) < 2
    keyframe = offer_scan(selector, BEAMS, kidnap=0.9)
    assert (keyframe.novelty, keyframe.kidnap_probability) == pytest.approx((1, 0.9))


def test_new_surface_is_sampled_from_unobserved_cells():
    selector, ranges = create_selector(), cast_ranges("corridor", Pose(30.0, 1.0))
    for _ in range(20):
        selector.request_keyframe()
        offer_scan(selector, build_beams(np.where(np.arange(180) < 90, ranges, np.inf)))  # the right wall only
    selector.request_keyframe()
    keyframe = offer_scan(selector, BEAMS)
    assert np.mean(keyframe.new_surface.points[1] > 0) > 0.85
    assert keyframe.new_surface.surface == pytest.approx(keyframe.beam_weights.sum())


@pytest.mark.parametrize("heading", [0.0, np.pi / 2, np.pi])
def test_coverage_does_not_wrap_in_long_aisle(heading):
    """The coverage table is 64 m wide. The decay is off, because it would hide a collision."""
    selector = create_selector(coverage_decay_distance=1e9)
    start = Pose(0.1, 0.1, heading)
    novelties = [offer_scan(selector, BEAMS, start.compose(Pose(0.5 * i))).novelty for i in range(300)]
    assert novelties[40] > 0.01
    assert novelties[40:] == pytest.approx([novelties[40]] * 260, rel=0.01)
