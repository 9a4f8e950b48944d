from math import dist

import numpy as np
import pytest

from probloc_ros.errors import InputError
from probloc_ros.goals.routes import Router
from probloc_ros.maps.rooms import Doorway, FloorPlan


def make_box(x1, y1, x2, y2):
    return [(x1, y1), (x2, y1), (x2, y2), (x1, y2)]


# Rooms a to d are in a row. The U-shaped yard is a longer route from a to d. The vault has no doorway.
ROOMS = {name: make_box(2 * i, 0, 2 * i + 1.9, 2) for i, name in enumerate("abcd")}
ROOMS["yard"] = [(0, 2.1), (2, 2.1), (2, 6), (6, 6), (6, 2.1), (8, 2.1), (8, 8), (0, 8)]
ROOMS["vault"] = make_box(3, 3, 5, 5)
AB, BC, CD = (Doorway(tuple("abcd"[i : i + 2]), 2 * i + 1.95, 1) for i in range(3))
ROUTER = Router(FloorPlan(ROOMS, [AB, BC, CD, Doorway(("a", "yard"), 1, 2.05), Doorway(("yard", "d"), 7, 2.05)]))


def test_route_minimizes_length_not_room_count():
    route = ROUTER.route((1, 1), (7, 1, 0.3))
    assert route.locations == ("a", AB, "b", BC, "c", CD, "d")
    assert route.length == pytest.approx(6, abs=0.01)


def test_route_goes_around_reflex_corners():
    route = ROUTER.route((1.9, 5.5), (6.1, 5.5))
    assert route.locations == ("yard",)
    assert route.length == pytest.approx(4 + 2 * dist((1.9, 5.5), (2, 6)), abs=0.05)
    np.testing.assert_allclose(route.points.T, [(1.9, 5.5), (2, 6), (6, 6), (6.1, 5.5)], atol=0.02)


def test_rooms_and_doorways_are_valid_endpoints():
    assert ROUTER.route(AB, "c").locations == (AB, "b", BC, "c")
    assert ROUTER.route("b", AB).locations == ("b", AB)
    assert ROUTER.route("yard", "yard").length == 0
    assert ROUTER.route("vault", (4, 4.5)).locations == ("vault",)


@pytest.mark.parametrize("end", ["vault", None, (20, 20)])
def test_unreachable_endpoint_gives_no_route(end):
    assert ROUTER.route("a", end) is None
    assert ROUTER.route(end, "a") is None


def test_outside_points_have_no_route_and_unknown_room_is_rejected():
    assert ROUTER.route((20, 20), (21, 21)) is None
    with pytest.raises(InputError, match='no room "e"'):
        ROUTER.route("a", "e")


def test_route_length_matches_waypoints_and_is_symmetric():
    points = np.random.default_rng(0).uniform(0, 8, (150, 2))
    points = [point for point in points.tolist() if ROUTER.plan.locate(point) not in (None, "vault")]
    for start, end in zip(points[::2], points[1::2], strict=False):
        route = ROUTER.route(start, end)
        assert np.hypot(*np.diff(route.points)).sum() == pytest.approx(route.length, abs=1e-6)
        assert ROUTER.route(end, start).length == pytest.approx(route.length)
