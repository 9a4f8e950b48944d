from dataclasses import replace
from functools import cache
from math import pi

import numpy as np
import pytest

from probloc_ros.errors import InputError
from probloc_ros.geometry.pose import Pose
from probloc_ros.geometry.segments import Segments
from probloc_ros.map_check import floor
from probloc_ros.map_check.analysis import check_map
from probloc_ros.map_check.parameters import CheckParameters
from probloc_ros.map_check.regions import find_aliased_regions, find_unconstrained_regions
from probloc_ros.map_check.routes import MAX_DRIVE_DISTANCE
from probloc_ros.maps.grid import OCCUPIED, UNKNOWN, OccupancyGrid
from probloc_ros.maps.world import WallWorld
from probloc_ros.simulation.layouts import LAYOUTS, make_rectangle

ROOM = np.array([(0, 0), (7, 0), (8, 2), (5, 3), (4.5, 6), (1, 4.5), (0, 0)])  # has no symmetry


def build_grid(*outlines):
    return WallWorld(Segments.from_polylines(list(outlines))).to_grid()


@cache
def build_corridor():
    """Return a corridor along x from 0 to 40 m, which opens into a room at its far end."""
    return build_grid(np.array([(0, 0), (40, 0), (41, -3), (46, -1), (44, 6), (40, 2), (0, 2), (0, 0)]))


def find_cell(check, x, y):
    return np.hypot(*(check.positions - (x, y)).T).argmin()


def test_asymmetric_room_has_no_weakness():
    check = check_map(build_grid(ROOM), CheckParameters())
    assert (check.is_unconstrained.any(), check.distances.max(), check.marker_cells) == (False, 0, [])
    assert check.areas.sum() == pytest.approx(26, abs=4)


def test_corridor_is_unconstrained_along_its_axis_beyond_lidar_range_in_any_map_frame():
    offset = Pose(5e5, -1e5, 0.7)
    grid = replace(build_corridor(), origin=offset.compose(build_corridor().origin))
    check = check_map(grid, CheckParameters(range=8))
    x = offset.inverse().transform_points(check.positions.T)[0]
    assert check.is_unconstrained[(x > 9) & (x < 31)].all()
    assert not check.is_unconstrained[(x < 7) | (x > 40)].any()
    (region,) = find_unconstrained_regions(check)
    assert region.direction_deg == pytest.approx(np.degrees(0.7), abs=2)


def test_rough_walls_do_not_hide_a_corridor():
    cells = build_corridor().cells.copy()
    cells[np.roll(cells == OCCUPIED, 1, axis=0) & (np.random.default_rng(0).random(cells.shape) < 0.3)] = OCCUPIED
    check = check_map(replace(build_corridor(), cells=cells), CheckParameters(range=8))
    assert check.is_unconstrained[np.abs(check.positions[:, 0] - 20) < 10].mean() > 0.9


def test_longer_range_constrains_more_and_narrower_view_less():
    def is_free(**parameters):
        check = check_map(build_corridor(), CheckParameters(markers=0, **parameters))
        return check.is_unconstrained[find_cell(check, 5, 1)]

    assert [is_free(range=4), is_free(range=8), is_free(range=8, field_of_view=120)] == [True, False, True]


def test_round_room_is_unconstrained_along_its_wall():
    check = check_map(build_grid(*LAYOUTS["round_room"]()), CheckParameters())
    outer = np.hypot(*check.positions.T) > 2
    assert check.is_unconstrained[outer].mean() > 0.9
    bearings = np.arctan2(*check.positions[outer].T[::-1])
    assert np.abs(np.cos(check.weak_directions[outer] - bearings)).max() < 0.1


def test_area_without_returns_is_unconstrained_in_all_directions():
    check = check_map(build_grid(make_rectangle(0, 0, 16, 14)), CheckParameters(range=3))
    assert check.cross_support[find_cell(check, 8, 7)] == 0


@pytest.mark.parametrize("field_of_view", [360, 180])
def test_rotated_copy_of_a_room_is_its_alias(field_of_view):
    transform = Pose(20.13, 1.07, 2.0)
    grid = build_grid(ROOM, transform.transform_points(ROOM.T).T)
    check = check_map(grid, CheckParameters(field_of_view=field_of_view, markers=3))
    first_room = check.positions[:, 0] < 9
    errors = np.hypot(*(transform.transform_points(check.positions[first_room].T) - check.aliases[first_room, :2].T))
    assert (errors < 0.15).mean() > 0.9
    assert np.median(check.route_distances) == MAX_DRIVE_DISTANCE
    region, *others = find_aliased_regions(check)
    assert (abs(region.rotation_deg), region.area_m2 > 20) == (pytest.approx(np.degrees(2), abs=2), True)
    assert sum(other.area_m2 for other in others) < 5
    assert sorted(first_room[check.marker_cells[:2]]) == [False, True]


def test_tolerance_decides_whether_a_changed_copy_is_an_alias():
    grid = build_grid(ROOM, ROOM + np.array([12, 0]), make_rectangle(14, 1.5, 0.9, 0.9))
    aliased = [(check_map(grid, CheckParameters(tolerance=each)).distances > 0).mean() for each in (3, 40)]
    assert (aliased[0] < 0.15, aliased[1] > 0.8) == (True, True)


def test_drive_distance_is_that_to_the_first_distinctive_view_and_markers_shorten_it():
    check = check_map(build_corridor(), CheckParameters(range=5, markers=2))
    # A route towards the room sees it from about x = 38; the corridor's closed end is distinctive too.
    assert check.route_distances[find_cell(check, 28, 1)].min() == pytest.approx(10, abs=3)
    assert check.distances[find_cell(check, 44, 1)] == 0
    assert [8 < x < 34 for x in check.positions[check.marker_cells, 0]] == [True, True]
    assert check.distances.mean() > 1.5 * check.marker_mean_distances[0] > 1.5 * check.marker_mean_distances[1]
    assert check.distances_with_markers[check.marker_cells].tolist() == [0, 0]


def test_marker_is_not_seen_through_a_wall():
    rooms = make_rectangle(0, 0, 3, 3), make_rectangle(3.3, 0, 3, 3)
    check = check_map(build_grid(*rooms), CheckParameters(markers=1, marker_range=10))
    is_in_marked_room = (check.positions[:, 0] < 3.15) == (check.positions[check.marker_cells[0], 0] < 3.15)
    assert ((check.distances_with_markers == 0) == is_in_marked_room).all()


def test_reachable_from_selects_one_component_whose_copy_is_then_no_alias():
    grid = build_grid(ROOM, ROOM + np.array([12, 0]))
    check = check_map(grid, CheckParameters(reachable_from=(15, 2)))
    assert (check.positions[:, 0].min() > 12, check.distances.max()) == (True, 0)
    with pytest.raises(InputError, match=r"--reachable-from 30 2 is 1\d\.\d m from"):
        check_map(grid, CheckParameters(reachable_from=(30, 2)))


def test_maps_without_floor_or_with_too_much_are_rejected(monkeypatch):
    with pytest.raises(InputError, match="no free area"):
        check_map(OccupancyGrid(np.full((50, 50), UNKNOWN, np.int8), 0.05), CheckParameters())
    with pytest.raises(InputError, match="no free area"):
        check_map(OccupancyGrid(np.zeros((1, 1), np.int8), 5.0), CheckParameters())
    monkeypatch.setattr(floor, "MAX_FLOOR_AREA", 10)
    with pytest.raises(InputError, match="the limit is 10 m²"):
        check_map(build_grid(ROOM), CheckParameters())


@pytest.mark.parametrize("resolution", [0.02, 0.25, 1.0])
def test_map_without_walls_is_unconstrained_at_any_resolution(resolution):
    side = round(4 / resolution)
    check = check_map(OccupancyGrid(np.zeros((side, side), np.int8), resolution), CheckParameters())
    assert (check.is_unconstrained.all(), check.distances.min() > 0) == (True, True)


@pytest.mark.parametrize("option", [{"field_of_view": 2 * pi}, {"range": float("nan")}, {"tolerance": 0.2}])
def test_parameter_out_of_range_is_rejected_by_its_option_name(option):
    with pytest.raises(InputError, match=f"--{next(iter(option))} is".replace("_", "-")):
        CheckParameters(**option)


def test_progress_sums_to_one():
    increments = []
    check_map(build_grid(ROOM), CheckParameters(), increments.append)
    assert (sum(increments), len(increments) > 5) == (pytest.approx(1), True)
