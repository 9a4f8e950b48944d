"""Finds a delay between the scans and the odometry that is too long for the calibration to correct."""

import numpy as np

from probloc_ros.arrays import Floats
from probloc_ros.geometry.pose import wrap

_MAX_DELAY = 5.0  # s
_COARSE_DELAYS = np.linspace(-_MAX_DELAY, _MAX_DELAY, 101)
_FINE_DELAYS = np.linspace(-0.1, 0.1, 21)
_MAX_RESIDUAL = 0.2  # rad; the cap keeps a few slips or kidnaps from deciding
_MAX_RESIDUAL_RATIO = 0.5  # of the residual with the delay to that without
_MIN_STEP_COUNT = 20


def estimate_delay(times: Floats, headings: Floats, odometry_times: Floats, odometry_headings: Floats) -> float | None:
    """Return the seconds by which the odometry lags the scans, or None if no delay explains most of their mismatch.

    `headings` are the localized ones at `times`. `odometry_headings` must be unwrapped, and both times ascending.
    """
    is_covered = (times > odometry_times[0] + _MAX_DELAY) & (times < odometry_times[-1] - _MAX_DELAY)
    if is_covered.sum() <= _MIN_STEP_COUNT:
        return None
    times, turns = times[is_covered], np.diff(headings[is_covered])

    def compute_residuals(delays: Floats) -> Floats:
        reported = np.diff(np.interp(times + delays[:, None], odometry_times, odometry_headings))
        residuals: Floats = np.minimum(np.abs(wrap(reported - turns)), _MAX_RESIDUAL).mean(axis=1)
        return residuals

    coarse = compute_residuals(_COARSE_DELAYS)
    delays = _COARSE_DELAYS[coarse.argmin()] + _FINE_DELAYS
    fine = compute_residuals(delays)
    delay = float(delays[fine.argmin()])
    # Odometry that does not turn at all fits better than odometry that turns at the wrong time, but explains nothing.
    null_residual = min(coarse[len(coarse) // 2], np.minimum(np.abs(wrap(turns)), _MAX_RESIDUAL).mean())
    return delay if abs(delay) < _MAX_DELAY and fine.min() < _MAX_RESIDUAL_RATIO * null_residual else None
