"""Accuracy of the fixed-point smoother."""

from math import dist

import numpy as np

from probloc_ros import Localizer, Simulation, SimulatorSettings


def test_later_scans_reduce_label_error():
    # With few, noisy rays and precise odometry, neighboring scans carry much more information than one scan.
    simulation = Simulation(SimulatorSettings(duration=30.0, rays=40, range_noise=0.05))
    localizer = Localizer(simulation.map)
    localizer.set_pose(simulation.initial_pose)
    labelled = {}
    for index, (observation, truth) in enumerate(simulation):
        localizer.observe(observation)
        if index % 5 == 0 and 20 <= index < 280:
            localizer.predict(index)
            labelled[index] = truth, localizer.report(index).pose
    first = [dist(truth[:2], pose[:2]) for truth, pose in labelled.values()]
    revised = [dist(truth[:2], localizer.report(index).pose[:2]) for index, (truth, _) in labelled.items()]
    assert np.mean(revised) < 0.9 * np.mean(first)
