"""Walls that a floor plan draws as outlines."""

import numpy as np
import pytest

from probloc_ros.geometry.pose import Pose
from probloc_ros.maps.field import DistanceField
from probloc_ros.maps.grid import OccupancyGrid
from probloc_ros.maps.hollow_walls import fill_hollow_walls
from probloc_ros.maps.surface import OPEN, SOLID, UNKNOWN
from probloc_ros.registration.likelihood_field import LikelihoodFieldModel


def build_outline(inner_width):
    """Return cell classes with a T-shaped outline, whose interior is `inner_width` cells wide, and that interior."""
    kinds = np.pad(np.full((40, 40), OPEN, np.uint8), 4, constant_values=UNKNOWN)
    interior = np.zeros(kinds.shape, bool)
    kinds[9 : 11 + inner_width, 9:39] = kinds[9:39, 19 : 21 + inner_width] = SOLID
    interior[10 : 10 + inner_width, 10:38] = interior[10:38, 20 : 20 + inner_width] = True
    kinds[interior] = OPEN
    return kinds, interior


@pytest.mark.parametrize(("inner_width", "is_filled"), [(1, True), (6, True), (7, False)])
def test_only_narrow_interior_is_filled(inner_width, is_filled):
    kinds, interior = build_outline(inner_width)
    expected = np.where(interior & is_filled, SOLID, kinds)
    fill_hollow_walls(kinds, 3)
    assert np.array_equal(kinds, expected)


@pytest.mark.parametrize("opening", [OPEN, UNKNOWN])
def test_narrow_passage_stays_open(opening):
    kinds, _ = build_outline(2)
    kinds[38, 20] = opening
    expected = kinds.copy()
    fill_hollow_walls(kinds, 3)
    assert np.array_equal(kinds, expected)


def test_endpoint_on_far_face_is_measured_from_near_face():
    cells = np.zeros((60, 60), np.int8)
    cells[5:55, 40:43] = 100
    cells[6:54, 41] = 0
    sensor = LikelihoodFieldModel(DistanceField(OccupancyGrid(cells, 0.05, Pose())))
    distances = sensor.compute_distances(Pose(1.0, 1.5), np.array([[1.025, 1.125], [0.0, 0.0]]))
    assert distances == pytest.approx([0.0, 0.1], abs=0.005)
