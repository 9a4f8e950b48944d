"""Writes an occupancy grid in map_server's format."""

from pathlib import Path

import numpy as np
import yaml
from PIL import Image

from probloc_ros.io.map_server import read_map_metadata
from probloc_ros.maps.grid import FREE, OCCUPIED, WALL_THRESHOLD, OccupancyGrid


def save_grid(grid: OccupancyGrid, path: Path) -> None:
    """Write the YAML file `path` and a PGM image beside it. A grid with values between 0 and 100 uses raw mode."""
    image_path = path.with_suffix(".pgm")
    grey_levels = np.select([grid.cells >= WALL_THRESHOLD, grid.cells >= 0], [0, 254], 205).astype(np.uint8)
    is_raw = bool(((grid.cells > FREE) & (grid.cells < OCCUPIED)).any())
    Image.fromarray((grid.cells.astype(np.uint8) if is_raw else grey_levels)[::-1]).save(image_path)
    metadata = {
        "image": image_path.name,
        "mode": "raw" if is_raw else "trinary",
        "resolution": float(grid.resolution),
        "origin": [float(value) for value in grid.origin],
        "negate": 0,
        "occupied_thresh": WALL_THRESHOLD / 100,
        "free_thresh": 0.196,  # just below the occupancy of grey level 205, which marks unknown cells
    }
    path.write_text(yaml.safe_dump(metadata, sort_keys=False, default_flow_style=None), encoding="utf-8")


def list_map_files(map_path: Path | None) -> list[Path]:
    """Return `map_path` and, for a map_server YAML file, the image that it names."""
    if map_path is None:
        return []
    map_path = map_path.expanduser()
    if map_path.suffix.lower() not in (".yaml", ".yml"):
        return [map_path]
    return [map_path, map_path.parent / read_map_metadata(map_path).image]
