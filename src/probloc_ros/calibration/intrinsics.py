"""Measures the errors that distort one scan, by fitting them together with its pose (reweighted Gauss-Newton)."""

from math import hypot, sqrt

import numpy as np

from probloc_ros.arrays import Bools, Floats, Ints
from probloc_ros.calibration.correction import (
    VELOCITY_HALF_WINDOW,
    compute_knots,
    compute_mid_time,
    compute_mount_rotation,
    scale_step,
)
from probloc_ros.calibration.error_filter import (
    APPLIED,
    INTRINSIC_COUNT,
    IS_ESTIMATED,
    MEAN,
    MIN_MAGNITUDE,
    OFFSET,
    PRIOR_SIGMA,
    SCALE,
    SWEEP,
    TIME,
    VARIANCE,
    YAW,
)
from probloc_ros.calibration.gaussian import solve_posterior
from probloc_ros.calibration.odometry_buffer import compute_velocity, interpolate_odometry
from probloc_ros.geometry.se2 import between, compose, compute_cos_sin
from probloc_ros.geometry.symmetric import Vector
from probloc_ros.jit import kernel
from probloc_ros.maps.surface import OPEN, SURFACE, Kinds, Lines
from probloc_ros.models.beams import DURATION, deskew_points, select_ray_indices
from probloc_ros.registration.field_scoring import (
    allocate_residuals,
    compute_cauchy_weight,
    compute_residuals,
    locate_cell,
    transform_to_grid,
)

# Rows of a fit. Each has three columns: x, y and yaw for the pose, and sweep, offset and scale for the errors.
FIT_POSE, FIT_COVARIANCE, FIT_ERRORS, FIT_VARIANCES = 0, 1, 4, 5

_POSE, _SIZE = INTRINSIC_COUNT, INTRINSIC_COUNT + 3  # The unknowns are the errors, then the pose.
_BEAM_COUNT = 96
_POSE_PRIOR_SIGMA = 0.2  # m and rad; constrains only the directions that the scan does not
_MAX_ITERATIONS = 12
_CONVERGED_DISTANCE = 0.5  # squared Mahalanobis length of the last step
_WIDTH_DECAY = 0.6  # per iteration, of a robust kernel that starts wider than the sensor model's
# A one-sided view cannot distinguish longer ranges from a translation. A half circle has a mean resultant of 0.64.
_MAX_RESULTANT = 0.7
_PROBE_DISTANCES = 1.3, 2.1, 3.0  # cells in front of a surface that must be free for its face to be visible
_MAX_OCCLUDED_FRACTION = 0.25  # of the inliers; a ragged map makes up to this many look occluded
_TURN_RATE_SIGMA = 0.08  # rad/s, of the odometry's turn rate during one sweep
_TYPICAL_RANGE = 3.0  # m


@kernel
def fit_scan(
    lines: Lines,
    kinds: Kinds,
    frame: Floats,
    model: Vector,
    ranges: Floats,
    overhead: Bools,
    header: Floats,
    odometry: Vector,
    tracked_pose: Vector,
    initial_width: float,
    buffer: Floats,
    state: Floats,
) -> Floats:
    """Return the base's pose at mid-sweep, its covariance, and a measurement of each intrinsic error.

    The pose assumes the reported mount. `tracked_pose` is the pose at which the odometry read `odometry`. `model` is
    the sensor model's width, peak and number of independent beams. The robust kernel's width starts at
    `initial_width` metres if that is larger. A measurement does not depend on the same error's current estimate.
    """
    errors = state[APPLIED]
    mid_time = compute_mid_time(header, errors[TIME])
    origin = interpolate_odometry(buffer, mid_time)
    velocity = compute_velocity(buffer, mid_time, VELOCITY_HALF_WINDOW)
    step = compose(scale_step(between(odometry, origin), errors), compute_mount_rotation(header, errors[YAW]))
    start = compose(tracked_pose, step)
    prior = np.empty((2, _SIZE))
    values = np.empty(_SIZE)
    for i in range(3):
        prior[0, i], values[i] = errors[i], errors[i] if i == SWEEP else 0.0
        prior[1, i] = 1 / (state[IS_ESTIMATED, i] * state[PRIOR_SIGMA, i] ** 2 + 1e-18)
        prior[0, _POSE + i] = values[_POSE + i] = start[i]
        prior[1, _POSE + i] = _POSE_PRIOR_SIGMA**-2

    rays, _ = select_ray_indices(ranges, header, _BEAM_COUNT)
    information, covariance = np.empty((_SIZE, _SIZE)), np.empty((_SIZE, _SIZE))
    gradient, mean = np.empty(_SIZE), np.empty(_SIZE)
    # The range errors start from zero, or an applied correction would confirm itself as a local optimum.
    width = max(initial_width, model[0] + abs(errors[OFFSET]) + 2 * _TYPICAL_RANGE * abs(errors[SCALE]))
    for iteration in range(_MAX_ITERATIONS):
        knots = compute_knots(buffer, header, errors, values[SWEEP], origin, 0.0)
        points = deskew_points(ranges, overhead[:0], rays, header, knots, values[OFFSET], values[SCALE])
        pose = values[_POSE], values[_POSE + 1], values[_POSE + 2]
        robust_model = width, model[1], model[2]
        _linearize(lines, kinds, frame, robust_model, points, rays, len(ranges), pose, velocity, gradient, information)
        distance = solve_posterior(information, gradient, values, prior, mean, covariance)
        if (distance < _CONVERGED_DISTANCE and width == model[0]) or iteration == _MAX_ITERATIONS - 1:
            break
        width = max(_WIDTH_DECAY * width, model[0])
        for i in range(_SIZE):
            values[i] = mean[i]

    # Each error is solved for with no prior of its own and the others' current estimates; the pose with all of those.
    fit = np.empty((FIT_VARIANCES + 1, 3))
    for unknown in range(INTRINSIC_COUNT + 1):
        for i in range(INTRINSIC_COUNT):
            prior[0, i] = state[MEAN, i]
            prior[1, i] = 1e-6 if i == unknown else 1 / (state[VARIANCE, i] + 1e-18)
        if unknown == SCALE:  # The two are so correlated that each would otherwise preserve the other's early error.
            prior[1, OFFSET] = state[PRIOR_SIGMA, OFFSET] ** -2
        solve_posterior(information, gradient, values, prior, mean, covariance)
        if unknown < INTRINSIC_COUNT:
            fit[FIT_ERRORS, unknown] = mean[unknown]
            fit[FIT_VARIANCES, unknown] = covariance[unknown, unknown] + (0.5 * state[MIN_MAGNITUDE, unknown]) ** 2
    for i in range(3):
        fit[FIT_POSE, i] = mean[_POSE + i]
        for j in range(3):
            fit[FIT_COVARIANCE + i, j] = covariance[_POSE + i, _POSE + j]
    # The scan shows the product of the sweep's duration and the velocity, so it inherits the velocity's relative error.
    rate = abs(velocity[2]) + hypot(velocity[0], velocity[1]) / _TYPICAL_RANGE + 1e-6
    fit[FIT_VARIANCES, SWEEP] += ((header[DURATION] + state[MEAN, SWEEP]) * _TURN_RATE_SIGMA / rate) ** 2
    return fit


@kernel
def _linearize(
    lines: Lines,
    kinds: Kinds,
    frame: Floats,
    model: Vector,
    points: Floats,
    rays: Ints,
    ray_count: int,
    pose: Vector,
    velocity: Vector,
    gradient: Floats,
    information: Floats,
) -> None:
    """Fill `gradient` and `information` with the log likelihood's derivatives in the errors and the pose."""
    cells, residuals = allocate_residuals(points)
    compute_residuals(lines, frame, points, pose, cells, residuals)
    width, peak, independent_count = model
    count = len(rays)
    inliers = 1e-9
    occluded = direction_x = direction_y = 0.0
    column, row, cell_c, cell_s = transform_to_grid(frame, pose)
    c, s = compute_cos_sin(pose[2] - frame[2])
    map_c, map_s = compute_cos_sin(frame[2])
    jacobian = np.empty((_SIZE + 1, count))  # The last row holds the negated residuals.
    weights = np.empty(count)
    for i in range(count):
        distance = residuals[0, i] / frame[3]
        u, v = residuals[1, i], residuals[2, i]
        nx, ny = c * u + s * v, c * v - s * u  # the surface normal in the base frame
        x, y = points[0, i], points[1, i]
        ray_x, ray_y = x - points[2, i], y - points[3, i]
        length = sqrt(ray_x * ray_x + ray_y * ray_y + 1e-9)
        moment = ny * x - nx * y
        phase = rays[i] / max(ray_count - 1, 1) - 0.5
        jacobian[SWEEP, i] = phase * (nx * velocity[0] + ny * velocity[1] + moment * velocity[2])
        jacobian[SCALE, i] = nx * ray_x + ny * ray_y
        jacobian[OFFSET, i] = jacobian[SCALE, i] / length
        jacobian[_POSE, i] = map_c * u - map_s * v
        jacobian[_POSE + 1, i] = map_s * u + map_c * v
        jacobian[_POSE + 2, i] = moment
        jacobian[_SIZE, i] = -distance
        cauchy = compute_cauchy_weight(np.float32(distance), np.float32(1 / width))
        inlier = 1 - 1 / (1 + peak * float(cauchy * cauchy * cauchy))
        weights[i] = 6 / width**2 * cauchy * inlier
        end_u, end_v = column + cell_c * x - cell_s * y, row + cell_s * x + cell_c * y
        is_occluded = False
        for probe in _PROBE_DISTANCES:
            shift = residuals[0, i] + (probe if jacobian[SCALE, i] > 0 else -probe)
            cell = locate_cell(np.float32(end_u - shift * u), np.float32(end_v - shift * v), *kinds.shape)[0]
            is_occluded |= kinds.flat[cell] != OPEN
            if kinds.flat[cell] == SURFACE and probe > _PROBE_DISTANCES[0]:  # A nearer one may be the same surface.
                weights[i] = 0.0
        occluded += inlier * is_occluded
        inliers += inlier
        direction_x += inlier * ray_x / length
        direction_y += inlier * ray_y / length
    # The lower the inlier ratio, the more of the inliers are chance matches.
    power = min(1.0, independent_count / max(count, 1)) * ((inliers - occluded) / max(count, 1)) ** 3
    # If many beams end on the far faces of walls, the pose is off by a wall's thickness, which an offset would hide.
    if occluded > _MAX_OCCLUDED_FRACTION * inliers or hypot(direction_x, direction_y) > _MAX_RESULTANT * inliers:
        for i in range(count):
            jacobian[OFFSET, i] = jacobian[SCALE, i] = 0.0
    for a in range(_SIZE):
        for b in range(a, _SIZE + 1):
            product = 0.0
            for i in range(count):
                product += weights[i] * jacobian[a, i] * jacobian[b, i]
            if b == _SIZE:
                gradient[a] = power * product
            else:
                information[a, b] = information[b, a] = power * product
