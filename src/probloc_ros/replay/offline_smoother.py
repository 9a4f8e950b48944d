"""Smooths a replay's trajectory with the whole recording."""

from bisect import bisect_right
from collections.abc import Callable
from dataclasses import replace
from math import isfinite
from typing import NamedTuple

import numpy as np

from probloc_ros.arrays import Ints
from probloc_ros.integrity.estimate import Estimate
from probloc_ros.io.results import Results
from probloc_ros.io.trajectories import Trajectory
from probloc_ros.localizer.localizer import Localizer
from probloc_ros.models.measurement import PoseMeasurement
from probloc_ros.models.scan import Observation
from probloc_ros.replay.playback import synchronize_offline
from probloc_ros.replay.run import Replay
from probloc_ros.smoothing.two_filter_smoother import (
    EstimateSequence,
    MeasurementSchedule,
    run_guided_pass,
    smooth_estimates,
)

_MIN_CALIBRATION_SAMPLES = 50  # after which the calibration changes little
_CONVERGENCE_CHECK_INTERVAL = 20  # scans


class SmoothedRun(NamedTuple):
    """Every scan that could be synchronized with motion, and the pose estimate at each."""

    observations: list[Observation]
    track: EstimateSequence
    restarts: list[int]  # indices of the scans at which the clock jumped back

    def to_trajectory(self) -> Trajectory:
        """Return the poses in stamp order, starting again after each backward clock jump."""
        stamps = np.array([observation.scan.stamp for observation in self.observations])
        order = np.lexsort((stamps, np.searchsorted(self.restarts, np.arange(len(stamps)), "right")))
        poses, covariances, confirmed, fitness = self.track.take(order)
        return Trajectory(stamps[order], poses.T, covariances[:, [0, 0, 1], [0, 1, 1]].T, confirmed, fitness)


class OfflineSmoother:
    """A replay observer that stores every scan.

    Once the calibration has converged, scans are stored with its current correction, since a clock offset can drift.
    Earlier scans are stored raw, and corrected at the end.
    """

    def __init__(self, replay: Replay) -> None:
        self._replay = replay
        self._raw: list[Observation] = []
        self._corrected: list[Observation] = []
        self._forward = EstimateSequence.create_empty(replay.scan_count)
        self._measurements: list[tuple[int, PoseMeasurement]] = []  # with the index of the next scan on arrival

    def add_measurement(self, measurement: PoseMeasurement) -> None:
        """Store an absolute measurement."""
        self._measurements.append((len(self._raw) + len(self._corrected), measurement))

    def record_scan(self, time: float, observation: Observation, estimate: Estimate) -> None:
        """Store a scan and its estimate."""
        self._forward.set_estimate(len(self._raw) + len(self._corrected), estimate)
        if self._corrected or (len(self._raw) % _CONVERGENCE_CHECK_INTERVAL == 0 and self._is_calibration_converged()):
            self._corrected.append(self._replay.localizer.calibrated() or observation)
        else:
            self._raw.append(observation)

    def smooth_run(self, results: Results, progress: Callable[[int], None] = lambda scan_count: None) -> SmoothedRun:
        """Return the smoothed run, given the `results` of the finished replay."""
        localizer = self._replay.localizer
        stored = [*self._raw, *self._corrected]
        restarts = (np.flatnonzero(np.diff(results["epoch"][np.isfinite(results["odom_x"])])) + 1).tolist()
        live = SmoothedRun(stored, self._forward.take(slice(len(stored))), restarts)
        complete, live_indices = (
            self._resynchronize_scans(live) if len(stored) < len(results) else (live, np.arange(len(stored)))
        )
        is_corrected = (live_indices >= len(self._raw)) & (live_indices < len(stored))
        uncorrected_count = int(np.flatnonzero(~is_corrected).max(initial=-1)) + 1
        complete.observations[:uncorrected_count] = list(
            localizer.recalibrated(complete.observations[:uncorrected_count])
        )
        for index in np.flatnonzero(is_corrected):
            complete.observations[index] = stored[live_indices[index]]
        faults = {fault for calibration in localizer.lidar_calibrations().values() for fault in calibration.faults}
        is_odometry_late = len(live_indices) > len(stored) and np.isnan(results["x"][np.isnan(results["odom_x"])]).any()
        measurements = self._assign_measurements(complete, restarts)
        if is_odometry_late:
            self._rerun_forward_pass(complete, measurements, len(live_indices))
        elif faults - {"position", "delay"}:  # These are reported but not corrected.
            end = int(np.flatnonzero(live_indices < len(self._raw)).max(initial=-1)) + 1
            self._rerun_forward_pass(complete, measurements, end)
        return complete._replace(track=smooth_estimates(self._create_localizer(), *complete, progress, measurements))

    def _assign_measurements(self, run: SmoothedRun, live_restarts: list[int]) -> MeasurementSchedule:
        """Assign each measurement to the first scan from its stamp on, between the same two clock jumps."""
        keys = sorted(
            (epoch, stamp, index)
            for index, (epoch, _, stamp) in enumerate(_list_scan_keys(run.observations, run.restarts))
        )
        schedule: dict[int, list[PoseMeasurement]] = {}
        for arrival_index, measurement in self._measurements:
            epoch = bisect_right(live_restarts, arrival_index)
            position = bisect_right(keys, (epoch, measurement.stamp))
            if position < len(keys) and keys[position][0] == epoch:
                schedule.setdefault(keys[position][2], []).append(measurement)
        return schedule

    def _rerun_forward_pass(self, live: SmoothedRun, measurements: MeasurementSchedule, end: int) -> None:
        """Replace the poses from the first confirmed one up to index `end`. A new search could not improve the rest."""
        if not live.track.confirmed[:end].any():
            return
        start = int(live.track.confirmed.argmax())
        restarts = {index - start for index in live.restarts}
        rerun = run_guided_pass(
            self._create_localizer(),
            live.observations[start:end],
            live.track.take(slice(start, end)),
            restarts,
            measurements={index - start: each for index, each in measurements.items()},
        )
        for column, new_column in zip(live.track, rerun, strict=True):
            column[start:end] = new_column

    def _is_calibration_converged(self) -> bool:
        """Return False without wheel odometry: a corrected scan would then contain this pass's motion estimate."""
        sample_counts = [calibration.lessons for calibration in self._replay.localizer.lidar_calibrations().values()]
        return (
            self._replay.inputs.settings.motion_source != "lidar"
            and min(sample_counts, default=0) >= _MIN_CALIBRATION_SAMPLES
        )

    def _resynchronize_scans(self, live: SmoothedRun) -> tuple[SmoothedRun, Ints]:
        """Return all scans, synchronized with all motion, and the index of each in `live`.

        A scan that `live` lacks has no pose yet, and the index `len(live.observations)`.
        """
        observations: list[Observation] = []
        restarts = []
        for paired in synchronize_offline(self._replay.bag, self._replay.inputs):
            observation = paired.observation or paired.withheld
            restarts += [len(observations)] * paired.restarted
            if observation and isfinite(observation.scan.angle_min + observation.scan.angle_increment):
                observations.append(observation)
        if len(observations) <= len(live.observations):
            return live, np.arange(len(live.observations))
        index_by_key = {key: index for index, key in enumerate(_list_scan_keys(live.observations, live.restarts))}
        missing_index = len(live.observations)
        live_indices = np.array(
            [index_by_key.get(key, missing_index) for key in _list_scan_keys(observations, restarts)]
        )
        return SmoothedRun(observations, self._forward.take(live_indices), restarts), live_indices

    def _create_localizer(self) -> Localizer:
        """Return a localizer for the offline passes, which can also afford the block move."""
        replay = self._replay
        remedies = replay.inputs.settings.remedies
        if "backtrack" in remedies and "block" not in remedies:
            position = remedies.index("backtrack")
            remedies = (*remedies[:position], "block", *remedies[position:])
        settings = replace(replay.inputs.settings, remedies=remedies, calibrate=False)
        return Localizer(replay.prepared, settings, replay.request.seed)


def _list_scan_keys(observations: list[Observation], restarts: list[int]) -> list[tuple[int, str, float]]:
    """Return a key for each scan that is unique within the recording."""
    return [(bisect_right(restarts, i), each.scan.frame, each.scan.stamp) for i, each in enumerate(observations)]
