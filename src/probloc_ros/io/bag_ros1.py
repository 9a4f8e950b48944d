"""Reads a ROS 1 bag with `rosbags`, or sequentially if the recorder never wrote the index that `rosbags` needs."""

from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import ExitStack, suppress
from io import BytesIO
from pathlib import Path
from typing import BinaryIO

from rosbags.rosbag1.reader import Header, Reader, ReaderError, RecordType, read_bytes, read_uint32

from probloc_ros.io.bag_records import (
    CORRUPT_DATA_ERRORS,
    Record,
    TopicKey,
    decompress_partial_chunk,
    make_topic_key,
)

# rosbags asserts that a file agrees with its index, and uses the numbers in it as dictionary keys.
_READ_ERRORS = (ReaderError, AssertionError, KeyError, *CORRUPT_DATA_ERRORS)
_INITIAL_SKIP = 10**7  # ns to skip after a read error; it grows until reading succeeds
_MAGIC = b"#ROSBAG V2.0\n"


class Ros1File:
    """A `StorageFile` that is open until `stack` closes."""

    is_ros1 = True

    def __init__(self, path: Path, stack: ExitStack) -> None:
        self._path = path
        self.message_counts = Counter[TopicKey]()
        try:
            self._reader = stack.enter_context(Reader(path))
        except _READ_ERRORS:
            self.is_complete = False
            self.message_counts.update(key for key, _, _ in self._read_sequentially())
        else:
            self.is_complete = True
            for connection in self._reader.connections:
                self.message_counts[make_topic_key(connection.topic, connection.msgtype)] += connection.msgcount

    def read_records(self, topics: Collection[str]) -> Iterator[Record]:
        """Yield the readable messages on `topics` in order of receive time."""
        if self.is_complete:
            return self._read_indexed(topics)
        return (record for record in self._read_sequentially() if record[0].topic in topics)

    def _read_indexed(self, topics: Collection[str]) -> Iterator[Record]:
        keys = {each.id: make_topic_key(each.topic, each.msgtype) for each in self._reader.connections}
        selected = [each for each in self._reader.connections if keys[each.id].topic in topics]
        resume_time = None
        latest_time = self._reader.start_time
        skip = _INITIAL_SKIP
        while latest_time < self._reader.end_time:
            try:
                for connection, receive_time, data in self._reader.messages(selected, resume_time):
                    if receive_time > latest_time:  # Corrupt times must not cause an endless loop.
                        latest_time = receive_time
                        skip = _INITIAL_SKIP
                    yield keys[connection.id], receive_time, data
                return
            except _READ_ERRORS:
                resume_time = latest_time = latest_time + skip
                skip += skip // 4

    def _read_sequentially(self) -> Iterator[Record]:
        with suppress(*_READ_ERRORS), self._path.open("rb") as stream:
            if stream.read(len(_MAGIC)) == _MAGIC:
                yield from _parse_records(stream, {})


def _parse_records(stream: BinaryIO, topic_keys: dict[int, TopicKey]) -> Iterator[Record]:
    """Yield messages until the stream ends with ReaderError. An unclosed chunk has size 0 and extends to the end."""
    while True:
        header = Header.read(stream)
        record_type = header.get_uint8("op")
        if record_type == RecordType.CONNECTION:
            message_type = Header.read(stream).get_string("type")
            topic_keys[header.get_uint32("conn")] = make_topic_key(header.get_string("topic"), message_type)
        elif record_type == RecordType.CHUNK:
            data = stream.read(read_uint32(stream) or -1)
            contents = decompress_partial_chunk(header.get_string("compression"), data)
            with suppress(ReaderError):
                yield from _parse_records(BytesIO(contents), topic_keys)
        else:
            data = read_bytes(stream, read_uint32(stream))
            if record_type == RecordType.MSGDATA and (key := topic_keys.get(header.get_uint32("conn"))):
                yield key, header.get_time("time"), data
