"""Reads a ROS 2 sqlite3 file with the `sqlite3` module.

`rosbags` is not used here: it rejects an intact file if the recorder found no definition for one message type, and it
ignores a write-ahead log.
"""

import sqlite3
from array import array
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import numpy as np

from probloc_ros.io.bag_files import has_write_ahead_log
from probloc_ros.io.bag_records import CORRUPT_DATA_ERRORS, Record, TopicKey, make_topic_key

_READ_ERRORS = (sqlite3.DatabaseError, *CORRUPT_DATA_ERRORS)
_MAX_ROW_ID = 2**40


class SqliteFile:
    """A `StorageFile` that is open until `stack` closes. sqlite3 merges a write-ahead log, so pass a copy of both."""

    is_ros1 = False

    def __init__(self, path: Path, stack: ExitStack) -> None:
        self.is_complete = not has_write_ahead_log(path)
        mode = "ro&immutable=1" if self.is_complete else "rw"
        self._topic_keys: dict[int, TopicKey] = {}  # by topic id
        rows = array("q")
        try:
            uri = f"{path.absolute().as_uri()}?mode={mode}"
            self._database = stack.enter_context(closing(sqlite3.connect(uri, uri=True)))
            self._database.execute("PRAGMA writable_schema = ON")  # Otherwise a truncated file is rejected.
            for topic_id, name, message_type in self._database.execute("SELECT id, name, type FROM topics"):
                self._topic_keys[topic_id] = make_topic_key(str(name), str(message_type))
            for row in self._scan_rows():
                rows.extend(row)
        except _READ_ERRORS:
            self.is_complete = False
        table = np.asarray(rows).reshape(-1, 3)
        self._rows = table[table[:, 2].argsort(kind="stable")]  # row id, topic id, receive time in ns
        self.message_counts = Counter[TopicKey]()
        for topic_id, count in zip(*np.unique(table[:, 1], return_counts=True), strict=True):
            self.message_counts[self._topic_keys[topic_id]] += int(count)

    def read_records(self, topics: Collection[str]) -> Iterator[Record]:
        """Yield the readable messages on `topics` in order of receive time."""
        topic_ids = [topic_id for topic_id, key in self._topic_keys.items() if key.topic in topics]
        for index in np.flatnonzero(np.isin(self._rows[:, 1], topic_ids)):
            row_id, topic_id, receive_time = self._rows[index].tolist()
            with suppress(*_READ_ERRORS):
                row = self._database.execute("SELECT data FROM messages WHERE id = ?", [row_id]).fetchone()
                if row and isinstance(row[0], bytes):
                    yield self._topic_keys[topic_id], receive_time, row[0]

    def _scan_rows(self) -> Iterator[tuple[int, int, int]]:
        """Yield each message's row id, topic id and receive time, skipping corrupt pages."""
        query = "SELECT id, topic_id, timestamp FROM messages WHERE id > ? ORDER BY id"
        last_id = 0
        skip = 1
        while last_id < _MAX_ROW_ID:
            try:
                for row_id, topic_id, receive_time in self._database.execute(query, [last_id]):
                    # A corrupt page can yield values of any type, and row ids that go backwards.
                    if (
                        row_id > last_id
                        and topic_id in self._topic_keys
                        and type(topic_id) is type(receive_time) is int
                    ):
                        last_id = row_id
                        skip = 1
                        yield row_id, topic_id, receive_time
                    else:
                        self.is_complete = False
                return
            except sqlite3.DatabaseError:
                self.is_complete = False
                last_id += skip
                skip += 1 + skip // 4
