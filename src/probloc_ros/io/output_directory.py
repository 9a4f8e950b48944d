"""A command's output directory, in which the command replaces only files that it wrote and does not read."""

import hashlib
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from os.path import lexists
from pathlib import Path
from typing import NamedTuple

from probloc_ros.errors import InputError
from probloc_ros.io.documents import read_lines
from probloc_ros.io.staging import write_atomically

MANIFEST_NAME = ".probloc-written"


class _ManifestEntry(NamedTuple):
    """One line of the manifest."""

    sha256: str
    command: str
    name: str


@contextmanager
def open_output_directory(
    directory: Path, command: str, names: Collection[str], inputs: Iterable[Path | None] = ()
) -> Iterator[Path]:
    """Yield a staging directory. On success its files replace all that `command` wrote to `directory` before.

    Raises InputError instead of overwriting one of `inputs`, or a file that is not exactly as `command` wrote it.
    The expected output `names` are checked on entry, and all outputs again before any file is moved.
    """
    input_paths = [path.expanduser() for path in inputs if path]
    with write_atomically(directory) as staging_directory:
        _find_replaceable_files(directory, command, names, input_paths)
        yield staging_directory
        new_entries = {_make_entry(path, command) for path in staging_directory.iterdir()}
        new_names = {entry.name for entry in new_entries}
        old_names = _find_replaceable_files(directory, command, new_names, input_paths)
        # List both the old and the new files first, so that a run killed while moving leaves only listed files.
        _write_manifest(directory, _read_manifest(directory) | new_entries)
    for name in old_names - new_names:
        (directory / name).unlink(missing_ok=True)
    other_entries = {entry for entry in _read_manifest(directory) if entry.name not in old_names}
    _write_manifest(directory, other_entries | new_entries)


def check_not_input(path: Path, inputs: Iterable[Path]) -> None:
    """Raise InputError if `path` is the same file as one of `inputs`, under any name."""
    if _is_same_as_any(path, inputs):
        raise InputError(f"Refusing to overwrite {path}: it is an input of this run. Use another output path.")


def _find_replaceable_files(directory: Path, command: str, new_names: Collection[str], inputs: list[Path]) -> set[str]:
    """Return the names of the command's unmodified earlier outputs; raise if one of `new_names` is any other file."""
    entries = _read_manifest(directory)
    paths = [path for path in {directory / entry.name for entry in entries} if path.is_file() and not path.is_symlink()]
    own_names = {path.name for path in paths if _make_entry(path, command) in entries}
    for name in new_names:
        check_not_input(directory / name, inputs)
        if lexists(directory / name) and name not in own_names:
            raise InputError(
                f"Refusing to overwrite {directory / name}: it was edited, or is not recorded as an output of "
                f"`probloc {command}`. Move it, or use another --out."
            )
    return {name for name in own_names if not _is_same_as_any(directory / name, inputs)}


def _is_same_as_any(path: Path, others: Iterable[Path]) -> bool:
    return path.exists() and any(other.exists() and path.samefile(other) for other in others)


def _make_entry(path: Path, command: str) -> _ManifestEntry:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return _ManifestEntry(digest.hexdigest(), command, path.name)


def _read_manifest(directory: Path) -> set[_ManifestEntry]:
    lines = read_lines(directory / MANIFEST_NAME) if (directory / MANIFEST_NAME).is_file() else ()
    rows = (line.split() for line in lines)
    return {_ManifestEntry(*row) for row in rows if len(row) == 3 and "/" not in row[2]}


def _write_manifest(directory: Path, entries: set[_ManifestEntry]) -> None:
    text = "".join(" ".join(entry) + "\n" for entry in sorted(entries))
    with write_atomically(directory) as staging_directory:
        (staging_directory / MANIFEST_NAME).write_text(text, "utf-8")
