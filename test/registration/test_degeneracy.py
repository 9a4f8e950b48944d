"""The removal of information along a degenerate direction."""

import numpy as np
import pytest

from probloc_ros.geometry.symmetric import as_matrix
from probloc_ros.registration.gauss_newton import marginalize_direction


def test_information_stays_positive_definite_between_two_weak_directions():
    """Inverse iteration returns such a direction when two eigenvalues are close, as for a few beams."""
    direction = 0.8, 0.6, 0.0
    information = as_matrix(marginalize_direction((0.01, 0.0, 0.0, 0.02, 0.0, 1.0), direction))
    assert np.linalg.eigvalsh(information).min() > 0
    assert direction @ information @ direction == pytest.approx(1e-3 * (0.64 * 0.01 + 0.36 * 0.02))
    assert information[2, 2] == 1
