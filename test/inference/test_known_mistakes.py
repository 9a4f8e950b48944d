"""Mutation tests: deliberately wrong variants must fail the statistical checks that the package passes."""

from dataclasses import replace

import numpy as np
import pytest

from inference.exact import (
    MAX_Z_SCORE,
    MIN_FAILURE_Z_SCORE,
    MODEL,
    READINGS,
    ROOM,
    compute_log_likelihood,
    compute_posterior,
    run_filters,
    sample_prior,
)
from inference.test_move_kernels import compute_z_scores_after_move
from probloc_ros.geometry.pose import Pose, wrap
from probloc_ros.inference.backtracking import Backtrack
from probloc_ros.inference.fitness import Fitness, average_log_weight, log_average_weight
from probloc_ros.inference.history import Step
from probloc_ros.inference.moves.drift import Drift
from probloc_ros.inference.moves.grid import Grid
from probloc_ros.inference.population import ParticleSet
from probloc_ros.models.motion import Motion
from probloc_ros.models.ray_sensor import RayLikelihood, RaySensor, fan

TRUTH = np.array([[2.0], [2.0], [0.3]])


@pytest.mark.parametrize(
    ("move", "keeps_evidence"),
    [
        (Grid([(0.3, 0.3, 0.15)]), True),
        (Drift([1.0]), True),
        (Grid([(0.3, 0.3, 0.15)], backward="fast"), False),
        (Drift([1.0], "smcp3"), False),
    ],
)
def test_prior_backward_kernel_underestimates_evidence_of_narrow_likelihood(move, keeps_evidence):
    narrow_model, readings = replace(MODEL.first(1), sensor=RaySensor(ROOM, 0.04)), np.array([[2.35, 1.7, 2.0]])
    evidence = np.exp(compute_log_likelihood(sample_prior(1)[1][0], readings[0], 0.04)).mean()
    runs = run_filters(30, 1000, narrow_model.steps(readings), remedies=[move], resample_below=1)
    evidence_ratios = np.exp([run.log_evidence for run in runs]) / evidence
    assert evidence_ratios.mean() == pytest.approx(1, abs=0.15) if keeps_evidence else np.median(evidence_ratios) < 0.3


class AcceptsOnTheSmcp3Weight(Drift):
    def apply(self, filter):
        step, old = filter.current, filter.population
        super().apply(filter)
        accepted = self.accept(filter.population.log_weights - old.log_weights, filter.rng)
        filter.replace(step.moved_to(np.where(accepted, filter.population.attempts, old.attempts), old.log_weights), "")


def test_accepting_on_smcp3_weight_biases_posterior():
    assert compute_z_scores_after_move(Drift([1.0])).posterior < MAX_Z_SCORE
    assert compute_z_scores_after_move(AcceptsOnTheSmcp3Weight([1.0], "smcp3")).posterior > MIN_FAILURE_Z_SCORE


class SumsBothWeights(Drift):
    def apply(self, filter):
        step, old = filter.current, filter.population
        super().apply(filter)
        new = filter.population
        accepted = new.log_weights - old.log_weights > filter.rng.logistic(size=len(old))
        total = np.logaddexp(old.log_weights, new.log_weights)
        filter.replace(step.moved_to(np.where(accepted, new.attempts, old.attempts), total), "")


def test_summing_both_weights_inflates_evidence():
    assert (
        max(compute_posterior().compute_z_scores(run_filters(40, 500, remedies=[Drift([0.3], "boltzmann")]), 0.1))
        < MAX_Z_SCORE
    )
    errors = compute_posterior().compute_z_scores(run_filters(40, 500, remedies=[SumsBothWeights([0.3], "smcp3")]), 0.1)
    assert errors.evidence > MIN_FAILURE_Z_SCORE
    assert errors.posterior < MAX_Z_SCORE


class ReusesLaterWeights(Backtrack):
    """Truncates the paths of the latest particles but keeps their weights."""

    def rewind(self, filter, history, depth):
        last, kept = history[-1].population, history[:-1]
        truncated = history[-1].before.take(last.parents, last.log_weights)
        filter.restore([*kept[:-1], replace(kept[-1], population=truncated)] if kept else [], truncated)

    def pool(self, filter, runs):
        super().pool(filter, runs[1:])


class SumsPooledEvidence(Backtrack):
    def pool(self, filter, runs):
        super().pool(filter, runs)
        filter.replace(filter.population.with_evidence(filter.population.log_evidence + np.log(len(runs))), "")


def compute_backtracking_z_scores(backtrack):
    return compute_posterior().compute_z_scores(run_filters(40, 1000, remedies=[backtrack((1,))]), 0.1)


def test_backtracking_with_later_weights_double_counts_scans():
    assert max(compute_backtracking_z_scores(Backtrack)) < MAX_Z_SCORE
    assert min(compute_backtracking_z_scores(ReusesLaterWeights)) > MIN_FAILURE_Z_SCORE


def test_summing_pooled_evidence_inflates_it():
    assert compute_backtracking_z_scores(SumsPooledEvidence).evidence > MIN_FAILURE_Z_SCORE


def make_step(poses, log_weights, beams=41, sigma=0.1):
    sensor, rays = RaySensor(ROOM, sigma), fan(beams)
    scan = RayLikelihood(sensor, rays, sensor.sample(TRUTH, rays, np.random.default_rng(0))[0])
    population = ParticleSet(poses, poses, np.array(log_weights), np.zeros(poses.shape[1], np.int64))
    return Step(Motion.from_control(0, 0, 1, 1), scan, ParticleSet.at(Pose()), population, [1.0])


@pytest.mark.parametrize(
    ("function", "log_weights", "is_fit"),
    [(log_average_weight, [-np.inf, 0.0], False), (average_log_weight, [0.0, -1e3], True)],
)
def test_unweighted_fitness_is_affected_by_zero_weight_particles(function, log_weights, is_fit):
    step = make_step(np.hstack([TRUTH, TRUTH + 1]), log_weights)
    assert Fitness(function)(step) == is_fit
    assert Fitness(function, weighted=False)(step) != is_fit


def test_fixed_fitness_threshold_fails_for_other_lidars():
    def classifies_correctly(is_fit, beams, sigma):
        right, wrong = TRUTH, TRUTH + np.array([[6 * sigma], [0], [0]])
        return is_fit(make_step(right, [0.0], beams, sigma)) and not is_fit(make_step(wrong, [0.0], beams, sigma))

    def exceeds_fixed_threshold(step):
        return step.sensor.log_sensor(step.population.poses)[0] > -100

    lidars = [(41, 0.1), (5, 0.1), (9, 0.02), (1081, 0.3)]
    assert [classifies_correctly(Fitness(), *lidar) for lidar in lidars] == [True, True, True, True]
    assert [classifies_correctly(exceeds_fixed_threshold, *lidar) for lidar in lidars] == [True, False, False, False]


def test_one_based_ray_indices_shift_fan():
    def is_symmetric(rays):
        readings = RaySensor(ROOM).ideal(np.array([[1.0], [2.0], [0.0]]), rays)[0]
        return np.allclose(readings, readings[::-1])

    rays = fan(41, 4.0)
    assert rays[2] == pytest.approx(-2.0 + 0.1 * np.arange(41))
    assert is_symmetric(rays)
    assert not is_symmetric(rays + np.array([[0], [0], [0.1]]))


class Unwrapped(Motion):
    def log_motion(self, previous, poses):
        residual = poses[2] - wrap(previous[2] + self.expected[2])
        return super().log_motion(previous, poses) - 0.5 * (residual**2 - wrap(residual) ** 2) / self.noise[2] ** 2


def test_unwrapped_yaw_density_biases_posterior_at_pi():
    def compute_z_scores(motion_class):
        steps = [(motion_class(motion.levels, motion.walls), scan) for motion, scan in MODEL.steps(READINGS)]
        return compute_posterior().compute_z_scores(run_filters(40, 500, steps, remedies=[Drift([1.0] * 3)]), 0.1)

    assert max(compute_z_scores(Motion)) < MAX_Z_SCORE
    assert compute_z_scores(Unwrapped).posterior > MIN_FAILURE_Z_SCORE
