"""Diagnoses inputs that are missing, mismatched or on another clock."""

from collections import Counter
from collections.abc import Iterator, Sequence
from math import inf
from time import monotonic

from rclpy.node import Node
from rclpy.qos import QoSCompatibility, qos_check_compatible
from rclpy.subscription import Subscription

from probloc_ros.localizer.pairing import Paired
from probloc_ros.ros.localizer.map_input import MapInput

Findings = Iterator[tuple[str, str]]  # a problem's name and text

_INPUT_TIMEOUT = 3.5  # s without a scan or a map. DDS repeats a missed announcement after 3 s.
_MAX_STAMP_OFFSET = 0.5  # s between a scan's stamp and its arrival
_MIN_UNPAIRED_COUNT = 3  # consecutive scans. The first ones may arrive before any odometry.
_QOS_PERIOD = 5  # checks between two searches for mismatched publishers, while there is no problem


class InputMonitor:
    """Records each scan. Call `find_problems` about once a second."""

    def __init__(self, node: Node) -> None:
        self._node = node
        self.reset()

    def reset(self) -> None:
        """Clear all records, and give the inputs time to connect."""
        self._start_time = monotonic()
        self._now = -inf
        self._check_count = 0
        self._arrival_times: dict[Subscription, float] = {}
        self._ages: dict[str, float] = {}  # the minimum since the last check, because a scan may have queued here
        self._unpaired = Counter[str]()
        self._unusable: dict[str, str] = {}
        self._mismatches: dict[str, str] = {}

    def record_scan(self, source: Subscription, frame: str, age: float) -> None:
        """Record that a scan has arrived `age` seconds after its stamp."""
        self._arrival_times[source] = monotonic()
        self._ages[frame] = min(age, self._ages.get(frame, inf), key=abs)

    def record_pairing(self, paired: Paired) -> None:
        """Record whether a scan's odometry and mount were found."""
        frame = paired.scan.frame
        if paired.observation or paired.withheld:
            del self._unpaired[frame]
            self._unusable.pop(f"transform of {frame}", None)
            return
        self._unpaired[frame] += 1
        if self._unpaired[frame] >= _MIN_UNPAIRED_COUNT:
            self._unusable[f"transform of {frame}"] = f'Scans from "{frame}" cannot be used: {paired.problem}'

    def find_problems(
        self, scans: Sequence[Subscription], others: Sequence[Subscription], maps: MapInput, now: float
    ) -> dict[str, str]:
        """Return the current problems of these inputs, by name."""
        is_paused = 0 < now == self._now
        self._now = now
        ages = self._ages
        self._ages = {}
        self._arrival_times = {source: self._arrival_times.get(source, monotonic()) for source in scans}
        found = {"map": maps.error} if maps.error else {}
        if monotonic() - self._start_time < _INPUT_TIMEOUT:
            return found
        if not found and not maps.has_received:
            found["map"] = f'No map on "{maps.subscriptions[0].topic_name}". Start map_server, or set map_file.'
        found |= dict(_find_clock_problems(ages, now)) | self._unusable
        self._unusable = {}
        if not is_paused:
            found |= dict(self._find_silent_topics(scans))
        if found or self._mismatches or self._check_count % _QOS_PERIOD == 0:
            self._mismatches = dict(self._find_mismatches([*maps.subscriptions, *scans, *others]))
        self._check_count += 1
        return found | self._mismatches

    def _find_silent_topics(self, scans: Sequence[Subscription]) -> Findings:
        for source in scans:
            if monotonic() - self._arrival_times[source] > _INPUT_TIMEOUT:
                yield (
                    f"scans on {source.topic_name}",
                    f'No scans on "{source.topic_name}". Check the topic and the lidar.',
                )

    def _find_mismatches(self, subscriptions: Sequence[Subscription]) -> Findings:
        for subscription in subscriptions:
            topic = subscription.topic_name
            type_name = subscription.msg_type.__name__
            for publisher in self._node.get_publishers_info_by_topic(topic):
                compatibility, reason = qos_check_compatible(publisher.qos_profile, subscription.qos_profile)
                if not publisher.topic_type.endswith(f"/{type_name}"):
                    yield f"type of {topic}", f'"{topic}" carries {publisher.topic_type}, but {type_name} is expected.'
                elif compatibility == QoSCompatibility.ERROR:
                    cause = next(part for part in reason.split(";") if "ERROR" in part).replace("ERROR:", "").strip()
                    text = f'QoS mismatch on "{topic}", so nothing arrives from "{publisher.node_name}": {cause}.'
                    yield f"QoS of {topic}", text


def _find_clock_problems(ages: dict[str, float], now: float) -> Findings:
    if now == 0:
        yield "clock", "use_sim_time is true, but nothing has arrived on /clock."
        return
    for frame, age in ages.items():
        if abs(age) > _MAX_STAMP_OFFSET:
            offset = f"{abs(age):.2f} s {'behind' if age > 0 else 'ahead of'} the clock"
            yield f"stamps of {frame}", f'Scans from "{frame}" are stamped {offset}. Check use_sim_time and clock sync.'
