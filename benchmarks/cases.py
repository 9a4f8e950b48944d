"""Benchmark cases: recordings with ground truth, stored outside the repository.

A case is a directory with `bag`, `map.yaml`, `truth.tum` and `case.json`, whose `initial_pose` is [x, y, yaw] or null.
That file may also name another `map`, and list further `options` of `probloc replay`.
An optional `targets.json` next to the cases gives a `cpu_ratio` for some of them, by name.
"""

import json
from collections.abc import Iterable
from pathlib import Path


def find_cases(directories: Iterable[Path]) -> list[Path]:
    """Return the cases among `directories` and their immediate subdirectories."""
    return [
        file.parent
        for directory in directories
        for file in sorted([*directory.glob("case.json"), *directory.glob("*/case.json")])
    ]


def get_cpu_target(case: Path) -> float | None:
    """Return the maximum filter CPU time of `case` as a ratio to the baseline's; None if targets.json omits it."""
    file = case.with_name("targets.json")
    return json.loads(file.read_text()).get(case.name, {}).get("cpu_ratio") if file.exists() else 1


def read_replay_arguments(case: Path) -> list[object]:
    """Return the arguments with which `probloc replay` runs `case`."""
    description = json.loads((case / "case.json").read_text())
    start = ["--initial-pose", *pose] if (pose := description["initial_pose"]) else []
    return [case / "bag", "--map", case / description.get("map", "map.yaml"), *start, *description.get("options", ())]


def read_initial_pose(case: Path) -> list[float] | None:
    """Return the initial pose that `case` gives the localizer, if any."""
    return json.loads((case / "case.json").read_text())["initial_pose"]
