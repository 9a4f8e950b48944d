"""Correlative scan matching over the whole map."""

import numpy as np
import pytest

from probloc_ros.geometry.pose import Pose
from probloc_ros.jit import kernel
from probloc_ros.maps.coarse import BLOCK_SIZE, MAX_BEAM_SCORE
from probloc_ros.models.beams import Beams
from probloc_ros.relocalization.block_sums import BEAM_COUNT, sum_shifted_blocks
from probloc_ros.relocalization.correlative_matcher import CorrelativeScanMatcher
from synthetic_scans import AISLE_SPACING, build_beams, cast_ranges, get_map

AISLE_POSE = Pose(4.0, 1.3, 0.0)


def find_peaks(name, beams, max_count=10, compute_log_prior=None, block_count=1000):
    matcher = CorrelativeScanMatcher(get_map(name).coarse, beams)
    while matcher.remaining_block_count:
        matcher.score_blocks(block_count)
    return matcher.find_peaks(max_count, compute_log_prior)


@pytest.mark.parametrize("pose", [Pose(3.0, 2.5, 0.3), Pose(7.5, 3.0, -3.1), Pose(0.6, 0.6, 2.0)])
def test_highest_peak_is_true_pose(pose):
    poses, _ = find_peaks("room", build_beams(cast_ranges("room", pose)))
    x, y, yaw = pose.between(Pose(*poses[:, 0]))
    assert np.hypot(x, y) < 0.25
    assert abs(yaw) < 0.06


@pytest.mark.parametrize("count", [9, 10, 11, 47])
def test_every_beam_is_used(count):
    """Only the last beam, on the corridor's end wall, constrains x."""
    points = np.zeros((4, count), np.float32)
    points[0], points[1] = np.linspace(-2, 2, count), (-1.0) ** np.arange(count)
    points[:2, -1] = 3, 0
    poses, _ = find_peaks("corridor", Beams(points, 5.0), 1)
    assert abs(poses[0, 0] - 30) == pytest.approx(27, abs=0.25)


def test_each_alias_has_peak_and_omitted_ones_are_counted():
    beams = build_beams(cast_ranges("aisles", AISLE_POSE))
    poses, _ = find_peaks("aisles", beams, 5)
    assert np.sort(poses[1]) == pytest.approx(AISLE_POSE.y + AISLE_SPACING * np.arange(5), abs=0.2)
    assert find_peaks("aisles", beams, 2)[1] >= 3


def test_peaks_do_not_depend_on_slice_size():
    beams = build_beams(cast_ranges("aisles", AISLE_POSE))
    whole, sliced = (find_peaks("aisles", beams, 400, block_count=count) for count in (1000, 1))
    np.testing.assert_array_equal(whole[0], sliced[0])
    assert whole[1] == sliced[1]


def call_from_kernel(scores, start, offsets, row, sums):
    sum_shifted_blocks(scores, start, offsets, row, sums)


def test_vector_sums_equal_scalar_sums():
    rng = np.random.default_rng(0)
    scores = rng.integers(MAX_BEAM_SCORE + 1, size=2000, dtype=np.uint8)
    scores[1000:] = MAX_BEAM_SCORE
    packed, offsets = scores | np.roll(scores, -BLOCK_SIZE // 2) << 4, rng.integers(500, size=(2, BEAM_COUNT))
    for function in sum_shifted_blocks, kernel(call_from_kernel):
        for start in 7, 1000:
            sums = np.empty(BLOCK_SIZE, np.uint8)
            function(packed, start, offsets, 1, sums)
            np.testing.assert_array_equal(sums, scores[start + offsets[1, :, None] + np.arange(BLOCK_SIZE)].sum(axis=0))


def test_prior_orders_equal_peaks():
    beams = build_beams(cast_ranges("aisles", AISLE_POSE))
    poses, _ = find_peaks("aisles", beams, 1, lambda poses: -0.5 * (poses[1] - 10) ** 2)
    assert poses[1] == pytest.approx([AISLE_POSE.y + 3 * AISLE_SPACING], abs=0.2)
