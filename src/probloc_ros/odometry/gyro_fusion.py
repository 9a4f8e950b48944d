"""Gyrodometry: wheel odometry whose turns are replaced by a gyro's, which neither slips nor understeers."""

from math import cos, exp, hypot, sin

from probloc_ros.geometry.pose import Pose
from probloc_ros.geometry.transform_buffer import is_pose_jump
from probloc_ros.models.scan import Observation
from probloc_ros.odometry.imu import MAX_GYRO_BIAS, GyroIntegrator

_MAX_EXTRAPOLATION = 0.05  # s after the latest reading. A scan never waits for the gyro.
_MIN_COMPARED_TURN = 0.3  # rad of wheel odometry before the gyro is used
_TURN_MEMORY = 10.0  # rad over which the two are compared
_MIN_GAIN, _MAX_GAIN = 0.4, 2.0  # of the gyro's turns to the wheels'. Skid steering gives about 0.5.
_MAX_REST_SPEED = 0.002  # m/s and rad/s of the wheels at rest
_MAX_REST_RATE = 0.02  # rad/s; a lower gyro rate at rest is noise
_MAX_STRAIGHT_RATE = 0.1  # rad/s of the wheels while driving straight
_STRAIGHT_WEIGHT = 0.05  # of straight driving relative to rest, in the bias; the wheels drift too
_BIAS_TIME_CONSTANT = 20.0  # s


class GyroFusion:
    """The gyro is used only while its turns correlate with the wheels', which rules out a wrong sign, axis or unit."""

    def __init__(self, gyro: GyroIntegrator) -> None:
        self._gyro = gyro
        self._previous: tuple[float, Pose, float | None, Pose] | None = None  # stamp, wheels, gyro heading, fused
        self._bias = 0.0  # rad/s
        self._bias_seconds = 0.2
        self._wheel_turn = self._gyro_turn = 0.0  # fading sums, signed by the direction of the wheels' turn

    @property
    def is_gyro_consistent(self) -> bool:
        """Whether the gyro has agreed with the wheels in recent turns."""
        wheel_turn = self._wheel_turn
        return wheel_turn > _MIN_COMPARED_TURN and _MIN_GAIN * wheel_turn < self._gyro_turn < _MAX_GAIN * wheel_turn

    def fuse_observation(self, observation: Observation, sweep_duration: float) -> Observation:
        """Return `observation` with `fused_odometry`. If `sweep_duration` is 0, the sweep keeps its turns."""
        stamp, wheels = observation.scan.stamp, observation.odometry
        heading = self._gyro.get_heading(stamp, _MAX_EXTRAPOLATION)
        previous_stamp, previous_wheels, previous_heading, fused = self._previous or (stamp, wheels, None, wheels)
        step, seconds = previous_wheels.between(wheels), stamp - previous_stamp
        # A gyro whose heading does not change at all is absent, as on a topic with only an accelerometer.
        gyro_turn = 0.0 if heading is None or previous_heading is None else heading - previous_heading
        if gyro_turn and seconds and not is_pose_jump(previous_wheels, wheels, abs(seconds)):
            self._update_statistics(step, gyro_turn, seconds)
            step = self._replace_turn(step, gyro_turn, seconds)
        fused = fused.compose(step)
        self._previous = stamp, wheels, heading, fused
        poses = [fused]
        for index, pose in enumerate(observation.sweep, 1):
            step, seconds = wheels.between(pose), sweep_duration * index / len(observation.sweep)
            later_heading = self._gyro.get_heading(stamp + seconds, _MAX_EXTRAPOLATION)
            if heading is not None and later_heading is not None and later_heading != heading:
                step = self._replace_turn(step, later_heading - heading, seconds)
            poses.append(fused.compose(step))
        return observation._replace(fused_odometry=tuple(poses))

    def _replace_turn(self, step: Pose, gyro_turn: float, seconds: float) -> Pose:
        turn = gyro_turn - self._bias * seconds
        if not self.is_gyro_consistent or (_is_at_rest(step, seconds) and abs(turn / seconds) < _MAX_REST_RATE):
            return step
        c, s = cos(0.5 * (turn - step.yaw)), sin(0.5 * (turn - step.yaw))
        return Pose(c * step.x - s * step.y, s * step.x + c * step.y, turn)

    def _update_statistics(self, step: Pose, gyro_turn: float, seconds: float) -> None:
        turn = gyro_turn - self._bias * seconds
        if abs(step.yaw / seconds) > _MAX_STRAIGHT_RATE:
            decay = exp(-abs(step.yaw) / _TURN_MEMORY)
            self._wheel_turn = decay * self._wheel_turn + abs(step.yaw)
            self._gyro_turn = decay * self._gyro_turn + (turn if step.yaw > 0 else -turn)
        elif abs(excess := (turn - step.yaw) / seconds) < MAX_GYRO_BIAS:
            weight = abs(seconds) * (1.0 if _is_at_rest(step, seconds) else _STRAIGHT_WEIGHT)
            self._bias_seconds = min(self._bias_seconds + weight, _BIAS_TIME_CONSTANT)
            self._bias += excess * min(weight / self._bias_seconds, 1.0)


def _is_at_rest(step: Pose, seconds: float) -> bool:
    return hypot(*step) < _MAX_REST_SPEED * abs(seconds)
