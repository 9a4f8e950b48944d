"""Selects the scan or cloud topics of a recording."""

import re
from itertools import islice

import numpy as np

from probloc_ros.errors import InputError
from probloc_ros.io import livox
from probloc_ros.io.bag_reader import Bag
from probloc_ros.io.messages import normalize_frame_id, reading_from, to_seconds
from probloc_ros.io.topics import select_topic
from probloc_ros.models.cloud import Cloud
from probloc_ros.preprocessing.vertical_surface_filter import is_planar
from probloc_ros.settings import Settings

_DERIVED_CLOUD_NAME = re.compile("map|registered|voxel")  # published by SLAM and costmaps, never by a sensor
_SAMPLE_COUNT = 5  # messages that are compared on each topic


def is_cloud_topic(bag: Bag, topic: str) -> bool:
    """Return whether the messages on `topic` are point clouds."""
    return bag.topics[topic].message_type in ("sensor_msgs/msg/PointCloud2", *livox.MESSAGE_TYPES)


def select_scan_topic(bag: Bag, requested: str, configured: str) -> str:
    """Return the `requested` topic, or else the one named `configured`, or else the only suitable one.

    A 2D lidar is preferred, since the map was most likely made with it. A scan that a 3D lidar's driver extracts from
    its cloud is not a 2D lidar: it is one ring, which may point far above the horizon.
    """
    scans = bag.find_topics("LaserScan", "MultiEchoLaserScan")
    clouds = sorted(topic for topic in bag.topics if is_cloud_topic(bag, topic))
    sensor_clouds = [topic for topic in clouds if not _DERIVED_CLOUD_NAME.search(topic)]
    configured_suffix = "/" + configured.strip("/")
    is_explicit = configured != Settings.scan_topic and any(topic.endswith(configured_suffix) for topic in scans)
    if not (requested or is_explicit):
        sources = {scan: _find_source_cloud(bag, scan, sensor_clouds) for scan in scans}
        scans = [scan for scan, source in sources.items() if not source]
        sensor_clouds = sorted(set(filter(None, sources.values()))) or sensor_clouds
    candidates = sorted(scans + clouds)
    if requested or not candidates or any(topic.endswith(configured_suffix) for topic in candidates):
        description = "LaserScan" if scans else "LaserScan or PointCloud2"
        return select_topic(bag, candidates, description, "--scan-topic", requested, configured)
    single_echo_scans = [topic for topic in bag.find_topics("LaserScan") if topic in scans]
    candidates = single_echo_scans or scans or sensor_clouds or clouds
    return select_topic(bag, candidates, "LaserScan" if scans else "PointCloud2", "--scan-topic", None, configured)


def _find_source_cloud(bag: Bag, scan_topic: str, cloud_topics: list[str]) -> str | None:
    """Return the 3D cloud topic that comes from the same sensor as `scan_topic`, if there is one.

    The two then have the same frame, or the same namespace and stamps.
    """
    if not cloud_topics:
        return None
    headers = [message.header for _, _, message in islice(bag.read_messages([scan_topic]), _SAMPLE_COUNT)]
    frames = {normalize_frame_id(header.frame_id) for header in headers}
    stamps = {to_seconds(header.stamp) for header in headers}
    namespace = scan_topic.rpartition("/")[0]
    for topic in cloud_topics:
        shares_namespace = bool(namespace) and topic.rpartition("/")[0] == namespace
        for cloud in _read_first_clouds(bag, topic):
            is_same_sensor = cloud.frame in frames or (shares_namespace and _is_sweep_at(cloud, stamps))
            if is_same_sensor and not is_planar(np.ascontiguousarray(cloud.points)):
                return topic
    return None


def _is_sweep_at(cloud: Cloud, stamps: set[float]) -> bool:
    """Return whether the cloud is a timed sweep at one of `stamps`. A simulator gives all its sensors equal stamps."""
    return cloud.times is not None and cloud.stamp in stamps


def _read_first_clouds(bag: Bag, topic: str) -> list[Cloud]:
    try:
        readings = [reading_from(message) for _, _, message in islice(bag.read_messages([topic]), _SAMPLE_COUNT)]
    except InputError:
        return []
    return [reading for reading in readings if isinstance(reading, Cloud)]
