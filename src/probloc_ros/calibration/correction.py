"""The per-scan kernels: beams with the validated corrections applied, and the pose covariance of the rest."""

from math import hypot

import numpy as np

from probloc_ros.arrays import Bools, Floats
from probloc_ros.calibration.error_filter import (
    APPLIED,
    DISTANCE,
    EVIDENCE,
    MEAN,
    OFFSET,
    RESIDUAL_VARIANCE,
    SCALE,
    SWEEP,
    TIME,
    TURN,
    YAW,
    X,
    Y,
)
from probloc_ros.calibration.odometry_buffer import (
    append_odometry,
    compute_velocity,
    get_newest_time,
    interpolate_odometry,
)
from probloc_ros.geometry.se2 import between, compose, compute_cos_sin
from probloc_ros.geometry.symmetric import Symmetric, Vector
from probloc_ros.jit import kernel
from probloc_ros.models.beams import (
    DURATION,
    HIGH,
    KNOTS,
    LOW,
    MOUNT,
    ODOMETRY,
    STAMP,
    SWEEP_POSES,
    deskew_points,
    select_ray_indices,
)
from probloc_ros.odometry.jump_filter import METRES, RADIANS, filter_odometry

VELOCITY_HALF_WINDOW = 0.06  # s to either side of mid-sweep over which a scan's velocity is measured
_RAY_PHASE_SIGMA = 0.3  # standard deviation of a ray's time within the sweep, as a fraction of the sweep
_SWEEP_LEVER_ARM = 0.5  # m of position error per radian of scan distortion
_SCALE_LEVER_ARM = 3.0  # m from the lidar to the centroid of its returns, by which a scale error shifts the pose
_SCALE_VARIATION = 0.3  # fraction of a map's scale error by which that error varies from room to room
_ODOMETRY_NOISE = 0.02  # m per root metre and rad per root radian, over the time offset
_ACCELERATION_SIGMA = 0.5, 2.0  # m/s^2 and rad/s^2, which constant-velocity extrapolation omits


@kernel
def correct_scan(
    ranges: Floats, overhead: Bools, header: Floats, beam_count: int, jump_filter: Floats, buffer: Floats, state: Floats
) -> tuple[Floats, float, Symmetric, Vector, float, float]:
    """Append a scan's odometry to `buffer`, and select and correct its beams.

    Returns the beams' points and surface length, the covariance to add to the pose, the odometry without jumps, its
    total travel in metres plus radians, and the standard deviation in radians of the distortion by an unknown sweep.
    """
    total = 0.0
    for i in range(SWEEP_POSES):
        total += header[i] if i != LOW and i != HIGH else 0.0
    if not abs(total) < np.inf:  # Fast math would remove a call of isfinite.
        raise FloatingPointError
    reported = header[ODOMETRY], header[ODOMETRY + 1], header[ODOMETRY + 2]
    odometry = filter_odometry(jump_filter, header[STAMP], reported)
    sweep_count = (len(header) - SWEEP_POSES) // 3
    for i in range(sweep_count + 1):
        k = sweep_count - i if header[DURATION] < 0 else i  # in time order
        index = ODOMETRY + 3 * k
        pose = compose(odometry, between(reported, (header[index], header[index + 1], header[index + 2])))
        if abs(pose[0] + pose[1] + pose[2]) < np.inf:
            append_odometry(buffer, header[STAMP] + header[DURATION] * k / max(sweep_count, 1), pose)
    errors = state[APPLIED]
    knots = compute_knots(buffer, header, errors, errors[SWEEP], odometry, errors[YAW])
    rays, surface = select_ray_indices(ranges, header, beam_count)
    points = deskew_points(ranges, overhead, rays, header, knots, errors[OFFSET], errors[SCALE])
    mid_time = compute_mid_time(header, errors[TIME])
    velocity = compute_velocity(buffer, mid_time, VELOCITY_HALF_WINDOW)
    covariance = _compute_covariance(header, state, velocity, max(mid_time - get_newest_time(buffer), 0.0))
    distortion_sigma = 0.5 * abs(velocity[2]) * state[RESIDUAL_VARIANCE, SWEEP] ** 0.5
    return points, surface, covariance, odometry, jump_filter[METRES] + jump_filter[RADIANS], distortion_sigma


@kernel
def compute_mid_time(header: Floats, time_error: float) -> float:
    """Return the time of the middle ray."""
    time: float = header[STAMP] + 0.5 * header[DURATION] + time_error
    return time


@kernel
def compute_knots(
    buffer: Floats, header: Floats, errors: Floats, sweep_error: float, origin: Vector, yaw_error: float
) -> Floats:
    """Return the base's poses during the sweep, relative to the odometry pose `origin`, for `deskew_points`."""
    mid_time = compute_mid_time(header, errors[TIME])
    duration = header[DURATION] + sweep_error
    rotation = compute_mount_rotation(header, yaw_error)
    knots = np.empty((KNOTS, 3))
    for k in range(KNOTS):
        step = between(origin, interpolate_odometry(buffer, mid_time + duration * (k / (KNOTS - 1) - 0.5)))
        knots[k, 0], knots[k, 1], knots[k, 2] = compose(scale_step(step, errors), rotation)
    return knots


@kernel
def compute_mount_rotation(header: Floats, yaw: float) -> Vector:
    """Return the motion of the base that rotates the lidar by `yaw` about its own position."""
    c, s = compute_cos_sin(yaw)
    x, y = header[MOUNT], header[MOUNT + 1]
    return x - c * x + s * y, y - s * x - c * y, yaw


@kernel
def scale_step(step: Vector, errors: Floats) -> Vector:
    """Return an odometry step with the odometry's scale errors corrected."""
    x, y, turn = step
    turn_error = errors[TURN] * turn
    scale = 1 + errors[DISTANCE]
    return scale * (x - 0.5 * turn_error * y), scale * (y + 0.5 * turn_error * x), turn + turn_error


@kernel
def _compute_covariance(header: Floats, state: Floats, velocity: Vector, extrapolation_time: float) -> Symmetric:
    """Return the covariance, in the base frame, that the uncorrected errors add to the pose."""
    variances, errors = state[RESIDUAL_VARIANCE], state[APPLIED]
    vx, vy, turn_rate = velocity
    time = variances[TIME] + variances[SWEEP] * _RAY_PHASE_SIGMA**2
    scale = variances[SCALE] + (_SCALE_VARIATION * errors[SCALE]) ** 2
    odometry = _ODOMETRY_NOISE**2 * abs(errors[TIME])
    extrapolation = (0.5 * extrapolation_time**2) ** 2
    isotropic = variances[SWEEP] * (turn_rate * _SWEEP_LEVER_ARM) ** 2 + scale * _SCALE_LEVER_ARM**2
    isotropic += odometry * hypot(vx, vy) + extrapolation * _ACCELERATION_SIGMA[0] ** 2
    heading = variances[YAW] + odometry * abs(turn_rate) + extrapolation * _ACCELERATION_SIGMA[1] ** 2
    lever_x, lever_y = header[MOUNT + 1], -header[MOUNT]  # motion of the base per radian about the lidar
    # The mount's position is never corrected. Its error counts unless the evidence is against it.
    x, y = state[MEAN, X] * (state[EVIDENCE, X] > 0), state[MEAN, Y] * (state[EVIDENCE, Y] > 0)
    return (
        time * vx * vx + heading * lever_x * lever_x + x * x + isotropic,
        time * vx * vy + heading * lever_x * lever_y + x * y,
        time * vx * turn_rate + heading * lever_x,
        time * vy * vy + heading * lever_y * lever_y + y * y + isotropic,
        time * vy * turn_rate + heading * lever_y,
        time * turn_rate * turn_rate + heading,
    )
