"""Parses and validates an initial pose."""

from math import hypot, isfinite
from typing import Any, NamedTuple

import numpy as np

from probloc_ros.arrays import Floats
from probloc_ros.errors import InputError
from probloc_ros.geometry.pose import Pose
from probloc_ros.geometry.se3 import Rigid, normalize_rotation, to_se2
from probloc_ros.io.messages import PLANAR_COVARIANCE_INDICES, normalize_frame_id, parse_rigid_transform

_MAX_DISTANCE_FROM_MAP = 100.0  # m


class InitialPose(NamedTuple):
    """The arguments of `Localizer.set_pose`."""

    pose: Pose
    covariance: Floats | None = None
    odometry: Pose | None = None

    def check_near_map(self, origin: Pose, shape: tuple[int, ...], resolution: float) -> None:
        """Raise InputError if the pose is far outside the grid with this origin, shape and resolution."""
        x, y, _ = origin.between(self.pose)
        rows, columns = shape
        distance = hypot(max(-x, x - columns * resolution, 0), max(-y, y - rows * resolution, 0))
        if distance > _MAX_DISTANCE_FROM_MAP:
            raise InputError(f"the pose is {distance:.0f} m off the map.")


def parse_initial_pose(message: Any, frame: str) -> InitialPose:
    """Convert a PoseWithCovarianceStamped; raise InputError if it is not a valid pose in `frame`."""
    check_frame(message, frame)
    rigid = parse_rigid_transform(message.pose.pose.position, message.pose.pose.orientation)
    covariance = np.asarray(message.pose.covariance)[PLANAR_COVARIANCE_INDICES].reshape(3, 3)
    return InitialPose(validate_pose(rigid, covariance), covariance)


def check_frame(message: Any, frame: str) -> None:
    """Raise InputError unless the header of `message` names `frame`."""
    if normalize_frame_id(message.header.frame_id) != frame:
        raise InputError(f'it is in the frame "{message.header.frame_id}". Give it in "{frame}".')


def validate_pose(rigid: Rigid, covariance: Floats) -> Pose:
    """Return the planar part of `rigid`. Raise InputError if it or its 3 x 3 `covariance` is invalid."""
    if not (all(map(isfinite, rigid)) and np.isfinite(covariance).all()):
        raise InputError("it contains NaN or infinity.")
    if not (normalized := normalize_rotation(rigid)) or abs(sum(part * part for part in rigid[3:]) - 1) > 0.05:
        raise InputError(f"its quaternion {rigid[3:]} does not have length 1.")
    if (covariance.diagonal() < 0).any():
        raise InputError("it has a negative variance.")
    if np.linalg.eigvalsh((covariance + covariance.T) / 2)[0] < -1e-6:
        raise InputError("its covariance is not positive semi-definite. Send zeros if it is not known.")
    return to_se2(normalized)
