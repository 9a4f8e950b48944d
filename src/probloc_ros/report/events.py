"""Summarizes a replay as a list of incidents, with one event for each."""

from collections.abc import Iterator
from math import degrees, hypot
from typing import Literal, NamedTuple

import numpy as np

from probloc_ros.arrays import Bools, Ints
from probloc_ros.geometry.pose import Pose, wrap
from probloc_ros.geometry.transform_buffer import is_jump
from probloc_ros.io.results import Results

EventKind = Literal["found", "kidnap", "relocalized", "ambiguous", "lost", "input"]

_MERGE_INTERVAL = 2.0  # s; flagged scans that are closer in time belong to one event
# A pose is displaced if it differs from the odometry's prediction by more than these, plus the drift.
_MIN_DISPLACEMENT = 1.0  # m
_MIN_ROTATION = 0.5  # rad
_DRIFT_PER_METRE = 0.1  # m or rad per metre driven since the last tracked scan


class Event(NamedTuple):
    """An incident that begins at a row of the results."""

    row: int
    kind: EventKind
    title: str
    detail: str


def find_odometry_jumps(results: Results) -> Bools:
    """Return a mask of the rows at which the odometry moved faster than a ground robot can."""
    distances = np.hypot(*np.diff(results.get_columns("odom_x", "odom_y"))).tolist()
    durations = np.abs(np.diff(results["stamp"])).tolist()
    return np.array([False, *map(is_jump, distances, durations)])


def find_events(results: Results) -> list[Event]:
    """Return the events in order of time.

    A cause, such as a kidnap or wheel slip, is named only if the pose was confirmed both before and after it.
    """
    used = np.isfinite(results["odom_x"])
    tracking = results.states == "tracking"
    jumps = find_odometry_jumps(results)
    relocated = results.get_remedy_mask("relocate")
    # The first scan after a kidnap may be skipped as an outlier. That is part of the incident, and evidence of it.
    follows_outlier = np.r_[False, False, tracking[:-2] & ~used[1:-1]][: len(used)] & used
    moved = (results["moved"] > 0) | (follows_outlier & (~tracking | relocated))
    skipped = ~used & ~np.r_[moved[1:], False]
    events = list(_find_input_events(results, skipped, jumps))
    if not tracking.any():
        return [Event(0, "lost", "Never localized", "No pose was confirmed in this run"), *events]
    first_row = int(tracking.argmax())
    events.append(Event(first_row, "found", "Found", f"First confirmed pose, after {results['time'][first_row]:.1f} s"))
    interrupted = ~tracking | relocated | moved
    slipping = results.levels == "slip"
    used[: first_row + 1] = False
    for rows in _group_rows(results, np.flatnonzero(used & (interrupted | slipping))):
        if not tracking[rows].all() or relocated[rows].any():
            events += _describe_interruption(results, rows[interrupted[rows]], tracking, relocated, moved, jumps)
        elif slipping[rows].any() and not jumps[rows].any():
            events.append(Event(int(rows[0]), "input", "Wheel slip", "The scans contradicted the wheel odometry"))
    return sorted(events, key=lambda event: event.row)


def _group_rows(results: Results, rows: Ints) -> list[Ints]:
    """Split sorted `rows` wherever the scans in between last for more than `_MERGE_INTERVAL`."""
    gaps = (np.diff(results["time"][rows]) > _MERGE_INTERVAL) & (np.diff(rows) > 1)
    return np.split(rows, np.flatnonzero(gaps) + 1) if rows.size else []


def _find_input_events(results: Results, skipped: Bools, jumps: Bools) -> Iterator[Event]:
    for rows in _group_rows(results, np.flatnonzero(skipped)):
        detail = f"{len(rows):,} with invalid data or without odometry"
        yield Event(int(rows[0]), "input", "Scans skipped", detail)
    for rows in _group_rows(results, np.flatnonzero(jumps)):
        yield Event(int(rows[0]), "input", "Odometry jump", "The odometry moved faster than a robot can")
    for rows in _group_rows(results, np.flatnonzero(np.diff(results["epoch"])) + 1):
        yield Event(int(rows[0]), "input", "Clock reset", "The stamps jumped backwards")


def _describe_interruption(
    results: Results, rows: Ints, tracking: Bools, relocated: Bools, moved: Bools, jumps: Bools
) -> Iterator[Event]:
    """Classify one interruption of tracking, given its flagged `rows`, by how it ended.

    It is split into several events if the robot was kidnapped again before it was found.
    """
    time = results["time"]
    start, last = int(rows[0]), int(rows[-1])
    state: EventKind = "lost" if (results.states[rows] == "lost").any() else "ambiguous"
    if not tracking[last:].any():
        yield Event(start, state, f"{state.title()} until the end", "No pose was confirmed again")
        return
    end = last + int(tracking[last:].argmax())

    def describe_displacement(first_row: int, last_row: int) -> str:
        has_relocated = relocated[first_row : last_row + 1].any()
        return _describe_displacement(results, first_row, last_row, jumps) if has_relocated else ""

    discontinuities = [int(group[0]) for group in _group_rows(results, rows[moved[rows]])]
    for row in reversed(discontinuities if describe_displacement(start, end) else []):
        first_row = start if time[row] - time[start] <= _MERGE_INTERVAL else row
        if displacement := describe_displacement(first_row, end):
            outcome = f"Found {displacement} {_describe_delay(time[end] - time[first_row])}"
            detail = outcome if tracking[end] else "Not found before the next kidnap"
            yield Event(first_row, "kidnap", "Kidnapped", detail)
            if first_row == start:
                return
            end = _find_previous_row(results, first_row)
    if tracking[end] and (displacement := describe_displacement(start, end)):
        outcome = f"Confirmed {displacement} {_describe_delay(time[end] - time[start])}"
        yield Event(start, "relocalized", "Relocalized", outcome)
    elif not tracking[rows].all():
        cause = "No pose fit the scans" if state == "lost" else "The pose was not confirmed"
        yield Event(start, state, f"{state.title()} for {time[end] - time[start]:.1f} s", cause)


def _describe_delay(seconds: float) -> str:
    return f"after {seconds:.1f} s" if seconds >= 0.05 else "at once"


def _find_previous_row(results: Results, row: int) -> int:
    """Return the last row before `row` whose scan was not skipped."""
    return row - 1 - int(np.isfinite(results["odom_x"][row - 1 :: -1]).argmax())


def _describe_displacement(results: Results, start: int, last: int, jumps: Bools) -> str:
    """Describe how far the pose at row `last` is from the one that odometry predicts from before row `start`.

    Return an empty string if drift explains the difference.
    """
    first = _find_previous_row(results, start)
    window = np.s_[first : last + 1]
    poses = np.array([results[name][window] for name in ("x", "y", "yaw")])
    odometry = list(map(Pose, *(results[name][window].tolist() for name in ("odom_x", "odom_y", "odom_yaw"))))
    predicted = Pose(*poses[:, 0].tolist())
    previous, driven = odometry[0], 0.0
    for current, is_odometry_jump in zip(odometry[1:], jumps[first + 1 : last + 1], strict=True):
        if np.isfinite(current.x):
            if not is_odometry_jump:
                step = previous.between(current)
                predicted, driven = predicted.compose(step), driven + hypot(step.x, step.y)
            previous = current
    x, y, yaw = predicted.between(Pose(*poses[:, -1].tolist()))
    if hypot(x, y) > _MIN_DISPLACEMENT + _DRIFT_PER_METRE * driven:
        return f"{hypot(x, y):.1f} m away"
    is_rotated = abs(wrap(yaw)) > _MIN_ROTATION + _DRIFT_PER_METRE * driven
    return f"turned by {abs(degrees(wrap(yaw))):.0f}°" if is_rotated else ""
