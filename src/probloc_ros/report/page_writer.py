"""Assembles a self-contained HTML report from the shared files in `page/` and a report's own files."""

import base64
import json
from collections.abc import Mapping, Sequence
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from probloc_ros.arrays import Floats
from probloc_ros.maps.grid import OccupancyGrid
from probloc_ros.report.scene import COLOURS, DARK_COLOURS

PAGE_DIRECTORY = Path(__file__).parent / "page"
_SHARED_FILES = [PAGE_DIRECTORY / name for name in ("page.css", "common.js", "map_view.js", "gestures.js")]


def write_page(path: Path, command: str, files: Sequence[Path], grid: OccupancyGrid, data: Mapping[str, Any]) -> None:
    """Write the report of `probloc COMMAND` to `path`.

    `files` are the report's .html body and its .css and .js files, in load order. `grid` is a display grid. The scripts
    read `data`, in which "bounds" is the initial view of the map.
    """

    def concatenate_files(suffix: str) -> str:
        return "\n".join(file.read_text("utf-8") for file in (*_SHARED_FILES, *files) if file.suffix == suffix)

    data = {**data, "colours": {"light": COLOURS, "dark": DARK_COLOURS}, "map": _encode_map(grid)}
    # Escaping "<" prevents a name from closing the script element. The scripts insert names only as text.
    encoded = json.dumps(data, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c")
    parts = {suffix: concatenate_files(f".{suffix}") for suffix in ("html", "css", "js")}
    template = (PAGE_DIRECTORY / "page.html").read_text("utf-8")
    path.write_text(template.format(command=command, data=encoded, **parts), "utf-8")


def to_json_list(values: Floats, decimals: int = 3) -> Any:
    """Return `values` as rounded nested lists, with None for NaN and infinity."""
    rounded = np.asarray(values, dtype=np.float64).round(decimals)
    return np.where(np.isfinite(rounded), rounded, np.array(None)).tolist()


def encode_base64(data: bytes) -> str:
    """Return `data` as base64 text."""
    return base64.b64encode(data).decode()


def _encode_map(grid: OccupancyGrid) -> dict[str, Any]:
    """Encode unknown, free and occupied cells as grey levels 0, 127 and 254. The page applies its theme's colours."""
    file = BytesIO()
    image = Image.fromarray((np.sign(grid.cells) + 1).astype(np.uint8))
    image.putpalette([0, 0, 0, 127, 127, 127, 254, 254, 254])
    image.save(file, "PNG")
    return {
        "image": "data:image/png;base64," + encode_base64(file.getvalue()),
        "resolution": grid.resolution,
        "origin": list(map(float, grid.origin)),
        "size": max(grid.cells.shape) * grid.resolution,
    }
