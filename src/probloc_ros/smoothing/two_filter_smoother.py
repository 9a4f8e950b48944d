"""Two-filter smoother: estimates the pose at each scan from the whole recording, with a forward and a backward pass.

The backward pass starts from the last pose, and so covers the intervals before the forward pass has localized. Where
the passes agree, the backward one corrects the directions in which the forward covariance is above its nominal value.
Where they disagree, Viterbi's algorithm selects the path with the lowest jump cost, so a kidnap stays a discontinuity.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from math import isfinite
from typing import NamedTuple

import numpy as np

from probloc_ros.arrays import Bools, Floats, Ints
from probloc_ros.geometry.pose import Pose, wrap
from probloc_ros.integrity.estimate import Estimate
from probloc_ros.localizer.localizer import Localizer
from probloc_ros.models.measurement import PoseMeasurement
from probloc_ros.models.scan import Observation

MeasurementSchedule = Mapping[int, Sequence[PoseMeasurement]]  # by the index of a scan next to their stamps

_POSITION_TOLERANCE = 0.3  # m within which two poses agree, regardless of their covariances
_HEADING_TOLERANCE = 0.15  # rad, likewise
_GATE = 16.3  # chi-squared at 99.9 %, within which a pose also agrees with a confirmed one
_NOMINAL_VARIANCE_FACTOR = 3.0  # a variance up to this multiple of its lower quartile is nominal
# In units of one scan's fitness:
_MAX_CONFIRMED_DEFICIT = 1.0  # cumulative deficit at which a confirmed hypothesis is replaced
_MAX_UNCONFIRMED_DEFICIT = 10.0  # the same, between two unconfirmed hypotheses
_KIDNAP_FITNESS_DROP = 0.25  # a drop between consecutive scans that indicates a kidnap
_JUMP_COST = 300.0  # without that indication; on an outdated map a wrong pose can fit better for a minute
_CONFIRMATION_BONUS = 0.1  # for a confirmed pose
_VARIANCE_COST = 0.05  # per unit of log variance
_BACKWARD_BONUS = 0.01  # breaks ties in favor of the backward pass


class EstimateSequence(NamedTuple):
    """A filter's estimates at n scans. Poses and covariances are NaN where it had no pose."""

    poses: Floats  # (n, 3)
    covariances: Floats  # (n, 3, 3)
    confirmed: Bools
    fitness: Floats

    @classmethod
    def create_empty(cls, count: int) -> "EstimateSequence":
        """Return a sequence of `count` scans without poses."""
        return cls(np.full((count, 3), np.nan), np.full((count, 3, 3), np.nan), np.zeros(count, bool), np.zeros(count))

    def set_estimate(self, index: int, estimate: Estimate) -> None:
        """Store `estimate` at the scan `index`."""
        if estimate.pose is not None:
            self.poses[index] = estimate.pose
            self.covariances[index] = estimate.covariance
            self.confirmed[index] = estimate.state == "tracking"
            self.fitness[index] = estimate.fitness

    def take(self, indices: Ints | slice) -> "EstimateSequence":
        """Return the estimates at `indices`."""
        return EstimateSequence(
            self.poses[indices], self.covariances[indices], self.confirmed[indices], self.fitness[indices]
        )


def smooth_estimates(
    localizer: Localizer,
    observations: Sequence[Observation],
    forward: EstimateSequence,
    restarts: Iterable[int] = (),
    progress: Callable[[int], None] = lambda scans: None,
    measurements: MeasurementSchedule | None = None,
) -> EstimateSequence:
    """Run a new `localizer` backwards, and fuse that pass with `forward`. The clock jumps back at `restarts`."""
    reverse = slice(None, None, -1)
    latest_stamp = max(observation.scan.stamp for observation in observations)
    reversed_observations = (_reverse_time(observation, latest_stamp) for observation in reversed(observations))
    breaks = {len(observations) - index for index in restarts}
    schedule = {
        len(observations) - 1 - index: [each._replace(stamp=2 * latest_stamp - each.stamp) for each in group]
        for index, group in (measurements or {}).items()
    }
    backward = run_guided_pass(localizer, reversed_observations, forward.take(reverse), breaks, progress, schedule)
    return fuse_passes(
        forward, backward.take(reverse), np.array([observation.odometry for observation in observations])
    )


def run_guided_pass(
    localizer: Localizer,
    observations: Iterable[Observation],
    guide: EstimateSequence,
    restarts: set[int],
    progress: Callable[[int], None] = lambda scans: None,
    measurements: MeasurementSchedule | None = None,
) -> EstimateSequence:
    """Localize from the first pose of `guide`, and restart from its confirmed pose whenever that fits better.

    An unconfirmed pose of `guide` is used at the start, and when it fits better than this pass's unconfirmed pose.
    Its covariance is then added to the estimates.
    """
    estimates = EstimateSequence.create_empty(len(guide.poses))
    deficit = 0.0  # of fitness, since this pass diverged from the guide
    initial_covariance = None  # of the guide's pose at which this pass started
    is_verified = False  # whether this pass has agreed with a confirmed pose of the guide
    for index, observation in enumerate(observations):
        if index in restarts:
            localizer.reset_odometry()
        for measurement in measurements.get(index, ()) if measurements else ():
            localizer.add_measurement(measurement)
        guide_pose = Pose(*guide.poses[index].tolist())
        if initial_covariance is None and isfinite(guide_pose.x):
            localizer.set_pose(guide_pose, guide.covariances[index] if guide.confirmed[index] else None)
            initial_covariance = guide.covariances[index]
        estimate = localizer.observe(observation)
        if guide.confirmed[index]:
            is_near = estimate.pose is not None and _is_near(estimate.pose, guide_pose)
            deficit = 0.0 if is_near else max(deficit + guide.fitness[index] - estimate.fitness, 0.0)
            if estimate.state == "tracking":
                is_guide_better = deficit > _MAX_CONFIRMED_DEFICIT
            else:
                is_guide_better = is_near or not is_verified or guide.fitness[index] >= estimate.fitness
            if is_guide_better:
                localizer.set_pose(guide_pose, guide.covariances[index])
                estimate = localizer.observe(observation)
                deficit = 0.0
            is_verified = is_verified or is_near or is_guide_better
        elif isfinite(guide_pose.x) and not (is_verified and estimate.state == "tracking"):
            deficit = max(deficit + guide.fitness[index] - estimate.fitness, 0.0)
            if deficit > _MAX_UNCONFIRMED_DEFICIT:
                localizer.set_pose(guide_pose)
                estimate = localizer.observe(observation)
                deficit = 0.0
                initial_covariance = guide.covariances[index]
                is_verified = False
        estimates.set_estimate(index, estimate)
        if not is_verified:
            estimates.confirmed[index] = False
            estimates.covariances[index] += 0.0 if initial_covariance is None else initial_covariance
        progress(1)
    return estimates


def fuse_passes(forward: EstimateSequence, backward: EstimateSequence, odometry: Floats) -> EstimateSequence:
    """Fuse two passes. A pose is confirmed if one pass confirms it and the other does not confirm a different pose."""
    is_backward = _find_best_path(forward, backward, odometry)
    fused = EstimateSequence(
        *(
            np.where(is_backward, backward_field.T, forward_field.T).T
            for forward_field, backward_field in zip(forward, backward, strict=True)
        )
    )
    common = np.flatnonzero(np.isfinite(forward.poses[:, 0] + backward.poses[:, 0]))
    first, second = forward.take(common), backward.take(common)
    offsets = _compute_offsets(first.poses, second.poses)
    weighted_offsets = np.linalg.solve(first.covariances + second.covariances, offsets[..., None])
    distances = np.hypot(offsets[:, 0], offsets[:, 1])
    is_near = (distances < _POSITION_TOLERANCE) & (np.abs(offsets[:, 2]) < _HEADING_TOLERANCE)
    is_within_gate = np.sum(offsets * weighted_offsets[..., 0], axis=1) < _GATE
    both_confirm = first.confirmed & second.confirmed
    agree = is_near | (is_within_gate & (first.confirmed | second.confirmed))
    # Both passes use this scan and share the map's errors, so the fused covariance is the smaller of the two.
    is_forward_tighter = np.trace(first.covariances, axis1=1, axis2=2) < np.trace(second.covariances, axis1=1, axis2=2)
    fused.poses[common[agree]] = _fuse_poses(first, second)[agree]
    fused.covariances[common[agree]] = np.where(
        is_forward_tighter[:, None, None], first.covariances, second.covariances
    )[agree]
    fused.confirmed[common[agree]] = (first.confirmed | second.confirmed)[agree]
    fused.confirmed[common[both_confirm & ~agree]] = False
    return fused


def _fuse_poses(forward: EstimateSequence, backward: EstimateSequence) -> Floats:
    """Return the fused poses of two passes that agree.

    Both use the same scan, map and calibration, so averaging cannot reduce their nominal error. With E the covariance
    in excess of the nominal N, the forward pose moves by the fraction Ef / (Ef + Eb + Nb).
    """
    confirmed = forward.confirmed & backward.confirmed
    nominal = _compute_nominal_covariance(backward, confirmed)
    excess = _compute_excess_covariance(forward.covariances, _compute_nominal_covariance(forward, confirmed))
    total = excess + _compute_excess_covariance(backward.covariances, nominal) + nominal
    offsets = _compute_offsets(forward.poses, backward.poses)
    poses: Floats = forward.poses + (excess @ np.linalg.solve(total, offsets[..., None]))[..., 0]
    poses[:, 2] = wrap(poses[:, 2])
    return poses


def _compute_nominal_covariance(estimates: EstimateSequence, mask: Bools) -> Floats:
    """Return the covariance, constant in the base frame, that bounds the well-constrained poses selected by `mask`."""
    if not mask.any():
        return np.zeros((3, 3))
    cos, sin = np.cos(estimates.poses[:, 2]), np.sin(estimates.poses[:, 2])
    zero = np.zeros_like(cos)
    axes = np.array([[cos, sin, zero], [-sin, cos, zero], [zero, zero, zero + 1]]).T  # the base frame's, as columns
    variances = np.sum(axes * (estimates.covariances @ axes), axis=1)
    nominal: Floats = _NOMINAL_VARIANCE_FACTOR * axes * np.percentile(variances[mask], 25, axis=0) @ axes.swapaxes(1, 2)
    return nominal


def _compute_excess_covariance(covariances: Floats, nominal: Floats) -> Floats:
    """Return the positive semi-definite part of `covariances` minus `nominal`."""
    values, vectors = np.linalg.eigh(covariances - nominal)
    excess: Floats = vectors * np.maximum(values, 0.0)[:, None] @ vectors.swapaxes(1, 2)
    return excess


def _find_best_path(forward: EstimateSequence, backward: EstimateSequence, odometry: Floats) -> Bools:
    """Return for each scan whether the best path uses the backward pose, by Viterbi's algorithm with two states."""
    passes = forward, backward
    scores = np.array([_score_poses(estimates) for estimates in passes])
    scores[1] += _BACKWARD_BONUS
    odometry_steps = _compute_steps(odometry[:-1], odometry[1:])
    jumps = np.array(
        [_detect_jumps(start.poses[:-1], end.poses[1:], odometry_steps) for end in passes for start in passes]
    )
    costs = jumps * _compute_jump_costs(forward, backward, odometry_steps)
    forward_total, backward_total = scores[:, 0].tolist()
    backpointers = []
    for (forward_score, backward_score), (stay_forward, to_forward, to_backward, stay_backward) in zip(
        scores[:, 1:].T.tolist(), costs.T.tolist(), strict=True
    ):
        forward_options = forward_total - stay_forward, backward_total - to_forward
        backward_options = forward_total - to_backward, backward_total - stay_backward
        backpointers.append((forward_options[1] > forward_options[0], backward_options[1] > backward_options[0]))
        forward_total = max(forward_options) + forward_score
        backward_total = max(backward_options) + backward_score
    path = [backward_total > forward_total]
    for origins in reversed(backpointers):
        path.append(origins[path[-1]])
    return np.array(path[::-1])


def _score_poses(estimates: EstimateSequence) -> Floats:
    """Return each pose's score. With no surface in range, it depends only on the variance."""
    variance = np.maximum(estimates.covariances[:, 0, 0] + estimates.covariances[:, 1, 1], _POSITION_TOLERANCE**2)
    scores = (
        estimates.fitness
        + _CONFIRMATION_BONUS * estimates.confirmed
        - _VARIANCE_COST * np.log(variance / _POSITION_TOLERANCE**2)
    )
    return np.where(np.isnan(variance), -2 * _JUMP_COST, scores)


def _compute_jump_costs(forward: EstimateSequence, backward: EstimateSequence, odometry_steps: Floats) -> Floats:
    """Return the cost of a jump at each step. At a kidnap, both passes jump or drop in fitness."""
    forward_breaks = _detect_jumps(forward.poses[:-1], forward.poses[1:], odometry_steps) | (
        -np.diff(forward.fitness) > _KIDNAP_FITNESS_DROP
    )
    backward_breaks = _detect_jumps(backward.poses[:-1], backward.poses[1:], odometry_steps) | (
        np.diff(backward.fitness) > _KIDNAP_FITNESS_DROP
    )
    breaks = np.pad(forward_breaks & backward_breaks, 1)
    # The two passes may break one scan apart, if the scan in between has no returns.
    return np.where(breaks[:-2] | breaks[1:-1] | breaks[2:], _MAX_CONFIRMED_DEFICIT, _JUMP_COST)


def _detect_jumps(starts: Floats, ends: Floats, odometry_steps: Floats) -> Bools:
    """Return which steps from `starts` to `ends` differ from `odometry_steps`."""
    residuals = _compute_offsets(odometry_steps, _compute_steps(starts, ends))
    jumps: Bools = (np.hypot(residuals[:, 0], residuals[:, 1]) > _POSITION_TOLERANCE) | (
        np.abs(residuals[:, 2]) > 2 * _HEADING_TOLERANCE
    )
    return jumps


def _compute_steps(starts: Floats, ends: Floats) -> Floats:
    """Return each of `ends` in the frame of its start."""
    dx, dy, turns = _compute_offsets(starts, ends).T
    cos, sin = np.cos(starts[:, 2]), np.sin(starts[:, 2])
    return np.column_stack([cos * dx + sin * dy, cos * dy - sin * dx, turns])


def _compute_offsets(starts: Floats, ends: Floats) -> Floats:
    offsets = ends - starts
    offsets[:, 2] = wrap(offsets[:, 2])
    return offsets


def _is_near(first: Pose, second: Pose) -> bool:
    x, y, turn = first.between(second)
    return x * x + y * y < _POSITION_TOLERANCE**2 and abs(turn) < _HEADING_TOLERANCE


def _reverse_time(observation: Observation, latest_stamp: float) -> Observation:
    """Return `observation` with time reflected about `latest_stamp`."""
    scan = observation.scan
    return observation._replace(
        scan=scan._replace(stamp=2 * latest_stamp - scan.stamp, time_increment=-scan.time_increment)
    )
