"""Reads the JSON files of rooms and of goals."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator

from probloc_ros.errors import InputError
from probloc_ros.io.documents import read_json
from probloc_ros.io.validation import (
    Document,
    Number,
    Point,
    Text,
    VersionedDocument,
    describe_expected_value,
    validate_document,
)
from probloc_ros.maps.rooms import Doorway, FloorPlan
from probloc_ros.maps.tasks import Task, TaskGraph


def _check_distinct(rooms: tuple[str, str]) -> tuple[str, str]:
    if rooms[0] == rooms[1]:
        raise ValueError("both rooms are the same")
    return rooms


_Dependencies = Annotated[
    tuple[Text, ...],
    BeforeValidator(lambda names: () if names is None else names),
    describe_expected_value("a list of names"),
]


class _DoorwayEntry(Document):
    rooms: Annotated[
        tuple[Text, Text], AfterValidator(_check_distinct), describe_expected_value("the names of two rooms")
    ]
    p: Point


class _RoomsFile(VersionedDocument):
    rooms: dict[str, Any]  # a polygon for each name, which FloorPlan validates
    doorways: tuple[_DoorwayEntry, ...] = ()


class _TaskEntry(Document):
    p: Point
    r: Number


class _GoalsFile(VersionedDocument):
    tasks: dict[str, _TaskEntry]
    goals: dict[str, dict[str, _Dependencies]]  # for each goal, the tasks that each of its tasks depends on


def load_rooms(path: str | Path) -> FloorPlan:
    """Return the floor plan in a rooms file."""
    document = validate_document(_RoomsFile, read_json(path), path)
    try:
        return FloorPlan(document.rooms, [Doorway(entry.rooms, *entry.p) for entry in document.doorways])
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def load_agenda(rooms_path: str | Path, goals_path: str | Path) -> TaskGraph:
    """Return the tasks and goals of a goals file, on the floor plan of a rooms file."""
    floor_plan = load_rooms(rooms_path)
    document = validate_document(_GoalsFile, read_json(goals_path), goals_path)
    tasks = {name: Task(*entry.p, entry.r) for name, entry in document.tasks.items()}
    try:
        return TaskGraph(floor_plan, tasks, document.goals)
    except InputError as error:
        raise InputError(f"{goals_path}: {error}") from None
