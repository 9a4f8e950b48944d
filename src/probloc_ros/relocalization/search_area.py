"""Limits on where the robot may start: a mask that restricts the search, and docks that its prior favors."""

from collections.abc import Sequence
from math import dist, log

import numpy as np

from probloc_ros.errors import InputError
from probloc_ros.geometry.pose import Pose, wrap
from probloc_ros.maps.coarse import CoarseMap
from probloc_ros.maps.grid import OCCUPIED, OccupancyGrid, get_cell_values
from probloc_ros.models.measurement import PoseMeasurement
from probloc_ros.relocalization.pose_factors import PoseFactor

# Confirmation needs odds of 49 to 1. A dock's stay well below that, or a robot at a look-alike of it would be confirmed
# at the dock.
_DOCK_ODDS = 9.0  # against each other pose that fits the scans equally well
_DOCK_SIGMAS = np.array([0.15, 0.15, 0.1])  # m, m and rad
_DUPLICATE_SIGMAS = 3.0  # docks that are closer are one, so that their odds do not multiply


def load_search_mask(path: str) -> OccupancyGrid:
    """Return the grid of the setting `search_mask_file`."""
    from probloc_ros.io.maps import load_map  # Slow to import.

    try:
        mask = load_map(path)
    except InputError as error:
        raise InputError(f"search_mask_file: {error}") from None
    if not isinstance(mask, OccupancyGrid):
        raise InputError(f'search_mask_file: "{path}" is not an image. Give a map_server YAML file.')
    return mask


def apply_search_mask(coarse: CoarseMap, path: str) -> CoarseMap:
    """Return `coarse` without the cells that are occupied in the mask file `path`, which may be empty for none."""
    if not path:
        return coarse
    mask, cells = load_search_mask(path), np.flatnonzero(coarse.free_mask)
    is_excluded = get_cell_values(mask, mask.to_cells(coarse.get_cell_centers(cells))) >= OCCUPIED
    if is_excluded.all():
        raise InputError(f'search_mask_file: "{path}" excludes all free space. Paint only the excluded areas black.')
    return coarse.exclude_cells(cells[is_excluded])


def build_dock_factors(dock_poses: Sequence[float]) -> list[PoseFactor]:
    """Return the prior of a start without a pose, relative to a uniform one. `dock_poses` is x, y, yaw, x, y, ..."""
    docks: list[Pose] = []
    max_distance, _, max_angle = _DUPLICATE_SIGMAS * _DOCK_SIGMAS
    for pose in map(Pose._make, np.reshape(dock_poses, (-1, 3)).tolist()):
        if not any(
            dist(pose[:2], dock[:2]) < max_distance and abs(wrap(pose.yaw - dock.yaw)) < max_angle for dock in docks
        ):
            docks.append(pose)
    covariance, precision = np.diag(_DOCK_SIGMAS**2), np.diag(_DOCK_SIGMAS**-2)
    return [
        PoseFactor(PoseMeasurement(0.0, dock, covariance), (0.0, 0.0, 0.0), precision, log(_DOCK_ODDS - 1))
        for dock in docks
    ]
