"""A fixed-point smoother, which revises the poses of labeled scans as later scans arrive.

With F the Jacobian of a step, P the covariance before it and P- the predicted one, a label's gain G is multiplied by
P F' / P- at each step, and passes that step's correction on to the label.
"""

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from probloc_ros.arrays import Floats
from probloc_ros.errors import InputError
from probloc_ros.geometry.gaussian_mixture import predict_gaussian
from probloc_ros.geometry.pose import Pose, wrap
from probloc_ros.geometry.se2 import between, compose, subtract_poses
from probloc_ros.geometry.symmetric import Symmetric, Vector, as_matrix
from probloc_ros.integrity.estimate import SmoothedPose
from probloc_ros.integrity.monitor import add_map_error
from probloc_ros.registration.tracker import Registration

MAX_LABEL_AGE = 32  # keyframes for which a label is revised


class FilterState(NamedTuple):
    """The tracker at a scan."""

    registration: Registration
    odometry: Vector  # the pose in the lidar odometry frame
    map_sigma: float  # m
    step: tuple[Vector, Symmetric]  # to this scan, before the map's correction


@dataclass
class _Label:
    stamp: float
    odometry: Vector
    age: int = 0  # keyframes
    pose: Pose | None = None
    covariance: Floats | None = None
    gain: Floats = field(default_factory=lambda: np.eye(3))


class FixedPointSmoother:
    """A label is active for `MAX_LABEL_AGE` keyframes, or until a kidnap. It then keeps its last value."""

    def __init__(self) -> None:
        self._labels: dict[Hashable, _Label] = {}
        self.active_labels: list[_Label] = []
        self._previous: FilterState | None = None

    def add_label(self, name: Hashable, stamp: float, odometry: Vector, state: FilterState | None) -> None:
        """Label the latest scan. `state` is None if there is no pose yet."""
        if name in self._labels:
            raise InputError(f"The label {name!r} is in use. Forget it first, or choose another.")
        label = self._labels[name] = _Label(stamp, odometry)
        self.active_labels.append(label)
        self._previous = state
        if state:
            _attach_label(label, state)

    def get_pose(self, name: Hashable) -> SmoothedPose:
        """Return the current estimate for a label."""
        if (label := self._labels.get(name)) is None:
            raise InputError(f"There is no label {name!r}. Record it with predict first.")
        return SmoothedPose(label.stamp, label.pose, label.covariance)

    def remove_label(self, name: Hashable) -> None:
        """Remove a label."""
        self.get_pose(name)
        label = self._labels.pop(name)
        self.active_labels = [other for other in self.active_labels if other is not label]

    def freeze_labels(self) -> None:
        """Stop revising the labels, because later scans are independent of them."""
        self.active_labels = []

    def update_labels(self, state: FilterState, has_restarted: bool, is_keyframe: bool) -> None:
        """Revise the labels after a committed step. If the tracker `has_restarted`, they move rigidly with it."""
        previous, self._previous = self._previous, state
        if previous is None or has_restarted:
            for label in self.active_labels:
                _attach_label(label, state)
            return
        before, after = previous.registration, state.registration
        mean, prior = predict_gaussian(before.pose, before.covariance, *state.step)
        jacobian = np.eye(3)
        jacobian[:2, 2] = before.pose[1] - mean[1], mean[0] - before.pose[0]
        factor = np.linalg.solve(as_matrix(prior), jacobian @ as_matrix(before.covariance)).T
        correction = np.array(subtract_poses(after.pose, mean))
        reduction = as_matrix(after.covariance) - as_matrix(prior)
        for label in self.active_labels:
            assert label.pose is not None
            assert label.covariance is not None
            label.gain = label.gain @ factor
            x, y, yaw = (label.pose + label.gain @ correction).tolist()
            label.pose = Pose(x, y, wrap(yaw))
            label.covariance = label.covariance + label.gain @ reduction @ label.gain.T
            label.age += is_keyframe
        self.active_labels = [label for label in self.active_labels if label.age < MAX_LABEL_AGE]


def _attach_label(label: _Label, state: FilterState) -> None:
    label.pose = Pose._make(compose(state.registration.pose, between(state.odometry, label.odometry)))
    label.covariance = as_matrix(add_map_error(state.registration.covariance, state.map_sigma))
    label.gain = np.eye(3)
