"""Finds the direction in which a scan constrains the position least, and how weakly.

The direction is the weaker eigenvector of the point-to-line information matrix with the heading marginalized out.
Its eigenvalue is not used: noisy normals on a SLAM map add information along a bare corridor. Instead the scan is
displaced in that direction, and the rays that then leave their surface are counted.
"""

from math import atan2, cos, pi, sin
from typing import NamedTuple

import numpy as np

from probloc_ros.arrays import Floats, Ints
from probloc_ros.jit import kernel
from probloc_ros.map_check.routes import ROUTE_COUNT, Routes
from probloc_ros.map_check.scans import ScanTable, build_normal_equations, count_outliers, gather_endpoints

MIN_SUPPORT = 0.01  # A direction with less support is unconstrained.
_DISPLACEMENT = 0.4  # m


class Constraints(NamedTuple):
    """For each cell, at the worst of its routes' headings. Support is the fraction of rays that detect the shift."""

    directions: Floats  # rad, of the weakest direction, in the frame of the distance field
    support: Floats
    cross_support: Floats  # at right angles to that direction


def measure_constraints(table: ScanTable, routes: Routes) -> Constraints:
    """Measure the position constraint at the start of each route."""
    results = _measure_scans(table, routes.samples[:, 0].copy(), routes.headings).reshape(-1, ROUTE_COUNT, 3)
    return Constraints(*results[np.arange(len(results)), results[..., 1].argmin(axis=1)].T)


@kernel
def _measure_scans(table: ScanTable, samples: Ints, headings: Floats) -> Floats:
    results = np.empty((len(samples), 3))
    endpoints = np.empty((table.view_ray_count, 2))
    for i in range(len(samples)):
        x, y = table.positions[samples[i], 0], table.positions[samples[i], 1]
        count = gather_endpoints(table, samples[i], headings[i], 1, endpoints)
        xx, xy, xt, yy, yt, tt = build_normal_equations(table, endpoints, count, x, y, 0.0)[0]
        # The rotation that best compensates a unit shift along x and y, as along the wall of a round room
        tt += 0.01 * count + 1e-9
        yaw_per_x, yaw_per_y = -xt / tt, -yt / tt
        xx, xy, yy = xx + xt * yaw_per_x, xy + xt * yaw_per_y, yy + yt * yaw_per_y
        results[i, 0] = atan2(2 * xy, xx - yy) / 2 + pi / 2
        results[i, 1:] = 1.0
        for quadrant in range(4):
            dx = _DISPLACEMENT * cos(results[i, 0] + quadrant * pi / 2)
            dy = _DISPLACEMENT * sin(results[i, 0] + quadrant * pi / 2)
            outlier_count = count_outliers(table, endpoints, count, x + dx, y + dy, dx * yaw_per_x + dy * yaw_per_y)
            results[i, 1 + quadrant % 2] = min(results[i, 1 + quadrant % 2], outlier_count / table.view_ray_count)
    return results
