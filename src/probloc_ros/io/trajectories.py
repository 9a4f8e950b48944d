"""Reads and writes timed poses: TUM files, and the pose topics of a bag."""

import csv
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from probloc_ros.arrays import Bools, Floats
from probloc_ros.errors import InputError
from probloc_ros.geometry.se3 import to_se2
from probloc_ros.io.bag_reader import Bag
from probloc_ros.io.documents import read_lines
from probloc_ros.io.messages import parse_rigid_transform, to_seconds
from probloc_ros.io.topics import filter_by_namespace

POSE_TYPES = ("PoseStamped", "PoseWithCovarianceStamped", "Odometry")
_TUM_COLUMNS = "stamp x y z qx qy qz qw"
_MAX_LINE_LENGTH = 100_000  # characters, within the csv module's field limit
_COLUMN_UNIT = re.compile(r"\[[^][]*\]|\([^()]*\)")  # as in "x [m]"
_NUMBER = re.compile(r"[-+]?[\d.]+(e[-+]?\d+)?|-?nan", re.IGNORECASE)
_STAMP_NAME = re.compile(r"time|stamp|^t$|^secs?$")
_AXIS_NAME = re.compile(r"(?!v|.*(vel|acc|twist))([tpqo]?|pos|trans|quat|rot|.*[^a-z])[xyzw]")  # not "index" or "yaw"
_QUATERNION_NAME = re.compile(r"^[qo]_?[xyz]$|^q_|quat|orient|rot")


@dataclass(frozen=True, eq=False)
class Trajectory:
    """Poses (3, n) at stamps (n,). A missing pose is NaN."""

    stamps: Floats
    poses: Floats
    covariances: Floats | None = None  # (3, n): xx, xy, yy
    tracking: Bools | None = None  # whether the localizer's state was `tracking`
    fitness: Floats | None = None
    relocated: Bools | None = None  # whether the localizer switched to another pose hypothesis at that scan


def read_tum(path: Path) -> Trajectory:
    """Read lines of `stamp x y z qx qy qz qw`, separated by spaces, commas or semicolons.

    Text before the first pose is skipped. If it includes a header that names the columns, they may have any order.
    """
    rows: list[tuple[float, ...]] = []
    column_indices: list[int] | None = None
    for line_number, line in enumerate(read_lines(path), 1):
        cells = _split_cells(line.partition("#")[0])
        if not rows and sum(bool(_NUMBER.fullmatch(cell)) for cell in _split_cells(line)) < 4:
            column_indices = _parse_header(line, path) or column_indices
            continue
        if not any(cells):
            continue
        try:
            values = [cells[index] for index in column_indices] if column_indices else filter(None, cells)
            stamp, x, y, z, qx, qy, qz, qw = map(float, values)
        except (ValueError, IndexError):
            raise InputError(f'{path}, line {line_number}: "{line.strip()[:80]}" is not "{_TUM_COLUMNS}".') from None
        rows.append((stamp, *to_se2((x, y, z, qx, qy, qz, qw))))
    return _build_trajectory(rows, str(path))


def write_tum(path: Path, stamps: Floats, poses: Floats) -> None:
    """Write the poses (3, n) that are finite."""
    x, y, yaw = poses
    rows = np.column_stack([stamps, x, y, np.sin(yaw / 2), np.cos(yaw / 2)])[np.isfinite(x)]
    np.savetxt(path, rows, "%.6f %.6f %.6f 0 0 0 %.9f %.9f")


def read_poses(bag: Bag, topic: str) -> Trajectory:
    """Read the poses on `topic`, whose message type is one of POSE_TYPES."""
    rows = []
    for _, receive_time, message in bag.read_messages([topic]):
        pose = message.pose
        covariance = []
        if hasattr(pose, "covariance"):
            covariance = pose.covariance[[0, 1, 7]].tolist()
            pose = pose.pose
        planar_pose = to_se2(parse_rigid_transform(pose.position, pose.orientation))
        rows.append((to_seconds(message.header.stamp) or receive_time, *planar_pose, *covariance))
    return _build_trajectory(rows, f"{bag.path}, topic {topic}")


def read_amcl_poses(bag: Bag, scan_topic: str) -> Trajectory | None:
    """Return the poses that AMCL published for the robot with `scan_topic`, or None if there are none."""
    amcl_topics = [name for name in bag.find_topics(*POSE_TYPES) if name.endswith("/amcl_pose")]
    topics = filter_by_namespace(amcl_topics, scan_topic)
    with suppress(InputError):  # All its poses may be NaN.
        return read_poses(bag, topics[0]) if len(topics) == 1 else None
    return None


def _parse_header(line: str, path: Path) -> list[int] | None:
    """Return the index of each TUM column if `line` is a header, and None for any other text."""
    names = _split_cells(_COLUMN_UNIT.sub("", line.lower()).lstrip("#% "))
    if sum(bool(_AXIS_NAME.fullmatch(name)) for name in names) < 7:
        return None
    indices: dict[str, int] = {}
    for index, name in enumerate(names):
        if _STAMP_NAME.search(name):
            indices.setdefault("stamp", index)
        elif _AXIS_NAME.fullmatch(name):
            axis = name[-1]
            # The second x, y or z is the quaternion's, even if its name does not say so.
            is_quaternion = axis == "w" or axis in indices or _QUATERNION_NAME.search(name)
            indices.setdefault(f"q{axis}" if is_quaternion else axis, index)
    missing = [column for column in _TUM_COLUMNS.split() if column not in indices]
    if line.lstrip().startswith("#") and (missing or indices["stamp"] != 0):  # a comment that is not just the names
        return None
    if missing:
        raise InputError(f'{path}: the header "{line.strip()[:80]}" has no column "{missing[0]}".')
    return [indices[column] for column in _TUM_COLUMNS.split()]


def _split_cells(line: str) -> list[str]:
    """Split at the first separator that yields 8 cells, or else at spaces. A comma in a cell is the decimal mark."""
    for delimiter in ";\t,":
        if line.count(delimiter) >= 7:
            cells = next(csv.reader([line[:_MAX_LINE_LENGTH]], delimiter=delimiter))
            return [cell.strip(", \t").replace(",", ".") for cell in cells]
    return line.replace(",", " ").split()


def _build_trajectory(rows: list[tuple[float, ...]], source: str) -> Trajectory:
    if not (rows := sorted(row for row in rows if np.isfinite(sum(row[:4])))):
        raise InputError(f"{source}: contains no poses.")
    table = np.array(rows).T
    return Trajectory(table[0], table[1:4], table[4:] if len(table) > 4 else None)
