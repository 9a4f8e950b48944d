"""Rooms, tasks and goals, drawn for RViz."""

import numpy as np
from std_msgs.msg import Header
from visualization_msgs.msg import MarkerArray

from probloc_ros.goals.tracker import GoalEstimate
from probloc_ros.maps.tasks import TaskGraph
from probloc_ros.ros import shapes

_OUTLINE_COLOUR = (0.45, 0.5, 0.6, 0.9)
_TEXT_COLOUR = (0.1, 0.1, 0.15, 1.0)
_DONE_COLOUR = (0.1, 0.6, 0.3, 0.9)
_PENDING_COLOUR = (0.9, 0.4, 0.05)


def build_goal_markers(agenda: TaskGraph, belief: GoalEstimate, header: Header) -> MarkerArray:
    """Return markers whose opacity shows probability. The completed tasks of the most probable goal are green."""
    plan = agenda.plan
    markers = []
    for index, (name, outline) in enumerate(zip(plan.rooms, plan.outlines, strict=True)):
        probability = belief.locations.get(name, 0.0)
        (low, high) = outline.compute_bounds()
        x, y = low + (high - low) * (0.5, 0.85)  # Tasks tend to lie in the middle.
        colour = (0.15, 0.4, 0.9, 0.15 + 0.85 * probability)
        markers.append(
            shapes.build_lines(outline.ends, 0.04 + 0.1 * probability, colour, header=header, ns="rooms", id=index)
        )
        markers.append(shapes.build_label(x, y, name, 0.3, _OUTLINE_COLOUR, header=header, ns="room names", id=index))
    doors = np.array([door[1:] for door in plan.doorways], np.float64).reshape(-1, 2).T
    markers.append(shapes.build_spheres(doors, 0.1, _OUTLINE_COLOUR, header=header, ns="doorways"))

    done = belief.done[next(iter(belief.goals))]
    for index, (name, (x, y, radius)) in enumerate(agenda.tasks.items()):
        colour = _DONE_COLOUR if name in done else (*_PENDING_COLOUR, 0.2 + 0.8 * belief.tasks[name])
        markers.append(shapes.build_disc(x, y, radius, colour, header=header, ns="tasks", id=index))
        markers.append(
            shapes.build_label(x, y - radius - 0.2, name, 0.3, _TEXT_COLOUR, header=header, ns="task names", id=index)
        )

    corners = np.vstack(list(plan.rooms.values()))
    table = "\n".join(f"{probability:.0%} {goal}" for goal, probability in belief.goals.items())
    middle = float(corners[:, 0].mean())
    top = float(corners[:, 1].max()) + 0.5 + 0.25 * len(belief.goals)
    markers.append(shapes.build_label(middle, top, table, 0.5, (*_PENDING_COLOUR, 1.0), header=header, ns="goals"))
    return MarkerArray(markers=markers)
