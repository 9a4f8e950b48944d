"""Parses the messages on `pose_measurement`, and describes a source that disagrees with the localizer."""

from collections.abc import Mapping
from itertools import compress
from typing import Any

import numpy as np

from probloc_ros.errors import InputError
from probloc_ros.geometry.se3 import IDENTITY
from probloc_ros.io.initial_pose import check_frame, validate_pose
from probloc_ros.io.messages import PLANAR_COVARIANCE_INDICES, parse_rigid_transform, to_seconds
from probloc_ros.models.measurement import UNOBSERVED_VARIANCE, MeasurementStatistics, PoseMeasurement

MEASUREMENT_TOPIC = "pose_measurement"
_MAX_STAMP_OFFSET = 20.0  # s; the odometry is kept for 1000 scans, which is 25 s at 40 Hz
_MIN_REJECTED_COUNT = 5
_MAX_REJECTED_FRACTION = 0.3


def parse_pose_measurement(message: Any, frame: str, topic: str) -> PoseMeasurement:
    """Convert a PoseWithCovarianceStamped; raise InputError if it is not a valid measurement in `frame`.

    Unobserved components are ignored, whatever their values. The source is named by `topic` and the observed ones.
    """
    check_frame(message, frame)
    if not (stamp := to_seconds(message.header.stamp)):
        raise InputError("its stamp is 0. Stamp it with the time of the measurement.")
    covariance = np.asarray(message.pose.covariance)[PLANAR_COVARIANCE_INDICES].reshape(3, 3)
    is_observed = ~(covariance.diagonal() >= UNOBSERVED_VARIANCE)  # NaN counts as observed, so that it is refused.
    if not is_observed.any():
        raise InputError("x, y and yaw all have a variance of 1e6 or more, so it observes nothing.")
    x, y, _, *rotation = parse_rigid_transform(message.pose.pose.position, message.pose.pose.orientation)
    qx, qy, qz, qw = rotation if is_observed[2] else IDENTITY[3:]
    covariance = np.where(np.outer(is_observed, is_observed), covariance, np.diag(UNOBSERVED_VARIANCE * ~is_observed))
    pose = validate_pose((x if is_observed[0] else 0.0, y if is_observed[1] else 0.0, 0.0, qx, qy, qz, qw), covariance)
    components = ", ".join(compress(("x", "y", "yaw"), is_observed))
    return PoseMeasurement(stamp, pose, covariance, f"{topic} ({components})")


def check_measurement_stamp(measurement: PoseMeasurement, now: float) -> None:
    """Raise InputError if the stamp is so far from `now`, on the scans' clock, that no scan will reach it."""
    if abs(offset := measurement.stamp - now) > _MAX_STAMP_OFFSET:
        raise InputError(
            f"its stamp is {abs(offset):.0f} s {'ahead of' if offset > 0 else 'behind'} the scans, "
            f"over the limit of {_MAX_STAMP_OFFSET:.0f} s. Check the source's clock."
        )


def describe_disagreements(statistics: Mapping[str, MeasurementStatistics]) -> dict[str, str]:
    """Return a message for each source that contradicts the confirmed pose often, or several times in a row."""
    return {
        source: f"The source {source} disagrees with the confirmed pose in {rejected:,} of {checked:,} measurements. "
        "Check that it gives the base's pose on this map with a realistic covariance, and that the pose is right."
        for source, (checked, rejected, consecutive) in statistics.items()
        if consecutive >= _MIN_REJECTED_COUNT or rejected >= max(_MIN_REJECTED_COUNT, _MAX_REJECTED_FRACTION * checked)
    }
