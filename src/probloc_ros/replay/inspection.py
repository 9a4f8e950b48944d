"""Inspects the start of a recording: which frames it has, and how its clocks compare."""

from collections import defaultdict
from dataclasses import dataclass, field
from itertools import islice
from math import inf
from statistics import median

from probloc_ros.errors import InputError
from probloc_ros.geometry.transform_tree import Link, Transform, TransformTree
from probloc_ros.io.bag_reader import Bag
from probloc_ros.io.messages import Imu, normalize_frame_id, parse_imu, parse_odometry, parse_transform, to_seconds

_INSPECTION_DURATION = 5.0  # s of recording, which usually contain every frame
_MAX_DELAY_SAMPLES = 500
_IMU_SAMPLE_COUNT = 400


@dataclass
class BagInspection:
    """The frames, transforms and timing that `inspect_bag` found."""

    tf_topics: list[str]
    static_topics: list[str]
    tree: TransformTree = field(default_factory=TransformTree)
    static_transforms: list[Transform] = field(default_factory=list)  # in order of arrival
    first_transforms: dict[Link, Transform] = field(default_factory=dict)  # of each link on /tf
    translating_links: set[Link] = field(default_factory=set)
    rotating_links: set[Link] = field(default_factory=set)
    lidar_frames: set[str] = field(default_factory=set)
    odometry_links: dict[str, Link] = field(default_factory=dict)  # by topic
    imus: dict[str, Imu] = field(default_factory=dict)  # by topic, with the median of the first accelerations
    delays: defaultdict[str | Link, list[float]] = field(default_factory=lambda: defaultdict(list))

    def record_transform(self, transform: Transform, receive_time: float) -> None:
        """Add a transform from /tf, and record whether its link translates or rotates."""
        link = transform.parent, transform.child
        self.tree.add(transform)
        self.record_timing(link, transform.stamp, receive_time)
        first_rigid = self.first_transforms.setdefault(link, transform).rigid
        if transform.rigid[:3] != first_rigid[:3]:
            self.translating_links.add(link)
        if transform.rigid[3:] != first_rigid[3:]:
            self.rotating_links.add(link)

    def record_timing(self, source: str | Link, stamp: float, receive_time: float) -> None:
        """Record one message's delay from stamp to arrival."""
        if len(self.delays[source]) < _MAX_DELAY_SAMPLES:
            self.delays[source].append(receive_time - stamp)

    def get_median_delay(self, source: str | Link) -> float:
        """Return the median seconds from stamp to arrival, for a topic or a dynamic link."""
        return median(self.delays[source] or [0.0])


def inspect_bag(bag: Bag, scan_topics: list[str], read_all_motion: bool = False) -> BagInspection:
    """Read all static transforms, each lidar's first seconds, and the motion in those seconds or in the whole bag."""
    tf_topics, static_topics = (_select_tf_topics(bag, name, scan_topics[0]) for name in ("tf", "tf_static"))
    inspection = BagInspection(tf_topics, static_topics)
    for _, _, message in bag.read_messages(inspection.static_topics):
        inspection.static_transforms += map(parse_transform, message.transforms)
    for transform in reversed(inspection.static_transforms):
        inspection.tree.add(transform, static=True)
    end_time = _inspect_lidars(bag, scan_topics, inspection)
    for topic, receive_time, message in bag.read_messages([*inspection.tf_topics, *bag.find_topics("Odometry")]):
        if receive_time > end_time and not read_all_motion:
            break
        if topic in inspection.tf_topics:
            for transform in map(parse_transform, message.transforms):
                inspection.record_transform(transform, receive_time)
        else:
            inspection.odometry_links[topic] = parse_odometry(message)[1:3]
            inspection.record_timing(topic, to_seconds(message.header.stamp), receive_time)
    for topic in bag.find_topics("Imu"):
        if readings := [parse_imu(message) for _, _, message in islice(bag.read_messages([topic]), _IMU_SAMPLE_COUNT)]:
            x, y, z = (median(axis) for axis in zip(*(reading.acceleration for reading in readings), strict=True))
            # A topic without a gyro has only zero rates. A simulated gyro at rest has them too, so all are checked.
            has_gyro = readings[0].has_gyro and any(
                any(parse_imu(message).rates) for _, _, message in bag.read_messages([topic])
            )
            inspection.imus[topic] = readings[0]._replace(acceleration=(x, y, z), has_gyro=has_gyro)
    return inspection


def _inspect_lidars(bag: Bag, scan_topics: list[str], inspection: BagInspection) -> float:
    """Record the lidars' frames and delays. Return the receive time at which the last lidar's inspection ended."""
    end_time = -inf
    for topic in scan_topics:
        start_time = inf
        for _, receive_time, message in bag.read_messages([topic]):
            start_time = min(start_time, receive_time)
            if receive_time > start_time + _INSPECTION_DURATION:
                break
            inspection.lidar_frames.add(normalize_frame_id(message.header.frame_id))
            inspection.record_timing(topic, to_seconds(message.header.stamp), receive_time)
            end_time = max(end_time, start_time + _INSPECTION_DURATION)
    if not inspection.lidar_frames:
        raise InputError(f"{bag.path}: no scan on {', '.join(scan_topics)} can be read. {' '.join(bag.warnings)}")
    return end_time


def _select_tf_topics(bag: Bag, name: str, scan_topic: str) -> list[str]:
    """Return the TF topic of the innermost namespace around `scan_topic`. Namespaced robots reuse frame names."""
    topics = [topic for topic in bag.find_topics("TFMessage") if topic.endswith(f"/{name}")]
    enclosing = [topic for topic in topics if scan_topic.startswith(topic.removesuffix(name))]
    return [max(enclosing, key=len)] if enclosing else topics if len(topics) == 1 else []
