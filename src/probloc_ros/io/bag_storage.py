"""Opens one storage file of a bag with the reader for its format."""

import shutil
from contextlib import ExitStack, suppress
from pathlib import Path
from tempfile import gettempdir

from probloc_ros.errors import InputError
from probloc_ros.io.bag_files import get_storage_format, has_write_ahead_log
from probloc_ros.io.bag_mcap import McapFile
from probloc_ros.io.bag_records import StorageFile, zstd
from probloc_ros.io.bag_sqlite import SqliteFile
from probloc_ros.io.staging import open_temporary_directory


def open_storage_file(path: Path, stack: ExitStack) -> StorageFile:
    """Open the file until `stack` closes. The recording is never modified."""
    storage_format = get_storage_format(path)
    try:
        needs_copy = path.suffix == ".zstd" or has_write_ahead_log(path)
        readable_path = _copy_to_temporary_file(path, stack) if needs_copy else path
        stream = stack.enter_context(readable_path.open("rb"))
    except OSError as error:
        raise InputError(f"{path}: cannot be read or decompressed ({error.strerror}).") from None
    if storage_format == "mcap":
        return McapFile(readable_path, stream)
    stream.close()
    if storage_format == "db3":
        return SqliteFile(readable_path, stack)
    from probloc_ros.io.bag_ros1 import Ros1File  # Slow to import.

    return Ros1File(readable_path, stack)


def _copy_to_temporary_file(path: Path, stack: ExitStack) -> Path:
    """Return a decompressed copy of the file, or a copy with its write-ahead log."""
    copy_path = stack.enter_context(open_temporary_directory(Path(gettempdir()))) / "storage"
    if path.suffix == ".zstd":
        with zstd.open(path) as source, copy_path.open("wb") as target, suppress(EOFError, zstd.ZstdError):
            shutil.copyfileobj(source, target)
    else:
        shutil.copyfile(path, copy_path)
        shutil.copyfile(f"{path}-wal", f"{copy_path}-wal")
    return copy_path
