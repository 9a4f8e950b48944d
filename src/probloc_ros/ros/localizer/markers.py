"""RViz markers for the hypotheses and the state."""

import textwrap
from collections.abc import Sequence
from typing import Any

from geometry_msgs.msg import Vector3
from std_msgs.msg import Header
from visualization_msgs.msg import Marker, MarkerArray

from probloc_ros.geometry.pose import Pose
from probloc_ros.integrity.estimate import Estimate, Hypothesis
from probloc_ros.integrity.health import LocalizationStatus
from probloc_ros.localizer.hypothesis_selection import DISPLAYED_HYPOTHESIS_COUNT
from probloc_ros.ros import messages, shapes
from probloc_ros.ros.localizer.diagnostics import ERROR_STATES

_OK_COLOUR = (0.0, 0.6, 0.3, 1.0)
_WARNING_COLOUR = (0.9, 0.55, 0.0, 1.0)
_ERROR_COLOUR = (0.85, 0.1, 0.1, 1.0)
_CANDIDATE_COLOUR = (0.6, 0.1, 0.8, 1.0)
_MAX_ALTERNATIVES = DISPLAYED_HYPOTHESIS_COUNT - 1
_ARROW_SCALE = Vector3(x=0.7, y=0.12, z=0.12)  # m
_LABEL_HEIGHT = 0.4  # m
_LABEL_OFFSET = 0.6  # m from the pose
_CAUSE_HEIGHT = 0.25  # m
_CAUSE_WIDTH = 48  # characters


def build_hypothesis_markers(
    estimate: Estimate, hypotheses: Sequence[Hypothesis], status: LocalizationStatus, frame: str
) -> MarkerArray:
    """Return the state and its cause as text beside the robot, and an arrow and a probability for each alternative."""
    header = messages.build_header(estimate.stamp, frame)
    robot = estimate.pose or (hypotheses[0].pose if hypotheses else Pose())
    colour = _OK_COLOUR if status.is_localized else _ERROR_COLOUR if status.state in ERROR_STATES else _WARNING_COLOUR
    markers = [Marker(header=header, action=Marker.DELETEALL)]
    if status.state == "awaiting_operator":
        colour = _CANDIDATE_COLOUR
        markers.append(_build_arrow(header, robot, colour, ns="candidate"))
    markers.append(_build_label(header, robot, status.state, colour, ns="state"))
    if lines := textwrap.wrap(status.cause, _CAUSE_WIDTH):
        y = robot.y - _LABEL_OFFSET - _CAUSE_HEIGHT * len(lines) / 2
        text = "\n".join(lines)
        markers.append(shapes.build_label(robot.x, y, text, _CAUSE_HEIGHT, colour, header=header, ns="cause"))
    alternatives = [hypothesis for hypothesis in hypotheses if hypothesis.pose != robot]
    for index, (pose, probability) in enumerate(alternatives[:_MAX_ALTERNATIVES]):
        markers.append(_build_arrow(header, pose, _WARNING_COLOUR, ns="alternatives", id=index))
        markers.append(_build_label(header, pose, f"{probability:.0%}", _WARNING_COLOUR, ns="probabilities", id=index))
    return MarkerArray(markers=markers)


def _build_arrow(header: Header, pose: Pose, colour: shapes.Colour, **fields: Any) -> Marker:
    return shapes.build_marker(
        Marker.ARROW, _ARROW_SCALE, colour, header=header, pose=messages.build_pose(pose), **fields
    )


def _build_label(header: Header, pose: Pose, text: str, colour: shapes.Colour, **fields: Any) -> Marker:
    return shapes.build_label(pose.x, pose.y + _LABEL_OFFSET, text, _LABEL_HEIGHT, colour, header=header, **fields)
