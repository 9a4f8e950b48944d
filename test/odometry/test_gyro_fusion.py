import numpy as np
import pytest

from probloc_ros.geometry.pose import Pose, wrap
from probloc_ros.geometry.se3 import to_se3
from probloc_ros.geometry.transform_tree import Transform
from probloc_ros.io.messages import Imu
from probloc_ros.localizer.pairing import Pairing
from probloc_ros.models.scan import Scan
from probloc_ros.replay.run import ReplayRequest, open_replay
from probloc_ros.settings import Settings
from probloc_ros.settings.simulator import SimulatorSettings
from probloc_ros.simulation.recording import record
from probloc_ros.simulation.run import Simulation

TRUE_RATE, WHEEL_RATE = 0.6, 0.8  # rad/s from 2 s on; the vehicle understeers


def simulate_turn(gain=1.0, bias=0.0, has_gyro=True, imu_end=np.inf):
    """Return the observations of 2 s at rest and 4 s in a turn."""
    pairing = Pairing(Settings(base_frame_id="laser"))
    odometry, observations = Pose(), []
    for tick in range(600):
        stamp, is_moving = tick / 100, tick >= 200
        pairing.add_transform(Transform(stamp, "odom", "laser", to_se3(odometry)))
        odometry = odometry.compose(Pose(0.01 * is_moving, 0.0, 0.01 * WHEEL_RATE * is_moving))
        if stamp < imu_end:
            pairing.add_imu(Imu(stamp, "laser", (0.0, 0.0, gain * TRUE_RATE * (tick > 200) + bias), has_gyro=has_gyro))
        if tick % 10 == 0:
            pairing.add_scan(Scan(stamp, np.full(11, 5 + stamp / 100), 0.0, 0.1, time_increment=0.008))
        observations += [paired.observation for paired in iter(pairing.take, None)]
    return observations


def compute_turn_rates(observations):
    return 10 * wrap(np.diff([(each.fused_odometry or [each.odometry])[0].yaw for each in observations]))


def test_gyro_gives_the_turns_without_its_bias_and_the_reported_odometry_is_kept():
    observations = simulate_turn(bias=0.03)
    rates = compute_turn_rates(observations)
    assert not rates[:19].any()
    assert rates[30:] == pytest.approx(TRUE_RATE, abs=0.004)
    start, *_, end = observations[-1].fused_odometry
    assert start.between(end).yaw == pytest.approx(0.08 * TRUE_RATE, abs=0.001)
    assert wrap(observations[-1].odometry.yaw - observations[-2].odometry.yaw) == pytest.approx(0.1 * WHEEL_RATE)


@pytest.mark.parametrize(
    "imu",
    [{"has_gyro": False}, {"gain": 0.0}, {"gain": -1.0}, {"gain": 5.0}],
    ids=["covariance of -1", "accelerometer only", "wrong sign", "wrong unit"],
)
def test_absent_or_inconsistent_gyro_is_ignored(imu):
    assert compute_turn_rates(simulate_turn(**imu))[20:] == pytest.approx(WHEEL_RATE)


def test_wheels_take_over_without_a_jump_or_a_wait_when_the_gyro_stops():
    rates = compute_turn_rates(simulate_turn(imu_end=4.0))
    assert len(rates) == 59
    assert (rates[30:39], rates[40:]) == (pytest.approx(TRUE_RATE), pytest.approx(WHEEL_RATE))


def test_replay_uses_the_gyro_beside_the_wheels(tmp_path):
    simulation = Simulation(SimulatorSettings(scenario="truncated_yaw", gyro=True, rays=90, duration=10.0, turn_rate=2))
    record(simulation, tmp_path)
    observations = []
    with open_replay(ReplayRequest(tmp_path / "bag", None, simulation.initial_pose)) as replay:
        replay.run([lambda time, observation, estimate: observations.append(observation)])
    assert replay.describe_inputs()["motion"].endswith("with the turns from /imu")
    truth = np.loadtxt(tmp_path / "truth.tum")
    true_rates = 10 * wrap(np.diff(2 * np.arctan2(truth[:, 6], truth[:, 7])))[15:]
    wheel_rates = 10 * wrap(np.diff([each.odometry.yaw for each in observations]))[15:]
    assert abs(compute_turn_rates(observations)[15:] - true_rates).mean() < 0.2 * abs(wheel_rates - true_rates).mean()
