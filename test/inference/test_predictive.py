from dataclasses import replace

import numpy as np
import pytest

from inference import exact
from inference.exact import MODEL, READINGS, ROOM
from probloc_ros.errors import InputError
from probloc_ros.geometry.pose import Pose
from probloc_ros.inference.filter import ParticleFilter
from probloc_ros.inference.pose_posterior import pose_posterior
from probloc_ros.inference.predictive import draw_beam_labels, predictive_check
from probloc_ros.localizer.localizer import Localizer
from probloc_ros.models.ray_sensor import RaySensor, fan
from probloc_ros.models.scan import Observation, Scan
from probloc_ros.settings import Settings


def run_filter(model, readings, rng, particles=500):
    filter = ParticleFilter(model.start, rng, particles)
    filter.run(model.steps(readings))
    return filter.history


@pytest.mark.parametrize(("sigma", "low", "high"), [(0.4, 0.4, 0.6), (0.8, 0, 0.01), (0.2, 0.98, 1)])
def test_p_values_are_central_only_for_correct_noise_model(sigma, low, high):
    rng, model = np.random.default_rng(0), replace(MODEL, rays=fan(30))
    true_model = replace(model, sensor=RaySensor(ROOM, sigma))
    checks = [predictive_check(run_filter(model, true_model.simulate(rng).readings, rng), 50, rng) for _ in range(20)]
    assert checks[0][0].simulated.shape == (50, 30)
    assert low <= np.mean([check.p_value for run in checks for check in run]) <= high


def test_beam_labels_match_exact_posterior():
    rng, readings = np.random.default_rng(0), np.array([[2.3, 0.5, 1.6]])
    model = replace(MODEL.first(1), sensor=RaySensor(ROOM, exact.SIGMA, 5.0, outlier_share=0.3))
    x, y, yaw = exact.sample_prior(1)[1][0]
    errors = np.minimum(*exact.cast_to_walls(x, y, yaw + exact.ANGLES[:, None])) - readings.T
    hit = 0.7 * np.exp(-0.5 * (errors / exact.SIGMA) ** 2) / (exact.SIGMA * np.sqrt(2 * np.pi))
    inlier_probabilities = np.average(hit / (hit + 0.3 / 5), axis=1, weights=(hit + 0.3 / 5).prod(axis=0))
    (labels,) = draw_beam_labels(run_filter(model, readings, rng, 20_000), 20_000, rng)
    assert 0.1 < inlier_probabilities[1] < 0.6
    assert labels.hits.mean(axis=0) == pytest.approx(inlier_probabilities, abs=0.015)


@pytest.mark.parametrize("sensor_model", ["field", "ray"])
def test_localizer_history_reveals_obstacle(sensor_model):
    rng, pose, angles = np.random.default_rng(0), Pose(1.5, 1.8, 0.0), np.arange(90) * np.pi / 45
    ranges = np.minimum(*exact.cast_to_walls(pose.x, pose.y, angles + 1e-9))
    localizer, sensor = Localizer(ROOM, Settings(sensor_model=sensor_model, ray_sigma=0.5)), RaySensor(ROOM, 0.05)
    assert draw_beam_labels(localizer.history, 10, rng) == []
    localizer.set_pose(pose)
    for stamp, blocked in (0.0, 0), (2.0, 4):
        ranges[:blocked] = 1.2
        localizer.request_update()
        localizer.observe(Observation(Scan(stamp, ranges, 0.0, np.pi / 45), Pose()))
    clean, obstructed = predictive_check(localizer.history, 50, rng, sensor._replace(sigma=0.15))
    assert clean.p_value > 0.5 > obstructed.p_value
    if sensor_model == "field":
        _, hits, ends = draw_beam_labels(localizer.history, 50, rng)[-1]
        assert ((hits.mean(axis=0) < 0.5) == (np.hypot(*ends) < 1.3)).all()
        assert hits.mean() < 0.98
    with pytest.raises(InputError, match="Give a RaySensor"):
        predictive_check(localizer.history, 50, rng)


def test_pose_posterior_marginalizes_yaw():
    xs, ys, yaws = np.linspace(0.3, 3.6, 7), np.linspace(0.2, 3.7, 5), np.linspace(-3, 2.9, 9)
    log_probabilities, mode = pose_posterior(MODEL.scans(READINGS)[0], xs, ys, yaws)
    poses = np.array([[[(x, y, yaw) for yaw in yaws] for x in xs] for y in ys])
    likelihoods = np.exp(exact.compute_log_likelihood(poses.reshape(-1, 3).T, READINGS[0]))
    assert np.exp(log_probabilities) == pytest.approx(likelihoods.reshape(5, 7, 9).sum(axis=2) / likelihoods.sum())
    assert mode == pytest.approx(poses.reshape(-1, 3)[likelihoods.argmax()])
