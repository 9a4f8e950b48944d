"""The informed proposal is properly weighted for any fit, and has lower variance than the bootstrap proposal."""

from functools import cache

import numpy as np
import pytest
from scipy.special import logit
from scipy.stats import norm

from inference import exact
from inference.exact import MAX_Z_SCORE, MIN_FAILURE_Z_SCORE, ROOM, Posterior, run_filters
from probloc_ros.geometry.pose import Pose
from probloc_ros.inference import proposal
from probloc_ros.inference.backtracking import Backtrack
from probloc_ros.inference.moves.drift import Drift
from probloc_ros.inference.moves.grid import Grid
from probloc_ros.inference.proposal import BOOTSTRAP, Proposal
from probloc_ros.maps.field import DistanceField
from probloc_ros.models.beams import select_beams
from probloc_ros.models.motion import Motion
from probloc_ros.models.scan import Observation, Scan
from probloc_ros.models.sensor import FIT_ROWS, GRADIENT, INFORMATION, LOG_LIKELIHOOD
from probloc_ros.registration.likelihood_field import LikelihoodFieldModel

START = Pose(2.3, 1.7, 2.9)
TRUTH = [(2.36, 1.66, 2.93), (1.66, 1.9, -3.08)]
MOTION_MODES = [
    np.array([(0, 0, 0, 0.08, 0.05, 0.04, 1.0)]),
    np.array(
        [
            (0.6, 0.05, 0.2, 0.06, 0.03, 0.03, 0.6),
            (0.6, 0.05, 0.2, 0.18, 0.09, 0.09, 0.3),
            (0.4, 0.0, 0.0, 0.3, 0.3, 0.2, 0.1),
        ]
    ),
]


@cache
def make_likelihoods():
    sensor, angles = (
        LikelihoodFieldModel(DistanceField(ROOM), sigma=0.1, independent_beams=8),
        np.arange(24) * np.pi / 12,
    )
    ranges = [np.minimum(*exact.cast_to_walls(x, y, yaw + angles)) for x, y, yaw in TRUTH]
    return [sensor.given(select_beams(Observation(Scan(0.0, each, 0.0, np.pi / 12), Pose()), 24)) for each in ranges]


def make_steps(count=3):
    motions = [Motion(levels[:count]) for levels in MOTION_MODES]
    for motion in motions:
        motion.levels[:, 6] /= motion.levels[:, 6].sum()
    return list(zip(motions, make_likelihoods(), strict=True))


@cache
def compute_posterior(count=3):
    """Integrate the posterior over logistic Sobol points around the true poses.

    The likelihood is the package's, because only the proposal is under test. The motion model is independent.
    """
    poses, log_weights = [np.array(START)[:, None]], 0.0
    for levels, truth, scan, points in zip(
        MOTION_MODES, TRUTH, make_likelihoods(), exact.generate_sobol_points(6, 18).reshape(2, 3, -1), strict=True
    ):
        poses.append(np.array(truth)[:, None] + 0.035 * logit(points))
        (dx, dy, turn), c, s = poses[-1] - poses[-2], np.cos(poses[-2][2]), np.sin(poses[-2][2])
        displacements = np.array([c * dx + s * dy, c * dy - s * dx, exact.wrap_angle(turn)]).T
        motion = sum(level[6] * norm.pdf(displacements, level[:3], level[3:6]).prod(axis=1) for level in levels[:count])
        density = (points * (1 - points) / 0.035).prod(axis=0)
        log_weights += np.log(1e-300 + motion / levels[:count, 6].sum() / density) + scan.log_sensor(poses[-1])
    return Posterior.from_samples(poses[1:], log_weights)


@pytest.mark.parametrize(("levels", "starts"), [(1, 1), (3, 1), (3, 16)])
def test_posterior_and_evidence_are_unbiased(levels, starts):
    runs = run_filters(200, 300, make_steps(levels), START, proposal=Proposal(starts=starts))
    assert max(compute_posterior(levels).compute_z_scores(runs)) < MAX_Z_SCORE


def test_evidence_is_unbiased_with_few_particles_and_default_moves():
    runs = run_filters(
        1000, 5, make_steps(), START, remedies=[Drift(), Grid(), Backtrack(proposal=Proposal(starts=16))]
    )
    assert max(compute_posterior().compute_z_scores(runs, precision=0.1)) < MAX_Z_SCORE


class InaccurateFitLikelihood:
    """A likelihood whose fit has the wrong mode, gradient, curvature and value."""

    def __init__(self, scan):
        self.log_sensor = scan.log_sensor

    def fit(self, priors):
        fits = np.zeros((FIT_ROWS, priors.shape[1]))
        fits[:3] = priors[:3] + np.array([[0.2], [-0.1], [0.1]])
        fits[GRADIENT:INFORMATION] = [[1.0], [-2.0], [0.5]]
        fits[INFORMATION:LOG_LIKELIHOOD] = [[30.0], [-15.0], [5.0], [20.0], [0.0], [60.0]]
        fits[LOG_LIKELIHOOD] = np.arange(priors.shape[1])
        return fits


def test_inaccurate_fit_is_unbiased_with_collisions():
    steps = [(motion, InaccurateFitLikelihood(scan)) for motion, scan in exact.STEPS]
    assert max(exact.compute_posterior().compute_z_scores(run_filters(100, 1000, steps))) < MAX_Z_SCORE


def test_omitting_proposal_density_is_detected(monkeypatch):
    draw = proposal.Proposal.draw
    monkeypatch.setattr(Proposal, "draw", lambda *arguments: draw(*arguments)._replace(log_ratios=0.0))
    assert min(compute_posterior().compute_z_scores(run_filters(100, 300, make_steps(), START))) > MIN_FAILURE_Z_SCORE


def test_evidence_variance_is_below_bootstrap():
    def compute_evidence_variance(**options):
        return np.var([run.log_evidence for run in run_filters(100, 64, make_steps(), START, **options)])

    assert compute_evidence_variance() < compute_evidence_variance(proposal=BOOTSTRAP) / 4
