import numpy as np
import pytest
from scipy.stats import norm

from inference.exact import wrap_angle
from probloc_ros.models.motion import Motion

LEVELS = np.array(
    [(0.5, 0.1, 0.3, 0.1, 0.05, 0.1, 0.7), (0.5, 0.1, 0.3, 0.3, 0.2, 0.3, 0.2), (0, 0, 0, 1, 1, 0.5, 0.1)]
)


def compute_steps(previous, poses):
    (dx, dy, turned), c, s = poses - previous, np.cos(previous[2]), np.sin(previous[2])
    return np.array([c * dx + s * dy, c * dy - s * dx, wrap_angle(turned)])


@pytest.mark.parametrize("count", [1, 2, 3])
def test_density_matches_mixture_in_previous_frame(count):
    rng, levels = np.random.default_rng(0), LEVELS[:count]
    previous = rng.uniform(-3.1, 3.1, (3, 500))
    poses = Motion(LEVELS[:2]).sample(previous, rng)
    steps = compute_steps(previous, poses).T
    density = sum(level[6] * norm.pdf(steps, level[:3], level[3:6]).prod(axis=1) for level in levels)
    expected = np.log(density)
    assert Motion(levels).log_motion(previous, poses) == pytest.approx(expected)


def test_sample_moments_match_mixture():
    previous = np.tile([[1.0], [2.0], [3.0]], 200_000)
    steps = compute_steps(previous, Motion(LEVELS).sample(previous, np.random.default_rng(0)))
    assert steps.mean(axis=1) == pytest.approx(LEVELS[:, 6] @ LEVELS[:, :3], abs=0.004)
    assert (steps**2).mean(axis=1) == pytest.approx(LEVELS[:, 6] @ (LEVELS[:, :3] ** 2 + LEVELS[:, 3:6] ** 2), rel=0.04)


def test_initial_covariance_widens_every_mode():
    sigmas = Motion(LEVELS).add_covariance((0.09, 0.0, 0.0, 0.04, 0.0, 0.01)).levels[:, 3:6]
    assert sigmas**2 == pytest.approx(np.minimum(LEVELS[:, 3:6] ** 2 + (0.09, 0.04, 0.01), (np.inf, np.inf, 1)))
