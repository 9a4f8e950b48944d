"""The one place that decides `localized`: the estimate is confirmed, its scan is recent, and TF agrees with it."""

from collections import deque
from dataclasses import dataclass, field
from math import inf
from statistics import median_low
from typing import NamedTuple

from probloc_ros.integrity.estimate import Estimate
from probloc_ros.integrity.transform_monitor import TransformFault, TransformMonitor

_DEBOUNCE_TIME = 0.25  # s for which tracking outlasts unconfirmed estimates, so one bad scan does not stop the robot
_TIMEOUT_PERIODS = 3.5  # of a slow lidar that may pass without a usable scan: its sweep, one bad scan and jitter
_MAX_PERIOD = 1.0  # s
MAX_CLOCK_OFFSET = 3600.0  # s. Beyond it the stamps are on another clock, such as simulated time.
_OPERATOR_CAUSE = "Another pose is confirmed. Call accept_relocation, or give a pose."
_UNCONFIRMED_CAUSE = "The best pose is not the one in TF, and is not confirmed yet. Drive on, or give a pose."


class LocalizationStatus(NamedTuple):
    """The node's state, and why it is not `tracking`."""

    state: str  # the estimate's, or inactive, starting, no_input, awaiting_operator, relocated or invalid_transform
    cause: str = ""

    @property
    def is_localized(self) -> bool:
        """Whether the robot may drive on the pose in TF."""
        return self.state == "tracking"


@dataclass
class _LidarState:
    newest_stamp: float = -inf
    arrival_time: float = -inf  # of the newest scan
    latency: float = 0.0  # s from the newest scan's stamp to its arrival
    used_stamp: float = -inf  # of the last scan that gave an estimate
    used_time: float = -inf  # when that scan was measured, on the clock of `arrival_time`
    problem: str = ""  # why no later scan gave an estimate
    periods: deque[float] = field(default_factory=lambda: deque(maxlen=5))

    def get_measurement_time(self, stamp: float) -> float:
        """Convert `stamp` to the clock of `arrival_time`. A stamp in the future is as unusable as an old one."""
        return self.arrival_time - abs(self.latency) - abs(self.newest_stamp - stamp)

    def get_timeout(self, min_timeout: float) -> float:
        return max(min_timeout, _TIMEOUT_PERIODS * min(median_low(self.periods or [0.0]), _MAX_PERIOD))


class HealthMonitor:
    """Combines the outcome of each scan with `transforms`. `now` is the node's time in seconds.

    The input is alive while any one lidar has given an estimate from a scan that is under `timeout` seconds old.
    """

    def __init__(self, timeout: float, transform_tolerance: float = 0.0) -> None:
        self.timeout = timeout
        self.transforms = TransformMonitor(transform_tolerance)
        self._lidars: dict[str, _LidarState] = {}
        self._estimate_status = LocalizationStatus("starting")
        self._estimate_stamp = -inf
        self._unconfirmed_since: float | None = None  # the stamp at which tracking ended
        self._was_localized = False

    def record_arrival(self, frame: str, stamp: float, now: float, odometry_stamp: float = -inf) -> None:
        """Record that a scan has arrived. Its age is measured against `odometry_stamp` if `now` is another clock."""
        lidar = self._lidars.setdefault(frame, _LidarState())
        if -inf < lidar.newest_stamp < stamp:
            lidar.periods.append(stamp - lidar.newest_stamp)
        lidar.newest_stamp = stamp
        lidar.arrival_time = now
        lidar.latency = now - stamp if abs(now - stamp) < MAX_CLOCK_OFFSET else max(odometry_stamp - stamp, 0.0)

    def record_rejection(self, frame: str, problem: str, since: float | None = None) -> None:
        """Record that a scan was unusable, and with `since`, that all scans after that stamp were."""
        lidar = self._lidars.setdefault(frame, _LidarState())
        lidar.problem = problem
        if since is not None:
            lidar.used_time = min(lidar.used_time, lidar.get_measurement_time(since))

    def record_estimate(
        self, frame: str, estimate: Estimate, is_followed: bool = True, awaits_operator: bool = False
    ) -> None:
        """Record a scan's estimate. `is_followed` is whether the transform from map to odom follows its hypothesis."""
        lidar = self._lidars.setdefault(frame, _LidarState())
        if estimate.stamp == lidar.used_stamp:
            lidar.problem = "their stamp does not advance. Check the driver."
        else:
            lidar.used_stamp = estimate.stamp
            lidar.used_time = max(lidar.used_time, lidar.get_measurement_time(estimate.stamp))
            lidar.problem = ""
        self._estimate_stamp = estimate.stamp
        if is_followed:
            self._estimate_status = self._debounce_status(estimate)
        elif awaits_operator:
            self._estimate_status = LocalizationStatus("awaiting_operator", _OPERATOR_CAUSE)
        elif estimate.state == "tracking":
            self._estimate_status = LocalizationStatus("ambiguous", _UNCONFIRMED_CAUSE)
        else:
            self._estimate_status = LocalizationStatus(estimate.state, estimate.cause)

    def record_relocalization(self, stamp: float) -> None:
        """Record that the transform from map to odom jumps at `stamp`."""
        self.transforms.record_relocalization(stamp)
        if self._estimate_status.state == "awaiting_operator":
            self._estimate_status = LocalizationStatus("tracking")

    def set_state(self, state: str, cause: str = "") -> None:
        """Report `state` until the next estimate, because the pose has been dropped or replaced."""
        self._estimate_status = LocalizationStatus(state, cause)
        self._was_localized = False

    def get_time_to_timeout(self, now: float) -> float:
        """Return the seconds until the input times out, if no further scan is used."""
        remaining = -inf
        for lidar in self._lidars.values():  # The clock may have been reset.
            lidar.used_time = min(lidar.used_time, now)
            lidar.arrival_time = min(lidar.arrival_time, now)
            remaining = max(remaining, lidar.used_time + lidar.get_timeout(self.timeout) - now)
        return remaining

    def get_status(self, now: float) -> LocalizationStatus:
        """Return the status at `now`."""
        status = self._estimate_status
        if status.state == "starting":
            return status
        if self.get_time_to_timeout(now) <= 0:
            status = LocalizationStatus("no_input", self._describe_timeout(now))
        elif found := self.transforms.get_fault(self._estimate_stamp):
            fault, cause = found
            if status.is_localized or fault < TransformFault.RELOCALIZATION:
                state = "relocated" if fault is TransformFault.RELOCALIZATION else "invalid_transform"
                status = LocalizationStatus(state, cause)
        self._was_localized = status.is_localized
        return status

    def _describe_timeout(self, now: float) -> str:
        causes = []
        for frame, lidar in self._lidars.items():
            timeout = lidar.get_timeout(self.timeout)
            if now - lidar.arrival_time >= timeout:
                continue
            if lidar.problem:
                causes.append(f'Scans from "{frame}" cannot be used: {lidar.problem}')
            elif abs(lidar.latency) > timeout / 2:
                timing = f"{abs(lidar.latency):.2f} s {'after' if lidar.latency > 0 else 'before'} their stamps"
                causes.append(
                    f'Scans from "{frame}" arrive {timing}, and input_timeout is {timeout:.2f} s. '
                    "Check the network, the CPU load and clock synchronization."
                )
            elif lidar.newest_stamp != lidar.used_stamp:
                causes.append(
                    f'Scans from "{frame}" cannot be used: there is no odometry for them. Check its publisher.'
                )
        return " ".join(causes) or "No scans arrive. Check the lidar."

    def _debounce_status(self, estimate: Estimate) -> LocalizationStatus:
        if estimate.state == "tracking":
            self._unconfirmed_since = None
            return LocalizationStatus("tracking")
        if self._unconfirmed_since is None:
            self._unconfirmed_since = estimate.stamp
        if self._was_localized and abs(estimate.stamp - self._unconfirmed_since) < _DEBOUNCE_TIME:
            return self._estimate_status
        return LocalizationStatus(estimate.state, estimate.cause)
