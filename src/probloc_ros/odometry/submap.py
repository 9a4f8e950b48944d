"""The local submap: a distance field of the latest keyframes in the lidar odometry frame. It needs no prior map."""

from typing import NamedTuple

import numpy as np

from probloc_ros.arrays import Bools, Floats
from probloc_ros.geometry.symmetric import Vector
from probloc_ros.jit import kernel, outlined_kernel
from probloc_ros.maps.surface import Kinds, Lines
from probloc_ros.models.beams import read_points, write_points
from probloc_ros.odometry.parameters import SubmapParameters
from probloc_ros.odometry.submap_rasterizer import CELL_SIZE, EMPTY_LINE, SIDE, rasterize_scan
from probloc_ros.records import Record, set_values

_BEAM_COUNT = 3  # the column after a stored scan's pose


class SubmapArrays(NamedTuple):
    """The part of the submap whose size is not fixed."""

    poses: Floats  # a ring buffer with each keyframe's pose and beam count
    points: Floats  # the same with its points, and a last row for the tracker's previous scan
    lines: Lines
    ranks: Kinds  # each cell's distance from its line
    is_free: Bools


class LocalSubmap(Record):
    """Keyframes are rasterized only when a scan is to be registered against them."""

    parameters: SubmapParameters
    scan_count: int  # in the ring buffer
    next_index: int
    pending_count: int  # keyframes that are not rasterized yet
    capacity: int  # keyframes that the field takes before it is rebuilt about the robot
    origin_x: float  # m, of the field
    origin_y: float
    dynamic_ratio: float
    short_ratio: float
    inlier_ratio: float = 0.5

    def initialize(self, parameters: SubmapParameters) -> None:
        """Set the parameters, and allocate `arrays`."""
        self.set_parameters("parameters", parameters)
        self.dynamic_ratio = 1.3 * parameters.crowd_dynamic_ratio  # a crowd is assumed until keyframes refute it
        grids = (np.empty((SIDE, SIDE), dtype) for dtype in (np.int32, np.uint8, np.bool_))
        count = parameters.keyframe_count
        self.arrays = SubmapArrays(np.empty((count, 4)), np.empty((count + 1, 0), np.float32), *grids)

    def reserve_beams(self, count: int) -> None:
        """Enlarge the ring buffer to a capacity of at least `count` beams per scan."""
        points = self.arrays.points
        if 4 * count > points.shape[1]:
            self.arrays = self.arrays._replace(points=np.pad(points, ((0, 0), (0, 4 * count - points.shape[1]))))


@kernel
def is_crowded(submap: LocalSubmap) -> bool:
    """Return whether many beams end on moving objects in the map's free space."""
    p = submap.parameters
    is_dynamic = submap.dynamic_ratio > p.crowd_dynamic_ratio and submap.inlier_ratio < p.crowd_inlier_ratio
    return is_dynamic and p.crowd_short_ratio[0] < submap.short_ratio < p.crowd_short_ratio[1]


@kernel
def add_scan(submap: LocalSubmap, arrays: SubmapArrays, pose: Vector, points: Floats) -> None:
    """Add the `Beams.points` of a keyframe at `pose`."""
    scans, index = arrays.poses, submap.next_index
    set_values(scans[index], pose)
    scans[index, _BEAM_COUNT] = points.shape[1]
    write_points(arrays.points[index], points)
    submap.next_index = (index + 1) % len(scans)
    submap.scan_count = min(submap.scan_count + 1, len(scans))
    submap.pending_count += 1


@kernel
def keep_latest_scans(submap: LocalSubmap, count: int) -> None:
    """Remove all but the latest `count` keyframes."""
    submap.scan_count = submap.pending_count = min(count, submap.scan_count)
    submap.capacity = 0


@kernel
def update_statistics(submap: LocalSubmap, short_ratio: float, inlier_ratio: float) -> None:
    """Record a keyframe's fraction of short readings on the map, and its submap inlier ratio (0 if unknown)."""
    p = submap.parameters
    submap.short_ratio = _filter_ratio(p, submap.short_ratio, short_ratio)
    if inlier_ratio > 0:
        submap.inlier_ratio += p.attack_rate * (inlier_ratio - submap.inlier_ratio)
    if submap.dynamic_ratio > p.reset_dynamic_ratio and submap.short_ratio < p.crowd_short_ratio[0]:
        keep_latest_scans(submap, 1)
        submap.dynamic_ratio = 0.0


@outlined_kernel
def build_field(submap: LocalSubmap, arrays: SubmapArrays) -> Floats:
    """Rasterize the pending keyframes, and return the `frame` with which `arrays.lines` is a `DistanceField`."""
    scans, stored_points, lines, ranks, is_free = arrays
    if submap.pending_count > min(submap.capacity, submap.scan_count):
        submap.origin_x = scans[submap.next_index - 1, 0] - CELL_SIZE * SIDE / 2
        submap.origin_y = scans[submap.next_index - 1, 1] - CELL_SIZE * SIDE / 2
        for row in range(SIDE):
            for column in range(SIDE):
                lines[row, column], ranks[row, column], is_free[row, column] = EMPTY_LINE, 255, False
        submap.pending_count = submap.scan_count
        submap.capacity = submap.scan_count + len(scans)
    for index in range(submap.next_index - submap.pending_count, submap.next_index):
        points = read_points(stored_points[index % len(scans)], int(scans[index, _BEAM_COUNT]))
        x, y = (scans[index, 0] - submap.origin_x) / CELL_SIZE, (scans[index, 1] - submap.origin_y) / CELL_SIZE
        dynamic_ratio = rasterize_scan(points, (x, y, scans[index, 2]), lines, ranks, is_free)
        if index == submap.next_index - 1:
            submap.dynamic_ratio = _filter_ratio(submap.parameters, submap.dynamic_ratio, dynamic_ratio)
    submap.capacity -= submap.pending_count
    submap.pending_count = 0
    frame = np.empty(4)
    frame[0], frame[1], frame[2], frame[3] = submap.origin_x, submap.origin_y, 0.0, 1 / CELL_SIZE
    return frame


@kernel
def _filter_ratio(p: SubmapParameters, old: float, new: float) -> float:
    """Low-pass filter with a slow release, because the submap keeps people after a crowd has dispersed."""
    return old + (p.attack_rate if new > old else p.release_rate) * (new - old)
