"""Planning for a robot with a goal: it executes the ready tasks in random order, each by the shortest route."""

from typing import NamedTuple

import numpy as np

from probloc_ros.errors import InputError
from probloc_ros.geometry.pose import Pose
from probloc_ros.goals.routes import Router
from probloc_ros.io.goal_files import load_agenda
from probloc_ros.maps.rooms import Doorway
from probloc_ros.maps.tasks import TaskGraph
from probloc_ros.settings.simulator import SimulatorSettings
from probloc_ros.simulation.drivers import Waypoint
from probloc_ros.simulation.site import get_world_path

_DOORWAY_TOLERANCE = 0.5  # m; within this distance of a doorway, the robot continues to the next waypoint.


class GoalPlan(NamedTuple):
    """The true goal, its tasks in execution order, and the waypoints at doorways and tasks."""

    task_graph: TaskGraph
    goal: str
    tasks: tuple[str, ...]
    waypoints: tuple[Waypoint, ...]


def load_world_tasks(settings: SimulatorSettings) -> TaskGraph:
    """Load `rooms_file` and `goals_file`, which default to the files next to the world file."""

    def find_companion_file(kind: str) -> str:
        if settings.world == "random":
            raise InputError(f"goal: a random building has no {kind} file. Choose another world, such as office.")
        world = get_world_path(settings.world)
        if not (path := world.with_name(f"{world.stem}_{kind}.json")).exists():
            raise InputError(f"goal: no {path.name} next to the world file. Give {kind}_file, or use the office.")
        return str(path)

    return load_agenda(
        settings.rooms_file or find_companion_file("rooms"), settings.goals_file or find_companion_file("goals")
    )


def plan_goal(task_graph: TaskGraph, goal: str, start: Pose, rng: np.random.Generator) -> GoalPlan:
    """Plan the waypoints from `start` through the tasks of `goal`, which may be "random"."""
    if goal not in task_graph.goals:
        if goal != "random":
            raise InputError(f'goal: "{goal}" is unknown. Give random or one of: {", ".join(task_graph.goals)}.')
        goal = list(task_graph.goals)[rng.integers(len(task_graph.goals))]
    router = Router(task_graph.plan)
    order = list[str]()
    waypoints = list[Waypoint]()
    position = start[:2]
    while ready_tasks := task_graph.get_ready_tasks(goal, order):
        order.append(ready_tasks[rng.integers(len(ready_tasks))])
        task = task_graph.tasks[order[-1]]
        if (route := router.route(position, task)) is None:
            raise InputError(
                f'goal: no route leads from ({position[0]:g}, {position[1]:g}) to "{order[-1]}". Add a doorway.'
            )
        waypoints += [
            Waypoint(door.x, door.y, _DOORWAY_TOLERANCE) for door in route.locations if isinstance(door, Doorway)
        ]
        waypoints.append(Waypoint(task.x, task.y))
        position = task.x, task.y
    return GoalPlan(task_graph, goal, tuple(order), tuple(waypoints))
