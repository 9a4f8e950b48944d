"""The likelihood field and its kernels, against reference implementations."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

from probloc_ros.geometry.pose import Pose
from probloc_ros.geometry.segments import Segments
from probloc_ros.maps.field import REACH, DistanceField
from probloc_ros.maps.grid import OccupancyGrid
from probloc_ros.maps.world import WallWorld
from probloc_ros.models.beams import Beams, select_beams
from probloc_ros.models.scan import Observation, Scan
from probloc_ros.models.sensor import COVARIANCE, GRADIENT, MEAN, PRIOR_ROWS, SEARCH_RADIUS, START
from probloc_ros.registration.likelihood_field import LikelihoodFieldModel

ROOM = WallWorld(Segments.from_polylines([[(0.013, 0.0), (7.0, 0.6), (6.5, 5.0), (0.3, 4.2), (0.013, 0.0)]]))
POSE, ANGLES = Pose(2.5, 2.0, 0.4), np.linspace(-np.pi, np.pi, 200, endpoint=False)
seeds = st.integers(0, 2**32)


def simulate_beams(stretch=1.0):
    ranges = ROOM.cast_rays(np.array(POSE)[:, None], np.array([0 * ANGLES, 0 * ANGLES, ANGLES]))[0] * stretch
    return select_beams(Observation(Scan(0.0, ranges, -np.pi, np.pi / 100), Pose()), 10_000)


@pytest.fixture(scope="module")
def sensor():
    return LikelihoodFieldModel(DistanceField(ROOM), sigma=0.03, outlier_share=0.1)


@given(seeds, st.floats(-3, 3), st.sampled_from([0.0, 500_000.0]))
@settings(max_examples=15, deadline=None)
def test_distances_match_distance_transform(seed, yaw, offset):
    rng, cells = np.random.default_rng(seed), np.zeros((60, 80), np.int8)
    for row, column, height, width in rng.integers((0, 0, 1, 1), (60, 80, 12, 12), (5, 4)):
        cells[row : row + height, column : column + width] = 100
    grid = OccupancyGrid(cells, 0.05, Pose(offset, -offset, yaw))
    rows, columns = np.nonzero(cells == 0)
    sensor, points = LikelihoodFieldModel(DistanceField(grid)), (np.array([columns, rows]) + 0.5) * 0.05
    # One of two opposite lidars sees each face from the front.
    actual = np.min(
        [sensor.compute_distances(grid.origin.compose((x, 0, 0)), points - [[x], [0]]) for x in (-99, 99)], axis=0
    )
    exact = np.minimum(0.05 * ndimage.distance_transform_edt(cells == 0)[rows, columns], REACH)
    assert np.median(np.abs(actual - exact)) < 0.015
    assert np.abs(actual - exact)[exact > 0.2].max() < 0.1


def test_slanted_wall_has_no_aliasing():
    sensor = LikelihoodFieldModel(DistanceField(ROOM.to_grid(0.05)))
    along = np.linspace(0.2, 0.8, 500)
    on_wall = np.array([7.0 - 0.5 * along, 0.6 + 4.4 * along])
    assert sensor.compute_distances(Pose(), on_wall).mean() < 0.008  # The nearest cell's centre would give 0.02.


def test_wall_world_distances_are_exact(sensor):
    inside = np.array([np.linspace(1, 6, 100), 0.6 * (np.linspace(1, 6, 100) - 0.013) / 6.987 + 0.1])
    assert sensor.compute_distances(Pose(), inside) == pytest.approx(0.1 * np.cos(np.arctan(0.6 / 6.987)), abs=5e-4)


@given(seeds, st.integers(1, 600), st.integers(0, 200))
@settings(max_examples=25, deadline=None)
def test_log_likelihood_matches_tempered_mixture(sensor, seed, count, beam_count):
    rng = np.random.default_rng(seed)
    poses = rng.normal(POSE, rng.choice([0.01, 0.3, 1e4]), (count, 3)).T
    likelihood = sensor.given(Beams(simulate_beams().points[:, :beam_count].copy(), 20.0))
    width, peak, power = likelihood.model
    for index in {0, count // 2, count - 1}:
        distances = sensor.compute_distances(Pose(*poses[:, index]), likelihood.beams.points[:2])
        expected = power * np.log1p(peak / (1 + (distances / width) ** 2) ** 3).sum()
        assert likelihood.log_sensor(poses)[index] == pytest.approx(expected, rel=1e-3, abs=0.02)


def test_fit_finds_posterior_mode_and_gradient(sensor):
    likelihood, priors = sensor.given(simulate_beams()), np.zeros((PRIOR_ROWS, 2))
    priors[MEAN : MEAN + 3] = priors[START : START + 3] = np.array(POSE)[:, None] + [[0.2, 0.02], [-0.2, 0], [0.05, 0]]
    priors[[COVARIANCE, COVARIANCE + 3, COVARIANCE + 5]], priors[SEARCH_RADIUS] = [0.1, 0.005**2], [0.5, 0.1]
    free, constrained = likelihood.fit(priors).T
    perturbed = constrained[:3, None] + [[1e-3, -1e-3], [0, 0], [0, 0]]
    assert free[:3] == pytest.approx(POSE, abs=0.002)
    assert POSE.x + 0.005 < constrained[0] < POSE.x + 0.018
    assert constrained[GRADIENT] == pytest.approx(-np.diff(likelihood.log_sensor(perturbed))[0] / 2e-3, rel=0.1)


def test_short_readings_and_penetrations_are_distinguished(sensor):
    halves = np.arange(200) < 100
    exact, short, long = (
        sensor.given(simulate_beams(np.where(halves, k, 1.0))).compute_statistics(POSE) for k in (1.0, 0.5, 2.0)
    )
    assert (exact.fitness, short.penetration_ratio) == (1, 0)
    assert short.wall_ratio == pytest.approx(0.5, abs=0.02)
    assert long.penetration_ratio == pytest.approx(0.5, abs=0.03)


def test_estimates_sigma_and_outlier_share():
    sensor, rng = LikelihoodFieldModel(DistanceField(ROOM)), np.random.default_rng(0)
    for _ in range(60):
        points = simulate_beams(np.where(rng.random(200) < 0.3, 0.5, 1.0)).points
        points[:2] += rng.normal(0, 0.08, (2, 200))
        statistics = sensor.given(Beams(points, 20.0)).compute_statistics(POSE)
        sensor.update_sigma(statistics)
        sensor.update_outlier_share(statistics)
    assert sensor.sigma == pytest.approx(0.08, rel=0.25)
    assert sensor.outlier_share == pytest.approx(0.35, abs=0.1)


@pytest.mark.parametrize("side", [-1, 1])
def test_thin_wall_distance_uses_visible_face(side):
    cells = np.zeros((80, 83), np.int8)
    cells[:, 40:43] = 100  # The outer cells' centres are at x = 2.025 and 2.125.
    sensor = LikelihoodFieldModel(DistanceField(OccupancyGrid(cells, 0.05)))
    lidar = Pose(2.075 - side * 1.05, 2.0, 0.0)
    depths = np.array([-0.1, 0.0, 0.04, 0.1, 0.15])
    ends = np.array([side * (1.0 + depths), 0 * depths])
    assert sensor.compute_distances(lidar, ends) == pytest.approx(abs(depths), abs=0.002)
