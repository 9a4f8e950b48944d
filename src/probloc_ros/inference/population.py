"""The weighted particles of one step."""

from math import atan2, exp, log, sqrt

import numpy as np

from probloc_ros.arrays import Floats, Ints
from probloc_ros.geometry.pose import Pose
from probloc_ros.geometry.se2 import compute_cos_sin, wrap_angle
from probloc_ros.geometry.symmetric import Symmetric, Vector
from probloc_ros.jit import kernel


class ParticleSet:
    """An immutable set of weighted particles with their moments.

    `attempts` are the latent poses, and `poses` are the poses after collisions are resolved. `parents` are indices into
    the previous step's particles. The mean of exp(`log_weights`) is the evidence; `weights` are normalized. `spread` is
    the RMS distance of the particles from their mean, in m. The last `spare` particles have zero weight and serve only
    as ancestors of later particles.
    """

    __slots__ = (
        "attempts",
        "covariance",
        "ess",
        "labels",
        "log_evidence",
        "log_weights",
        "mean",
        "parents",
        "poses",
        "spare",
        "spread",
        "weights",
    )

    def __init__(self, attempts: Floats, poses: Floats, log_weights: Floats, parents: Ints, spare: int = 0) -> None:
        self.attempts = attempts
        self.poses = poses
        self.log_weights = log_weights
        self.parents = parents
        self.labels: Ints | None = None  # each particle's mode, which only a `MixtureFilter` assigns
        self.weights, self.log_evidence, self.ess, mean, self.covariance = _compute_moments(poses, log_weights)
        self.mean = Pose._make(mean)
        self.spare = spare
        self.spread = sqrt(self.covariance[0] + self.covariance[3])

    @classmethod
    def at(cls, pose: Pose) -> "ParticleSet":
        """Return a set of one particle at `pose`."""
        poses = np.array(pose, np.float64).reshape(3, 1)
        return cls(poses, poses, np.zeros(1), np.zeros(1, np.int64))

    def __len__(self) -> int:
        return len(self.log_weights)

    def take(self, indices: Ints, log_weights: Floats) -> "ParticleSet":
        """Return the particles at `indices`, with the weights `log_weights`."""
        attempts = self.attempts.take(indices, axis=1)
        poses = self.poses.take(indices, axis=1)
        return ParticleSet(attempts, poses, log_weights, self.parents[indices])

    def with_evidence(self, log_evidence: float) -> "ParticleSet":
        """Return a copy whose weights are scaled to the mean exp(`log_evidence`)."""
        log_weights = self.log_weights + (log_evidence - self.log_evidence)
        return ParticleSet(self.attempts, self.poses, log_weights, self.parents, self.spare)

    def with_ancestors(self, attempts: Floats, poses: Floats, parents: Ints) -> "ParticleSet":
        """Return a copy with the given zero-weight ancestor particles. The distribution and evidence are unchanged."""
        weighted_count = len(self) - self.spare
        spare = len(parents)
        return ParticleSet(
            np.hstack([self.attempts[:, :weighted_count], attempts]),
            np.hstack([self.poses[:, :weighted_count], poses]),
            np.append(
                self.log_weights[:weighted_count] + log((weighted_count + spare) / len(self)), np.full(spare, -np.inf)
            ),
            np.append(self.parents[:weighted_count], parents),
            spare,
        )


@kernel
def _compute_moments(poses: Floats, log_weights: Floats) -> tuple[Floats, float, float, Vector, Symmetric]:
    """Return the normalized weights, log mean weight, effective sample size, mean and covariance."""
    count = len(log_weights)
    best = 0
    total = 0.0
    for i in range(count):
        best = i if log_weights[i] > log_weights[best] else best
    weights = np.empty(count)
    for i in range(count):
        weights[i] = exp(log_weights[i] - log_weights[best]) if log_weights[best] > -np.inf else 1.0
        total += weights[i]
    squares = x = y = c = s = 0.0
    for i in range(count):
        w = weights[i] = weights[i] / total
        squares = squares + w * w
        x = x + w * poses[0, i]
        y = y + w * poses[1, i]
        dc, ds = compute_cos_sin(poses[2, i])
        c, s = c + w * dc, s + w * ds
    yaw = atan2(s, c)
    xx = xy = xa = yy = ya = aa = 0.0
    for i in range(count):
        w, dx, dy, da = weights[i], poses[0, i] - x, poses[1, i] - y, wrap_angle(poses[2, i] - yaw)
        xx, xy, xa = xx + w * dx * dx, xy + w * dx * dy, xa + w * dx * da
        yy, ya, aa = yy + w * dy * dy, ya + w * dy * da, aa + w * da * da
    return weights, log_weights[best] + log(total / count), 1 / squares, (x, y, yaw), (xx, xy, xa, yy, ya, aa)
