"""The constant-velocity motion model. It predicts the step without wheel odometry, and detects wheel faults with it."""

from math import hypot, sqrt

import numpy as np

from probloc_ros.arrays import Floats
from probloc_ros.geometry.se2 import is_step_within
from probloc_ros.geometry.symmetric import Vector, add_scaled
from probloc_ros.jit import kernel
from probloc_ros.models.motion import MAX_TURN_SIGMA
from probloc_ros.odometry.parameters import STATIONARY_ANGLE, STATIONARY_DISTANCE, VelocityParameters
from probloc_ros.records import Floats3, Record, get_vector, set_values

MIN_PERIOD, MAX_PERIOD = 0.05, 1.0  # s; scans stamped on arrival come in bursts, and velocity expires after a gap
_LIDAR_ONLY_PRIORS = 0.85, 0.1, 0.02, 0.01  # of 1, 3 and 6 times the noise, and of a sudden stop
_STOPPED_SIGMAS = 0.005, 0.005, 0.003  # m, m and rad, of a robot that has hit an obstacle
_ROUGHNESS_RATE = 0.02  # per scan
_CLEARED_PERSISTENCE = 0.01  # fraction of the fault odds that remains when the wheels agree with this model
_MAX_FROZEN_ODDS = 1e7


class ConstantVelocityModel(Record):
    """Steps start at the last committed pose. By this model the robot was at `offset` from it at the previous scan.

    While `fault_odds` is not zero, the model keeps its own offset, so evidence against the wheels adds up over scans.
    """

    velocity: Floats3  # m/s, m/s and rad/s
    speed_sigma: float = 2.0  # m/s; the robot may already be moving at the first scan
    offset: Floats3
    fault_odds: float  # that the wheel odometry was faulty in the previous step
    predicted_sigma: float = 1.0  # m, of the previous step before registration
    wheel_step: Floats3  # reported between the last two scans
    wheel_period: float = 1.0  # s
    is_abrupt: bool  # whether the reported speed changed abruptly
    roughness: float = 2.0  # RMS normalized acceleration of the wheels; uneven stamps raise it
    unobserved_error: float  # m that the speed error has accumulated since it was last observed
    sweep: Floats3  # the predicted motion with which the latest scan was deskewed


@kernel
def update_velocity(
    model: ConstantVelocityModel, p: VelocityParameters, step: Vector, seconds: float, offset: Vector, fault_odds: float
) -> None:
    """Measure the velocity from `step`. `offset` is the step's end relative to the pose that is now committed."""
    model.predicted_sigma = seconds * hypot(p.linear_acceleration * seconds, model.speed_sigma) + 1e-6
    for axis in range(3):
        model.velocity[axis] = (step[axis] - model.offset[axis]) / max(seconds, MIN_PERIOD)
    set_values(model.offset, offset)
    model.fault_odds = fault_odds
    if seconds:
        model.speed_sigma = 0.0


@kernel
def predict_sweep(model: ConstantVelocityModel, duration: float, predicts_turn: bool) -> Vector:
    """Return the motion during the next scan, for deskewing.

    A scan fixes the pose at the middle of its sweep, so a change of the prediction shifts the registered start by half
    as much. That shift is removed from `offset`; measured as velocity, it would make the prediction oscillate.
    """
    vx, vy, rate = get_vector(model.velocity)
    sweep = vx * duration, vy * duration, rate * duration * predicts_turn
    change = add_scaled(sweep, get_vector(model.sweep), -1.0)
    set_values(model.offset, add_scaled(get_vector(model.offset), change, -0.5))
    set_values(model.sweep, sweep)
    return sweep


@kernel
def accumulate_speed_error(model: ConstantVelocityModel, sigma: float, seconds: float) -> float:
    """Return the variance that correlation adds to a step whose standard deviation after registration is `sigma`.

    A speed error persists from step to step for as long as no scan observes it.
    """
    model.speed_sigma = min(sigma / max(seconds, MIN_PERIOD), 1.0)
    correlated = model.unobserved_error * min(sigma / model.predicted_sigma, 1.0) ** 2
    model.unobserved_error = correlated + sigma
    return 2 * correlated * sigma


@kernel
def detect_wheel_fault(model: ConstantVelocityModel, p: VelocityParameters, wheel_step: Vector, seconds: float) -> bool:
    """Record the step that the wheels report since the previous scan, and return whether a fault is suspected."""
    expected = add_scaled((0.0, 0.0, 0.0), get_vector(model.wheel_step), seconds / model.wheel_period)
    acceleration = _compute_normalized_acceleration(p, wheel_step, expected, seconds)
    model.is_abrupt = acceleration > p.acceleration_gate * model.roughness
    if expected[0] or expected[2]:
        variance = model.roughness**2 + _ROUGHNESS_RATE * (min(acceleration, 10.0) ** 2 - model.roughness**2)
        model.roughness = sqrt(max(variance, 1.0))
    set_values(model.wheel_step, wheel_step)
    model.wheel_period = max(seconds, 1e-3)
    return model.is_abrupt or model.fault_odds > 0


@kernel
def write_fault_modes(
    model: ConstantVelocityModel, p: VelocityParameters, wheel_step: Vector, seconds: float, levels: Floats
) -> None:
    """Write the last two rows of `levels`: `wheel_step` is wrong, and the robot keeps its velocity or has stopped."""
    step, sigmas = predict_constant_velocity(model, p, seconds, 1.0)
    if _compute_normalized_acceleration(p, wheel_step, step, seconds) > p.acceleration_gate * model.roughness:
        is_frozen = is_step_within(wheel_step, (STATIONARY_DISTANCE, STATIONARY_ANGLE))
        odds = min(model.fault_odds, _MAX_FROZEN_ODDS if is_frozen else p.max_spinning_odds)
        odds *= p.established_fault_persistence if odds >= p.established_fault_odds else p.suspected_fault_persistence
        prior = max(odds, p.abrupt_fault_prior if model.is_abrupt else p.wheel_fault_prior)
    else:
        prior = max(_CLEARED_PERSISTENCE * min(model.fault_odds, p.established_fault_odds), p.wheel_fault_prior)
    set_values(levels[-2], (*step, *sigmas, prior))
    set_values(levels[-1], (*get_vector(model.offset), *_STOPPED_SIGMAS, p.wheel_fault_prior))


@kernel
def build_lidar_only_modes(
    model: ConstantVelocityModel, p: VelocityParameters, seconds: float, lateral_ratio: float, gyro_turn: float
) -> Floats:
    """Return the modes of a robot without wheel odometry. `gyro_turn` is NaN if there is no gyro."""
    (x, y, yaw), (along, across, turn) = predict_constant_velocity(model, p, seconds, lateral_ratio)
    turn_sigma = turn
    if not np.isnan(gyro_turn):
        yaw = gyro_turn
        turn_sigma = 0.002 + p.gyro_error * abs(gyro_turn)
    levels = np.empty((4, 7))
    for k, factor in enumerate((1.0, 3.0, 6.0)):
        sigmas = factor * along, min(factor, 3.0) * across, min(factor * turn_sigma, MAX_TURN_SIGMA)
        set_values(levels[k], (x, y, yaw, *sigmas, _LIDAR_ONLY_PRIORS[k]))
    sigmas = hypot(x, y) + 3 * along, 3 * across, min(abs(yaw) + 3 * turn, MAX_TURN_SIGMA)
    set_values(levels[3], (*get_vector(model.offset), *sigmas, _LIDAR_ONLY_PRIORS[3]))
    return levels


@kernel
def predict_constant_velocity(
    model: ConstantVelocityModel, p: VelocityParameters, seconds: float, lateral_ratio: float
) -> tuple[Vector, Vector]:
    """Return the step at constant velocity, and its standard deviations."""
    seconds = min(max(seconds, MIN_PERIOD), MAX_PERIOD)
    vx, vy, rate = get_vector(model.velocity)
    speed_sigma = hypot(p.linear_acceleration * seconds, p.period_jitter * vx)
    turn_sigma = min(seconds * hypot(p.angular_acceleration * seconds, p.period_jitter * rate), MAX_TURN_SIGMA)
    if hypot(vx, vy) < p.stationary_speed:
        vx /= 2
        vy /= 2
    if lateral_ratio < 1:
        vy *= vy**2 / (vy**2 + p.lateral_speed**2)
    step = add_scaled(get_vector(model.offset), (vx, vy, rate), seconds)
    return step, (seconds * hypot(speed_sigma, model.speed_sigma), seconds * speed_sigma * lateral_ratio, turn_sigma)


@kernel
def _compute_normalized_acceleration(p: VelocityParameters, step: Vector, expected: Vector, seconds: float) -> float:
    """Return the difference between `step` and `expected` in standard deviations of a robot's acceleration."""
    squared = max(seconds, MIN_PERIOD) ** 2
    along = hypot(p.linear_acceleration * squared, p.period_jitter * expected[0])
    turn = hypot(p.angular_acceleration * squared, p.period_jitter * expected[2])
    return hypot((step[0] - expected[0]) / along, (step[2] - expected[2]) / turn)
