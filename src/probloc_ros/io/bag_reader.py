"""Reads ROS 1 and ROS 2 bags without ROS. Only the requested topics are deserialized."""

from collections.abc import Collection, Iterator
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from rosbags.serde import SerdeError
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from rosbags.typesys.store import Typestore

from probloc_ros.errors import InputError
from probloc_ros.io import livox
from probloc_ros.io.bag_files import find_bag_files
from probloc_ros.io.bag_records import CORRUPT_DATA_ERRORS, StorageFile, zstd
from probloc_ros.io.bag_storage import open_storage_file

_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"  # starts an individually compressed message; CDR starts with 0


class Topic(NamedTuple):
    """A topic with at least one message."""

    message_type: str  # such as sensor_msgs/msg/LaserScan
    message_count: int


class Bag:
    """A recording, open within a `with` block. `warnings` describes any data that could not be read."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).expanduser()
        self.topics: dict[str, Topic] = {}  # each name starts with a slash
        self.warnings: list[str] = []
        self._paths, missing_names = find_bag_files(self.path)
        for name in missing_names:
            self._warn_once(f"{name} is listed in metadata.yaml but missing. The other files were used.")

    def __enter__(self) -> "Bag":
        with ExitStack() as stack:
            self._files = {path.name: open_storage_file(path, stack) for path in self._paths}
            for name, file in self._files.items():
                self._register_file(name, file)
            if not self.topics:
                raise InputError(f"{self.path}: " + (" ".join(self.warnings) or "contains no messages."))
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *exception_info: Any) -> None:
        self._stack.close()

    def find_topics(self, *type_names: str) -> list[str]:
        """Return the topics of these message types, which are given without their package, such as "LaserScan"."""
        return sorted(name for name, topic in self.topics.items() if topic.message_type.split("/")[-1] in type_names)

    def read_messages(self, topics: Collection[str]) -> Iterator[tuple[str, float, Any]]:
        """Yield the topic, the receive time in seconds and the message, in order of receive time."""
        for name, file in self._files.items():
            unread_count = sum(count for key, count in file.message_counts.items() if key.topic in topics)
            for (topic, message_type), receive_time, data in file.read_records(topics) if unread_count else ():
                unread_count -= 1
                try:
                    message = _deserialize_message(data, message_type, file.is_ros1)
                except (SerdeError, *CORRUPT_DATA_ERRORS):
                    self._warn_once(f"Some messages on {topic} are not valid {message_type} and were skipped.")
                    continue
                yield topic, receive_time / 1e9, message
            if unread_count > 0:
                self._warn_once(f"{name} is damaged. Some of its messages could not be read; the rest were used.")

    def _register_file(self, name: str, file: StorageFile) -> None:
        for (topic, message_type), count in (+file.message_counts).items():
            previous_count = self.topics[topic].message_count if topic in self.topics else 0
            self.topics[topic] = Topic(message_type, previous_count + count)
        if file.is_complete:
            return
        if count := file.message_counts.total():
            self._warn_once(f"{name} is damaged, truncated or was never closed. {count:,} messages were recovered.")
        else:
            self._warn_once(f"{name} has no readable message. It is empty, badly damaged or not a bag.")

    def _warn_once(self, warning: str) -> None:
        if warning not in self.warnings:
            self.warnings.append(warning)


def _deserialize_message(data: bytes, message_type: str, is_ros1: bool) -> Any:
    store = get_type_store(is_ros1)
    deserialize = store.deserialize_ros1 if is_ros1 else store.deserialize_cdr
    if not is_ros1 and data[:4] == _ZSTD_MAGIC:
        data = zstd.decompress(data)
    if message_type in store.types:
        return deserialize(data, message_type)
    if message_type in livox.MESSAGE_TYPES:
        return livox.decode_livox(data, is_ros1, deserialize)
    raise SerdeError(f"unknown type {message_type}")


@cache
def get_type_store(is_ros1: bool) -> Typestore:
    """Return the standard message definitions. Those that are read here are the same in every distribution."""
    if not is_ros1:
        store = get_typestore(Stores.ROS2_HUMBLE)
        store.register(
            get_types_from_msg("geometry_msgs/Pose pose\nfloat64 weight", "nav2_msgs/msg/Particle")
            | get_types_from_msg("std_msgs/Header header\nParticle[] particles", "nav2_msgs/msg/ParticleCloud")
        )
        return store
    store = get_typestore(Stores.ROS1_NOETIC)
    store.register(get_types_from_msg("geometry_msgs/TransformStamped[] transforms", "tf2_msgs/msg/TFMessage"))
    return store
