"""Aggregates rows over each group of runs, and over all of them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from probloc_ros.evaluation.rows import METRICS, Row


class Total(NamedTuple):
    """The fields are keys of the JSON file."""

    group: str | None  # None for all runs
    localizer: str
    replays: int  # rows with metrics: one for each run and seed
    failed: int
    duration: float  # s
    metrics: dict[str, float | None]

    def get_label(self) -> str:
        """Return the group's name for a table."""
        return "all" if self.group is None else self.group or "(no group)"


def compute_totals(rows: Sequence[Row]) -> list[Total]:
    """Return a total for each localizer in each group, if there are several groups, and then over all rows."""
    groups = sorted({row.group for row in rows})
    return [
        _compute_total(group, localizer, members)
        for group in [*(groups if len(groups) > 1 else ()), None]
        for localizer in ("probloc", "amcl")
        if (members := [row for row in rows if row.localizer == localizer and group in (None, row.group)])
    ]


def _compute_total(group: str | None, localizer: str, rows: Sequence[Row]) -> Total:
    completed = [row for row in rows if not row.error]
    metrics = {name: _aggregate_metric(name, completed) for name in METRICS}
    if len({row.group for row in rows}) > 1:
        metrics["wheel_error"] = None  # It is a property of one robot.
    duration = sum(row.duration or 0.0 for row in completed)
    return Total(group, localizer, len(completed), len(rows) - len(completed), duration, metrics)


def _aggregate_metric(name: str, rows: Sequence[Row]) -> float | None:
    """Return the metric of the rows that have it, as if they were one run. Means are weighted by duration."""
    present = [(value, row.duration or 1.0) for row in rows if (value := row.get_metric(name)) is not None]
    has_unrecovered_run = name == "recovery" and any(row.scores and row.scores.recovery is None for row in rows)
    if not present or name == "median" or has_unrecovered_run:
        return None
    values, durations = np.array(present).T
    if name in ("compared", "relocations"):
        return int(values.sum())
    if name in ("worst", "recovery"):
        return float(values.max())
    if name in ("rmse", "heading", "disagreement"):
        return float(np.sqrt(np.average(values**2, weights=durations)))
    return float(np.average(values, weights=durations))
