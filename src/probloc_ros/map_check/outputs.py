"""Writes the summary and the report of a map check."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from probloc_ros.map_check.analysis import MapCheck
from probloc_ros.map_check.constraints import MIN_SUPPORT
from probloc_ros.map_check.parameters import CheckParameters
from probloc_ros.map_check.regions import (
    AliasedRegion,
    UnconstrainedRegion,
    find_aliased_regions,
    find_unconstrained_regions,
)
from probloc_ros.map_check.routes import MAX_DRIVE_DISTANCE
from probloc_ros.maps.grid import OccupancyGrid
from probloc_ros.report.page_writer import to_json_list, write_page
from probloc_ros.report.scene import build_display_grid, compute_grid_bounds

FILE_NAMES = ("report.html", "summary.json")
_SUMMARY_VERSION = 1
_PAGE_FILES = [
    Path(__file__).parent / "page" / name for name in ("check.html", "check.css", "check_map.js", "panels.js")
]


def write_outputs(directory: Path, name: str, grid: OccupancyGrid, parameters: CheckParameters, check: MapCheck) -> str:
    """Write FILE_NAMES to `directory` for the map called `name`, and return the headline."""
    unconstrained, aliased = find_unconstrained_regions(check), find_aliased_regions(check)
    summary = {
        "version": _SUMMARY_VERSION,
        "map": name,
        "parameters": asdict(parameters),
        **_compute_statistics(check),
        "unconstrained_regions": list(map(_serialize_region, unconstrained)),
        "aliased_regions": list(map(_serialize_region, aliased)),
        "markers": [
            dict(
                zip(
                    ("x", "y", "mean_drive_distance_m"),
                    to_json_list(np.r_[check.positions[cell], distance], 2),
                    strict=True,
                )
            )
            for cell, distance in zip(check.marker_cells, check.marker_mean_distances, strict=True)
        ],
    }
    (directory / "summary.json").write_text(json.dumps(summary, indent=2) + "\n", "utf-8")
    headline = _format_headline(summary)
    display_grid = build_display_grid(grid)
    data = {
        "headline": headline,
        "summary": summary,
        "bounds": to_json_list(compute_grid_bounds(display_grid) + np.array([[-1], [1]])),
        "minSupport": MIN_SUPPORT,
        "maxDistance": MAX_DRIVE_DISTANCE,
        "lattice": {
            "origin": list(map(float, check.origin)),
            "resolution": check.cell_size,
            "shape": check.cell_indices.shape,
        },
        "cells": {
            "offset": np.flatnonzero(check.cell_indices >= 0).tolist(),
            "position": to_json_list(check.positions, 2),
            "direction": to_json_list(check.weak_directions, 2),
            "support": to_json_list(check.support),
            "crossSupport": to_json_list(check.cross_support),
            "alias": [alias if alias[0] is not None else None for alias in to_json_list(check.aliases, 2)],
            "mismatch": to_json_list(check.mismatches, 2),
            "distance": to_json_list(check.distances, 2),
            "worstDistance": to_json_list(check.route_distances.max(axis=1)),
            "distanceWithMarkers": to_json_list(check.distances_with_markers, 2),
        },
        "unconstrainedCells": [region.cells.tolist() for region in unconstrained],
        "aliasedCells": [region.cells.tolist() for region in aliased],
        "markerCells": check.marker_cells,
    }
    write_page(directory / "report.html", "check-map", _PAGE_FILES, display_grid, data)
    return headline


def _compute_statistics(check: MapCheck) -> dict[str, Any]:
    def compute_percentage(values: Any) -> float:
        return round(100 * float(np.average(values, weights=check.areas)), 1)

    distances = check.route_distances
    return {
        "floor_area_m2": round(float(check.areas.sum()), 1),
        "unconstrained_percent": compute_percentage(check.is_unconstrained),
        "aliased_percent": compute_percentage(check.distances > 0),
        "unresolved_percent": compute_percentage((distances >= MAX_DRIVE_DISTANCE).mean(axis=1)),
        "mean_drive_distance_m": round(float(distances.mean()), 2),
        "p95_drive_distance_m": float(np.ceil(np.percentile(distances, 95))),
    }


def _serialize_region(region: UnconstrainedRegion | AliasedRegion) -> dict[str, Any]:
    return {name: value and round(value, 2) for name, value in region._asdict().items() if name != "cells"}


def _format_headline(summary: dict[str, Any]) -> str:
    unconstrained, aliased = summary["unconstrained_percent"], summary["aliased_percent"]
    sentences = [
        f"The position is unconstrained on {unconstrained:g} % of the floor."
        if unconstrained
        else "The position is constrained everywhere."
    ]
    if aliased:
        distance = summary["mean_drive_distance_m"]
        drive = f"{distance:.1f} m" if distance >= 0.1 else "under 0.1 m"
        sentences.append(f"{aliased:g} % looks like another area, and a cold start takes {drive} on average.")
    else:
        sentences.append("No two areas look alike.")
    if unresolved := summary["unresolved_percent"]:
        sentences.append(f"{unresolved:g} % of cold starts are still ambiguous after {MAX_DRIVE_DISTANCE} m.")
    if markers := summary["markers"]:
        count = f"{len(markers)} marker{'s' * (len(markers) > 1)}"
        sentences.append(f"With {count}, the average is {markers[-1]['mean_drive_distance_m']:.1f} m.")
    return " ".join(sentences)
