"""Finds additions to a map that would close a passage, such as a door that was shut during the recording."""

from math import ceil, pi

import numpy as np
from scipy import ndimage

from probloc_ros.arrays import Bools, Floats
from probloc_ros.maps.changes import Changes
from probloc_ros.maps.connected_components import find_components
from probloc_ros.maps.grid import FREE, WALL_THRESHOLD

_ROBOT_RADII = (0.1, 0.2, 0.3)  # m; a passage must stay open for each that fitted through it before
_MAX_DETOUR = 2.5  # m around an addition within which another route counts as the same passage
_MIN_REGION_AREA = 0.25  # square metres


def find_blocking_cells(changes: Changes) -> Bools:
    """Return the mask of the added cells that separate free space which is connected in the old map."""
    cells, resolution = changes.window.cells, changes.window.resolution
    walls = (cells >= WALL_THRESHOLD) & ~changes.removed
    free = ((cells >= FREE) | changes.freed) & ~walls
    blocking = np.zeros_like(walls)
    margin = ceil(_MAX_DETOUR / resolution)
    # No robot fits between two cells that are closer than this, so they are tested together.
    for rows, columns in find_components(changes.added, 2 * max(_ROBOT_RADII) / resolution):
        top, left = max(rows.min() - margin, 0), max(columns.min() - margin, 0)
        window = np.s_[top : rows.max() + margin + 1, left : columns.max() + margin + 1]
        addition = np.zeros_like(walls[window])
        addition[rows - top, columns - left] = True
        old_clearance = np.where(free[window], _compute_clearance(walls[window], resolution), 0.0)
        new_clearance = np.minimum(old_clearance, _compute_clearance(addition, resolution))
        splits = (_is_split(old_clearance > radius, new_clearance > radius, resolution) for radius in _ROBOT_RADII)
        blocking[rows, columns] = any(splits)
    return blocking


def _compute_clearance(obstacles: Bools, resolution: float) -> Floats:
    """Return each cell's distance in metres to the nearest obstacle."""
    if not obstacles.any():
        return np.full(obstacles.shape, np.inf)
    return np.asarray(ndimage.distance_transform_edt(~obstacles, resolution))


def _is_split(old_space: Bools, new_space: Bools, resolution: float) -> bool:
    """Return whether a region of `old_space` falls into several regions of `new_space`.

    The interior of a new object does not count. An outline of length L encloses at most L^2 / pi, which is a quarter
    circle in a corner, whereas the room behind a door is larger than that.
    """
    connectivity = np.ones((3, 3), bool)
    old_labels, _ = ndimage.label(old_space, connectivity)
    new_labels, region_count = ndimage.label(new_space, connectivity)
    outline = ndimage.binary_dilation(old_space & ~new_space, connectivity)
    areas = np.bincount(new_labels.ravel()) * resolution**2
    outline_lengths = np.bincount(new_labels[outline], minlength=region_count + 1) * resolution
    is_open_space = areas > outline_lengths**2 / pi
    is_open_space[np.concatenate([new_labels[[0, -1]].ravel(), new_labels[:, [0, -1]].ravel()])] = True
    is_open_space &= areas > _MIN_REGION_AREA
    parent_labels = np.zeros(region_count + 1, int)
    parent_labels[new_labels] = old_labels
    return bool(np.bincount(parent_labels[1:][is_open_space[1:]]).max(initial=0) > 1)
