"""Measures the time offset and the mount by comparing the step between two fitted scans with the odometry's.

In the frame of a step's mean heading, each component depends on different errors:

    turn     the time offset and the odometry's turn scale
    lateral  the mount's yaw and x, and sideslip
    forward  the mount's y and the odometry's distance scale, and wheel spin

Wheel spin under acceleration looks exactly like a time offset, so the forward component is not used for that.
"""

from math import exp, hypot, sin, sqrt

import numpy as np

from probloc_ros.arrays import Floats
from probloc_ros.calibration.error_filter import (
    BIN_COUNT,
    BIN_WIDTH,
    DISTANCE,
    MEAN,
    TIME,
    TURN,
    VARIANCE,
    YAW,
    ZERO_BIN,
    X,
    Y,
    fill_linear_residuals,
)
from probloc_ros.calibration.intrinsics import FIT_COVARIANCE, FIT_POSE
from probloc_ros.calibration.odometry_buffer import compute_chord, interpolate_odometry
from probloc_ros.calibration.parameters import CalibrationParameters
from probloc_ros.geometry.se2 import compute_cos_sin, get_pose, wrap_angle
from probloc_ros.geometry.symmetric import Vector
from probloc_ros.jit import kernel
from probloc_ros.models.beams import MOUNT
from probloc_ros.records import Record

_TABLE_STRIDE = 4  # bins between lookups in the odometry buffer, whose samples are no denser
_RATE_BINS = 32  # bins of the time offset to either side over which a velocity is measured; about 0.1 s
_RADIANS_PER_METRE, _METRES_PER_RADIAN = 0.4, 0.1  # coupling of the odometry's noise between driving and turning
_LATERAL_NOISE_RATIO = 0.3  # of the odometry's lateral noise to its forward noise
_MIN_EXCITATION = 2.5  # standard deviations of the odometry's noise by which the turn rate must change
_MEAN_RESIDUAL = 0.9  # mean magnitude of a normalized residual that is Student-t distributed, clipped at the next value
_MISMATCH_SIGMAS = 3.0
_NOISE_RATE, _MISMATCH_RATE = 0.1, 0.03  # per step


class StepStatistics(Record):
    """How well the odometry's turns have matched the scans' in recent steps."""

    turn_noise: float = 0.02  # rad per root radian
    mismatch_fraction: float


@kernel
def tabulate_odometry(buffer: Floats, mid_time: float, state: Floats) -> Floats:
    """Return the odometry (3, bins) at `mid_time` plus the time offset of each histogram bin."""
    table = np.empty((3, BIN_COUNT))
    for i in range(0, BIN_COUNT, _TABLE_STRIDE):
        time = mid_time + state[BIN_WIDTH, TIME] * (i - ZERO_BIN)
        table[0, i], table[1, i], table[2, i] = interpolate_odometry(buffer, time)
    for axis in range(3):
        for i in range(0, BIN_COUNT - 1, _TABLE_STRIDE):
            step = (table[axis, i + _TABLE_STRIDE] - table[axis, i]) / _TABLE_STRIDE
            for k in range(1, _TABLE_STRIDE):
                table[axis, i + k] = table[axis, i] + k * step
    return table


@kernel
def measure_step(
    fits: tuple[Floats, Floats],
    tables: tuple[Floats, Floats],
    travel: Vector,
    header: Floats,
    state: Floats,
    parameters: CalibrationParameters,
    statistics: StepStatistics,
    residuals: Floats,
) -> None:
    """Fill the rows of `residuals` from `TIME` on, as `update_error` takes them. Uninformative rows are left as is.

    `statistics` is updated too. `fits` and `tables` are results of `fit_scan` and `tabulate_odometry` for an earlier
    and a later scan. `travel` is the metres, radians and seconds between the two.
    """
    first, second = fits
    start, end = tables
    metres, radians, seconds = travel
    mean, variances = state[MEAN], state[VARIANCE]
    first_pose = first[FIT_POSE, 0], first[FIT_POSE, 1], first[FIT_POSE, 2]
    forward, left, turn = compute_chord(first_pose, (second[FIT_POSE, 0], second[FIT_POSE, 1], second[FIT_POSE, 2]))
    best = int(mean[TIME] / state[BIN_WIDTH, TIME] + ZERO_BIN + 0.5)
    odometry_forward, odometry_left, odometry_turn = compute_chord(get_pose(start, best), get_pose(end, best))
    start_speed, start_rate = _compute_rates(start, best, state[BIN_WIDTH, TIME])
    end_speed, end_rate = _compute_rates(end, best, state[BIN_WIDTH, TIME])

    c, s = compute_cos_sin(first_pose[2] + 0.5 * turn)
    xx = first[FIT_COVARIANCE, 0] + second[FIT_COVARIANCE, 0]
    xy = first[FIT_COVARIANCE, 1] + second[FIT_COVARIANCE, 1]
    yy = first[FIT_COVARIANCE + 1, 1] + second[FIT_COVARIANCE + 1, 1]
    forward_variance = c * c * xx + 2 * c * s * xy + s * s * yy
    distance_variance = parameters.distance_noise**2 * (metres + _METRES_PER_RADIAN * radians)
    odometry_variance = statistics.turn_noise**2 * (radians + _RADIANS_PER_METRE * metres)
    turn_variance = odometry_variance + first[FIT_COVARIANCE + 2, 2] + second[FIT_COVARIANCE + 2, 2]

    # At a constant turn rate, only the odometry's noise would make one time offset fit better than another.
    window = 2 * _RATE_BINS * state[BIN_WIDTH, TIME]
    rate_variance = 2 * odometry_variance / (seconds * window)
    if (end_rate - start_rate) ** 2 > _MIN_EXCITATION**2 * rate_variance:
        sigma = sqrt(turn_variance + variances[TURN] * odometry_turn**2)
        for i in range(BIN_COUNT):
            residuals[TIME, i] = wrap_angle(turn - (1 + mean[TURN]) * (end[2, i] - start[2, i])) / sigma
    # The slope is the measured turn, because the reported one shares its noise with the residual.
    sigma = sqrt(turn_variance + variances[TIME] * (end_rate - start_rate) ** 2)
    slope = turn / (1 + mean[TURN])
    fill_linear_residuals(state, TURN, wrap_angle(turn - odometry_turn) / sigma, slope / sigma, residuals[TURN])
    residual = wrap_angle(turn - (1 + mean[TURN]) * odometry_turn) / sqrt(sigma**2 + variances[TURN] * slope**2)
    turn_noise = statistics.turn_noise * exp(_NOISE_RATE * (min(abs(residual), _MISMATCH_SIGMAS) - _MEAN_RESIDUAL))
    statistics.turn_noise = min(max(turn_noise, parameters.min_turn_noise), parameters.max_turn_noise)
    statistics.mismatch_fraction += _MISMATCH_RATE * ((abs(residual) > _MISMATCH_SIGMAS) - statistics.mismatch_fraction)

    chord_turn = 2 * sin(0.5 * turn)
    lateral_acceleration = max(abs(start_speed * start_rate), abs(end_speed * end_rate), metres * radians / seconds**2)
    lateral_variance = xx + yy - forward_variance + _LATERAL_NOISE_RATIO**2 * distance_variance
    lateral_variance += metres**2 * (turn_variance / 12 + (parameters.sideslip_gradient * lateral_acceleration) ** 2)
    lateral = left - (1 + mean[DISTANCE]) * odometry_left
    yaw_slope = -forward - chord_turn * header[MOUNT]
    _measure_pair(state, YAW, yaw_slope, X, chord_turn, lateral, lateral_variance, residuals)

    forward_variance += distance_variance + variances[TIME] * (end_speed - start_speed) ** 2
    longitudinal = forward - odometry_forward - mean[YAW] * (odometry_left - chord_turn * header[MOUNT + 1])
    _measure_pair(state, DISTANCE, odometry_forward, Y, -chord_turn, longitudinal, forward_variance, residuals)


@kernel
def _compute_rates(table: Floats, index: int, bin_width: float) -> tuple[float, float]:
    """Return the speed and the turn rate around one column of an odometry table."""
    low, high = max(index - _RATE_BINS, 0), min(index + _RATE_BINS, BIN_COUNT - 1)
    seconds = (high - low) * bin_width
    distance = hypot(table[0, high] - table[0, low], table[1, high] - table[1, low])
    return distance / seconds, (table[2, high] - table[2, low]) / seconds


@kernel
def _measure_pair(
    state: Floats,
    first: int,
    first_slope: float,
    second: int,
    second_slope: float,
    value: float,
    variance: float,
    residuals: Floats,
) -> None:
    """Fill two errors' rows from one `value` that is linear in both. Each treats the other's estimate as noise."""
    for _ in range(2):
        sigma = sqrt(variance + state[VARIANCE, second] * second_slope**2)
        remainder = value - second_slope * state[MEAN, second]
        fill_linear_residuals(state, first, remainder / sigma, first_slope / sigma, residuals[first])
        first, first_slope, second, second_slope = second, second_slope, first, first_slope
