"""Locates the storage files of a bag."""

import re
from pathlib import Path, PurePath

from probloc_ros.errors import InputError
from probloc_ros.io.documents import read_yaml

_STORAGE_NAME = re.compile(r"(?P<stem>.*)\.(?P<format>mcap|db3|bag)(\.zstd|\.active)?", re.IGNORECASE | re.DOTALL)
# The stem of one part of a split bag, by recorder.
_SPLIT_STEMS = (
    re.compile(r"(?P<index>\d+)_(?P<prefix>.*)_\d{4}_\d\d_\d\d-\d\d_\d\d_\d\d"),  # ROS 2 from Lyrical on
    re.compile(r"(?P<prefix>.*?)(_?\d{4}(-\d\d){5})?_(?P<index>\d+)"),  # earlier ROS 2, and ROS 1
)
_USAGE_HINT = "Give a ROS 2 bag directory, or a .mcap, .db3 or .bag file."


def get_storage_format(path: Path) -> str:
    """Return "mcap", "db3" or "bag" from the file name, or "" for any other file."""
    return match["format"].lower() if (match := _STORAGE_NAME.fullmatch(path.name)) else ""


def has_write_ahead_log(path: Path) -> bool:
    """Return whether the sqlite3 file at `path` has messages that are still in its write-ahead log."""
    log_path = Path(f"{path}-wal")
    return log_path.exists() and log_path.stat().st_size > 0


def find_bag_files(path: Path) -> tuple[list[Path], list[str]]:
    """Return the bag's storage files in recording order, and the names that metadata.yaml lists but that are absent."""
    if not path.exists():
        raise InputError(f"{path}: no such bag. {_USAGE_HINT}")
    if path.name == "metadata.yaml":
        path = path.parent
    if not path.is_dir():
        if not get_storage_format(path):
            raise InputError(f"{path}: not a bag. {_USAGE_HINT}")
        return [path], []
    # Playing a compressed bag leaves an uncompressed copy beside each file. The original sorts last, and so is used.
    # Hidden files are skipped: macOS adds a "._" file for each one that it copies.
    files = {file.name.removesuffix(".zstd"): file for file in sorted(path.glob("[!.]*")) if get_storage_format(file)}
    listed_names = _read_listed_names(path / "metadata.yaml")
    if files.keys() & listed_names:
        missing_names = [name for name in listed_names if name not in files]
        return [files[name] for name in listed_names if name in files], missing_names
    if not files:
        subdirectories = sorted({str(file.parent) for file in path.glob("*/*") if get_storage_format(file)})
        hint = f"Give one of {', '.join(subdirectories)}." if subdirectories else _USAGE_HINT
        raise InputError(f"{path}: contains no recording. {hint}")
    parts = {_parse_split_name(file): file for file in files.values()}
    if len(parts) < len(files) or len({recording for recording, _ in parts}) > 1:
        raise InputError(f"{path}: contains several recordings. Give one of {', '.join(map(str, files.values()))}.")
    return [parts[key] for key in sorted(parts)], []


def _parse_split_name(path: Path) -> tuple[str, int]:
    """Return a key that all parts of one recording share, and this part's index; -1 if the name has no index."""
    stem = _STORAGE_NAME.sub(r"\g<stem>", path.name)
    for pattern in _SPLIT_STEMS:
        if match := pattern.fullmatch(stem):
            return f"{match['prefix']}.{get_storage_format(path)}", int(match["index"])
    return f"{stem}.{get_storage_format(path)}", -1


def _read_listed_names(metadata_path: Path) -> list[str]:
    """Return the file names in metadata.yaml; none if it is absent or incomplete, as after a recorder crash."""
    try:
        names = read_yaml(metadata_path)["rosbag2_bagfile_information"]["relative_file_paths"]
        return [PurePath(name).name.removesuffix(".zstd") for name in names]
    except (InputError, KeyError, TypeError):
        return []
