"""Checks that the pose that a tf2 listener gets is the estimated one.

The transform from map to odom is post-dated, so a listener composes a correction that is `tolerance` seconds old
with the current odometry. That is wrong after a jump of either, and while another node publishes either.
"""

from collections import deque
from enum import IntEnum
from math import hypot

from probloc_ros.geometry.pose import Pose

SETTLING_TIME = 0.5  # s after TF is right again, so that every listener notices that its plan is invalid
_MAX_ERROR = (0.4, 0.3)  # m and rad between a listener's pose and the estimate
_MAX_HOLD = 20.0  # s beyond `tolerance`. A fault that ends later than this comes from an invalid stamp.


class TransformFault(IntEnum):
    """The reasons for a wrong pose in TF. Of several, the first is reported."""

    ODOMETRY_CONFLICT = 0
    CORRECTION_CONFLICT = 1
    MISSING_ODOMETRY = 2
    RELOCALIZATION = 3
    ODOMETRY_JUMP = 4
    STALE_CORRECTION = 5


class TransformMonitor:
    """Mirrors the corrections in a listener's buffer. All times are stamps in seconds."""

    def __init__(self, tolerance: float) -> None:
        self.tolerance = tolerance
        self._sent: deque[tuple[float, Pose]] = deque()
        self._faults: dict[TransformFault, tuple[float, str]] = {}  # the stamp at which each ends, and its cause

    def record_correction(self, stamp: float, correction: Pose) -> None:
        """Record a transform from map to odom that was published with `stamp`."""
        self._sent.append((stamp, correction))

    def clear_corrections(self) -> None:
        """Forget the published transforms, because a new series of stamps begins."""
        self._sent.clear()

    def clear_faults(self) -> None:
        """Forget all faults, because the clock was reset."""
        self._faults.clear()

    def record_fault(self, fault: TransformFault, end_stamp: float, cause: str) -> None:
        """Report `fault` until a scan stamped `end_stamp` or later has been used."""
        self._faults[fault] = end_stamp, cause

    def record_relocalization(self, stamp: float) -> None:
        """Record that the correction jumps at `stamp`."""
        cause = "The pose has jumped. TF follows after transform_tolerance."
        self.record_fault(TransformFault.RELOCALIZATION, self._get_settled_stamp(stamp), cause)

    def check_correction(self, stamp: float, correction: Pose, odometry: Pose) -> bool:
        """Compare a new `correction` with the published ones, at the base's `odometry`. Return whether they agree."""
        sent = self._sent
        while len(sent) > 1 and sent[1][0] <= stamp:
            sent.popleft()
        if not sent:
            return True
        expected = correction.compose(odometry)
        # The newest transform reveals a jump. The one in effect now reveals drift that accumulated over `tolerance`.
        for index, end_stamp in (-1, self._get_settled_stamp(stamp)), (0, stamp + SETTLING_TIME):
            if not expected.is_within(published := sent[index][1].compose(odometry), _MAX_ERROR):
                x, y, yaw = expected.between(published)
                cause = (
                    f"TF is {hypot(x, y):.2f} m and {abs(yaw):.2f} rad from the estimate until the post-dated "
                    "transform expires. If this recurs, check the odometry or lower transform_tolerance."
                )
                self._extend_fault(stamp, end_stamp, cause)
                return False
        return True

    def get_fault(self, stamp: float) -> tuple[TransformFault, str] | None:
        """Return the first fault in effect and its cause, given the `stamp` of the latest scan that was used."""
        for fault in sorted(self._faults):
            end_stamp, cause = self._faults[fault]
            if 0 < end_stamp - stamp < self.tolerance + _MAX_HOLD:
                return fault, cause
            if 0 <= stamp - end_stamp < _MAX_HOLD:  # A second lidar's older stamp must not bring it back.
                del self._faults[fault]
        return None

    def _extend_fault(self, stamp: float, end_stamp: float, cause: str) -> None:
        """Record a stale correction. During a relocalization it is part of that, and prolongs it."""
        fault = TransformFault.STALE_CORRECTION
        if (relocalization := self._faults.get(TransformFault.RELOCALIZATION)) and relocalization[0] > stamp:
            fault, cause = TransformFault.RELOCALIZATION, relocalization[1]
        earlier_end, _ = self._faults.get(fault, (end_stamp, ""))
        self.record_fault(fault, max(end_stamp, min(earlier_end, self._get_settled_stamp(stamp))), cause)

    def _get_settled_stamp(self, stamp: float) -> float:
        return max(stamp + self.tolerance, self._sent[-1][0] if self._sent else stamp) + SETTLING_TIME
