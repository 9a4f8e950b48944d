"""Reads the points of a PCD file with pypcd4, and of a PLY file with trimesh.

Both libraries accept fewer headers than the formats allow, so each header is first rewritten in the form they expect.
"""

import re
import struct
from io import BufferedReader, BytesIO
from pathlib import Path

import numpy as np

from probloc_ros.arrays import Floats
from probloc_ros.errors import InputError

_MESH_POINT_DENSITY = 1000  # per square metre of a mesh's faces
_MAX_MESH_POINTS = 10_000_000
_MAX_HEADER_SIZE = 100_000  # bytes
_PCD_LAST_LINE = re.compile(rb"^[ \t]*DATA[ \t]+\w+[ \t\r]*\n", re.MULTILINE)
_PLY_LAST_LINE = re.compile(rb"^end_header[ \t\r]*\n", re.MULTILINE)
_PLY_EMPTY_ELEMENT = re.compile(r"^element \S+ 0\n(?:(?:property|comment) .*\n)*", re.MULTILINE)
_PCD_DEFAULTS = {"SIZE": "4", "TYPE": "F", "COUNT": "1"}  # of PCL's reader, which accepts versions .5 to .7
_COORDINATE_AXES = ("x", "y", "z")


def read_points(path: Path, scale: float = 1.0) -> Floats:
    """Return the points (n, 3) of a PCD or PLY file, multiplied by `scale`. Errors do not name the file."""
    file_format = path.suffix[1:].upper()
    try:
        return _read_pcd(path) * scale if file_format == "PCD" else _read_ply(path, scale)
    except InputError:
        raise
    except (ValueError, LookupError, RuntimeError, TypeError, struct.error) as error:
        reason = " ".join(str(error).split())[:120]
        raise InputError(f"is truncated, or is not a {file_format} file with x, y and z ({reason}).") from None


def _read_pcd(path: Path) -> Floats:
    from pypcd4.pypcd4 import PointCloud

    lines, body = _split_header(path, _PCD_LAST_LINE)
    header = {key: values for key, *values in map(str.split, lines) if not key.startswith("#")}
    fields = header.get("FIELDS") or header["COLUMNS"]
    point_count = int(header["POINTS"][0]) if "POINTS" in header else int(header["WIDTH"][0]) * int(header["HEIGHT"][0])
    sizes, types, counts = (header.get(key, [default] * len(fields)) for key, default in _PCD_DEFAULTS.items())
    if header["DATA"] == ["ascii"]:
        body = b"\n".join(b" ".join(line.split()) for line in body.splitlines())
        # The text may have more digits than the declared float32, which georeferenced coordinates need.
        sizes = ["8" if name in _COORDINATE_AXES else size for name, size in zip(fields, sizes, strict=True)]
    entries = {"FIELDS": fields, "SIZE": sizes, "TYPE": types, "COUNT": counts, "WIDTH": [str(point_count)]}
    entries |= {"POINTS": [str(point_count)], "DATA": header["DATA"]}
    body = "".join(f"{key} {' '.join(values)}\n" for key, values in entries.items()).encode() + body
    data = np.atleast_1d(PointCloud.from_fileobj(BufferedReader(BytesIO(body))).pc_data)
    _check_row_count(len(data), point_count)
    return np.column_stack([data[name] for name in _COORDINATE_AXES])


def _read_ply(path: Path, scale: float) -> Floats:
    """A mesh's vertices may be metres apart, so its faces are sampled."""
    import trimesh

    lines, body = _split_header(path, _PLY_LAST_LINE)
    header = _PLY_EMPTY_ELEMENT.sub("", "".join(f"{line}\n" for line in lines))  # PCL writes an empty face element.
    if "format ascii" in header:
        rows = [line for line in body.splitlines() if line.strip()]
        _check_row_count(len(rows), sum(int(line.split()[2]) for line in lines if line.startswith("element ")))
        body = b"\n".join(rows)
        header = re.sub(r"property float(32)? (?=[xyz]\n)", "property double ", header)
    body = header.encode() + body
    shape = trimesh.load(BytesIO(body), "ply", process=False, skip_materials=True)
    if not isinstance(shape, trimesh.Trimesh | trimesh.PointCloud):
        return np.empty((0, 3))
    if isinstance(shape, trimesh.PointCloud):
        return np.asarray(shape.vertices) * scale
    sample_count = min(int(shape.area * scale**2 * _MESH_POINT_DENSITY), _MAX_MESH_POINTS)
    return np.asarray(trimesh.sample.sample_surface(shape, sample_count, seed=0)[0]) * scale


def _split_header(path: Path, last_line: re.Pattern[bytes]) -> tuple[list[str], bytes]:
    """Return the header's non-empty lines with single spaces, and the bytes after it."""
    with path.open("rb") as file:
        if not (match := last_line.search(start := file.read(_MAX_HEADER_SIZE))):
            raise ValueError("it has no complete header")
        file.seek(match.end())
        lines = start[: match.end()].decode("utf-8-sig", "replace").splitlines()
        return [" ".join(line.split()) for line in lines if line.strip()], file.read()


def _check_row_count(actual: int, expected: int) -> None:
    if actual < expected:
        raise InputError(f"is truncated: it has {actual:,} of the {expected:,} rows that its header declares.")
