"""Registers every scan against the submap and the map, starting from the dominant mode of the belief.

The effort escalates only while the result is implausible:

    1. The nominal motion mode, from one starting point.
    2. Every mode, from one starting point.
    3. Every mode, from many starting points; then the same with the submap first.
    4. A large displacement that no mode predicts.

The submap is used from the start when there are no wheels, or when the map explains few beams.
"""

from collections.abc import Sequence
from math import exp, hypot, inf, sqrt
from typing import NamedTuple

import numpy as np

from probloc_ros.arrays import Floats
from probloc_ros.geometry.gaussian_mixture import (
    COLUMN_COUNT,
    LOG_WEIGHT,
    find_heaviest_component,
    get_component,
    predict_gaussian,
    set_component,
)
from probloc_ros.geometry.pose import wrap
from probloc_ros.geometry.se2 import between, compose, subtract_poses
from probloc_ros.geometry.symmetric import (
    Symmetric,
    Vector,
    add_matrices,
    add_scaled,
    as_matrix,
    compute_major_axis,
    compute_position_variance,
    compute_quadratic_form,
    dot,
    from_matrix,
    multiply_vector,
    rotate_diagonal,
    rotate_matrix,
)
from probloc_ros.jit import kernel, outlined_kernel
from probloc_ros.maps.surface import Lines
from probloc_ros.models.beams import MIN_BEAM_COUNT, read_points, write_points
from probloc_ros.models.motion import MAX_TURN_SIGMA
from probloc_ros.odometry.motion_prediction import MeasuredStep, OdometryUpdate, Prediction
from probloc_ros.odometry.range_comparison import compare_ranges
from probloc_ros.odometry.submap import LocalSubmap, SubmapArrays, build_field, is_crowded
from probloc_ros.odometry.wheel_model import NOISE_10X, SLIP, WHEEL_MODE_COUNT
from probloc_ros.records import Floats3, Floats6, Record, get_symmetric, get_vector, set_values
from probloc_ros.registration.likelihood_field import FieldLikelihood, MatchStatistics, compute_inlier_model
from probloc_ros.registration.multiple_model_filter import update_modes
from probloc_ros.registration.parameters import TrackerParameters

_ORIGIN = 0.0, 0.0, 0.0
_UNKNOWN_COVARIANCE = 1e6, 0.0, 0.0, 1e6, 0.0, 1e6
_MIN_FAULT_ODDS = 1e-3
_RESTART_LOG_PRIORS = np.log(0.99).item(), np.log(0.01).item()


class Registration(NamedTuple):
    """The pose on the map at a scan."""

    pose: Vector
    covariance: Symmetric  # of the errors that further scans average out
    statistics: MatchStatistics


class ScanMatch(Record):
    """One attempt to register a scan. Without a pose on the map, only the step and the range changes are valid."""

    motion: MeasuredStep
    pose: Floats3  # on the map
    covariance: Floats6
    statistics: MatchStatistics
    variance_gain: float  # m^2 by which the position variance has grown in this step
    predicted_step: Floats3  # the step before the map's correction
    step_variances: Floats3  # of `motion.step`: along, across and in heading
    submap_inlier_ratio: float  # 0 if the submap was not tried
    uses_submap: bool
    innovation: float  # normalized innovation squared
    inlier_loss: float  # fraction of the beams, since the previous scan
    wall_ratio_drop: float  # the same for beams on the map's walls
    nearer_ratio: float  # fraction of the ranges that are shorter than in the previous scan; 0 if not compared
    farther_ratio: float


class TrackerInput(NamedTuple):
    """A scan, and what it is registered against. The first five fields are those of `FieldLikelihood.get_arrays`."""

    lines: Lines
    frame: Floats
    points: Floats
    model: Vector
    tolerance: float
    surface: float
    submap_arrays: SubmapArrays


class Tracker(Record):
    """A multiple-model iterated EKF. For each scan, call `register_scan` and then `commit_registration`."""

    parameters: TrackerParameters
    keyframe_distance: float
    keyframe_angle: float
    submap_width: float
    submap_peak: float
    submap: LocalSubmap
    has_pose: bool
    latest: ScanMatch  # of the latest committed scan
    result: ScanMatch  # of `register_scan`
    alternative: ScanMatch
    pose: Floats3  # on the map, at the last committed step
    covariance: Floats6
    mean_wall_ratio: float
    pending_step: Floats3  # the latest step, if it was not committed
    previous_pose: Floats3  # of the last scan that had returns, in the lidar odometry frame
    previous_beam_count: int

    def initialize(self, parameters: TrackerParameters, keyframe_spacing: tuple[float, float]) -> None:
        """Set the parameters."""
        p = parameters
        self.set_parameters("parameters", p)
        self.keyframe_distance, self.keyframe_angle = keyframe_spacing
        self.submap_width, self.submap_peak = compute_inlier_model(p.submap_sigma, p.submap_outlier_ratio)
        self.clear_pose()

    def get_registration(self) -> Registration:
        """Return the result for the latest scan."""
        pose, covariance, statistics = _read_registration(self.packed)
        return Registration(pose, covariance, MatchStatistics(*statistics))

    def restart(self, pose: Vector, covariance: Symmetric, scan: FieldLikelihood) -> None:
        """Register the latest `scan` from a Gaussian. A mode with prior 0.01 covers three times its error."""
        _restart(self.packed, *scan.get_arrays(), pose[:], covariance)

    def fuse_measurement(self, residual: Floats, precision: Floats) -> None:
        """Apply the Kalman update for an absolute measurement, unless it would hardly change the covariance."""
        latest = self.get_registration()
        prior = as_matrix(latest.covariance)
        posterior = np.linalg.inv(np.linalg.inv(prior) + precision)
        if np.trace(posterior) < 0.9 * np.trace(prior):
            x, y, yaw = (latest.pose + posterior @ precision @ residual).tolist()
            _set_estimate(self.packed, (x, y, wrap(yaw)), from_matrix(posterior))

    def clear_pose(self) -> None:
        """Stop registering against the map. Registration against the submap continues."""
        self.has_pose = False
        self.covariance[:] = self.latest.covariance[:] = _UNKNOWN_COVARIANCE
        self.latest.set_parameters("statistics", (0.0,) * len(MatchStatistics._fields))


@kernel
def register_scan(tracker: Tracker, scan: TrackerInput, prediction: Prediction, is_after_keyframe: bool) -> None:
    """Set `tracker.result`."""
    p, result, modes = tracker.parameters, tracker.result, prediction.modes
    wall_ratio = min(tracker.latest.statistics.wall_ratio, tracker.mean_wall_ratio)
    needs_submap = wall_ratio < p.good_wall_ratio or scan.model[0] > p.max_inlier_width or not prediction.has_wheels
    submap_weight = _compute_submap_weight(tracker, scan, prediction) if needs_submap else 0.0
    if scan.points.shape[1] < MIN_BEAM_COUNT:
        _register(tracker, result, scan, prediction, modes, (SLIP, False, 0.0))
        return
    is_plausible = False
    if not prediction.is_fault_suspected:
        # A wide covariance spans several basins. They are tried once for each keyframe.
        _register(tracker, result, scan, prediction, modes, (1, is_after_keyframe, submap_weight))
        is_plausible = _is_plausible(tracker, p.max_inlier_loss[0])
    if not is_plausible:
        _register(tracker, result, scan, prediction, modes, (len(modes), False, submap_weight))
        is_plausible = _is_plausible(tracker, p.max_inlier_loss[1])
    if not is_plausible:
        _register_exhaustively(tracker, scan, prediction, submap_weight, needs_submap)
    elif max(result.statistics.wall_ratio, result.submap_inlier_ratio) > p.low_wall_ratio:
        return
    else:
        _compare_with_previous(tracker, result, scan, prediction)
    if result.nearer_ratio + result.farther_ratio >= p.max_range_change:
        _register_large_displacement(tracker, scan, prediction)


@kernel
def commit_registration(tracker: Tracker, scan: TrackerInput, update: OdometryUpdate) -> None:
    """Make `tracker.result` the latest. If its step was committed, the next step starts from it."""
    result = tracker.result
    if scan.points.shape[1] < MIN_BEAM_COUNT:  # The next scan is compared with the last one that had returns.
        result.statistics = tracker.latest.statistics
    else:
        set_values(tracker.previous_pose, update.pose)
        write_points(scan.submap_arrays.points[-1], scan.points)
        tracker.previous_beam_count = scan.points.shape[1]
    if update.correlated_variance:
        added = rotate_diagonal(update.correlated_variance, 0.0, 0.0, result.pose[2])
        set_values(result.covariance, add_matrices(get_symmetric(result.covariance), added))
    tracker.latest = result
    set_values(tracker.pending_step, _ORIGIN if update.is_committed else get_vector(result.motion.step))
    if update.is_committed and tracker.has_pose:
        set_values(tracker.pose, get_vector(result.pose))
        set_values(tracker.covariance, get_symmetric(result.covariance))
        rate = tracker.parameters.wall_ratio_rate
        tracker.mean_wall_ratio += rate * (result.statistics.wall_ratio - tracker.mean_wall_ratio)


@kernel
def _register_exhaustively(
    tracker: Tracker, scan: TrackerInput, prediction: Prediction, submap_weight: float, has_tried_submap: bool
) -> None:
    p, result, other, modes = tracker.parameters, tracker.result, tracker.alternative, prediction.modes
    _register(tracker, result, scan, prediction, modes, (len(modes), True, submap_weight))
    range_change = _compare_with_previous(tracker, result, scan, prediction)
    if result.uses_submap and tracker.has_pose and prediction.has_wheels and result.motion.mode >= SLIP:
        # People in the submap can move together. The wheel odometry's step is kept if it fits the map better.
        _register(tracker, other, scan, prediction, modes, (SLIP, False, 0.0))
        gain = get_fitness(other) - get_fitness(result)
        if other.statistics.wall_ratio > p.low_wall_ratio and gain > p.max_inlier_loss[0]:
            _compare_with_previous(tracker, other, scan, prediction)
            tracker.result = other
    if has_tried_submap or (result.motion.mode < SLIP and result.wall_ratio_drop <= p.max_wall_ratio_drop):
        return
    submap_weight = _compute_submap_weight(tracker, scan, prediction)
    _register(tracker, other, scan, prediction, modes, (len(modes), True, submap_weight))
    # The submap does not overrule a step that fits both the map and the previous scan better.
    fits_previous_better = range_change < _compare_with_previous(tracker, other, scan, prediction)
    if not (fits_previous_better and other.wall_ratio_drop - result.wall_ratio_drop >= 2 * p.max_wall_ratio_drop):
        tracker.result = other


@kernel
def _register_large_displacement(tracker: Tracker, scan: TrackerInput, prediction: Prediction) -> None:
    """Replace the result by the step across a gap in the odometry or the scans, if the submap confirms one."""
    p, other, modes = tracker.parameters, tracker.alternative, np.empty((1, COLUMN_COUNT))
    _set_stationary_mode(modes, 0, get_vector(p.large_displacement_sigmas), 0.0)
    _register(tracker, other, scan, prediction, modes, (1, True, _compute_submap_weight(tracker, scan, prediction)))
    if other.uses_submap and _compare_with_previous(tracker, other, scan, prediction) < p.max_range_change / 2:
        other.motion.mode = SLIP
        tracker.result = other


@outlined_kernel
def _register(
    tracker: Tracker,
    match: ScanMatch,
    scan: TrackerInput,
    prediction: Prediction,
    modes: Floats,
    effort: tuple[int, bool, float],
) -> None:
    """Set `match` by conditioning the `modes` on the submap, and then on the map.

    `effort` is how many of the modes are used, whether from many starting points, and the submap's weight, or 0.
    """
    p, previous, model = tracker.parameters, tracker.latest, scan.model
    mode_count, is_multi_start, submap_weight = effort
    submap_covariance = 0.0, 0.0, 0.0, 0.0, 0.0, p.submap_heading_sigma**2
    match.innovation = match.inlier_loss = match.submap_inlier_ratio = match.nearer_ratio = match.farther_ratio = 0.0
    match.uses_submap = False
    mode = find_heaviest_component(modes[:mode_count])
    if submap_weight:
        field = scan.submap_arrays.lines, build_field(tracker.submap, scan.submap_arrays), scan.points
        submap_model = tracker.submap_width, tracker.submap_peak, submap_weight * model[2] * p.submap_weight
        start = prediction.origin, submap_covariance
        fit = p.submap_fit if prediction.has_wheels else p.lidar_only_submap_fit
        matched, best, step, _, _, nis, statistics = update_modes(
            field, submap_model, inf, fit, start, modes, mode_count, is_multi_start
        )
        match.submap_inlier_ratio = statistics[2]
        match.inlier_loss = previous.submap_inlier_ratio - statistics[2]
        if not prediction.has_wheels or _is_submap_reliable(tracker, prediction, best, statistics[2]):
            match.uses_submap, match.innovation, modes, mode = True, nis, matched, best
            model = model[0], model[1], model[2] * _compute_map_weight(tracker, model[0], step)
    start = get_vector(tracker.pose), get_symmetric(tracker.covariance)
    posterior, step, pose, covariance = modes[:mode_count], _ORIGIN, _ORIGIN, _UNKNOWN_COVARIANCE
    statistics = 0.0, 0.0, 0.0, 0.0
    if tracker.has_pose:
        field = scan.lines, scan.frame, scan.points
        fit = p.map_fit if prediction.has_wheels else p.lidar_only_map_fit
        posterior, mode, step, pose, covariance, nis, statistics = update_modes(
            field, model, scan.tolerance, fit, start, modes, mode_count, is_multi_start
        )
        match.innovation = max(match.innovation, nis)
        if not (match.uses_submap and previous.uses_submap):
            match.inlier_loss = previous.statistics.inlier_ratio - statistics[2]
        if max(statistics[0] - statistics[1], statistics[2]) < p.min_wall_ratio:
            # The few inliers are chance, so dead reckoning stands.
            posterior = modes[:mode_count]
            mode = find_heaviest_component(posterior)
            step, step_covariance = get_component(modes, mode)
            pose, covariance = predict_gaussian(start[0], start[1], step, step_covariance)
    _set_pose(match, pose, covariance, statistics)
    match.wall_ratio_drop = previous.statistics.wall_ratio - statistics[0]
    _set_step(tracker, match, modes, mode, step)
    match.motion.fault_odds = 0.0
    set_values(match.motion.fault_step, get_vector(match.motion.step))
    if mode_count > WHEEL_MODE_COUNT:
        _estimate_fault(match.motion, posterior)


@kernel
def _set_pose(match: ScanMatch, pose: Vector, covariance: Symmetric, values: tuple[float, float, float, float]) -> None:
    set_values(match.pose, pose)
    set_values(match.covariance, covariance)
    s = match.statistics
    s.wall_ratio, s.penetration_ratio, s.inlier_ratio, s.inlier_variance = values  # type: ignore[misc]


@kernel
def _set_step(tracker: Tracker, match: ScanMatch, modes: Floats, mode: int, step: Vector) -> None:
    """Set the lidar odometry's step: the submap's if that was used, and otherwise the map's `step`."""
    p, start_covariance = tracker.parameters, get_symmetric(tracker.covariance)
    predicted, predicted_covariance = get_component(modes, mode)
    along, across, turn = predicted_covariance[0], predicted_covariance[3], predicted_covariance[5]
    start_variance, variance = compute_position_variance(start_covariance), match.covariance[0] + match.covariance[3]
    if match.uses_submap or not tracker.has_pose:
        step = predicted
        turn = max(turn - match.uses_submap * p.submap_heading_sigma**2, 0.0)
    else:
        max_sigma = max(p.max_step_reference_sigma, p.step_reference_ratio * sqrt(along))
        if start_variance >= max_sigma**2:
            step = _remove_drift_correction(step, predicted, start_covariance, tracker.pose[2], max_sigma)
        along, across, turn = min(along, variance), min(across, variance), min(turn, match.covariance[5])
    match.motion.mode = mode
    match.variance_gain = variance - start_variance if tracker.has_pose else inf
    set_values(match.motion.step, step)
    set_values(match.motion.covariance, predicted_covariance)
    set_values(match.predicted_step, predicted)
    set_values(match.step_variances, (along, across, turn))


@kernel
def get_fitness(match: ScanMatch) -> float:
    """Return `MatchStatistics.fitness`, which a kernel cannot read as a property."""
    return match.statistics.wall_ratio - match.statistics.penetration_ratio


@kernel
def _is_plausible(tracker: Tracker, max_inlier_loss: float) -> bool:
    """The start of a slip is never plausible, and neither is a wide covariance that shrinks."""
    p, result = tracker.parameters, tracker.result
    if p.map_fit.convergence_radius**2 < tracker.covariance[0] + tracker.covariance[3] < -10 * result.variance_gain:
        return False
    if result.motion.mode >= SLIP > tracker.latest.motion.mode:
        return False
    inlier_ratio = max(result.submap_inlier_ratio, result.statistics.inlier_ratio)
    # Where there were almost no outliers, a few more are already significant.
    previous_outlier_ratio = max(1 - inlier_ratio - result.inlier_loss, 0.0)
    limit = min(max_inlier_loss * inlier_ratio, max_inlier_loss / 2 + previous_outlier_ratio)
    return result.innovation < p.innovation_gate and result.inlier_loss <= limit


@kernel
def _compare_with_previous(tracker: Tracker, match: ScanMatch, scan: TrackerInput, prediction: Prediction) -> float:
    """Set the fractions of ranges that have changed since the previous scan, and return their sum."""
    step = between(get_vector(tracker.previous_pose), compose(prediction.origin, get_vector(match.motion.step)))
    previous_points = read_points(scan.submap_arrays.points[-1], tracker.previous_beam_count)
    match.nearer_ratio, match.farther_ratio = compare_ranges(scan.points, previous_points, step)
    return match.nearer_ratio + match.farther_ratio


@kernel
def _compute_submap_weight(tracker: Tracker, scan: TrackerInput, prediction: Prediction) -> float:
    """Return 0 where the wheels are more reliable: in a crowd, and with no more than one person in view."""
    p, submap = tracker.parameters, tracker.submap
    if not submap.scan_count or not prediction.has_wheels:
        return 1.0 if submap.scan_count else 0.0
    build_field(submap, scan.submap_arrays)
    if is_crowded(submap) or scan.points.shape[1] < p.min_submap_beam_count:
        return 0.0
    low, high = p.submap_surface_range[0], p.submap_surface_range[1]
    return min(max(scan.surface - low, 0.0) / (high - low), 1.0)


@kernel
def _compute_map_weight(tracker: Tracker, inlier_width: float, step: Vector) -> float:
    """Return the exponent of the map's likelihood. On a poor map the same errors recur until the robot moves."""
    p, statistics = tracker.parameters, tracker.latest.statistics
    weight = min(max(statistics.wall_ratio, p.min_wall_ratio) / p.low_wall_ratio, 1.0) ** 2
    if inlier_width > p.max_inlier_width or statistics.penetration_ratio > p.map_fit.min_penetration_ratio:
        progress = max(hypot(step[0], step[1]) / tracker.keyframe_distance, abs(step[2]) / tracker.keyframe_angle)
        weight *= min(max(progress, p.min_progress), 1.0)
    return weight


@kernel
def _is_submap_reliable(tracker: Tracker, prediction: Prediction, mode: int, inlier_ratio: float) -> bool:
    """Return whether a registration against the submap may correct the wheels, or in a wide `mode` overrule them.

    A cart or a person that moves with the robot contradicts the wheels too. Then part of the scan moves relative
    to the rest, or all unmapped returns are in the map's free space.
    """
    p, statistics = tracker.parameters, tracker.latest.statistics
    if mode < NOISE_10X:
        return inlier_ratio >= p.min_submap_inlier_ratios[0]
    is_off_map = statistics.wall_ratio < p.min_wall_ratio
    is_cluttered = statistics.wall_ratio > p.low_wall_ratio
    is_cluttered &= statistics.penetration_ratio < p.map_fit.min_penetration_ratio
    is_consistent = inlier_ratio >= p.min_submap_inlier_ratios[1 if is_off_map else 2]
    return is_consistent and (prediction.is_fault_suspected or not is_cluttered)


@kernel
def _remove_drift_correction(
    step: Vector, predicted: Vector, covariance: Symmetric, heading: float, max_sigma: float
) -> Vector:
    """Return `step` without its correction along the axes of `covariance` that are wider than `max_sigma`.

    Such a correction removes drift from earlier steps, and is not motion in this one.
    """
    local = rotate_matrix(covariance, -heading)
    axis = compute_major_axis(local)
    variance = compute_quadratic_form(local, axis)
    if local[0] + local[3] - variance > max_sigma**2:
        return predicted
    return add_scaled(step, multiply_vector(local, axis), -dot(axis, subtract_poses(step, predicted)) / variance)


@kernel
def _estimate_fault(motion: MeasuredStep, posterior: Floats) -> None:
    """Set the step if the wheel odometry is faulty, and the odds of that, unless they are negligible."""
    fault, nominal = SLIP + find_heaviest_component(posterior[SLIP:]), find_heaviest_component(posterior[:SLIP])
    odds = exp(min(posterior[fault, LOG_WEIGHT] - posterior[nominal, LOG_WEIGHT], 30.0))
    if odds >= _MIN_FAULT_ODDS:
        offset = between(get_component(posterior, motion.mode)[0], get_component(posterior, fault)[0])
        set_values(motion.fault_step, compose(get_vector(motion.step), offset))
        motion.fault_odds = odds


@kernel
def _set_stationary_mode(modes: Floats, index: int, sigmas: Vector, log_prior: float) -> None:
    set_component(modes, index, _ORIGIN, (sigmas[0] ** 2, 0.0, 0.0, sigmas[1] ** 2, 0.0, sigmas[2] ** 2), log_prior)


@kernel
def _restart(
    packed: Sequence[Tracker],
    lines: Lines,
    frame: Floats,
    points: Floats,
    model: Vector,
    tolerance: float,
    pose: Vector,
    covariance: Symmetric,
) -> None:
    tracker, modes = packed[0], np.empty((2, COLUMN_COUNT))
    sigma, turn_sigma = sqrt(4 * compute_position_variance(covariance)), min(sqrt(8 * covariance[5]), MAX_TURN_SIGMA)
    _set_stationary_mode(modes, 0, (1e-3, 1e-3, 1e-3), _RESTART_LOG_PRIORS[0])
    _set_stationary_mode(modes, 1, (sigma, sigma, turn_sigma), _RESTART_LOG_PRIORS[1])
    _, _, _, pose, covariance, _, statistics = update_modes(
        (lines, frame, points), model, tolerance, tracker.parameters.map_fit, (pose, covariance), modes, 2, True
    )
    tracker.has_pose, tracker.mean_wall_ratio = True, 1.0
    _set_pose(tracker.latest, pose, covariance, statistics)
    _set_estimate(packed, pose, covariance)


@kernel
def _set_estimate(packed: Sequence[Tracker], pose: Vector, covariance: Symmetric) -> None:
    """Replace the pose and covariance at the latest scan."""
    tracker = packed[0]
    set_values(tracker.latest.pose, pose)
    set_values(tracker.latest.covariance, covariance)
    set_values(tracker.pose, compose(pose, between(get_vector(tracker.pending_step), _ORIGIN)))
    set_values(tracker.covariance, covariance)


@kernel
def _read_registration(packed: Sequence[Tracker]) -> tuple[Vector, Symmetric, tuple[float, float, float, float]]:
    latest, s = packed[0].latest, packed[0].latest.statistics
    values = s.wall_ratio, s.penetration_ratio, s.inlier_ratio, s.inlier_variance
    return get_vector(latest.pose), get_symmetric(latest.covariance), values
