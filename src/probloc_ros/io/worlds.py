"""Reads a world of wall segments from a JSON file."""

from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import AfterValidator

from probloc_ros.arrays import Floats
from probloc_ros.errors import InputError
from probloc_ros.geometry.segments import Segments
from probloc_ros.io.documents import read_json
from probloc_ros.io.validation import VersionedDocument, describe_expected_value, validate_document
from probloc_ros.maps.world import WallWorld
from probloc_ros.settings.limits import MAX_MAP_CELLS, MAX_WALL_SEGMENTS

_GRID_RESOLUTION = 0.04  # m, at which the localizer rasterizes a world
_MAX_AREA = MAX_MAP_CELLS * _GRID_RESOLUTION**2  # square metres


def _parse_polyline(value: Any) -> Floats:
    points = np.array(value, dtype=np.float64)
    if not (points.ndim == 2 and points.shape[1] == 2 and len(points) > 1 and np.isfinite(points).all()):
        raise ValueError("not a polyline")
    return points


_Polyline = Annotated[
    Any, AfterValidator(_parse_polyline), describe_expected_value("a list of at least two [x, y] points in metres")
]


class _WallGroupsFile(VersionedDocument):
    wall_verts: _Polyline = None  # the outline
    wall_vert_groups: tuple[_Polyline, ...] = ()
    clutter_vert_groups: tuple[_Polyline, ...] = ()


class _OutlineFile(_WallGroupsFile):
    """The outline is required of a file that has no other walls."""

    wall_verts: _Polyline


def load_world(path: str | Path) -> WallWorld:
    """Return the world in a JSON file. Keys that belong to other formats are ignored."""
    content = read_json(path)
    has_wall_groups = isinstance(content, dict) and content.get("wall_vert_groups")
    document = validate_document(_WallGroupsFile if has_wall_groups else _OutlineFile, content, path)
    walls = [polyline for polyline in (document.wall_verts, *document.wall_vert_groups) if polyline is not None]
    clutter = list(document.clutter_vert_groups)
    if sum(len(polyline) - 1 for polyline in walls + clutter) > MAX_WALL_SEGMENTS:
        raise InputError(f"{path}: more than the limit of {MAX_WALL_SEGMENTS:,} segments. Simplify the outlines.")
    width, height = np.ptp(np.vstack(walls), axis=0).clip(1)  # m; the grid of a single line has a margin too
    if width * height > _MAX_AREA:
        raise InputError(
            f"{path}: spans {width:g} x {height:g} m, over the limit of {_MAX_AREA:,.0f} square metres. "
            "Is it in metres?"
        )
    return WallWorld(Segments.from_polylines(walls), Segments.from_polylines(clutter))
