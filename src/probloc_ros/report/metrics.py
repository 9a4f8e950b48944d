"""Error metrics of a trajectory against the ground truth."""

from typing import Literal, NamedTuple

import numpy as np

from probloc_ros.arrays import Bools, Floats, Ints
from probloc_ros.errors import InputError
from probloc_ros.geometry.pose import wrap
from probloc_ros.io.trajectories import Trajectory

Alignment = Literal["none", "rigid", "scaled"]

MAX_POSITION_ERROR = 0.5  # m; a pose with a larger error counts as wrong
MAX_HEADING_ERROR = 0.35  # rad
_STAMP_TOLERANCE = 1e-3  # s
_MAX_INTERPOLATION_GAP = 0.5  # s
_MAX_INTERPOLATION_STEP = 1.0  # m
_MIN_RECOVERED_DURATION = 1.0  # s for which the pose must stay correct to end a lost interval
_CHI2_95 = 5.991  # two degrees of freedom


class Scores(NamedTuple):
    """The fields are keys of `evaluate --json`. Errors cover the rows that have a pose, and are None if none has."""

    compared: int  # number of poses
    rmse: float | None  # m
    median: float | None  # m
    worst: float | None  # m
    heading: float | None  # root mean square, degrees
    lost: float  # % of the time with no pose or a wrong one
    misled: float | None  # % of the time with a wrong pose that was reported as tracking
    recovery: float | None  # s, the longest lost interval; None if the run ends lost
    coverage: float | None  # % of true positions inside the reported 95 % ellipse
    false_alarm: float | None = None  # % of the time with a correct pose that was not reported as tracking


def compute_scores(estimate: Trajectory, truth: Trajectory, skip: float = 0.0, align: Alignment = "none") -> Scores:
    """Compare at the stamps of the sparser trajectory, excluding the first `skip` seconds of `estimate`."""
    if (np.diff(estimate.stamps) < 0).any():
        raise InputError("the stamps jump backwards, so they do not identify a pose. Split the recording there.")
    stamps = min(truth, estimate, key=lambda each: _compute_rate(each.stamps)).stamps
    poses, rows, estimated = interpolate_poses(estimate, stamps)
    true, _, known = interpolate_poses(truth, stamps)
    if not (included := estimated & known & (stamps >= estimate.stamps[0] + skip)).any():
        spans = ("{:.1f} to {:.1f} s".format(*each.stamps[[0, -1]]) for each in (estimate, truth))
        raise InputError("nothing to compare: the poses span {} and the truth {}. Check the stamps.".format(*spans))
    stamps = stamps[included]
    poses = poses[:, included]
    rows = rows[included]
    true = true[:, included]
    has_pose = np.isfinite(poses[0])
    if align != "none" and has_pose.any():
        true = _align_truth(true, poses, has_pose, align == "scaled")
    offset = poses[:2] - true[:2]
    heading_error = wrap(poses[2] - true[2])
    distance = np.hypot(*offset)
    lost = ~is_correct_pose(poses, true)
    # Weight each pose by the time until the next, because AMCL publishes nothing at rest.
    time = np.append(np.diff(stamps), np.median(np.diff(stamps)) if len(stamps) > 1 else 1.0)
    misled = None if estimate.tracking is None else _compute_percentage(lost & estimate.tracking[rows], time)
    scores = Scores(
        len(stamps),
        None,
        None,
        None,
        None,
        _compute_percentage(lost, time),
        misled,
        _compute_recovery_time(stamps, lost),
        None,
    )
    if estimate.tracking is not None:
        scores = scores._replace(false_alarm=_compute_percentage(~lost & ~estimate.tracking[rows], time))
    if not has_pose.any():
        return scores
    if estimate.covariances is not None:
        inside = is_inside_ellipse(offset[:, has_pose], estimate.covariances[:, rows[has_pose]])
        scores = scores._replace(coverage=_compute_percentage(inside))
    distance = distance[has_pose]
    heading_error = np.degrees(heading_error[has_pose])
    return scores._replace(
        rmse=float(np.sqrt(np.mean(distance**2))),
        median=float(np.median(distance)),
        worst=float(distance.max()),
        heading=float(np.sqrt(np.mean(heading_error**2))),
    )


def is_correct_pose(poses: Floats, true_poses: Floats) -> Bools:
    """Return which `poses` (3, n) are within the maximum errors of `true_poses`. NaN is not correct."""
    x, y, yaw = poses - true_poses
    is_correct: Bools = (np.hypot(x, y) < MAX_POSITION_ERROR) & (np.abs(wrap(yaw)) < MAX_HEADING_ERROR)
    return is_correct


def is_inside_ellipse(offsets: Floats, covariances: Floats) -> Bools:
    """Return which `offsets` (2, n) lie in the 95 % ellipses of `covariances`, whose rows are xx, xy and yy."""
    x, y = offsets
    xx, xy, yy = covariances
    inside: Bools = yy * x * x - 2 * xy * x * y + xx * y * y < _CHI2_95 * (xx * yy - xy * xy)
    return inside


def _compute_rate(stamps: Floats) -> float:
    return float((len(stamps) - 1) / max(stamps[-1] - stamps[0], _STAMP_TOLERANCE))


def interpolate_poses(trajectory: Trajectory, stamps: Floats) -> tuple[Floats, Ints, Bools]:
    """Return the poses at `stamps`, the nearest row to each, and a mask of the stamps that `trajectory` covers."""
    times = trajectory.stamps
    poses = trajectory.poses
    after = np.minimum(np.searchsorted(times, stamps), len(times) - 1)
    before = np.maximum(after - 1, 0)
    nearest = np.where(stamps - times[before] < times[after] - stamps, before, after)
    exact = np.abs(times[nearest] - stamps) < _STAMP_TOLERANCE
    gap = times[after] - times[before]
    step = poses[:, after] - poses[:, before]
    step[2] = wrap(step[2])
    between = (times[before] < stamps) & (stamps < times[after]) & (gap <= _MAX_INTERPOLATION_GAP)
    between &= ~(np.hypot(*step[:2]) > _MAX_INTERPOLATION_STEP)  # A step to or from NaN is covered, and gives NaN.
    interpolated = poses[:, before] + step * (stamps - times[before]) / np.maximum(gap, _STAMP_TOLERANCE)
    return np.where(exact, poses[:, nearest], interpolated), nearest, exact | between


def _align_truth(true: Floats, poses: Floats, has_pose: Bools, scaled: bool) -> Floats:
    """Return `true` aligned to `poses` by least squares (Umeyama's method, in the complex plane)."""
    source = true[0] + 1j * true[1]
    target = (poses[0] + 1j * poses[1])[has_pose]
    source = source - source[has_pose].mean()
    if (sum_of_squares := np.vdot(source[has_pose], source[has_pose]).real) < 0.01 * len(target):
        raise InputError("the truth spans less than 0.1 m (RMS), too little to align it. Omit --align.")
    similarity = np.vdot(source[has_pose], target - target.mean()) / sum_of_squares
    aligned = target.mean() + source * (similarity if scaled else np.exp(1j * np.angle(similarity)))
    return np.array([aligned.real, aligned.imag, true[2] + np.angle(similarity)])


def _compute_recovery_time(stamps: Floats, lost: Bools) -> float | None:
    if lost[-1]:
        return None
    if not (rows := np.flatnonzero(lost)).size:
        return 0.0
    starts, ends = stamps[rows], stamps[rows + 1]
    is_separate = starts[1:] - ends[:-1] >= _MIN_RECOVERED_DURATION
    return float(np.max(ends[np.r_[is_separate, True]] - starts[np.r_[True, is_separate]]))


def _compute_percentage(mask: Bools, weights: Floats | None = None) -> float:
    return 100 * float(np.average(mask, weights=weights if weights is not None and weights.any() else None))
