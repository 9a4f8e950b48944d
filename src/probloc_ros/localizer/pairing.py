"""Synchronizes each scan with the odometry at its stamp and with its lidar's mount, for the node and for replay.

Only stamps decide how long a scan waits, never a wall clock, so the same messages always give the same result.
"""

from bisect import insort
from collections import deque
from math import inf
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from probloc_ros.calibration.clock_selection import ODOMETRY_WINDOW, ClockSelector
from probloc_ros.geometry.pose import Pose
from probloc_ros.geometry.se3 import Rigid, normalize_rotation, to_se2
from probloc_ros.geometry.transform_buffer import TIME_JUMP_THRESHOLD
from probloc_ros.geometry.transform_tree import Transform, Transforms, TransformTree
from probloc_ros.io.messages import Command, Imu, normalize_frame_id
from probloc_ros.models.cloud import Cloud
from probloc_ros.models.scan import MAX_SWEEP_DURATION, Observation, Scan
from probloc_ros.odometry.gyro_fusion import GyroFusion
from probloc_ros.odometry.imu import GyroIntegrator, InertialMotion
from probloc_ros.odometry.motion_sources import CommandMotion, MotionSource, OdometryMotion, TransformMotion
from probloc_ros.odometry.odometry_monitor import OdometryMonitor
from probloc_ros.preprocessing.sensor_input import SensorInput, TimeSpan, warm_up_sensors
from probloc_ros.settings.inputs import InputSettings

_INSTANT = (0.0, 0.0)
_STAMP_TOLERANCES = (0.0, 0.01, 0.03, 0.1, 0.2)  # s by which a scan may precede the first odometry or follow the last
_MAX_PENDING_RATE = 256  # pending scans per second of odometry_timeout
_NO_RANGES = np.zeros(0, np.float32)
_get_stamp = itemgetter(0)
_new = tuple.__new__  # twice as fast as a named tuple's constructor

# A reading's stamp and that of its last ray, the reading, its sensor and time span, and the sectors merged into it.
_PendingScan = tuple[float, float, Scan | Cloud, SensorInput, TimeSpan, tuple[Scan | Cloud, ...]]


class Paired(NamedTuple):
    """The result for one message. If its sector was merged into an earlier result, only `withheld` is set."""

    scan: Scan | Cloud
    observation: Observation | None
    problem: str = ""  # why there is no observation, or why it has no returns
    restarted: bool = False  # time has jumped back since the last observation: call Localizer.reset_odometry
    frozen_since: float | None = None  # the stamp of a frozen lidar's last measurement
    withheld: Observation | None = None  # the odometry, with no returns, of a scan that the filter must not get

    @property
    def is_merged(self) -> bool:
        """Whether the message is a sector whose rays are part of an earlier result's observation."""
        return self.withheld is not None and not self.problem


class Pairing:
    """Add the messages in order of arrival, then call `take` until it returns None."""

    def __init__(self, settings: InputSettings, transforms: Transforms | None = None, timeout: float = 0.0) -> None:
        """`timeout`, in seconds, overrides the setting `odometry_timeout`."""
        self.transforms = transforms = TransformTree() if transforms is None else transforms
        self.invalid_motion_count = 0  # motion messages that were not finite, or whose quaternion was zero
        self.pending_scans: list[_PendingScan] = []  # sorted by stamp
        self._settings = settings
        self._base_frame = base = normalize_frame_id(settings.base_frame_id)
        self._odom_frame = odom = normalize_frame_id(settings.odom_frame_id)
        self._world_frames = odom, normalize_frame_id(settings.global_frame_id)
        self._odometry = OdometryMotion(transforms, settings.odom_topic, odom, base)
        self.odometry_monitor = OdometryMonitor(odom, base)
        self._commands = CommandMotion(settings.cmd_vel_timeout)
        self._gyro = GyroIntegrator(transforms, base)
        self._inertial = InertialMotion(self._gyro)
        self._gyro_fusion: GyroFusion | None = None  # created by the first IMU reading
        sources: dict[str, MotionSource] = {"odom": self._odometry, "cmd_vel": self._commands, "lidar": self._inertial}
        self._source = sources.get(settings.motion_source) or TransformMotion(transforms, odom, base)
        self._results: deque[Paired] = deque()
        self._sensors: dict[str, SensorInput] = {}
        self._assembling_sensors: dict[str, SensorInput] = {}  # those with an incomplete revolution
        self._odometry_stamps: deque[float] = deque(maxlen=ODOMETRY_WINDOW)
        self._dynamic_frames: set[str] = set()  # the child frames of dynamic transforms
        self._max_sweep_duration = MAX_SWEEP_DURATION if settings.deskew else 0.0
        self._timeout = timeout or settings.odometry_timeout
        self._max_pending_count = _MAX_PENDING_RATE * max(self._timeout, 1.0)
        self._latest_arrival: tuple[ClockSelector, float] | None = None  # with the time of the scan's middle ray
        self._last_paired_stamp = -inf
        self._has_time_jumped = False
        warm_up_sensors()

    def add_transform(self, transform: Transform, static: bool = False) -> None:
        """Add a transform from /tf or /tf_static."""
        stamp, parent, child, rigid = transform
        if (normalized := normalize_rotation(rigid)) is None:
            self.invalid_motion_count += 1
            return
        transform = _new(Transform, (stamp, parent, child, normalized))
        if not self.odometry_monitor.accept_transform(transform, static):
            return
        self.transforms.add(transform, static)
        if parent == self._odom_frame and self._source is not self._odometry:
            self._odometry_stamps.append(stamp)
        if static or child not in self._dynamic_frames:
            for sensor in self._sensors.values():
                sensor.static_mount = None
            (self._dynamic_frames.discard if static else self._dynamic_frames.add)(child)

    def add_odometry(self, odometry: Transform) -> None:
        """Add the pose of an Odometry message."""
        stamp, parent, child, rigid = odometry
        if (normalized := normalize_rotation(rigid)) is None:
            self.invalid_motion_count += 1
            return
        self._odometry.add(_new(Transform, (stamp, parent, child, normalized)))
        if self._source is self._odometry:
            self._odometry_stamps.append(stamp)

    def add_command(self, command: Command) -> None:
        """Add a velocity command."""
        self.invalid_motion_count += not self._commands.add(command)

    def add_imu(self, reading: Imu) -> None:
        """Add an IMU reading. Its gyro gives the turns, beside the wheels or without them."""
        self.invalid_motion_count += not self._gyro.add_reading(reading)
        if self._gyro_fusion is None and reading.has_gyro and self._source is not self._inertial:
            self._gyro_fusion = GyroFusion(self._gyro)

    def add_estimated_odometry(self, stamp: float, odometry: Pose) -> None:
        """Add an estimate's stamp and odometry. They are used only if `motion_source` is lidar."""
        if self._source is self._inertial:
            self._inertial.add_estimated_odometry(stamp, odometry)

    def add_scan(self, scan: Scan | Cloud) -> None:
        """Add a scan or a cloud. `take` returns one result for each, with `scan_time_offset` added to its stamp."""
        sensor = self._sensors.get(scan.frame) or self._add_sensor(scan.frame)
        sensor.clock.add_scan_stamp(scan.stamp)
        if self._settings.scan_time_offset:
            scan = scan._replace(stamp=scan.stamp + self._settings.scan_time_offset)
        if scan.stamp < sensor.latest_stamp - TIME_JUMP_THRESHOLD:
            self.reset_time(scan.stamp)
        sensor.latest_stamp = self._inertial.latest_scan_stamp = scan.stamp
        if isinstance(scan, Cloud):
            scan = scan.thinned()
        elif scan.angle_min == sensor.latest_angle_min and not sensor.sector_assembler.is_active:
            self._enqueue_scan(sensor, scan, ())
            return
        else:
            sensor.latest_angle_min = scan.angle_min
        for revolution in sensor.sector_assembler.add_reading(scan):
            self._enqueue_scan(sensor, *revolution)
        if sensor.sector_assembler.sectors:
            self._assembling_sensors[scan.frame] = sensor
        else:
            self._assembling_sensors.pop(scan.frame, None)

    def reset_time(self, new_stamp: float = -inf) -> None:
        """Handle a backward jump in time: finish the pending scans, and discard all motion but the static transforms.

        Odometry that is already near `new_stamp` is kept: it jumped first, or only one scan's stamp was wrong.
        """
        self._results.extend(list(iter(lambda: self.take(finish=True), None)))
        for sensor in self._sensors.values():
            sensor.reset_history()
        if not abs(self._source.get_latest_stamp() - new_stamp) < TIME_JUMP_THRESHOLD:
            self.transforms.clear()
            self._odometry.buffer.clear()
        self._commands.clear()
        self._gyro.clear()
        self._has_time_jumped = True

    def has_scans(self) -> bool:
        """Return whether any scan has yet to be taken."""
        return bool(self.pending_scans or self._results or self._assembling_sensors)

    def take(self, finish: bool = False) -> Paired | None:
        """Return the oldest result that is ready, or None. With `finish`, no more messages will come."""
        if self._results:
            return self._results.popleft()
        while finish and self._assembling_sensors:
            _, sensor = self._assembling_sensors.popitem()
            for revolution in sensor.sector_assembler.flush():
                self._enqueue_scan(sensor, *revolution)
        pending = self.pending_scans
        if not pending:
            return None
        motion_stamp = self._source.get_latest_stamp()
        if self._latest_arrival:  # The node reads the queued motion only after the scans.
            clock, mid_time = self._latest_arrival
            clock.arrival_delays.append(motion_stamp - mid_time)
            self._latest_arrival = None
        index = -1
        for _, end, scan, sensor, span, merged in pending:
            index += 1
            if (
                (end <= motion_stamp and (sensor.static_mount or end <= sensor.get_latest_mount_stamp()))
                or finish
                or sensor.latest_stamp - end > self._timeout
                or len(pending) > self._max_pending_count
            ):
                del pending[index]
                paired = self._pair_scan(scan, span, sensor)
                for sector in merged:
                    self._results.append(self._pair_sector(sector, paired))
                return paired
        return None

    def get_odometry(self, stamp: float) -> Pose | None:
        """Return the base's pose in the odometry frame, or the nearest one if `stamp` is just outside the buffer."""
        rigid = self._get_nearest_pose(stamp)
        return rigid and to_se2(rigid)

    def _add_sensor(self, frame: str) -> SensorInput:
        clock = ClockSelector(self._odometry_stamps)
        self._sensors[frame] = SensorInput(frame, self._base_frame, self.transforms, self._source, clock)
        self._gyro.lidar_frames.add(frame)
        return self._sensors[frame]

    def _enqueue_scan(self, sensor: SensorInput, scan: Scan | Cloud, merged: tuple[Scan | Cloud, ...]) -> None:
        if isinstance(scan, Cloud):
            scan = scan.thinned() if merged else scan
            span = scan.get_time_span()
        else:
            if self._settings.sweep_duration:
                scan = scan._replace(time_increment=self._settings.sweep_duration / max(len(scan.ranges) - 1, 1))
            span = 0.0, scan.time_increment * (len(scan.ranges) - 1)
        if not (abs(span[0]) <= self._max_sweep_duration and abs(span[1]) <= self._max_sweep_duration):
            span = _INSTANT
        stamp = scan.stamp
        entry = stamp, stamp + span[1] if span[1] > 0 else stamp, scan, sensor, span, merged
        self._latest_arrival = sensor.clock, stamp + 0.5 * (span[0] + span[1])
        if self.pending_scans:
            insort(self.pending_scans, entry, key=_get_stamp)
        else:
            self.pending_scans.append(entry)

    def _pair_scan(self, scan: Scan | Cloud, span: TimeSpan, sensor: SensorInput) -> Paired:
        stamp = scan.stamp
        if scan.frame in self._world_frames and isinstance(scan, Cloud):
            return Paired(scan, None, f'the cloud is in "{scan.frame}", not on the robot. Use the raw topic.')
        if (base := self._source.get_pose(stamp) or self._get_nearest_pose(stamp)) is None:
            return Paired(scan, None, _describe_missing(self._source.name, stamp, self._source.get_latest_stamp()))
        if (mount := sensor.static_mount or sensor.get_mount(stamp)) is None:
            name = f'transform from "{self._base_frame}" to "{scan.frame}"'
            return Paired(scan, None, _describe_missing(name, stamp, sensor.get_latest_mount_stamp()))
        restarted = self._has_time_jumped and stamp < self._last_paired_stamp
        self._last_paired_stamp = stamp
        self._has_time_jumped = False
        observation = sensor.create_observation(scan, span, base, mount)
        if self._gyro_fusion:
            observation = self._gyro_fusion.fuse_observation(observation, span[1] if sensor.static_mount else 0.0)
        blindness = sensor.describe_blindness(observation.scan)
        if not blindness and (fault := sensor.describe_fault(scan, observation)):
            blank = observation.scan._replace(ranges=np.full(len(observation.scan.ranges), np.nan, np.float32))
            frozen_since = sensor.stale_detector.frozen_since
            return Paired(scan, None, fault, restarted, frozen_since, observation._replace(scan=blank))
        return _new(Paired, (scan, observation, blindness, restarted, None, None))

    def _pair_sector(self, sector: Scan | Cloud, revolution: Paired) -> Paired:
        """Return the result for a sector whose rays are part of `revolution`."""
        observation = revolution.observation or revolution.withheld
        if observation is None:
            return Paired(sector, None, revolution.problem)
        blank = observation.scan._replace(stamp=sector.stamp, ranges=_NO_RANGES, overhead=None)
        withheld = Observation(blank, self.get_odometry(sector.stamp) or observation.odometry, observation.mount)
        return Paired(sector, None, revolution.problem, False, revolution.frozen_since, withheld)

    def _get_nearest_pose(self, stamp: float) -> Rigid | None:
        latest_stamp = self._source.get_latest_stamp()
        if stamp > latest_stamp + _STAMP_TOLERANCES[-1]:
            return None
        poses = (self._source.get_pose(min(stamp + tolerance, latest_stamp)) for tolerance in _STAMP_TOLERANCES)
        return next(filter(None, poses), None)


def _describe_missing(name: str, stamp: float, latest_stamp: float) -> str:
    if latest_stamp == -inf:
        return f"there is no {name}. Check the frame names, and that it is published."
    if latest_stamp < stamp:
        return f"the newest {name} is {stamp - latest_stamp:.2f} s older than the scan. Check its rate and both clocks."
    return f"the scan is older than every {name}, by up to {latest_stamp - stamp:.2f} s. Check both clocks."
