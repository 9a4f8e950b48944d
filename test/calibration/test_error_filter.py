import numpy as np
import pytest

from probloc_ros.calibration import error_filter
from probloc_ros.calibration.error_filter import APPLIED, MEAN, RESIDUAL_VARIANCE, YAW
from probloc_ros.calibration.parameters import CalibrationParameters

SIGMA = 0.01


def filter_measurements(values, **overrides):
    """Return the yaw error's column of the state table after each measurement."""
    parameters = CalibrationParameters()
    for name, value in overrides.items():
        setattr(parameters, name, value)
    state, histograms = error_filter.create_error_filter({YAW})
    residuals, columns = np.empty(error_filter.BIN_COUNT), []
    for value in values:
        error_filter.fill_linear_residuals(state, YAW, value / SIGMA, 1 / SIGMA, residuals)
        error_filter.update_error(state, histograms, YAW, residuals, parameters.packed[0])
        columns.append(state[:, YAW].copy())
    return np.array(columns)


def draw_measurements(mean, count, sigma=SIGMA):
    return np.random.default_rng(0).normal(mean, sigma, count)


def test_constant_error_is_applied_only_after_later_measurements_confirm_it():
    states = filter_measurements(draw_measurements(0.08, 30))
    assert states[1, MEAN] == pytest.approx(0.08, abs=0.01)
    assert not states[:3, APPLIED].any()
    assert states[1, RESIDUAL_VARIANCE] > 0.05**2
    assert states[7:, APPLIED] == pytest.approx(0.08, abs=0.006)
    assert states[-1, RESIDUAL_VARIANCE] < 0.003**2


def test_noise_is_never_applied():
    assert not filter_measurements(draw_measurements(0.0, 500))[:, APPLIED].any()


def test_error_that_varies_as_much_as_its_mean_is_rarely_applied():
    states = filter_measurements(draw_measurements(0.04, 500, sigma=0.05))
    assert np.mean(states[:, APPLIED] != 0) < 0.02
    assert np.median(states[:, RESIDUAL_VARIANCE]) < 0.01**2


def test_correction_is_withdrawn_when_the_error_ends():
    states = filter_measurements(np.r_[draw_measurements(0.08, 200), draw_measurements(0.0, 10)])
    assert states[199, APPLIED] > 0.07
    assert not states[204:, APPLIED].any()


def test_single_outlier_does_not_withdraw_a_correction():
    states = filter_measurements(np.r_[draw_measurements(0.08, 20), 1.5, draw_measurements(0.08, 5)])
    assert states[19:, APPLIED] == pytest.approx(0.08, abs=0.006)


def test_error_beyond_the_histogram_is_not_applied():
    assert not filter_measurements(draw_measurements(0.18, 50))[:, APPLIED].any()


def test_parameters_take_effect_at_run_time():
    assert not filter_measurements(draw_measurements(0.08, 30), apply_evidence=np.inf)[:, APPLIED].any()
