"""Converts a scan to beams: valid, deskewed, in the base frame, and evenly spaced along the scanned surfaces."""

from functools import lru_cache
from math import factorial
from struct import Struct
from typing import NamedTuple

import numpy as np
from numpy import float32 as f32

from probloc_ros.arrays import Bools, Floats, Ints
from probloc_ros.geometry.pose import Pose
from probloc_ros.geometry.se2 import wrap_angle
from probloc_ros.jit import kernel, outlined_kernel
from probloc_ros.models.scan import MAX_SWEEP_DURATION, Observation

MIN_BEAM_COUNT = 3  # fewer say nothing of a pose
_MAX_WEIGHTED_RANGE = 5.0  # m; longer rays get no more weight, because heading and map errors grow with range
_OVERHEAD_LENGTH = 0.1  # m kept of a beam that passed over a nearer obstacle; the rest may not be free
_DEFAULT_SWEEP_DURATION = 0.1  # s, for a sweep whose scan has no time_increment
_COSINE, _SINE = (tuple(f32((-1) ** k / factorial(2 * k + odd)) for k in range(6, -1, -1)) for odd in (0, 1))
_NO_OVERHEAD = np.zeros(0, bool)

# Indices in a header, which holds a scan's scalars for the kernels. The mount takes six, and each pose three.
STAMP, DURATION, FIRST, INCREMENT, LOW, HIGH, MOUNT = range(7)
ODOMETRY = MOUNT + 6
SWEEP_POSES = MOUNT + 9
KNOTS = 4  # poses of the base, at even intervals from the first ray to the last; a cubic interpolates them
_pack_header, _pack_pose = (
    Struct(f"{SWEEP_POSES}d").pack_into,
    Struct("3d").pack_into,
)  # faster than NumPy's conversions


class Beams(NamedTuple):
    """`points` is float32 (4, b): the x and y of each beam's end, then of its start."""

    points: Floats
    surface: float  # m of surface that the scan covers; a measure of its information

    @property
    def is_blind(self) -> bool:
        """Whether there are too few to say anything of a pose."""
        return bool(self.points.shape[1] < MIN_BEAM_COUNT)

    def transform_to_frame(self, pose: Pose) -> "Beams":
        """Return the beams in the frame of a base at `pose`."""
        inverse = pose.inverse()
        points = np.concatenate(
            [inverse.transform_points(self.points[:2]), inverse.transform_points(self.points[2:])], dtype=np.float32
        )
        return Beams(points, self.surface)

    def thinned(self, count: int) -> "Beams":
        """Return an even subsample of at most `count` beams."""
        total = self.points.shape[1]
        if total <= count:
            return self
        return Beams(self.points.take(_get_even_indices(count, total), axis=1), self.surface)


@lru_cache(maxsize=512)
def _get_even_indices(count: int, total: int) -> Ints:
    return np.arange(count) * total // count


def select_beams(observation: Observation, count: int, min_range: float = 0.0, max_range: float = np.inf) -> Beams:
    """Return at most `count` beams, evenly spaced by surface length so that a nearby person gets few of them."""
    ranges, overhead, header = pack_observation(observation, min_range, max_range)
    rays, surface = select_ray_indices(ranges, header, count)
    return Beams(deskew_points(ranges, overhead, rays, header, _interpolate_knots(observation), 0.0, 0.0), surface)


def compute_endpoints(observation: Observation) -> Floats:
    """Return the rays' endpoints (2, rays) in the base frame at the scan's stamp; NaN for an invalid range."""
    ranges, overhead, header = pack_observation(observation)
    rays, _ = select_ray_indices(ranges, header, 1 << 40)
    points = np.full((2, len(ranges)), np.nan)
    points[:, rays] = deskew_points(ranges, overhead, rays, header, _interpolate_knots(observation), 0.0, 0.0)[:2]
    return points


def pack_observation(
    observation: Observation, min_range: float = 0.0, max_range: float = np.inf, deskew: bool = True
) -> tuple[Floats, Bools, Floats]:
    """Return the kernels' inputs: the ranges, the overhead mask and the header."""
    scan, odometry, mount, sweep, _, fused_odometry = observation
    stamp, ranges, first, increment, low, high, time_increment, _, overhead, _ = scan
    ranges = np.array(ranges, np.float32)
    duration = time_increment * (len(ranges) - 1) * deskew
    if not 0 < abs(duration) <= MAX_SWEEP_DURATION:
        duration = _DEFAULT_SWEEP_DURATION if sweep else 0.0
    low = min_range if min_range > low else low
    high = max_range if max_range < high else high
    if fused_odometry:
        odometry, sweep = fused_odometry[0], fused_odometry[1:]
    header = np.empty(SWEEP_POSES + 3 * len(sweep))
    _pack_header(header, 0, stamp, duration, first, increment, low, high, *mount, *odometry)
    for index, pose in enumerate(sweep):
        _pack_pose(header, 8 * (SWEEP_POSES + 3 * index), *pose)
    return ranges, _NO_OVERHEAD if overhead is None else overhead, header


def _interpolate_knots(observation: Observation) -> Floats:
    knots = np.zeros((KNOTS, 3))
    if observation.sweep:
        steps = np.array([(0.0, 0.0, 0.0), *map(observation.odometry.between, observation.sweep)])
        times = np.arange(KNOTS) * ((len(steps) - 1) / (KNOTS - 1))
        for axis in range(3):
            knots[:, axis] = np.interp(times, np.arange(len(steps)), steps[:, axis])
    return knots


@kernel
def write_points(storage: Floats, points: Floats) -> None:
    """Copy the rows of `Beams.points` to the start of the flat array `storage`."""
    count = points.shape[1]
    for row in range(4):
        target = storage[row * count :]
        for i in range(count):
            target[i] = points[row, i]


@outlined_kernel
def read_points(storage: Floats, count: int) -> Floats:
    """Return a copy of the points of `count` beams that `write_points` has stored."""
    points = np.empty((4, count), f32)
    for row in range(4):
        source = storage[row * count :]
        for i in range(count):
            points[row, i] = source[i]
    return points


@kernel
def select_ray_indices(ranges: Floats, header: Floats, count: int) -> tuple[Ints, float]:
    """Return the indices of at most `count` rays, and the metres of surface that the scan covers.

    NaN, infinities, zero and readings out of range are invalid (REP 117).
    So is the upper limit itself, which many drivers report for no return.
    """
    lengths = np.empty(len(ranges), np.float32)
    total = 0.0
    min_range = np.float32(max(header[LOW], 1e-3))
    max_range = np.float32(header[HIGH])
    for i in range(len(ranges)):
        lengths[i] = min(ranges[i], _MAX_WEIGHTED_RANGE) if (ranges[i] >= min_range) & (ranges[i] < max_range) else 0.0
        total += lengths[i]
    # A ray is selected when the cumulative surface length passes the next multiple of the spacing.
    rays = np.empty(len(ranges), np.int32)
    selected_count = 0
    cumulative = 0.0
    previous_multiples = 0
    density = count / total if total else 0.0
    for i in range(len(ranges)):
        cumulative += lengths[i]
        multiples = int(cumulative * density + 0.5)
        rays[selected_count] = i
        selected_count += multiples > previous_multiples
        previous_multiples = multiples
    return rays[:selected_count], total * abs(header[INCREMENT])


@kernel
def deskew_points(
    ranges: Floats, overhead: Bools, rays: Ints, header: Floats, knots: Floats, offset: float, scale: float
) -> Floats:
    """Return the points of `Beams`, with each range increased by the fraction `scale` and by `offset` metres."""
    first = header[FIRST]
    increment = header[INCREMENT]
    x = f32(header[MOUNT])
    y = f32(header[MOUNT + 1])
    xx, xy, yx, yy = f32(header[MOUNT + 2]), f32(header[MOUNT + 3]), f32(header[MOUNT + 4]), f32(header[MOUNT + 5])
    points = np.empty((4, len(rays)), f32)
    ends_x, ends_y, starts_x, starts_y = points[0], points[1], points[2], points[3]
    for beam in range(len(rays)):
        ends_x[beam] = ranges[np.uint32(rays[beam])] * f32(1 + scale) + f32(offset)
    for beam in range(len(rays)):
        ends_y[beam] = wrap_angle(first + rays[beam] * increment)
    for beam in range(len(rays)):
        c, s = _compute_cos_sin(ends_y[beam])
        ends_x[beam], ends_y[beam] = ends_x[beam] * (xx * c + xy * s), ends_x[beam] * (yx * c + yy * s)
    path_x = _fit_cubic(knots, 0)
    path_y = _fit_cubic(knots, 1)
    path_yaw = _fit_cubic(knots, 2)
    knots_per_ray = f32((KNOTS - 1) / max(len(ranges) - 1, 1))
    for beam in range(len(rays)):
        u = ends_x[beam]
        v = ends_y[beam]
        time = f32(rays[beam]) * knots_per_ray
        c, s = _compute_cos_sin(_evaluate_cubic(path_yaw, time))
        start_x, start_y = _evaluate_cubic(path_x, time) + c * x - s * y, _evaluate_cubic(path_y, time) + s * x + c * y
        starts_x[beam], starts_y[beam] = start_x, start_y
        ends_x[beam], ends_y[beam] = start_x + c * u - s * v, start_y + s * u + c * v
    for beam in range(len(rays) if len(overhead) else 0):
        skipped = max(1 - _OVERHEAD_LENGTH / ranges[rays[beam]], 0.0) * overhead[rays[beam]]
        starts_x[beam] += skipped * (ends_x[beam] - starts_x[beam])
        starts_y[beam] += skipped * (ends_y[beam] - starts_y[beam])
    return points


@kernel
def _compute_cos_sin(angle: f32) -> tuple[f32, f32]:
    """Return the cosine and sine of an angle in [-pi, pi]. The float32 series is three times as fast in a loop."""
    half = f32(0.5) * angle
    square = half * half
    c = f32(0)
    s = f32(0)
    for k in range(len(_SINE)):
        c, s = c * square + _COSINE[k], s * square + _SINE[k]
    return c * c - square * s * s, angle * s * c


@kernel
def _fit_cubic(knots: Floats, axis: int) -> tuple[f32, f32, f32, f32]:
    """Return the Newton coefficients of the cubic through one column of `knots`, which are one time unit apart."""
    a, b, c, d = knots[0, axis], knots[1, axis], knots[2, axis], knots[3, axis]
    return f32(a), f32(b - a), f32((c - 2 * b + a) / 2), f32((d - 3 * c + 3 * b - a) / 6)


@kernel
def _evaluate_cubic(cubic: tuple[f32, f32, f32, f32], time: f32) -> f32:
    return cubic[0] + time * (cubic[1] + (time - f32(1)) * (cubic[2] + (time - f32(2)) * cubic[3]))
