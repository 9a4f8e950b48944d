"""The transform from the map frame to the odometry frame, which is the part of the estimate that Nav2 uses."""

from collections.abc import Callable, Iterable
from math import hypot
from typing import NamedTuple

from probloc_ros.geometry.pose import Pose
from probloc_ros.integrity.estimate import Estimate, Hypothesis

_MAX_CORRECTION_DISTANCE = 0.5  # m. A larger step is a relocalization.
_MAX_CORRECTION_ANGLE = 0.35  # rad
_INITIAL_POSE_SCALE = 4.0  # on both limits, until an initial pose has been registered to a scan


class Relocalization(NamedTuple):
    """A jump of the base's pose on the map."""

    stamp: float
    start: Pose
    end: Pose


class MapToOdomCorrection:
    """`correction` is the transform from the map to the odometry frame.

    It follows one hypothesis, confirmed or not, and jumps only to an initial pose or to a hypothesis that two
    consecutive scans confirm. With `wait_for_operator`, that jump is the `candidate` until `accept_candidate`.
    """

    def __init__(self, wait_for_operator: bool = False) -> None:
        self.wait_for_operator = wait_for_operator
        self.correction: Pose | None = None  # None until there is an initial pose or a confirmed hypothesis
        self.candidate: Relocalization | None = None
        self.is_following = False  # whether the latest estimate is of the hypothesis that it follows
        self._odometry = Pose()
        self._is_unregistered = False  # whether an initial pose has yet to be confirmed
        self._is_other_confirmed = False  # whether the latest estimate confirmed another hypothesis

    @property
    def pose(self) -> Pose | None:
        """The base's pose according to `correction`, at the latest estimate's odometry."""
        return self.correction and self.correction.compose(self._odometry)

    def set_pose(self, pose: Pose, odometry: Pose) -> bool:
        """Move to an initial `pose`, before the next `update`. Return whether that is a jump."""
        self._odometry = odometry
        current = self.pose
        self._move_to(pose)
        self.stop_following()
        self.is_following = self._is_unregistered = True
        return current is not None and not _is_near(current, pose)

    def stop_following(self) -> None:
        """Keep `correction`, but treat the next estimate as one of an unrelated hypothesis."""
        self.candidate = None
        self.is_following = False
        self._is_other_confirmed = False

    def update(
        self, estimate: Estimate, odometry: Pose, hypotheses: Callable[[], Iterable[Hypothesis]] = tuple
    ) -> Relocalization | None:
        """Apply `estimate`, given the base's pose in TF's odometry frame at its stamp. Return the jump, if any.

        `hypotheses` is `Localizer.hypotheses`: it keeps the followed hypothesis updated while another is better.
        """
        previous = self.pose
        self._odometry = odometry
        current = self.pose
        pose = estimate.pose
        is_same_hypothesis = "relocate" not in estimate.remedies
        if estimate.state == "lost" and pose and current and previous:
            # A fit to a scan that matches nothing can land anywhere. `previous` allows for a reset of the odometry.
            is_same_hypothesis &= _is_near(current, pose) or _is_near(previous, pose)
        is_confirmed = estimate.state == "tracking"
        is_near_initial_pose = (
            self._is_unregistered and current and pose and _is_near(current, pose, _INITIAL_POSE_SCALE)
        )
        was_following = self.is_following and (is_same_hypothesis or is_near_initial_pose)
        was_other_confirmed = self._is_other_confirmed and is_same_hypothesis
        self._is_unregistered &= is_same_hypothesis and not is_confirmed
        self.stop_following()
        if pose is None:
            return None
        if (was_following or _is_near(current, pose)) if current else is_confirmed:
            self._move_to(pose)
            self.is_following = True
        elif current and is_confirmed:
            self._is_other_confirmed = True
            self.candidate = Relocalization(estimate.stamp, current, pose) if was_other_confirmed else None
            return None if self.wait_for_operator else self.accept_candidate()
        elif current:
            self._move_to(next((each.pose for each in hypotheses() if _is_near(current, each.pose)), current))
        return None

    def accept_candidate(self) -> Relocalization | None:
        """Jump to the candidate. Return the jump; None if there is no candidate."""
        if relocation := self.candidate:
            self.set_pose(relocation.end, self._odometry)
            self._is_unregistered = False
        return relocation

    def _move_to(self, pose: Pose) -> None:
        self.correction = pose.compose(self._odometry.inverse())


def _is_near(pose: Pose, other: Pose, scale: float = 1.0) -> bool:
    x, y, turn = pose.between(other)
    return hypot(x, y) < scale * _MAX_CORRECTION_DISTANCE and abs(turn) < scale * _MAX_CORRECTION_ANGLE
