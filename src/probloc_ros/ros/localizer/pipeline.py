"""Carries each scan from the inputs through the filter to the outputs."""

from time import monotonic

from rclpy.node import Node

from probloc_ros.errors import InputError
from probloc_ros.integrity.estimate import Estimate
from probloc_ros.integrity.health import HealthMonitor
from probloc_ros.io.incident_bag import FOLLOWED_POSE, INITIAL_POSE, UNCONFIRMED_POSE
from probloc_ros.localizer.pairing import Paired
from probloc_ros.models.scan import Observation
from probloc_ros.ros import cdr
from probloc_ros.ros.localizer.broadcaster import Broadcaster
from probloc_ros.ros.localizer.diagnostics import DiagnosticsPublisher
from probloc_ros.ros.localizer.estimator import Estimator
from probloc_ros.ros.localizer.flight_recorder import FlightRecorder
from probloc_ros.ros.localizer.inputs import Inputs
from probloc_ros.ros.localizer.problem_log import ProblemLog
from probloc_ros.ros.localizer.status_publisher import StatusPublisher, get_running_time
from probloc_ros.ros.localizer.transform_check import TransformCheck
from probloc_ros.ros.localizer.visualization import VisualizationPublisher

_MAX_BACKLOG = 0.05  # s of work on queued scans, beyond which only each lidar's newest is used


class Pipeline:
    """Scans are used only while `status_publisher.is_active`."""

    def __init__(self, node: Node, estimator: Estimator, problems: ProblemLog, recorder: FlightRecorder) -> None:
        settings = estimator.settings
        self._estimator = estimator
        self._problems = problems
        self._recorder = recorder
        self._step_duration = 0.0
        self.health = HealthMonitor(settings.input_timeout, settings.transform_tolerance)
        self.diagnostics = DiagnosticsPublisher(node, estimator, problems)
        self.status_publisher = StatusPublisher(node, estimator, self.health, self.diagnostics, recorder)
        self.broadcaster = Broadcaster(node, estimator.map_to_odom, self.health.transforms, settings)
        self.visualization = VisualizationPublisher(node)
        self._transform_check = TransformCheck(node, self.health.transforms, self.broadcaster, problems)

    def process_inputs(self, inputs: Inputs, now: float) -> None:
        """Process all queued messages."""
        running_time = get_running_time(now)
        arrivals = list(inputs.read_scans(now))
        ready = inputs.take_synchronized_scans(now)
        for frame, stamp in arrivals:
            self.health.record_arrival(frame, stamp, running_time, inputs.pairing.odometry_monitor.latest_stamp)
            self.broadcaster.record_scan(now - stamp)
        self._transform_check.check_messages(inputs, self._estimator.settings, now)
        for measurement in inputs.read_measurements(now):
            if self._estimator.localizer and self._estimator.has_map and self.status_publisher.is_active:
                self._estimator.localizer.add_measurement(measurement)
        newest = {paired.scan.frame: paired for paired in ready if paired.observation}
        for index, paired in enumerate(ready):
            if paired.restarted:
                self.reset_time()
            if not self.status_publisher.is_active or paired.is_merged:
                continue
            if not paired.observation:
                self._skip_scan(paired, paired.problem, should_report=paired.withheld is not None)
            elif (len(ready) - index) * self._step_duration > _MAX_BACKLOG and paired is not newest[paired.scan.frame]:
                self.diagnostics.scan_counts["dropped"] += 1
            else:
                start_time = monotonic()
                self._process_scan(paired, paired.observation, inputs, now)
                self._step_duration = monotonic() - start_time

    def reset_time(self) -> None:
        """Drop all state that depends on earlier stamps, because the clock was reset."""
        self._estimator.reset_odometry()
        self.broadcaster.reset_stamps()
        self.health.transforms.clear_faults()
        self.visualization.path.clear()
        self._recorder.clear_messages()

    def _process_scan(self, paired: Paired, observation: Observation, inputs: Inputs, now: float) -> None:
        """The filter also takes a scan without returns, but that does not count as input for `health`."""
        estimator = self._estimator
        map_to_odom = estimator.map_to_odom
        problem = paired.problem
        try:
            estimate = estimator.observe(observation)
        except InputError as error:
            estimate = None
            problem = str(error)
        if problem:
            self._skip_scan(paired, problem, should_report=True)
        if not estimate or not estimator.localizer:
            return
        inputs.pairing.add_estimated_odometry(estimate.stamp, estimate.odometry)
        odometry = self._transform_check.lookup_odometry(inputs, estimate, estimator.settings)
        has_jumped, relocalization = estimator.update_correction(estimate, odometry)
        if not problem:
            awaits_operator = map_to_odom.candidate is not None
            self.health.record_estimate(paired.scan.frame, estimate, map_to_odom.is_following, awaits_operator)
            self.diagnostics.record_estimate(estimate)
        if has_jumped:
            self.health.record_relocalization(estimate.stamp)
        correction = map_to_odom.correction
        is_consistent = correction and self.health.transforms.check_correction(estimate.stamp, correction, odometry)
        if has_jumped or not is_consistent or not map_to_odom.is_following:
            self.status_publisher.update(now)  # `localized` goes false before a different pose is published.
        if relocalization:
            self.status_publisher.publish_relocalization(relocalization, now)
        self._record_outcome(estimate, self.broadcaster.publish_estimate(estimate, odometry, now), now)
        self.visualization.publish_scan(estimator, estimate, observation)

    def _record_outcome(self, estimate: Estimate, pose_message: bytes, now: float) -> None:
        estimator = self._estimator
        # /initialpose cannot express a saved pose's confidence, so that replay starts from the first estimate instead.
        if (initial := estimator.applied_pose) and not estimator.is_pose_refutable and estimate.covariance is not None:
            frame = estimator.settings.global_frame_id
            covariance = estimate.covariance if initial.covariance is None else initial.covariance
            message = cdr.serialize_pose_with_covariance(estimate.stamp, frame, initial.pose, covariance)
            self._recorder.add_message(now, INITIAL_POSE, message)
        is_followed = pose_message and estimator.map_to_odom.is_following and estimate.state != "lost"
        self._recorder.add_message(now, FOLLOWED_POSE if is_followed else UNCONFIRMED_POSE, pose_message)

    def _skip_scan(self, paired: Paired, problem: str, should_report: bool) -> None:
        """Missing transforms are not reported here: `InputMonitor` does so once they persist."""
        self.diagnostics.scan_counts["skipped"] += 1
        self.health.record_rejection(paired.scan.frame, problem, paired.frozen_since)
        if should_report:
            self._problems.report("scan", f'Skipped a scan from "{paired.scan.frame}": {problem}')
