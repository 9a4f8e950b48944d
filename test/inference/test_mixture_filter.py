"""The mixture filter keeps each mode's particles apart."""

from typing import NamedTuple

import numpy as np
import pytest

from probloc_ros.inference.backtracking import Backtrack
from probloc_ros.inference.mixture import MixtureFilter, MixtureParameters
from probloc_ros.inference.moves.block import Block
from probloc_ros.inference.moves.drift import Drift
from probloc_ros.inference.moves.grid import Grid
from probloc_ros.inference.proposal import BOOTSTRAP
from probloc_ros.models.motion import Motion
from synthetic_scans import build_gaussians

LANES = np.array([0.0, 10.0, 20.0])  # the modes' y


class LaneLikelihood(NamedTuple):
    """A Gaussian in x, whose log peak falls by `penalty` from each lane to the next."""

    x: float
    penalty: float = 30.0

    def log_sensor(self, poses):
        return -0.5 * ((poses[0] - self.x) / 0.03) ** 2 - self.penalty * np.rint(poses[1] / 10)


class FlatLikelihood:
    def log_sensor(self, poses):
        return np.zeros(poses.shape[1])


def create_mixture(base_count=48, sigma=0.05, seed=0):
    mixture = MixtureFilter(MixtureParameters(), np.random.default_rng(seed), 16)
    mixture.base_count = base_count
    mixture.replace_modes(np.ones(3, bool), build_gaussians(*((0, y, 0) for y in LANES), sigma=sigma))
    return mixture


def run_steps(mixture, count, moves=(), penalty=30.0):
    for index in range(1, count + 1):
        mixture.advance(Motion.from_control(0.25, 0.0, 0.03, 0.005), LaneLikelihood(0.25 * index, penalty), BOOTSTRAP)
        mixture.rejuvenate(moves, None, always=True)


def get_lanes(mixture):
    return np.rint(mixture.filter.population.poses[1] / 10).astype(int)


@pytest.mark.parametrize("penalty", [30.0, -30.0], ids=["dominant fits best", "dominant fits worst"])
@pytest.mark.parametrize(
    "moves",
    [(), [Drift((1.0,))], [Drift((1.0,), "smcp3"), Grid()], [Block()], [Backtrack()], [Block(), Backtrack()]],
    ids=["none", "drift", "smcp3 and grid", "block", "backtrack", "block and backtrack"],
)
def test_modes_and_labels_survive_resampling_and_moves(moves, penalty):
    mixture = create_mixture()
    run_steps(mixture, 8, moves, penalty)
    np.testing.assert_array_equal(mixture.filter.population.labels, get_lanes(mixture))
    assert np.bincount(get_lanes(mixture), minlength=3).min() >= 6
    assert mixture.modes[:, 0] == pytest.approx([2.0] * 3, abs=0.1)


@pytest.mark.parametrize("resample_below", [0.0, 0.5, 1.0])
def test_dominant_mode_survives_with_one_particle(resample_below):
    mixture = create_mixture(base_count=1)
    mixture.filter.resample_below = resample_below
    run_steps(mixture, 20)
    assert set(get_lanes(mixture)) == {0, 1, 2}
    assert np.isfinite(mixture.modes).all()


def test_particle_count_follows_spread():
    mixture = create_mixture(sigma=0.01)
    counts = []
    for noise in (0.01, 0.01, 0.8, 0.01):  # A count is chosen from the previous step's spread.
        mixture.advance(Motion.from_control(0.0, 0.0, noise, 0.001), FlatLikelihood(), BOOTSTRAP)
        mixture.rejuvenate((), None, always=False)
        counts.append(np.bincount(get_lanes(mixture)).tolist())
    assert counts[1] == [48, 12, 12]
    assert counts[3] == [16 * 48, 4 * 12, 4 * 12]


def test_minor_modes_survive_when_dominant_mode_collapses():
    mixture = create_mixture(base_count=200)
    mixture.dominant = 3
    mixture.replace_modes(np.ones(4, bool), build_gaussians((0, 30, 0), sigma=1.0))
    mixture.advance(Motion.from_control(0.0, 0.0, 0.01, 0.001), FlatLikelihood(), BOOTSTRAP)
    assert len(mixture.filter.population) > 3000
    mixture.apply_likelihood(lambda poses: -0.5 * ((poses[1] - 30) / 0.001) ** 2 * (poses[1] > 25))
    mixture.advance(Motion.from_control(0.0, 0.0, 0.01, 0.001), FlatLikelihood(), BOOTSTRAP)
    assert np.bincount(get_lanes(mixture)).tolist() == [12, 12, 12, 200]


def test_published_weights_sum_to_mode_probabilities():
    mixture = create_mixture()
    run_steps(mixture, 2)
    _, weights = mixture.get_particles(np.array([0.1, 0.6, 0.1]))
    assert np.bincount(get_lanes(mixture), weights) == pytest.approx([0.125, 0.75, 0.125])


def test_extra_likelihood_returns_marginal_of_each_mode():
    mixture = create_mixture()
    run_steps(mixture, 2)
    poses, weights = mixture.get_particles(np.ones(3))
    likelihood = LaneLikelihood(0.52, 2.0)
    expected = np.log(3 * np.bincount(get_lanes(mixture), weights * np.exp(likelihood.log_sensor(poses))))
    assert mixture.apply_likelihood(likelihood.log_sensor) == pytest.approx(expected)


def test_replace_modes_reindexes_labels_and_dominant_mode():
    mixture = create_mixture()
    mixture.dominant = 4
    mixture.replace_modes(np.array([False, True, False, False, True]), build_gaussians((0, 30, 0), (0, 40, 0)))
    assert mixture.modes[:, 1] == pytest.approx([10, 40], abs=0.1)
    assert mixture.dominant == 1
    assert mixture.get_dominant_gaussian()[0][1] == pytest.approx(40, abs=0.1)


def test_shift_moves_only_dominant_mode():
    mixture = create_mixture()
    before = mixture.modes[1:, :3].copy()
    assert mixture.compute_agreement((1.0, 0.0, 0.0)).density_ratio < 0.01
    mixture.shift_dominant_mode((1.0, 0.0, 0.0))
    assert mixture.compute_agreement((1.0, 0.0, 0.0)).density_ratio == pytest.approx(1, abs=0.01)
    assert mixture.modes[1:, :3] == pytest.approx(before)
