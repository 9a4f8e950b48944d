"""Symmetric 3 x 3 matrices over (x, y, yaw), stored as upper-triangle tuples that kernels keep in registers."""

from math import atan2, cos, sin, sqrt

import numpy as np

from probloc_ros.arrays import Floats
from probloc_ros.jit import kernel

Vector = tuple[float, float, float]
Symmetric = tuple[float, float, float, float, float, float]  # xx, xy, xa, yy, ya, aa


def as_matrix(m: Symmetric) -> Floats:
    """Return `m` as a (3, 3) array."""
    xx, xy, xa, yy, ya, aa = m
    return np.array((xx, xy, xa, xy, yy, ya, xa, ya, aa)).reshape(3, 3)


def from_matrix(matrix: Floats) -> Symmetric:
    """Return the upper triangle of `matrix` (3, 3)."""
    (xx, xy, xa), (_, yy, ya), (_, _, aa) = matrix.tolist()
    return xx, xy, xa, yy, ya, aa


@kernel
def get_matrix(table: Floats, row: int, index: int) -> Symmetric:
    """Return the matrix stored in the six rows from `row` of column `index` of `table`."""
    t, i = table, index
    return t[row, i], t[row + 1, i], t[row + 2, i], t[row + 3, i], t[row + 4, i], t[row + 5, i]


@kernel
def rotate_diagonal(along: float, across: float, turn: float, heading: float) -> Symmetric:
    """Return diag(`along`, `across`, `turn`) rotated by `heading`."""
    c, s = cos(heading), sin(heading)
    return c * c * along + s * s * across, c * s * (along - across), 0.0, s * s * along + c * c * across, 0.0, turn


@kernel
def rotate_matrix(m: Symmetric, heading: float) -> Symmetric:
    """Return R m R', where R is the rotation by `heading`."""
    xx, xy, xa, yy, ya, aa = m
    c, s = cos(heading), sin(heading)
    mixed = 2 * c * s * xy
    return (
        c * c * xx - mixed + s * s * yy,
        c * s * (xx - yy) + (c * c - s * s) * xy,
        c * xa - s * ya,
        s * s * xx + mixed + c * c * yy,
        s * xa + c * ya,
        aa,
    )


@kernel
def compute_outer_product(v: Vector, factor: float) -> Symmetric:
    """Return factor v v'."""
    x, y, a = v
    return factor * x * x, factor * x * y, factor * x * a, factor * y * y, factor * y * a, factor * a * a


@kernel
def scale_matrix(m: Symmetric, factor: float) -> Symmetric:
    """Return factor m."""
    return factor * m[0], factor * m[1], factor * m[2], factor * m[3], factor * m[4], factor * m[5]


@kernel
def dot(v: Vector, w: Vector) -> float:
    """Return v' w."""
    return v[0] * w[0] + v[1] * w[1] + v[2] * w[2]


@kernel
def add_scaled(v: Vector, w: Vector, factor: float) -> Vector:
    """Return v + factor w."""
    return v[0] + factor * w[0], v[1] + factor * w[1], v[2] + factor * w[2]


@kernel
def add_matrices(m: Symmetric, n: Symmetric) -> Symmetric:
    """Return m + n."""
    return m[0] + n[0], m[1] + n[1], m[2] + n[2], m[3] + n[3], m[4] + n[4], m[5] + n[5]


@kernel
def multiply_vector(m: Symmetric, v: Vector) -> Vector:
    """Return m v."""
    x, y, a = v
    return m[0] * x + m[1] * y + m[2] * a, m[1] * x + m[3] * y + m[4] * a, m[2] * x + m[4] * y + m[5] * a


@kernel
def compute_quadratic_form(m: Symmetric, v: Vector) -> float:
    """Return v' m v."""
    return dot(v, multiply_vector(m, v))


@kernel
def invert_matrix(m: Symmetric) -> tuple[Symmetric, float]:
    """Return the inverse and the determinant of `m`."""
    xx, xy, xa, yy, ya, aa = m
    p, q, r = yy * aa - ya * ya, xa * ya - xy * aa, xy * ya - xa * yy
    det = xx * p + xy * q + xa * r
    k = 1 / det
    return (p * k, q * k, r * k, (xx * aa - xa * xa) * k, (xy * xa - xx * ya) * k, (xx * yy - xy * xy) * k), det


@kernel
def compute_cholesky(m: Symmetric) -> Symmetric:
    """Return the lower-triangular L with m = L L', in column-major order."""
    xx = sqrt(m[0])
    yx, ax = m[1] / xx, m[2] / xx
    yy = sqrt(m[3] - yx * yx)
    ay = (m[4] - yx * ax) / yy
    return xx, yx, ax, yy, ay, sqrt(m[5] - ax * ax - ay * ay)


@kernel
def compute_position_variance(m: Symmetric) -> float:
    """Return the sum of the x and y variances."""
    return m[0] + m[3]


@kernel
def compute_major_axis(m: Symmetric) -> Vector:
    """Return the unit direction in the plane along which the position's variance is largest."""
    angle = 0.5 * atan2(2 * m[1], m[0] - m[3])
    return cos(angle), sin(angle), 0.0
