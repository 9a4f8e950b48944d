"""Faults in how a recording's messages are stamped and divided."""

from collections.abc import Iterator
from math import ceil, pi, tau

import numpy as np

from probloc_ros.models.cloud import Cloud
from probloc_ros.models.scan import Scan
from probloc_ros.settings.simulator import SimulatorSettings

_BURST_SPACING = 0.01  # of the time between two measurements, between their messages in one burst


def compute_odometry_stamp(measurement_time: float, settings: SimulatorSettings) -> float:
    """Return the stamp of an odometry message that is delayed, delivered in a burst, and stamped on receipt."""
    time = measurement_time + settings.odometry_delay
    if not (period := settings.odometry_burst_period):
        return time
    burst_time = period * ceil(time / period - 1e-6)
    return burst_time + _BURST_SPACING * (period - (burst_time - time))


def split_scan(scan: Scan, sector_count: int) -> Iterator[Scan]:
    """Yield `scan` as `sector_count` messages of consecutive rays, each stamped at its first ray."""
    for indices in np.array_split(np.arange(len(scan.ranges)), min(sector_count, len(scan.ranges))):
        first = int(indices[0])
        yield scan._replace(
            stamp=scan.stamp + first * scan.time_increment,
            ranges=scan.ranges[indices],
            angle_min=scan.angle_min + first * scan.angle_increment,
        )


def split_cloud(cloud: Cloud, sector_count: int) -> Iterator[Cloud]:
    """Yield `cloud` as `sector_count` messages of consecutive azimuths, each stamped at its earliest point."""
    if sector_count == 1:
        yield cloud
        return
    sectors = (np.arctan2(cloud.points[1], cloud.points[0]) + pi) * (sector_count / tau) // 1
    for sector in range(sector_count):
        is_inside = sectors == sector
        if cloud.times is None or not is_inside.any():
            yield Cloud(cloud.stamp, cloud.points[:, is_inside], None, cloud.frame)
        else:
            start = float(cloud.times[is_inside].min())
            yield Cloud(cloud.stamp + start, cloud.points[:, is_inside], cloud.times[is_inside] - start, cloud.frame)
