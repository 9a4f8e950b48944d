"""Buffers the node's recent inputs as serialized bytes, and saves them as a bag in a child process."""

from collections import deque
from collections.abc import Callable
from math import inf
from pathlib import Path
from threading import Thread

from rclpy.node import Node

from probloc_ros.errors import InputError
from probloc_ros.geometry.transform_buffer import TIME_JUMP_THRESHOLD
from probloc_ros.io.incident_bag import Channel, Incident, RecordedMessage, save_incident
from probloc_ros.maps.world import Map
from probloc_ros.ros.localizer.paths import get_default_path
from probloc_ros.ros.localizer.problem_log import ProblemLog
from probloc_ros.ros.running import start_thread
from probloc_ros.ros.subprocess_call import call_in_subprocess
from probloc_ros.settings import Settings
from probloc_ros.settings.declaration import get_declarations
from probloc_ros.settings.node import Parameters

_MESSAGE_OVERHEAD = 130  # bytes of Python objects for each buffered message
_POST_TRIGGER_TIME = 5.0  # s recorded after an incident, so that the bag shows the recovery
_MIN_SAVE_INTERVAL = 30.0  # s between automatic saves
_MAX_STATIC_MESSAGES = 100
_WRITER_NICENESS = 10


class FlightRecorder:
    """All times are the node's, in seconds. Only the job from `create_save_job` may run on another thread."""

    def __init__(self, node: Node, settings: Parameters, problems: ProblemLog) -> None:
        self._node = node
        self._problems = problems
        self.settings = settings
        self.map: Map | None = None
        self._messages: deque[RecordedMessage] = deque()
        self._size = 0  # bytes
        self._static_messages: dict[bytes, None] = {}  # an ordered set
        self._trigger: tuple[str, float] | None = None  # the reason and time of an incident that is not saved yet
        self._last_save_time = -inf
        self._writer: Thread | None = None

    def add_message(self, now: float, channel: Channel, data: bytes) -> None:
        """Buffer a serialized message."""
        self._messages.append((now, channel, data))
        self._size += len(data) + _MESSAGE_OVERHEAD

    def add_static_transforms(self, data: bytes) -> None:
        """Keep a serialized message from /tf_static, regardless of its age."""
        self._static_messages.pop(data, None)
        self._static_messages[data] = None
        if len(self._static_messages) > _MAX_STATIC_MESSAGES:
            del self._static_messages[next(iter(self._static_messages))]

    def clear_messages(self) -> None:
        """Drop the buffered inputs, which one replay cannot combine with those that follow."""
        self._messages.clear()
        self._size = 0
        self._trigger = None

    def trigger_save(self, reason: str, now: float) -> None:
        """Schedule an automatic save. Incidents that follow before it happens share its bag."""
        if not self._trigger and self.settings.recording_duration:
            self._trigger = reason, now

    def update(self, now: float) -> None:
        """Enforce the limits of duration and memory, and start an automatic save if one is due."""
        messages = self._messages
        oldest_time = now - (self.settings.recording_duration or -inf)
        max_size = self.settings.recording_memory_limit * 1e6
        while messages and (self._size > max_size or not oldest_time <= messages[0][0] <= now + TIME_JUMP_THRESHOLD):
            self._size -= len(messages.popleft()[2]) + _MESSAGE_OVERHEAD
        if not self._trigger or not messages or (self._writer and self._writer.is_alive()):
            return
        reason, trigger_time = self._trigger
        delay = min(_POST_TRIGGER_TIME, trigger_time - messages[0][0])  # A short buffer is centred on the incident.
        if abs(now - trigger_time) >= delay and abs(now - self._last_save_time) >= _MIN_SAVE_INTERVAL:
            self._trigger = None
            self._last_save_time = now
            self._writer = start_thread(self.create_save_job(reason), "recorder")

    def create_save_job(self, reason: str) -> Callable[[], tuple[bool, str]]:
        """Take a snapshot. Return a blocking function that saves it, and returns success and the path or the error."""
        settings = self.settings
        directory = Path(settings.recording_directory or get_default_path(self._node, "_recordings")).expanduser()
        messages = list(self._messages)
        incident = self.map and Incident(reason, messages, list(self._static_messages), self.map, self._get_settings())

        def save_snapshot() -> tuple[bool, str]:
            try:
                if not settings.recording_duration:
                    raise InputError("recording_duration is 0.")
                if not incident:
                    raise InputError("there is no map yet.")
                arguments = incident, directory.absolute(), settings.recording_disk_limit * 1e6
                path = call_in_subprocess(save_incident, *arguments, niceness=_WRITER_NICENESS)
            except InputError as error:
                text = f"The recording was not saved: {error}"
                self._problems.report("recording", text)
                return False, text
            self._node.get_logger().info(f"Saved a recording. To inspect it: probloc replay {path}")
            return True, str(path)

        return save_snapshot

    def _get_settings(self) -> dict[str, object]:
        """Return the settings that affect a replay, by name."""
        resolve_name = self._node.resolve_topic_name
        values = {name: getattr(self.settings, entry.attribute) for name, entry in get_declarations(Settings).items()}
        values |= {name: resolve_name(value) for name, value in values.items() if name.endswith("_topic") and value}
        values["extra_scan_topics"] = [resolve_name(topic) for topic in self.settings.extra_scan_topics]
        return values
