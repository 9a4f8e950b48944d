"""Compare every filter and sampler with the exact posterior and evidence."""

import numpy as np
import pytest

from inference.exact import MAX_Z_SCORE, MODEL, READINGS, SIGMA, compute_posterior, run_filters, sample_prior
from probloc_ros.inference.backtracking import Backtrack
from probloc_ros.inference.fitness import Fitness, average_log_weight, log_average_weight
from probloc_ros.inference.moves.block import Block
from probloc_ros.inference.moves.drift import Drift
from probloc_ros.inference.moves.grid import Grid
from probloc_ros.inference.path_samplers import importance_sample, rejection_sample, sir

WALK_FACTORS, FINE_SPACINGS = (1.5, 0.7), [(0.08, 0.08, 0.04)]
FIXED_SCHEDULES = {
    "plain": {"resample_below": 0},
    "bootstrap": {"resample_below": 1},
    "metropolis": {"remedies": [Drift(WALK_FACTORS)]},
    "boltzmann": {"remedies": [Drift(WALK_FACTORS, "boltzmann")]},
    "drift smcp3": {"remedies": [Drift([0.3], "smcp3")]},
    "grid": {"remedies": [Grid([(0.3, 0.3, 0.15)], (3, 2, 2))]},
    "grid, fast": {"remedies": [Grid(FINE_SPACINGS, (3, 2, 1), "fast")]},
    "grid, exact": {"remedies": [Grid(FINE_SPACINGS, (3, 2, 1), "exact")]},
    "block": {"remedies": [Block(3, WALK_FACTORS)]},
    "backtrack": {"remedies": [Backtrack((1, 2))]},
    "blocks and backtracking": {"remedies": [Block(2, [1]), Backtrack((1,), [Block(3, [1])]), Block(3, [1])]},
}


def test_reference_model_has_bounces_and_yaw_on_both_sides_of_pi():
    attempts, poses, log_weights = sample_prior()
    weights = np.exp(log_weights)
    assert 0.2 < np.average(attempts[2, 0] != poses[2, 0], weights=weights) < 0.8
    assert 0.2 < np.average(poses[2, 2] > np.pi, weights=weights) < 0.8


@pytest.mark.parametrize("name", FIXED_SCHEDULES)
def test_fixed_schedule_matches_posterior_and_evidence(name):
    assert max(compute_posterior().compute_z_scores(run_filters(60, 600, **FIXED_SCHEDULES[name]))) < MAX_Z_SCORE


def test_default_moves_keep_evidence_unbiased_with_few_particles():
    runs = run_filters(500, 12, remedies=[Drift(), Grid(), Backtrack()])
    assert max(compute_posterior().compute_z_scores(runs, precision=0.1)) < MAX_Z_SCORE


@pytest.mark.parametrize("function", [log_average_weight, average_log_weight])
def test_fitness_controlled_filter_matches_posterior(function):
    moves, borderline = [Drift(WALK_FACTORS), Grid(FINE_SPACINGS, (3, 2, 1))], Fitness(function, allowance=-0.27)
    backtrack = Backtrack((1, 2), moves[:1])
    runs = run_filters(60, 400, remedies=[*moves, backtrack], is_fit=borderline)
    assert 0 < backtrack.runs < 180
    assert compute_posterior().compute_z_scores(runs).posterior < MAX_Z_SCORE


def test_adaptive_walks_match_posterior():
    runs = run_filters(60, 400, remedies=[Drift(target_rate=0.3), Block(target_rate=0.3)])
    assert max(compute_posterior().compute_z_scores(runs)) < MAX_Z_SCORE


def test_importance_sampling():
    rng = np.random.default_rng(0)
    assert (
        max(compute_posterior().compute_z_scores([importance_sample(MODEL, READINGS, 1000, rng) for _ in range(60)]))
        < MAX_Z_SCORE
    )


def split_into_runs(paths, groups, steps):
    return [
        (part, np.full(part.shape[2], compute_posterior(steps).log_evidence))
        for part in np.split(paths, groups, axis=2)
    ]


def test_rejection_sampling_with_true_bound():
    bound = -6 * np.log(SIGMA * np.sqrt(2 * np.pi))
    paths = rejection_sample(MODEL.first(2), READINGS[:2], 6000, np.random.default_rng(0), bound, 0, 10**6)
    assert compute_posterior(2).compute_z_scores(split_into_runs(paths, 60, 2)).posterior < MAX_Z_SCORE


def test_rejection_sampling_with_estimated_bound():
    paths = rejection_sample(MODEL.first(2), READINGS[:2], 6000, np.random.default_rng(0), burn_in=1000)
    assert compute_posterior(2).compute_z_scores(split_into_runs(paths, 60, 2)).posterior < MAX_Z_SCORE


def test_rejection_sampling_stops_at_proposal_limit():
    paths = rejection_sample(MODEL, READINGS, 5, np.random.default_rng(0), log_bound=50.0, most_proposals=700)
    assert paths.shape == (3, 3, 0)


def test_sampling_and_importance_resampling():
    paths = sir(MODEL.first(2), READINGS[:2], 800, np.random.default_rng(0), proposals=200)
    assert compute_posterior(2).compute_z_scores(split_into_runs(paths, 40, 2), precision=0.1).posterior < MAX_Z_SCORE
