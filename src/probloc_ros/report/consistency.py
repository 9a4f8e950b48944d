"""Map-free checks that the scans agree with the odometry, given the lidar mount and the clocks."""

from math import atan2, pi

import numpy as np

from probloc_ros.arrays import Floats, Ints
from probloc_ros.calibration.delay import estimate_delay
from probloc_ros.geometry.pose import Pose
from probloc_ros.io.results import Results
from probloc_ros.models.beams import compute_endpoints
from probloc_ros.models.scan import Mount, Observation

_CELL_SIZE = 0.05  # m; points in neighbouring cells are on the same surface
_ROW_LENGTH = 1 << 24  # cells in a row
_NEIGHBOR_OFFSETS = (_ROW_LENGTH * np.arange(-1, 2)[:, None] + np.arange(-1, 2)).ravel()
_MIN_RANGE_CHANGE = 0.1  # m
_MIN_OVERLAP_GAIN = 0.08  # in the fraction of overlapping points
_MIN_FITNESS = 0.5  # of a scan whose heading is compared with the odometry's
_HEADING_INTERVAL = 0.4  # s between those scans
_MAX_HEADING_COUNT = 5000


def project_mount(mount: Mount) -> tuple[Pose, bool]:
    """Return the lidar's planar pose on the base, and whether it is upside down."""
    return Pose(mount.x, mount.y, atan2(mount.yx, mount.xx)), mount.xx * mount.yy < mount.xy * mount.yx


def find_mount_correction(pairs: list[tuple[Observation, Observation]]) -> tuple[float, bool] | None:
    """Return the rotation in rad and the flip that align one lidar's scan `pairs` significantly better, if any."""
    if len(pairs) < 4:
        return None
    corrections = [(turn, flip) for flip in (False, True) for turn in (0.0, pi, pi / 2, -pi / 2)]
    overlap = np.mean([_compute_overlaps(*pair, corrections) for pair in pairs], axis=0)
    best = int(np.argmax(overlap > overlap.max() - 0.01))  # A straight drive cannot reveal a flip.
    return corrections[best] if overlap[best] > overlap[0] + _MIN_OVERLAP_GAIN else None


def is_odometry_mirrored(pairs: list[tuple[Observation, Observation]]) -> bool:
    """Return whether one lidar's scan `pairs` align significantly better if the odometry's turns are negated."""
    if len(pairs) < 4:
        return False
    mirrored = [
        [each._replace(odometry=Pose(*np.multiply(each.odometry, (1, -1, -1)))) for each in pair] for pair in pairs
    ]
    overlap, mirrored_overlap = (
        np.mean([_compute_overlaps(first, second, [(0.0, False)]) for first, second in each])
        for each in (pairs, mirrored)
    )
    return bool(mirrored_overlap > overlap + _MIN_OVERLAP_GAIN)


def has_lidar_moved(observations: list[Observation]) -> bool:
    """Return whether the maximum range of each ray changes over time. Passing people only shorten ranges."""
    first = observations[0].scan
    scans = [
        each.scan
        for each in observations
        if (each.scan.frame, len(each.scan.ranges)) == (first.frame, len(first.ranges))
    ]
    ranges = np.array([scan.ranges for scan in scans], np.float64)
    ranges[~((ranges > first.range_min) & (ranges < first.range_max))] = 0.0
    farthest = np.array([part.max(axis=0) for part in np.array_split(ranges, min(3, len(scans)))])
    seen = farthest[:, farthest.all(axis=0)]
    return bool(seen.size and np.median(np.ptp(seen, axis=0)) > _MIN_RANGE_CHANGE)


def estimate_clock_offset(results: Results) -> float | None:
    """Return the seconds to add to the scan stamps, if that aligns their rotations significantly better."""
    rows = results.argsort_by_stamp()
    rows = rows[(results["epoch"][rows] == 0) & np.isfinite(results["odom_yaw"][rows])]
    fitting = rows[results["fitness"][rows] > _MIN_FITNESS]
    _, indices = np.unique(results["stamp"][fitting] // _HEADING_INTERVAL, return_index=True)
    if not len(samples := fitting[indices[:_MAX_HEADING_COUNT]]):
        return None
    odometry = results["stamp"][rows], np.unwrap(results["odom_yaw"][rows])
    return estimate_delay(results["stamp"][samples], results["yaw"][samples], *odometry)


def _compute_overlaps(first: Observation, second: Observation, corrections: list[tuple[float, bool]]) -> list[float]:
    """Return, for each mount correction, the fraction of `second` that overlaps `first` given the odometry."""
    before, after = _compute_lidar_points(first), _compute_lidar_points(second)
    if min(before.shape[1], after.shape[1]) == 0:
        return [0.0] * len(corrections)
    after = after[:, :: 1 + after.shape[1] // 200]
    lidar, upside_down = project_mount(first.mount)
    step = first.odometry.between(second.odometry)
    transformed = []
    for turn, flip in corrections:
        mount = lidar._replace(yaw=lidar.yaw + turn)
        x, y, yaw = mount.between(step.compose(mount))
        transformed.append(
            _compute_cell_keys((Pose(x, -y, -yaw) if upside_down != flip else Pose(x, y, yaw)).transform_points(after))
        )
    seen = np.sort((_compute_cell_keys(before)[:, None] + _NEIGHBOR_OFFSETS).ravel())
    overlaps = seen[np.searchsorted(seen, transformed).clip(max=len(seen) - 1)] == transformed
    return list(overlaps.mean(axis=1))


def _compute_cell_keys(points: Floats) -> Ints:
    """Return one integer for the cell of each point."""
    columns, rows = np.floor(points / _CELL_SIZE).astype(np.int64)
    keys: Ints = rows * _ROW_LENGTH + columns
    return keys


def _compute_lidar_points(observation: Observation) -> Floats:
    """Return the finite endpoints in the lidar frame."""
    points = compute_endpoints(Observation(observation.scan, Pose()))
    return points[:, np.isfinite(points[0])]
