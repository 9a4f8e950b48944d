"""The calibration stage's public result, and the advice that follows from it."""

from math import degrees, hypot
from typing import NamedTuple

from probloc_ros.calibration.calibrator import Calibrator
from probloc_ros.calibration.error_filter import (
    APPLIED,
    IS_VALIDATED,
    MAX_TIME_ERROR,
    MEAN,
    OFFSET,
    SCALE,
    SWEEP,
    TIME,
    YAW,
    X,
    Y,
)
from probloc_ros.models.beams import DURATION
from probloc_ros.settings import Settings

_MIN_TIME_FAULT = 0.02  # s
_MIN_FAULTS = {  # Smaller errors move a pose by less than a few centimetres.
    "stamp": {TIME: _MIN_TIME_FAULT},
    "sweep": {SWEEP: _MIN_TIME_FAULT},
    "yaw": {YAW: 0.01},  # rad
    "position": {X: 0.03, Y: 0.03},  # m
    "scale": {SCALE: 0.005},
}


class LidarCalibration(NamedTuple):
    """The validated errors of one lidar, in seconds, metres and radians. An error that is not validated is zero."""

    first_ray: float  # time of ray 0 after the stamp
    sweep: float  # time from ray 0 to the last ray; negative if the rays are listed in reverse time order
    stamp_error: float  # how much earlier the middle ray is measured than the message states
    sweep_error: float  # `sweep` minus the duration that the message states
    yaw_error: float  # true mount yaw minus that in TF
    x_error: float  # true mount position minus that in TF, forward; not corrected
    y_error: float  # the same, to the left; not corrected
    range_offset: float  # added to each range, for walls that were mapped too thick or too thin
    range_scale: float  # map length per measured length
    lessons: int  # number of calibration samples
    faults: tuple[str, ...]  # those of stamp, sweep, yaw, position, scale and delay that are worth fixing
    settings: dict[str, float | bool]  # values that fix the stamp and the sweep permanently
    odometry_delay: float = 0.0  # by which the odometry lags the scans, if that is not being corrected
    trusted_stamps: str = "odometry"  # or "scans"

    def advice(self, include_settings: bool = True) -> list[str]:
        """Return a description of each fault, with its fix. `include_settings` adds the suggested settings."""
        sentences = []
        if self.settings:
            values = " and ".join(f"{name}: {str(value).lower()}" for name, value in self.settings.items())
            fix = f" To fix it permanently, set {values}." * include_settings
            sentences.append(f"{self._describe_timing()} This is being corrected.{fix}")
        if "delay" in self.faults:
            reason = "the scans' stamps are trusted" if abs(self.odometry_delay) < MAX_TIME_ERROR else "it is too long"
            sentences.append(
                f"The odometry shows each turn {abs(self.odometry_delay):.2f} s "
                f"{'later' if self.odometry_delay > 0 else 'earlier'} than the scans do. This delay is not corrected, "
                f"because {reason}. Synchronize the computers' clocks, and stamp each message with the time of its "
                "measurement."
            )
        if "yaw" in self.faults:
            sentences.append(
                f"The lidar is turned {abs(degrees(self.yaw_error)):.1f} degrees to the "
                f"{'left' if self.yaw_error > 0 else 'right'} of its pose in TF. This is being corrected. "
                f"To fix it permanently, add {self.yaw_error:.3f} rad to the yaw of its mount."
            )
        if "position" in self.faults:
            sentences.append(
                f"In turns the lidar appears to be {100 * hypot(self.x_error, self.y_error):.0f} cm from its position "
                f"in TF (x {self.x_error:+.2f} m, y {self.y_error:+.2f} m). This is not corrected. "
                "Measure the mount from the point that the robot rotates about."
            )
        if "scale" in self.faults:
            sentences.append(
                f"Lengths on the map are {self.range_scale:.3f} times those that the lidar measures. "
                "This is being corrected. Check the map's resolution."
            )
        return sentences

    def _describe_timing(self) -> str:
        """Describe the fault by the same quantities as the suggested settings."""
        if "deskew" in self.settings:
            sentences = ["The lidar measures all rays at once, although its messages have a time_increment."]
        elif "sweep" in self.faults:
            order = "last ray to its first" if self.sweep < 0 else "first ray to its last"
            sentences = [f"The lidar sweeps from its {order} in {abs(self.sweep):.3f} s, unlike its time_increment."]
        else:
            sentences = []
        if "scan_time_offset" in self.settings:
            shift = _get_stamp_shift(self)
            subject = "Ray 0 is" if "sweep_duration" in self.settings else "The scans are"
            sentences.append(
                f"{subject} measured {abs(shift):.3f} s {'after' if shift > 0 else 'before'} the stamp, "
                "on the odometry's clock."
            )
            if abs(configured := self.settings["scan_time_offset"] - shift) > 0.001:
                sentences.append(f"That stamp includes the current scan_time_offset of {configured:.3f} s.")
        return " ".join(sentences)


def build_report(calibrator: Calibrator, settings: Settings) -> LidarCalibration:
    """Return the calibrator's current result."""
    state = calibrator.state
    errors = state[APPLIED].tolist()
    faults = [
        fault for fault, limits in _MIN_FAULTS.items() if any(abs(errors[error]) > limits[error] for error in limits)
    ]
    delay = calibrator.long_delay or state.item(IS_VALIDATED, TIME) * state.item(MEAN, TIME) - errors[TIME]
    faults += ["delay"] * (abs(delay) > _MIN_TIME_FAULT)
    sweep = calibrator.packed_scan[2].item(DURATION) + errors[SWEEP]
    timing = errors[TIME] - errors[SWEEP] / 2, sweep, -errors[TIME], errors[SWEEP]
    geometry = errors[YAW], errors[X], errors[Y], errors[OFFSET], 1 + errors[SCALE]
    clock = "scans" if calibrator.trusts_scans else "odometry"
    report = LidarCalibration(*timing, *geometry, calibrator.sample_count, tuple(faults), {}, delay, clock)
    if "sweep" in faults:
        report.settings.update(
            {"sweep_duration": round(sweep, 3)} if abs(sweep) > _MIN_TIME_FAULT else {"deskew": False}
        )
    if {"stamp", "sweep"} & set(faults) and abs(shift := _get_stamp_shift(report)) > _MIN_TIME_FAULT / 2:
        report.settings["scan_time_offset"] = round(settings.scan_time_offset + shift, 3)
    return report


def _get_stamp_shift(report: LidarCalibration) -> float:
    """Return the seconds to add to the stamps so that the middle ray's time is right under the suggested settings."""
    if "deskew" in report.settings:
        return report.first_ray + report.sweep / 2
    return report.first_ray if "sweep_duration" in report.settings else -report.stamp_error
