"""Diagnoses a replay's inputs. An option is suggested only after a replay of the recording with it has confirmed it."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from math import dist, pi, tau
from typing import NamedTuple

import numpy as np

from probloc_ros.calibration.error_filter import MAX_TIME_ERROR
from probloc_ros.calibration.report import LidarCalibration
from probloc_ros.geometry.pose import Pose, wrap
from probloc_ros.integrity.estimate import OdometryErrors
from probloc_ros.io.results import Results
from probloc_ros.models.beams import compute_endpoints
from probloc_ros.report.consistency import (
    estimate_clock_offset,
    find_mount_correction,
    has_lidar_moved,
    is_odometry_mirrored,
    project_mount,
)
from probloc_ros.report.events import find_odometry_jumps
from probloc_ros.report.observation_sampler import ObservationSampler
from probloc_ros.report.suggestion import Suggestion, TrialResult
from probloc_ros.settings import Settings

_MAX_ARRIVAL_LAG = 0.5  # s by which the delays of the scans and of the odometry may differ
_MAX_SCALE_ERRORS = {"drives": 0.06, "turns": 0.1}  # The turn scale also varies with the floor.
_MIN_RAY_COUNT = 10  # A scan with fewer is almost empty.
_MAX_EMPTY_FRACTION = 0.2
_MAX_UNFIT_FRACTION = 0.3
_MIN_MOTION = 0.02  # m or rad
_MAX_START_ERROR = 1.0  # m plus rad from the initial pose
_START_WINDOW = 60.0  # s within which a relocalization refutes the initial pose
_MIN_TRIAL_FITNESS = 0.3
_MAX_FITNESS_LOSS = 0.02  # of a suggestion that still counts as confirmed
_ROTATION_NAMES = {0.0: "", pi: "backwards", pi / 2: "turned to the left", -pi / 2: "turned to the right"}
_LIDAR_ONLY = Suggestion({"motion_source": "lidar"})


class Advice(NamedTuple):
    """A finding, and what to do about it."""

    title: str
    text: str


class ReplayContext(NamedTuple):
    """A replay's inputs and calibration. `run_trial` replays the recording with a suggestion; None means it failed."""

    settings: Settings
    odometry: OdometryErrors
    lidars: Mapping[str, LidarCalibration]
    scan_lag: float = 0.0  # s; the scans' delay from stamp to arrival, minus the odometry's
    start_pose: Pose | None = None  # given for the first scan
    has_initial_pose: bool = False  # that one, or one in the recording
    is_start_off_map: bool = False  # whether `start_pose` is in an occupied or unknown cell
    run_trial: Callable[[Suggestion], TrialResult | None] = lambda suggestion: None


def diagnose_replay(results: Results, sampler: ObservationSampler, context: ReplayContext) -> list[Advice]:
    """Return the findings, root causes first. The map is blamed only if nothing else explains a poor fit."""
    causes = list(_check_scans(sampler))
    if context.settings.motion_source != "lidar":
        causes += _check_odometry_moves(results, sampler, context)
        causes += list(_check_clocks(results, context)) or _check_mounts(results, sampler, context)
    advice = causes + list(_check_odometry_errors(results, context.odometry))
    if causes:
        return advice
    # A wrong initial pose explains the scans that did not fit.
    misfit_causes = list(_check_initial_pose(results, context.start_pose)) or _check_map_fit(results, context)
    return [*advice, *_check_calibrations(results, sampler, context), *misfit_causes]


def _select_suggestion(
    candidates: Iterable[Suggestion], results: Results, context: ReplayContext, cured_faults: Iterable[str] = ()
) -> Suggestion | None:
    """Return the best candidate with which the scans fit the map no worse, and none of `cured_faults` remains."""
    baseline = TrialResult.from_results(results, context.lidars)
    best, min_fitness = None, max(baseline.fitness - _MAX_FITNESS_LOSS, _MIN_TRIAL_FITNESS)
    for candidate in candidates:
        trial = context.run_trial(candidate)
        if trial and trial.fitness >= min_fitness and trial.faults.isdisjoint(cured_faults):
            best, min_fitness = candidate, trial.fitness + _MAX_FITNESS_LOSS
    return best


def _format_suggestion(suggestion: Suggestion | None) -> str:
    return f" A second replay confirmed these options: {suggestion.format_options()}" if suggestion else ""


def _check_scans(sampler: ObservationSampler) -> Iterator[Advice]:
    scan = sampler.singles[0].scan
    if (span := abs(scan.angle_increment) * (len(scan.ranges) - 1)) > 1.1 * tau:
        yield Advice(
            "The scans' angles look wrong",
            f"Their rays span {span:.1f} rad, more than a full turn. angle_min and angle_increment must be in radians.",
        )
    ray_counts = np.array([np.isfinite(compute_endpoints(observation)[0]).sum() for observation in sampler.singles])
    if (is_empty := ray_counts < _MIN_RAY_COUNT).mean() > _MAX_EMPTY_FRACTION:
        scan = sampler.singles[int(is_empty.argmax())].scan
        found = f"fewer than {_MIN_RAY_COUNT} usable rays" if ray_counts[is_empty].any() else "no returns"
        yield Advice(
            "The scans are almost empty",
            f"About {is_empty.mean():.0%} of them have {found} between their range_min of {scan.range_min:g} m and "
            f"their range_max of {scan.range_max:g} m. Unless nothing was in range, check those limits, that the lidar "
            "spins and is uncovered, and that its ranges are in metres.",
        )


def _check_odometry_moves(results: Results, sampler: ObservationSampler, context: ReplayContext) -> Iterator[Advice]:
    odometry = results.get_columns("odom_x", "odom_y", "odom_yaw")
    odometry = odometry[:, np.isfinite(odometry[0])]
    steps = odometry - odometry[:, :1]
    if max(np.hypot(*steps[:2]).max(), np.abs(wrap(steps[2])).max()) < _MIN_MOTION and has_lidar_moved(sampler.singles):
        yield Advice(
            "The odometry never moves",
            "The scans show that the robot does. Check the encoders and the node that publishes the odometry."
            + _format_suggestion(_select_suggestion([_LIDAR_ONLY], results, context)),
        )


def _check_mounts(results: Results, sampler: ObservationSampler, context: ReplayContext) -> Iterator[Advice]:
    """A mirrored lidar and odometry that turns the wrong way disagree alike. Only the map can tell them apart."""
    frames = sorted({first.scan.frame for first, _ in sampler.pairs})
    for frame in frames:
        pairs = [pair for pair in sampler.pairs if pair[0].scan.frame == frame]
        correction, is_turn_negated = find_mount_correction(pairs), is_odometry_mirrored(pairs)
        if not (correction or is_turn_negated):
            continue
        rotation, is_mirrored = correction or (0.0, True)
        (x, y, yaw), upside_down = project_mount(pairs[0][0].mount)
        mount = Suggestion(mount=Pose(x, y, wrap(yaw + rotation)), upside_down=upside_down != is_mirrored)
        candidates = [mount] * (correction is not None and len(context.lidars) == 1) + [_LIDAR_ONLY] * is_turn_negated
        suggestion = _select_suggestion(candidates, results, context)
        orientation = " and ".join(filter(None, [_ROTATION_NAMES[rotation], "upside down" * is_mirrored]))
        if suggestion is _LIDAR_ONLY:
            yield Advice(
                "The odometry turns the wrong way",
                "The scans fit the map as they are mounted, but show the opposite turns. A left turn must increase "
                "the yaw: check whether the left and right wheels are swapped." + _format_suggestion(suggestion),
            )
        elif suggestion:
            alternative = ", unless the odometry's forward direction is reversed" * (rotation == pi)
            yield Advice(
                f"The lidar looks mounted {orientation}",
                f'The scans of "{frame}" agree with the odometry only if it is {orientation}, compared with its '
                f"transform. Correct the URDF{alternative}." + _format_suggestion(suggestion),
            )
        else:
            yield Advice(
                "The lidar and the odometry disagree on the direction of motion",
                f'The scans of "{frame}" move as if it were {orientation}, compared with its transform. '
                "Check its mount in the URDF, and the signs of the odometry.",
            )


def _check_clocks(results: Results, context: ReplayContext) -> Iterator[Advice]:
    """Report an offset that is too large for the calibration to correct."""
    corrected = max((abs(lidar.stamp_error) for lidar in context.lidars.values()), default=0.0)
    if (offset := estimate_clock_offset(results)) is not None and abs(offset) > 0.9 * MAX_TIME_ERROR:
        evidence = "Turns appear {:.2f} s {} in the scans than in the odometry."
    elif abs(offset := context.scan_lag) > corrected + _MAX_ARRIVAL_LAG:
        evidence = "Judging by their arrival times, the scans are stamped {:.2f} s {} than the odometry."
    else:
        return
    # Odometry that arrives late, and is not merely stamped late, would delay every pose if the scans waited for it.
    is_odometry_late = offset - context.scan_lag > _MAX_ARRIVAL_LAG
    shifted = Suggestion({"scan_time_offset": round(context.settings.scan_time_offset + offset, 2)})
    yield Advice(
        "The lidar and the odometry disagree on the time",
        evidence.format(abs(offset), "earlier" if offset > 0 else "later")
        + " Synchronize the computers' clocks, and stamp each message with the time of its measurement."
        + _format_suggestion(_select_suggestion([_LIDAR_ONLY if is_odometry_late else shifted], results, context)),
    )


def _check_odometry_errors(results: Results, errors: OdometryErrors) -> Iterator[Advice]:
    if (is_jump := find_odometry_jumps(results)).any():
        yield Advice(
            "The odometry jumps",
            f"It moves faster than a robot can at {is_jump.sum()} of the scans, first after "
            f"{results['time'][is_jump][0]:.1f} s. Check that it was not reset, and that only one node publishes it.",
        )
    scales = (
        ("drives", errors.distance_scale, "the wheel radius and the map's resolution"),
        ("turns", errors.turn_scale, "the wheel separation"),
    )
    for verb, scale, likely_causes in scales:
        if abs(scale - 1) > _MAX_SCALE_ERRORS[verb]:
            yield Advice(
                "The odometry is out of scale",
                f"The robot {verb} {scale:.2f} times as far as it reports. The localizer corrects this, but other "
                f"nodes do not. Check {likely_causes}.",
            )


def _check_calibrations(results: Results, sampler: ObservationSampler, context: ReplayContext) -> Iterator[Advice]:
    for frame, calibration in context.lidars.items():
        suggestion, cured_faults = Suggestion(calibration.settings), {"stamp", "sweep"}
        if "yaw" in calibration.faults and len(context.lidars) == 1:  # --mount applies to only one lidar.
            (x, y, yaw), upside_down = project_mount(sampler.singles[0].mount)
            suggestion = Suggestion(calibration.settings, Pose(x, y, wrap(yaw + calibration.yaw_error)), upside_down)
            cured_faults.add("yaw")
        confirmed = _select_suggestion([suggestion] * bool(suggestion.format_options()), results, context, cured_faults)
        if sentences := calibration.advice(include_settings=confirmed is not None):
            yield Advice(f'The calibration of "{frame}"', " ".join(sentences) + _format_suggestion(confirmed))


def _check_initial_pose(results: Results, start_pose: Pose | None) -> Iterator[Advice]:
    """Trace the odometry back from the first confirmed pose that contradicts `start_pose`."""
    if start_pose is None:
        return
    elapsed = results["time"] - results["time"][0]
    rows = np.flatnonzero(np.isfinite(results["x"] + results["odom_x"]) & (elapsed <= _START_WINDOW))
    poses = [Pose(*pose) for pose in results.get_columns("x", "y", "yaw")[:, rows].T.tolist()]
    odometry = [Pose(*pose) for pose in results.get_columns("odom_x", "odom_y", "odom_yaw")[:, rows].T.tolist()]
    expected = [start_pose.compose(odometry[0].between(each)) for each in odometry]
    errors = [dist(a[:2], b[:2]) + abs(wrap(a.yaw - b.yaw)) for a, b in zip(poses, expected, strict=True)]
    is_elsewhere = np.array(errors) > _MAX_START_ERROR
    has_relocalized = np.logical_or.accumulate(results.get_remedy_mask("relocate")[rows])
    if not (is_refuted := is_elsewhere & has_relocalized & (results.states[rows] == "tracking")).any():
        return
    first = int(is_refuted.argmax())
    fitness = results["fitness"][rows]
    if fitness[:first][~is_elsewhere[:first]].max(initial=-1.0) < fitness[first] / 2:
        true_start = poses[first].compose(odometry[first].between(odometry[0]))
        yield Advice(
            "The initial pose looks wrong",
            "The scans did not fit there, and put the start at about {:.1f} {:.1f} {:.2f}. ".format(*true_start)
            + "A pose is in the map's frame, in metres and radians.",
        )


def _check_map_fit(results: Results, context: ReplayContext) -> Iterator[Advice]:
    has_odometry = np.isfinite(results["odom_x"])
    was_compared = np.logical_or.accumulate(results.get_remedy_mask("search") | np.isfinite(results["x"]))
    if (unsearched_fraction := 1 - was_compared[has_odometry].mean()) > _MAX_UNFIT_FRACTION:
        yield Advice(
            "The scans cover too little surface for a search",
            f"The map was not searched during the first {unsearched_fraction:.0%} of them. A narrow field of view or "
            "a short range can cause that. Give --initial-pose X Y YAW.",
        )
        return
    states, fitness = results.states[has_odometry], results["fitness"][has_odometry]
    # On a large wrong map many poses fit slightly, which is not perceptual aliasing. Off the map, a robot can be
    # tracked by its odometry alone.
    unfit_fraction = np.mean(fitness < np.where(states == "tracking", 0.05, 0.5))
    if unfit_fraction > _MAX_UNFIT_FRACTION:
        start_hint = "The initial pose is not on the map's floor: check it first. " * context.is_start_off_map
        yield Advice(
            "The scans do not fit the map",
            f"{unfit_fraction:.0%} of them fit nowhere on it. {start_hint}Check that this is the right map, that it "
            "covers the route, and its resolution. An upside-down lidar that TF shows upright has the same effect.",
        )
        return
    pose_hint = (
        "The initial pose did not resolve this: check that pose, and whether the robot was carried. Otherwise"
        if context.has_initial_pose
        else "Give --initial-pose X Y YAW, or"
    )
    if (lost_fraction := np.mean(states == "lost")) > _MAX_UNFIT_FRACTION:
        yield Advice(
            "The scans fit the map only in part",
            f"For {lost_fraction:.0%} of them no pose fitted well enough to be confirmed. An outdated map or a crowd "
            f"can cause that. {pose_hint} record a longer drive. probloc update-map updates a map.",
        )
    elif np.mean(states == "ambiguous") > 0.5:
        yield Advice(
            "Several places look alike",
            f"Most scans fit more than one pose. {pose_hint} record a longer drive. "
            "probloc check-map shows where a marker would help.",
        )
