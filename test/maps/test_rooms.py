import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from probloc_ros.maps.rooms import Doorway, FloorPlan, describe_location

DOOR = Doorway(("west", "east"), 2.1, 1.0)
PLAN = FloorPlan({"west": [(0, 0), (2, 0), (2, 4), (0, 4)], "east": [(2.2, 0), (2.2, 4), (4, 2), (2.2, 0)]}, [DOOR])


@pytest.mark.parametrize(
    ("point", "expected"),
    [((1.9, 1), "west"), ((3, 2, 0.5), "east"), ((2.1, 1.9), DOOR), ((2.1, 2.1), None), ((np.nan, 1), None)],
)
def test_locate_returns_room_doorway_or_none(point, expected):
    assert PLAN.locate(point) == expected


def test_point_in_polygon_handles_ray_through_vertex():
    plan = FloorPlan({"room": [(0, 0), (6, 0), (6, 4), (5, 1), (3, 3), (2, 1), (0, 4)]}, [])
    assert [plan.locate(point) for point in [(2, 3), (4, 3), (1, 1), (3, 1)]] == [None, None, "room", "room"]


@settings(deadline=None, max_examples=40, derandomize=True)
@given(seed=st.integers(0, 2**32), vertex_count=st.integers(4, 20))
def test_point_in_polygon_matches_winding_number(seed, vertex_count):
    rng = np.random.default_rng(seed)
    outline = rng.uniform(1, 5, vertex_count) * np.exp(
        2j * np.pi * (np.arange(vertex_count) + rng.random(vertex_count)) / vertex_count
    )
    points = rng.uniform(-5, 5, 200) + 1j * rng.choice(outline.imag, 200)
    winding = np.angle((np.roll(outline, -1) - points[:, None]) / (outline - points[:, None])).sum(axis=1)
    plan = FloorPlan({"room": np.column_stack([outline.real, outline.imag])}, [])
    np.testing.assert_array_equal(plan.locate_indices(np.array([points.real, points.imag])) == 0, abs(winding) > np.pi)


def test_location_probabilities_sum_particle_weights():
    particles = np.array([(1, 1, 0), (1, 2, 0), (3, 2, 0), (2.1, 1, 0), (9, 9, 0)]).T
    probabilities = PLAN.compute_probabilities(particles, np.array([1, 2, 4, 2, 1.0]))
    assert list(probabilities) == ["east", "west", DOOR, None]
    assert list(probabilities.values()) == pytest.approx([0.4, 0.3, 0.2, 0.1])
    assert [describe_location(location) for location in probabilities] == [
        "east",
        "west",
        "doorway between west and east",
        "nowhere",
    ]
