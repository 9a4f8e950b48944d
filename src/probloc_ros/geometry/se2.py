"""SE(2) operations for kernels and for batches of poses."""

from math import factorial, tau

import numpy as np

from probloc_ros.arrays import Floats
from probloc_ros.geometry.symmetric import Symmetric, Vector
from probloc_ros.jit import kernel

_COSINE = tuple((-1) ** k / factorial(2 * k) for k in range(9, -1, -1))
_SINE = tuple((-1) ** k / factorial(2 * k + 1) for k in range(9, -1, -1))


@kernel
def wrap_angle(angle: float) -> float:
    """Return `angle` wrapped to [-pi, pi]. Unlike a modulo operation, this vectorizes."""
    return angle - tau * float(np.rint(angle / tau))


@kernel
def compute_cos_sin(angle: float) -> tuple[float, float]:
    """Return cos and sin to 1e-14 from the half-angle Taylor series. Unlike libm, this inlines and vectorizes."""
    half = 0.5 * wrap_angle(angle)
    square = half * half
    c = 0.0
    s = 0.0
    for k in range(len(_SINE)):
        c, s = c * square + _COSINE[k], s * square + _SINE[k]
    return c * c - square * s * s, 2 * half * s * c


@kernel
def compose(pose: Vector, step: Vector) -> Vector:
    """Return the pose reached by `step`, which is given in the frame of `pose`."""
    c, s = compute_cos_sin(pose[2])
    return pose[0] + c * step[0] - s * step[1], pose[1] + s * step[0] + c * step[1], wrap_angle(pose[2] + step[2])


@kernel
def between(pose: Vector, other: Vector) -> Vector:
    """Return `other` in the frame of `pose`."""
    c, s = compute_cos_sin(pose[2])
    dx = other[0] - pose[0]
    dy = other[1] - pose[1]
    return c * dx + s * dy, c * dy - s * dx, wrap_angle(other[2] - pose[2])


@kernel
def subtract_poses(pose: Vector, other: Vector) -> Vector:
    """Return `pose` - `other` componentwise, with the yaw wrapped."""
    return pose[0] - other[0], pose[1] - other[1], wrap_angle(pose[2] - other[2])


@kernel
def is_step_within(step: Vector, limits: tuple[float, float]) -> bool:
    """Return whether `step` is at most `limits` (distance in m, angle in rad)."""
    return step[0] ** 2 + step[1] ** 2 <= limits[0] ** 2 and abs(step[2]) <= limits[1]


@kernel
def sample_gaussian(centre: Vector, lower: Symmetric, normal: Vector) -> Vector:
    """Return a Gaussian sample from the mean `centre`, the Cholesky factor `lower` and standard normals `normal`."""
    x, y, a = normal
    turn = lower[2] * x + lower[4] * y + lower[5] * a
    return centre[0] + lower[0] * x, centre[1] + lower[1] * x + lower[3] * y, wrap_angle(centre[2] + turn)


@kernel
def propagate_covariance(covariance: Symmetric, pose: Vector, end: Vector) -> Symmetric:
    """Return `covariance` of `pose` propagated to first order through the noiseless step to `end`."""
    xx, xy, xa, yy, ya, aa = covariance
    u, v = pose[1] - end[1], end[0] - pose[0]
    return (
        xx + u * (2 * xa + u * aa),
        xy + u * ya + v * (xa + u * aa),
        xa + u * aa,
        yy + v * (2 * ya + v * aa),
        ya + v * aa,
        aa,
    )


@kernel
def get_pose(poses: Floats, index: int) -> Vector:
    """Return the first three rows of column `index` of `poses`."""
    return poses[0, index], poses[1, index], poses[2, index]


@kernel
def compose_batch(poses: Floats, step: Vector) -> Floats:
    """Return each of `poses` (3, n) composed with `step`."""
    out = np.empty((3, poses.shape[1]))
    for i in range(poses.shape[1]):
        out[0, i], out[1, i], out[2, i] = compose(get_pose(poses, i), step)
    return out
