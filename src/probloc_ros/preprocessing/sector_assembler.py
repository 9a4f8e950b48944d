"""Assembles a lidar's revolution from consecutive messages that each cover one sector of it."""

from cmath import phase
from math import copysign, pi, remainder, tau
from typing import NamedTuple, cast

import numpy as np

from probloc_ros.models.cloud import Cloud
from probloc_ros.models.scan import MAX_SWEEP_DURATION, Scan

_MAX_SECTOR_WIDTH = 1.1 * pi  # rad
_CLOUD_SAMPLE_COUNT = 251  # points from which a cloud's azimuths are measured; a prime, to sample every ring
_MIN_CLOUD_SAMPLE_COUNT = 8


class Revolution(NamedTuple):
    """`reading` has the first message's stamp and the data of all. `merged` lists the messages after the first."""

    reading: Scan | Cloud
    merged: tuple[Scan | Cloud, ...] = ()


class SectorAssembler:
    """The assembler for one lidar. Messages are sectors if each one's azimuths lie beside those of the one before."""

    def __init__(self) -> None:
        self.is_active = False  # whether the messages are sectors
        self._previous_center, self._previous_width = 0.0, tau
        self._direction = 1.0  # of the rotation; 1 is counter-clockwise
        self.sectors: list[Scan | Cloud] = []  # of the incomplete revolution
        self._offsets: list[float] = []  # rad from the first sector's centre to each one's, along the rotation

    def add_reading(self, reading: Scan | Cloud) -> list[Revolution]:
        """Return the revolutions that `reading` completes. A reading that is no sector is returned at once."""
        center, width = _measure_azimuths(reading)
        advance = remainder(center - self._previous_center, tau)
        widths = width, self._previous_width
        self._previous_center, self._previous_width = center, width
        if not (max(widths) < _MAX_SECTOR_WIDTH and abs(advance) > 0.5 * max(widths) > 0):
            self.is_active = False
            return [*self.flush(), Revolution(reading)]
        if not self.is_active:
            self.is_active = True
            is_ambiguous = isinstance(reading, Scan) and abs(advance) > 0.9 * pi
            self._direction = copysign(1.0, cast(Scan, reading).angle_increment if is_ambiguous else advance)
        completed = []
        offset = self._offsets[-1] + self._direction * advance % tau if self.sectors else 0.0
        if self.sectors and not (offset < tau - 0.5 * width and self._is_compatible(reading)):
            completed, offset = self.flush(), 0.0
        self.sectors.append(reading)
        self._offsets.append(offset)
        return completed + self.flush() if offset > tau - 1.5 * width else completed

    def flush(self) -> list[Revolution]:
        """Return the incomplete revolution, if there is one."""
        sectors, offsets = self.sectors, self._offsets
        self.sectors, self._offsets = [], []
        if len(sectors) < 2:
            return [Revolution(sector) for sector in sectors]
        if isinstance(sectors[0], Scan):
            reading: Scan | Cloud = _merge_scans(cast(list[Scan], sectors), offsets, self._direction)
        else:
            reading = _merge_clouds(cast(list[Cloud], sectors))
        return [Revolution(reading, tuple(sectors[1:]))]

    def _is_compatible(self, reading: Scan | Cloud) -> bool:
        first = self.sectors[0]
        return type(reading) is type(first) and 0 <= reading.stamp - first.stamp < MAX_SWEEP_DURATION


def _measure_azimuths(reading: Scan | Cloud) -> tuple[float, float]:
    """Return the centre and the width, in radians, of the azimuths that `reading` covers; a full turn if unknown."""
    if isinstance(reading, Scan):
        center = reading.angle_min + 0.5 * reading.angle_increment * (len(reading.ranges) - 1)
        return (center, abs(reading.angle_increment) * len(reading.ranges)) if abs(center) < np.inf else (0.0, tau)
    x, y = reading.points[:2, :: reading.points.shape[1] // _CLOUD_SAMPLE_COUNT | 1]
    is_valid = np.isfinite(x) & np.isfinite(y) & ((x != 0) | (y != 0))
    directions = x[is_valid] + 1j * y[is_valid]
    if len(directions) < _MIN_CLOUD_SAMPLE_COUNT:
        return 0.0, tau
    mean = phase((directions / np.abs(directions)).sum())
    deviations = np.angle(directions * np.exp(-1j * mean))
    low, high = float(deviations.min()), float(deviations.max())
    return mean + 0.5 * (low + high), high - low


def _merge_scans(sectors: list[Scan], offsets: list[float], direction: float) -> Scan:
    """Return one scan with the rays in time order, and NaN where a sector is missing."""
    first = sectors[0]
    step = abs(first.angle_increment)
    half_width = 0.5 * step * (len(first.ranges) - 1)
    indices = []
    for sector, offset in zip(sectors, offsets, strict=True):
        angles = direction * sector.angle_increment * (np.arange(len(sector.ranges)) - 0.5 * (len(sector.ranges) - 1))
        indices.append(np.rint((half_width + offset + angles) / step).astype(int).clip(0))
    all_indices = np.concatenate(indices)
    ranges = np.full(all_indices.max() + 1, np.nan, np.float32)
    ranges[all_indices] = np.concatenate([sector.ranges for sector in sectors])
    center = first.angle_min + 0.5 * first.angle_increment * (len(first.ranges) - 1)
    time_increment = abs(first.time_increment) or (sectors[-1].stamp - first.stamp) * step / offsets[-1]
    return first._replace(
        ranges=ranges,
        angle_min=center - direction * half_width,
        angle_increment=direction * step,
        time_increment=time_increment,
    )


def _merge_clouds(sectors: list[Cloud]) -> Cloud:
    first = sectors[0]
    times = [
        (np.zeros(sector.points.shape[1]) if sector.times is None else sector.times) + (sector.stamp - first.stamp)
        for sector in sectors
    ]
    return first._replace(points=np.hstack([sector.points for sector in sectors]), times=np.concatenate(times))
