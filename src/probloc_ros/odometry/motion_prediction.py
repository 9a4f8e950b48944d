"""Predicts each scan's step as a mixture of motion modes, and integrates the registered steps into lidar odometry.

A second scan from the same pose is not new evidence. A step is therefore committed only when the robot has moved; until
then, every scan is registered again from the last committed pose.
"""

from collections.abc import Sequence
from math import hypot, nan, sqrt
from typing import NamedTuple

import numpy as np

from probloc_ros.arrays import Floats
from probloc_ros.geometry.gaussian_mixture import build_mixture
from probloc_ros.geometry.pose import Pose, wrap
from probloc_ros.geometry.se2 import between, compose, is_step_within, wrap_angle
from probloc_ros.geometry.symmetric import (
    Symmetric,
    Vector,
    compute_major_axis,
    compute_position_variance,
    compute_quadratic_form,
)
from probloc_ros.jit import kernel
from probloc_ros.models.scan import MAX_SWEEP_DURATION, Observation
from probloc_ros.odometry import constant_velocity, wheel_model
from probloc_ros.odometry.constant_velocity import MAX_PERIOD, ConstantVelocityModel
from probloc_ros.odometry.parameters import STATIONARY_ANGLE, STATIONARY_DISTANCE, VelocityParameters, WheelParameters
from probloc_ros.odometry.wheel_model import SLIP, WHEEL_MODE_COUNT, WheelModel
from probloc_ros.records import Floats3, Floats6, Record, get_symmetric, get_vector, set_values


class Prediction(NamedTuple):
    """The step from the last committed pose to a scan, before that scan is registered."""

    modes: Floats  # a Gaussian mixture, in the frame of the committed pose
    is_fault_suspected: bool  # of the wheel odometry
    distance: float  # m since the previous scan, by the wheels or else at the previous speed
    origin: Vector  # the committed pose in the lidar odometry frame
    has_wheels: bool


class MeasuredStep(Record):
    """The same step after registration."""

    mode: int  # the index of the most probable motion mode
    step: Floats3
    covariance: Floats6  # of the step without the map's correction
    fault_step: Floats3  # the step if the wheel odometry is faulty
    fault_odds: float


class OdometryUpdate(NamedTuple):
    """What a scan has added to the lidar odometry."""

    pose: Vector  # in the lidar odometry frame, which drifts slowly and never jumps
    is_committed: bool
    correlated_variance: float  # m^2 along the heading, which an unobserved speed error adds to this step


class MotionPredictor(Record):
    """For each scan, call `predict_motion`, register the scan, and call `commit_motion` with the result."""

    wheel_parameters: WheelParameters
    velocity_parameters: VelocityParameters
    has_wheels: bool = True
    wheels: WheelModel
    velocity_model: ConstantVelocityModel
    stamp: float = nan  # of the latest scan
    period: float  # s since the scan before it
    odometry: Floats3  # as reported at the latest scan
    reported_step: Floats3  # since the committed pose
    committed_stamp: float = nan
    committed_odometry: Floats3
    committed_pose: Floats3  # in the lidar odometry frame
    pending_turn: float  # of the latest step, if that was not committed
    gyro_heading: float = nan
    gyro_turn: float = nan  # since the committed pose; NaN without a gyro
    latest_pose: Floats3  # in the lidar odometry frame

    def initialize(self, wheel_parameters: WheelParameters, velocity_parameters: VelocityParameters) -> None:
        """Set the parameters, and the wheel model's priors."""
        self.set_parameters("wheel_parameters", wheel_parameters)
        self.set_parameters("velocity_parameters", velocity_parameters)
        self.wheels.set_priors(wheel_parameters)

    def configure(self, has_wheels: bool, is_omnidirectional: bool) -> None:
        """Set whether observations carry odometry, and whether the base can move sideways."""
        self.has_wheels = has_wheels
        self.wheels.lateral_noise_ratio = 1.0 if is_omnidirectional else 0.7

    @property
    def pose(self) -> Vector:
        """The pose at the latest scan, in the lidar odometry frame."""
        return tuple(self.latest_pose.tolist())

    def predict_observation(self, observation: Observation, deskew: bool) -> Observation:
        """Without wheels, return `observation` with the odometry and sweep that constant velocity predicts."""
        scan, heading = observation.scan, observation.odometry.yaw
        duration = scan.time_increment * (len(scan.ranges) - 1) * deskew
        if not abs(duration) <= MAX_SWEEP_DURATION:
            duration = 0.0
        turn = wrap(observation.sweep[-1].yaw - heading) if observation.sweep and duration else nan
        arguments = float(scan.stamp), float(heading), float(duration), turn
        start, end = map(Pose._make, _predict_sweep_poses(self.packed, *arguments))
        return Observation(scan, start, observation.mount, (end,) if duration else ())

    def correct_step(self, step: Vector) -> Vector:
        """Return a step that the wheels report, with their estimated errors removed."""
        return _correct_step(self.packed, step)

    def build_wheel_modes(self, step: Vector, seconds: float) -> Floats:
        """Return the rows of `Motion.levels` for a step that the wheels report."""
        return _build_wheel_modes(self.packed, step, seconds)


@kernel
def _predict_sweep_poses(
    packed: Sequence[MotionPredictor],
    stamp: float,
    heading: float,
    duration: float,
    turn: float,
) -> tuple[Vector, Vector]:
    """Without a gyro, `heading` is constant and `turn`, the gyro's turn during the sweep, is NaN."""
    state, p = packed[0], packed[0].velocity_parameters
    vx, vy, rate = constant_velocity.predict_sweep(state.velocity_model, duration, np.isnan(turn))
    gyro_turn = wrap_angle(heading - state.gyro_heading)
    state.gyro_turn = state.pending_turn + gyro_turn if gyro_turn else np.nan
    state.gyro_heading = heading
    x, y, yaw = constant_velocity.predict_constant_velocity(state.velocity_model, p, _get_period(state, stamp), 1.0)[0]
    start = compose(get_vector(state.committed_pose), (x, y, yaw if np.isnan(state.gyro_turn) else state.gyro_turn))
    return start, compose(start, (vx, vy, rate if np.isnan(turn) else turn))


@kernel
def predict_motion(state: MotionPredictor, stamp: float, odometry: Vector) -> Prediction:
    """Advance to a scan at `stamp`, at which the odometry reports `odometry`."""
    wheel, velocity = state.wheel_parameters, state.velocity_parameters
    model = state.velocity_model
    if np.isnan(state.committed_stamp):
        set_values(state.odometry, odometry)
        set_values(state.committed_odometry, odometry)
    increment = between(get_vector(state.odometry), odometry)
    period = state.period = _get_period(state, stamp)
    state.stamp = stamp
    set_values(state.odometry, odometry)
    set_values(state.reported_step, between(get_vector(state.committed_odometry), odometry))
    is_fault_suspected = False
    if state.has_wheels:
        is_fault_suspected = constant_velocity.detect_wheel_fault(model, velocity, increment, period)
        levels: Floats = np.empty((WHEEL_MODE_COUNT + 2, 7))
        step = wheel_model.correct_step(state.wheels, get_vector(state.reported_step))
        wheel_model.write_wheel_modes(state.wheels, wheel, step, period, levels)
        constant_velocity.write_fault_modes(model, velocity, step, period, levels)
        distance = hypot(increment[0], increment[1])
    else:
        lateral_ratio = 1.0 if state.wheels.lateral_noise_ratio == 1 else 0.5
        levels = constant_velocity.build_lidar_only_modes(model, velocity, period, lateral_ratio, state.gyro_turn)
        distance = hypot(model.velocity[0], model.velocity[1]) * min(period, MAX_PERIOD)
    origin = get_vector(state.committed_pose)
    return Prediction(build_mixture(levels), is_fault_suspected, distance, origin, state.has_wheels)


@kernel
def commit_motion(
    state: MotionPredictor,
    measured: MeasuredStep,
    pose: Vector,
    covariance: Symmetric,
    variance_gain: float,
    force: bool,
) -> OdometryUpdate:
    """Integrate the step, and calibrate the wheels against the `pose` on the map and its `covariance`.

    `variance_gain` is the position variance that the pose has gained in this step. `force` commits even at rest.
    """
    wheel, velocity = state.wheel_parameters, state.velocity_parameters
    mode, step, step_covariance = measured.mode, get_vector(measured.step), get_symmetric(measured.covariance)
    fault_step, fault_odds = get_vector(measured.fault_step), measured.fault_odds
    model, wheels = state.velocity_model, state.wheels
    reported = get_vector(state.reported_step)
    # A registered step is noisier than a reported one, so its threshold is twice as large.
    is_stationary = is_step_within(step, (2 * STATIONARY_DISTANCE, 2 * STATIONARY_ANGLE))
    is_stationary &= not state.has_wheels or is_step_within(reported, (STATIONARY_DISTANCE, STATIONARY_ANGLE))
    is_committed = force or not is_stationary or np.isnan(state.committed_stamp)
    offset = between(step, fault_step) if is_committed else fault_step
    constant_velocity.update_velocity(model, velocity, fault_step, state.period, offset, fault_odds)
    correlated_variance = 0.0
    if state.period and (mode >= SLIP or not state.has_wheels):
        # Without wheels the map's roughness along a corridor would be taken for a measurement of the speed.
        variance = min(step_covariance[0], variance_gain) if state.has_wheels else step_covariance[0]
        correlated_variance = constant_velocity.accumulate_speed_error(model, sqrt(max(variance, 0.0)), state.period)
    end = compose(get_vector(state.committed_pose), step)
    state.pending_turn = 0.0 if is_committed else step[2]
    if is_committed:
        if state.has_wheels:
            max_variance = wheel.max_reference_sigma**2
            variance = compute_position_variance(covariance)
            if (
                mode < SLIP
                and variance - compute_quadratic_form(covariance, compute_major_axis(covariance)) < max_variance / 2
            ):
                corrected = wheel_model.correct_step(wheels, reported)
                wheel_model.update_jitter(wheels, wheel, corrected, step, state.period, variance < max_variance)
            wheels.mode = mode
            wheel_model.extend_segment(wheels, wheel, reported, state.stamp - state.committed_stamp, covariance)
            wheel_model.close_segment(wheels, wheel, get_vector(state.odometry), pose, covariance)
        state.committed_stamp = state.stamp
        set_values(state.committed_odometry, get_vector(state.odometry))
        set_values(state.committed_pose, end)
    set_values(state.latest_pose, end)
    return OdometryUpdate(end, is_committed, correlated_variance)


@kernel
def _correct_step(packed: Sequence[MotionPredictor], step: Vector) -> Vector:
    return wheel_model.correct_step(packed[0].wheels, step)


@kernel
def _build_wheel_modes(packed: Sequence[MotionPredictor], step: Vector, seconds: float) -> Floats:
    wheels, p = packed[0].wheels, packed[0].wheel_parameters
    levels = np.empty((WHEEL_MODE_COUNT, 7))
    wheel_model.write_wheel_modes(wheels, p, wheel_model.correct_step(wheels, step), seconds, levels)
    return levels


@kernel
def _get_period(state: MotionPredictor, stamp: float) -> float:
    return 0.0 if np.isnan(state.stamp) else abs(stamp - state.stamp)
