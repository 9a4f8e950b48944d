"""The stages that run at every scan, joined in one kernel call. A call from Python costs more than most stages do."""

from collections.abc import Sequence
from math import inf

from probloc_ros.arrays import Bools, Floats
from probloc_ros.geometry.symmetric import Vector
from probloc_ros.integrity.kidnap_detector import KidnapDetector, compute_kidnap_probability
from probloc_ros.integrity.monitor import IntegrityMonitor, assess_registration
from probloc_ros.jit import kernel
from probloc_ros.localizer.parameters import Parameters
from probloc_ros.maps.surface import Kinds, Lines
from probloc_ros.models.beams import MIN_BEAM_COUNT, read_points
from probloc_ros.odometry.keyframes import KeyframeSelector, advance_selector, request_if_stale
from probloc_ros.odometry.motion_prediction import MotionPredictor, commit_motion, predict_motion
from probloc_ros.odometry.submap import SubmapArrays, add_scan, keep_latest_scans, update_statistics
from probloc_ros.preprocessing.scan_buffer import ScanBuffer, write_beams
from probloc_ros.records import Floats3, Floats6, Record, get_symmetric, get_vector, set_values
from probloc_ros.registration.comoving_filter import ComovingFilter, filter_beams, update_mask
from probloc_ros.registration.likelihood_field import LikelihoodFieldModel, compute_exponent
from probloc_ros.registration.tracker import Tracker, TrackerInput, commit_registration, get_fitness, register_scan
from probloc_ros.relocalization.belief import Belief

NO_POSE = -1  # the status while the tracker has none
AT_REST = -1  # the motion mode of a step that was not committed

# The monitor's status, the pose on the map, the fitness, and the motion mode.
TrackingResult = tuple[int, Vector, float, int]
# The same, the pose in the lidar odometry frame, whether the robot was moved, and whether a keyframe is due.
ScanResult = tuple[TrackingResult, Vector, bool, bool]


class FrontEnd(Record):
    """Owns the states of those stages."""

    comoving_filter: ComovingFilter
    odometry: MotionPredictor
    tracker: Tracker
    kidnap_detector: KidnapDetector
    keyframes: KeyframeSelector
    integrity: IntegrityMonitor
    is_update_requested: bool  # the next step is committed, even at rest
    settled_wall_ratio: float = inf  # the belief's
    sigma: float  # this and the next two are the sensor model's
    sensor_shape: Floats3
    independent_beams: float
    kidnap_probability: float  # this and the following describe the latest scan
    is_committed: bool
    is_blind: bool
    calibration_covariance: Floats6

    def __init__(self, parameters: Parameters) -> None:
        super().__init__()
        p = parameters
        self.comoving_filter.set_parameters("parameters", p.comoving)
        self.odometry.initialize(p.wheels, p.velocity)
        self.tracker.initialize(p.tracker, p.keyframes.spacing)
        self.tracker.submap.initialize(p.submap)
        self.kidnap_detector.set_parameters("parameters", p.kidnap)
        self.keyframes.initialize(p.keyframes)
        self.integrity.initialize(p.integrity)
        self._storage_size = 0

    def process_scan(self, buffer: ScanBuffer) -> ScanResult:
        """Remove the comoving returns from the scan in `buffer`, and register it."""
        storage, submap = buffer.storage, self.tracker.submap
        if len(storage) != self._storage_size:
            self._storage_size = len(storage)
            submap.reserve_beams(len(storage) // 4)
        poses, points, lines, ranks, is_free = submap.arrays  # numba is slow to find the type of a tuple of arrays.
        return _process_scan(
            self.packed,
            buffer.packed,
            storage,
            self._lines,
            self._kinds,
            self._frame,
            poses,
            points,
            lines,
            ranks,
            is_free,
        )

    def read_sensor_model(self, sensor: LikelihoodFieldModel) -> None:
        """Copy the sensor model's map and parameters. Call this whenever they have changed."""
        self._lines, self._kinds, self._frame = sensor.field.lines, sensor.field.kinds, sensor.field.frame
        self.sigma, self.independent_beams = sensor.sigma, sensor.independent_beams
        self.sensor_shape[:] = sensor.get_shape()

    def read_belief(self, belief: Belief) -> None:
        """Copy what the stages need of the belief. Call this whenever it has changed."""
        self.settled_wall_ratio = belief.settled_wall_ratio
        self.integrity.read_belief(belief)

    def update_submap_statistics(self, obstacle_ratio: float) -> None:
        """Pass the latest keyframe's fraction of short readings to the submap's crowd detection."""
        _update_submap_statistics(self.packed, obstacle_ratio)

    def assess_again(self) -> TrackingResult:
        """Return the result for the latest scan, after a change of the belief, the tracker or the sensor model."""
        return _assess_tracking(self.packed)


@kernel
def _process_scan(
    packed: Sequence[FrontEnd], packed_buffer: Sequence[ScanBuffer], storage: Floats,
    lines: Lines, kinds: Kinds, frame: Floats,
    submap_poses: Floats, submap_points: Floats, submap_lines: Lines, submap_ranks: Kinds, submap_is_free: Bools,
) -> ScanResult:  # fmt: skip
    state, buffer, tracker, keyframes = packed[0], packed_buffer[0], packed[0].tracker, packed[0].keyframes
    submap_arrays = SubmapArrays(submap_poses, submap_points, submap_lines, submap_ranks, submap_is_free)
    stamp, odometry, (width, peak, tolerance) = (
        buffer.stamp,
        get_vector(buffer.odometry),
        get_vector(state.sensor_shape),
    )

    all_points = read_points(storage, buffer.beam_count)
    points, surface = filter_beams(state.comoving_filter, all_points, buffer.surface)
    if points.shape[1] < buffer.beam_count:
        write_beams(packed_buffer, storage, points, surface)
    model = width, peak, compute_exponent(state.independent_beams, surface, points.shape[1])
    scan = TrackerInput(lines, frame, points, model, tolerance, surface, submap_arrays)
    match, is_blind = tracker.result, points.shape[1] < MIN_BEAM_COUNT

    prediction = predict_motion(state.odometry, stamp, odometry)
    register_scan(tracker, scan, prediction, keyframes.has_moved)
    kidnap = compute_kidnap_probability(state.kidnap_detector, prediction, match, is_blind)
    pose, covariance = get_vector(match.pose), get_symmetric(match.covariance)
    motion = commit_motion(
        state.odometry, match.motion, pose, covariance, match.variance_gain, state.is_update_requested
    )
    commit_registration(tracker, scan, motion)
    if tracker.has_pose and prediction.has_wheels:
        update_mask(state.comoving_filter, all_points, odometry, (lines, kinds, frame, tolerance), pose)

    if not (motion.is_committed or state.integrity.is_confirmed):
        request_if_stale(keyframes, stamp)
    is_settled = match.statistics.wall_ratio > state.settled_wall_ratio
    advance_selector(keyframes, motion, get_vector(match.step_variances), kidnap, is_blind, is_settled)
    if kidnap > 0.5:
        keep_latest_scans(tracker.submap, 0)
    if keyframes.has_moved:
        add_scan(tracker.submap, submap_arrays, motion.pose, points)

    state.is_update_requested, state.is_committed, state.is_blind = False, motion.is_committed, is_blind
    state.kidnap_probability = kidnap
    set_values(state.calibration_covariance, get_symmetric(buffer.covariance))
    return _assess_tracking(packed), motion.pose, kidnap > 0.5, keyframes.is_due


@kernel
def _assess_tracking(packed: Sequence[FrontEnd]) -> TrackingResult:
    state, match = packed[0], packed[0].tracker.latest
    status = NO_POSE
    if state.tracker.has_pose:
        calibration = get_symmetric(state.calibration_covariance)
        status = assess_registration(state.integrity, match, state.sigma, calibration, state.is_blind)
    fitness = 0.0 if state.is_blind else get_fitness(match)
    return status, get_vector(match.pose), fitness, match.motion.mode if state.is_committed else AT_REST


@kernel
def _update_submap_statistics(packed: Sequence[FrontEnd], obstacle_ratio: float) -> None:
    update_statistics(packed[0].tracker.submap, obstacle_ratio, packed[0].tracker.latest.submap_inlier_ratio)
