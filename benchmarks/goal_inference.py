"""Accuracy of goal inference at 75 % of the path, and the time per update.

Run `python -m benchmarks.goal_inference`. The robot pursues a random goal from a random start in the office.
"""

from itertools import count, permutations
from time import perf_counter
from typing import NamedTuple

import numpy as np

from probloc_ros.goals.routes import Router
from probloc_ros.goals.tracker import GoalTracker
from probloc_ros.maps.rooms import Doorway
from probloc_ros.settings.simulator import SimulatorSettings
from probloc_ros.simulation.run import Simulation

PARTICLE_COUNT = 200
POSITION_SIGMA = 0.1  # m; of the pose error, and of the particles around that pose


class GoalInferenceResult(NamedTuple):
    """Of `seed_count` runs, `distinguishable_count` were scored; the true goal led in `correct_count`."""

    seed_count: int
    distinguishable_count: int
    correct_count: int
    median_update_ms: float
    p99_update_ms: float


def measure_goal_inference(run_count: int = 100) -> GoalInferenceResult:
    """Simulate seeds from 0 until `run_count` runs are distinguishable from the routes of all other goals."""
    outcomes = []
    times = []
    for seed in count():
        simulation = Simulation(SimulatorSettings(goal="random", seed=seed, rays=2))
        goal_plan = simulation.goal_plan
        rng = np.random.default_rng(seed)
        steps = [(step, len(goal_plan.waypoints) - simulation.driver.remaining_count) for step in simulation.steps()]
        driven = np.cumsum([step.twist.forward for step, _ in steps])
        steps = steps[: np.searchsorted(driven, 0.75 * driven[-1]) + 1]
        if not is_distinguishable(goal_plan, steps[0][0].truth, steps[-1][1]):
            continue
        tracker = GoalTracker(goal_plan.task_graph)
        for step, _ in steps:
            centre = rng.normal(step.truth[:2], POSITION_SIGMA)[:, None]
            particles = rng.normal(centre, POSITION_SIGMA, (2, PARTICLE_COUNT))
            start_time = perf_counter()
            estimate = tracker.update(step.observation.scan.stamp, particles)
            times.append(1000 * (perf_counter() - start_time))
        best, second = list(estimate.goals)[:2]
        outcomes.append(best == goal_plan.goal and estimate.goals[best] > estimate.goals[second])
        if len(outcomes) == run_count:
            break
    return GoalInferenceResult(seed + 1, run_count, sum(outcomes), *np.percentile(times, (50, 99)).tolist())


def is_distinguishable(goal_plan, start, passed_count: int) -> bool:
    """Return whether no other goal, in any task order, starts with the first `passed_count` waypoints."""
    task_graph = goal_plan.task_graph
    router = Router(goal_plan.task_graph.plan)
    passed = [waypoint[:2] for waypoint in goal_plan.waypoints[:passed_count]]
    for goal in task_graph.goals.keys() - {goal_plan.goal}:
        for order in permutations(task_graph.goals[goal]):
            if all(task in task_graph.get_ready_tasks(goal, order[:i]) for i, task in enumerate(order)):
                waypoints = [start[:2]]
                for task in order:
                    route = router.route(waypoints[-1], task_graph.tasks[task])
                    waypoints += [door[1:] for door in route.locations if isinstance(door, Doorway)]
                    waypoints.append(task_graph.tasks[task][:2])
                if waypoints[1 : len(passed) + 1] == passed:
                    return False
    return True


if __name__ == "__main__":
    print(measure_goal_inference())
