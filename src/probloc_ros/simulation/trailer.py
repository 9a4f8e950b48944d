"""A trailer that drives in and parks. It blocks rays, but path planning and collisions ignore it."""

from probloc_ros.geometry.pose import Pose
from probloc_ros.geometry.segments import Segments
from probloc_ros.simulation.layouts import make_rectangle

_LENGTH = 13.0  # m
_WIDTH = 0.8  # m
_SPEED = 2.0  # m/s
_PARKING_TIME = 14.0  # s after the start
TRAILER_OUTLINE = Segments.from_polylines([make_rectangle(-_LENGTH / 2, -_WIDTH / 2, _LENGTH, _WIDTH)])


def compute_trailer_pose(parked_pose: Pose, elapsed: float) -> Pose:
    """Return the pose of the trailer's centre `elapsed` seconds after the start."""
    return parked_pose.compose(Pose(_SPEED * min(elapsed - _PARKING_TIME, 0.0)))
