"""Publishes the filter's state and the current problems on /diagnostics."""

from collections import Counter
from collections.abc import Iterator, Mapping

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from rclpy.node import Node

from probloc_ros.calibration.report import LidarCalibration
from probloc_ros.integrity.estimate import Estimate
from probloc_ros.integrity.health import LocalizationStatus
from probloc_ros.ros import messages
from probloc_ros.ros.localizer.estimator import Estimator
from probloc_ros.ros.localizer.problem_log import ProblemLog

ERROR_STATES = ("lost", "no_input", "awaiting_operator", "invalid_transform")
_LEVELS = {"tracking": DiagnosticStatus.OK} | dict.fromkeys(ERROR_STATES, DiagnosticStatus.ERROR)  # otherwise WARN
_ODOMETRY_UNITS = {"drift": "_rad_per_m", "distance_noise": "_m_per_sqrt_m", "turn_noise": "_rad_per_sqrt_rad"}
_CALIBRATION_KEYS = {  # of the fields of LidarCalibration whose names lack a unit
    **{name: f"{name}_s" for name in ("first_ray", "sweep", "stamp_error", "sweep_error", "odometry_delay")},
    **{name: f"{name}_m" for name in ("x_error", "y_error", "range_offset")},
    "yaw_error": "yaw_error_rad",
    "lessons": "sample_count",
}
_REMEDIES = ("refit", "drift", "grid", "backtrack", "search", "relocate")


class DiagnosticsPublisher:
    """The statuses "<node>: localization" and "<node>: inputs", and "<node>: calibration of <frame>" for each lidar."""

    def __init__(self, node: Node, estimator: Estimator, problems: ProblemLog) -> None:
        self._estimator = estimator
        self._problems = problems
        self._name = node.get_fully_qualified_name().lstrip("/")
        self._publisher = node.create_publisher(DiagnosticArray, "/diagnostics", 10)
        self.scan_counts = Counter(used=0, skipped=0, dropped=0)
        self.is_compiling = False
        self._run_counts = Counter(dict.fromkeys(_REMEDIES, 0))
        self._last_run_stamps: dict[str, float] = {}
        self._last_update: Estimate | None = None  # the last estimate for which the filter did any work
        self._update_count = 0
        self._logger = node.get_logger()
        self._logged_faults: set[tuple[str, str]] = set()  # frame, fault

    def record_estimate(self, estimate: Estimate) -> None:
        """Count a used scan and its remedies."""
        self.scan_counts["used"] += 1
        for remedy in estimate.remedies:
            self._run_counts[remedy] += 1
            self._last_run_stamps[remedy] = estimate.stamp
        if estimate.motion_level:
            self._last_update = estimate
            self._update_count += 1

    def publish(self, now: float, status: LocalizationStatus) -> None:
        """Publish every status, if there is a subscriber, and log each lidar's new calibration faults."""
        localizer = self._estimator.localizer
        calibrations = localizer.lidar_calibrations() if localizer else {}
        self._log_new_faults(calibrations)
        if not self._publisher.get_subscription_count():
            return
        statuses = [
            self._build_localization_status(status),
            self._build_input_status(status),
            *self._build_calibration_statuses(calibrations),
        ]
        self._publisher.publish(DiagnosticArray(header=messages.build_header(now, ""), status=statuses))

    def _build_localization_status(self, status: LocalizationStatus) -> DiagnosticStatus:
        estimator = self._estimator
        summary = f"{status.state}: {status.cause}" if status.cause else status.state
        if status.state == "starting":
            summary = (
                f"waiting for {'a scan' if estimator.has_map else 'the compiler' if self.is_compiling else 'a map'}"
            )
        values: dict[str, object] = {"state": status.state, "cause": status.cause}
        if estimator.map and estimator.has_map:
            values |= {"map": estimator.map.name, "map_checksum": estimator.map.checksum}
        level = _LEVELS.get(status.state, DiagnosticStatus.WARN)
        return self._build_status("localization", level, summary, values | self._collect_filter_values(estimator))

    def _build_input_status(self, status: LocalizationStatus) -> DiagnosticStatus:
        faults = {
            "stopped": status.cause if status.state == "no_input" else "",
            "plugins": self._estimator.plugins.failure,
        }
        errors = {name: text for name, text in faults.items() if text}
        problems = errors | self._problems.get_current()
        level = DiagnosticStatus.ERROR if errors else DiagnosticStatus.WARN if problems else DiagnosticStatus.OK
        counts = {f"scans_{outcome}": count for outcome, count in self.scan_counts.items()}
        return self._build_status("inputs", level, " ".join(problems.values()) or "ok", {**problems, **counts})

    def _build_calibration_statuses(self, calibrations: Mapping[str, LidarCalibration]) -> Iterator[DiagnosticStatus]:
        for frame, calibration in calibrations.items():
            level = DiagnosticStatus.WARN if "position" in calibration.faults else DiagnosticStatus.OK  # not corrected
            values = {**calibration._asdict(), "faults": ", ".join(calibration.faults)}
            del values["settings"]  # The advice has them.
            values = {_CALIBRATION_KEYS.get(name, name): value for name, value in values.items()}
            yield self._build_status(f"calibration of {frame}", level, " ".join(calibration.advice()) or "ok", values)

    def _log_new_faults(self, calibrations: Mapping[str, LidarCalibration]) -> None:
        for frame, calibration in calibrations.items():
            if new_faults := {(frame, fault) for fault in calibration.faults} - self._logged_faults:
                self._logged_faults |= new_faults
                self._logger.warning(f'Lidar "{frame}": {" ".join(calibration.advice())}')

    def _collect_filter_values(self, estimator: Estimator) -> dict[str, object]:
        if not (estimate := estimator.estimate) or not estimator.localizer:
            return {}
        update = self._last_update or estimate
        values: dict[str, object] = {
            "fitness": estimate.fitness,
            "outlier_share": estimate.outlier_share,
            "hypotheses": len(estimator.localizer.hypotheses()),
            "particles": estimate.particles,
            "effective_sample_size": estimate.effective_sample_size,
            "updates": self._update_count,
            "effort": estimate.effort or update.effort,
            "motion_level": update.motion_level,
        }
        values |= {
            f"odometry_{name}{_ODOMETRY_UNITS.get(name, '')}": value
            for name, value in estimator.localizer.odometry_errors()._asdict().items()
        }
        for remedy, runs in self._run_counts.items():
            last = f"{self._last_run_stamps[remedy]:.3f}" if runs else "never"
            values |= {f"{remedy}_runs": runs, f"{remedy}_last_run": last}
        values |= {
            f"{move.name}_acceptance_rate": move.acceptance_rate for move in estimator.localizer.moves if move.proposed
        }
        return values

    def _build_status(self, title: str, level: bytes, message: str, values: Mapping[str, object]) -> DiagnosticStatus:
        pairs = [
            KeyValue(key=key, value=f"{v + 0.0:.4g}" if isinstance(v, float) else str(v)) for key, v in values.items()
        ]
        name = f"{self._name}: {title}"
        return DiagnosticStatus(level=level, name=name, message=message, hardware_id=self._name, values=pairs)
