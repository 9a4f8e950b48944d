import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from probloc_ros.errors import InputError
from probloc_ros.geometry.pose import Pose
from probloc_ros.geometry.segments import Segments

ROOM = Segments.from_polylines([[(0, 0), (4, 0), (4, 3), (0, 3), (0, 0)]])
FORWARD_RAY = np.zeros((3, 1))
examples = settings(deadline=None, max_examples=60, derandomize=True)


def cast_brute_force(ends, poses, rays):
    """Return the range to every segment, shaped (poses, rays, segments)."""
    starts = np.array([(1, 1j) @ Pose(*pose).transform_points(rays[:2]) for pose in poses.T])[..., None]
    inverse_rotation = np.exp(-1j * (poses[2][:, None] + rays[2]))[..., None]
    a, b = (ends[:, :2] @ (1, 1j) - starts) * inverse_rotation, (ends[:, 2:] @ (1, 1j) - starts) * inverse_rotation
    with np.errstate(all="ignore"):
        ranges = a.real + (b.real - a.real) * a.imag / (a.imag - b.imag)
    return np.where((a.imag * b.imag < 0) & (ranges >= 0), ranges, np.inf)


@examples
@given(
    seed=st.integers(0, 2**32),
    count=st.integers(1, 200),
    size=st.sampled_from([(1, 1), (30, 20), (500, 2)]),
    origin=st.sampled_from([0.0, -40.0, 5e5]),
    max_range=st.sampled_from([0.5, 10.0, np.inf]),
)
def test_ray_casting_matches_brute_force(seed, count, size, origin, max_range):
    rng = np.random.default_rng(seed)
    starts = origin + rng.uniform(0, size, (count, 2))
    ends = np.hstack([starts, starts + rng.normal(0, 0.1, (count, 2)) * size])
    poses = np.vstack([(origin + rng.uniform(-0.3, 1.3, (23, 2)) * size).T, rng.uniform(-7, 7, 23)])
    rays = rng.normal(0, (0.2, 0.2, 3), (31, 3)).T
    expected = cast_brute_force(ends, poses, rays)
    expected[expected > max_range] = np.inf
    ranges, hits = Segments(ends).trace_rays(poses, rays, max_range)
    np.testing.assert_allclose(ranges, expected.min(axis=2), rtol=1e-5, atol=1e-5)
    np.testing.assert_array_equal(hits, np.where(np.isfinite(ranges), expected.argmin(axis=2), -1))


@examples
@given(x=st.floats(0.01, 3.99), y=st.floats(0.01, 2.99))
def test_no_ray_escapes_through_a_corner_or_along_an_axis(x, y):
    dx, dy = (ROOM.ends[:, :2] - (x, y)).T
    angles = [*np.arctan2(dy, dx), 0, np.pi / 2, np.pi, -np.pi / 2]
    ranges = ROOM.cast_rays(np.array([[x], [y], [0]]), np.outer((0, 0, 1), angles))
    np.testing.assert_allclose(ranges[0], [*np.hypot(dx, dy), 4 - x, 3 - y, x, y], atol=1e-6)


@examples
@given(seed=st.integers(0, 2**32))
def test_step_bounces_off_first_wall(seed):
    rng = np.random.default_rng(seed)
    starts = rng.uniform(0, (4, 3, 6), (50, 3)).T
    attempts = starts + rng.normal(0, 2, (3, 50))
    for start, attempt, end in zip(starts.T, attempts.T, ROOM.bounce_steps(starts, attempts, 0.1).T, strict=True):
        step = (attempt - start)[:2]
        fractions = (np.where(step > 0, (4, 3), 0) - start[:2]) / step
        expected, axis = attempt.copy(), fractions.argmin()
        if fractions[axis] <= 1:
            expected[:2] = start[:2] + fractions[axis] * step
            expected[axis] -= 0.1 * np.sign(step[axis])
        np.testing.assert_allclose(end, expected, atol=1e-9)


def test_rotation_at_wall_does_not_bounce():
    start, attempt = np.array([[[4.0], [1], [0]], [[4.0], [1], [2]]])
    np.testing.assert_array_equal(ROOM.bounce_steps(start, attempt, 0.1), attempt)


@pytest.mark.parametrize("invalid_value", [np.nan, np.inf, -np.inf, 1e300])
def test_non_finite_pose_hits_nothing(invalid_value):
    poses = np.array([[invalid_value, 1, 0], [1, invalid_value, 0], [1, 1, 0]]).T
    np.testing.assert_allclose(ROOM.cast_rays(poses, FORWARD_RAY)[:, 0], [np.inf, np.inf, 3])
    assert ROOM.cast_rays(np.array([[1], [1], [np.nan]]), FORWARD_RAY).item() == np.inf


def test_degenerate_segments_and_empty_batches():
    pose = np.array([[-1.0], [0], [0]])
    for ends in ([], [[0, 0, 0, 0]], [[0, 0, 5, 0]]):
        assert Segments(ends).cast_rays(pose, FORWARD_RAY).item() == np.inf
    assert ROOM.cast_rays(np.empty((3, 0)), FORWARD_RAY).shape == (0, 1)
    assert ROOM.cast_rays(pose, np.empty((3, 0))).shape == (1, 0)
    with pytest.raises(InputError, match="not finite"):
        Segments([[0, 0, np.nan, 1]])
