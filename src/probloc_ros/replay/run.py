"""One replay, from the path of a bag to its results."""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from os.path import abspath
from pathlib import Path

from probloc_ros.geometry.pose import Pose
from probloc_ros.io.bag_reader import Bag
from probloc_ros.io.incident_bag import INITIAL_POSE, SETTINGS_TOPIC
from probloc_ros.io.maps import load_map
from probloc_ros.io.results import Results
from probloc_ros.io.topics import read_recorded_map
from probloc_ros.localizer.localizer import Localizer
from probloc_ros.localizer.warm_up import warm_up
from probloc_ros.maps.grid import OccupancyGrid
from probloc_ros.maps.prepared import PreparedMap
from probloc_ros.maps.world import Map
from probloc_ros.models.measurement import PoseMeasurement
from probloc_ros.replay.discovery import discover_inputs
from probloc_ros.replay.mount_selection import select_mount
from probloc_ros.replay.overrides import InputOverrides
from probloc_ros.replay.playback import Observer, play_bag
from probloc_ros.replay.recorded_settings import apply_recorded_settings
from probloc_ros.settings import Settings
from probloc_ros.settings.declaration import get_declarations

_GENERIC_NAME = re.compile(r"(bag|rosbag2?|recording|data|results|map)(_0)?", re.IGNORECASE)


@dataclass(frozen=True)
class ReplayRequest:
    """What to replay. Without `map` the bag's map is used; without `initial_pose` the map is searched."""

    bag: Path
    map: Path | None = None
    initial_pose: Pose | None = None
    settings: Settings = field(default_factory=Settings)
    seed: int = 0
    overrides: InputOverrides = field(default_factory=InputOverrides)
    explicit_settings: Collection[str] = ()  # names that override a flight recorder's bag even at their defaults


class Replay:
    """An open recording and a localizer that is configured for it."""

    def __init__(self, request: ReplayRequest, bag: Bag, map: Map | None = None) -> None:
        """`map`, if given, replaces the request's map."""
        self._setting_notes: list[str] = []
        if SETTINGS_TOPIC in bag.topics:
            settings, self._setting_notes = apply_recorded_settings(bag, request.settings, request.explicit_settings)
            is_requested = request.overrides.recorded_start or request.initial_pose is None
            overrides = replace(request.overrides, recorded_start=is_requested and INITIAL_POSE.topic in bag.topics)
            request = replace(request, settings=settings, overrides=overrides)
        self.request = request
        self.bag = bag
        self.inputs = discover_inputs(bag, request.settings, request.overrides)
        self.scan_count = sum(bag.topics[topic].message_count for topic in self.inputs.scan_topics)
        if request.map is None:
            self.map_name, recorded_map = read_recorded_map(bag, request.overrides.map_topic)
            self.map = map or recorded_map
        else:
            self.map_name = str(request.map)
            self.map = map or load_map(request.map)
        self.prepared = PreparedMap(self.map)
        self.inputs = select_mount(bag, self.inputs, self.prepared, request.initial_pose, request.overrides.upside_down)
        self.localizer = Localizer(self.prepared, self.inputs.settings, request.seed)
        if request.initial_pose is not None:
            self.localizer.set_pose(request.initial_pose)
        self.notes: list[str] = []  # problems with the input, and assumptions about it
        warm_up()

    @cached_property
    def grid(self) -> OccupancyGrid:
        """The map as an occupancy grid."""
        return self.map if isinstance(self.map, OccupancyGrid) else self.map.to_grid()

    def run(
        self,
        observers: Sequence[Observer] = (),
        progress: Callable[[int], None] = lambda scan_count: None,
        on_measurement: Callable[[PoseMeasurement], None] | None = None,
    ) -> Results:
        """Localize every scan. Call it only once."""
        results, problems = play_bag(self.bag, self.inputs, self.localizer, observers, progress, on_measurement)
        self.notes = [*self.bag.warnings, *self._setting_notes, *self.inputs.assumptions, *problems]
        return results

    def describe_inputs(self) -> dict[str, str]:
        """Return the inputs as text, by label."""
        pose = self.request.initial_pose
        start = "searched for" if pose is None else "{:.3f} {:.3f} {:.3f}".format(*pose)
        if topic := self.inputs.initial_pose_topic:
            start = f"from {topic}" if pose is None else f"{start}, then from {topic}"
        description = {"bag": str(self.bag.path), "map": self.map_name, **self.inputs.describe_inputs()}
        if mount := self.request.overrides.mount:
            description["mount"] = "{:.3f} {:.3f} {:.3f}".format(*mount)
        if self.request.overrides.upside_down:
            description["upside down"] = "yes"
        return {**description, "initial pose": start, "seed": str(self.request.seed)}

    def get_changed_settings(self) -> dict[str, object]:
        """Return the requested settings that differ from their defaults. The topic "/scan" counts as "scan"."""
        entries = get_declarations(Settings).values()
        values = ((entry, getattr(self.request.settings, entry.attribute)) for entry in entries)
        return {entry.name: value for entry, value in values if value not in (entry.default, f"/{entry.default}")}

    def get_title(self) -> str:
        """Return a short title that names the bag and the map."""
        bag = _get_display_name(self.bag.path)
        return f"{bag} on {_get_display_name(self.request.map)}" if self.request.map else bag


def _get_display_name(path: Path) -> str:
    """Return the file name, with its directory if the name is generic, such as "bag" or "map.yaml"."""
    path = Path(abspath(path))
    path = path.parent if path.name == "metadata.yaml" else path
    return f"{path.parent.name}/{path.name}" if _GENERIC_NAME.fullmatch(path.stem) else path.name


@contextmanager
def open_replay(request: ReplayRequest) -> Iterator[Replay]:
    """Yield the replay, with its bag open for the duration of the `with` block."""
    with Bag(request.bag) as bag:
        yield Replay(request, bag)
