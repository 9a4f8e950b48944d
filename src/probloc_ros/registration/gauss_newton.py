"""Gauss-Newton on the likelihood field, with iteratively reweighted least squares and graduated non-convexity."""

from math import log, sqrt

import numpy as np
from numpy import float32 as f32
from numpy import float64

from probloc_ros.arrays import Floats
from probloc_ros.geometry.se2 import compose, compute_cos_sin, get_pose, subtract_poses, wrap_angle
from probloc_ros.geometry.symmetric import (
    Symmetric,
    Vector,
    add_matrices,
    add_scaled,
    compute_outer_product,
    compute_quadratic_form,
    dot,
    get_matrix,
    invert_matrix,
    multiply_vector,
    rotate_matrix,
    scale_matrix,
)
from probloc_ros.jit import kernel
from probloc_ros.maps.surface import Lines
from probloc_ros.models.sensor import (
    COVARIANCE,
    FIT_ROWS,
    GRADIENT,
    INFORMATION,
    LOG_LIKELIHOOD,
    MODE,
    SEARCH_RADIUS,
    START,
)
from probloc_ros.registration.field_scoring import compute_cauchy_weight, compute_inlier_probability, compute_residuals

Workspace = tuple[Lines, Floats]
_MAX_ITERATION_COUNT = 12
_MAX_LOSS_WIDTH = 0.5  # m
_WIDTH_DECAY = 0.5  # of the loss width, per iteration
_CONVERGENCE_THRESHOLD = 0.5  # squared step length in posterior standard deviations
_DEGENERACY_THRESHOLD = 0.04  # mean squared sine between surfaces and a motion; below it, map roughness dominates
_MIN_FEATURE_SINE = 0.4  # between a surface and the degenerate direction
_CHANCE_SIGMAS = 3.0  # standard deviations that the correlation between two sets of noisy normals reaches
_MAX_TANGENT_SINE = f32(0.7)  # between the scan's tangent and the surface that it is matched to
_MIN_CHORD_LENGTH = 0.1  # m of scan that define a tangent
_TANGENT_REACH = 5  # beams to either side that give the chord if the adjacent ones are too near
_MAX_SAGITTA = 0.15, 0.04  # fraction of the chord, and m, within which the scan is straight
CURVATURE_FACTOR = 0.7  # reweighted least squares overstates the curvature of a robust loss


@kernel
def fit_priors(lines: Lines, frame: Floats, points: Floats, model: Vector, priors: Floats) -> Floats:
    """Return the posterior's mode under each prior, and the likelihood's expansion there (see `models.sensor`)."""
    fits = np.empty((FIT_ROWS, priors.shape[1]))
    work = allocate_workspace(points)
    for k in range(priors.shape[1]):
        precision, _ = invert_matrix(get_matrix(priors, COVARIANCE, k))
        start = priors[START, k], priors[START + 1, k], priors[START + 2, k]
        mode, gradient, information, _, _ = run_gauss_newton(
            lines, frame, points, model, get_pose(priors, k), precision, start, priors[SEARCH_RADIUS, k], work
        )
        for i in range(3):
            fits[MODE + i, k], fits[GRADIENT + i, k] = mode[i], gradient[i]
        for i in range(6):
            fits[INFORMATION + i, k] = CURVATURE_FACTOR * information[i]
        fits[LOG_LIKELIHOOD, k] = sum_log_likelihood(work[1][0], frame[3], model)
    return fits


@kernel
def allocate_workspace(points: Floats) -> Workspace:
    """Return `allocate_residuals` with two more rows: the scan's tangent at each beam, or zero where it is curved."""
    count = points.shape[1]
    rows = np.zeros((5, count), f32)
    padded = np.empty((2, count + 2 * _TANGENT_REACH), f32)  # With the ends repeated, the loop below vectorizes.
    for row in range(2 if count else 0):
        for i in range(_TANGENT_REACH):
            padded[row, i], padded[row, count + _TANGENT_REACH + i] = points[row, 0], points[row, count - 1]
        for i in range(count):
            padded[row, _TANGENT_REACH + i] = points[row, i]
    xs, ys = padded[0], padded[1]
    for i in range(1, count - 1):
        k = i + _TANGENT_REACH
        near = xs[k - 1], ys[k - 1], xs[k + 1], ys[k + 1]
        far = xs[i], ys[i], xs[k + _TANGENT_REACH], ys[k + _TANGENT_REACH]
        x, y = near[2] - near[0], near[3] - near[1]
        start_x, start_y, end_x, end_y = far if x * x + y * y < f32(_MIN_CHORD_LENGTH**2) else near
        x, y = end_x - start_x, end_y - start_y
        length = np.sqrt(x * x + y * y)
        sagitta = abs(x * (ys[k] - start_y) - y * (xs[k] - start_x))
        is_straight = (sagitta < length * length * f32(_MAX_SAGITTA[0])) & (sagitta < length * f32(_MAX_SAGITTA[1]))
        scale = f32(1) / length if is_straight & (length > f32(_MIN_CHORD_LENGTH)) else f32(0)
        rows[3, i], rows[4, i] = scale * x, scale * y
    return np.empty(count, np.int32), rows


@kernel
def run_gauss_newton(
    lines: Lines,
    frame: Floats,
    points: Floats,
    model: Vector,
    mean: Vector,
    precision: Symmetric,
    pose: Vector,
    radius: float,
    work: Workspace,
) -> tuple[Vector, Vector, Symmetric, Vector, Vector]:
    """Iterate from `pose` to a mode. Return it, followed by the results of `_linearize` there.

    The loss starts `radius` m wide and narrows to the model's. `work` is left with the residuals at the mode.
    """
    cells, residuals = work
    width = min(radius, _MAX_LOSS_WIDTH)
    for step in range(_MAX_ITERATION_COUNT):
        width = max(width, model[0])
        compute_residuals(lines, frame, points, pose, cells, residuals)
        gradient, information, axis, features = _linearize(
            frame, points, residuals, pose[2], (width, model[1] * model[0] / width, model[2])
        )
        total_gradient = add_scaled(gradient, multiply_vector(precision, subtract_poses(mean, pose)), 1.0)
        covariance, _ = invert_matrix(add_matrices(information, precision))
        if step == _MAX_ITERATION_COUNT - 1 or (
            width == model[0] and compute_quadratic_form(covariance, total_gradient) < _CONVERGENCE_THRESHOLD
        ):
            break
        x, y, yaw = add_scaled(pose, multiply_vector(covariance, total_gradient), 1.0)
        pose = x, y, wrap_angle(yaw)
        width *= _WIDTH_DECAY
    return pose, gradient, information, axis, features


@kernel
def _linearize(
    frame: Floats, points: Floats, residuals: Floats, yaw: float, model: Vector
) -> tuple[Vector, Symmetric, Vector, Vector]:
    """Return the log likelihood's gradient and its reweighted least-squares information, in the map frame.

    If one direction is degenerate, also return the `axis` of the coordinate z = axis . pose along it, and the gradient,
    the information and the number of constraining beams in z. Otherwise the axis is zero.
    """
    inverse_width = f32(1 / (model[0] * frame[3]))
    peak = f32(model[1])
    zero = f32(0)
    heading = compute_cos_sin(yaw - frame[2])
    c, s = f32(heading[0]), f32(heading[1])
    gx = gy = ga = xx = xy = xa = yy = ya = aa = total = sum_x = sum_y = squares = zero
    for i in range(points.shape[1]):
        weight = _compute_irls_weight(residuals[0, i], inverse_width, peak)
        x, y = c * points[0, i] - s * points[1, i], s * points[0, i] + c * points[1, i]
        weight *= _is_visible(residuals, i, (c, s))
        nx, ny, d = residuals[1, i], residuals[2, i], residuals[0, i]
        lever = ny * x - nx * y
        wx, wy, wa = weight * nx, weight * ny, weight * lever
        gx, gy, ga = gx + wx * d, gy + wy * d, ga + wa * d
        xx, xy, xa = xx + wx * nx, xy + wx * ny, xa + wx * lever
        yy, ya, aa = yy + wy * ny, ya + wy * lever, aa + wa * lever
        total = total + weight
        squares = squares + weight * (x * x + y * y)
        sum_x, sum_y = sum_x + weight * x, sum_y + weight * y
    gradient: Vector = float64(gx), float64(gy), float64(ga)
    information: Symmetric = float64(xx), float64(xy), float64(xa), float64(yy), float64(ya), float64(aa)
    total_weight = float64(total) + 1e-6
    metric = total_weight, 0.0, -float64(sum_y), total_weight, float64(sum_x), float64(squares) + 0.01 * total_weight
    # This term exceeds the float32 rounding error in an unconstrained direction.
    information = add_matrices(information, scale_matrix(metric, 1e-5))
    direction = _find_degenerate_direction(information, metric)
    axis = (0.0, 0.0, 0.0)
    slope = curvature = 0.0
    if compute_quadratic_form(information, direction) < _DEGENERACY_THRESHOLD:
        axis = multiply_vector(metric, direction)
        slope, curvature = _sum_features(points, residuals, (c, s), direction, inverse_width, peak)
        gradient = add_scaled(gradient, axis, slope - dot(gradient, direction))
        information = add_matrices(
            marginalize_direction(information, direction), compute_outer_product(axis, curvature)
        )
    k = 6 * model[2] / model[0] ** 2
    g = -k / frame[3]
    tilt = (0.0, 0.0, frame[2])
    east, north, _ = compose(tilt, gradient)
    ax, ay, _ = compose(tilt, axis)
    return (
        (g * east, g * north, g * gradient[2]),
        scale_matrix(rotate_matrix(information, frame[2]), k),
        (ax, ay, axis[2]),
        (g * slope, k * curvature, curvature * total_weight),
    )


@kernel
def marginalize_direction(information: Symmetric, direction: Vector) -> Symmetric:
    """Return `information` with a thousandth left along `direction`.

    This Schur complement stays positive definite even if `direction` is not an eigenvector.
    """
    column = multiply_vector(information, direction)
    return add_matrices(information, compute_outer_product(column, -(1 - 1e-3) / dot(column, direction)))


@kernel
def _compute_irls_weight(distance: f32, inverse_width: f32, peak: f32) -> f32:
    t = compute_cauchy_weight(distance, inverse_width)
    return t * compute_inlier_probability(t, peak)


@kernel
def _is_visible(residuals: Floats, i: int, heading: tuple[f32, f32]) -> bool:
    """Return whether beam `i` can have hit its nearest face.

    A beam on a wall may be nearest to the wall's end or to a face around a corner, which would bias the pose. The
    scan's tangent is nearly perpendicular to such a face.
    """
    c, s = heading
    nx, ny = c * residuals[1, i] + s * residuals[2, i], c * residuals[2, i] - s * residuals[1, i]
    return bool(abs(nx * residuals[3, i] + ny * residuals[4, i]) < _MAX_TANGENT_SINE)


@kernel
def _find_degenerate_direction(information: Symmetric, metric: Symmetric) -> Vector:
    """Return the motion that minimizes the endpoints' normal displacement relative to their total displacement.

    It may be a rotation about any point, as along a curved wall. Inverse iteration finds it, with unit `metric` norm.
    """
    inverse, _ = invert_matrix(information)
    direction = (
        (inverse[0], inverse[1], inverse[2]) if inverse[0] > inverse[3] else (inverse[1], inverse[3], inverse[4])
    )
    for _ in range(4):
        direction = multiply_vector(inverse, multiply_vector(metric, direction))
        direction = add_scaled((0.0, 0.0, 0.0), direction, 1 / sqrt(compute_quadratic_form(metric, direction)))
    return direction


@kernel
def _sum_features(
    points: Floats, residuals: Floats, heading: tuple[f32, f32], direction: Vector, inverse_width: f32, peak: f32
) -> tuple[float, float]:
    """Return the gradient and information along `direction`.

    Beams on surfaces that face it count in full. The others seem to constrain it because a mapped wall is never exactly
    straight, or because a real one bends. The scan's own tangents show only the bends, so they serve as instrumental
    variables, and count as far as their correlation with the map's normals exceeds chance.
    """
    c, s = heading
    u = f32(direction[0])
    v = f32(direction[1])
    turn = f32(direction[2])
    slope = curvature = weak_slope = product = f32(0)
    scan_squares = product_squares = f32(1e-12)  # The squares of an outlier's terms underflow.
    for i in range(points.shape[1]):
        dx = u - turn * (s * points[0, i] + c * points[1, i])
        dy = v + turn * (c * points[0, i] - s * points[1, i])
        across = residuals[1, i] * dx + residuals[2, i] * dy
        is_facing = across * across > f32(_MIN_FEATURE_SINE**2) * (dx * dx + dy * dy)
        weight = _compute_irls_weight(residuals[0, i], inverse_width, peak) * _is_visible(residuals, i, heading)
        facing_weight = weight if is_facing else f32(0)
        slope += facing_weight * across * residuals[0, i]
        curvature += facing_weight * across * across
        tx, ty = c * residuals[3, i] - s * residuals[4, i], s * residuals[3, i] + c * residuals[4, i]
        scan_across = (tx * dy - ty * dx) * (tx * residuals[2, i] - ty * residuals[1, i])
        instrument = (weight - facing_weight) * scan_across
        weak_slope += instrument * residuals[0, i]
        product += instrument * across
        scan_squares += instrument * scan_across
        product_squares += (instrument * across) ** 2
    excess = float64(product) ** 2 - _CHANCE_SIGMAS**2 * product_squares
    if product <= 0 or excess <= 0:
        return float64(slope), float64(curvature)
    information = excess / scan_squares
    return slope + information * weak_slope / product, curvature + information


@kernel
def sum_log_likelihood(distances: Floats, cells_per_metre: float, model: Vector) -> float:
    """Return the tempered log likelihood of beams that end `distances` cells from their surfaces."""
    inverse_width = f32(1 / (model[0] * cells_per_metre))
    peak = f32(model[1])
    total = 0.0
    for start in range(0, len(distances), 64):
        product = np.float64(1)
        part = distances[start : start + 64]
        for i in range(len(part)):
            t = compute_cauchy_weight(part[i], inverse_width)
            product *= f32(1) + peak * t * t * t
        total += log(product)
    return model[2] * total
