"""The localizer's estimate after each scan of a replay, and the files poses.csv and summary.json."""

import csv
from array import array
from collections.abc import Sequence
from dataclasses import dataclass
from math import isfinite
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from probloc_ros.arrays import Bools, Floats, Ints
from probloc_ros.errors import InputError
from probloc_ros.io.documents import read_json, read_lines
from probloc_ros.io.trajectories import Trajectory, write_tum
from probloc_ros.io.validation import Document, Text, VersionedDocument, validate_document

SUMMARY_VERSION = 1  # of summary.json
STATES = ("tracking", "ambiguous", "lost")
_POSE_COLUMNS = ("x", "y", "yaw", "cov_xx", "cov_xy", "cov_yy", "cov_yaw")
_DIAGNOSTIC_COLUMNS = ("cpu_ms", "fitness", "outlier_share", "particles", "effort")
# moved: Estimate.moved as 0 or 1;
# time: s since the first scan; epoch: number of backward clock jumps; odom_*: NaN if the scan was not paired.
COLUMNS = ("stamp", *_POSE_COLUMNS, *_DIAGNOSTIC_COLUMNS, "time", "epoch", "odom_x", "odom_y", "odom_yaw", "moved")
_CSV_HEADER = ",".join(("stamp", *_POSE_COLUMNS, "state", *_DIAGNOSTIC_COLUMNS, "motion_level", "remedies"))


@dataclass(frozen=True, eq=False)
class Results:
    """One row for each scan, in processing order. `results["x"]` returns one of the COLUMNS."""

    numbers: Floats  # (scans, COLUMNS)
    states: NDArray[np.object_]
    levels: NDArray[np.object_]
    remedies: NDArray[np.object_]  # joined by "+"

    @classmethod
    def from_rows(cls, numbers: "array[float]", labels: list[tuple[str, str, str]]) -> "Results":
        """Build from the concatenated COLUMNS of all scans, and each scan's state, motion level and remedies."""
        table = np.asarray(numbers).reshape(-1, len(COLUMNS))
        table[:, COLUMNS.index("time")] -= table[:1, COLUMNS.index("time")].copy()
        return cls(table, *np.array(labels, dtype=object).reshape(-1, 3).T)

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, column: str) -> Floats:
        return self.numbers[:, COLUMNS.index(column)]

    def get_columns(self, *names: str) -> Floats:
        """Return the named columns as an array (columns, scans)."""
        return np.array([self[name] for name in names])

    def argsort_by_stamp(self) -> Ints:
        """Return the row indices in stamp order, starting again after each backward clock jump."""
        return np.lexsort((self["stamp"], self["epoch"]))

    def to_trajectory(self) -> Trajectory:
        """Return the poses in stamp order."""
        order = self.argsort_by_stamp()
        table = self.get_columns("stamp", *_POSE_COLUMNS[:6])[:, order]
        tracking = self.states[order] == "tracking"
        return Trajectory(
            table[0], table[1:4], table[4:], tracking, self["fitness"][order], self.get_remedy_mask("relocate")[order]
        )

    def get_remedy_mask(self, remedy: str) -> Bools:
        """Return, for each scan, whether `remedy` ran."""
        return np.array([remedy in remedies.split("+") for remedies in self.remedies], dtype=bool)

    def write_files(self, directory: Path) -> None:
        """Write poses.csv and trajectory.tum."""
        with (directory / "poses.csv").open("w", encoding="ascii") as file:
            print(_CSV_HEADER, file=file)
            file.writelines(map(self._format_row, self.argsort_by_stamp().tolist()))
        trajectory = self.to_trajectory()
        write_tum(directory / "trajectory.tum", trajectory.stamps, trajectory.poses)

    def _format_row(self, row: int) -> str:
        stamp, x, y, yaw, xx, xy, yy, yaw_variance, cpu, fitness, outliers, particles, effort = self.numbers[
            row, :13
        ].tolist()
        pose = f"{x:.6f},{y:.6f},{yaw:.6f},{xx:.9g},{xy:.9g},{yy:.9g},{yaw_variance:.9g}" if x == x else ",,,,,,"
        diagnostics = f"{cpu:.4f},{fitness:.3f},{outliers:.3f},{particles:.0f},{effort:.0f}"
        return f"{stamp:.6f},{pose},{self.states[row]},{diagnostics},{self.levels[row]},{self.remedies[row]}\n"


class _SummaryInputs(Document):
    scans: Text
    map: str = ""


class _SummaryAdvice(Document):
    title: str
    text: str


class ReplaySummary(VersionedDocument):
    """The part of a replay's summary.json that `probloc evaluate` uses."""

    bag: Text
    inputs: _SummaryInputs
    tracked_distance: float = 0.0  # m
    odometry_errors: dict[str, float] | None = None
    lidars: dict[str, dict[str, Any]] | None = None
    advice: Sequence[_SummaryAdvice] = ()

    def get_scan_topic(self) -> str:
        """Return the first of the replayed scan topics."""
        return self.inputs.scans.partition(",")[0]


def read_summary(path: Path) -> ReplaySummary:
    """Read a replay's summary.json."""
    return validate_document(ReplaySummary, read_json(path), path)


def read_poses_csv(path: Path) -> Trajectory:
    """Read the trajectory in a poses.csv, also as a spreadsheet saves it with semicolons or tabs."""
    required = ("stamp", *_POSE_COLUMNS[:6], "state")
    lines = enumerate(read_lines(path), 1)
    line_number, header_line = next((each for each in lines if "cov_xx" in each[1].lower()), (1, ""))
    delimiter = max(",;\t", key=header_line.count)
    rows = []
    try:
        header = _split_csv_line(header_line, delimiter)
        if not header_line:
            raise ValueError(f"there is no header with the columns {', '.join(required)}")
        if missing := [name for name in required if name not in header]:
            raise ValueError(f'there is no column "{missing[0]}"')
        for line_number, line in lines:  # noqa: B007
            cells = _split_csv_line(line, delimiter)
            if not any(cells):
                continue
            if len(cells) <= max(map(header.index, required)):
                raise ValueError(f"the row has {len(cells)} of {len(header)} columns")
            stamp, *numbers, state = (cells[header.index(name)] for name in required)
            if state not in STATES:
                raise ValueError(f'the state is "{state}", not one of {", ".join(STATES)}')
            if not isfinite(float(stamp)):
                raise ValueError(f'the stamp is "{stamp}", not a finite number')
            optional = dict(zip(header, cells, strict=False))
            numbers.append(optional.get("fitness", ""))
            flags = [state == "tracking", "relocate" in optional.get("remedies", "")]
            rows.append([float(stamp), *(float(number or "nan") for number in numbers), *flags])
    except (ValueError, csv.Error) as error:
        raise InputError(f"{path}, line {line_number}: not as `probloc replay` writes it: {error}.") from None
    if not rows:
        raise InputError(f"{path}: contains no poses.")
    table = np.array(rows).T
    fitness = table[7] if "fitness" in header else None
    relocated = table[9] > 0 if "remedies" in header else None
    return Trajectory(table[0], table[1:4], table[4:7], table[8] > 0, fitness, relocated)


def _split_csv_line(line: str, delimiter: str) -> list[str]:
    """Return the cells in lower case. Unless commas separate the cells, a comma is the decimal mark."""
    line = line if delimiter == "," else line.replace(",", ".")
    return [cell.strip() for cell in next(csv.reader([line.lower()], delimiter=delimiter), [])]
