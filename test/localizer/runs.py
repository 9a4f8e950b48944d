"""Simulated runs for the localizer's tests."""

from functools import lru_cache

import numpy as np

from probloc_ros.experiments.trials import run_trial
from probloc_ros.localizer.localizer import Localizer
from probloc_ros.maps.prepared import PreparedMap
from probloc_ros.settings.simulator import SimulatorSettings
from probloc_ros.simulation.run import Simulation


def simulate(scenario="low_noise", **changes):
    return Simulation(SimulatorSettings(scenario=scenario, **changes))


class Recording:
    """A finished simulation with its prepared map. Unlike a `Simulation`, it can be iterated repeatedly."""

    def __init__(self, settings):
        simulation = Simulation(settings)
        self.settings, self.initial_pose = simulation.settings, simulation.initial_pose
        self.map = PreparedMap(simulation.map)
        self.pairs = tuple(simulation)

    def __iter__(self):
        return iter(self.pairs)


_get_recording = lru_cache(maxsize=16)(Recording)


def record_scenario(scenario="low_noise", **changes):
    """Return a `Recording`, which tests with equal settings share."""
    return _get_recording(SimulatorSettings(scenario=scenario, **changes))


def run_scenario(scenario="low_noise", settings=None, **changes):
    return run_trial(record_scenario(scenario, **changes), settings)


def create_localizer(simulation, settings=None):
    localizer = Localizer(simulation.map, settings)
    localizer.set_pose(simulation.initial_pose)
    return localizer


def modify_observations(run, **modifiers):
    """Yield `run` with each named field of an observation replaced by `modifiers[field](index, observation)`."""
    for index, (observation, truth) in enumerate(run):
        yield observation._replace(**{name: modify(index, observation) for name, modify in modifiers.items()}), truth


def compute_offsets(run):
    """Return the estimated minus the true positions, (2, scans)."""
    return run.trajectory.poses[:2] - run.truth.poses[:2]


def compute_position_sigmas(run):
    """Return the reported standard deviation of the position after each scan."""
    xx, _, yy = run.trajectory.covariances
    return np.sqrt(xx + yy)


def find_overconfident(run):
    """Return which poses are `tracking`, over 10 cm off, and outside their 99.9 % ellipse."""
    x, y = compute_offsets(run)
    xx, xy, yy = run.trajectory.covariances
    is_outside = yy * x * x - 2 * xy * x * y + xx * y * y > 13.82 * (xx * yy - xy * xy)
    return run.get_state_mask("tracking") & (run.errors > 0.1) & is_outside
