"""The bags of the node's flight recorder: writing one, deleting old ones, and reading the settings in one."""

import json
import shutil
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from probloc_ros.errors import InputError
from probloc_ros.io.messages import Command, to_nanoseconds
from probloc_ros.maps.grid import OCCUPIED, OccupancyGrid
from probloc_ros.maps.world import Map

SETTINGS_TOPIC = "/probloc/settings"  # std_msgs/String with a JSON object of the node's settings
SEARCH_MASK_NAME = "search_mask.yaml"  # the copy of `search_mask_file` in the bag's directory
_MANIFEST_NAME = ".probloc-recording"  # lists the files that may be deleted, and names the directory they were put in
_FREE_SPACE_RESERVE = 100e6  # bytes that a recording must leave on the disk
_POSE_TYPE = "geometry_msgs/msg/PoseWithCovarianceStamped"
_TF_TYPE = "tf2_msgs/msg/TFMessage"


class Channel(NamedTuple):
    """A topic in the bag, and what its messages mean for the start of a replay."""

    topic: str
    message_type: str
    role: str = ""  # "sensor", or for the outcome of a scan "pose" (usable as an initial pose) or "no_pose"


TF = Channel("/tf", _TF_TYPE)
INITIAL_POSE = Channel("/initialpose", _POSE_TYPE, "pose")
POSE_MEASUREMENT = Channel("/pose_measurement", _POSE_TYPE)
SEARCH_REQUEST = Channel("/probloc/search", "std_msgs/msg/Empty")  # reinitialize_global_localization was called
EMPTY_MESSAGE = b"\0\1\0\0\0"  # std_msgs/Empty in CDR
FOLLOWED_POSE = Channel("/amcl_pose", _POSE_TYPE, "pose")
UNCONFIRMED_POSE = Channel("/amcl_pose", _POSE_TYPE, "no_pose")  # Its data is empty if no pose was published.

RecordedMessage = tuple[float, Channel, bytes]  # the node's time of arrival in s, and the serialized message


class Incident(NamedTuple):
    """Everything that goes into one bag."""

    reason: str  # ends the bag's name
    messages: Sequence[RecordedMessage]  # in order of arrival
    static_transforms: Sequence[bytes]
    map: Map
    settings: dict[str, Any]  # by parameter name, with the topics' resolved names


def save_incident(incident: Incident, directory: Path, disk_limit: float) -> Path:
    """Write a bag in `directory` and return its path. Delete older recordings beyond `disk_limit` bytes in all."""
    from probloc_ros.io.map_writer import save_grid  # Slow to import.

    try:
        directory.mkdir(parents=True, exist_ok=True)
        grid = incident.map if isinstance(incident.map, OccupancyGrid) else incident.map.to_grid()
        mask = _load_search_mask(incident.settings.get("search_mask_file", ""))
        size = grid.cells.size + (mask.cells.size if mask else 0) + sum(len(data) for _, _, data in incident.messages)
        if (free := shutil.disk_usage(directory).free) < size + _FREE_SPACE_RESERVE:
            needed = f"{size / 1e6:.0f} MB and a reserve of {_FREE_SPACE_RESERVE / 1e6:.0f} MB"
            raise InputError(f"{directory} has {free / 1e6:.0f} MB free, but the bag needs {needed}.")
        stem = f"{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime())}_{incident.reason}"
        paths = (directory / (f"{stem}_{index}" if index > 1 else stem) for index in count(1))
        path = next(path for path in paths if not path.exists())
        _write_bag(path, incident, grid)
        if mask:
            save_grid(mask, path / SEARCH_MASK_NAME)
        manifest = {"directory": path.name, "files": sorted(file.name for file in path.iterdir())}
        (path / _MANIFEST_NAME).write_text(json.dumps(manifest))
    except OSError as error:
        raise InputError(f"{directory} is not writable ({error.strerror}). Check recording_directory.") from None
    _delete_old_recordings(path, disk_limit)
    return path


def _load_search_mask(path: str) -> OccupancyGrid | None:
    """Return the cells that the mask file excludes, or None if `path` is empty or no longer readable."""
    from probloc_ros.io.map_server import load_grid  # Slow to import.

    try:
        mask = load_grid(Path(path).expanduser()) if path else None
    except InputError:
        return None
    return mask and replace(mask, cells=(mask.cells >= OCCUPIED) * np.int8(OCCUPIED))


def _write_bag(path: Path, incident: Incident, grid: OccupancyGrid) -> None:
    from probloc_ros.io.bag_writer import BagWriter  # The node imports this module, but does not need rosbags.

    messages = _select_messages(incident.messages)
    start = messages[0][0]
    settings = _drop_silent_topics(incident.settings, {channel.topic for _, channel, _ in messages})
    with BagWriter(path) as bag:
        bag.write(SETTINGS_TOPIC, start, bag.create_message("std_msgs/String", json.dumps(settings)), latched=True)
        bag.write_grid(start, grid, frame=settings["global_frame_id"])
        if settings["motion_source"] == "cmd_vel" and not any("Twist" in each.message_type for _, each, _ in messages):
            bag.write_command(Command(start, 0.0, 0.0, 0.0), settings["cmd_vel_topic"])  # Replay requires the topic.
        received = to_nanoseconds(start)
        for data in incident.static_transforms:
            received += 1
            bag.write_serialized("/tf_static", _TF_TYPE, received, data, latched=True)
        for arrival, channel, data in messages:
            received = max(to_nanoseconds(arrival), received + 1)  # Readers sort by this, so it must keep the order.
            bag.write_serialized(channel.topic, channel.message_type, received, data)


def _select_messages(messages: Sequence[RecordedMessage]) -> list[RecordedMessage]:
    """Start at the outcome of the first scan. If that is a pose, it becomes the replay's initial pose."""
    first = next((index for index, (_, each, _) in enumerate(messages) if each.role in ("pose", "no_pose")), 0)
    selected = [message for message in messages[:first] if message[1].role != "sensor"]
    if messages and messages[first][1] == FOLLOWED_POSE:
        selected.append((messages[first][0], INITIAL_POSE, messages[first][2]))
    selected += [message for message in messages[first:] if message[2]]
    if not any(channel.role == "sensor" for _, channel, _ in selected):
        raise InputError("no scan has been recorded. Check the lidar, and recording_memory_limit.")
    return selected


def _drop_silent_topics(settings: dict[str, Any], topics: set[str]) -> dict[str, Any]:
    """Return `settings` without the optional topics that have no messages, which replay would demand."""
    scan_topic, *extra = (name for name in (settings["scan_topic"], *settings["extra_scan_topics"]) if name in topics)
    imu_topic = settings["imu_topic"] if settings["imu_topic"] in topics else "none"
    return settings | {"scan_topic": scan_topic, "extra_scan_topics": extra, "imu_topic": imu_topic}


def _delete_old_recordings(newest: Path, disk_limit: float) -> None:
    """Delete only files that a manifest lists, so a renamed bag and anything that a user added are kept."""
    recordings = []
    for manifest_path in newest.parent.glob(f"*/{_MANIFEST_NAME}"):
        with suppress(OSError, ValueError, LookupError, TypeError):
            manifest = json.loads(manifest_path.read_text())
            directory = manifest_path.parent
            if manifest["directory"] == directory.name and not directory.is_symlink():
                files = [file for file in directory.iterdir() if file.name in manifest["files"]]
                size = sum(file.stat().st_size for file in files)
                recordings.append((directory == newest, manifest_path.stat().st_mtime, size, [*files, manifest_path]))
    total_size = 0
    for is_newest, _, size, files in sorted(recordings, reverse=True):
        total_size += size
        if total_size > disk_limit and not is_newest:
            with suppress(OSError):
                for file in files:
                    file.unlink()
                files[-1].parent.rmdir()
