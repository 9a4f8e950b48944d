"""Reads a control program from a JSON file."""

from pathlib import Path
from typing import NamedTuple

from probloc_ros.geometry.pose import Pose
from probloc_ros.io.documents import read_json
from probloc_ros.io.validation import Document, Number, Point, VersionedDocument, validate_document


class Program(NamedTuple):
    """A start pose and a sequence of controls. Each control is a distance in m, followed by a turn in rad."""

    start: Pose
    controls: tuple[tuple[float, float], ...]


class _StartPoseEntry(Document):
    p: Point
    hd: Number


class _ControlEntry(Document):
    ds: Number
    dhd: Number


class _ProgramFile(VersionedDocument):
    start_pose: _StartPoseEntry
    program_controls: tuple[_ControlEntry, ...]


def load_program(path: str | Path) -> Program:
    """Return the control program in a JSON file."""
    document = validate_document(_ProgramFile, read_json(path), path)
    start = Pose(*document.start_pose.p, document.start_pose.hd)
    return Program(start, tuple((control.ds, control.dhd) for control in document.program_controls))
