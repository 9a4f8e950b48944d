"""The topic /pose_measurement in a bag."""

from math import inf, nan

import numpy as np
import pytest

from probloc_ros import replay_bag
from probloc_ros.errors import InputError
from probloc_ros.geometry.pose import Pose
from probloc_ros.io.bag_reader import get_type_store
from probloc_ros.io.message_builder import MessageBuilder
from probloc_ros.io.pose_measurements import parse_pose_measurement
from probloc_ros.localizer.localizer import Localizer
from probloc_ros.settings.simulator import SimulatorSettings
from probloc_ros.simulation.recording import record
from probloc_ros.simulation.run import Simulation
from recordings import record_bag, simulate_drive

RADIO_COVARIANCE = np.diag([0.04, 0.04, 1e6])


def build_message(stamp=5.0, frame="map", x=1.0, variances=(0.04, 0.04, 0.01), quaternion_w=1.0):
    builder = MessageBuilder(lambda name: get_type_store(False).types[name.replace("/", "/msg/")])
    message = builder.build_pose_with_covariance(stamp, frame, Pose(x, 2.0, 0.0), np.diag(variances))
    message.pose.pose.orientation.w = quaternion_w
    return message


@pytest.mark.parametrize(("variance", "quaternion_w"), [(1e6, 0.0), (inf, nan)])
def test_unobserved_components_may_hold_any_value(variance, quaternion_w):
    message = build_message(x=nan, variances=(variance, 0.04, variance), quaternion_w=quaternion_w)
    message.pose.pose.position.z = message.pose.covariance[1] = nan
    measurement = parse_pose_measurement(message, "map", "/fix")
    assert (measurement.stamp, measurement.pose, measurement.source) == (5.0, (0.0, 2.0, 0.0), "/fix (y)")
    np.testing.assert_array_equal(measurement.covariance, np.diag([1e6, 0.04, 1e6]))


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"frame": "odom"}, 'in the frame "odom"'),
        ({"stamp": 0.0}, "stamp is 0"),
        ({"x": nan}, "NaN"),
        ({"variances": (nan, 1.0, 1.0)}, "NaN"),
        ({"variances": (1.0, 1.0, -1.0)}, "negative variance"),
        ({"variances": (1e6, 1e6, 1e6)}, "observes nothing"),
        ({"quaternion_w": 0.0}, "quaternion"),
    ],
)
def test_invalid_measurement_is_refused_with_its_cause(fields, expected):
    with pytest.raises(InputError, match=expected):
        parse_pose_measurement(build_message(**fields), "map", "/fix")


def test_simulated_tag_resolves_twin_rooms_in_both_passes(tmp_path, monkeypatch):
    settings = {"start": (12.5, 5.5, 2.0), "wait": 0.0, "duration": 4.0, "measurement_outliers": 0.0}
    record(Simulation(SimulatorSettings("twin_rooms", tags=(12.5, 5.5), **settings)), tmp_path)
    truth = np.loadtxt(tmp_path / "truth.tum")[:, 1:3].T
    localizers, initialize = [], Localizer.__init__
    monkeypatch.setattr(Localizer, "__init__", lambda self, *args: initialize(self, *args) or localizers.append(self))
    outcome = replay_bag(tmp_path / "bag", smooth=True)
    assert set(outcome.results.states[15:]) == {"tracking"}
    assert np.hypot(*(outcome.smoothed.poses[:2] - truth)).max() < 0.1
    (backward_statistics,) = localizers[-1].get_measurement_statistics().values()
    assert backward_statistics.checked_count >= 6
    assert backward_statistics.rejected_count == 0


def test_findings_name_a_disagreeing_source_and_skipped_messages(tmp_path):
    drive = simulate_drive(2.0)

    def write_measurements(bag, step):
        stamp, truth = step.observation.scan.stamp, step.truth
        bag.write_pose("/pose_measurement", stamp, truth, 0.01 * np.eye(3))
        bag.write_pose("/pose_measurement", stamp, truth._replace(x=truth.x + 3), RADIO_COVARIANCE)
        bag.write("/pose_measurement", stamp, build_message(stamp + 3600))
        bag.write_pose("/other_robot/pose_measurement", stamp, Pose(), 0.01 * np.eye(3))

    outcome = replay_bag(record_bag(tmp_path / "bag", drive, extra=write_measurements), initial_pose=drive.start)
    findings = " ".join(advice.text for advice in outcome.advice)
    assert "/pose_measurement (x, y) disagrees" in findings
    assert "(x, y, yaw)" not in findings
    assert "3600 s ahead of the scans" in findings
    assert drive.errors(outcome.results.to_trajectory()).max() < 0.05
