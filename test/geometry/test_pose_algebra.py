"""Property-based tests of pose algebra and symmetric matrix kernels against NumPy."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from probloc_ros.geometry import se2, symmetric
from probloc_ros.geometry.pose import Pose, wrap

examples = settings(deadline=None, max_examples=60, derandomize=True)
metres, angles = st.floats(-1000, 1000), st.floats(-100, 100)
poses = st.builds(Pose, metres, metres, angles)
factors = st.lists(st.floats(-3, 3), min_size=9, max_size=9).map(lambda entries: np.reshape(entries, (3, 3)))


def to_homogeneous(pose):
    x, y, yaw = pose
    return np.array([[np.cos(yaw), -np.sin(yaw), x], [np.sin(yaw), np.cos(yaw), y], [0, 0, 1]])


def approx(value):
    return pytest.approx(value, abs=1e-8)


@examples
@given(angles)
def test_wrapping_preserves_direction(angle):
    for wrapped in wrap(angle), se2.wrap_angle(angle):
        assert abs(wrapped) <= np.pi + 1e-12
        assert np.exp(1j * wrapped) == approx(np.exp(1j * angle))
    assert se2.compute_cos_sin(angle) == pytest.approx((np.cos(angle), np.sin(angle)), abs=1e-12)


@examples
@given(poses, poses)
def test_pose_composition_matches_matrix_product(a, b):
    for composed in a.compose(b), se2.compose(a[:], b[:]), se2.compose_batch(np.array(a).reshape(3, 1), b[:])[:, 0]:
        assert to_homogeneous(composed) == approx(to_homogeneous(a) @ to_homogeneous(b))
    for step in a.between(b), se2.between(a[:], b[:]), a.inverse().compose(b):
        assert to_homogeneous(a) @ to_homogeneous(step) == approx(to_homogeneous(b))
    assert a.transform_points(np.array(b[:2])[:, None])[:, 0] == approx(a.compose(b)[:2])


@examples
@given(factors, poses)
def test_symmetric_kernels_match_numpy(factor, vector):
    full = factor @ factor.T + 0.1 * np.eye(3)
    packed = tuple(full[np.triu_indices(3)].tolist())
    inverse, determinant = symmetric.invert_matrix(packed)
    assert symmetric.as_matrix(symmetric.add_matrices(packed, packed)) == approx(2 * full)
    assert symmetric.multiply_vector(packed, vector[:]) == approx(full @ vector)
    assert symmetric.compute_quadratic_form(packed, vector[:]) == pytest.approx(vector @ full @ vector)
    assert symmetric.as_matrix(inverse) == approx(np.linalg.inv(full))
    assert determinant == approx(np.linalg.det(full))
    assert np.tril(symmetric.as_matrix(symmetric.compute_cholesky(packed))) == approx(np.linalg.cholesky(full))


@examples
@given(poses, angles)
def test_rotate_diagonal_is_diagonal_in_rotated_frame(diagonal, heading):
    rotation, rotated = (
        to_homogeneous((0, 0, heading)),
        symmetric.as_matrix(symmetric.rotate_diagonal(*diagonal, heading)),
    )
    assert rotation.T @ rotated @ rotation == approx(np.diag(diagonal))
