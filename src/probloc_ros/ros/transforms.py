"""The transform store: tf2's where it is installed, and the package's own otherwise."""

from importlib.util import find_spec
from math import inf
from typing import Any

from geometry_msgs.msg import TransformStamped
from rclpy.time import Time

from probloc_ros.geometry.se3 import IDENTITY, Rigid
from probloc_ros.geometry.transform_buffer import TIME_JUMP_THRESHOLD
from probloc_ros.geometry.transform_tree import Transform, Transforms, TransformTree
from probloc_ros.io.message_builder import MAX_STAMP_SECONDS
from probloc_ros.io.messages import parse_rigid_transform, to_nanoseconds, to_seconds
from probloc_ros.ros import messages

_STAMP_OFFSET = 1  # s added to every stamp, because tf2 reads time zero as "the latest" and simulations start there


def create_transform_store() -> Transforms:
    """Return an empty transform store."""
    return Tf2Transforms() if find_spec("tf2_ros") else TransformTree()


class Tf2Transforms:
    """`tf2_ros.Buffer` as `Transforms`."""

    def __init__(self) -> None:
        import tf2_ros

        self._buffer = tf2_ros.Buffer()
        self._lookup_error = tf2_ros.TransformException
        self._newest: dict[str, float] = {}  # by child frame
        self._parents: dict[str, str] = {}
        self._static: dict[str, TransformStamped] = {}  # by child frame
        self._queries: dict[str, str] = {}  # source: target

    def add(self, transform: Transform, static: bool = False) -> None:
        """Store `transform`."""
        stamp, parent, child, _ = transform
        message = messages.builder.build_transform(transform)
        message.header.stamp.sec = min(message.header.stamp.sec + _STAMP_OFFSET, MAX_STAMP_SECONDS)
        self._parents[child] = parent
        if static:
            self._static[child] = message
            self._buffer.set_transform_static(message, "probloc")
            return
        self._static.pop(child, None)
        if (
            stamp < self._newest.get(child, -inf) - TIME_JUMP_THRESHOLD
        ):  # tf2 would refuse it and all that follow, and log each.
            if not self._is_queried(child):
                return
            self.clear()
        self._newest[child] = max(stamp, self._newest.get(child, -inf))
        self._buffer.set_transform(message, "probloc")

    def lookup(self, target: str, source: str, stamp: float) -> Rigid | None:
        """Return the pose of `source` in `target` at `stamp`."""
        if target == source:
            return IDENTITY
        found = self._lookup_message(
            target, source, 0 if stamp == inf else max(to_nanoseconds(stamp) + _STAMP_OFFSET * 10**9, 1)
        )
        return found and parse_rigid_transform(found.transform.translation, found.transform.rotation)

    def get_latest_stamp(self, target: str, source: str) -> float:
        """Return the newest stamp that `lookup` covers."""
        if target == source:
            return inf
        if (found := self._lookup_message(target, source, 0)) is None:
            return -inf
        found.header.stamp.sec -= _STAMP_OFFSET
        return inf if found.header.stamp.sec < 0 else to_seconds(found.header.stamp)

    def clear(self) -> None:
        """Drop all dynamic transforms."""
        self._buffer.clear()
        self._newest.clear()
        for message in self._static.values():  # From geometry2 0.45.7 on, `clear` drops these too.
            self._buffer.set_transform_static(message, "probloc")

    def _lookup_message(self, target: str, source: str, stamp_ns: int) -> Any:
        self._queries[source] = target
        try:
            return self._buffer.lookup_transform_core(target, source, Time(nanoseconds=stamp_ns))
        except self._lookup_error:
            return None

    def _is_queried(self, child: str) -> bool:
        """Return whether the link to `child` is on the route of an earlier lookup."""
        return any(
            (child in self._get_ancestors(source)) != (child in self._get_ancestors(to))
            for source, to in self._queries.items()
        )

    def _get_ancestors(self, frame: str) -> list[str]:
        frames = [frame]
        while (parent := self._parents.get(frames[-1])) and parent not in frames:
            frames.append(parent)
        return frames
