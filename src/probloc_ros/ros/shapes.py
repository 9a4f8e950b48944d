"""Markers for RViz's stock display."""

from typing import Any

from geometry_msgs.msg import Point, Vector3
from std_msgs.msg import ColorRGBA
from visualization_msgs.msg import Marker

from probloc_ros.arrays import Floats
from probloc_ros.geometry.pose import Pose
from probloc_ros.ros import messages

Colour = tuple[float, float, float, float]  # red, green, blue, opacity
_SPACE_WIDTH = 0.5  # in RViz's text units, where a line is 2 high and an A about 1.2 wide


def build_lines(ends: Floats, width: float, colour: Colour, **fields: Any) -> Marker:
    """Return a marker of the segments (n, 4), just above the floor."""
    return _build_point_list(Marker.LINE_LIST, ends.reshape(-1, 2), Vector3(x=width), colour, fields)


def build_spheres(centres: Floats, radius: float, colour: Colour, **fields: Any) -> Marker:
    """Return a marker of spheres at the points (2, n)."""
    return _build_point_list(
        Marker.SPHERE_LIST, centres.T, Vector3(x=2 * radius, y=2 * radius, z=2 * radius), colour, fields
    )


def build_disc(x: float, y: float, radius: float, colour: Colour, **fields: Any) -> Marker:
    """Return a flat cylinder marker."""
    scale = Vector3(x=2.0 * radius, y=2.0 * radius, z=0.05)
    return build_marker(Marker.CYLINDER, scale, colour, pose=messages.build_pose(Pose(x, y)), **fields)


def build_label(x: float, y: float, text: str, height: float, colour: Colour, **fields: Any) -> Marker:
    """Return a text marker that faces the viewer."""
    pose = messages.build_pose(Pose(x, y))
    pose.position.z = 0.5
    # RViz takes scale.x as the width of a space. Without it, spaces keep the size for letters 1 m high.
    return build_marker(
        Marker.TEXT_VIEW_FACING, Vector3(x=_SPACE_WIDTH * height, z=height), colour, pose=pose, text=text, **fields
    )


def _build_point_list(
    marker_type: int, points: Floats, scale: Vector3, colour: Colour, fields: dict[str, Any]
) -> Marker:
    action = Marker.ADD if len(points) else Marker.DELETE  # RViz reports an empty list as an error.
    return build_marker(
        marker_type,
        scale,
        colour,
        action=action,
        points=[Point(x=x, y=y, z=0.03) for x, y in points.tolist()],
        **fields,
    )


def build_marker(marker_type: int, scale: Vector3, colour: Colour, **fields: Any) -> Marker:
    """Return a marker of any type."""
    red, green, blue, opacity = colour
    return Marker(type=marker_type, scale=scale, color=ColorRGBA(r=red, g=green, b=blue, a=opacity), **fields)
