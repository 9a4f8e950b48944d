"""Runs a recording through the scan synchronizer and the localizer, as the node would."""

from array import array
from collections.abc import Callable, Iterator, Sequence
from math import nan
from time import process_time
from typing import NamedTuple

from probloc_ros.errors import InputError
from probloc_ros.integrity.estimate import Estimate
from probloc_ros.io.bag_reader import Bag
from probloc_ros.io.pose_measurements import describe_disagreements
from probloc_ros.io.results import Results
from probloc_ros.localizer.hypothesis_selection import select_hypothesis
from probloc_ros.localizer.localizer import Localizer
from probloc_ros.localizer.pairing import Paired
from probloc_ros.models.measurement import PoseMeasurement
from probloc_ros.models.scan import Observation
from probloc_ros.replay.discovery import ReplayInputs
from probloc_ros.replay.feed import MessageFeed

Observer = Callable[[float, Observation, Estimate], None]  # called with the seconds since the first scan
_NO_POSE = (nan,) * 7
_OFFLINE_ODOMETRY_TIMEOUT = 60.0  # s


class PlaybackResult(NamedTuple):
    """The results, and a message for each problem with the input."""

    results: Results
    problems: list[str]


def play_bag(
    bag: Bag,
    inputs: ReplayInputs,
    localizer: Localizer,
    observers: Sequence[Observer] = (),
    progress: Callable[[int], None] = lambda scans: None,
    on_measurement: Callable[[PoseMeasurement], None] | None = None,
) -> PlaybackResult:
    """Localize every scan. The CPU time covers synchronization and localization."""
    feed = MessageFeed(bag, inputs)
    collector = _ResultCollector()
    pairing = feed.pairing
    problems = []
    last: tuple[Observation, Estimate] | None = None
    for time, paired, cpu_time, initial_pose, measurements, is_search_requested in feed:
        if is_search_requested:
            localizer.search()
        if initial_pose:
            try:
                latest = last[1] if last and not paired.restarted else None
                localizer.set_pose(*select_hypothesis(localizer, latest, initial_pose))
            except InputError as error:
                problems.append(f"The initial pose at {time:.1f} s was skipped. {error}")
        start = process_time()
        for measurement in measurements:
            localizer.add_measurement(measurement)
            if on_measurement:
                on_measurement(measurement)
        paired, estimate = _localize_scan(localizer, paired)
        if paired.observation:
            pairing.add_estimated_odometry(estimate.stamp, estimate.odometry)
            last = paired.observation, estimate
        elif paired.withheld and last and not paired.restarted:
            estimate = _dead_reckon(*last, paired.withheld, paired.is_merged)
        collector.add_row(time, paired, estimate, cpu_time + process_time() - start)
        if paired.observation:
            for observer in observers:
                observer(time, paired.observation, estimate)
        progress(1)
    for topic, (count, first_error) in feed.skipped_messages.items():
        problems.append(f"Skipped {count:,} of the messages on {topic}. For the first, {first_error}")
    scan_count = len(collector.labels)
    if collector.unpaired_count + collector.rejected_count == scan_count:
        reason = collector.unpaired_reason or collector.rejection_reason or " ".join(problems)
        raise InputError(f"{bag.path}: no scan could be used: {reason}{_format_clock_hint(inputs)}")
    if collector.unpaired_count:
        problems.append(
            f"{collector.unpaired_count:,} of {scan_count:,} scans have no pose. "
            f"For the first, {collector.unpaired_reason}"
        )
    if collector.rejected_count:
        problems.append(
            f"{collector.rejected_count:,} of {scan_count:,} scans were skipped. "
            f"For the first, {collector.rejection_reason}"
        )
    if pairing.invalid_motion_count:
        problems.append(
            f"{pairing.invalid_motion_count:,} motion messages contained NaN, infinity or a zero quaternion; "
            "they were skipped."
        )
    if pairing.odometry_monitor.max_separation:
        problems.append(f"{pairing.odometry_monitor.describe_conflict()} The replay followed only one of them.")
    problems += describe_disagreements(localizer.get_measurement_statistics()).values()
    return PlaybackResult(Results.from_rows(collector.numbers, collector.labels), problems)


def synchronize_offline(bag: Bag, inputs: ReplayInputs) -> Iterator[Paired]:
    """Yield every scan, synchronized with a far longer odometry timeout than a node could afford."""
    return (arrival.paired for arrival in MessageFeed(bag, inputs, _OFFLINE_ODOMETRY_TIMEOUT))


def _localize_scan(localizer: Localizer, paired: Paired) -> tuple[Paired, Estimate]:
    if paired.restarted:
        localizer.reset_odometry()
    if paired.observation:
        try:
            return paired, localizer.observe(paired.observation)
        except InputError as error:
            paired = paired._replace(observation=None, problem=str(error))
    return paired, Estimate(paired.scan.stamp, None, None, "lost")


def _dead_reckon(previous: Observation, estimate: Estimate, current: Observation, is_merged: bool) -> Estimate:
    """Return the last pose advanced by odometry, as the node's TF would give it for a merged or rejected scan."""
    pose = estimate.pose and estimate.pose.compose(previous.odometry.between(current.odometry))
    if is_merged:
        return Estimate(current.scan.stamp, pose, estimate.covariance, estimate.state, fitness=estimate.fitness)
    return Estimate(current.scan.stamp, pose, estimate.covariance, "lost")


def _format_clock_hint(inputs: ReplayInputs) -> str:
    if abs(inputs.scan_lag) < 0.5:
        return ""
    return f" The arrival times suggest --set scan_time_offset={inputs.scan_lag + inputs.settings.scan_time_offset:.2f}"


class _ResultCollector:
    """Accumulates the result rows, at about 150 bytes for each scan."""

    def __init__(self) -> None:
        self.numbers = array("d")
        self.labels: list[tuple[str, str, str]] = []
        self.unpaired_count = 0
        self.unpaired_reason = ""
        self.rejected_count = 0  # scans whose pose is dead-reckoned
        self.rejection_reason = ""
        self._epoch = 0
        self._interned_labels: dict[tuple[str, str, str], tuple[str, str, str]] = {}

    def add_row(self, time: float, paired: Paired, estimate: Estimate, cpu_time: float) -> None:
        pose: tuple[float, ...] = _NO_POSE
        if estimate.pose is not None and estimate.covariance is not None:
            (xx, xy, _), (_, yy, _), (_, _, yaw_variance) = estimate.covariance.tolist()
            pose = (*estimate.pose, xx, xy, yy, yaw_variance)
        if paired.observation is None and paired.withheld is None:
            self.unpaired_count += 1
            self.unpaired_reason = self.unpaired_reason or paired.problem
        elif paired.problem:
            self.rejected_count += 1
            self.rejection_reason = self.rejection_reason or paired.problem
        self._epoch += paired.restarted
        diagnostics = (1e3 * cpu_time, estimate.fitness, estimate.outlier_share, estimate.particles, estimate.effort)
        odometry = estimate.odometry if paired.observation else _NO_POSE[:3]
        self.numbers.extend((paired.scan.stamp, *pose, *diagnostics, time, self._epoch, *odometry, estimate.moved))
        labels = (estimate.state, estimate.motion_level, "+".join(estimate.remedies))
        self.labels.append(self._interned_labels.setdefault(labels, labels))
