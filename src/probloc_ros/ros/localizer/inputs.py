"""The node's subscriptions to scans and motion, which feed `Pairing` and the flight recorder."""

from collections.abc import Iterator
from time import monotonic

from geometry_msgs.msg import PoseWithCovarianceStamped, Twist, TwistStamped
from nav_msgs.msg import Odometry
from rclpy.node import Node
from rclpy.qos import QoSProfile, ReliabilityPolicy
from rclpy.serialization import deserialize_message
from rclpy.subscription import Subscription
from sensor_msgs.msg import Imu, LaserScan
from tf2_msgs.msg import TFMessage

from probloc_ros.errors import InputError
from probloc_ros.geometry.transform_tree import Transform
from probloc_ros.io.incident_bag import POSE_MEASUREMENT, TF, Channel
from probloc_ros.io.messages import parse_command, parse_odometry, reading_from
from probloc_ros.io.pose_measurements import MEASUREMENT_TOPIC, check_measurement_stamp, parse_pose_measurement
from probloc_ros.localizer.pairing import Paired, Pairing
from probloc_ros.models.cloud import Cloud
from probloc_ros.models.measurement import PoseMeasurement
from probloc_ros.models.scan import Scan
from probloc_ros.ros import cdr, qos
from probloc_ros.ros.localizer.flight_recorder import FlightRecorder
from probloc_ros.ros.localizer.input_monitor import InputMonitor
from probloc_ros.ros.localizer.problem_log import ProblemLog
from probloc_ros.ros.localizer.sensor_subscriptions import match_publishers
from probloc_ros.ros.polled_subscriptions import PolledSubscriptions, take_messages
from probloc_ros.ros.transforms import create_transform_store
from probloc_ros.settings.node import Parameters

_MOTION_DEPTH = 1000  # Motion messages queue up between scans.
_TYPE_CHECK_DELAY = 0.5  # s without a message, after which a sensor topic's type is checked
_MOTION_QOS = QoSProfile(depth=_MOTION_DEPTH, reliability=ReliabilityPolicy.BEST_EFFORT)


class Inputs:
    """Scans wake the node. Motion messages do so only while a scan is waiting for them."""

    def __init__(
        self,
        node: Node,
        poller: PolledSubscriptions,
        settings: Parameters,
        problems: ProblemLog,
        recorder: FlightRecorder,
    ) -> None:
        self._node = node
        self._poller = poller
        self._settings = settings
        self._problems = problems
        self._recorder = recorder
        self._channels: dict[Subscription, Channel] = {}
        self.pairing = Pairing(settings, create_transform_store())
        self.monitor = InputMonitor(node)
        self.received_corrections: list[Transform] = []  # from map to odom, including the node's own
        topics = dict.fromkeys([settings.scan_topic, *settings.extra_scan_topics])
        self._sensors = {topic: poller.subscribe(LaserScan, topic, qos.SENSOR, raw=True) for topic in topics}
        self._next_type_checks = dict.fromkeys(topics, 0.0)
        self._tf_static = poller.subscribe(TFMessage, "/tf_static", qos.TF_STATIC, raw=True)
        self._tf = poller.subscribe(TFMessage, "/tf", _MOTION_DEPTH, raw=True)
        message_type, topic = {
            "odom": (Odometry, settings.odom_topic),
            "cmd_vel": (TwistStamped if settings.enable_stamped_cmd_vel else Twist, settings.cmd_vel_topic),
        }.get(settings.motion_source, (None, ""))
        self._motion = [poller.subscribe(message_type, topic, _MOTION_QOS, raw=True)] if message_type else []
        has_imu = settings.imu_topic != "none"
        self._imu = [poller.subscribe(Imu, settings.imu_topic, _MOTION_QOS, raw=True)] if has_imu else []
        self._measurements = poller.subscribe(PoseWithCovarianceStamped, MEASUREMENT_TOPIC, _MOTION_QOS, raw=True)
        self._channels[self._measurements] = POSE_MEASUREMENT  # Replay looks for this name, despite any remapping.
        self.motion_subscriptions = [*self._motion, *self._imu, self._tf_static, self._tf, self._measurements]

    @property
    def scan_subscriptions(self) -> list[Subscription]:
        """The subscriptions to lidars and depth cameras."""
        return list(self._sensors.values())

    @property
    def subscriptions(self) -> list[Subscription]:
        """The subscriptions to sensors and to motion."""
        return self.scan_subscriptions + self.motion_subscriptions

    def get_wake_subscriptions(self) -> list[Subscription]:
        """Return the subscriptions to wait on. A velocity command may have no stamp, so it is read on arrival."""
        if self.pairing.pending_scans:
            return self.subscriptions
        return self.scan_subscriptions + (self._motion if self._settings.motion_source == "cmd_vel" else [])

    def read_scans(self, now: float) -> Iterator[tuple[str, float]]:
        """Pass the queued scans to `pairing`. Yield the frame and the stamp of each."""
        for topic in self._sensors:
            if monotonic() > self._next_type_checks[topic]:
                self._next_type_checks[topic] = monotonic() + _TYPE_CHECK_DELAY
                self._sensors[topic] = match_publishers(self._node, self._poller, topic, self._sensors[topic])
            subscription = self._sensors[topic]
            for data in self._take_recorded(subscription, now, "sensor"):
                self._next_type_checks[topic] = monotonic() + _TYPE_CHECK_DELAY
                try:
                    scan = _parse_reading(data, subscription.msg_type)
                except InputError as error:
                    self._problems.report("scan", f'Skipped on "{subscription.topic_name}": {error}')
                    continue
                self.pairing.add_scan(scan)
                stamp = scan.stamp + self._settings.scan_time_offset
                self.monitor.record_scan(subscription, scan.frame, now - stamp)
                yield scan.frame, stamp

    def take_synchronized_scans(self, now: float) -> list[Paired]:
        """Read the motion messages, and return the scans that no longer wait for any."""
        self.read_motion(now)
        ready = list(iter(self.pairing.take, None))
        for paired in ready:
            self.monitor.record_pairing(paired)
        return ready

    def read_motion(self, now: float) -> None:
        """Pass all queued transforms and motion messages to `pairing`."""
        pairing = self.pairing
        settings = self._settings
        skipped_count = pairing.invalid_motion_count
        for data in take_messages(self._tf_static):
            self._recorder.add_static_transforms(data)
            for transform in cdr.parse_transforms(data):
                pairing.add_transform(transform, static=True)
        for data in take_messages(self._tf):
            self._recorder.add_message(now, TF, data)
            for transform in cdr.parse_transforms(data):
                if transform.child == settings.odom_frame_id and transform.parent == settings.global_frame_id:
                    self.received_corrections.append(transform)
                else:
                    pairing.add_transform(transform)
        for subscription in self._motion:
            for data in self._take_recorded(subscription, now):
                message = deserialize_message(data, subscription.msg_type)
                if settings.motion_source == "odom":
                    pairing.add_odometry(parse_odometry(message))
                else:
                    pairing.add_command(parse_command(message, now))
        for subscription in self._imu:
            for data in self._take_recorded(subscription, now):
                pairing.add_imu(cdr.parse_imu_reading(data))
        if pairing.invalid_motion_count > skipped_count:
            self._problems.report("motion", "Skipped a transform or motion message with NaN or a zero quaternion.")

    def read_measurements(self, now: float) -> Iterator[PoseMeasurement]:
        """Yield the queued absolute measurements that are valid, and report the others."""
        for data in self._take_recorded(self._measurements, now):
            message = deserialize_message(data, PoseWithCovarianceStamped)
            topic = self._measurements.topic_name
            try:
                measurement = parse_pose_measurement(message, self._settings.global_frame_id, topic)
                check_measurement_stamp(measurement, now)
            except InputError as error:
                self._problems.report("measurement", f'Skipped a measurement on "{topic}": {error}')
                continue
            yield measurement

    def _take_recorded(self, subscription: Subscription, now: float, role: str = "") -> Iterator[bytes]:
        """Yield the queued messages of a raw `subscription`, after passing them to the flight recorder."""
        if (channel := self._channels.get(subscription)) is None:
            message_type = subscription.msg_type
            type_name = f"{message_type.__module__.partition('.')[0]}/msg/{message_type.__name__}"
            channel = self._channels[subscription] = Channel(subscription.topic_name, type_name, role)
        for data in take_messages(subscription):
            self._recorder.add_message(now, channel, data)
            yield data


def _parse_reading(data: bytes, message_type: type) -> Scan | Cloud:
    if message_type is LaserScan:
        return cdr.parse_laser_scan(data)
    return reading_from(deserialize_message(data, message_type))
