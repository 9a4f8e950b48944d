"""Passes a recording's messages to the scan synchronizer in the order in which a node would receive them."""

from collections.abc import Iterator
from itertools import islice
from time import process_time
from typing import Any, NamedTuple, TypeVar

from probloc_ros.errors import InputError
from probloc_ros.io.bag_reader import Bag
from probloc_ros.io.cloud_messages import warm_up_decoding
from probloc_ros.io.incident_bag import SEARCH_REQUEST
from probloc_ros.io.initial_pose import InitialPose, parse_initial_pose
from probloc_ros.io.messages import (
    normalize_frame_id,
    parse_command,
    parse_imu,
    parse_odometry,
    parse_transform,
    reading_from,
    to_seconds,
)
from probloc_ros.io.pose_measurements import check_measurement_stamp, parse_pose_measurement
from probloc_ros.localizer.pairing import Paired, Pairing
from probloc_ros.models.measurement import PoseMeasurement
from probloc_ros.preprocessing.cloud_projection import warm_up_clouds
from probloc_ros.replay.discovery import ReplayInputs
from probloc_ros.replay.sensor_topics import is_cloud_topic

_READ_AHEAD_COUNT = 64
Item = TypeVar("Item")


class ScanArrival(NamedTuple):
    """A scan, at the earliest time at which a node could process it."""

    time: float  # s since the first scan arrived
    paired: Paired
    cpu_time: float  # s spent on synchronizing the scan, and on projecting it if it is a cloud
    initial_pose: InitialPose | None  # one that arrived since the previous scan
    measurements: list[PoseMeasurement]  # likewise
    is_search_requested: bool  # since the previous scan, and before `initial_pose`


class MessageFeed:
    """A single-use iterable. `skipped_messages` has each topic's number of invalid messages, and the first error."""

    def __init__(self, bag: Bag, inputs: ReplayInputs, odometry_timeout: float = 0.0) -> None:
        self.pairing = Pairing(inputs.settings, timeout=odometry_timeout)
        self.skipped_messages: dict[str, tuple[int, str]] = {}
        self._bag = bag
        self._inputs = inputs
        self._child_frames = {child for _, child in inputs.links}
        self._cloud_topics = {topic for topic in inputs.scan_topics if is_cloud_topic(bag, topic)}
        self._initial_pose: InitialPose | None = None
        self._is_search_requested = False
        self._measurements: list[PoseMeasurement] = []
        self._cpu_time = 0.0
        if self._cloud_topics:
            warm_up_decoding()
            warm_up_clouds()
        for transform in inputs.static_transforms + inputs.mount_candidates[:1]:
            self.pairing.add_transform(transform, static=True)

    def __iter__(self) -> Iterator[ScanArrival]:
        # Without odometry the synchronizer takes its velocity from each estimate, so it must not read ahead.
        return (
            self._generate_arrivals()
            if self._inputs.settings.motion_source == "lidar"
            else _read_ahead(self._generate_arrivals())
        )

    def _generate_arrivals(self) -> Iterator[ScanArrival]:
        inputs = self._inputs
        handlers = {
            **dict.fromkeys(inputs.tf_topics + inputs.static_topics, self._add_transforms),
            **dict.fromkeys(inputs.scan_topics, self._add_scan),
            inputs.motion_topic or "": self._add_motion,
            inputs.imu_topic or "": self._add_imu,
            inputs.initial_pose_topic or "": self._add_initial_pose,
            inputs.measurement_topic or "": self._add_measurement,
            SEARCH_REQUEST.topic: self._add_search_request,
        }
        messages = self._bag.read_messages(list(handlers))
        start = None
        time = 0.0
        for topic, receive_time, message in messages if self._cloud_topics else _read_ahead(messages):
            try:
                handlers[topic](topic, receive_time, message)
            except InputError as error:
                if topic not in self._cloud_topics and topic not in (
                    inputs.initial_pose_topic,
                    inputs.measurement_topic,
                ):
                    raise
                self._count_skipped_message(topic, error)
            if self.pairing.has_scans():
                start = receive_time if start is None else start
                time = max(time, receive_time - start)
                yield from self._take_ready_scans(time, finish=False)
        yield from self._take_ready_scans(time, finish=True)

    def _take_ready_scans(self, time: float, finish: bool) -> Iterator[ScanArrival]:
        while self.pairing.has_scans():
            start = process_time()
            paired = self.pairing.take(finish)
            self._cpu_time += process_time() - start
            if paired is None:
                return
            requests = self._initial_pose, self._take_measurements(paired), self._is_search_requested
            arrival = ScanArrival(time, paired, self._cpu_time, *requests)
            self._cpu_time = 0.0
            self._initial_pose, self._is_search_requested = None, False
            yield arrival

    def _take_measurements(self, paired: Paired) -> list[PoseMeasurement]:
        measurements = []
        for measurement in self._measurements:
            try:
                check_measurement_stamp(measurement, paired.scan.stamp)
                measurements.append(measurement)
            except InputError as error:
                self._count_skipped_message(self._inputs.measurement_topic or "", error)
        self._measurements.clear()
        return measurements

    def _count_skipped_message(self, topic: str, error: InputError) -> None:
        count, first_error = self.skipped_messages.get(topic, (0, str(error)))
        self.skipped_messages[topic] = count + 1, first_error

    def _add_measurement(self, topic: str, receive_time: float, message: Any) -> None:
        frame = normalize_frame_id(self._inputs.settings.global_frame_id)
        self._measurements.append(parse_pose_measurement(message, frame, topic))

    def _add_scan(self, topic: str, receive_time: float, message: Any) -> None:
        if topic not in self._cloud_topics:
            self.pairing.add_scan(reading_from(message))
            return
        start = process_time()
        self.pairing.add_scan(reading_from(message))
        self._cpu_time += process_time() - start

    def _add_transforms(self, topic: str, receive_time: float, message: Any) -> None:
        for each in message.transforms:
            if (child := normalize_frame_id(each.child_frame_id)) in self._child_frames:
                parent = normalize_frame_id(each.header.frame_id)
                if (parent, child) not in self._inputs.links and parent != self._inputs.settings.odom_frame_id:
                    self._child_frames.add(parent)  # The frame has been re-parented.
                self.pairing.add_transform(parse_transform(each), topic in self._inputs.static_topics)

    def _add_motion(self, topic: str, receive_time: float, message: Any) -> None:
        source = self._inputs.settings.motion_source
        if source == "odom":
            self.pairing.add_odometry(parse_odometry(message))
        elif source == "lidar":
            self._add_imu(topic, receive_time, message)
        else:
            self.pairing.add_command(parse_command(message, receive_time - self._inputs.recorder_clock_offset))

    def _add_imu(self, topic: str, receive_time: float, message: Any) -> None:
        self.pairing.add_imu(parse_imu(message))

    def _add_search_request(self, topic: str, receive_time: float, message: Any) -> None:
        self._initial_pose, self._is_search_requested = None, True

    def _add_initial_pose(self, topic: str, receive_time: float, message: Any) -> None:
        settings = self._inputs.settings
        self._initial_pose = parse_initial_pose(message, normalize_frame_id(settings.global_frame_id))
        if settings.motion_source != "lidar":
            self._initial_pose = self._initial_pose._replace(
                odometry=self.pairing.get_odometry(to_seconds(message.header.stamp))
            )


def _read_ahead(items: Iterator[Item]) -> Iterator[Item]:
    """Yield `items`, produced in batches. Alternating stages for each item would evict each other's cached data."""
    while batch := list(islice(items, _READ_AHEAD_COUNT)):
        yield from batch
