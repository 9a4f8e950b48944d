"""An absolute measurement of the robot's pose, from a marker, a dock, radio ranging or GNSS."""

from typing import NamedTuple

from probloc_ros.arrays import Floats
from probloc_ros.geometry.pose import Pose

UNOBSERVED_VARIANCE = 1e6


class PoseMeasurement(NamedTuple):
    """The base's pose in the map frame at `stamp`. A variance of 1e6 or more marks a component as unobserved."""

    stamp: float
    pose: Pose
    covariance: Floats  # 3 x 3, of x, y and yaw
    source: str = ""  # a name for the diagnostics


class MeasurementStatistics(NamedTuple):
    """How one source's measurements have compared with a confirmed pose."""

    checked_count: int = 0
    rejected_count: int = 0
    consecutive_rejected_count: int = 0
