"""Absolute measurements, given to the library."""

from functools import cache

import numpy as np

from localizer.runs import simulate
from probloc_ros.geometry.pose import Pose
from probloc_ros.io.pose_measurements import describe_disagreements
from probloc_ros.localizer.localizer import Localizer
from probloc_ros.maps.prepared import PreparedMap
from probloc_ros.models.measurement import PoseMeasurement

TAG_COVARIANCE = np.diag([0.05, 0.05, 0.03]) ** 2
AISLE = {"scenario": "restocked", "start": (16.0, 9.2, 0.0), "stops": (30.0, 9.2), "duration": 8.0}


@cache
def simulate_steps(**settings):
    simulation = simulate(**settings)
    return PreparedMap(simulation.map), list(simulation.steps())


def localize(prepared, steps, get_measurements=lambda index: (), start=None):
    """Return the localizer, the position error at each scan, and the mask of the scans that are `tracking`."""
    localizer = Localizer(prepared)
    if start:
        localizer.set_pose(start)
    errors, is_tracking = [], []
    for index, step in enumerate(steps):
        for measurement in get_measurements(index):
            localizer.add_measurement(measurement)
        estimate = localizer.observe(step.observation)
        errors.append(np.hypot(*step.truth.between(estimate.pose)[:2]) if estimate.pose else np.inf)
        is_tracking.append(estimate.state == "tracking")
    return localizer, np.array(errors), np.array(is_tracking)


def measure_pose(step, shift=0.0):
    pose = Pose(step.truth.x + shift, step.truth.y, step.truth.yaw)
    return PoseMeasurement(step.observation.scan.stamp, pose, TAG_COVARIANCE, "tags")


def test_tag_confirms_a_cold_start_among_restocked_racks_within_a_few_metres():
    prepared, steps = simulate_steps(**AISLE, tags=(20.0, 9.2))
    assert not localize(prepared, steps[:45])[2].any()
    _, errors, is_tracking = localize(prepared, steps, lambda index: steps[index].measurements)
    assert is_tracking[45:].all()  # after 4 m
    assert errors[is_tracking].max() < 0.3


def test_late_and_reordered_measurements_apply_at_their_stamps():
    prepared, steps = simulate_steps(**AISLE, tags=(20.0, 9.2))
    arrivals = {index: 70 - index for index in range(40, 60, 2)}  # newest first, and 1 to 4.6 m late
    localizer, errors, is_tracking = localize(
        prepared, steps, lambda index: [measure_pose(steps[arrivals[index]])] if index in arrivals else []
    )
    assert is_tracking[60:].all()
    assert errors[is_tracking].max() < 0.3
    assert not any(each.rejected_count for each in localizer.get_measurement_statistics().values())


def test_one_false_detection_neither_moves_a_pose_nor_confirms_an_alias():
    prepared, steps = simulate_steps(scenario="twin_rooms", start=(4.5, 5.5, 2.0), wait=0.5, duration=3.0)

    def get_measurements(index):
        return [measure_pose(steps[index], shift=8.0)] if index == 10 else []  # in the other room

    localizer, errors, is_tracking = localize(prepared, steps, get_measurements, steps[0].truth)
    assert localizer.get_measurement_statistics()["tags"].rejected_count == 1
    assert is_tracking.all()
    assert errors.max() < 0.05
    _, errors, is_tracking = localize(prepared, steps, get_measurements)
    assert 7.5 < errors[-1] < 8.5
    assert not is_tracking.any()


def test_false_detection_that_repeats_at_rest_counts_once():
    prepared, steps = simulate_steps(scenario="twin_rooms", start=(4.5, 5.5, 2.0), wait=9.0, duration=3.0)

    def get_measurements(index):
        return [measure_pose(steps[index], shift=8.0 + 0.02 * (index % 3))]  # in the other room

    localizer, errors, _ = localize(prepared, steps, get_measurements, steps[0].truth)
    assert localizer.get_measurement_statistics()["tags"].rejected_count > 20
    assert errors.max() < 0.05
    assert not localize(prepared, steps, get_measurements)[2].any()


def test_coarse_source_with_outliers_does_not_worsen_a_precise_pose():
    prepared, steps = simulate_steps(duration=8.0, radio_sigma=0.3, measurement_outliers=0.15)
    baseline = localize(prepared, steps, start=steps[0].truth)[1]
    localizer, errors, is_tracking = localize(prepared, steps, lambda index: steps[index].measurements, steps[0].truth)
    statistics = localizer.get_measurement_statistics()
    assert statistics["radio"].checked_count > 10
    assert not describe_disagreements(statistics)
    assert is_tracking.all()
    assert np.sqrt(np.mean(errors**2)) < np.sqrt(np.mean(baseline**2)) + 0.001
