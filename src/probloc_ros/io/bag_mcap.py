"""Reads an MCAP file with the `mcap` library: through its index if it has one, otherwise sequentially."""

from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import suppress
from io import BytesIO
from pathlib import Path
from typing import BinaryIO

from mcap.data_stream import ReadDataStream
from mcap.exceptions import EndOfFile, McapError
from mcap.opcode import Opcode
from mcap.reader import SeekingReader
from mcap.records import Channel, Chunk, Footer, Header, McapRecord, Message, Schema
from mcap.stream_reader import StreamReader, breakup_chunk
from zstandard import ZstdError

from probloc_ros.io.bag_records import (
    CORRUPT_DATA_ERRORS,
    Record,
    TopicKey,
    decompress_partial_chunk,
    make_topic_key,
)

_READ_ERRORS = (McapError, ZstdError, KeyError, *CORRUPT_DATA_ERRORS)  # KeyError: a channel that the index lacks


class McapFile:
    """A `StorageFile` that reads from `stream`, which the caller keeps open."""

    def __init__(self, path: Path, stream: BinaryIO) -> None:
        self.message_counts = Counter[TopicKey]()
        self.is_ros1 = False
        self.is_complete = False
        self._path = path
        self._topic_keys: dict[int, TopicKey] = {}  # by channel id
        self._recorded_topics: dict[int, str] = {}  # by channel id, as spelt in the file
        self._chunk_end_times: list[int] = []  # ns, ascending; empty without an index
        with suppress(*_READ_ERRORS):
            self._reader = SeekingReader(stream, validate_crcs=True)
            self._read_summary()
        if not self._chunk_end_times:
            self.message_counts.update(key for key, _, _ in self._read_sequentially())

    def read_records(self, topics: Collection[str]) -> Iterator[Record]:
        """Yield the readable messages on `topics` in order of receive time."""
        if self._chunk_end_times:
            return self._read_indexed(topics)
        return (record for record in self._read_sequentially() if record[0].topic in topics)

    def _read_summary(self) -> None:
        self.is_ros1 = self._reader.get_header().profile == "ros1"
        if not (summary := self._reader.get_summary()) or not summary.statistics or not summary.chunk_indexes:
            return
        counts = summary.statistics.channel_message_counts
        if not counts.keys() <= summary.channels.keys():
            return
        for channel_id, channel in summary.channels.items():
            schema = summary.schemas.get(channel.schema_id)
            key = self._topic_keys[channel_id] = make_topic_key(channel.topic, schema.name if schema else "")
            self._recorded_topics[channel_id] = channel.topic
            self.message_counts[key] += counts.get(channel_id, 0)
        self._chunk_end_times = sorted(chunk.message_end_time for chunk in summary.chunk_indexes)
        self.is_complete = True

    def _read_indexed(self, topics: Collection[str]) -> Iterator[Record]:
        """After a corrupt chunk, resume at the end of each later chunk in turn until reading succeeds."""
        selected = [self._recorded_topics[index] for index, key in self._topic_keys.items() if key.topic in topics]
        receive_time = -1
        for previous_end_time in (-1, *self._chunk_end_times):
            if previous_end_time < receive_time:
                continue
            with suppress(*_READ_ERRORS):
                for _, channel, message in self._reader.iter_messages(selected, starting_at=previous_end_time + 1):
                    receive_time = message.log_time
                    yield self._topic_keys[channel.id], receive_time, message.data
                return

    def _read_sequentially(self) -> Iterator[Record]:
        message_types: dict[int, str] = {}  # by schema id
        with self._path.open("rb") as stream, suppress(*_READ_ERRORS):
            for record in _read_mcap_records(stream):
                if isinstance(record, Message) and record.channel_id in self._topic_keys:
                    yield self._topic_keys[record.channel_id], record.log_time, record.data
                elif isinstance(record, Channel):
                    self._topic_keys[record.id] = make_topic_key(record.topic, message_types.get(record.schema_id, ""))
                elif isinstance(record, Schema):
                    message_types[record.id] = record.name
                elif isinstance(record, Header):
                    self.is_ros1 = record.profile == "ros1"
                elif isinstance(record, Footer):
                    self.is_complete = True


def _read_mcap_records(stream: BinaryIO) -> Iterator[McapRecord]:
    """Yield every record, including those of a truncated last chunk, which the library would drop."""
    offset = 0
    try:
        for record in StreamReader(stream, emit_chunks=True).records:
            offset = stream.tell()
            yield from breakup_chunk(record) if isinstance(record, Chunk) else [record]
    except EndOfFile:
        stream.seek(offset)
        data_stream = ReadDataStream(stream)
        if data_stream.read1() == Opcode.CHUNK and data_stream.read8():
            chunk = Chunk.read(data_stream)
            contents = decompress_partial_chunk(chunk.compression, chunk.data)
            yield from StreamReader(BytesIO(contents), skip_magic=True).records
