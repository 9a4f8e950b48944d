"""One lidar's calibration: schedules samples, and passes their measurements to the error filter."""

from collections import deque
from collections.abc import Sequence
from copy import copy
from math import dist, inf, sqrt
from typing import NamedTuple

import numpy as np

from probloc_ros.arrays import Bools, Floats
from probloc_ros.calibration.correction import compute_knots
from probloc_ros.calibration.delay import estimate_delay
from probloc_ros.calibration.error_filter import (
    APPLIED,
    BIN_COUNT,
    ERROR_COUNT,
    EVIDENCE,
    INTRINSIC_COUNT,
    IS_CORRECTABLE,
    IS_ESTIMATED,
    IS_VALIDATED,
    MAX_TIME_ERROR,
    MEAN,
    OFFSET,
    RESIDUAL_VARIANCE,
    SCALE,
    SWEEP,
    TIME,
    YAW,
    ZERO_BIN,
    create_error_filter,
    fill_linear_residuals,
    is_settled,
    reset_error,
    select_correction,
    update_error,
)
from probloc_ros.calibration.hand_eye import StepStatistics, measure_step, tabulate_odometry
from probloc_ros.calibration.intrinsics import FIT_COVARIANCE, FIT_ERRORS, FIT_POSE, FIT_VARIANCES, fit_scan
from probloc_ros.calibration.odometry_buffer import create_odometry_buffer, get_samples
from probloc_ros.calibration.parameters import CalibrationParameters
from probloc_ros.geometry.pose import Pose
from probloc_ros.geometry.symmetric import Symmetric, Vector
from probloc_ros.jit import kernel
from probloc_ros.models.beams import DURATION, STAMP
from probloc_ros.models.scan import Mount, Observation
from probloc_ros.registration.likelihood_field import FieldLikelihood
from probloc_ros.settings import Settings

PackedScan = tuple[Floats, Bools, Floats]  # the result of `pack_observation`

_MAX_SAMPLE_AGE = 3.0  # s; an older sample is from before a gap in the scans, and its odometry is incomplete
_MAX_SEED_TRAVEL = 5.0  # metres plus radians over which the odometry can predict a pose for fitting
_ACTIVE_SAMPLE_RATE = 4.0  # factor while a time offset is likely, since short steps measure it best
_MAX_DISTORTION_WIDTH = 0.6  # m; initial width of the robust kernel for a scan whose sweep is unknown
_MIN_SWEEP_SIGNIFICANCE = 4.0  # standard deviations by which a scan's own sweep must differ from the applied one
_DELAY_INTERVAL, _DELAY_WINDOW = 16, 96  # samples between the first searches for a long delay, and samples searched
_MAX_MISMATCH_FRACTION = 0.1
_WALL_DISTANCE = 1.5  # m; the typical perpendicular distance from the lidar to a wall


class Sample(NamedTuple):
    """A scan with a well-fitting pose. `odometry` has no jumps; `metres` and `radians` are its total travel."""

    packed_scan: PackedScan
    odometry: Vector
    metres: float
    radians: float
    likelihood: FieldLikelihood
    pose: Vector
    covariance: Symmetric


class _FittedSample(NamedTuple):
    fit: Floats
    odometry_table: Floats
    metres: float
    radians: float
    mid_time: float


class Calibrator:
    """`state` is the table of `error_filter`, and `buffer` that of `odometry_buffer`.

    The caller stores each scan in `packed_scan`, offers a sample once the odometry's travel reaches `next_travel`, and
    calls `process_samples` once a scan's stamp reaches `next_stamp`.
    """

    packed_scan: PackedScan
    _seed: Sample | None  # the latest sample, from which the odometry predicts a pose for `fit_sweep_error`

    def __init__(self, observation: Observation, settings: Settings, parameters: CalibrationParameters) -> None:
        estimated = _select_errors(observation, settings)
        self.state, self._histograms = create_error_filter(estimated)
        self.sample_count = 0
        self.max_time_offset = inf
        self.long_delay: float | None = None  # s by which the odometry lags, if that is too long to be corrected
        self._statistics = StepStatistics()
        self._parameters = parameters
        self._is_enabled = bool(estimated)
        self.reset_odometry()

    def reset_odometry(self) -> None:
        """Discard the odometry and the samples that refer to it. The estimates are kept."""
        self.buffer = create_odometry_buffer()
        self._headings: deque[tuple[float, float]] = deque(maxlen=_DELAY_WINDOW)
        self._discard_samples()

    def reset_map(self) -> None:
        """Discard the estimates and the samples that refer to the map."""
        reset_error(self.state, self._histograms, OFFSET)
        reset_error(self.state, self._histograms, SCALE)
        self.sample_count = 0
        self._discard_samples()

    def copy_estimates(self) -> "Calibrator":
        """Return a calibrator with the same corrections and no odometry."""
        duplicate = copy(self)
        duplicate.state, duplicate._histograms = self.state.copy(), self._histograms.copy()
        duplicate.reset_odometry()
        return duplicate

    @property
    def trusts_scans(self) -> bool:
        """Whether the time offset is attributed to the odometry, and so is not corrected."""
        return bool(self.state.item(MEAN, TIME) > self.max_time_offset)

    def compute_range_sigma(self) -> float:
        """Return the typical distance in m between an endpoint and its wall that the uncorrected scale causes."""
        return _WALL_DISTANCE * sqrt(self.state.item(RESIDUAL_VARIANCE, SCALE))

    def set_max_time_offset(self, seconds: float) -> None:
        """Set the largest time offset that is attributed to the lidar."""
        self.max_time_offset = seconds
        self._select_clock()

    def add_sample(self, sample: Sample) -> None:
        """Queue a sample until the odometry covers every possible time offset."""
        if self._seed and _get_mid_time(sample) < _get_mid_time(self._seed):  # Time has jumped back.
            self._discard_samples()
            self._headings.clear()
        self._seed = sample
        self._queue.append(sample)
        self.next_stamp = _get_mid_time(self._queue[0]) + MAX_TIME_ERROR
        parameters = self._parameters
        spacing = min(parameters.min_spacing + parameters.spacing_growth * self.sample_count, parameters.max_spacing)
        if self._is_settled:
            spacing = parameters.settled_spacing
        elif self.state.item(IS_CORRECTABLE, TIME) and self.state.item(EVIDENCE, TIME) > 1:
            spacing = max(spacing / _ACTIVE_SAMPLE_RATE, parameters.min_spacing)
        self.next_travel = sample.metres + sample.radians + spacing

    def process_samples(self, stamp: float) -> None:
        """Update the estimates with the queued samples whose odometry is complete at `stamp`."""
        queue = self._queue
        while queue and (age := stamp - _get_mid_time(queue[0])) >= MAX_TIME_ERROR:
            sample = queue.popleft()
            if age < _MAX_SAMPLE_AGE:
                self._process_sample(sample)
        self.next_stamp = _get_mid_time(queue[0]) + MAX_TIME_ERROR if queue else inf

    def fit_sweep_error(self, travel: float) -> float | None:
        """Return the sweep error that the latest scan itself shows, if that clearly differs from the applied one."""
        seed = self._seed
        if seed is None or travel - seed.metres - seed.radians > _MAX_SEED_TRAVEL:
            return None
        fit = self._fit_scan(seed, self.packed_scan, _MAX_DISTORTION_WIDTH)
        error, variance = fit.item(FIT_ERRORS, SWEEP), fit.item(FIT_VARIANCES, SWEEP)
        return error if abs(error - self.state[APPLIED, SWEEP]) > _MIN_SWEEP_SIGNIFICANCE * sqrt(variance) else None

    def correct_observation(self, observation: Observation, filtered_odometry: Vector) -> Observation:
        """Return the latest observation with the corrections applied, given its odometry without jumps."""
        scan, odometry, (x, y, xx, xy, yx, yy) = observation[:3]
        ranges, _, header = self.packed_scan
        errors = self.state[APPLIED]
        offset, scale = errors[[OFFSET, SCALE]].tolist()
        knots = compute_knots(self.buffer, header, errors, errors[SWEEP], filtered_odometry, errors[YAW])
        corrected = ranges * (1 + scale) + offset
        corrected[ranges < max(scan.range_min, 1e-3)] = -inf
        corrected[ranges >= scan.range_max] = inf
        scan = scan._replace(ranges=corrected, range_min=0.0, range_max=scan.range_max * (1 + scale) + offset)
        # The mount absorbs the base's motion from the stamp to the first ray.
        first, *later = (Pose(*knot) for knot in knots.tolist())
        axes = Pose(yaw=first.yaw).transform_points(np.array([[xx, xy], [yx, yy]])).ravel().tolist()
        mount = Mount(*first.compose(Pose(x, y))[:2], *axes)
        steps = [knot.compose(first.inverse()) for knot in later] if later[-1] != first else []
        fused = [pose for start in observation.fused_odometry[:1] for pose in (start, *map(start.compose, steps))]
        sweep = tuple(map(odometry.compose, steps))
        return Observation(scan, odometry, mount, sweep, observation.max_time_offset, tuple(fused))

    def _select_clock(self) -> None:
        if (is_correctable := not self.trusts_scans) != self.state.item(IS_CORRECTABLE, TIME):
            self.state[IS_CORRECTABLE, TIME] = is_correctable
            select_correction(self.state, TIME)

    def _discard_samples(self) -> None:
        self._queue: deque[Sample] = deque()
        self._is_settled = False
        self._seed = None
        self._viewpoint, self._min_view_distance = (0.0, 0.0), 0.0
        self._previous: _FittedSample | None = None
        self.next_travel = 0.0 if self._is_enabled else inf
        self.next_stamp = inf

    def _fit_scan(self, sample: Sample, packed_scan: PackedScan, initial_width: float) -> Floats:
        field, beams, (width, peak, power) = sample.likelihood.field, sample.likelihood.beams, sample.likelihood.model
        model = width, peak, power * beams.points.shape[1]
        poses = sample.odometry, sample.pose
        return fit_scan(
            field.lines, field.kinds, field.frame, model, *packed_scan, *poses, initial_width, self.buffer, self.state
        )

    def _process_sample(self, sample: Sample) -> None:
        fit = self._fit_scan(sample, sample.packed_scan, 0.0)
        mid_time = _get_mid_time(sample)
        table = tabulate_odometry(self.buffer, mid_time, self.state)
        current = _FittedSample(fit, table, sample.metres, sample.radians, mid_time)
        previous, self._previous = self._previous or current, current
        travel = current.metres - previous.metres, current.radians - previous.radians, mid_time - previous.mid_time
        self._is_settled = _update_errors(
            (previous.fit, fit),
            (previous.odometry_table, table),
            sample.covariance,
            travel,
            self._update_viewpoint(sample),
            sample.packed_scan[2],
            self.state,
            self._histograms,
            self._parameters.packed,
            self._statistics.packed,
        )
        self._select_clock()
        self.sample_count += 1
        self._headings.append((mid_time, fit.item(FIT_POSE, 2)))
        if self.sample_count % (_DELAY_INTERVAL if self.sample_count < _DELAY_WINDOW else _DELAY_WINDOW) == 0:
            self._update_long_delay()

    def _update_viewpoint(self, sample: Sample) -> bool:
        """Return whether the sample sees enough other surfaces than the last such sample to test the range errors.

        Scans from nearby poses share the map's errors, so one cannot validate an estimate from another.
        """
        if dist(sample.pose[:2], self._viewpoint) < self._min_view_distance:
            return False
        x, y = sample.likelihood.beams.points[:2]
        self._viewpoint = sample.pose[:2]
        self._min_view_distance = self._parameters.min_view_shift * sqrt((x @ x + y @ y) / max(len(x), 1))
        return True

    def _update_long_delay(self) -> None:
        if self._statistics.mismatch_fraction < _MAX_MISMATCH_FRACTION or self.state[IS_VALIDATED, TIME]:
            self.long_delay = None
            return
        times, headings = np.array(self._headings).T
        odometry = get_samples(self.buffer)
        if (delay := estimate_delay(times, headings, odometry[:, 0], odometry[:, 3])) is not None:
            self.long_delay = delay if abs(delay) > MAX_TIME_ERROR else None


def get_calibration_key(settings: Settings) -> tuple[object, ...]:
    """Return the settings whose change invalidates a calibration."""
    return (
        settings.calibrate,
        settings.deskew,
        settings.motion_source,
        settings.scan_time_offset,
        settings.sweep_duration,
    )


def _get_mid_time(sample: Sample) -> float:
    header = sample.packed_scan[2]
    return header.item(STAMP) + 0.5 * header.item(DURATION)


def _select_errors(observation: Observation, settings: Settings) -> set[int]:
    """Return the errors to estimate. Commands and scan matching are no reference for a stamp or a mount."""
    if not settings.calibrate:
        return set()
    errors = set(range(ERROR_COUNT if settings.motion_source in ("tf", "odom") else INTRINSIC_COUNT))
    is_cloud = observation.scan.overhead is not None  # already deskewed by its points' own times
    return errors - {SWEEP} if is_cloud or not settings.deskew else errors


@kernel
def _update_errors(
    fits: tuple[Floats, Floats],
    odometry_tables: tuple[Floats, Floats],
    tracker_covariance: Symmetric,
    travel: Vector,
    is_new_view: bool,
    header: Floats,
    state: Floats,
    histograms: Floats,
    packed_parameters: Sequence[CalibrationParameters],
    packed_statistics: Sequence[StepStatistics],
) -> bool:
    """Update every error with the later sample and the step to it. Return whether all are then settled."""
    parameters = packed_parameters[0]
    fit = fits[1]
    # The fit alone mistakes the roughness of a mapped wall for information along it.
    fit[FIT_COVARIANCE, 0] += tracker_covariance[0]
    fit[FIT_COVARIANCE, 1] += tracker_covariance[1]
    fit[FIT_COVARIANCE + 1, 1] += tracker_covariance[3]
    residuals = np.zeros((ERROR_COUNT, BIN_COUNT))
    for error in range(INTRINSIC_COUNT if is_new_view else SWEEP + 1):
        sigma = sqrt(fit[FIT_VARIANCES, error])
        fill_linear_residuals(state, error, fit[FIT_ERRORS, error] / sigma, 1 / sigma, residuals[error])
    if state[IS_ESTIMATED, TIME] and travel[2] > 0:
        measure_step(fits, odometry_tables, travel, header, state, parameters, packed_statistics[0], residuals)
    for error in range(ERROR_COUNT):
        if state[IS_ESTIMATED, error] and abs(residuals[error, 0] - residuals[error, ZERO_BIN]) > 1e-3:
            update_error(state, histograms, error, residuals[error], parameters)
    # The scale is measured given the offset's estimate, so it is valid only together with that.
    if state[APPLIED, SCALE]:
        state[APPLIED, OFFSET] = state[MEAN, OFFSET]
    else:
        select_correction(state, OFFSET)
    return is_settled(state, parameters) and packed_statistics[0].mismatch_fraction < _MAX_MISMATCH_FRACTION
