"""Receives maps from the topic or the file, and returns them once they are prepared."""

from collections.abc import Callable

from nav_msgs.msg import OccupancyGrid

from probloc_ros.errors import InputError
from probloc_ros.io.messages import normalize_frame_id, parse_grid
from probloc_ros.maps.world import Map
from probloc_ros.ros import qos
from probloc_ros.ros.localizer.map_preparer import MapPreparer, ReadyMap
from probloc_ros.ros.localizer.problem_log import ProblemLog
from probloc_ros.ros.polled_subscriptions import PolledSubscriptions, take_messages
from probloc_ros.ros.subprocess_call import call_in_subprocess
from probloc_ros.settings.node import Parameters


class MapInput:
    """Call `take_result` at each spin. The preparer wakes the worker thread when a map is ready."""

    def __init__(
        self,
        poller: PolledSubscriptions,
        preparer: MapPreparer,
        settings: Parameters,
        problems: ProblemLog,
        loaded_map: Map | None = None,
    ) -> None:
        self._preparer = preparer
        self._problems = problems
        self._results: list[ReadyMap | InputError] = []
        self.has_received = False
        self.error = ""  # why the newest map was refused
        self.subscriptions = []
        if settings.map_file:
            self._prepare_map(settings.map_file, lambda: loaded_map or load_map_file(settings.map_file))
        else:
            self.subscriptions.append(poller.subscribe(OccupancyGrid, settings.map_topic, qos.LATCHED))

    def take_result(self, settings: Parameters) -> ReadyMap | InputError | None:
        """Start preparing the topic's newest map. Return a map that is ready, or an error, or None."""
        for subscription in self.subscriptions:
            for message in take_messages(subscription):
                if not (settings.first_map_only and self.has_received):
                    self._receive_map(message, subscription.topic_name, settings.global_frame_id)
        result = self._results.pop(0) if self._results else None
        if result:
            self.error = f"Ignored a map: {result}" if isinstance(result, InputError) else ""
        return result

    def replace_map(self, source: Map, name: str) -> None:
        """Start preparing `source`, and discard any earlier map that is not in use yet."""
        self._results = []
        self._prepare_map(name, lambda: source)

    def _receive_map(self, message: OccupancyGrid, topic: str, frame: str) -> None:
        try:
            grid = parse_grid(message)
        except InputError as error:
            self._results.append(error)
            return
        if normalize_frame_id(given := message.header.frame_id) != frame:
            self._problems.report("map frame", f'The map is in "{given}" but used as "{frame}". Check global_frame_id.')
        self._prepare_map(topic, lambda: grid)

    def _prepare_map(self, name: str, load: Callable[[], Map]) -> None:
        self.has_received = True
        self._preparer.prepare_map(name, load, self._results.append)


def load_map_file(path: str) -> Map:
    """Load a map without blocking other threads. The parsers of 3D maps hold the GIL for seconds."""
    from probloc_ros.io.maps import load_map  # Its libraries take memory that a map from the topic does without.

    return call_in_subprocess(load_map, path) if path.lower().endswith((".pcd", ".ply")) else load_map(path)
