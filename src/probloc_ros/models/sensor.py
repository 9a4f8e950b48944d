"""The interface between a particle filter and a sensor model."""

from math import sqrt
from typing import Protocol, runtime_checkable

from probloc_ros.arrays import Floats
from probloc_ros.geometry.symmetric import Symmetric
from probloc_ros.jit import kernel
from probloc_ros.models.beams import Beams

# The rows of a table of fits, which has a column for each. About the mode, with d = pose - mode,
# log likelihood = LOG_LIKELIHOOD + GRADIENT . d - d' INFORMATION d / 2.
MODE = 0
GRADIENT = 3
INFORMATION = 6
LOG_LIKELIHOOD = 12
FIT_ROWS = 13
# The rows of a table of Gaussian priors, each with the pose at which the optimization starts,
# and how far in m the beams may end from their surfaces there.
MEAN = 0
COVARIANCE = 3
START = 9
SEARCH_RADIUS = 12
PRIOR_ROWS = 13
LEVER_ARM = 3.0  # m; converts a heading error into the displacement of a typical endpoint


class Likelihood(Protocol):
    """A sensor model applied to one scan. In a localizer it weights the particles and the hypotheses."""

    def log_sensor(self, poses: Floats) -> Floats:
        """Return the log likelihood of the scan from each of the `poses` (3, n)."""


@runtime_checkable
class FittedLikelihood(Likelihood, Protocol):
    """A likelihood that can locate its own optima, which the informed proposal needs."""

    def fit(self, priors: Floats) -> Floats:
        """Return a table of fits for a table of `priors`."""


class SensorModel(Protocol):
    """Constructed once for a map, then applied to many scans."""

    def given(self, beams: Beams) -> Likelihood:
        """Return the likelihood of `beams`."""


@kernel
def compute_search_radius(covariance: Symmetric) -> float:
    """Return how far in m the beams may end from their surfaces, from a pose with this `covariance`."""
    return 2 * sqrt(0.5 * (covariance[0] + covariance[3]) + LEVER_ARM**2 * covariance[5])
