"""Atomic output: files appear complete or not at all."""

import fcntl
import os
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import takewhile
from pathlib import Path
from tempfile import mkdtemp

from probloc_ros.errors import InputError

_TEMPORARY_PREFIX = ".probloc-unfinished-"


@contextmanager
def write_atomically(directory: Path) -> Iterator[Path]:
    """Yield a staging directory whose contents move into `directory` on success. On failure nothing changes."""
    created_directories: list[Path] = []
    try:
        created_directories = [path for path in (directory, *directory.parents) if not path.exists()]
        directory.mkdir(parents=True, exist_ok=True)
        with open_temporary_directory(directory) as staging_directory:
            yield staging_directory
            names = [path.name for path in staging_directory.iterdir()]
            if conflicts := [name for name in names if (directory / name).is_dir()]:
                raise InputError(f"{directory / conflicts[0]} is a directory. Move it, or use another output path.")
            for name in names:
                (staging_directory / name).replace(directory / name)
        created_directories = []
    except OSError as error:
        # In a nested call, name the user's directory and not the staging directory within it.
        visible = Path(*takewhile(lambda part: not part.startswith(_TEMPORARY_PREFIX), directory.parts))
        raise InputError(f"{visible}: cannot write there ({error.strerror}). Choose another directory.") from None
    finally:
        with suppress(OSError):
            for path in created_directories:
                path.rmdir()


@contextmanager
def open_temporary_directory(parent: Path) -> Iterator[Path]:
    """Yield a temporary directory in `parent`, after deleting those that killed processes left there.

    A process holds a lock on its directory, which the kernel releases however the process ends.
    """
    for stale_directory in parent.glob(f"{_TEMPORARY_PREFIX}*"):
        with suppress(OSError), _open_directory(stale_directory) as descriptor:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            shutil.rmtree(stale_directory)
    with ExitStack() as stack:
        path = None
        while path is None or not path.exists():  # Another run may delete it before it is locked.
            path = Path(mkdtemp(prefix=_TEMPORARY_PREFIX, dir=parent))
            with suppress(OSError):  # On a file system without locks, nothing is deleted either.
                fcntl.flock(stack.enter_context(_open_directory(path)), fcntl.LOCK_EX)
        stack.callback(shutil.rmtree, path, ignore_errors=True)
        yield path


@contextmanager
def _open_directory(directory: Path) -> Iterator[int]:
    descriptor = os.open(directory, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        yield descriptor
    finally:
        os.close(descriptor)
