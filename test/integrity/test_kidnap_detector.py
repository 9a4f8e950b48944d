"""The kidnap probability of a discontinuity between consecutive scans."""

import numpy as np
import pytest

from front_end import SyntheticFrontEnd
from probloc_ros.geometry.pose import Pose
from probloc_ros.odometry.range_comparison import compare_ranges
from synthetic_scans import ANGLES, build_beams, cast_ranges

START, ELSEWHERE = Pose(2.0, 2.5, 0.3), Pose(7.0, 2.0, 2.5)
RANGES = cast_ranges("room", START)


@pytest.fixture(params=[True, False], ids=["with a pose", "without a pose"])
def front_end(request):
    return SyntheticFrontEnd("room", START, has_pose=request.param)


def compute_probability(front_end, ranges, odometry=Pose()):
    front_end.register_ranges(ranges, odometry, period=1.0)
    return front_end.stages.kidnap_probability


def test_range_changes_account_for_step():
    before, after = build_beams(RANGES).points, build_beams(np.roll(RANGES, -45)).points
    assert compare_ranges(after, before, (0.0, 0.0, np.pi / 2)) == (0, 0)
    assert min(compare_ranges(after, before, (0.0, 0.0, 0.0))) > 0.2


def test_teleport_is_detected_once(front_end):
    assert 0.5 < compute_probability(front_end, cast_ranges("room", ELSEWHERE)) < 1
    assert compute_probability(front_end, cast_ranges("room", ELSEWHERE)) < 0.5


def test_reported_motion_is_no_kidnap(front_end):
    step = Pose(0.5, 0.0, np.radians(50))
    assert compute_probability(front_end, cast_ranges("room", START.compose(step)), step) < 1e-6


def test_occlusion_is_no_kidnap(front_end):
    assert compute_probability(front_end, np.where(ANGLES < 1.4, 0.6, RANGES)) < 0.02


def test_floor_that_moves_from_front_to_rear_is_no_kidnap():
    front_end = SyntheticFrontEnd("room", START)
    floor_ranges = 0.5 / np.abs(np.cos(ANGLES)).clip(0.01)
    for _ in range(2):
        compute_probability(front_end, np.where(np.abs(ANGLES) < 0.7, floor_ranges, RANGES))
    assert compute_probability(front_end, np.where(np.abs(ANGLES) > np.pi - 1.3, floor_ranges, RANGES)) < 1e-3
    assert (
        min(front_end.tracker.latest.nearer_ratio, front_end.tracker.latest.farther_ratio) > 0.15
    )  # even odds otherwise


def test_teleport_is_detected_across_scans_without_returns(front_end):
    assert compute_probability(front_end, np.full(180, np.inf)) == 0
    assert compute_probability(front_end, cast_ranges("room", ELSEWHERE)) > 0.5
