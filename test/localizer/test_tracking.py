"""Accuracy and covariance consistency while tracking."""

from itertools import pairwise

import numpy as np
import pytest

from localizer.runs import create_localizer, modify_observations, record_scenario, run_scenario, simulate
from probloc_ros.experiments.trials import run_localizer
from probloc_ros.geometry.pose import Pose
from probloc_ros.localizer.localizer import Localizer
from probloc_ros.models.beams import compute_endpoints
from probloc_ros.settings import Settings


@pytest.mark.parametrize(
    ("scenario", "changes", "limit"),
    [
        ("low_noise", {}, 0.008),
        ("low_noise", {"omnidirectional": True}, 0.008),
        ("low_noise", {"mount_x": 0.3, "mount_y": -0.2, "mount_yaw": 1.6, "upside_down": True}, 0.008),
        ("low_noise", {"speed": 2.0, "turn_rate": 2.5, "sweep": 1.0}, 0.01),
        ("low_noise", {"scan_rate": 1.0, "speed": 1.0}, 0.01),
        ("high_noise", {}, 0.025),
        ("askew", {}, 0.008),
        ("clutter", {}, 0.01),
        ("crowd", {}, 0.015),
        ("changed", {}, 0.01),
        ("glass", {}, 0.01),
        ("slip", {"slip_period": 8.0}, 0.01),
    ],
)
def test_tracking_covariance_is_consistent(scenario, changes, limit):
    run = run_scenario(scenario, world="random", map_kind="surveyed", seed=101, duration=25.0, **changes)
    scores = run.compute_scores(skip=2)
    xx, _, yy = run.trajectory.covariances[:, 20:]
    assert scores.rmse < limit
    assert scores.coverage >= 90
    assert np.sqrt(np.mean(xx + yy)) < 4 * limit
    assert run.get_state_mask("tracking")[20:].mean() > 0.95


def test_deskewing_reduces_error():
    simulation = simulate(speed=2.0, turn_rate=2.5, sweep=1.0, duration=10.0)
    run = list(simulation)
    skewed = run_localizer(
        create_localizer(simulation, Settings(deskew=False)), modify_observations(run, sweep=lambda *_: ())
    )
    assert skewed.compute_scores(1).rmse > 5 * run_localizer(create_localizer(simulation), run).compute_scores(1).rmse


@pytest.mark.parametrize(
    "settings",
    [Settings(sensor_model="ray"), Settings(motion_share=1.0, particles=1000), Settings(motion_source="cmd_vel")],
    ids=["ray casting", "bootstrap", "wall bounce"],
)
@pytest.mark.parametrize("kind", ["map", "world"])
def test_other_models_track_on_both_map_types(settings, kind):
    simulation = simulate(duration=8.0)
    localizer = Localizer(getattr(simulation, kind), settings)
    localizer.set_pose(simulation.initial_pose)
    assert run_localizer(localizer, simulation).compute_scores(2).rmse < 0.04


def test_corrections_are_small_with_good_odometry():
    simulation = simulate(map_kind="surveyed", duration=30.0)
    run = list(simulation)
    estimates = run_localizer(create_localizer(simulation), run).estimates
    steps = [a.odometry.between(b.odometry) for (a, _), (b, _) in pairwise(run)]
    corrections = [
        a.pose.compose(step).between(b.pose) for a, step, b in zip(estimates, steps, estimates[1:], strict=False)
    ]
    assert np.hypot(*np.array(corrections)[10:, :2].T).max() < 0.02


def test_covariance_grows_along_corridor():
    run = run_scenario("corridor", Settings(calibrate=False), map_kind="exact")
    xx, _, yy = np.sqrt(np.abs(run.trajectory.covariances))
    assert xx.max() > 0.15
    assert yy.max() < 0.021  # The first scans are weighted before sigma is estimated.
    assert yy[20:].max() < 0.02
    assert xx[-1] < 0.02
    assert run.compute_scores().coverage >= 95


def test_covariance_does_not_collapse_while_parked():
    run = run_scenario(map_kind="surveyed", wait=100.0, duration=60.0)
    sigmas = np.sqrt(run.trajectory.covariances[0])
    assert sigmas[-1] > 0.8 * sigmas[50]
    assert run.compute_scores(1).coverage >= 95


@pytest.mark.parametrize("creep", [Pose(0.001, 0.0, 0.0), Pose(0.0, 0.0, 0.001), Pose(0.0003, 0.0002, -0.0003)])
def test_odometry_creep_does_not_move_parked_robot(creep):
    recording = record_scenario(wait=100.0, duration=60.0)
    run = run_localizer(
        create_localizer(recording),
        modify_observations(recording, odometry=lambda i, _: Pose(*(i * np.array(creep)))),
    )
    assert run.compute_scores(1).worst < 0.02
    assert run.compute_scores(1).heading < 0.3
    assert run.get_state_mask("tracking").all()
    assert run.localizer.odometry_errors().distance_scale == pytest.approx(1, abs=0.02)


@pytest.mark.parametrize("seed", range(4))
def test_zero_covariance_initial_pose_is_corrected(seed):
    simulation = simulate(wait=100.0, duration=1.0, start_error=0.2, seed=seed)
    localizer = Localizer(simulation.map)
    localizer.set_pose(simulation.initial_pose, np.zeros((3, 3)))
    assert run_localizer(localizer, simulation).errors[-1] < 0.015


@pytest.mark.parametrize(
    "fault",
    [
        lambda at_fault, now: at_fault.between(now),
        lambda _, now: Pose(0.7, 0.0, 0.0).compose(now),
        lambda at_fault, now: at_fault.compose(Pose(0.0, 0.0, 1.0)).compose(at_fault.between(now)),
        lambda at_fault, now: Pose(2 * at_fault.x - now.x, 2 * at_fault.y - now.y, now.yaw),
        lambda at_fault, _: at_fault,
    ],
    ids=["resets", "jumps 0.7 m", "jumps a radian", "runs backwards", "freezes"],
)
def test_survives_faulty_odometry(fault):
    recording = record_scenario(duration=20.0, seed=3)
    run = recording.pairs
    faulty = modify_observations(
        run,
        odometry=lambda i, observation: (
            fault(run[100][0].odometry, observation.odometry) if i > 100 else observation.odometry
        ),
    )
    result = run_localizer(create_localizer(recording), faulty)
    assert np.median(result.errors[100:]) < 0.02
    assert np.count_nonzero(result.errors[100:] > 0.15) <= 2


def test_reports_motion_mode():
    simulation = simulate("slip", slip_period=6.0, duration=15.0)
    steps = list(simulation.steps())
    estimates = run_localizer(create_localizer(simulation), [step[:2] for step in steps]).estimates
    levels = np.array([estimate.motion_level for estimate in estimates])
    slipping = np.array(["slip" in step.events for step in steps])
    assert np.isin(levels[slipping], ["3x", "10x", "slip"]).mean() > 0.5
    assert "slip" in levels[slipping]
    assert np.isin(levels[~slipping], ["1x", ""]).mean() > 0.9


@pytest.mark.parametrize("noise", [0.02, 0.08])
def test_estimates_odometry_errors(noise):
    errors = {"distance_scale": 0.93, "turn_scale": 1.08, "drift": 0.03, "distance_noise": noise, "turn_noise": noise}
    estimated = run_scenario(duration=200.0, **errors).localizer.odometry_errors()
    assert estimated[:3] == pytest.approx((0.93, 1.08, 0.03), abs=0.3 * noise + 0.005)
    assert noise / 2 < estimated.distance_noise < 2 * noise
    assert noise / 2 < estimated.turn_noise < 2.5 * noise


def test_estimates_outlier_share_and_marks_people():
    simulation = simulate("crowd", duration=8.0)
    steps = list(simulation.steps())
    run = run_localizer(create_localizer(simulation), [step[:2] for step in steps])
    ends = steps[-1].truth.transform_points(compute_endpoints(steps[-1].observation))
    on_person = np.hypot(*(ends[:, :, None] - steps[-1].people[:, None, :])).min(axis=1) < 0.3
    assert np.mean(run.localizer.unexplained() == on_person) > 0.9
    assert on_person.mean() > 0.3
    assert run.estimates[-1].outlier_share > 3 * run_scenario(duration=8.0).estimates[-1].outlier_share


def test_wheel_slip_in_crowd_is_rejected():
    steps = list((simulation := simulate("crowd", slip_period=10.0, duration=24.0)).steps())
    run = run_localizer(create_localizer(simulation), [(step.observation, step.truth) for step in steps])
    updated = np.array([bool(estimate.motion_level) for estimate in run.estimates])
    slipped = np.roll(["slip" in step.events for step in steps], 1)
    assert updated[slipped].mean() > 0.9
    assert run.errors[20:].max() < 0.1
