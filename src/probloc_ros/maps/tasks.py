"""Tasks, which are positions to reach, and goals, which are dependency graphs of tasks."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple

from probloc_ros.errors import InputError
from probloc_ros.maps.rooms import FloorPlan


class Task(NamedTuple):
    """A task that is complete when the robot comes within `radius` metres of (x, y)."""

    x: float
    y: float
    radius: float


@dataclass(frozen=True, eq=False)
class TaskGraph:
    """The tasks and goals on a floor plan. Each goal maps its tasks to their prerequisites."""

    plan: FloorPlan
    tasks: Mapping[str, Task]
    goals: Mapping[str, Mapping[str, Collection[str]]]

    def __post_init__(self) -> None:
        if not self.goals:
            raise InputError("there are no goals. Give at least one.")
        for name, task in self.tasks.items():
            if not task.radius > 0:
                raise InputError(f'the task "{name}" has the radius {task.radius:g}. It must be above 0.')
            if self.plan.locate(task) is None:
                raise InputError(
                    f'the task "{name}" at ({task.x:g}, {task.y:g}) is outside the map. Move it into a room.'
                )
        for goal, dependencies in self.goals.items():
            self._validate_goal(goal, dependencies)

    def get_ready_tasks(self, goal: str, done: Collection[str]) -> list[str]:
        """Return the tasks of `goal` that are not in `done` and whose prerequisites all are."""
        return [
            task
            for task, dependencies in self.goals[goal].items()
            if task not in done and all(name in done for name in dependencies)
        ]

    def _validate_goal(self, goal: str, dependencies: Mapping[str, Collection[str]]) -> None:
        if not dependencies:
            raise InputError(f'the goal "{goal}" has no tasks. Give at least one.')
        for task, prerequisites in dependencies.items():
            if unknown := [name for name in (task, *prerequisites) if name not in self.tasks]:
                raise InputError(f'the goal "{goal}" names an unknown task, "{unknown[0]}". Add it or correct it.')
            if missing := [name for name in prerequisites if name not in dependencies]:
                raise InputError(f'in the goal "{goal}", "{task}" depends on "{missing[0]}". Add that to the goal.')
        try:
            TopologicalSorter(dependencies).prepare()
        except CycleError as error:
            cycle = " -> ".join(error.args[1])
            raise InputError(f'the goal "{goal}" has a dependency cycle: {cycle}. Remove one link.') from None
