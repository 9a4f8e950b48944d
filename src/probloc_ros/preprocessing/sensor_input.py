"""One lidar or depth camera on the base: its mount, and the conversion of its readings to observations."""

from functools import cache, cached_property
from math import ceil, inf, isnan

import numpy as np

from probloc_ros.calibration.clock_selection import ClockSelector
from probloc_ros.geometry.pose import Pose
from probloc_ros.geometry.se3 import Rigid, compose, extract_tilt, invert, to_matrix, to_se2
from probloc_ros.geometry.transform_buffer import is_pose_jump
from probloc_ros.geometry.transform_tree import Transforms
from probloc_ros.models.cloud import Cloud
from probloc_ros.models.scan import Mount, Observation, Scan
from probloc_ros.odometry.imu import InertialMotion
from probloc_ros.odometry.motion_sources import MotionSource
from probloc_ros.preprocessing.cloud_projection import Flattener
from probloc_ros.preprocessing.outlier_scan_detector import OutlierScanDetector
from probloc_ros.preprocessing.range_limit import RangeLimitEstimator
from probloc_ros.preprocessing.range_mask import FloorPlane, compute_floor_plane, mask_floor, mask_robot
from probloc_ros.preprocessing.sector_assembler import SectorAssembler
from probloc_ros.preprocessing.self_filter import SelfFilter
from probloc_ros.preprocessing.stale_scan_detector import StaleScanDetector

TimeSpan = tuple[float, float]  # s from a reading's stamp to its first ray, and to its last

_MAX_SWEEP_STEP = 0.051  # s between the odometry poses of a sweep
_MAX_RANGE_LIMIT_INTERVAL = 32  # scans between updates of the range limit; the interval grows to this from 1
_new = tuple.__new__  # twice as fast as a named tuple's constructor


class SensorInput:
    """A static mount is looked up once, and cached in `static_mount` until the caller sets that to None."""

    def __init__(
        self, frame: str, base: str, transforms: Transforms, motion: MotionSource, clock: ClockSelector
    ) -> None:
        self.latest_stamp = -inf  # Each sensor may have its own clock.
        self.latest_angle_min: float | None = None
        self.static_mount: Rigid | None = None
        self.clock = clock
        self.sector_assembler = SectorAssembler()
        self.stale_detector = StaleScanDetector()
        self._outlier_detector = OutlierScanDetector()
        self._range_limit = RangeLimitEstimator()
        self._range_limit_interval = self._range_limit_countdown = 1
        self._frames = base, frame
        self._transforms = transforms
        self._motion = motion
        self._inertial = motion if isinstance(motion, InertialMotion) else None
        self._tilted_mount: Rigid | None = None  # from which the next two were computed
        self._planar_mount = Mount()
        self._floor: FloorPlane | None = None
        self._self_filter = SelfFilter()

    def get_latest_mount_stamp(self) -> float:
        """Return the newest stamp at which the mount is known."""
        if self.static_mount:
            return inf
        if (stamp := self._transforms.get_latest_stamp(*self._frames)) == inf:
            self.static_mount = self._transforms.lookup(*self._frames, inf)
        return stamp

    def get_mount(self, stamp: float) -> Rigid | None:
        """Return the mount at `stamp`, or the latest one if TF does not cover `stamp`."""
        if mount := self.static_mount or self._transforms.lookup(*self._frames, stamp):
            return mount
        latest_stamp = self.get_latest_mount_stamp()
        return self._transforms.lookup(*self._frames, latest_stamp) if latest_stamp > -inf else None

    def create_observation(self, scan: Scan | Cloud, span: TimeSpan, base: Rigid, mount: Rigid) -> Observation:
        """Return the observation of a reading. `base` and `mount` are the poses at its stamp."""
        odometry = to_se2(base)
        viewpoint = self._inertial.predict_odometry(scan.stamp) if self._inertial else odometry
        tilted_mount = compose(extract_tilt(base), mount) if base[3] or base[4] else mount
        if isinstance(scan, Cloud):
            path = self._compute_path(scan.stamp, span, base, mount) if span[1] > span[0] else ()
            observation = self._flattener.observation(scan, viewpoint, tilted_mount, path)
            return observation._replace(odometry=odometry, max_time_offset=self.clock.max_time_offset)
        if tilted_mount is not self._tilted_mount:
            (xx, xy, _, x), (yx, yy, _, y), vertical_row = to_matrix(tilted_mount)
            self._tilted_mount = tilted_mount
            self._planar_mount = _new(Mount, (x, y, xx, xy, yx, yy))
            self._floor = compute_floor_plane(vertical_row)
        sweep = self._compute_sweep(scan.stamp, span[1], odometry, mount) if span[1] else ()
        self._range_limit_countdown -= 1
        if self._range_limit_countdown == 0:
            self._range_limit.update_limit(scan, viewpoint)
            self._range_limit_interval = min(self._range_limit_interval + 1, _MAX_RANGE_LIMIT_INTERVAL)
            self._range_limit_countdown = self._range_limit_interval
        if self._range_limit.limit < scan.range_max:
            scan = scan._replace(range_max=self._range_limit.limit)
        self_filter = self._self_filter
        if self_filter.has_own_points or self_filter.is_keyframe_due(viewpoint):
            scan = mask_robot(scan, self_filter, viewpoint)
        if self._floor:
            scan = mask_floor(scan, self._floor)
        return _new(Observation, (scan, odometry, self._planar_mount, sweep, self.clock.max_time_offset, ()))

    def describe_blindness(self, scan: Scan) -> str:
        """Return why none of the scan's rays can be used, or an empty string if some may be."""
        ranges, range_max = scan.ranges, scan.range_max
        if not len(ranges) or (isnan(ranges.item(0)) and isnan(np.fmin.reduce(ranges))):
            cause = "it is empty, or has no return from anything but the floor and the robot."
        elif range_max <= 0.0 or range_max <= scan.range_min:
            cause = f"its range_max is {range_max:g} m, so no reading is valid. Set it in the driver."
        else:
            return ""
        self._outlier_detector = OutlierScanDetector()  # The robot may move on meanwhile.
        return cause

    def describe_fault(self, reading: Scan | Cloud, observation: Observation) -> str:
        """Return why the `observation` of `reading` would mislead the filter, or an empty string if it would not."""
        if self.stale_detector.is_frozen(reading, observation.odometry):
            self._outlier_detector = OutlierScanDetector()
            return "the lidar is frozen: it repeats the same ranges. Restart its driver."
        if self.stale_detector.is_stale:
            return "it repeats the previous scan's ranges, although the robot has moved."
        if self._outlier_detector.is_outlier(observation.scan):
            return f"{self._outlier_detector.changed_fraction:.0%} of its ranges differ from the previous scan's."
        return ""

    def reset_history(self) -> None:
        """Forget the earlier readings, after a backward jump in time."""
        self.latest_stamp = -inf
        self.stale_detector = StaleScanDetector()
        self._outlier_detector = OutlierScanDetector()

    @cached_property
    def _flattener(self) -> Flattener:
        return Flattener()

    def _compute_sweep(self, stamp: float, duration: float, previous: Pose, mount: Rigid) -> tuple[Pose, ...]:
        """Return the odometry during a scan; empty if it is incomplete or jumps, which would distort the scan."""
        if self._inertial and self._inertial.gyro.get_heading(stamp + duration) is None:
            return ()
        if self.clock.burst_period and self.static_mount and not self._inertial:
            return self._compute_mean_sweep(stamp, duration, previous)
        step_count = ceil(abs(duration) / _MAX_SWEEP_STEP)
        step_duration = abs(duration) / step_count
        poses: tuple[Pose, ...] = ()
        for step in range(1, step_count + 1):
            time = stamp + duration * step / step_count
            if (base := self._motion.get_pose(time)) is None:
                return ()
            if is_pose_jump(previous, pose := to_se2(base), step_duration):
                return ()
            previous = pose
            if not self.static_mount and (moved_mount := self.get_mount(time)):
                pose = pose.compose(to_se2(compose(moved_mount, invert(mount))))  # attributed to the base
            poses += (pose,)
        return poses

    def _compute_mean_sweep(self, stamp: float, duration: float, odometry: Pose) -> tuple[Pose, ...]:
        """Return the sweep at the mean velocity over one burst period, within which the odometry's stamps are wrong."""
        period, end_stamp = self.clock.burst_period, stamp + max(duration, 0.0)
        start, end = self._motion.get_pose(end_stamp - period), self._motion.get_pose(end_stamp)
        if start is None or end is None or is_pose_jump(to_se2(start), to_se2(end), period):
            return ()
        return (odometry.compose([value * duration / period for value in to_se2(start).between(to_se2(end))]),)

    def _compute_path(self, stamp: float, span: TimeSpan, base: Rigid, mount: Rigid) -> list[Rigid]:
        """Return the sensor's pose at the start, middle and end of a cloud, in the base's level frame at `stamp`.

        The result is empty if the odometry is incomplete or jumps.
        """
        origin = compose(extract_tilt(base), invert(base))
        path = []
        for seconds in (span[0], (span[0] + span[1]) / 2, span[1]):
            if self._inertial:
                step = self._inertial.predict_step(stamp, seconds)
            elif (pose := self._motion.get_pose(stamp + seconds)) and not is_pose_jump(
                to_se2(base), to_se2(pose), abs(seconds)
            ):
                step = compose(origin, pose)
            else:
                return []
            path.append(compose(step, self.get_mount(stamp + seconds) or mount))
        return path


@cache
def warm_up_sensors() -> None:
    """Compile the kernels for 2D scans, or load them from the cache, before the first scan needs them."""
    scan = Scan(0.0, np.ones(2), 0.0, 1.0)
    mask_floor(mask_robot(scan, SelfFilter(), Pose()), FloorPlane(0.0, 0.0, 0.0))
    OutlierScanDetector().is_outlier(scan)
    RangeLimitEstimator().update_limit(scan, Pose())
