"""Collects the data that the replay report's scripts draw, and writes report.html."""

from collections.abc import Mapping
from math import isfinite
from pathlib import Path
from typing import Any

import numpy as np

from probloc_ros.arrays import Bools, Floats
from probloc_ros.io.results import COLUMNS, STATES, Results
from probloc_ros.report.events import find_events
from probloc_ros.report.frame_recorder import Frame
from probloc_ros.report.overview import Overview
from probloc_ros.report.page_writer import PAGE_DIRECTORY, encode_base64, to_json_list, write_page
from probloc_ros.report.scene import LABELS, Scene

_FILES = ("replay.html", "replay.css", "replay_map.js", "charts.js", "player.js", "panels.js")
_MAX_CHART_POINTS = 1000
_MAX_EVENTS = 1000
_UNITS_PER_METRE = 200  # of encoded points; also in replay_map.js


def write_report(path: Path, scene: Scene, name: str, summary: Mapping[str, Any]) -> None:
    """Write the report of a replay to `path`. `summary` is the content of summary.json."""
    results = scene.results
    events = find_events(results)
    frame_rows = np.flatnonzero(np.isfinite(results["odom_x"]))[[frame.scan_index for frame in scene.frames]].tolist()
    frames_by_row = dict(zip(frame_rows, scene.frames, strict=True))
    slider_rows = sorted({*frame_rows, *(event.row for event in events[:_MAX_EVENTS])})
    data = {
        "name": name,
        "headline": Overview.from_results(results).verdict(),
        "summary": {key: value for key, value in summary.items() if key != "bag"},
        "labels": LABELS,
        "bounds": to_json_list(scene.compute_bounds()),
        "paths": [(state, to_json_list(points.T)) for state, points in scene.paths],
        "changes": [
            {"kind": kind, "resolution": resolution, "points": to_json_list(points.T), "scan": frame_rows[index]}
            for kind, points, resolution, index in scene.changes
        ],
        "frames": [_encode_estimate(results, row) | _encode_frame(frames_by_row.get(row)) for row in slider_rows],
        "events": [
            {"scan": row, "kind": kind, "title": title, "detail": detail}
            for row, kind, title, detail in events[:_MAX_EVENTS]
        ],
        "eventCount": len(events),
        "series": _build_chart_series(results),
    }
    write_page(path, "replay", [PAGE_DIRECTORY / name for name in _FILES], scene.display_grid, data)


def _encode_estimate(results: Results, row: int) -> dict[str, Any]:
    values = dict(zip(COLUMNS, results.numbers[row].tolist(), strict=True))
    has_pose = isfinite(values["x"])
    # Formatted here, because JavaScript rounds ties differently from the headline.
    minutes, seconds = divmod(round(values["time"], 1), 60)
    return {
        "scan": row,
        "time": round(values["time"], 3),
        "clock": f"{minutes:.0f}:{seconds:04.1f}",
        "stamp": values["stamp"],
        "state": results.states[row],
        "pose": [round(values[name], 4) for name in ("x", "y", "yaw")] if has_pose else None,
        "covariance": [round(values[f"cov_{name}"], 9) for name in ("xx", "xy", "yy", "yaw")] if has_pose else None,
        "fitness": round(values["fitness"], 3),
        "remedies": results.remedies[row].replace("+", ", "),
    }


def _encode_frame(frame: Frame | None) -> dict[str, Any]:
    """Encode a frame's scan and belief. `frame` is None for an event beyond the recorder's limit."""
    if frame is None or frame.scan is None:
        return {"explained": "", "unexplained": "", "particles": "", "weights": "", "hypotheses": []}
    points = frame.scan.points
    particles = frame.scan.pose.inverse().transform_points(frame.particles[:2])
    weights = frame.weights[_is_encodable(particles)] / frame.weights.max(initial=1e-300)
    return {
        "explained": _encode_points(points.compress(~frame.unexplained, axis=1)),
        "unexplained": _encode_points(points.compress(frame.unexplained, axis=1)),
        "particles": _encode_points(particles),
        "weights": encode_base64(np.rint(255 * weights).astype(np.uint8).tobytes()),
        "hypotheses": [
            [round(float(value), 4) for value in (*pose, probability)] for pose, probability in frame.hypotheses
        ],
    }


def _is_encodable(points: Floats) -> Bools:
    is_in_range: Bools = np.all(np.abs(np.rint(_UNITS_PER_METRE * points)) < 2**15, axis=0)
    return is_in_range


def _encode_points(points: Floats) -> str:
    """Encode points (2, n) in the base frame as interleaved int16 x and y. Points out of range are dropped."""
    if not points.size:
        return ""
    units = np.rint(_UNITS_PER_METRE * points)
    if not np.abs(units).max() < 2**15:
        units = units[:, _is_encodable(points)]
    return encode_base64(units.astype("<i2").tobytes("F"))


def _build_chart_series(results: Results) -> dict[str, Any]:
    """Reduce each bin of scans to its worst value, so that short incidents stay visible."""
    bin_starts = np.arange(0, len(results), 1 + len(results) // _MAX_CHART_POINTS)
    state_indices = np.array([STATES.index(state) for state in results.states])
    fitness = np.where(np.isfinite(results["x"]), results["fitness"], np.nan)
    sigma = np.where(results.states == "lost", np.nan, np.sqrt(results["cov_xx"] + results["cov_yy"]))
    return {
        "time": to_json_list(results["time"][bin_starts]),
        "state": [STATES[index] for index in np.maximum.reduceat(state_indices, bin_starts)],
        "fitness": to_json_list(np.fmin.reduceat(fitness, bin_starts)),
        "uncertainty": to_json_list(np.fmax.reduceat(100 * sigma, bin_starts)),
        "cpu": to_json_list(np.fmax.reduceat(results["cpu_ms"], bin_starts)),
    }
