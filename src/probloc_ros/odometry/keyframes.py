"""Selects keyframes, and weights their beams so that each piece of surface counts as evidence about once.

Map errors repeat in every scan of the same surface. A beam therefore weighs its length of surface times 1 / (1 + n),
where n counts the earlier observations of its cell in the lidar odometry frame.
"""

from collections.abc import Sequence
from math import exp, floor, hypot, inf, sqrt
from typing import NamedTuple

import numpy as np

from probloc_ros.arrays import Floats, Ints
from probloc_ros.geometry.se2 import between, compute_cos_sin, is_step_within, propagate_covariance
from probloc_ros.geometry.symmetric import Vector, add_matrices, rotate_diagonal, rotate_matrix
from probloc_ros.jit import kernel
from probloc_ros.models.beams import Beams
from probloc_ros.odometry.motion_prediction import OdometryUpdate
from probloc_ros.odometry.parameters import KeyframeParameters
from probloc_ros.records import Floats3, Floats6, Record, get_symmetric, get_vector, set_values

REGION_COUNT = 512  # regions are hashed into this many indices
_CELL_SIZE = 0.5  # m
_CELLS_PER_REGION = 2  # about a pallet or a piece of furniture, which is right or wrong as a whole
_TABLE_SIDE = 128  # cells; the table is direct-mapped, and each entry is tagged with its cell
_TAG, _COUNT, _DISTANCE = range(3)  # the columns of the table
_PARTICLE_BEAM_COUNT = 48
_METERS_PER_RADIAN = 0.2  # of the distance over which observation counts decay


class Keyframe(NamedTuple):
    """A scan at which the belief is updated."""

    pose: Vector  # in the lidar odometry frame
    step: Vector  # from the previous keyframe, by the lidar odometry
    step_variances: Vector  # along, across and in heading
    wheel_step: Vector  # the same step as the odometry source reports it
    kidnap_probability: float  # since the previous keyframe
    beams: Beams
    beam_weights: Floats  # m of new surface that each beam represents
    regions: Ints  # the index of the 1 m region that each beam ends in
    new_surface: Beams  # beams that are sampled in proportion to their weights; `surface` is the sum of the weights
    novelty: float  # the fraction of the surface that no earlier keyframe has observed
    is_after_motion: bool  # False if an event, not the distance from the previous keyframe, selected it


class KeyframeSelector(Record):
    """Call `advance_selector` for each scan, and then `build_keyframe` if one `is_due` and the scan has returns."""

    parameters: KeyframeParameters
    is_due: bool
    has_moved: bool  # whether the latest scan is one spacing from the last such scan
    has_spacing_origin: bool
    has_keyframe: bool
    spacing_origin: Floats3  # the last pose at which `has_moved` was true
    skipped_count: int
    distance: float  # m driven
    pose: Floats3  # of the previous keyframe
    wheel_pose: Floats3
    committed_pose: Floats3
    covariance: Floats6  # of that pose relative to the previous keyframe, in the lidar odometry frame
    kidnap_probability: float
    request_stamp: float = -inf
    is_coverage_stale: bool

    def initialize(self, parameters: KeyframeParameters) -> None:
        """Set the parameters, and allocate the coverage table."""
        self.set_parameters("parameters", parameters)
        self._coverage = np.zeros((_TABLE_SIDE**2, 3), np.float32)

    def request_keyframe(self) -> None:
        """Make the next scan that has returns a keyframe."""
        self.is_due = True

    def reset_coverage(self, kidnap_probability: float = 0.0) -> None:
        """Count all surface as new, and request a keyframe that has at least `kidnap_probability`."""
        self.kidnap_probability = kidnap_probability
        self.is_coverage_stale = self.is_due = True

    def build_keyframe(self, beams: Beams, pose: Vector, wheel_pose: Vector) -> Keyframe:
        """Return the keyframe of the latest scan, at `pose` in the lidar odometry frame."""
        motion, (weights, regions, points, surface, novelty), has_moved = _take_keyframe(
            self.packed, self._coverage, *beams, pose, wheel_pose
        )
        return Keyframe(pose, *motion, beams, weights, regions, Beams(points, surface), novelty, has_moved)


@kernel
def request_if_stale(selector: KeyframeSelector, stamp: float) -> None:
    """Request a keyframe if `max_period` has passed since the last such request."""
    if abs(stamp - selector.request_stamp) >= selector.parameters.max_period:
        selector.request_stamp = stamp
        selector.is_due = True


@kernel
def advance_selector(
    selector: KeyframeSelector,
    update: OdometryUpdate,
    variances: Vector,
    kidnap: float,
    is_blind: bool,
    is_settled: bool,
) -> None:
    """Make a keyframe due if the robot has moved far enough, or if `kidnap` is probable.

    While the belief `is_settled`, the distance is several times the spacing.
    """
    p = selector.parameters
    if update.is_committed:
        # Over a long step without returns, most of the position's error comes from the heading's.
        start = get_vector(selector.committed_pose)
        covariance = propagate_covariance(get_symmetric(selector.covariance), start, update.pose)
        noise = rotate_diagonal(variances[0] + update.correlated_variance, variances[1], variances[2], start[2])
        set_values(selector.covariance, add_matrices(covariance, noise))
        set_values(selector.committed_pose, update.pose)
    selector.has_moved = False
    if is_blind:
        return
    if kidnap > 0.5:
        selector.is_coverage_stale = True
        selector.has_spacing_origin = False
    selector.kidnap_probability = max(selector.kidnap_probability, kidnap)
    selector.is_due |= selector.kidnap_probability > p.event_probability
    step = between(get_vector(selector.spacing_origin), update.pose)
    is_beyond_spacing = update.is_committed and not is_step_within(step, (p.spacing[0], p.spacing[1]))
    if is_beyond_spacing or not selector.has_spacing_origin:
        selector.has_moved = selector.has_spacing_origin = True
        set_values(selector.spacing_origin, update.pose)
        selector.skipped_count += 1
        selector.is_due |= not is_settled or selector.skipped_count >= p.settled_stride


@kernel
def _take_keyframe(
    packed: Sequence[KeyframeSelector], coverage: Floats, points: Floats, surface: float, pose: Vector, wheel: Vector
) -> tuple[tuple[Vector, Vector, Vector, float], tuple[Floats, Ints, Floats, float, float], bool]:
    selector, p = packed[0], packed[0].parameters
    if selector.is_coverage_stale:
        for entry in range(len(coverage)):
            coverage[entry, _COUNT] = coverage[entry, _DISTANCE] = selector.distance = 0.0
    step = between(get_vector(selector.pose), pose)
    wheel_step = between(get_vector(selector.wheel_pose) if selector.has_keyframe else wheel, wheel)
    local = rotate_matrix(get_symmetric(selector.covariance), -selector.pose[2])
    motion = step, (local[0], local[3], local[5]), wheel_step, selector.kidnap_probability
    selector.distance += hypot(step[0], step[1]) + _METERS_PER_RADIAN * abs(step[2])
    decay = selector.distance / p.coverage_decay_distance
    weights = _weight_beams(points, surface, pose, coverage, decay, p.full_coverage, p.max_grazing_factor)
    set_values(selector.pose, pose)
    set_values(selector.wheel_pose, wheel)
    set_values(selector.covariance, (0.0, 0.0, 0.0, 0.0, 0.0, 0.0))
    selector.skipped_count, selector.kidnap_probability = 0, 0.0
    selector.is_due, selector.is_coverage_stale, selector.has_keyframe = False, False, True
    return motion, weights, selector.has_moved


@kernel
def _weight_beams(
    points: Floats,
    surface: float,
    pose: Vector,
    coverage: Floats,
    decay: float,
    full_coverage: float,
    max_factor: float,
) -> tuple[Floats, Ints, Floats, float, float]:
    """Return the last fields of a `Keyframe`, and add the beams to `coverage`. `decay` is the driven distance's."""
    count = points.shape[1]
    spacing = surface / count
    c, s = compute_cos_sin(pose[2])
    lengths = np.empty(count)
    weights, regions, entries = np.empty(count), np.empty(count, np.int32), np.empty(count, np.int32)
    total = novelty = 0.0
    for i in range(count):
        column = floor((pose[0] + c * points[0, i] - s * points[1, i]) / _CELL_SIZE)
        row = floor((pose[1] + s * points[0, i] + c * points[1, i]) / _CELL_SIZE)
        entry = entries[i] = row % _TABLE_SIDE * _TABLE_SIDE + column % _TABLE_SIDE
        tag = row // _TABLE_SIDE % 1024 * 1024 + column // _TABLE_SIDE % 1024
        if coverage[entry, _TAG] != tag:
            coverage[entry, _TAG], coverage[entry, _COUNT] = tag, 0.0
        if coverage[entry, _DISTANCE] != np.float32(decay):
            coverage[entry, _COUNT] *= exp(coverage[entry, _DISTANCE] - decay)
            coverage[entry, _DISTANCE] = decay
        fraction = 1 / (1 + coverage[entry, _COUNT])
        # At a grazing angle a beam represents more surface than its share of the scan.
        gap = np.inf
        for j in ((i + 1) % count, i - 1):
            gap = min(gap, (points[0, j] - points[0, i]) ** 2 + (points[1, j] - points[1, i]) ** 2)
        lengths[i] = min(max(sqrt(gap), spacing), max_factor * spacing)
        weights[i] = lengths[i] * fraction
        regions[i] = (row // _CELLS_PER_REGION * 23 + column // _CELLS_PER_REGION) % REGION_COUNT
        total += weights[i]
        novelty += fraction**2 / count
    for i in range(count):  # One keyframe adds at most one observation to a cell.
        limit = lengths[i] / weights[i]
        coverage[entries[i], _COUNT] = min(coverage[entries[i], _COUNT] + lengths[i] / full_coverage, limit)
    sample_count = min(count, _PARTICLE_BEAM_COUNT)
    sampled = np.empty((4, sample_count), np.float32)
    index, cumulative = 0, weights[0]
    for j in range(sample_count):
        while cumulative < (j + 0.5) * total / sample_count and index < count - 1:
            index += 1
            cumulative += weights[index]
        for row in range(4):
            sampled[row, j] = points[row, index]
    return weights, regions, sampled, float(total), float(novelty)
