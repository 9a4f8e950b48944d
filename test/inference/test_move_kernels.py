"""Each MCMC move leaves the posterior unchanged, and each SMCP3 move is properly weighted."""

from itertools import product

import numpy as np
import pytest

from inference import exact
from inference.exact import MAX_Z_SCORE, MODEL, NOISE, STEPS
from probloc_ros.errors import InputError
from probloc_ros.geometry.pose import Pose, wrap
from probloc_ros.inference.filter import ParticleFilter
from probloc_ros.inference.history import Step
from probloc_ros.inference.moves.block import Block
from probloc_ros.inference.moves.drift import Drift
from probloc_ros.inference.moves.grid import Grid
from probloc_ros.inference.population import ParticleSet
from probloc_ros.inference.resampling import resample

PARENT = np.array([[0.9], [1.8], [3.25]])  # The last control ends 0.1 m from the wall.
SPACING = np.array([0.13, 0.2, 0.1])


def make_filter_at_posterior(count):
    """Return a filter with `count` paths sampled from the exact posterior."""
    rng, (attempts, poses, log_weights) = np.random.default_rng(0), exact.sample_prior()
    selected_indices = rng.permutation(resample(np.exp(log_weights) / np.exp(log_weights).sum(), count, rng))
    filter, evidence = ParticleFilter(MODEL.start, rng, count), np.full(count, exact.compute_posterior().log_evidence)
    for t, (motion, scan) in enumerate(STEPS):
        population = ParticleSet(
            attempts[t].take(selected_indices, 1),
            poses[t].take(selected_indices, 1),
            evidence,
            np.arange(count) * (t > 0),
        )
        filter.restore([*filter.history, Step(motion, scan, filter.population, population, [1.0])], population)
    return filter


def compute_z_scores_after_move(move):
    filter = make_filter_at_posterior(6000)
    before = filter.paths().poses
    for _ in range(6):
        move.run(filter)
    poses, log_weights = filter.paths()
    assert (poses[-1] != before[-1]).any(axis=0).mean() > 0.8
    return exact.compute_posterior().compute_z_scores(
        list(zip(np.split(poses, 100, 2), np.split(log_weights, 100), strict=True))
    )


@pytest.mark.parametrize(
    "move", [Drift((1.5, 0.7)), Drift((1.5, 0.7), "boltzmann"), Grid([SPACING]), Block(2, (1, 0.5)), Block(5, (1, 0.5))]
)
def test_move_leaves_posterior_invariant(move):
    assert max(compute_z_scores_after_move(move)) < MAX_Z_SCORE


def compute_log_target(attempts):
    poses = exact.bounce_off_walls(PARENT, attempts)
    prior = exact.compute_log_prior(attempts, exact.predict_pose(PARENT, exact.CONTROLS[1]))
    return prior + exact.compute_log_likelihood(poses, exact.READINGS[2])


def make_lattice(*sides):
    return np.array(list(product(*[np.arange(side) - (side - 1) / 2 for side in sides]))).T


def apply_move(move, attempts, rng):
    """Return the result of `move` on particles at the latent poses `attempts`, weighted by the target."""
    filter, count = ParticleFilter(Pose(*PARENT[:, 0]), rng, 1), attempts.shape[1]
    attempts = np.array([attempts[0], attempts[1], wrap(attempts[2])])
    population = ParticleSet(attempts, attempts, compute_log_target(attempts), np.zeros(count, np.int64))
    filter.restore([Step(*STEPS[2], filter.population, population, [1.0])], population)
    move.run(filter)
    return filter.population


class ScriptedGenerator:
    """A random generator stub that returns the given choices."""

    def __init__(self, **choices):
        self.choices = choices

    def gumbel(self, size):
        return 1e6 * np.eye(size[1])[self.choices["picks"]]

    def integers(self, high, size):
        return self.choices["origin_indices"]

    def standard_normal(self, shape):
        return self.choices["normals"]


DESTINATIONS = [np.array([[0.17], [1.7], [3.1]]), np.array([[-0.07], [1.5], [-3.0]])]  # The second is inside the wall.


@pytest.mark.parametrize("destination", DESTINATIONS)
@pytest.mark.parametrize("shape", [(3, 3, 3), (4, 1, 2)])
@pytest.mark.parametrize("backward", ["symmetric", "fast", "exact"])
def test_grid_move_is_properly_weighted(backward, shape, destination):
    offsets = make_lattice(*shape) * SPACING[:, None]
    point_count = offsets.shape[1]
    selected_indices, origin_indices = np.indices((point_count, point_count if backward == "symmetric" else 1)).reshape(
        2, -1
    )
    centres = destination - offsets[:, selected_indices]
    origins = centres + offsets[:, origin_indices] if backward == "symmetric" else centres
    totals = [np.exp(compute_log_target(centre[:, None] + offsets)).sum() for centre in centres.T]
    probabilities = np.exp(compute_log_target(destination)) / totals * point_count / len(selected_indices)
    after = apply_move(
        Grid([SPACING], shape, backward),
        origins,
        ScriptedGenerator(picks=selected_indices, origin_indices=origin_indices),
    )
    assert np.allclose(after.attempts, destination)
    assert probabilities @ np.exp(after.log_weights) == pytest.approx(
        np.exp(compute_log_target(destination))[0], rel=1e-6
    )


def test_grid_move_samples_in_proportion_to_target():
    grid = DESTINATIONS[0] + make_lattice(3, 1, 1) * SPACING[:, None]
    after = apply_move(Grid([SPACING], (3, 1, 1), "fast"), DESTINATIONS[0].repeat(20000, 1), np.random.default_rng(0))
    frequencies = np.unique(after.attempts[0], return_counts=True)[1] / 20000
    assert frequencies == pytest.approx(
        np.exp(compute_log_target(grid)) / np.exp(compute_log_target(grid)).sum(), abs=0.012
    )


def test_exact_backward_kernel_is_conditional_of_prior_and_forward_kernel():
    offsets, destination = make_lattice(3, 3, 3) * SPACING[:, None], DESTINATIONS[0]
    origins = destination - offsets
    after = apply_move(Grid([SPACING], backward="exact"), origins, ScriptedGenerator(picks=np.arange(27)))
    assert (
        np.ptp(
            after.log_weights
            - compute_log_target(origins)
            + exact.compute_log_likelihood(exact.bounce_off_walls(PARENT, origins), exact.READINGS[2])
        )
        < 1e-6
    )


@pytest.mark.parametrize("destination", DESTINATIONS)
@pytest.mark.parametrize("factor", [0.3, 0.9])
def test_smcp3_drift_is_properly_weighted(factor, destination):
    normals = make_lattice(25, 25, 25) * 0.5
    probabilities = np.exp(-0.5 * (normals**2).sum(axis=0)) * (0.5 / np.sqrt(2 * np.pi)) ** 3
    after = apply_move(
        Drift([factor], "smcp3"), destination - factor * NOISE * normals, ScriptedGenerator(normals=normals)
    )
    assert np.allclose(after.attempts, destination)
    assert probabilities @ np.exp(after.log_weights) == pytest.approx(
        np.exp(compute_log_target(destination))[0], rel=1e-6
    )


@pytest.mark.parametrize("walk", [Drift, Block])
@pytest.mark.parametrize(("factor", "target"), [(20.0, 0.25), (0.02, 0.25), (1.0, 0.6)])
def test_walk_adapts_to_target_rate_and_resets(walk, factor, target):
    filter, move = make_filter_at_posterior(300), walk(factors=[factor], target_rate=target)
    for _ in range(25):
        move.run(filter)
    adapted_move = walk(factors=[factor * move.scale])
    for _ in range(5):
        adapted_move.run(filter)
    assert adapted_move.acceptance_rate == pytest.approx(target, abs=0.06)
    move.reset()
    assert (move.scale, move.runs, move.proposed, move.seconds) == (1, 0, 0, 0)


def test_block_move_preserves_earlier_steps_and_bounds_their_size():
    filter = ParticleFilter(MODEL.start, np.random.default_rng(0), 50)
    filter.run(STEPS)
    steps, populations = list(filter.history), [step.population for step in filter.history]
    for _ in range(4):
        Block(3, [0.5]).run(filter)
    assert [step.population for step in steps] == populations
    assert [len(step.population) for step in filter.history] == [100, 100, 50]
    for old, step in zip(populations[:2], list(filter.history)[1:], strict=True):
        assert (step.before.log_evidence, *step.before.mean) == pytest.approx((old.log_evidence, *old.mean))


@pytest.mark.parametrize(
    "create_move",
    [
        lambda: Drift(()),
        lambda: Drift([0.0]),
        lambda: Drift(rule="gibbs"),
        lambda: Drift(target_rate=1.0),
        lambda: Drift(rule="smcp3", target_rate=0.3),
        lambda: Grid(backward="slow"),
        lambda: Block(0),
    ],
)
def test_invalid_move_options_are_rejected(create_move):
    with pytest.raises(InputError, match="Give"):
        create_move()
