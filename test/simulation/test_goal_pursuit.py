from math import dist

import numpy as np
import pytest

from probloc_ros.errors import InputError
from probloc_ros.goals.tracker import GoalTracker
from probloc_ros.settings.simulator import SimulatorSettings
from probloc_ros.simulation.run import Simulation


@pytest.mark.parametrize("seed", range(8))
def test_robot_completes_goal_without_contact_and_tracker_infers_it(seed):
    simulation = Simulation(SimulatorSettings(goal="random", seed=seed, clutter=seed % 2 == 1, rays=2))
    task_graph, goal, tasks, _ = simulation.goal_plan
    steps, tracker = list(simulation.steps()), GoalTracker(task_graph)
    assert not any(step.events for step in steps)
    assert dist(steps[-1].truth[:2], task_graph.tasks[tasks[-1]][:2]) < 0.3
    for step in steps[::3]:
        estimate = tracker.update(step.observation.scan.stamp, np.array(step.truth)[:, None])
        assert not estimate.relocalized
    assert set(estimate.done[goal]) == set(task_graph.goals[goal])
    assert next(iter(estimate.goals)) == goal


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"goal": "nap"}, "one of: deliver a parcel"),
        ({"goal": "random", "world": "apartment"}, "no apartment_rooms.json .* Give rooms_file"),
    ],
)
def test_invalid_goal_is_rejected(values, message):
    with pytest.raises(InputError, match=message):
        Simulation(SimulatorSettings(**values))
