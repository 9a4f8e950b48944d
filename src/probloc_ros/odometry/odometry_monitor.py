"""Detects jumps and a second publisher in the transform from the odometry frame to the base."""

from math import hypot, inf, remainder, tau
from typing import NamedTuple

from probloc_ros.geometry.pose import Pose
from probloc_ros.geometry.se3 import to_se2
from probloc_ros.geometry.transform_buffer import is_jump
from probloc_ros.geometry.transform_tree import Transform

CONFLICT_TIMEOUT = 3.0  # s without a switch between two publishers, after which their conflict has ended
_MIN_SEPARATION = 0.1  # m. Publishers that agree this well do no harm.
_TURN_RADIUS = 2.0  # m at which a rotation is converted to a distance
_MIN_SWITCH_COUNT = 3  # One outlier sample gives one switch.
_PRIMARY_TIMEOUT = 0.3  # s without a sample from the first publisher, after which the second one is used
_MAX_JUMP_DURATION = 0.1  # s. A drive that restarts is silent for a while, which must not hide its jump.
_new = tuple.__new__  # twice as fast as a named tuple's constructor


class _Sample(NamedTuple):
    stamp: float
    pose: Pose


class OdometryMonitor:
    """TF does not identify publishers, so two are recognised by samples that alternate between two trajectories.

    `accept_transform` rejects the second trajectory's samples, so that the filter gets consistent odometry.
    """

    def __init__(self, odom_frame: str, base_frame: str) -> None:
        self.jump_stamp: float | None = None  # of the latest jump; the reader may clear it
        self.conflict_stamp: float | None = None  # of the latest switch between two publishers; likewise
        self.latest_stamp = -inf  # of the last sample to arrive
        self.max_separation = 0.0  # m between the two publishers' positions; 0 if there has been no conflict
        self._odom_frame = odom_frame
        self._base_frame = base_frame
        self._parents: dict[str, str] = {}
        self._base_ancestors = [base_frame]
        self._previous: _Sample | None = None
        self._other = _Sample(-inf, Pose())  # the last sample of the trajectory that `_previous` is not on
        self._is_secondary = False  # whether `_previous` is on the second trajectory
        self._is_other_secondary = False
        self._switch_count = 0
        self._switch_stamp = -inf

    def accept_transform(self, transform: Transform, static: bool = False) -> bool:
        """Inspect any transform. Return False if it is odometry from a second publisher."""
        stamp, parent, child, rigid = transform
        if self._parents.get(child) != parent:
            self._set_parent(child, parent)
        if static or parent != self._odom_frame or child not in self._base_ancestors:
            return True
        previous = self._previous
        self._previous = sample = _new(_Sample, (stamp, to_se2(rigid)))
        self.latest_stamp = stamp
        if previous and (step := _compute_distance(previous.pose, sample.pose)) > _MIN_SEPARATION:
            self._classify_step(previous, sample, step)
        if self._is_secondary and abs(stamp - self._other.stamp) > _PRIMARY_TIMEOUT:
            self._is_secondary = False
            self._is_other_secondary = True
        return not self._is_secondary

    def describe_conflict(self) -> str:
        """Return a message about the two publishers."""
        return (
            f'Two nodes publish the transform from "{self._odom_frame}" to "{self._base_frame}": it alternates between '
            f"poses up to {self.max_separation:.2f} m apart. Disable one, usually the drive's if an EKF runs."
        )

    def _set_parent(self, child: str, parent: str) -> None:
        self._parents[child] = parent
        self._base_ancestors = frames = [self._base_frame]
        while (ancestor := self._parents.get(frames[-1])) and ancestor not in frames:
            frames.append(ancestor)

    def _classify_step(self, previous: _Sample, sample: _Sample, step: float) -> None:
        duration = abs(sample.stamp - previous.stamp)
        if is_jump(step, min(duration, _MAX_JUMP_DURATION)):
            self.jump_stamp = sample.stamp
        other = self._other
        if (other_age := abs(sample.stamp - other.stamp)) < CONFLICT_TIMEOUT:
            other_step = _compute_distance(other.pose, sample.pose)
            # Out-of-order samples of one trajectory alternate too, but at the speed of that trajectory.
            speed = other_step / max(other_age, 1e-3)
            if other_step < step / 2 and step > _MIN_SEPARATION + 2 * speed * duration:
                self._record_switch(previous, sample)
                return
            if step < _compute_distance(other.pose, previous.pose) / 2:
                return  # fast motion along one trajectory
        self._other = previous
        self._is_secondary = self._is_other_secondary = False

    def _record_switch(self, previous: _Sample, sample: _Sample) -> None:
        is_repeated = abs(sample.stamp - self._switch_stamp) < CONFLICT_TIMEOUT
        self._switch_count = self._switch_count + 1 if is_repeated else 1
        # A step to a new trajectory leaves `_other` on the first one, so the switch that follows returns to that.
        self._is_secondary = self._is_other_secondary
        self._is_other_secondary = not self._is_secondary
        self._switch_stamp = sample.stamp
        self._other = previous
        if self._switch_count >= _MIN_SWITCH_COUNT:
            self.conflict_stamp = sample.stamp
            x, y, _ = previous.pose.between(sample.pose)
            self.max_separation = max(self.max_separation, hypot(x, y), 0.01)


def _compute_distance(start: Pose, end: Pose) -> float:
    distance, arc = hypot(end[0] - start[0], end[1] - start[1]), _TURN_RADIUS * abs(remainder(end[2] - start[2], tau))
    return distance if distance > arc else arc
