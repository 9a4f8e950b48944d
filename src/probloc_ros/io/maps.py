"""Loads a map file of any supported format."""

import logging
from pathlib import Path

from probloc_ros.errors import InputError
from probloc_ros.io.map_server import load_grid
from probloc_ros.io.worlds import load_world
from probloc_ros.maps.world import Map


def load_map(path: str | Path) -> Map:
    """Return the occupancy grid of a map_server YAML, PCD or PLY file, or the wall world of a `.json` file."""
    path = Path(path).expanduser()
    if path.suffix.lower() in (".pgm", ".png", ".bmp", ".jpg", ".jpeg"):
        raise InputError(f"{path}: an image has no scale or origin. Give the map's YAML file, which names the image.")
    if path.suffix.lower() in (".pcd", ".ply"):
        from probloc_ros.io.point_maps import load_point_map  # Slow to import.

        grid, _, notes = load_point_map(path)
        for note in notes:
            logging.getLogger(__name__).warning("%s: %s", path, note)
        return grid
    return load_world(path) if path.suffix.lower() == ".json" else load_grid(path)
