"""Validates poses that users give, and keeps an initial pose until a scan can use it."""

from typing import NamedTuple

import numpy as np

from probloc_ros.arrays import Floats
from probloc_ros.errors import InputError
from probloc_ros.geometry.pose import Pose

_DEFAULT_COVARIANCE = np.diag([0.25**2, 0.25**2, 0.15**2])  # of an initial pose that is given without one
_MIN_COVARIANCE = np.diag([0.07**2, 0.07**2, 0.03**2])  # added to every initial pose, because users send zeros


class PendingPose(NamedTuple):
    """An initial pose that held when the odometry read `odometry`, or else holds at the next scan."""

    pose: Pose
    covariance: Floats
    odometry: Pose | None
    confidence: float | None

    def advance_to(self, odometry: Pose) -> "PendingPose":
        """Return the same pose, moved by the odometry to the reading `odometry`."""
        return self._replace(pose=self.pose.compose((self.odometry or odometry).between(odometry)), odometry=odometry)


def build_pending_pose(
    pose: Pose, covariance: Floats | None, odometry: Pose | None, confidence: float | None
) -> PendingPose:
    """Return the validated arguments of `Localizer.set_pose`."""
    if confidence is not None and not 0 < confidence <= 1:
        raise InputError(f"The pose's confidence is {confidence}. Give a probability above 0, or None.")
    matrix = validate_covariance((*pose, *(odometry or ())), _DEFAULT_COVARIANCE if covariance is None else covariance)
    return PendingPose(Pose(*map(float, pose)), matrix + _MIN_COVARIANCE, odometry, confidence)


def validate_covariance(numbers: tuple[float, ...], covariance: Floats) -> Floats:
    """Return the symmetric part of `covariance`. Raise `InputError` if it, or the pose in `numbers`, is invalid."""
    matrix = np.array(covariance, np.float64)
    if matrix.shape != (3, 3) or not np.isfinite([*numbers, *matrix.ravel()]).all():
        raise InputError(f"The pose {numbers[:3]} needs finite numbers and a finite 3 x 3 covariance.")
    matrix = (matrix + matrix.T) / 2
    if np.linalg.eigvalsh(matrix)[0] < -1e-6:
        raise InputError("The pose's covariance is not positive semi-definite. Send zeros if it is not known.")
    return matrix
