"""Checks of a 3D map for the mistakes that would otherwise give a wrong or partial grid without any error."""

import numpy as np

from probloc_ros.arrays import Floats, Ints
from probloc_ros.errors import InputError
from probloc_ros.maps.grid import WALL_BAND

_MIN_GEOREFERENCED_COORDINATE = 1e5  # m
_MAX_COORDINATE_STEP = 0.05  # m, the finest grid resolution
_MAX_LOCAL_HEIGHT = 80.0  # m; a structure 1 m high is taller than this in centimetres
_TILES_PER_SIDE = 32
_MAX_ROOM_HEIGHT = 3.5  # m; a map that is no taller than this may be an upright corridor
_MIN_ASPECT_RATIO = 1.5  # of the extent along z to that along the suspected up axis
_MIN_ALIGNMENT = 0.95  # cosine between a surface's normal and the axis that it faces
_LAYER_THICKNESS = 0.25  # m
_MAX_SLAB_THICKNESS = 1.2  # m from a ceiling to the floor above it
_MIN_STOREY_FRACTION = 0.15  # of the ground's horizontal surfaces and of its walls


def check_precision(points: Floats) -> None:
    """Raise InputError if large coordinates of `points` (n, 3) were rounded, as float32 rounds UTM coordinates."""
    steps = [np.diff(np.unique(column)).min(initial=np.inf) for column in points.T]
    for name, step, column in zip("xy", steps, points.T, strict=False):
        magnitude = float(np.abs(column).max())
        # A map on a voxel lattice has the same step along z.
        if magnitude > _MIN_GEOREFERENCED_COORDINATE and max(_MAX_COORDINATE_STEP, 1.5 * steps[2]) < step < np.inf:
            raise InputError(
                f"its {name} coordinates, near {magnitude:,.0f}, are rounded to steps of {step:.2g} m, as in float32. "
                "Export it again as float64, or with an offset subtracted."
            )


def check_units(points: Floats) -> None:
    """Raise InputError if the structures in `points` (n, 3) are too tall to be in metres."""
    low, high = np.quantile(points, [0.01, 0.99], axis=0)
    tile_size = max((high - low)[:2].max() / _TILES_PER_SIDE, 1e-9)
    x, y = ((points[:, :2].clip(low[:2], high[:2]) - low[:2]) // tile_size).astype(int).T
    _, tiles = np.unique(x * (_TILES_PER_SIDE + 1) + y, return_inverse=True)
    z = points[:, 2].clip(low[2], high[2])
    bottoms, tops = np.full(tiles.max() + 1, np.inf), np.full(tiles.max() + 1, -np.inf)
    np.minimum.at(bottoms, tiles, z)
    np.maximum.at(tops, tiles, z)
    if (height := float(np.quantile((tops - bottoms)[tiles], 0.75))) > _MAX_LOCAL_HEIGHT:
        raise InputError(
            f"is not in metres: its structures are {height:,.0f} units high. "
            "Run `probloc grid` with --scale 0.01 for centimetres, or --scale 0.001 for millimetres."
        )


def check_up_axis(points: Floats, normals: Floats) -> None:
    """Raise InputError if x or y is clearly the vertical: the map is flat along it, and most surfaces face it."""
    extents = np.ptp(np.quantile(points, [0.02, 0.98], axis=0), axis=0)
    axis = int(extents[:2].argmin())
    facing_counts = (np.abs(normals) > _MIN_ALIGNMENT).sum(axis=0)
    is_flat = extents[axis] > 1 and extents[2] > max(_MIN_ASPECT_RATIO * extents[axis], _MAX_ROOM_HEIGHT)
    if is_flat and facing_counts[axis] > facing_counts[2]:
        name = "xy"[axis]
        raise InputError(
            f"seems to have {name} up: it spans {extents[axis]:.1f} m along {name} and {extents[2]:.1f} m along z. "
            f"Run `probloc grid` with --up {name} or --up -{name}, or with --up z if z is correct."
        )


def find_upper_floor(heights: Floats, normals: Floats) -> float | None:
    """Return the height of the lowest floor above the ground that has walls standing on it, if there is one.

    `heights` above the ground and `normals` belong to an even sample of the map's planar surfaces.
    """
    is_horizontal = np.abs(normals[:, 2]) > _MIN_ALIGNMENT
    floor_heights = np.sort(heights[is_horizontal])
    wall_heights = np.sort(heights[np.hypot(normals[:, 0], normals[:, 1]) > _MIN_ALIGNMENT])
    levels = np.arange(0, floor_heights.max(initial=0) + _LAYER_THICKNESS, _LAYER_THICKNESS / 2)
    floor_counts = _count_between(floor_heights, levels - _LAYER_THICKNESS / 2, levels + _LAYER_THICKNESS / 2)
    wall_counts = _count_between(wall_heights, levels + WALL_BAND[1] / 2, levels + WALL_BAND[1])
    is_storey = (floor_counts > _MIN_STOREY_FRACTION * floor_counts.max()) & (levels > WALL_BAND[1])
    is_storey &= wall_counts > _MIN_STOREY_FRACTION * wall_counts[0]
    if not is_storey.any():
        return None
    # The first such layer may be the ceiling below. The floor is the top of that slab.
    level = levels[is_storey & (levels < levels[is_storey.argmax()] + _MAX_SLAB_THICKNESS)][-1]
    return float(np.median(floor_heights[np.abs(floor_heights - level) <= _LAYER_THICKNESS / 2]))


def _count_between(sorted_values: Floats, lows: Floats, highs: Floats) -> Ints:
    return np.searchsorted(sorted_values, highs) - np.searchsorted(sorted_values, lows)
