"""Finds the odometry that TF's listeners see, and reports TF's faults to the `TransformMonitor`."""

from math import inf

from rclpy.node import Node

from probloc_ros.geometry.pose import Pose
from probloc_ros.geometry.se3 import to_se2, to_se3
from probloc_ros.geometry.transform_buffer import TransformBuffer, is_pose_jump
from probloc_ros.integrity.estimate import Estimate
from probloc_ros.integrity.health import MAX_CLOCK_OFFSET
from probloc_ros.integrity.transform_monitor import SETTLING_TIME, TransformFault, TransformMonitor
from probloc_ros.odometry.odometry_monitor import CONFLICT_TIMEOUT
from probloc_ros.ros.localizer.broadcaster import Broadcaster
from probloc_ros.ros.localizer.inputs import Inputs
from probloc_ros.ros.localizer.problem_log import ProblemLog
from probloc_ros.settings.node import Parameters


class TransformCheck:
    """Listeners compose map to odom with the odometry in TF, whatever `motion_source` the filter uses."""

    def __init__(self, node: Node, monitor: TransformMonitor, broadcaster: Broadcaster, problems: ProblemLog) -> None:
        self._node = node
        self._monitor = monitor
        self._broadcaster = broadcaster
        self._problems = problems
        self._filter_odometry = TransformBuffer()
        self._scan_stamp = -inf
        self._odometry_stamp = inf  # TF's newest at the last scan; inf if the scans themselves depend on it
        self._publisher_names = -inf, ""  # the stamp at which they were listed, and the list

    def lookup_odometry(self, inputs: Inputs, estimate: Estimate, settings: Parameters) -> Pose:
        """Return the base's pose in TF's odometry frame at the stamp of `estimate`; without one, the filter's."""
        stamp = self._scan_stamp = estimate.stamp
        odometry = estimate.odometry
        if settings.motion_source == "tf" or settings.publish_odom_tf:
            self._odometry_stamp = inf
            return odometry
        self._filter_odometry.add(stamp, to_se3(odometry))
        frames = settings.odom_frame_id, settings.base_frame_id
        self._odometry_stamp = inputs.pairing.transforms.get_latest_stamp(*frames)
        tf_stamp = min(stamp, self._odometry_stamp)
        rigid = inputs.pairing.transforms.lookup(*frames, tf_stamp) if tf_stamp > -inf else None
        if rigid is None:
            self._report_missing_odometry(settings)
            return odometry
        # If TF lags the scan, the filter's own odometry bridges the gap.
        earlier = self._filter_odometry.interpolate(tf_stamp)
        if earlier is None or is_pose_jump(to_se2(earlier), odometry, stamp - tf_stamp):
            return to_se2(rigid)
        return to_se2(rigid).compose(to_se2(earlier).between(odometry))

    def check_messages(self, inputs: Inputs, settings: Parameters, now: float) -> None:
        """Report stale odometry, and the jumps and other publishers in the /tf messages since the last call."""
        odometry = inputs.pairing.odometry_monitor
        present = now if abs(now - self._scan_stamp) < MAX_CLOCK_OFFSET else self._scan_stamp
        if present - max(self._odometry_stamp, odometry.latest_stamp) > settings.input_timeout:
            self._report_missing_odometry(settings)
        if (stamp := odometry.jump_stamp) is not None:
            odometry.jump_stamp = None
            cause = f'The transform from "{settings.odom_frame_id}" to the base has jumped, as when the drive restarts.'
            self._monitor.record_fault(TransformFault.ODOMETRY_JUMP, stamp + SETTLING_TIME, cause)
        if (stamp := odometry.conflict_stamp) is not None:
            odometry.conflict_stamp = None
            cause = f"{odometry.describe_conflict()} {self._list_publishers()}"
            self._report_fault(TransformFault.ODOMETRY_CONFLICT, stamp + CONFLICT_TIMEOUT, cause)
        if settings.tf_broadcast and not all(map(self._broadcaster.has_sent, inputs.received_corrections)):
            frames = f'from "{settings.global_frame_id}" to "{settings.odom_frame_id}"'
            cause = (
                f"Another node publishes the transform {frames}. "
                f"Stop it, or set tf_broadcast to false. {self._list_publishers()}"
            )
            self._report_fault(TransformFault.CORRECTION_CONFLICT, self._scan_stamp + CONFLICT_TIMEOUT, cause)
        inputs.received_corrections.clear()

    def _report_missing_odometry(self, settings: Parameters) -> None:
        if settings.tf_broadcast:
            frames = f'from "{settings.odom_frame_id}" to "{settings.base_frame_id}"'
            cause = f"TF has no current transform {frames}. If nothing else publishes it, set publish_odom_tf."
            self._report_fault(TransformFault.MISSING_ODOMETRY, self._scan_stamp + SETTLING_TIME, cause)

    def _report_fault(self, fault: TransformFault, end_stamp: float, cause: str) -> None:
        self._monitor.record_fault(fault, end_stamp, cause)
        self._problems.report(fault.name.lower().replace("_", " "), cause)

    def _list_publishers(self) -> str:
        """The graph query is slow, so its result is reused for `CONFLICT_TIMEOUT`."""
        if not abs(self._scan_stamp - self._publisher_names[0]) < CONFLICT_TIMEOUT:
            topic = self._node.resolve_topic_name("/tf")
            publishers = self._node.get_publishers_info_by_topic(topic)
            names = {f"{each.node_namespace.rstrip('/')}/{each.node_name}" for each in publishers}
            others = ", ".join(sorted(names - {self._node.get_fully_qualified_name()}))
            self._publisher_names = self._scan_stamp, f'The other nodes that publish on "{topic}": {others}.'
        return self._publisher_names[1]
