"""The removal of returns that move with the robot."""

import numpy as np
import pytest

from probloc_ros.geometry.pose import Pose
from probloc_ros.models.beams import Beams
from probloc_ros.registration.comoving_filter import ComovingFilter, ComovingParameters, filter_beams, update_mask
from probloc_ros.registration.likelihood_field import LikelihoodFieldModel
from synthetic_scans import ANGLES, build_beams, cast_ranges, get_map

IS_AHEAD = np.abs(ANGLES) < 0.7
FLOOR_LINE = np.where(IS_AHEAD, 2.0 / np.cos(ANGLES), np.inf)  # of a lidar that is tilted forwards


def create_filter():
    state = ComovingFilter()
    state.set_parameters("parameters", ComovingParameters())
    return state.packed[0]


def filter_drive(get_extra_ranges, name="hall", y=2.5, count=10):
    """Drive along x in steps of 0.1 m. Return the last scan's beams before and after the filter."""
    state, field = create_filter(), get_map(name).field
    arrays = field.lines, field.kinds, field.frame, LikelihoodFieldModel(field).tolerance
    for index in range(count):
        pose = Pose(12 + 0.1 * index, y)
        beams = build_beams(np.minimum(cast_ranges(name, pose, 0.01, index), get_extra_ranges(0.1 * index)))
        filtered = Beams(*filter_beams(state, *beams))
        update_mask(state, beams.points, pose[:], arrays, pose[:])
    return beams, filtered


def test_tight_cover_is_removed_without_motion():
    assert filter_drive(lambda _: 0.2, count=1)[1].is_blind


def test_narrow_sensor_near_wall_is_not_covered():
    assert not Beams(*filter_beams(create_filter(), *build_beams(0.15 * FLOOR_LINE))).is_blind


def test_wide_cover_is_removed_after_baseline():
    """Returns that are nearly abeam remain, because a static wall would have the same ranges."""
    beams, filtered = filter_drive(lambda _: 0.6)
    assert filtered.surface < beams.surface / 3
    assert np.abs(filtered.points[1]).min(initial=0.6) > 0.4


def test_floor_line_is_removed_and_walls_are_kept():
    beams, filtered = filter_drive(lambda _: FLOOR_LINE)
    is_on_wall = np.abs(beams.points[1]) > 2.4
    np.testing.assert_array_equal(filtered.points, beams.points[:, is_on_wall])
    assert filtered.surface == pytest.approx(beams.surface * is_on_wall.mean())
    assert filtered.surface < beams.surface


@pytest.mark.parametrize(
    "get_extra_ranges",
    [
        lambda _: np.inf,
        lambda x: np.where(IS_AHEAD, (2.5 - x) / np.cos(ANGLES), np.inf),
    ],
    ids=["mapped walls", "unmapped wall ahead"],
)
def test_static_surfaces_are_kept(get_extra_ranges):
    beams, filtered = filter_drive(get_extra_ranges)
    np.testing.assert_array_equal(filtered.points, beams.points)


def test_unmapped_wall_alongside_is_kept_except_at_grazing_angles():
    wall = np.where(np.abs(ANGLES - np.pi / 2) < 1.5, 1.0 / np.cos(ANGLES - np.pi / 2), np.inf)
    expected, actual = (beams.points[:, np.abs(beams.points[0]) < 2] for beams in filter_drive(lambda _: wall))
    np.testing.assert_array_equal(actual, expected)


def test_mask_expires_when_object_is_removed():
    def get_extra_ranges(x):
        return FLOOR_LINE if x < 1 else np.where(IS_AHEAD, (3.9 - x) / np.cos(ANGLES), np.inf)

    beams, filtered = filter_drive(get_extra_ranges, count=20)  # A static wall arrives at the floor line's range.
    np.testing.assert_array_equal(filtered.points, beams.points)
