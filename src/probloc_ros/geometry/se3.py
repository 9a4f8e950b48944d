"""SE(3) transforms as tuples of floats. NumPy's call overhead would exceed the arithmetic.

The literals are floats, because CPython's fast path for arithmetic needs operands of one type.
"""

from math import acos, atan2, cos, isfinite, sin, sqrt

from probloc_ros.geometry.pose import Pose

Rigid = tuple[float, float, float, float, float, float, float]  # x, y, z, then the quaternion's x, y, z, w
IDENTITY: Rigid = (0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 1.0)
_new = tuple.__new__  # twice as fast as a named tuple's constructor


def to_se3(pose: Pose, upside_down: bool = False) -> Rigid:
    """Return the planar `pose` as an SE(3) transform, rolled by pi if `upside_down`."""
    x, y, yaw = pose
    c, s = cos(yaw / 2), sin(yaw / 2)
    return (x, y, 0.0, c, s, 0.0, 0.0) if upside_down else (x, y, 0.0, 0.0, 0.0, s, c)


def to_se2(rigid: Rigid) -> Pose:
    """Return the x, y and yaw of `rigid`."""
    x, y, _, i, j, k, w = rigid
    return _new(Pose, (x, y, atan2(2.0 * (w * k + i * j), w * w + i * i - j * j - k * k)))


def normalize_rotation(rigid: Rigid) -> Rigid | None:
    """Return `rigid` with a unit quaternion; None if a value is not finite or the quaternion is zero."""
    x, y, z, i, j, k, w = rigid
    norm = sqrt(i * i + j * j + k * k + w * w)
    if norm < 1e-6 or not isfinite(x + y + z + norm):
        return None
    return (x, y, z, i / norm, j / norm, k / norm, w / norm)


def compose(outer: Rigid, inner: Rigid) -> Rigid:
    """Return the product `outer * inner`."""
    x, y, z, i, j, k, w = outer
    a, b, c, p, q, r, s = inner
    u, v, t = 2.0 * (j * c - k * b), 2.0 * (k * a - i * c), 2.0 * (i * b - j * a)  # 2 (i, j, k) x (a, b, c)
    return (
        x + a + w * u + j * t - k * v,
        y + b + w * v + k * u - i * t,
        z + c + w * t + i * v - j * u,
        w * p + i * s + j * r - k * q,
        w * q + j * s + k * p - i * r,
        w * r + k * s + i * q - j * p,
        w * s - i * p - j * q - k * r,
    )


def invert(rigid: Rigid) -> Rigid:
    """Return the inverse transform."""
    x, y, z, i, j, k, w = rigid
    return compose((0.0, 0.0, 0.0, -i, -j, -k, w), (-x, -y, -z, 0.0, 0.0, 0.0, 1.0))


def to_matrix(rigid: Rigid) -> tuple[tuple[float, float, float, float], ...]:
    """Return the rows of the 3 x 4 matrix [R | t]."""
    x, y, z, i, j, k, w = rigid
    return (
        (1.0 - 2.0 * (j * j + k * k), 2.0 * (i * j - k * w), 2.0 * (i * k + j * w), x),
        (2.0 * (i * j + k * w), 1.0 - 2.0 * (i * i + k * k), 2.0 * (j * k - i * w), y),
        (2.0 * (i * k - j * w), 2.0 * (j * k + i * w), 1.0 - 2.0 * (i * i + j * j), z),
    )


def extract_tilt(rigid: Rigid) -> Rigid:
    """Return the roll and pitch of `rigid` as a transform, without its translation and yaw."""
    _, _, _, i, j, k, w = rigid
    half = to_se2(rigid).yaw / 2
    c, s = cos(half), sin(half)
    return (0.0, 0.0, 0.0, c * i + s * j, c * j - s * i, c * k - s * w, c * w + s * k)


def rotate(rigid: Rigid, vector: tuple[float, float, float]) -> tuple[float, float, float]:
    """Return `vector` rotated from the child frame of `rigid` into its parent frame."""
    return compose((0.0, 0.0, 0.0, *rigid[3:]), (*vector, 0.0, 0.0, 0.0, 1.0))[:3]


def interpolate(start: Rigid, end: Rigid, fraction: float) -> Rigid:
    """Interpolate from `start` (`fraction` 0) to `end` (1): linearly in position and by slerp in rotation, like tf2."""
    x, y, z, i, j, k, w = start
    a, b, c, p, q, r, s = end
    dot = i * p + j * q + k * r + w * s
    start_weight, end_weight = 1.0 - fraction, fraction
    if (cosine := abs(dot)) < 1.0 - 1e-12:
        angle = acos(cosine)
        sine = sin(angle)
        start_weight, end_weight = sin(start_weight * angle) / sine, sin(end_weight * angle) / sine
    if dot < 0.0:
        end_weight = -end_weight
    return (
        x + fraction * (a - x),
        y + fraction * (b - y),
        z + fraction * (c - z),
        start_weight * i + end_weight * p,
        start_weight * j + end_weight * q,
        start_weight * k + end_weight * r,
        start_weight * w + end_weight * s,
    )
