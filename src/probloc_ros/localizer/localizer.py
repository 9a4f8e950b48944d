"""`Localizer` runs the stages in order for each scan, and is the library's interface to them."""

from collections.abc import Hashable, Iterable, Iterator, Sequence

import numpy as np

from probloc_ros.arrays import Bools, Floats
from probloc_ros.calibration.report import LidarCalibration
from probloc_ros.errors import InputError
from probloc_ros.geometry.pose import Pose
from probloc_ros.geometry.se2 import between, compose, compose_batch
from probloc_ros.geometry.symmetric import Vector, from_matrix
from probloc_ros.inference.history import Step
from probloc_ros.inference.mixture import MixtureFilter
from probloc_ros.inference.moves.move import Move
from probloc_ros.integrity.drive_distance import DriveDistancePredictor
from probloc_ros.integrity.estimate import Estimate, Hypothesis, OdometryErrors, Samples, SmoothedPose
from probloc_ros.integrity.monitor import TRACKING
from probloc_ros.localizer.front_end import AT_REST, NO_POSE, FrontEnd, TrackingResult
from probloc_ros.localizer.initial_pose import PendingPose, build_pending_pose, validate_covariance
from probloc_ros.localizer.model_factory import build_moves, build_sensor_model
from probloc_ros.localizer.parameters import Parameters
from probloc_ros.localizer.sampling import sample_poses, sample_scans
from probloc_ros.maps.prepared import PreparedMap
from probloc_ros.maps.world import Map, WallWorld
from probloc_ros.models.beams import compute_endpoints
from probloc_ros.models.measurement import MeasurementStatistics, PoseMeasurement
from probloc_ros.models.motion import Motion
from probloc_ros.models.scan import Observation
from probloc_ros.odometry.keyframes import Keyframe
from probloc_ros.odometry.wheel_model import MODE_NAMES, SLIP, WHEEL_MODE_COUNT
from probloc_ros.preprocessing.scan_preprocessor import ScanPreprocessor
from probloc_ros.registration.likelihood_field import FieldLikelihood, LikelihoodFieldModel
from probloc_ros.relocalization.belief import Belief, BeliefUpdate
from probloc_ros.relocalization.hypothesis_likelihood import HypothesisLikelihood
from probloc_ros.relocalization.keyframe_filter import KeyframeFilter
from probloc_ros.relocalization.pose_factors import MeasurementQueue
from probloc_ros.relocalization.search_area import apply_search_mask
from probloc_ros.settings import Settings
from probloc_ros.smoothing.fixed_point_smoother import FilterState, FixedPointSmoother

_MOVE_SETTINGS = "remedies", "backtrack_schedule", "drift_rule"
_new = tuple.__new__  # twice as fast as a named tuple's own constructor
_MOTION_LEVELS = {AT_REST: ""} | {mode: MODE_NAMES[min(mode, SLIP)] for mode in range(WHEEL_MODE_COUNT + 2)}
_NO_UPDATE = BeliefUpdate()
_NO_POSE_CAUSE = "The search has found no pose yet. Drive to an area with walls in view, or give a pose."
_INITIAL_SIGMA = 0.04  # m; its inlier width must be below `max_inlier_width`, or every map starts as rough
_NEW_MAP_KIDNAP_PROBABILITY = 0.1  # that another map is of another floor
_MAX_CALIBRATION_SIGMA = 0.1  # m; a less precise pose does not calibrate the lidar


class Localizer:
    """Finds and tracks a robot on a map. The same observations and seed give the same estimates."""

    def __init__(
        self,
        map: Map | PreparedMap,
        settings: Settings | None = None,
        seed: int | None = 0,
        parameters: Parameters | None = None,
    ) -> None:
        self._parameters = p = parameters or Parameters()
        self.map = _prepare_map(map)
        self.settings = settings = settings or Settings()
        self.sensor = LikelihoodFieldModel(self.map.field, _INITIAL_SIGMA)
        self._preprocessor = ScanPreprocessor(p.calibration)
        self._front_end = front_end = FrontEnd(p)
        self._odometry, self._tracker = front_end.odometry, front_end.tracker
        self._keyframes, self._integrity = front_end.keyframes, front_end.integrity
        self._measurements = MeasurementQueue(p.belief.measurement_outlier_prior)
        self._likelihood = HypothesisLikelihood(p.evidence, self.sensor)
        self._mixture = MixtureFilter(p.mixture, np.random.default_rng(seed), p.belief.window_length)
        self._particle_filter = KeyframeFilter(p.particles, self._mixture, settings)
        self._particle_filter.moves = build_moves(settings)
        filters = self._likelihood, self._mixture, self._particle_filter
        self._belief = Belief((p.belief, p.weights), self.sensor, *filters)
        self._smoother = FixedPointSmoother()
        self._pending_pose: PendingPose | None = None
        self._apply_configuration(self.map, settings)

    def observe(self, observation: Observation) -> Estimate:
        """Condition on a scan and the odometry at its stamp."""
        stamp, preprocessor, front_end = observation.scan.stamp, self._preprocessor, self._front_end
        preprocessor.preprocess_scan(
            observation if self._has_wheels else self._add_odometry(observation), self.settings
        )
        tracking, lidar_odometry, is_moved, is_keyframe_due = front_end.process_scan(preprocessor.buffer)
        odometry = observation.odometry if self._has_wheels else _new(Pose, lidar_odometry)
        update, self.sensor.effort = _NO_UPDATE, 1
        if self._pending_pose and self._apply_initial_pose(self._pending_pose.advance_to(odometry)):
            is_moved, is_keyframe_due = False, True
        if self._measurements.advance(stamp, lidar_odometry, is_moved) or self._particle_filter.sensor_model:
            self._keyframes.request_keyframe()
            is_keyframe_due = True
        if (is_keyframe_due or self._is_searching) and not front_end.is_blind:
            update = self._update_belief(lidar_odometry, is_keyframe_due, is_moved)
            tracking = front_end.assess_again()
        estimate = self._build_estimate(stamp, odometry, tracking, update.actions, is_moved)
        if self._smoother.active_labels and tracking[0] != NO_POSE and (front_end.is_committed or update.restart):
            self._smoother.update_labels(self._get_filter_state(), bool(update.restart), self._keyframes.has_moved)
        if preprocessor.is_calibration_due and estimate.state != "lost":
            self._update_calibration()
        return estimate

    def set_pose(
        self,
        pose: Pose,
        covariance: Floats | None = None,
        odometry: Pose | None = None,
        confidence: float | None = None,
    ) -> None:
        """Restart from a pose, which held when the odometry read `odometry`, or else holds at the next scan.

        `confidence` is the prior probability that the pose is right; with it, the first scan can refute the pose.
        Without it, the pose is an operator's, and only evidence from driving can.
        """
        pending = build_pending_pose(pose, covariance, odometry if self._has_wheels else None, confidence)
        self.search()
        self._pending_pose = pending

    def add_measurement(self, measurement: PoseMeasurement) -> None:
        """Condition on an absolute measurement at the first scan from its stamp on. It may be late or out of order."""
        covariance = validate_covariance((*measurement.pose, measurement.stamp), measurement.covariance)
        self._measurements.add_measurement(measurement._replace(covariance=covariance))

    def search(self) -> None:
        """Forget the pose, and search the whole map for it."""
        self._pending_pose = None
        self._smoother.freeze_labels()
        self._tracker.clear_pose()
        self._belief.clear()
        self._measurements.reset_repetitions()
        self._keyframes.reset_coverage()
        self._read_belief()

    def request_update(self) -> None:
        """Update the filter at the next scan, even if the robot has not moved."""
        self._front_end.is_update_requested = True
        self._keyframes.request_keyframe()

    def set_map(self, map: Map | PreparedMap) -> None:
        """Continue on another map, from the same pose. If the scans do not fit there, a search starts."""
        self._apply_configuration(_prepare_map(map), self.settings)
        self._preprocessor.reset_map()
        self._likelihood.reset()
        self._mixture.filter.history.clear()
        self._belief.clear_window()
        self._read_belief()
        self._keyframes.reset_coverage(_NEW_MAP_KIDNAP_PROBABILITY)

    def configure(self, settings: Settings) -> None:
        """Continue with other settings. If a user's class fails to initialize, nothing changes."""
        self._apply_configuration(self.map, settings)

    def reset_odometry(self) -> None:
        """Declare that the clock or the odometry has restarted. The robot is assumed to be where it was."""
        self._preprocessor.reset_odometry()
        self._measurements.clear_history()
        if self._pending_pose:
            self._pending_pose = self._pending_pose._replace(odometry=None)

    @property
    def moves(self) -> list[Move]:
        """The filter's moves, in the order in which they run. Each keeps its statistics; the list can be edited."""
        return self._particle_filter.moves

    @property
    def history(self) -> tuple[Step, ...]:
        """The particle filter's steps at the latest keyframes, oldest first."""
        return tuple(self._mixture.filter.history)

    def particles(self) -> tuple[Floats, Floats]:
        """Return the filter's poses (3, n), moved on to the latest scan, and their normalized weights."""
        if not self._tracker.has_pose:
            return np.empty((3, 0)), np.empty(0)
        poses, weights = self._mixture.get_particles(self._belief.weights.probabilities)
        return compose_batch(poses, between(self._belief.keyframe_pose, self._odometry.pose)), weights

    def hypotheses(self) -> list[Hypothesis]:
        """Return the modes of the belief, the estimate's first. The rest of 1 is the null hypothesis's probability."""
        if not self._tracker.has_pose:
            return []
        belief = self._belief
        step = between(belief.keyframe_pose, self._odometry.pose)
        poses = compose_batch(np.ascontiguousarray(belief.gaussians[:, :3].T), step).T.tolist()
        others = list(map(Hypothesis, map(Pose._make, poses), belief.weights.probabilities.tolist()))
        best = others.pop(belief.weights.best)._replace(pose=self._get_pose(self._tracker.get_registration().pose))
        return [best, *sorted(others, key=lambda hypothesis: -hypothesis.probability)]

    def unexplained(self) -> Bools:
        """Return which rays of the latest scan ended on something that the map lacks."""
        observation = self._preprocessor.get_corrected_observation()
        if observation is None or not self._tracker.has_pose:
            return np.zeros(len(observation.scan.ranges) if observation else 0, bool)
        return self.sensor.find_unexplained(self._tracker.get_registration().pose, compute_endpoints(observation))

    def odometry_errors(self) -> OdometryErrors:
        """Return the current estimate of the wheel odometry's errors."""
        wheels = self._odometry.wheels
        scales = 1 + wheels.distance_error.value, 1 + wheels.turn_error.value, wheels.drift.value
        return OdometryErrors(*scales, wheels.distance_noise, wheels.turn_noise)

    def get_measurement_statistics(self) -> dict[str, MeasurementStatistics]:
        """Return how often each source of absolute measurements has disagreed with a confirmed pose."""
        return dict(self._measurements.statistics)

    def lidar_calibrations(self) -> dict[str, LidarCalibration]:
        """Return each lidar's estimated calibration, by its frame."""
        return self._preprocessor.get_calibrations()

    def calibrated(self) -> Observation | None:
        """Return the latest observation with the estimated corrections applied."""
        return self._preprocessor.get_corrected_observation()

    def recalibrated(self, observations: Iterable[Observation]) -> Iterator[Observation]:
        """Yield a recording's observations, in their order, with the current corrections applied."""
        return self._preprocessor.correct_observations(observations)

    def sample(self, count: int, after: Sequence[Pose] = (), scans: bool = False, seed: int | None = None) -> Samples:
        """Draw poses, now or after further odometry steps, and optionally their scans. The belief is unchanged."""
        observation, rng = self._preprocessor.observation, np.random.default_rng(seed)
        if not self._tracker.has_pose or observation is None:
            raise InputError("There is no pose to sample from yet. Observe scans until the estimate has one.")
        poses = sample_poses(self.hypotheses(), self._integrity.covariance_matrix, self._search_map, count, rng)
        for x, y, yaw in after:
            levels = self._odometry.build_wheel_modes((float(x), float(y), float(yaw)), 1.0)
            motion = Motion(levels, self._particle_filter.walls)
            poses = motion.resolve_collisions(poses, motion.sample(poses, rng))
        ranges = sample_scans(poses, observation, self.map.source, self.sensor.sigma, rng) if scans else None
        return Samples(poses, ranges)

    def predict(self, label: Hashable) -> None:
        """Record the pose at the latest scan under `label`. Later scans revise it."""
        if self._preprocessor.observation is None:
            raise InputError(f"There is no scan to label {label!r} yet. Observe a scan first.")
        state = self._get_filter_state() if self._tracker.has_pose else None
        self._smoother.add_label(label, self._preprocessor.observation.scan.stamp, self._odometry.pose, state)

    def report(self, label: Hashable) -> SmoothedPose:
        """Return the current estimate of the pose that `label` records."""
        return self._smoother.get_pose(label)

    def forget(self, label: Hashable) -> None:
        """Remove `label`."""
        self._smoother.remove_label(label)

    def _apply_configuration(self, map: PreparedMap, settings: Settings) -> None:
        sensor_model, moves = build_sensor_model(map.source, settings), self.moves
        if any(getattr(settings, name) != getattr(self.settings, name) for name in _MOVE_SETTINGS):
            moves = build_moves(settings)
        self._search_map = apply_search_mask(map.coarse, settings.search_mask_file)
        self.map, self.settings = map, settings
        has_collisions = settings.motion_source == "cmd_vel"
        walls = map.source.walls if isinstance(map.source, WallWorld) and has_collisions else None
        self.sensor.field, self.sensor.threads = map.field, settings.threads
        self.sensor.independent_beams = settings.independent_beams
        self._has_wheels = settings.motion_source != "lidar"
        self._odometry.configure(self._has_wheels, settings.robot_model_type == "omnidirectional")
        self._particle_filter.configure(settings, moves, sensor_model, walls)
        self._belief.configure(self._search_map, settings)
        self._integrity.drive_distance = DriveDistancePredictor(map.coarse)
        self._integrity.max_position_sigma = settings.max_position_sigma
        self._integrity.reports_particles = sensor_model is not None
        self._read_belief()

    def _add_odometry(self, observation: Observation) -> Observation:
        return self._odometry.predict_observation(observation, self.settings.deskew)

    def _get_scan(self) -> FieldLikelihood:
        return self.sensor.given(self._preprocessor.buffer.get_beams())

    def _apply_initial_pose(self, pending: PendingPose) -> bool:
        """Start from `pending` unless the scan is blind. Return whether it was applied."""
        scan = self._get_scan()
        self._pending_pose = pending if scan.beams.is_blind else None
        if self._pending_pose:
            return False
        self._integrity.has_matched_map = False
        pose, covariance = pending.pose[:], from_matrix(pending.covariance)
        self._keyframes.reset_coverage()
        if self._belief.start_from_pose(pose, covariance, pending.confidence):
            self._tracker.restart(pose, covariance, scan)
            self.sensor.reset_sigma(scan.beams, self._tracker.get_registration().pose)
        else:
            self._belief.set_search_prior(pending.pose, pending.covariance, pending.confidence)
        return True

    def _update_belief(self, pose: Vector, is_keyframe: bool, is_moved: bool) -> BeliefUpdate:
        """Condition on the scan if it `is_keyframe`, advance any search, and restart the tracker if either says so."""
        belief, update, scan = self._belief, _NO_UPDATE, self._get_scan()
        if is_moved:
            self._smoother.freeze_labels()
        if is_keyframe and (is_moved or not belief.defers_keyframes):
            update = self._add_keyframe(self._keyframes.build_keyframe(scan.beams, pose, self._preprocessor.odometry))
        update = belief.advance_search(update, self._odometry.period)
        if update.restart:
            peak, covariance = update.restart
            self._tracker.restart(compose(peak, between(belief.keyframe_pose, pose)), covariance, scan)
            self._odometry.wheels.has_segment = False
        self._read_belief()
        return update

    def _add_keyframe(self, keyframe: Keyframe) -> BeliefUpdate:
        belief, tracker = self._belief, self._tracker
        registration, has_pose = tracker.get_registration(), tracker.has_pose
        factors = self._measurements.take_factors(keyframe.pose, max(belief.alias_count, len(belief.gaussians)))
        if factors and belief.is_confirmed and has_pose:
            for residual, precision in self._measurements.check_factors(factors, registration):
                tracker.fuse_measurement(residual, precision)
            registration = tracker.get_registration()
        wheel_step = self._odometry.correct_step(keyframe.wheel_step) if self._has_wheels else keyframe.step
        update = belief.update(keyframe, wheel_step, registration, factors)
        if has_pose and not update.restart:
            statistics, sensor = registration.statistics, self.sensor
            self._front_end.update_submap_statistics(belief.obstacle_ratio)
            sensor.update_outlier_share(statistics)
            if (
                belief.is_confirmed
                or belief.log_ratio > self._parameters.belief.noise_log_ratio
                or (belief.log_ratio > 0 and statistics.inlier_variance < sensor.sigma**2)
            ):
                sensor.update_sigma(statistics)
            if not belief.is_confirmed:  # EM takes the beams that a wrong map scale displaces for outliers.
                sensor.widen_sigma(self._preprocessor.compute_range_sigma())
        return update

    def _read_belief(self) -> None:
        """Copy what every scan needs of the belief and the sensor model, which most scans do not change."""
        belief, particles = self._belief, self._mixture.filter.population
        self._front_end.read_belief(belief)
        self._front_end.read_sensor_model(self.sensor)
        self._is_searching = belief.is_searching
        self._belief_summary = len(particles), belief.weights.best_probability, particles.ess

    def _build_estimate(
        self, stamp: float, odometry: Pose, tracking: TrackingResult, actions: tuple[str, ...], is_moved: bool
    ) -> Estimate:
        status, registered_pose, fitness, mode = tracking
        if status == TRACKING:
            covariance, state, cause = self._integrity.covariance_matrix.copy(), "tracking", ""
        elif status == NO_POSE:
            pose, initial_covariance = self._pending_pose[:2] if self._pending_pose else (None, None)
            lost = Estimate(stamp, pose, initial_covariance, "lost", remedies=actions, moved=is_moved)
            return lost._replace(odometry=odometry, cause=_NO_POSE_CAUSE)
        else:
            registration, observation = self._tracker.get_registration(), self._preprocessor.observation
            covariance, state, cause = self._integrity.explain_status(
                status, registration, self._belief, self._odometry.pose, observation
            )
        level = "anywhere" if "relocate" in actions else _MOTION_LEVELS[mode]
        particle_count, probability, effective_sample_size = self._belief_summary
        return _new(Estimate, (
            stamp, self._get_pose(registered_pose), covariance, state, fitness, self.sensor.outlier_share, level,
            actions, particle_count, self.sensor.effort, probability, odometry, is_moved, cause, effective_sample_size,
        ))  # fmt: skip

    def _update_calibration(self) -> None:
        """Any precise pose that fits calibrates the lidar, even if it turns out to be a perceptual alias."""
        pose, covariance, _ = self._tracker.get_registration()
        if covariance[0] + covariance[3] < _MAX_CALIBRATION_SIGMA**2:
            self._preprocessor.update_calibration(self._get_scan(), _new(Pose, pose), covariance)

    def _get_pose(self, registered_pose: Vector) -> Pose:
        """Return the registration's pose, or the particles' if another sensor model than the tracker's weights them."""
        if not self._particle_filter.sensor_model:
            return _new(Pose, registered_pose)
        step = between(self._belief.keyframe_pose, self._odometry.pose)
        return _new(Pose, compose(self._mixture.get_dominant_gaussian()[0], step))

    def _get_filter_state(self) -> FilterState:
        match, map_sigma = self._tracker.latest, self._parameters.integrity.map_error * self.sensor.sigma
        step = tuple(match.predicted_step.tolist()), tuple(match.motion.covariance.tolist())
        return FilterState(self._tracker.get_registration(), self._odometry.pose, map_sigma, step)


def _prepare_map(map: Map | PreparedMap) -> PreparedMap:
    return map if isinstance(map, PreparedMap) else PreparedMap(map)
