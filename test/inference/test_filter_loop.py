import numpy as np
import pytest

from inference.exact import MODEL, STEPS
from probloc_ros.errors import InputError
from probloc_ros.inference.backtracking import Backtrack
from probloc_ros.inference.filter import ParticleFilter
from probloc_ros.inference.moves.drift import Drift
from probloc_ros.inference.moves.grid import Grid
from probloc_ros.inference.population import ParticleSet
from probloc_ros.inference.resampling import log_sum, resample


def make_filter(**options):
    return ParticleFilter(MODEL.start, np.random.default_rng(0), 50, **options)


def test_remedies_run_in_order_until_fit_and_record_statistics():
    fitness_results, (drift, grid, backtrack) = (
        iter([True, False, True, False, False, True]),
        (Drift(), Grid(), Backtrack()),
    )
    filter = make_filter(remedies=[drift, grid, backtrack], is_fit=lambda step: next(fitness_results))
    assert [filter.step(*step) for step in STEPS] == [[], ["drift"], ["drift", "grid"]]
    assert (drift.runs, drift.proposed, grid.runs, grid.proposed, backtrack.runs) == (2, 300, 1, 100, 0)
    assert 0 < drift.acceptance_rate < grid.acceptance_rate < 1
    assert drift.seconds > backtrack.seconds == 0
    assert repr(backtrack) == "<backtrack: 0 runs, 0.0 ms>"


def test_backtracking_deepens_until_fit():
    stages, fitness_results = [], iter([False, True])
    filter = make_filter(resample_below=0)
    filter.run(STEPS)
    first, backtrack = filter.history[0], Backtrack((1, 2, 3))
    filter.is_fit, filter.observer = (
        lambda step: next(fitness_results),
        lambda stage, f: stages.append((stage, len(f.history))),
    )
    backtrack.run(filter)
    assert stages == [("backtrack", 2), ("advance", 3), ("backtrack", 1), ("advance", 2), ("advance", 3)]
    assert filter.history[0] is first
    assert backtrack.acceptance_rate == 0.5


def test_history_stays_bounded_and_linked_after_backtracking():
    filter = make_filter(memory=2, remedies=[Backtrack((1, 8))])
    paths = filter.run(STEPS)
    assert paths.poses.shape == (2, 3, 50)
    assert filter.history[1].before is filter.history[0].population
    assert (paths.poses[0] == filter.current.previous()).all()


def test_zero_particles_are_rejected():
    with pytest.raises(InputError, match="0 particles"):
        ParticleFilter(MODEL.start, np.random.default_rng(0), 0)


def test_moments_are_weighted_and_wrap_at_pi():
    rng = np.random.default_rng(0)
    poses, weights = rng.normal([[5e5], [2], [np.pi]], 0.1, (3, 200)), rng.random(200)
    stored = np.array([poses[0], poses[1], np.angle(np.exp(1j * poses[2]))])
    population = ParticleSet(stored, stored, np.log(weights) - 2000, np.arange(200))
    mean = np.average(poses, 1, weights)
    assert (*population.mean[:2], population.mean.yaw % (2 * np.pi)) == pytest.approx(mean, abs=1e-3)
    covariance = np.cov(poses, aweights=weights, bias=True)[np.triu_indices(3)]
    assert population.covariance == pytest.approx(covariance, abs=1e-6)
    assert population.ess == pytest.approx(weights.sum() ** 2 / (weights**2).sum())
    assert population.log_evidence == pytest.approx(np.log(weights.mean()) - 2000)


def test_systematic_resampling_is_unbiased_with_count_error_below_one():
    rng, weights = np.random.default_rng(0), np.array([0.0, 0.45, 0.0, 0.02, 0.53, 0.0])
    counts = np.array([np.bincount(resample(weights, 7, rng), minlength=6) for _ in range(4000)])
    assert np.abs(counts - 7 * weights).max() < 1
    assert counts.mean(axis=0) == pytest.approx(7 * weights, abs=0.025)


def test_log_sum_handles_large_and_zero_weights():
    assert log_sum(np.array([[1e4, 1e4], [-np.inf, -np.inf]])) == pytest.approx([1e4 + np.log(2), -np.inf])
