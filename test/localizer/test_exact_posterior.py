"""`Localizer.particles()` against the posterior of the motions and likelihoods in `Localizer.history`.

The reference is a quadrature over whole paths on Sobol points. It shares only the likelihood with the filter.
"""

from functools import cache

import numpy as np
import pytest
from scipy.special import ndtri

from inference import exact
from probloc_ros.geometry.pose import Pose
from probloc_ros.inference import filter as particle_filter
from probloc_ros.inference.moves.move import Move
from probloc_ros.inference.proposal import Proposal
from probloc_ros.localizer.localizer import Localizer
from probloc_ros.settings import Settings
from synthetic_scans import get_map, simulate_drive

# The heading straddles +-pi.
RUN = simulate_drive("room", Pose(7.5, 2.5, 3.13), Pose(0.5, 0.0, 0.005), 3, period=1.0)
INITIAL_POSE = RUN[0][1].compose(Pose(0.05, -0.04, 0.02))
RUN_COUNT = 60
SETTINGS = {
    "default": Settings(),
    "bootstrap": Settings(proposal="bootstrap", remedies=(), particles=400),
    "always": Settings(rejuvenation="always", remedies=("backtrack", "drift", "grid", "block")),
}


def run_filter(settings, seed):
    localizer = Localizer(get_map("room"), settings, seed)
    localizer.set_pose(INITIAL_POSE, np.zeros((3, 3)))
    for observation, _ in RUN:
        localizer.request_update()
        localizer.observe(observation)
    return localizer


@cache
def compute_reference():
    """Return the posterior of the last pose, and the steps that define it."""
    steps = run_filter(SETTINGS["default"], 0).history
    assert len(steps) == len(RUN)
    points = exact.generate_sobol_points(4 * len(steps), 17).reshape(len(steps), 4, -1)
    poses, log_weights = np.array(INITIAL_POSE)[:, None], 0.0
    for step, uniforms in zip(steps, points, strict=True):
        levels = step.motion.levels[np.searchsorted(step.motion.levels[:-1, 6].cumsum(), uniforms[3])].T
        forward, left, turn = levels[:3] + levels[3:6] * ndtri(uniforms[:3])
        cos, sin = np.cos(poses[2]), np.sin(poses[2])
        poses = poses + np.array([cos * forward - sin * left, sin * forward + cos * left, turn])
        log_weights = log_weights + step.sensor.log_sensor(poses)
    return exact.Posterior.from_samples(poses[None], log_weights), steps


def compute_z_scores(settings):
    posterior, runs = compute_reference()[0], []
    for seed in range(RUN_COUNT):
        localizer = run_filter(settings, seed)
        poses, weights = localizer.particles()
        log_evidence = localizer.history[-1].population.log_evidence
        runs.append((poses[None], np.log(weights * len(weights) + 1e-300) + log_evidence))
    return posterior.compute_z_scores(runs, precision=0.15)


@pytest.mark.parametrize("name", SETTINGS)
def test_particles_match_exact_posterior(name):
    for step, expected in zip(run_filter(SETTINGS[name], 1).history, compute_reference()[1], strict=True):
        assert step.sensor.model == expected.sensor.model
        np.testing.assert_array_equal(step.motion.levels, expected.motion.levels)
    assert max(compute_z_scores(SETTINGS[name])) < exact.MAX_Z_SCORE


def omit_proposal_ratio(monkeypatch):
    draw = Proposal.draw
    monkeypatch.setattr(Proposal, "draw", lambda *arguments: draw(*arguments)._replace(log_ratios=0.0))


def resample_by_square_root(monkeypatch):
    resample = particle_filter.resample
    monkeypatch.setattr(particle_filter, "resample", lambda w, *rest: resample(w**0.5 / np.sum(w**0.5), *rest))


def temper_acceptance_ratio(monkeypatch):
    accept = Move.accept
    monkeypatch.setattr(Move, "accept", lambda self, log_ratios, rng: accept(self, 0.3 * log_ratios, rng))


@pytest.mark.parametrize(
    ("name", "inject_fault"),
    [("default", omit_proposal_ratio), ("bootstrap", resample_by_square_root), ("always", temper_acceptance_ratio)],
)
def test_wrong_weights_are_detected(name, inject_fault, monkeypatch):
    compute_reference()
    inject_fault(monkeypatch)
    assert compute_z_scores(SETTINGS[name]).posterior > exact.MIN_FAILURE_Z_SCORE
