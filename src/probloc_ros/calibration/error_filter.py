"""A histogram filter for each calibration error, and the sequential test that decides whether it is corrected.

Each measurement is first used to test the estimate from the earlier ones, and only then to update it. The test compares

    fault:     the error is constant and equals the estimate c
    no fault:  the error is zero, or it varies from sample to sample by as much as c

The second half of the alternative covers sideslip, a changed map and faulty odometry without a model of each.
"""

from collections.abc import Collection
from math import exp, log, sqrt

import numpy as np

from probloc_ros.arrays import Floats
from probloc_ros.calibration.parameters import CalibrationParameters
from probloc_ros.jit import kernel

# Each error is the true value minus the reported one. The first three distort a scan. The last two are the odometry's
# scale errors, which are estimated so that they are not attributed to the lidar.
SWEEP, OFFSET, SCALE, TIME, YAW, X, Y, DISTANCE, TURN = range(9)
INTRINSIC_COUNT = 3
ERROR_COUNT = 9

ZERO_BIN = 128
BIN_COUNT = 2 * ZERO_BIN + 1

# Rows of the state table, which has one column per error. The histograms' rows follow: posterior, then prior.
BIN_WIDTH, PRIOR_SIGMA, MIN_MAGNITUDE, IS_ESTIMATED, IS_CORRECTABLE = range(5)
MEAN, VARIANCE, EVIDENCE, IS_VALIDATED, APPLIED, RESIDUAL_VARIANCE = range(5, 11)
_POSTERIOR, _PRIOR = range(2)

# For each error: the largest magnitude, the standard deviation of a fault, the prior probability of no fault, and
# the smallest magnitude that is corrected. Imperfect maps and odometry produce smaller apparent errors.
_PRIORS = {
    SWEEP: (0.512, 0.15, 0.5, 0.02),  # s. A reversed sweep of 0.1 s has an error of -0.2 s.
    OFFSET: (0.048, 0.012, 0.5, 0.003),  # m added to each range. Mapped walls are often slightly too thick.
    SCALE: (0.096, 0.01, 0.7, 0.002),  # fraction of each range, as on a scanned or printed floor plan
    TIME: (0.384, 0.1, 0.5, 0.01),  # s at mid-sweep. Drivers are off by up to a scan period.
    YAW: (0.16, 0.04, 0.5, 0.005),  # rad
    X: (0.25, 0.05, 0.8, 0.01),  # m
    Y: (0.25, 0.05, 0.8, 0.01),  # m
    DISTANCE: (0.3, 0.04, 0.0, 0.0),  # fraction
    TURN: (0.5, 0.06, 0.0, 0.0),  # fraction
}
MAX_TIME_ERROR = _PRIORS[TIME][0]
_MAX_BIN = 0.9 * ZERO_BIN  # An estimate at the histogram's edge is of something larger, with another cause.
_OUTLIER_DENSITY = 1e-4  # relative to the peak of a measurement's density; a slip supports no hypothesis


def create_error_filter(estimated: Collection[int]) -> tuple[Floats, Floats]:
    """Return the state table and the histograms before any measurement. Errors not in `estimated` stay zero."""
    state = np.zeros((RESIDUAL_VARIANCE + 1, ERROR_COUNT))
    histograms = np.zeros((2, ERROR_COUNT, BIN_COUNT))
    for error, (limit, sigma, null_prior, min_magnitude) in _PRIORS.items():
        state[:MEAN, error] = limit / ZERO_BIN, sigma, min_magnitude, error in estimated, True
        prior = histograms[_PRIOR, error]
        prior[:] = (1 + np.linspace(-limit, limit, BIN_COUNT) ** 2 / (3 * sigma**2)) ** -3  # Student-t
        prior *= (1 - null_prior) / prior.sum()
        prior[ZERO_BIN] += null_prior
        reset_error(state, histograms, error)
    return state, histograms


def reset_error(state: Floats, histograms: Floats, error: int) -> None:
    """Reset one error to its prior."""
    prior = histograms[_POSTERIOR, error] = histograms[_PRIOR, error]
    values = state[BIN_WIDTH, error] * (np.arange(BIN_COUNT) - ZERO_BIN)
    state[MEAN:, error] = 0.0
    state[VARIANCE, error] = state[IS_ESTIMATED, error] * (prior @ values**2)
    state[RESIDUAL_VARIANCE, error] = state[IS_CORRECTABLE, error] * state[VARIANCE, error]


@kernel
def fill_linear_residuals(state: Floats, error: int, value: float, slope: float, out: Floats) -> None:
    """Fill `out` with each bin's residual for a measurement `value` that equals `slope` times the error."""
    step = slope * state[BIN_WIDTH, error]
    for i in range(BIN_COUNT):
        out[i] = value - step * (i - ZERO_BIN)


@kernel
def update_error(
    state: Floats, histograms: Floats, error: int, residuals: Floats, parameters: CalibrationParameters
) -> None:
    """Test and then update one error's estimate with a measurement.

    `residuals` holds the measurement's residual, in standard deviations, if the error had the value of each bin.
    """
    width = state[BIN_WIDTH, error]
    previous = state[MEAN, error]
    estimate_bin = int(previous / width + ZERO_BIN + 0.5)
    evidence = state[EVIDENCE, error] + _compute_evidence(residuals[ZERO_BIN], residuals[estimate_bin], parameters)

    posterior, prior = histograms[_POSTERIOR, error], histograms[_PRIOR, error]
    total = first_moment = second_moment = 0.0
    for i in range(BIN_COUNT):
        predicted = posterior[i] + parameters.change_probability * prior[i]
        posterior[i] = predicted * _compute_density(residuals[i], 1.0)
        total += posterior[i]
        first_moment += posterior[i] * (i - ZERO_BIN)
        second_moment += posterior[i] * (i - ZERO_BIN) ** 2
    for i in range(BIN_COUNT):
        posterior[i] /= total
    mean = width * first_moment / total
    state[MEAN, error] = mean
    state[VARIANCE, error] = max(width**2 * second_moment / total - mean**2, width**2 / 12)

    if evidence > 0:  # It supports the previous estimate, and carries over only as far as the new one resembles that.
        evidence *= max(1 - ((mean - previous) / (abs(mean) + width)) ** 2, 0.0)
    evidence = min(max(evidence, -parameters.max_evidence), parameters.max_evidence)
    threshold = parameters.withdraw_evidence if state[IS_VALIDATED, error] else parameters.apply_evidence
    is_plausible = state[MIN_MAGNITUDE, error] < abs(mean) < _MAX_BIN * width
    state[EVIDENCE, error] = evidence
    state[IS_VALIDATED, error] = evidence > threshold and is_plausible
    select_correction(state, error)


@kernel
def select_correction(state: Floats, error: int) -> None:
    """Set the applied correction of one error, and the mean square of what it leaves uncorrected."""
    state[APPLIED, error] = state[IS_CORRECTABLE, error] * state[MEAN, error] if state[IS_VALIDATED, error] else 0.0
    state[RESIDUAL_VARIANCE, error] = state[IS_CORRECTABLE, error] * _compute_residual_variance(state, error)


@kernel
def is_settled(state: Floats, parameters: CalibrationParameters) -> bool:
    """Return whether no error of the lidar has a remainder worth correcting, and no correction is in doubt."""
    for error in range(DISTANCE):
        is_in_doubt = state[IS_VALIDATED, error] and state[EVIDENCE, error] < parameters.apply_evidence
        if is_in_doubt or _compute_residual_variance(state, error) > state[MIN_MAGNITUDE, error] ** 2:
            return False
    return True


@kernel
def _compute_residual_variance(state: Floats, error: int) -> float:
    variance: float = state[VARIANCE, error]
    if not state[IS_VALIDATED, error]:
        variance = (state[MEAN, error] ** 2 + variance) * min(exp(0.5 * state[EVIDENCE, error]), 1.0)
    return variance


@kernel
def _compute_evidence(uncorrected: float, corrected: float, parameters: CalibrationParameters) -> float:
    """Return the log likelihood ratio of a fault, from a measurement's residuals without and with the correction."""
    effect = uncorrected - corrected
    fault = _compute_density(corrected, 1 + (parameters.relative_tolerance * effect) ** 2)
    no_fault = 0.5 * (_compute_density(uncorrected, 1.0) + _compute_density(uncorrected, 1 + effect**2))
    return log(fault / no_fault)


@kernel
def _compute_density(residual: float, variance: float) -> float:
    """Return an unnormalized Student-t density with five degrees of freedom, plus a uniform outlier term."""
    weight = 1 / (1 + residual * residual / (5 * variance))
    return (weight * weight * weight + _OUTLIER_DENSITY) / sqrt(variance)
