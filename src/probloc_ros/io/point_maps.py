"""Loads a 3D map from a PCD or PLY file as an occupancy grid."""

from pathlib import Path

from probloc_ros.errors import InputError
from probloc_ros.io.point_files import read_points
from probloc_ros.maps.from_points import GridOptions, ProjectedMap, build_grid_from_points
from probloc_ros.settings.limits import MAX_POINT_MAP_BYTES


def load_point_map(path: Path, options: GridOptions | None = None, scale: float = 1.0) -> ProjectedMap:
    """Return the grid of the file's points, and notes on how it was derived. `scale` is metres per file unit."""
    if path.suffix.lower() not in (".pcd", ".ply"):
        raise InputError(f"{path}: not a 3D map. Give a .pcd or .ply file.")
    try:
        if (size := path.stat().st_size) > MAX_POINT_MAP_BYTES:
            raise InputError(f"has {size:,} bytes, over the limit of {MAX_POINT_MAP_BYTES:,}. Downsample it.")
        return build_grid_from_points(read_points(path, scale), options or GridOptions())
    except MemoryError:
        advice = "Downsample it, or run `probloc grid` on a larger computer and use that grid."
        raise InputError(f"{path}: there is not enough memory to load it. {advice}") from None
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror}).") from None
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
