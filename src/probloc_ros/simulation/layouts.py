"""Parametric worlds that are hard to localize in."""

from collections.abc import Callable
from functools import lru_cache
from math import asin, pi, tau

import numpy as np

from probloc_ros.arrays import Floats
from probloc_ros.geometry.segments import Segments
from probloc_ros.maps.world import WallWorld

_RACK_ROW_COUNT = 5
_BAYS_PER_ROW = 11
_SLOTS_PER_BAY = 3
_AISLE_WIDTH = 2.8  # m
_RACK_DEPTH = 1.1  # m
_BAY_WIDTH = 2.9  # m
_UPRIGHT_WIDTH = 0.1  # m
_SLOT_OCCUPANCY = 0.7  # probability that a slot holds a pallet
ROW_SHIFT = 0.5  # m


def make_rectangle(x: float, y: float, width: float, height: float) -> Floats:
    """Return the closed outline (5, 2) of a rectangle with its lower left corner at (x, y)."""
    return np.array([(x, y), (x + width, y), (x + width, y + height), (x, y + height), (x, y)], np.float64)


@lru_cache(maxsize=4)
def generate_racks(seed: int, restocked: bool = False, rows_moved: bool = False) -> WallWorld:
    """Return a warehouse of pallet racks.

    `restocked` resamples the pallets; `rows_moved` shifts two adjacent rows by ROW_SHIFT.
    """
    rng = np.random.default_rng([seed, restocked])
    outlines = [
        make_rectangle(
            0, 0, _BAYS_PER_ROW * _BAY_WIDTH + 8, _RACK_ROW_COUNT * (_AISLE_WIDTH + _RACK_DEPTH) + _AISLE_WIDTH
        )
    ]
    moved_rows = (1 + seed % 2, 2 + seed % 2) if rows_moved else ()
    for row in range(_RACK_ROW_COUNT):
        front_y = _AISLE_WIDTH + row * (_AISLE_WIDTH + _RACK_DEPTH) + ROW_SHIFT * (row in moved_rows)
        upright_xs = 4 + _BAY_WIDTH * np.arange(_BAYS_PER_ROW + 1)
        outlines += [
            make_rectangle(x, y, _UPRIGHT_WIDTH, _UPRIGHT_WIDTH)
            for x in upright_xs
            for y in (front_y, front_y + _RACK_DEPTH - _UPRIGHT_WIDTH)
        ]
        slots = (upright_xs[:-1, None] + 0.2 + 0.9 * np.arange(_SLOTS_PER_BAY)).ravel()
        for x in slots[rng.random(len(slots)) < _SLOT_OCCUPANCY]:
            outlines.append(make_rectangle(x + rng.uniform(-0.03, 0.03), front_y + rng.uniform(-0.12, 0.02), 0.8, 1.2))
    return WallWorld(Segments.from_polylines(outlines))


def _build_dock() -> list[Floats]:
    """Return a loading hall whose south wall differs from the side of a trailer only by a few columns."""
    columns = [make_rectangle(x, y, 0.4, 0.4) for x in (7, 15, 23, 31) for y in (0.1, 21.5)]
    return [make_rectangle(0, 0, 38, 22), *columns, make_rectangle(33, 8, 2, 1)]


def _build_hall() -> list[Floats]:
    """Return a hall whose walls are out of range of a 12 m lidar at its centre."""
    return [make_rectangle(0, 0, 50, 32), make_rectangle(2, 12, 1.5, 1)]


def _build_hotel() -> list[Floats]:
    """Return a corridor with a recessed door every 4 m on each side."""
    doors = np.array([(x + dx, depth) for x in range(2, 48, 4) for dx, depth in ((0, 0), (0, 1), (1, 1), (1, 0))])
    south = doors * (1, -0.2)
    north = doors[::-1] * (1, 0.2) + (0, 2)
    return [np.vstack([(0, 0), south, (50, 0), (50, 2), north, (0, 2), (0, 0)])]


def _make_arc(radius: float, start: float, end: float) -> Floats:
    angles = np.linspace(start, end, round(radius * (end - start) / 0.2))
    return np.column_stack([radius * np.cos(angles), radius * np.sin(angles)])


def _make_circle(radius: float) -> Floats:
    outline = _make_arc(radius, 0, tau)
    outline[-1] = outline[0]
    return outline


def _build_ring() -> list[Floats]:
    """Return a circular corridor that is rotationally symmetric except for one lobby."""
    lobby_half_angle = asin(2 / 13)
    outer = _make_arc(13, lobby_half_angle, 2 * pi - lobby_half_angle)
    return [np.vstack([outer, (17, -2), (17, 0.5), (16, 0.5), (16, 2), outer[0]]), _make_circle(11)]


def _build_flat() -> list[Floats]:
    """Return two rooms with furniture in front of most walls."""
    shell = np.array([(0, 0), (6, 0), (6, 2.8), (6.1, 2.8), (6.1, 0), (10.5, 0), (10.5, 7), (6.1, 7), (6.1, 4)])
    walls = np.vstack([shell, (6, 4), (6, 7), (0, 7), (0, 0)])
    south = [make_rectangle(x, 0.1, width, 0.9) for x, width in ((0.2, 2.1), (3.2, 2.3), (6.9, 1.8))]
    north = [make_rectangle(x, 6.1, width, 0.8) for x, width in ((0.6, 1.7), (2.9, 2.2), (7.4, 2.4))]
    return [walls, *south, *north, make_rectangle(0.1, 2.2, 0.9, 2.2), make_rectangle(9.6, 1.6, 0.8, 2.0)]


def _build_crop_rows() -> list[Floats]:
    """Return a greenhouse with four rows of round plants."""
    angles = np.linspace(0, tau, 9)
    plant = 0.12 * np.column_stack([np.cos(angles), np.sin(angles)]).round(9)
    centers = [(x, y) for x in np.arange(3.0, 21.5, 0.8) for y in (2.0, 4.0, 6.0, 8.0)]
    return [make_rectangle(0, 0, 24, 10), *(plant + center for center in centers)]


def _build_car_park() -> list[Floats]:
    """Return a walled car park with three rows of cars."""
    cars = [make_rectangle(x, y, 1.8, 4.4) for x in np.arange(6.0, 34.0, 2.5) for y in (0.8, 11.0, 21.2)]
    return [make_rectangle(0, 0, 41, 26.4), *cars]


def _build_track() -> list[Floats]:
    """Return a closed race track around an infield."""
    outer = np.array([(3, 0), (26, 0), (30, 3), (30, 15), (27, 18), (2, 18), (0, 14), (0, 2), (3, 0)], np.float64)
    inner = np.array([(8, 5), (15, 6), (22, 5), (24, 8), (23, 12), (13, 13), (6, 11), (6, 7), (8, 5)], np.float64)
    return [outer, inner]


LAYOUTS: dict[str, Callable[[], list[Floats]]] = {
    "dock": _build_dock,
    "hall": _build_hall,
    "hotel": _build_hotel,
    "ring": _build_ring,
    "round_room": lambda: [_make_circle(5)],
    "flat": _build_flat,
    "crop_rows": _build_crop_rows,
    "car_park": _build_car_park,
    "track": _build_track,
}
