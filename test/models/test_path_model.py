from dataclasses import replace

import numpy as np
import pytest

from inference import exact
from inference.exact import CONTROLS, MODEL, READINGS, ROOM, START
from probloc_ros.errors import InputError
from probloc_ros.geometry.pose import Pose
from probloc_ros.models.ray_sensor import RaySensor

ATTEMPTS = np.array([[1.5, 0.8, -0.2], [1.9, 1.7, 1.8], [3.0, -3.1, 3.1]])  # The last is behind the wall.


def evaluate_reference_model(attempts):
    """Return the poses, and the motion and sensor log densities of each step."""
    columns = attempts.T[..., None]
    poses, centres = [columns[0]], [np.array(START)[:, None]]
    for control, attempt in zip(CONTROLS, columns[1:], strict=True):
        centres.append(exact.predict_pose(poses[-1], control))
        poses.append(exact.bounce_off_walls(poses[-1], attempt))
    motion, sensor = map(exact.compute_log_prior, columns, centres), map(exact.compute_log_likelihood, poses, READINGS)
    return np.hstack(poses), np.hstack(list(motion)), np.hstack(list(sensor))


def test_integrate_translates_then_rotates_and_bounces():
    model = replace(MODEL, start=Pose(1, 1, 0), controls=[(1, np.pi / 2), (5, 0), (-1, 0)])
    assert pytest.approx(np.array([(1, 1), (2, 1), (2, 6), (2, 5)])) == model.integrate(walls=False)[:2].T
    assert pytest.approx(np.array([(1, 1), (2, 1), (2, 3.9), (2, 2.9)])) == model.integrate()[:2].T


def test_log_density_uses_latent_pose_for_motion_and_bounced_pose_for_scan():
    trace, (poses, motion, sensor) = MODEL.trace(ATTEMPTS, READINGS), evaluate_reference_model(ATTEMPTS)
    assert trace.poses == pytest.approx(poses)
    assert trace.poses[0, 2] == pytest.approx(0.1)
    assert trace.log_density() == pytest.approx(motion.sum() + sensor.sum())
    assert trace.log_density("motion") == pytest.approx(motion.sum())
    assert trace.log_density("sensor", slice(1, None)) == pytest.approx(sensor[1:].sum())
    assert trace.log_density(steps=2) == pytest.approx(motion[2] + sensor[2])


def test_changed_returns_new_trace_and_density_ratio():
    trace, attempts = MODEL.trace(ATTEMPTS.copy(), READINGS), ATTEMPTS.copy()
    attempts[1:, 1] = 2.5, 2.9
    changed, log_ratio = trace.changed(1, y=2.5, yaw=2.9)
    assert log_ratio == pytest.approx(
        np.sum(evaluate_reference_model(attempts)[1:]) - np.sum(evaluate_reference_model(ATTEMPTS)[1:])
    )
    assert changed.poses == pytest.approx(evaluate_reference_model(attempts)[0])
    assert (trace.attempts == ATTEMPTS).all()


def test_sampled_paths_follow_the_prior():
    rng, poses = np.random.default_rng(0), exact.sample_prior()[1]
    prior = exact.Posterior.from_samples(poses, np.zeros(poses.shape[2]))
    assert (
        prior.compute_z_scores([(MODEL.sample(500, rng).poses, np.zeros(500)) for _ in range(50)]).posterior
        < exact.MAX_Z_SCORE
    )


def test_simulated_readings_have_the_sensors_noise():
    rng = np.random.default_rng(0)
    traces = [MODEL.simulate(rng) for _ in range(200)]
    errors = np.array([trace.readings - MODEL.sensor.ideal(trace.poses, MODEL.rays) for trace in traces])
    assert (errors.mean(), errors.std()) == pytest.approx((0, exact.SIGMA), abs=0.03)


@pytest.mark.parametrize("readings", [READINGS[:2], READINGS[:, :2], READINGS * np.inf])
def test_invalid_readings_are_rejected(readings):
    with pytest.raises(InputError, match="reading"):
        MODEL.steps(readings)


@pytest.mark.parametrize("change", [{"position_noise": 0}, {"heading_noise": np.nan}, {"sensor": RaySensor(ROOM, -1)}])
def test_noise_must_be_positive(change):
    with pytest.raises(InputError, match="positive"):
        replace(MODEL, **change)
