import numpy as np
import pytest
from scipy.stats import norm

from inference.exact import ROOM, cast_to_walls
from probloc_ros.geometry.pose import Pose
from probloc_ros.models.beams import select_beams
from probloc_ros.models.ray_sensor import RayLikelihood, RaySensor, fan
from probloc_ros.models.scan import Mount, Observation, Scan

POSES = np.random.default_rng(0).uniform(0.5, 3.5, (3, 20_000))
RAYS, READINGS = fan(30), np.linspace(0.5, 3, 30)
IDEAL = np.minimum(np.minimum(*cast_to_walls(*POSES[:2, :, None], POSES[2, :, None] + RAYS[2])), 3.5)


@pytest.mark.parametrize(
    ("outlier_fraction", "independent_beams", "threads"), [(0, np.inf, 1), (0, 6, 2), (0.2, np.inf, 2)]
)
def test_likelihood_matches_scipy_reference(outlier_fraction, independent_beams, threads):
    scan = RayLikelihood(RaySensor(ROOM, 0.3, 3.5, independent_beams, threads, outlier_fraction), RAYS, READINGS)
    expected = np.log((1 - outlier_fraction) * norm.pdf(READINGS, IDEAL, 0.3) + outlier_fraction / 3.5).sum(axis=1)
    np.testing.assert_allclose(scan.log_sensor(POSES), expected * min(1, independent_beams / 30))


@pytest.mark.parametrize("outlier_fraction", [0, 0.1])
def test_expected_log_density_matches_sample_mean(outlier_fraction):
    sensor = RaySensor(ROOM, 0.02, 50, outlier_share=outlier_fraction)
    errors = sensor.sample(POSES, RAYS, np.random.default_rng(0)) - sensor.ideal(POSES, RAYS)
    assert sensor.log_density(errors).mean() / 30 == pytest.approx(sensor.expected_log_density, abs=0.02)


@pytest.mark.parametrize("world", [ROOM, ROOM.to_grid(0.02)])
def test_mounted_lidar_matches_on_walls_and_grid(world):
    pose, angles = Pose(1.5, 2.5, 0.4), np.arange(20) * 0.3
    x, y, yaw = pose.compose(Pose(0.3, -0.2, 1.0))
    scan = Scan(0.0, np.minimum(*cast_to_walls(x, y, yaw - angles)), 0.0, 0.3)
    beams = select_beams(Observation(scan, Pose(), Mount.level(0.3, -0.2, 1.0, upside_down=True)), 100)
    likelihood = RaySensor(world).given(beams)
    assert np.abs(likelihood.errors(np.array(pose)[:, None])).max() < 0.03
    assert likelihood.ends == pytest.approx(beams.points[:2], abs=1e-5)


def test_empty_scan_has_zero_log_likelihood():
    assert (RayLikelihood(RaySensor(ROOM), fan(0), np.empty(0)).log_sensor(POSES[:, :5]) == 0).all()
