"""The local submap's distance field and its crowd detection."""

from types import SimpleNamespace

import numpy as np
import pytest

from probloc_ros.geometry.pose import Pose
from probloc_ros.odometry.parameters import SubmapParameters
from probloc_ros.odometry.submap import (
    LocalSubmap,
    add_scan,
    build_field,
    is_crowded,
    keep_latest_scans,
    update_statistics,
)
from probloc_ros.odometry.submap_rasterizer import CELL_SIZE
from probloc_ros.registration.likelihood_field import LikelihoodFieldModel
from synthetic_scans import ANGLES, build_beams, cast_ranges

POSE = Pose(3.0, 2.5, 0.0)
RANGES = cast_ranges("room", POSE)
CORRIDOR_POINTS = build_beams(cast_ranges("corridor", Pose(30.0, 1.0))).points


def compute_distances(submap, pose, points):
    lines, frame = submap.arrays.lines, build_field(submap.packed[0], submap.arrays)
    field = SimpleNamespace(lines=lines, frame=frame, resolution=CELL_SIZE)
    return LikelihoodFieldModel(field).compute_distances(pose, np.array(points, float))


def create_submap(*scans):
    submap = LocalSubmap()
    submap.initialize(SubmapParameters())
    submap.reserve_beams(len(ANGLES))
    for ranges in scans:
        add_scan(submap.packed[0], submap.arrays, POSE[:], build_beams(ranges).points)
    return submap


def test_distances_to_walls_have_subcell_accuracy():
    offsets = np.linspace(0, 0.25, 20)
    assert compute_distances(create_submap(RANGES), Pose(), [2 + 4 * offsets, offsets]) == pytest.approx(
        offsets, abs=0.005
    )


@pytest.mark.parametrize("half_angle", [0.15, 0.6], ids=["person", "floor"])
def test_surface_in_observed_free_space_is_not_added(half_angle):
    shortened = np.where(np.abs(ANGLES) < half_angle, 1.2 / np.cos(ANGLES), RANGES)
    assert compute_distances(create_submap(shortened), POSE, [[1.2], [0]]) < 0.05
    assert compute_distances(create_submap(RANGES, shortened), POSE, [[1.2], [0]]) > 0.5


def test_field_follows_robot_and_drops_old_keyframes():
    submap = create_submap()
    for x in np.arange(0, 80, 0.5).tolist():  # The field is 51 m wide.
        add_scan(submap.packed[0], submap.arrays, (x, 0.0, 0.0), CORRIDOR_POINTS)
        assert compute_distances(submap, Pose(x), [[0.5, 0.5], [1, -1]]).max() < 0.01
    assert compute_distances(submap, Pose(55.0), [[0], [1]]) > 0.5


def test_clear_removes_rasterized_keyframes():
    submap = create_submap(RANGES)
    build_field(submap.packed[0], submap.arrays)
    keep_latest_scans(submap.packed[0], 0)
    assert submap.scan_count == 0
    add_scan(submap.packed[0], submap.arrays, POSE[:], CORRIDOR_POINTS)
    assert compute_distances(submap, Pose(), [[3], [0]]) > 0.5


@pytest.mark.parametrize(
    ("short_ratio", "inlier_ratio", "expected"), [(0.5, 0.5, True), (0.0, 0.5, False), (0.5, 0.95, False)]
)
def test_crowd_needs_short_readings_and_submap_outliers(short_ratio, inlier_ratio, expected):
    submap = create_submap(RANGES)
    for _ in range(10):
        update_statistics(submap.packed[0], short_ratio, inlier_ratio)
    assert is_crowded(submap.packed[0]) == expected
