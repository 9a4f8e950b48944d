"""The likelihood field's inner loops.

Relative to an outlier, a beam that ends at distance d from a surface has the likelihood

    1 + peak / (1 + (d / width)^2)^3:

a Student-t inlier with five degrees of freedom (width^2 = 5 sigma^2) plus a uniform outlier. It needs no exponential,
and the product over many beams needs one logarithm.
"""

from math import log

import numpy as np
from numpy import float32 as f32

from probloc_ros.arrays import Floats
from probloc_ros.geometry.se2 import between, compute_cos_sin
from probloc_ros.geometry.symmetric import Vector
from probloc_ros.jit import kernel
from probloc_ros.maps.surface import Lines, get_wall_depth, unpack_line

_MIN_BACK_FACE_SINE = 0.2  # of the angle at which a beam hits a face from behind
_BLOCK_SIZE = 256  # poses whose working arrays stay in the first-level cache
_FLOAT32_RUN, _FLOAT64_RUN = 8, 64  # beams whose product cannot overflow that type, for a peak of up to 10^4


@kernel
def transform_to_grid(frame: Floats, pose: Vector) -> tuple[f32, f32, f32, f32]:
    """Return `pose` in a field's cells: column, row, and the heading's cosine and sine in cells per meter."""
    x, y, yaw = between((frame[0], frame[1], frame[2]), pose)
    c, s = compute_cos_sin(yaw)
    return f32(x * frame[3]), f32(y * frame[3]), f32(c * frame[3]), f32(s * frame[3])


@kernel
def locate_cell(u: f32, v: f32, rows: int, columns: int) -> tuple[np.uint32, f32, f32]:
    """Return the flat index of the cell that contains a point, clamped to the field, and the offset from its center."""
    u, v = (u if u > f32(0) else f32(0)), (v if v > f32(0) else f32(0))
    u, v = (u if u < f32(columns - 1) else f32(columns - 1)), (v if v < f32(rows - 1) else f32(rows - 1))
    column, row = np.int32(u), np.int32(v)
    return np.uint32(row * np.int32(columns) + column), u - f32(column) - f32(0.5), v - f32(row) - f32(0.5)


@kernel
def compute_cauchy_weight(distance: f32, inverse_width: f32) -> f32:
    """Return 1 / (1 + (distance / width)^2)."""
    z = distance * inverse_width
    return f32(1) / (f32(1) + z * z)


@kernel
def compute_inlier_probability(t: f32, peak: f32) -> f32:
    """Return the posterior probability that a beam with the Cauchy weight `t` is an inlier."""
    hit = peak * t * t * t
    return hit / (f32(1) + hit)


@kernel
def compute_log_likelihoods(
    lines: Lines, frame: Floats, points: Floats, model: Vector, poses: Floats, out: Floats, first: int, last: int
) -> None:
    """Fill `out[first:last]` for those `poses`. `model` is the width in m, the peak and the tempering exponent."""
    rows, columns = lines.shape
    flat = lines.ravel()
    inverse_width = f32(1 / (model[0] * frame[3]))
    peak = f32(model[1])
    work = np.empty((7, _BLOCK_SIZE), f32)
    cells = np.empty(_BLOCK_SIZE, np.uint32)
    product = np.empty(_BLOCK_SIZE)
    u, v, c, s, du, dv, partial = work[0], work[1], work[2], work[3], work[4], work[5], work[6]
    cell_lines = np.empty(_BLOCK_SIZE, np.int32)
    beam_count = points.shape[1]
    for start in range(first, last, _BLOCK_SIZE):
        count = min(_BLOCK_SIZE, last - start)
        total = out[start:]
        xs, ys, yaws = poses[0, start:], poses[1, start:], poses[2, start:]
        for i in range(count):
            u[i], v[i], c[i], s[i] = transform_to_grid(frame, (xs[i], ys[i], yaws[i]))
        for i in range(count):
            partial[i], product[i], total[i] = 1.0, 1.0, 0.0
        for beam in range(beam_count):
            x, y = points[0, beam], points[1, beam]
            for i in range(count):
                cells[i], du[i], dv[i] = locate_cell(
                    u[i] + c[i] * x - s[i] * y, v[i] + s[i] * x + c[i] * y, rows, columns
                )
            for i in range(count):
                cell_lines[i] = flat[cells[i]]
            for i in range(count):  # all in float32, which has twice the lanes
                nx, ny, distance = unpack_line(cell_lines[i])
                t = compute_cauchy_weight(distance + nx * du[i] + ny * dv[i], inverse_width)
                partial[i] *= f32(1) + peak * t * t * t
            if (beam_count - 1 - beam) % _FLOAT32_RUN == 0:
                for i in range(count):
                    product[i], partial[i] = product[i] * partial[i], 1.0
            if (beam_count - 1 - beam) % _FLOAT64_RUN == 0:
                for i in range(count):
                    total[i], product[i] = total[i] + model[2] * log(product[i]), 1.0


@kernel
def allocate_residuals(points: Floats) -> tuple[Lines, Floats]:
    """Return the two arrays that `compute_residuals` fills. They can be reused for any number of poses."""
    return np.empty(points.shape[1], np.int32), np.empty((3, points.shape[1]), f32)


@kernel
def compute_residuals(lines: Lines, frame: Floats, points: Floats, pose: Vector, cells: Lines, out: Floats) -> None:
    """Fill the rows of `out` with each beam's signed distance in cells, and its surface's normal.

    A beam that reaches a wall's far face is measured from the near face.
    """
    rows, columns = lines.shape
    flat = lines.ravel()
    u, v, c, s = transform_to_grid(frame, pose)
    min_incidence = f32((_MIN_BACK_FACE_SINE * frame[3]) ** 2)
    x, y, distances, normals_x, normals_y = points[0], points[1], out[0], out[1], out[2]
    for i in range(len(x)):
        cells[i], normals_x[i], normals_y[i] = locate_cell(
            u + c * x[i] - s * y[i], v + s * x[i] + c * y[i], rows, columns
        )
    for i in range(len(x)):
        cells[i] = flat[np.uint32(cells[i])]
    for i in range(len(x)):
        nx, ny, distance = unpack_line(cells[i])
        incidence = nx * (c * x[i] - s * y[i]) + ny * (s * x[i] + c * y[i])
        is_behind = incidence * abs(incidence) > min_incidence * (x[i] * x[i] + y[i] * y[i])
        distances[i] = (
            distance + nx * normals_x[i] + ny * normals_y[i] + (get_wall_depth(cells[i]) if is_behind else f32(0))
        )
        normals_x[i], normals_y[i] = nx, ny
