"""Decodes PointCloud2 messages. Only the subsample of points that the localizer uses is read."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from probloc_ros.arrays import Floats, Ints
from probloc_ros.errors import InputError
from probloc_ros.jit import kernel
from probloc_ros.models.cloud import STRIDE_PARTS, Cloud, compute_stride
from probloc_ros.models.scan import MAX_SWEEP_DURATION
from probloc_ros.settings.limits import MAX_CLOUD_POINTS

# PointField's datatypes. 0 marks an absent field.
INT32, UINT32, FLOAT32, FLOAT64, INT64, UINT64 = 5, 6, 7, 8, 9, 10
_SIZES = {INT32: 4, UINT32: 4, FLOAT32: 4, FLOAT64: 8, INT64: 8, UINT64: 8}
_INTEGER_SIZES = {1: 1, 2: 1, 3: 2, 4: 2, INT32: 4, UINT32: 4}
_TIME_FIELDS = ("time", "t", "timestamp", "time_stamp", "offset_time", "time_offset")
_TIME_UNITS = (1.0, 1e-3, 1e-6, 1e-9)
_PREFETCH_COUNT = 256  # points at a time
Bytes = NDArray[np.uint8]
Field = tuple[int, int]  # offset and datatype


def parse_cloud(message: Any, stamp: float, frame: str) -> Cloud:
    """Convert a PointCloud2 of any layout. `is_dense` is ignored, since drivers often set it wrongly."""
    height = message.height
    width = message.width
    point_step = message.point_step
    if (point_count := height * width) > MAX_CLOUD_POINTS:
        raise InputError(
            f"a cloud has {point_count:,} points, more than the limit of {MAX_CLOUD_POINTS:,}. Downsample it."
        )
    if not point_count:
        return Cloud(stamp, np.empty((3, 0), np.float32), None, frame)
    fields = _locate_fields(message)
    data = np.frombuffer(message.data, np.uint8)
    data.flags.writeable = False  # as in a bag, so that one compiled signature serves the node and replay
    # Filters and drivers often leave row_step at 0, or as it was before points were removed.
    row_step = message.row_step if width * point_step < message.row_step <= len(data) // height else width * point_step
    if height * row_step > len(data):
        raise InputError(
            f"a cloud of {width} x {height} points of {point_step} bytes contains only {len(data):,} bytes."
        )
    layout = (height, width, row_step, point_step, compute_stride(point_count))
    points, raw_times, min_time, max_time = _decode_points(data, layout, fields, bool(message.is_bigendian))
    return Cloud(stamp, points[:, : len(raw_times)], _convert_to_offsets(raw_times, min_time, max_time, stamp), frame)


def warm_up_decoding() -> None:
    """Compile the kernel, or load it from the cache, before the first cloud needs it."""
    _decode_points(np.frombuffer(b"", np.uint8), (0, 1, 0, 0, 1), ((0, 0),) * 4, False)


def _locate_fields(message: Any) -> tuple[Field, ...]:
    """Return the offset and datatype of x, y, z and the time."""
    fields = {field.name: field for field in message.fields}
    for name in "xyz":
        if name not in fields:
            raise InputError(f'a cloud has no field "{name}". It has: {", ".join(fields) or "none"}.')
        if fields[name].datatype not in (FLOAT32, FLOAT64):
            raise InputError(f'a cloud\'s field "{name}" has datatype {fields[name].datatype}. Give metres as floats.')
    datatypes = {name: fields[name].datatype for name in "xyz"}
    for name in _TIME_FIELDS:
        if name in fields and (datatype := _get_time_datatype(fields[name])):
            datatypes[name] = datatype
            break
    for name, datatype in datatypes.items():
        if fields[name].offset + _SIZES[datatype] > message.point_step:
            location = f'"{name}" at byte {fields[name].offset}'
            raise InputError(f"a cloud's field {location} does not fit its point_step of {message.point_step}.")
    return (*((fields[name].offset, datatype) for name, datatype in datatypes.items()), (0, 0))[:4]


def _get_time_datatype(field: Any) -> int:
    """Return the datatype of a time field, or 0 if it cannot be read as one number.

    PointField had no 64-bit integer, so drivers such as Isaac Sim's declare one as an array of shorter integers.
    """
    if field.count <= 1:  # Some drivers leave it at 0.
        return int(field.datatype) if field.datatype in _SIZES else 0
    return UINT64 if _INTEGER_SIZES.get(field.datatype, 0) * field.count == 8 else 0


def _convert_to_offsets(raw_times: Floats, min_time: float, max_time: float, stamp: float) -> Floats | None:
    """Return seconds after `stamp`. A message states no unit or epoch, but only one unit gives a plausible sweep."""
    unit = next((unit for unit in _TIME_UNITS if 0 < (max_time - min_time) * unit <= MAX_SWEEP_DURATION), None)
    if unit is None:
        return None
    origin = min(0.0, stamp / unit, key=lambda origin: abs(min_time - origin))
    if abs(min_time - origin) * unit > MAX_SWEEP_DURATION:  # The stamp is on another clock.
        origin = min_time
    return (raw_times - origin).astype(np.float32) * np.float32(unit)


@kernel
def _decode_points(
    data: Bytes, layout: tuple[int, int, int, int, int], fields: tuple[Field, ...], is_big_endian: bool
) -> tuple[Floats, Floats, float, float]:
    """Return the valid points of the subsample, their raw times, and the minimum and maximum of those times."""
    height, width, row_step, point_step, step = layout
    capacity = (height * width * STRIDE_PARTS + step - 1) // step
    points = np.empty((3, capacity), np.float32)
    raw_times = np.empty(capacity)
    starts = np.empty(capacity, np.int64)
    row = 0
    column = 0
    for i in range(capacity):
        while column >= width * STRIDE_PARTS:
            row += 1
            column -= width * STRIDE_PARTS
        starts[i] = row * row_step + column // STRIDE_PARTS * point_step
        column += step
    count = np.uint64(0)
    for i in range(capacity):
        if i % _PREFETCH_COUNT == 0:
            _prefetch_points(data, starts[i : i + _PREFETCH_COUNT], fields[0][0], raw_times[i:])  # still unused
        start = starts[i]
        x = _read_number(data, start, fields[0], is_big_endian)
        y = _read_number(data, start, fields[1], is_big_endian)
        z = _read_number(data, start, fields[2], is_big_endian)
        time = _read_number(data, start, fields[3], is_big_endian)
        points[0, count] = x
        points[1, count] = y
        points[2, count] = z
        raw_times[count] = time
        l1_norm = abs(x) + abs(y) + abs(z)
        count += np.uint64((l1_norm > 0) & (l1_norm < 1e9) & (abs(time) < np.inf))
    min_time = np.inf
    max_time = -np.inf
    for time in raw_times[:count]:
        min_time = time if time < min_time else min_time
        max_time = time if time > max_time else max_time
    return points, raw_times[:count], min_time, max_time


@kernel
def _prefetch_points(data: Bytes, starts: Ints, offset: int, scratch: Floats) -> None:
    """Load these points into the CPU cache. A loop that does nothing else overlaps many memory accesses.

    The bytes are stored in `scratch` only so that the compiler keeps the loop.
    """
    for i in range(len(starts)):
        scratch[i] = data[np.uint64(starts[i] + offset)]


@kernel
def _read_number(data: Bytes, start: int, field: Field, is_big_endian: bool) -> float:
    offset, datatype = field
    if datatype == 0:
        return 0.0
    bits = _read_word(data, start + offset, is_big_endian)
    if datatype == FLOAT32:
        return float(np.uint32(bits).view(np.float32))
    if datatype < FLOAT32:
        return float(np.int32(bits)) if datatype == INT32 else float(bits)
    second_word = _read_word(data, start + offset + 4, is_big_endian)
    bits = bits << 32 | second_word if is_big_endian else second_word << 32 | bits
    return float(np.int64(bits).view(np.float64)) if datatype == FLOAT64 else float(bits)


@kernel
def _read_word(data: Bytes, start: int, is_big_endian: bool) -> int:
    """Read four bytes at any alignment. The compiler merges them into one load."""
    index = np.uint64(start)
    a, b, c, d = data[index], data[index + np.uint64(1)], data[index + np.uint64(2)], data[index + np.uint64(3)]
    if is_big_endian:
        return int(np.uint32(a << 24 | b << 16 | c << 8 | d))
    return int(np.uint32(d << 24 | c << 16 | b << 8 | a))
