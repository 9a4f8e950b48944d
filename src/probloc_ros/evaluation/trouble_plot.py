"""Draws where on each map the runs had trouble, and lists the worst spots."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from probloc_ros.arrays import Floats
from probloc_ros.evaluation.rows import Row
from probloc_ros.evaluation.trouble import CELL_SIZE, LAYERS, MapSource, TroubleRecord, load_grid_from, sum_by_cell
from probloc_ros.report.map_renderer import MapRenderer
from probloc_ros.report.scene import build_display_grid, compute_grid_bounds

FIRST_FILE_NAME = "trouble.png"
_MAX_HOTSPOTS = 5
_HOTSPOT_RADIUS = 2.0  # m
_MIN_HOTSPOT_DURATION = 1.0  # s
_MIN_LOW_FITNESS_FRACTION = 0.5  # of the time in a cell; less may be a person passing
_MARGIN = 4.0  # m around the visited cells


class Hotspot(NamedTuple):
    """A circle in which runs were not tracking, or were tracking a wrong pose."""

    x: float
    y: float
    duration: float  # s, summed over runs and seeds
    run_count: int


def write_trouble_plots(directory: Path, rows: Sequence[Row]) -> list[str]:
    """Write a PNG to `directory` for each distinct map of `rows`. Return lines that name the files and the hotspots."""
    records_by_map: dict[MapSource, list[tuple[str, TroubleRecord]]] = defaultdict(list)
    for row in rows:
        if row.trouble:
            records_by_map[row.trouble.map].append((row.run, row.trouble))
    lines = []
    for number, (source, records) in enumerate(records_by_map.items(), 1):
        name = FIRST_FILE_NAME if number == 1 else f"trouble-{number}.png"
        map_name = source.path.name if source.topic is None else f"the map of {source.path.name}"
        run_count = len({run for run, _ in records})
        title = f"{run_count} run{'s' * (run_count > 1)} on {map_name}"
        hotspots = _find_hotspots(records)
        _draw_trouble(directory / name, title, [record for _, record in records], hotspots)
        lines.append(f"{name}: {title}{'' if hotspots else '. No spot had a second of trouble.'}")
        lines += [
            f"  {rank}. at {x:.1f} {y:.1f}: {duration:.0f} s of trouble in {count} run{'s' * (count > 1)}"
            for rank, (x, y, duration, count) in enumerate(hotspots, 1)
        ]
    return lines


def _compute_trouble_seconds(seconds: Floats) -> Floats:
    return seconds[:, LAYERS.index("unconfirmed")] + seconds[:, LAYERS.index("misled")]


def _find_hotspots(records: Sequence[tuple[str, TroubleRecord]]) -> list[Hotspot]:
    """Greedily select the circles that hold the most trouble, worst first."""
    durations = np.concatenate([_compute_trouble_seconds(record.seconds) for _, record in records])
    runs = np.repeat([run for run, _ in records], [len(record.cells) for _, record in records])[durations > 0]
    entry_cells = np.vstack([record.cells for _, record in records])[durations > 0]
    cells, remaining = sum_by_cell(entry_cells, durations[durations > 0, None])
    neighborhoods = KDTree(cells).query_ball_point(cells, _HOTSPOT_RADIUS / CELL_SIZE) if len(cells) else []
    hotspots = []
    for _ in range(_MAX_HOTSPOTS):
        members: list[int] = max(neighborhoods, key=lambda members: remaining[members].sum(), default=[])
        if (duration := float(remaining[members].sum())) < _MIN_HOTSPOT_DURATION:
            break
        members = [member for member in members if remaining[member, 0] > 0]
        x, y = (np.average(cells[members], axis=0, weights=remaining[members, 0]) + 0.5) * CELL_SIZE
        is_member = KDTree(cells[members]).query(entry_cells)[0] == 0
        hotspots.append(Hotspot(x, y, duration, len(set(runs[is_member]))))
        remaining[members] = 0
    return hotspots


def _draw_trouble(path: Path, title: str, records: Sequence[TroubleRecord], hotspots: Sequence[Hotspot]) -> None:
    grid = build_display_grid(load_grid_from(records[0].map.path, records[0].map.topic))
    cells, seconds = sum_by_cell(*(np.vstack(arrays) for arrays in zip(*(each[1:] for each in records), strict=True)))
    centres = (cells.T + 0.5) * CELL_SIZE
    bounds = compute_grid_bounds(grid)
    if len(cells):
        bounds = np.array([centres.min(axis=1) - _MARGIN, centres.max(axis=1) + _MARGIN])
    renderer = MapRenderer(grid, bounds)
    visited, low_fitness, *troubles = seconds.T
    renderer.draw_cells("visited", centres, CELL_SIZE)
    renderer.draw_cells("low_fitness", centres[:, low_fitness > _MIN_LOW_FITNESS_FRACTION * visited], CELL_SIZE)
    renderer.redraw_walls()
    largest = max(float(np.max(troubles, initial=0.0)), _MIN_HOTSPOT_DURATION)
    for layer, durations in zip(LAYERS[2:], troubles, strict=True):
        for cell in np.argsort(-durations)[: np.count_nonzero(durations)]:
            renderer.draw_dot(layer, centres[:, cell].tolist(), 3 + 11 * np.sqrt(durations[cell] / largest))
    for rank, hotspot in enumerate(hotspots, 1):
        renderer.draw_ring(hotspot[:2], _HOTSPOT_RADIUS, f"{rank}: {hotspot.duration:.0f} s")
    renderer.save_png(
        path, title, f"{visited.sum() / 60:.1f} min in all. A dot grows with the time spent in its state."
    )
