"""Publishes `localized`, the state and each relocalization."""

from math import inf
from time import monotonic

import numpy as np
from nav_msgs.msg import Path
from rclpy.node import Node
from std_msgs.msg import Bool, String

from probloc_ros.integrity.health import HealthMonitor, LocalizationStatus
from probloc_ros.integrity.map_to_odom import Relocalization
from probloc_ros.ros import cdr, qos
from probloc_ros.ros.localizer.diagnostics import ERROR_STATES, DiagnosticsPublisher
from probloc_ros.ros.localizer.estimator import Estimator
from probloc_ros.ros.localizer.flight_recorder import FlightRecorder

_MIN_WAIT = 0.02  # s. A paused clock never reaches a deadline, however near.
_HEARTBEAT_PERIOD = 0.25  # s between repeats, so that a subscriber can detect a dead node
_NO_CLOCK_EPOCH = -1e9  # s; far from any stamp, so that `HealthMonitor` treats it as another clock
_POSE_FORMAT = "x {:.2f}, y {:.2f}, yaw {:.2f}"
_INCIDENT_STATES = ("lost", "ambiguous", "awaiting_operator", "invalid_transform")  # recorded if they end tracking
_INACTIVE = LocalizationStatus("inactive", "The lifecycle node is not active.")


class StatusPublisher:
    """Every topic is latched. `localization_lock` is the negation of `localized`, which is what twist_mux takes."""

    def __init__(
        self,
        node: Node,
        estimator: Estimator,
        health: HealthMonitor,
        diagnostics: DiagnosticsPublisher,
        recorder: FlightRecorder,
    ) -> None:
        self._estimator = estimator
        self._health = health
        self._diagnostics = diagnostics
        self._recorder = recorder
        self._logger = node.get_logger()
        self._localized = node.create_publisher(Bool, "localized", qos.LATCHED)
        self._lock = node.create_publisher(Bool, "localization_lock", qos.LATCHED)
        self._state = node.create_publisher(String, "localization_state", qos.LATCHED)
        self._relocation = node.create_publisher(Path, "relocation", qos.LATCHED)
        self._candidate = node.create_publisher(Path, "relocation_candidate", qos.LATCHED)
        self._published_candidate: Relocalization | None = None
        self._publish_time = -inf
        self.is_active = False
        self.status = LocalizationStatus("")
        self._publish_status(_INACTIVE)

    def update(self, now: float) -> float:
        """Publish the status at `now`. Return the seconds until the next update is due."""
        if not self.is_active:
            self._publish_status(_INACTIVE)
            return _HEARTBEAT_PERIOD
        was_localized = self.status.is_localized
        if self._publish_status(self._health.get_status(get_running_time(now))):
            self._diagnostics.publish(now, self.status)
            if was_localized and self.status.state in _INCIDENT_STATES:
                self._recorder.trigger_save(self.status.state, now)
        self._publish_candidate(self._estimator.map_to_odom.candidate)
        remaining = self._health.get_time_to_timeout(get_running_time(now))
        return min(_HEARTBEAT_PERIOD, max(remaining, _MIN_WAIT) if remaining > 0 else inf)

    def publish_relocalization(self, relocalization: Relocalization, now: float) -> str:
        """Publish and log a jump that has been made. Return the log line."""
        text = f"Relocated {_describe_jump(relocalization)}."
        self._logger.warning(text)
        self._relocation.publish(_serialize_jump(relocalization, self._estimator.settings.global_frame_id))
        self._recorder.trigger_save("relocated", now)
        return text

    def wait_for_delivery(self) -> None:
        """Wait briefly for subscribers to acknowledge the last values, before the process exits."""
        for publisher in (self._localized, self._lock):
            publisher.wait_for_all_acked(qos.FINAL_ACK_TIMEOUT)

    def _publish_status(self, status: LocalizationStatus) -> bool:
        """Publish a new state at once, and an unchanged one at the heartbeat's rate. Return whether it is new."""
        is_new = status.state != self.status.state
        self.status = status
        if is_new or monotonic() - self._publish_time >= _HEARTBEAT_PERIOD:
            self._publish_time = monotonic()
            for publisher, value in (self._localized, status.is_localized), (self._lock, not status.is_localized):
                if is_new or publisher.get_subscription_count():
                    publisher.publish(Bool(data=value))
        if is_new:
            self._state.publish(String(data=status.state))
            self._log_status(status)
        return is_new

    def _log_status(self, status: LocalizationStatus) -> None:
        estimate = self._estimator.estimate
        details = "No pose."
        if estimate and estimate.pose:
            details = f"Pose {_POSE_FORMAT.format(*estimate.pose)}; fitness {estimate.fitness:.2f}."
        text = " ".join(filter(None, [f"State: {status.state}.", status.cause, details]))
        if status.state in ERROR_STATES:  # rclpy requires a fixed severity for each call site.
            self._logger.error(text)
        else:
            self._logger.info(text)

    def _publish_candidate(self, candidate: Relocalization | None) -> None:
        """Publish the jump that waits for an operator, or withdraw it."""
        if candidate and not self._published_candidate:
            self._logger.warning(f"Would relocate {_describe_jump(candidate)}. Call accept_relocation, or give a pose.")
        if candidate is not self._published_candidate:
            self._candidate.publish(_serialize_jump(candidate, self._estimator.settings.global_frame_id))
        self._published_candidate = candidate


def get_running_time(now: float) -> float:
    """Return `now`, or the monotonic time if it is 0. With use_sim_time and no /clock, inputs must still time out."""
    return now or monotonic() + _NO_CLOCK_EPOCH


def _describe_jump(relocalization: Relocalization) -> str:
    return f"from {_POSE_FORMAT.format(*relocalization.start)} to {_POSE_FORMAT.format(*relocalization.end)}"


def _serialize_jump(relocalization: Relocalization | None, frame: str) -> bytes:
    if relocalization is None:
        return cdr.serialize_path(0.0, frame, np.empty((3, 0)))
    return cdr.serialize_path(relocalization.stamp, frame, np.array([relocalization.start, relocalization.end]).T)
