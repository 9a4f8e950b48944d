"""Saves the pose for a restart. It writes on the executor's thread, so that no scan waits for the disk."""

import os
from math import inf
from pathlib import Path

from rclpy.clock import Clock, ClockType
from rclpy.node import Node

from probloc_ros.errors import InputError
from probloc_ros.geometry.pose import Pose
from probloc_ros.integrity.estimate import Estimate
from probloc_ros.io.saved_pose import SavedPose, load_pose, save_pose
from probloc_ros.ros.localizer.paths import get_default_path
from probloc_ros.ros.localizer.problem_log import ProblemLog
from probloc_ros.settings.node import Parameters

_MIN_CHANGE = (0.03, 0.03)  # m and rad that count as motion. A parked robot must not wear out its flash memory.
_PARKED_AFTER = 1.0  # s without motion


class PoseStore:
    """Active if `initialize_at_saved_pose` or `saved_pose_filepath` is set."""

    def __init__(self, node: Node, settings: Parameters, problems: ProblemLog) -> None:
        self._node = node
        self._problems = problems
        self._timer = None
        self._urgent_save = node.create_guard_condition(self.save_pose)
        self._latest: SavedPose | None = None
        self._rest_odometry: Pose | None = None  # the odometry at `_motion_stamp`
        self._motion_stamp = -inf
        self.configure(settings)

    def configure(self, settings: Parameters) -> None:
        """Apply `settings`."""
        self._path = Path(settings.saved_pose_filepath or get_default_path(self._node, ".yaml")).expanduser()
        self._settings = settings
        self._written: SavedPose | None = None
        if self._timer:
            self._node.destroy_timer(self._timer)
            self._timer = None
        if (settings.initialize_at_saved_pose or settings.saved_pose_filepath) and settings.save_pose_rate > 0:
            period = min(1 / settings.save_pose_rate, 1e6)
            clock = Clock(clock_type=ClockType.STEADY_TIME)
            self._timer = self._node.create_timer(period, self.save_pose, clock=clock)

    def load_pose(self, map_checksum: str) -> SavedPose | None:
        """Return the pose to resume from, if `initialize_at_saved_pose` is set and the file is valid."""
        if not self._settings.initialize_at_saved_pose:
            return None
        if not os.path.lexists(self._path):
            self._node.get_logger().info(f"No pose has been saved in {self._path} yet.")
            return None
        try:
            saved = load_pose(self._path, self._settings.global_frame_id, map_checksum)
        except InputError as error:
            self._node.get_logger().warning(f"Not resuming from a saved pose. {error}")
            return None
        self._latest = saved._replace(is_clean_exit=False)
        return saved

    def record_estimate(self, estimate: Estimate, is_confirmed: bool, map_checksum: str) -> None:
        """Update the pose to save. While it is not confirmed, the last confirmed one is kept and marked as moving."""
        if not self._timer:
            return
        if not (self._rest_odometry and self._rest_odometry.is_within(estimate.odometry, _MIN_CHANGE)):
            self._motion_stamp = estimate.stamp if self._rest_odometry else -inf
            self._rest_odometry = estimate.odometry
        previous = self._latest
        if is_confirmed and estimate.pose:
            is_moving = abs(estimate.stamp - self._motion_stamp) < _PARKED_AFTER
            frame = self._settings.global_frame_id
            self._latest = SavedPose(estimate.pose, frame, estimate.stamp, map_checksum, is_moving)
        elif previous:
            self._latest = previous._replace(is_moving=True)
        if self._latest and self._latest.is_moving and self._written and not self._written.is_moving:
            self._urgent_save.trigger()  # A power cut before the next period must not find the robot marked as parked.

    def save_pose(self, is_clean_exit: bool = False) -> None:
        """Write the file, if its content has changed."""
        if not self._timer or not self._latest:
            return
        latest = self._latest._replace(is_clean_exit=is_clean_exit)
        written = self._written
        is_unchanged = written and latest._replace(pose=written.pose, stamp=written.stamp) == written
        if written and is_unchanged and written.pose.is_within(latest.pose, _MIN_CHANGE):
            return
        try:
            save_pose(self._path, latest)
            self._written = latest
        except InputError as error:
            self._written = None
            self._problems.report("saved pose", f"The pose is not being saved. {error}")
