"""Kernels that estimate a cloud's roll and pitch from its vertical surfaces, and correct them.

Within a patch of the xy plane, the points p of a vertical surface do not shift with their height z. With n the patch's
normal, the tilt minimises the sum of w (n . (p - tilt z))^2. The weight w falls with the fourth power of the patch's
thickness, and to zero as the patch becomes isotropic, which rejects bushes, people and shelves.

A floor or a ceiling that nearly agrees with the walls adds a constraint, which helps where few walls are visible.

The tilt has four components: along x and along y, in metres per metre of height, and the rates of those.
"""

from math import sqrt

import numpy as np

from probloc_ros.arrays import Floats
from probloc_ros.jit import kernel

_F = np.float32
_PATCH_SIZE = 0.4  # m
_PATCHES_PER_AXIS = 128
_MIN_THICKNESS = 0.015  # m, of a surface
_MAX_POINTS = 10000
_PRIOR_INFORMATION = tuple(1 / sigma**2 for sigma in (0.05, 0.05, 0.2, 0.2))  # rad and rad/s
_FLOOR_TILT_SIGMA = 0.003  # rad, of a floor or a ceiling
_LAYER_THICKNESSES = (1.5, 0.5, 0.2, 0.06)  # m; successive kernel widths in the search for such a layer
_LAYER_SEARCH_OFFSET = 3.0  # m from the sensor; starting here finds the outermost layer
_MAX_ITERATIONS = 5
_CONVERGENCE_TOLERANCE = 0.003  # rad


@kernel
def correct_tilt(points: Floats, count: int, other_points: Floats, sensor_height: float) -> Floats:
    """Rotate the first `count` points (4, n) until their surfaces are vertical. Return the tilt that they had.

    `other_points` are on no vertical surface, and `sensor_height` separates the floor from the ceiling.
    """
    tilt = np.zeros(4)
    for iteration in range(_MAX_ITERATIONS):
        equations = _build_normal_equations(_accumulate_patch_moments(points, count))
        for side in range(2 if iteration else 0):
            _add_horizontal_layer(other_points, sensor_height, side == 1, equations)
        for k in range(4):
            equations[k, k] += _PRIOR_INFORMATION[k]
            equations[k, 4] -= _PRIOR_INFORMATION[k] * tilt[k]
        for pivot in range(4):  # Gauss-Jordan; the matrix is positive definite.
            for row in range(4):
                factor = equations[row, pivot] / equations[pivot, pivot] if row != pivot else 0.0
                for column in range(5):
                    equations[row, column] -= factor * equations[pivot, column]
        step = np.empty(4)
        for k in range(4):
            step[k] = equations[k, 4] / equations[k, k]
            tilt[k] += step[k]
        _rotate_points(points, count, step)
        _rotate_points(other_points, other_points.shape[1], step)
        if iteration and abs(step[0]) + abs(step[1]) < _CONVERGENCE_TOLERANCE:
            break
    return tilt


@kernel
def _accumulate_patch_moments(points: Floats, count: int) -> Floats:
    """Return, for each occupied patch, its point count and its first and second moments."""
    slots = np.zeros(_PATCHES_PER_AXIS * _PATCHES_PER_AXIS, np.uint16)
    sums = np.empty((_MAX_POINTS + 2, 11))
    patch_count = 0
    for i in range(0, count, (count // _MAX_POINTS + 1) | 1):
        x, y, z = np.float64(points[0, i]), np.float64(points[1, i]), np.float64(points[2, i])
        if not (
            (abs(x) < _PATCH_SIZE * (_PATCHES_PER_AXIS // 2 - 1))
            & (abs(y) < _PATCH_SIZE * (_PATCHES_PER_AXIS // 2 - 1))
        ):
            continue
        patch = np.uint64(
            int(x / _PATCH_SIZE + _PATCHES_PER_AXIS // 2) * _PATCHES_PER_AXIS
            + int(y / _PATCH_SIZE + _PATCHES_PER_AXIS // 2)
        )
        if slots[patch] == 0:
            patch_count += 1
            slots[patch] = patch_count
            for k in range(11):
                sums[patch_count, k] = 0.0
        slot = slots[patch]
        sums[slot, 0] += 1.0
        sums[slot, 1] += x
        sums[slot, 2] += y
        sums[slot, 3] += z
        sums[slot, 4] += points[3, i]
        sums[slot, 5] += x * x
        sums[slot, 6] += x * y
        sums[slot, 7] += y * y
        sums[slot, 8] += x * z
        sums[slot, 9] += y * z
        sums[slot, 10] += z * z
    return sums[1 : patch_count + 1]


@kernel
def _build_normal_equations(sums: Floats) -> Floats:
    """Return the normal equations as an augmented matrix (4, 5)."""
    equations = np.zeros((4, 5))
    for patch in range(len(sums)):
        n = sums[patch, 0]
        if n < 5:
            continue
        x, y, z, time = sums[patch, 1] / n, sums[patch, 2] / n, sums[patch, 3] / n, sums[patch, 4] / n
        xx, xy, yy = sums[patch, 5] / n - x * x, sums[patch, 6] / n - x * y, sums[patch, 7] / n - y * y
        xz, yz, zz = sums[patch, 8] / n - x * z, sums[patch, 9] / n - y * z, sums[patch, 10] / n - z * z
        # One column of rays lies in a plane through the sensor, and so does not constrain the surface's normal.
        if xx * y * y - 2 * xy * x * y + yy * x * x < 4 * _MIN_THICKNESS**2 * (x * x + y * y):
            continue
        xx += _MIN_THICKNESS**2
        yy += _MIN_THICKNESS**2
        normal_variance = (xx + yy) / 2 - sqrt((xx - yy) ** 2 / 4 + xy * xy)
        weight = n * _MIN_THICKNESS**2 / normal_variance / (xx * yy - xy * xy)
        xx -= normal_variance  # This leaves only the normal direction.
        yy -= normal_variance
        for row in range(4):
            a, b = (yy, -xy) if row % 2 == 0 else (-xy, xx)
            scale = weight * (time if row > 1 else 1.0)
            equations[row, 0] += scale * zz * a
            equations[row, 1] += scale * zz * b
            equations[row, 2] += scale * zz * a * time
            equations[row, 3] += scale * zz * b * time
            equations[row, 4] += scale * (a * xz + b * yz)
    return equations


@kernel
def _add_horizontal_layer(points: Floats, sensor_height: float, is_above: bool, equations: Floats) -> None:
    """Add the constraint that the dominant layer of points on one side of the sensor is horizontal."""
    weights = np.empty(points.shape[1])
    layer_height = sensor_height + (_LAYER_SEARCH_OFFSET if is_above else -_LAYER_SEARCH_OFFSET)
    for thickness in _LAYER_THICKNESSES:
        total = 1e-9
        heights = 0.0
        for i in range(len(weights)):
            is_on_side = (points[2, i] > sensor_height) == is_above
            weights[i] = is_on_side / (1 + ((points[2, i] - layer_height) / thickness) ** 2) ** 2
            total += weights[i]
            heights += weights[i] * points[2, i]
        layer_height = heights / total
    sums = np.zeros((5, 6))
    for i in range(len(weights)):
        x, y = np.float64(points[0, i]), np.float64(points[1, i])
        time = np.float64(points[3, i])
        terms = (x, y, x * time, y * time, layer_height - points[2, i], 1.0)
        for row in range(4):
            for column in range(6):
                sums[row, column] += weights[i] * terms[row] * terms[column]
        sums[4, 5] += weights[i] * terms[4]
    for row in range(4):
        for column in range(5):
            sums[row, column] -= sums[row, 5] * sums[column, 5] / total
    variance = _LAYER_THICKNESSES[-1] ** 2 + _FLOOR_TILT_SIGMA**2 * (sums[0, 0] + sums[1, 1]) / 2
    for row in range(4):
        for column in range(5):
            equations[row, column] += sums[row, column] / variance


@kernel
def _rotate_points(points: Floats, count: int, tilt: Floats) -> None:
    """Remove `tilt` by a rotation about the base's origin, to second order."""
    xs, ys, zs, times = points[0], points[1], points[2], points[3]
    x, y, x_rate, y_rate = _F(tilt[0]), _F(tilt[1]), _F(tilt[2]), _F(tilt[3])
    for i in range(count):
        along_x, along_y = x + x_rate * times[i], y + y_rate * times[i]
        rise = along_x * xs[i] + along_y * ys[i]
        middle = zs[i] + _F(0.5) * rise
        xs[i] -= along_x * middle
        ys[i] -= along_y * middle
        zs[i] += rise
