"""The pose that a restart resumes from, in a superset of nav2_amcl's file format."""

import json
import os
import zlib
from pathlib import Path
from typing import Annotated, NamedTuple

import numpy as np
from pydantic import Field

from probloc_ros.arrays import Floats
from probloc_ros.errors import InputError
from probloc_ros.geometry.pose import Pose
from probloc_ros.io.documents import read_yaml
from probloc_ros.io.staging import write_atomically
from probloc_ros.io.validation import Document, Number, Text, describe_expected_value, validate_document
from probloc_ros.maps.grid import OccupancyGrid
from probloc_ros.maps.world import Map

_VERSION = 2
# The standard deviations of position (m) and yaw (rad), by (is_moving, is_clean_exit). After an unclean exit the file
# is up to one save period old, and a moving robot also travels on after the exit.
_SIGMAS = {
    (False, True): (0.05, 0.03),
    (False, False): (0.25, 0.15),
    (True, True): (1.0, 0.5),
    (True, False): (3.0, 1.5),
}
_PARKED_CONFIDENCE = 0.9  # A robot can be pushed or carried while it is off.
_MOVING_CONFIDENCE = 0.5


class _PoseFile(Document):
    x: Number
    y: Number
    yaw: Number
    frame_id: Text | None = None
    map: Text | None = None
    timestamp: Number = 0.0
    version: Annotated[
        Number, Field(le=_VERSION), describe_expected_value(f"at most {_VERSION} for this release; upgrade it")
    ] = 1
    moving: bool = True  # Version 1 and nav2_amcl record neither of these, so the worst case is assumed.
    clean_exit: bool = False


class SavedPose(NamedTuple):
    """The base's last known pose, its map, and the circumstances in which it was saved."""

    pose: Pose
    frame: str
    stamp: float = 0.0
    map_checksum: str = ""  # empty in nav2_amcl's files
    is_moving: bool = True  # whether the robot was moving, or its pose had been lost since
    is_clean_exit: bool = False  # whether the node wrote this while shutting down

    @property
    def covariance(self) -> Floats:
        """The 3 x 3 covariance of x, y and yaw to restart with."""
        position, yaw = _SIGMAS[self.is_moving, self.is_clean_exit]
        return np.diag([position**2, position**2, yaw**2])

    @property
    def confidence(self) -> float:
        """The prior probability that the robot is still within `covariance` of `pose`."""
        return _MOVING_CONFIDENCE if self.is_moving else _PARKED_CONFIDENCE


def compute_map_checksum(source: Map) -> str:
    """Return a short identifier of the map's content."""
    if not isinstance(source, OccupancyGrid):
        return f"walls-{zlib.crc32(source.walls.ends.tobytes()):08x}"
    placement = np.array([source.resolution, *source.origin, *source.cells.shape]).round(6) + 0.0  # -0.0 becomes 0.0
    return f"grid-{zlib.crc32(np.ascontiguousarray(source.cells).data, zlib.crc32(placement.tobytes())):08x}"


def save_pose(path: Path, saved: SavedPose) -> None:
    """Replace the file in one step, so that a crash or a power cut leaves the old pose or the new."""
    x, y, yaw = saved.pose
    frame = json.dumps(saved.frame, ensure_ascii=False)
    with write_atomically(path.parent) as directory, (directory / path.name).open("w", encoding="utf-8") as file:
        file.write(f"timestamp: {saved.stamp:.9f}\nframe_id: {frame}\nx: {x:.6f}\ny: {y:.6f}\nz: 0.0\nyaw: {yaw:.6f}\n")
        file.write(f"map: {saved.map_checksum}\nversion: {_VERSION}\n")
        file.write(f"moving: {json.dumps(saved.is_moving)}\nclean_exit: {json.dumps(saved.is_clean_exit)}\n")
        file.flush()
        os.fsync(file.fileno())


def load_pose(path: Path, frame: str, map_checksum: str) -> SavedPose:
    """Read a saved pose; raise InputError if it is invalid, or is not for `frame` and `map_checksum`."""
    saved = validate_document(_PoseFile, read_yaml(path), path)
    if (saved.frame_id or frame).lstrip("/") != frame:
        raise InputError(f'{path}: "frame_id" is {saved.frame_id!r}. It must be "{frame}".')
    if (saved.map or map_checksum) != map_checksum:
        raise InputError(f"{path}: the pose was saved on another map.")
    pose = Pose(saved.x, saved.y, saved.yaw)
    return SavedPose(pose, frame, saved.timestamp, map_checksum, saved.moving, saved.clean_exit)
