"""Publishes the pose and the transform from map to odom, which stays valid while scans arrive."""

from collections import deque
from math import inf
from time import monotonic

import numpy as np
from geometry_msgs.msg import PoseWithCovarianceStamped
from rclpy.node import Node
from tf2_msgs.msg import TFMessage

from probloc_ros.geometry.pose import Pose, wrap
from probloc_ros.geometry.transform_buffer import TIME_JUMP_THRESHOLD
from probloc_ros.geometry.transform_tree import Transform
from probloc_ros.integrity.estimate import Estimate
from probloc_ros.integrity.map_to_odom import MapToOdomCorrection
from probloc_ros.integrity.transform_monitor import TransformMonitor
from probloc_ros.ros import cdr, qos
from probloc_ros.settings.node import Parameters

_MAX_CLOCK_OFFSET = 10.0  # s. For scans stamped further from the node's time, the transform is not repeated.
_MAX_SCAN_INTERVAL = 2.0  # s
_MIN_SCAN_TIMEOUT = 0.3  # s. Scans have stopped after this long, or after three recent intervals if that is more.
_STAMP_INCREMENT = 1e-4  # s. tf2 ignores a transform whose stamp it already has.
_MIN_REPEAT_INTERVAL = 0.01  # s
_ECHO_DEPTH = 1000  # transforms that can be queued in the node's own subscription to /tf


class Broadcaster:
    """Post-dates each scan's transform, and repeats it where late or unusable scans would let it expire."""

    def __init__(
        self, node: Node, map_to_odom: MapToOdomCorrection, monitor: TransformMonitor, settings: Parameters
    ) -> None:
        self._pose_publisher = node.create_publisher(PoseWithCovarianceStamped, "amcl_pose", qos.LATCHED)
        self._tf_publisher = node.create_publisher(TFMessage, "/tf", qos.TF)
        self._map_to_odom = map_to_odom
        self._monitor = monitor
        self._settings = settings
        self._sent_positions: deque[tuple[float, float]] = deque(maxlen=_ECHO_DEPTH)  # newest first
        self._sent_stamp = self._last_time = self._arrival_time = -inf
        self._scan_interval = 0.0

    def configure(self, settings: Parameters) -> None:
        """Apply `settings`."""
        if settings.transform_tolerance < self._settings.transform_tolerance or not self._settings.tf_broadcast:
            self._sent_stamp = -inf
        if not settings.tf_broadcast:
            self._monitor.clear_corrections()
        self._monitor.tolerance = settings.transform_tolerance
        self._settings = settings

    def record_scan(self, age: float) -> None:
        """Record that a scan, usable or not, has arrived `age` seconds after its stamp."""
        if abs(age) < _MAX_CLOCK_OFFSET:
            interval = max(monotonic() - self._arrival_time, 0.9 * self._scan_interval)
            self._scan_interval = min(interval, _MAX_SCAN_INTERVAL)
            self._arrival_time = monotonic()

    def reset_stamps(self) -> None:
        """Start a new series of stamps, because the clock was reset."""
        self._sent_stamp = -inf
        self._monitor.clear_corrections()

    def has_sent(self, transform: Transform) -> bool:
        """Return whether a `transform` from map to odom, received on /tf, is one of this node's."""
        return transform.rigid[:2] in self._sent_positions

    def publish_estimate(self, estimate: Estimate, odometry: Pose, now: float) -> bytes:
        """Publish the transforms and the pose, if there is one. Return the serialized pose, or no bytes."""
        settings = self._settings
        map_to_odom = self._map_to_odom
        if settings.publishes_odometry:
            self._publish_transform(estimate.stamp, settings.odom_frame_id, settings.base_frame_id, odometry)
        if map_to_odom.correction is None:
            return b""
        self._publish_scan_correction(estimate.stamp, now)
        if (pose := estimate.pose) is None or (covariance := estimate.covariance) is None:
            return b""
        if settings.confirm_relocations and not map_to_odom.is_following and (held := map_to_odom.pose):
            offset = np.array([pose.x - held.x, pose.y - held.y, wrap(pose.yaw - held.yaw)])
            pose = held  # A filter that fuses this pose must wait for the operator too.
            covariance = covariance + np.diag(offset**2)
        message = cdr.serialize_pose_with_covariance(estimate.stamp, settings.global_frame_id, pose, covariance)
        self._pose_publisher.publish(message)
        return message

    def repeat_correction(self, now: float) -> float:
        """Repeat the correction once half its tolerance has passed. Return the seconds until that is next due."""
        self._check_clock(now)
        tolerance = self._settings.transform_tolerance
        if self._map_to_odom.correction is None or not tolerance or not self._are_scans_arriving():
            return inf
        if self._sent_stamp - now < tolerance / 2:
            self._publish_correction(now, now)
        return max(self._sent_stamp - now - tolerance / 2, _MIN_REPEAT_INTERVAL)

    def _publish_scan_correction(self, stamp: float, now: float) -> None:
        if stamp - now > _MAX_CLOCK_OFFSET and self._are_scans_arriving():
            return  # One stamp far in the future would make every listener reject all that follow.
        self._check_clock(now)
        self._publish_correction(stamp, min(stamp, now) if abs(now - stamp) < _MAX_CLOCK_OFFSET else stamp)
        self.repeat_correction(now)

    def _are_scans_arriving(self) -> bool:
        return monotonic() - self._arrival_time <= max(3 * self._scan_interval, _MIN_SCAN_TIMEOUT)

    def _check_clock(self, now: float) -> None:
        if now < self._last_time - TIME_JUMP_THRESHOLD:
            self.reset_stamps()
        self._last_time = now

    def _publish_correction(self, stamp: float, valid_from: float) -> None:
        """tf2 only interpolates, so the first transform of a series is also sent with the stamp `valid_from`."""
        settings = self._settings
        valid_until = max(stamp + settings.transform_tolerance, self._sent_stamp + _STAMP_INCREMENT)
        if (correction := self._map_to_odom.correction) and settings.tf_broadcast:
            is_first = self._sent_stamp == -inf and valid_from < valid_until
            self._sent_positions.appendleft(correction[:2])
            for each in (valid_from, valid_until) if is_first else (valid_until,):
                self._publish_transform(each, settings.global_frame_id, settings.odom_frame_id, correction)
                self._monitor.record_correction(each, correction)
        self._sent_stamp = valid_until

    def _publish_transform(self, stamp: float, parent: str, child: str, pose: Pose) -> None:
        self._tf_publisher.publish(cdr.serialize_transform(stamp, parent, child, pose))
