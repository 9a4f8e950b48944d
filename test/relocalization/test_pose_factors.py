"""Absolute pose measurements as likelihood factors."""

from types import SimpleNamespace

import numpy as np
import pytest

from probloc_ros.geometry.pose import Pose
from probloc_ros.models.measurement import UNOBSERVED_VARIANCE, PoseMeasurement
from probloc_ros.relocalization.pose_factors import MeasurementQueue, build_prior_factor

OUTLIER_PRIOR = 0.1
COVARIANCE = 0.01 * np.eye(3)
ORIGIN = 0.0, 0.0, 0.0


def build_factor(pose, covariance=COVARIANCE, hypothesis_count=1):
    queue = MeasurementQueue(OUTLIER_PRIOR)
    queue.add_measurement(PoseMeasurement(0.0, pose, covariance, "marker"))
    assert queue.advance(0.0, ORIGIN, False)
    (factor,) = queue.take_factors(ORIGIN, hypothesis_count)
    return factor


def create_moving_queue():
    """Return a queue after scans at 0, 1 and 2 s of a robot that drives at 1 m/s."""
    queue = MeasurementQueue(OUTLIER_PRIOR)
    for stamp in (0.0, 1.0, 2.0):
        queue.advance(stamp, (stamp, 0.0, 0.0), False)
    return queue


@pytest.mark.parametrize("count", [2, 20])
def test_one_measurement_cannot_confirm_alias(count):
    poses = np.outer([3.0, 0.0, 0.0], np.arange(count))
    likelihoods = np.exp(build_factor(Pose(), hypothesis_count=count).compute_log_likelihoods(poses))
    assert likelihoods[0] / likelihoods.sum() == pytest.approx(1 - OUTLIER_PRIOR, abs=0.051)


def test_unobserved_heading_is_ignored_and_observed_heading_wraps():
    poses = np.array([[0.0, 0.0], [0.0, 0.0], [-3.14, 0.0]])
    position_only = build_factor(Pose(0.0, 0.0, 3.14), np.diag([0.01, 0.01, UNOBSERVED_VARIANCE]))
    assert position_only.compute_squared_distances(poses).tolist() == [0, 0]
    near, far = build_factor(Pose(0.0, 0.0, 3.14)).compute_squared_distances(poses)
    assert near < 0.01 < 100 < far


def test_late_measurement_is_compared_at_its_stamp():
    queue = create_moving_queue()
    queue.add_measurement(PoseMeasurement(0.5, Pose(10.0, 5.0, np.pi / 2), COVARIANCE))
    assert queue.advance(3.0, (3.0, 0.0, 0.0), False)
    (factor,) = queue.take_factors((3.0, 0.0, 0.0), 1)
    assert factor.compute_residuals(np.array([[10.0], [7.5], [np.pi / 2]])) == pytest.approx(0, abs=1e-6)
    assert factor.precision[0, 0] < build_factor(Pose()).precision[0, 0]


def test_future_measurement_waits_and_is_used_once():
    queue = create_moving_queue()
    queue.add_measurement(PoseMeasurement(3.5, Pose(), COVARIANCE))
    assert [queue.advance(stamp, ORIGIN, False) for stamp in (3.0, 4.0)] == [False, True]
    assert len(queue.take_factors(ORIGIN, 1)) == 1
    assert not queue.advance(5.0, ORIGIN, False)


@pytest.mark.parametrize(("stamp", "is_discontinuous"), [(-1.0, False), (1.5, True)], ids=["too old", "before kidnap"])
def test_measurement_without_connecting_odometry_is_dropped(stamp, is_discontinuous):
    queue = create_moving_queue()
    queue.add_measurement(PoseMeasurement(stamp, Pose(), COVARIANCE))
    assert not queue.advance(3.0, ORIGIN, is_discontinuous)


def test_gate_rejects_and_counts_outliers():
    queue, confirmed = create_moving_queue(), SimpleNamespace(pose=ORIGIN, covariance=(1e-4, 0, 0, 1e-4, 0, 1e-4))
    factors = [build_factor(Pose(x)) for x in (2.0, 0.1, 2.0, 2.0)]
    ((residual, _),) = queue.check_factors(factors, confirmed)
    assert residual == pytest.approx([0.1, 0, 0])
    assert queue.statistics == {"marker": (4, 3, 2)}


def test_wide_prior_is_density_ratio_with_floor():
    factor = build_prior_factor(Pose(), np.diag([4.0, 4.0, 100.0]), 0.002, 1000.0, 400.0)
    center, one_sigma, far = np.exp(factor.compute_log_likelihoods(np.outer([1.0, 0.0, 0.0], [0, 2, 50])))
    peak = 1000 / (2 * np.pi * 4)
    assert (center, one_sigma, far) == pytest.approx((peak, peak * np.exp(-0.5), 0.002), rel=1e-3)
