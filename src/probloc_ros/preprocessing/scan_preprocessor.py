"""Converts observations to the filter's inputs: odometry without jumps, and the calibrated beams of all lidars."""

from collections.abc import Iterable, Iterator, Sequence
from math import inf, nan

import numpy as np

from probloc_ros.arrays import Bools, Floats
from probloc_ros.calibration.calibrator import Calibrator, Sample, get_calibration_key
from probloc_ros.calibration.correction import correct_scan
from probloc_ros.calibration.error_filter import APPLIED, SWEEP
from probloc_ros.calibration.parameters import CalibrationParameters
from probloc_ros.calibration.report import LidarCalibration, build_report
from probloc_ros.errors import InputError
from probloc_ros.geometry.pose import Pose
from probloc_ros.geometry.se2 import between
from probloc_ros.geometry.symmetric import Symmetric, Vector
from probloc_ros.jit import kernel
from probloc_ros.models.beams import STAMP, Beams, pack_observation
from probloc_ros.models.scan import Observation
from probloc_ros.odometry.jump_filter import LAST_STAMP, METRES, RADIANS, create_jump_filter
from probloc_ros.preprocessing.scan_buffer import ScanBuffer, write_beams
from probloc_ros.records import set_values
from probloc_ros.registration.likelihood_field import FieldLikelihood
from probloc_ros.settings import Settings

_MAX_BEAM_AGE = 0.25  # s for which one lidar's beams are merged with those of the others


class ScanPreprocessor:
    """The attributes describe the latest scan."""

    def __init__(self, parameters: CalibrationParameters | None = None) -> None:
        self.observation: Observation | None = None
        self.buffer = ScanBuffer()
        self.is_calibration_due = False  # whether `update_calibration` would use the pose
        self._parameters = parameters or CalibrationParameters()
        self._max_heading_sigma = self._parameters.max_heading_sigma
        self._jump_filter = create_jump_filter()
        self._recent_beams: dict[str, tuple[float, Vector, Beams]] = {}
        self._frame: str | None = None  # of the scan in `buffer`, if the odometry connects it to the next
        self._calibrators: dict[str, Calibrator] = {}
        self._settings = Settings()
        self._configure(self._settings)

    @property
    def odometry(self) -> Vector:
        """The odometry without jumps."""
        return tuple(self.buffer.odometry.tolist())

    def reset_odometry(self) -> None:
        """Treat the next odometry as unrelated to the last."""
        self._jump_filter[LAST_STAMP] = nan
        self._recent_beams.clear()
        self._frame = None
        for calibrator in self._calibrators.values():
            calibrator.reset_odometry()

    def reset_map(self) -> None:
        """Discard the calibration that refers to the current map."""
        for calibrator in self._calibrators.values():
            calibrator.reset_map()

    def preprocess_scan(self, observation: Observation, settings: Settings) -> None:
        """Fill `buffer` with the observation's corrected beams, merged with the recent beams of any other lidar."""
        if settings is not self._settings:
            self._configure(settings)
        scan, buffer = observation.scan, self.buffer
        stamp, frame = scan.stamp, scan.frame
        calibrator = self._calibrators.get(frame) or Calibrator(observation, settings, self._parameters)
        if (max_time_offset := self._max_time_offset or observation.max_time_offset) != calibrator.max_time_offset:
            calibrator.set_max_time_offset(max_time_offset)
        if frame != self._frame and self._frame is not None and not self._recent_beams:  # A second lidar appears.
            self._recent_beams[self._frame] = buffer.stamp, self.odometry, buffer.get_beams()
        packed_scan = ranges, overhead, header = pack_observation(observation, *self._limits)
        try:
            travel, distortion_sigma = _fill_buffer(
                buffer.packed, buffer.storage, ranges, overhead, header, float(scan.shared_error), settings.beams,
                self._jump_filter, calibrator.buffer, calibrator.state,
            )  # fmt: skip
        except FloatingPointError:
            raise InputError(f"The scan at {stamp} has a non-finite odometry pose, mount or angle.") from None
        self.observation, self._frame = observation, frame
        self._calibrators[frame] = calibrator
        calibrator.packed_scan = packed_scan
        if distortion_sigma > self._max_heading_sigma:
            self._correct_own_sweep(calibrator, travel, float(scan.shared_error))
        if stamp >= calibrator.next_stamp:
            calibrator.process_samples(stamp)
        self.is_calibration_due = travel >= calibrator.next_travel
        if self._recent_beams:
            self._merge_lidars(frame, stamp)

    def update_calibration(self, scan: FieldLikelihood, pose: Pose, covariance: Symmetric = (0.0,) * 6) -> None:
        """Offer the pose at the latest scan. It must fit the map and be accurate to about 0.1 m."""
        if self.is_calibration_due and self.observation:
            self.is_calibration_due = False
            calibrator = self._calibrators[self.observation.scan.frame]
            travel = self._jump_filter.item(METRES), self._jump_filter.item(RADIANS)
            calibrator.add_sample(Sample(calibrator.packed_scan, self.odometry, *travel, scan, pose[:], covariance))

    def compute_range_sigma(self) -> float:
        """Return the largest of the lidars' `Calibrator.compute_range_sigma`."""
        return max((calibrator.compute_range_sigma() for calibrator in self._calibrators.values()), default=0.0)

    def get_calibrations(self) -> dict[str, LidarCalibration]:
        """Return each lidar's calibration by its frame."""
        return {frame: build_report(calibrator, self._settings) for frame, calibrator in self._calibrators.items()}

    def get_corrected_observation(self) -> Observation | None:
        """Return the latest observation with the corrections applied."""
        observation = self.observation
        if observation is None or (calibrator := self._calibrators.get(observation.scan.frame)) is None:
            return observation
        return calibrator.correct_observation(observation, self.odometry)

    def correct_observations(self, observations: Iterable[Observation]) -> Iterator[Observation]:
        """Yield a recording's observations, in their order, with the current corrections applied."""
        replay = ScanPreprocessor(self._parameters)
        replay._configure(self._settings)
        replay._calibrators = {frame: calibrator.copy_estimates() for frame, calibrator in self._calibrators.items()}
        for observation in observations:
            replay.preprocess_scan(observation, self._settings)
            yield replay._calibrators[observation.scan.frame].correct_observation(observation, replay.odometry)

    def _configure(self, settings: Settings) -> None:
        if get_calibration_key(settings) != get_calibration_key(self._settings):
            self._calibrators.clear()
            self.is_calibration_due = False
        self._settings = settings
        self.buffer.reserve_beams(settings.beams)
        max_range = settings.laser_max_range if settings.laser_max_range > 0 else inf
        self._limits = settings.laser_min_range, max_range, settings.deskew
        self._max_time_offset = {"odometry": inf, "scans": -inf}.get(settings.trusted_stamps)

    def _correct_own_sweep(self, calibrator: Calibrator, travel: float, shared_error: float) -> None:
        """Deskew the scan by the sweep that it shows itself, while the lidar's sweep is unknown."""
        if (error := calibrator.fit_sweep_error(travel)) is not None:
            buffer, state = self.buffer, calibrator.state.copy()
            state[APPLIED, SWEEP] = error
            arguments = shared_error, self._settings.beams, self._jump_filter, calibrator.buffer, state
            ranges, overhead, header = calibrator.packed_scan
            _fill_buffer(buffer.packed, buffer.storage, ranges, overhead, header, *arguments)

    def _merge_lidars(self, latest_frame: str, now: float) -> None:
        self._recent_beams[latest_frame] = now, self.odometry, self.buffer.get_beams()
        self._recent_beams = {
            frame: entry for frame, entry in self._recent_beams.items() if abs(now - entry[0]) < _MAX_BEAM_AGE
        }
        parts = [
            beams if frame == latest_frame else beams.transform_to_frame(Pose._make(between(odometry, self.odometry)))
            for frame, (_, odometry, beams) in self._recent_beams.items()
        ]
        self.buffer.set_beams(Beams(np.hstack([part.points for part in parts]), sum(part.surface for part in parts)))


@kernel
def _fill_buffer(
    packed: Sequence[ScanBuffer], storage: Floats, ranges: Floats, overhead: Bools, header: Floats, shared_error: float,
    beam_count: int, jump_filter: Floats, odometry_buffer: Floats, state: Floats,
) -> tuple[float, float]:  # fmt: skip
    """Store the results of `correct_scan`, and return its last two. All beams share an error of `shared_error` m."""
    points, surface, (xx, xy, xa, yy, ya, aa), odometry, travel, distortion_sigma = correct_scan(
        ranges, overhead, header, beam_count, jump_filter, odometry_buffer, state
    )
    write_beams(packed, storage, points, surface)
    packed[0].stamp = header[STAMP]
    set_values(packed[0].odometry, odometry)
    set_values(packed[0].covariance, (xx + shared_error**2, xy, xa, yy + shared_error**2, ya, aa))
    return travel, distortion_sigma


def warm_up_calibration(observation: Observation, scan: FieldLikelihood) -> None:
    """Compile or load the calibration's kernels, which otherwise first run once the robot moves."""
    preprocessor = ScanPreprocessor()
    settings = Settings(trusted_stamps="scans")
    for step in range(2):
        preprocessor.preprocess_scan(observation._replace(scan=observation.scan._replace(stamp=0.9 * step)), settings)
        preprocessor.update_calibration(scan, Pose())
    preprocessor.get_corrected_observation()
