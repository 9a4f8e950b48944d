"""What the goals node publishes. All of it is latched."""

from collections.abc import Iterable

import numpy as np
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from nav_msgs.msg import Path
from rclpy.node import Node
from std_msgs.msg import String
from visualization_msgs.msg import MarkerArray

from probloc_ros.goals.tracker import GoalEstimate, GoalTracker
from probloc_ros.maps.rooms import describe_location
from probloc_ros.ros import cdr, messages, qos
from probloc_ros.ros.goals import markers

_TABLES = ("room_probabilities", "goal_probabilities", "task_probabilities", "tasks_done", "route_rooms")


class Outputs:
    """A table is a DiagnosticArray of one status, whose `values` are its rows and whose `message` is the first key."""

    def __init__(self, node: Node, tracker: GoalTracker, frame: str) -> None:
        self._tracker = tracker
        self._frame = frame
        self._tables = {topic: node.create_publisher(DiagnosticArray, topic, qos.LATCHED) for topic in _TABLES}
        self._room = node.create_publisher(String, "room", qos.LATCHED)
        self._route = node.create_publisher(Path, "route", qos.LATCHED)
        self._markers = node.create_publisher(MarkerArray, "goal_markers", qos.LATCHED)
        self._has_drawn = False

    def publish(self, stamp: float, belief: GoalEstimate) -> None:
        """Publish all outputs. The route leads to the best goal's most probable task; it is empty if none is left."""
        agenda = self._tracker.task_graph
        goal = next(iter(belief.goals))
        ready = agenda.get_ready_tasks(goal, belief.done[goal])
        route = self._tracker.find_route_to(max(ready, key=belief.tasks.__getitem__)) if ready else None
        points = route.points if route else np.empty((2, 0))
        dx, dy = np.diff(points)
        headings = np.append(np.arctan2(dy, dx), np.arctan2(dy, dx)[-1:])

        self._room.publish(String(data=describe_location(next(iter(belief.locations)))))
        self._route.publish(cdr.serialize_path(stamp, self._frame, np.vstack([points, headings])))
        self._publish_table(
            "room_probabilities", stamp, ((describe_location(at), f"{p:.4f}") for at, p in belief.locations.items())
        )
        self._publish_table("goal_probabilities", stamp, ((name, f"{p:.4f}") for name, p in belief.goals.items()))
        self._publish_table("task_probabilities", stamp, ((name, f"{p:.4f}") for name, p in belief.tasks.items()))
        self._publish_table("tasks_done", stamp, ((name, ", ".join(belief.done[name])) for name in belief.goals))
        locations = route.locations if route else ()
        self._publish_table(
            "route_rooms",
            stamp,
            ((describe_location(p), "room" if isinstance(p, str) else "doorway") for p in locations),
        )
        if self._markers.get_subscription_count() or not self._has_drawn:
            self._has_drawn = True
            self._markers.publish(markers.build_goal_markers(agenda, belief, messages.build_header(0.0, self._frame)))

    def _publish_table(self, topic: str, stamp: float, rows: Iterable[tuple[str, str]]) -> None:
        values = [KeyValue(key=key, value=value) for key, value in rows]
        status = DiagnosticStatus(name=topic, message=values[0].key if values else "", values=values)
        self._tables[topic].publish(DiagnosticArray(header=messages.build_header(stamp, self._frame), status=[status]))
