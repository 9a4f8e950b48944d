"""A gyro's heading, and the motion source for a robot without odometry, which takes only its turns from that."""

from bisect import bisect_left
from math import hypot, inf, isfinite

from probloc_ros.geometry.pose import Pose, wrap
from probloc_ros.geometry.se3 import Rigid, invert, rotate, to_se2, to_se3
from probloc_ros.geometry.transform_buffer import TIME_JUMP_THRESHOLD
from probloc_ros.geometry.transform_tree import Transforms
from probloc_ros.io.messages import Imu

MAX_GYRO_BIAS = 0.1  # rad/s; a larger disagreement with other sensors is their error, or the gyro's saturation
_GYRO_TIMEOUT = 0.5  # s without a reading after which the gyro counts as stopped
_CAPACITY = 4096  # readings
_GRAVITY_DECAY = 0.999  # per reading, of the accelerometer's running sum
_MIN_GRAVITY = 0.5  # in g or in m/s^2; below it, the driver has subtracted gravity
_MAX_AXIS_INTERVAL = 32  # readings between updates of the vertical axis; the interval grows to this from 1
_BIAS_TIME_CONSTANT = 20.0  # s
_MIN_SCAN_INTERVAL = 0.04  # s; the scans of several lidars may be too close in time to give a velocity
_UP = (0.0, 0.0, 1.0)


class GyroIntegrator:
    """Integrates an IMU's angular rate about the base's vertical axis to an unwrapped heading."""

    def __init__(self, transforms: Transforms, base: str) -> None:
        self.bias = 0.0  # rad/s, subtracted from each new reading
        self.lidar_frames: set[str] = set()
        self.heading = 0.0  # at the latest reading
        self._transforms = transforms
        self._base = base
        self._rate = 0.0
        self._gravity = (0.0, 0.0, 0.0)
        self._axis = _UP
        self._axis_interval = self._axis_countdown = 1
        self.clear()

    def clear(self) -> None:
        """Discard the buffered headings. Integration continues from the latest one."""
        self.latest_stamp = -inf
        self._stamps: list[float] = []
        self._headings: list[float] = []

    def add_reading(self, reading: Imu) -> bool:
        """Integrate a reading, unless it has no angular rate. Returns False if that rate is not finite."""
        if not reading.has_gyro:
            return True
        x, y, z = reading.rates
        if not isfinite(x + y + z):
            return False
        seconds = reading.stamp - self.latest_stamp
        if not -TIME_JUMP_THRESHOLD <= seconds <= _GYRO_TIMEOUT:
            self.clear()
        elif seconds <= 0:
            return True
        up_x, up_y, up_z = self._update_axis(reading)
        rate = x * up_x + y * up_y + z * up_z
        if self._stamps:
            self.heading += (0.5 * (rate + self._rate) - self.bias) * seconds
        self._rate = rate
        self.latest_stamp = reading.stamp
        self._stamps.append(reading.stamp)
        self._headings.append(self.heading)
        if len(self._stamps) > 2 * _CAPACITY:
            del self._stamps[:_CAPACITY], self._headings[:_CAPACITY]
        return True

    def get_heading(self, stamp: float, max_extrapolation: float = 0.0) -> float | None:
        """Return the heading at `stamp`; None before the first reading, or `max_extrapolation` s after the last."""
        stamps, headings = self._stamps, self._headings
        if not stamps or not stamps[0] <= stamp <= stamps[-1] + max_extrapolation:
            return None
        if stamp >= stamps[-1]:
            return self.heading + (self._rate - self.bias) * (stamp - stamps[-1])
        index = bisect_left(stamps, stamp, 1)
        fraction = (stamp - stamps[index - 1]) / (stamps[index] - stamps[index - 1])
        return headings[index - 1] + fraction * (headings[index] - headings[index - 1])

    def get_nearest_heading(self, stamp: float) -> float:
        """Return the heading at `stamp`, which is constant before the first reading and after the last."""
        heading = self.get_heading(max(stamp, self._stamps[0])) if self._stamps else None
        return self.heading if heading is None else heading

    def _update_axis(self, reading: Imu) -> tuple[float, float, float]:
        """Return the base's vertical axis in the IMU's frame: from TF, or else from gravity."""
        x, y, z = reading.acceleration
        if isfinite(x + y + z):
            sum_x, sum_y, sum_z = self._gravity
            self._gravity = _GRAVITY_DECAY * sum_x + x, _GRAVITY_DECAY * sum_y + y, _GRAVITY_DECAY * sum_z + z
        self._axis_countdown -= 1
        if self._axis_countdown:
            return self._axis
        self._axis_interval = self._axis_countdown = min(self._axis_interval + 1, _MAX_AXIS_INTERVAL)
        # An IMU with its lidar's frame id may have other axes, as in a RoboSense Airy, so gravity overrides TF.
        is_frame_ambiguous = reading.frame in self.lidar_frames and hypot(x, y, z) > _MIN_GRAVITY
        stamp = -inf if is_frame_ambiguous else self._transforms.get_latest_stamp(self._base, reading.frame)
        if stamp > -inf and (mount := self._transforms.lookup(self._base, reading.frame, stamp)):
            self._axis = rotate(invert(mount), _UP)
        elif norm := hypot(*self._gravity):
            self._axis = self._gravity[0] / norm, self._gravity[1] / norm, self._gravity[2] / norm
        return self._axis


class InertialMotion:
    """A motion source in which the base stays at the origin and turns as the gyro says, if there is one."""

    name = "IMU reading"

    def __init__(self, gyro: GyroIntegrator) -> None:
        self.gyro = gyro
        self.latest_scan_stamp = -inf  # distinguishes a gyro that has stopped from one that is late
        self._estimated = -inf, Pose()  # the stamp and the scan odometry of the latest estimate
        self._velocity = (0.0, 0.0, 0.0)  # forward, left and turning
        self._bias_seconds = 1.0

    def add_estimated_odometry(self, stamp: float, odometry: Pose) -> None:
        """Update the velocity and the gyro's bias from the localizer's scan odometry."""
        previous_stamp, previous_odometry = self._estimated
        if 0 <= (seconds := stamp - previous_stamp) < _MIN_SCAN_INTERVAL:
            return
        self._estimated = stamp, odometry
        if not 0 < seconds <= _GYRO_TIMEOUT:
            self._velocity = (0.0, 0.0, 0.0)
            return
        step = previous_odometry.between(odometry)
        # The velocity deskews the next cloud and so affects its own next measurement. Averaging damps that loop.
        forward, left, turn = ((old + new / seconds) / 2 for old, new in zip(self._velocity, step, strict=True))
        self._velocity = forward, left, turn
        if (gyro_turn := self._get_turn(previous_stamp, stamp)) is not None:
            excess = min(max(wrap(gyro_turn - step.yaw) / seconds, -MAX_GYRO_BIAS), MAX_GYRO_BIAS)
            self._bias_seconds = min(self._bias_seconds + seconds, _BIAS_TIME_CONSTANT)
            self.gyro.bias += excess * seconds / self._bias_seconds

    def predict_step(self, stamp: float, seconds: float) -> Rigid:
        """Return the base's motion in `seconds` after `stamp`, at constant velocity but for the gyro's turn."""
        forward, left, turn = (seconds * rate for rate in self._velocity)
        gyro_turn = self._get_turn(stamp, stamp + seconds)
        return to_se3(Pose(forward, left, turn if gyro_turn is None else gyro_turn))

    def predict_odometry(self, stamp: float) -> Pose:
        """Return the scan odometry that is expected at `stamp`."""
        estimated_stamp, odometry = self._estimated
        seconds = stamp - estimated_stamp
        if not 0 < seconds <= _GYRO_TIMEOUT:
            return odometry
        return odometry.compose(to_se2(self.predict_step(estimated_stamp, seconds)))

    def get_pose(self, stamp: float) -> Rigid:
        """Return the pose at `stamp`."""
        return to_se3(Pose(0.0, 0.0, self.gyro.get_nearest_heading(stamp)))

    def get_latest_stamp(self) -> float:
        """Return the newest reading's stamp; inf while there is no gyro to wait for."""
        stamp = self.gyro.latest_stamp
        return stamp if self.latest_scan_stamp - stamp <= _GYRO_TIMEOUT else inf

    def _get_turn(self, start_stamp: float, end_stamp: float) -> float | None:
        start, end = self.gyro.get_heading(start_stamp), self.gyro.get_heading(end_stamp)
        return None if start is None or end is None else end - start
