"""Types and helpers that the readers of the three storage formats share."""

import bz2
import struct
import sys
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from functools import cache
from typing import Any, NamedTuple, Protocol

import lz4.frame  # type: ignore[import-untyped]

if sys.version_info >= (3, 14):
    from compression import zstd as zstd
else:
    from backports import zstd as zstd

# The exceptions that corrupt bytes raise in any reader: RuntimeError from lz4, OSError from bz2, and the last two from
# a corrupt length field. TypeError and AttributeError are left out, so that a changed library API is not hidden.
CORRUPT_DATA_ERRORS = (
    EOFError,
    struct.error,
    ValueError,
    zstd.ZstdError,
    RuntimeError,
    OSError,
    OverflowError,
    MemoryError,
)

_DECOMPRESSORS: dict[str, Callable[[], Any]] = {
    "bz2": bz2.BZ2Decompressor,
    "lz4": lz4.frame.LZ4FrameDecompressor,
    "zstd": zstd.ZstdDecompressor,
}


class TopicKey(NamedTuple):
    """A topic and its message type, in ROS 2 spelling."""

    topic: str
    message_type: str


Record = tuple[TopicKey, int, bytes]  # with the receive time in nanoseconds, and the serialized message


class StorageFile(Protocol):
    """One open storage file of a bag."""

    message_counts: Counter[TopicKey]
    is_ros1: bool
    is_complete: bool  # whether the recorder closed it, and its index or footer is readable

    def read_records(self, topics: Collection[str]) -> Iterator[Record]:
        """Yield the readable messages on `topics` in order of receive time."""


@cache
def make_topic_key(topic: str, message_type: str) -> TopicKey:
    """Convert a ROS 1 or ROS 2 topic and message type to ROS 2 spelling."""
    message_type = message_type if "/msg/" in message_type else message_type.replace("/", "/msg/")
    if message_type == "tf/msg/tfMessage":
        message_type = "tf2_msgs/msg/TFMessage"
    return TopicKey("/" + topic.lstrip("/"), message_type)


def decompress_partial_chunk(compression: str, data: bytes) -> bytes:
    """Decompress as much of a chunk as `data` contains. The bag libraries reject a truncated chunk."""
    if compression in ("", "none"):
        return data
    if compression not in _DECOMPRESSORS:
        raise ValueError(f"unknown compression {compression!r}")
    return bytes(_DECOMPRESSORS[compression]().decompress(data))
