"""Simulated runs for the calibration's tests."""

from functools import cache
from typing import NamedTuple

import numpy as np

from probloc_ros.geometry.pose import Pose, wrap
from probloc_ros.localizer.localizer import Localizer
from probloc_ros.maps.field import DistanceField
from probloc_ros.preprocessing.scan_preprocessor import ScanPreprocessor
from probloc_ros.registration.likelihood_field import LikelihoodFieldModel
from probloc_ros.settings import Settings
from probloc_ros.settings.simulator import SimulatorSettings
from probloc_ros.simulation.run import Simulation

FAST_DRIVE = {"duration": 40.0, "speed": 1.0, "turn_rate": 1.9}


class LocalizedRun(NamedTuple):
    localizer: Localizer
    errors: np.ndarray  # (scans, 3): x, y and yaw
    covariances: np.ndarray
    is_tracking: np.ndarray

    @property
    def calibration(self):
        return self.localizer.lidar_calibrations()["laser"]

    def compute_rmse(self, rows=np.s_[:]):
        return np.sqrt((self.errors[rows, :2] ** 2).sum(axis=1).mean())

    def compute_coverage(self, rows=np.s_[:]):
        """Return the fraction of position errors inside the 95 % ellipse."""
        errors, information = self.errors[rows, :2], np.linalg.inv(self.covariances[rows, :2, :2])
        return np.mean(np.einsum("ni,nij,nj->n", errors, information, errors) < 5.99)


def create_simulation(scenario="low_noise", **settings):
    return Simulation(SimulatorSettings(scenario=scenario, **settings))


@cache
def simulate_run(settings):
    """Return the (observation, true pose) pairs of a simulation. Several tests share each run."""
    return list(Simulation(settings))


def localize_run(simulation, settings=None, run=None):
    """Localize `run`, by default the simulation's own, from the simulation's initial pose."""
    localizer = Localizer(simulation.map, settings)
    localizer.set_pose(simulation.initial_pose)
    estimates, truths = zip(
        *((localizer.observe(each), truth) for each, truth in run or simulate_run(simulation.settings)), strict=True
    )
    errors = np.subtract([estimate.pose for estimate in estimates], truths)
    errors[:, 2] = wrap(errors[:, 2])
    is_tracking = np.array([estimate.state == "tracking" for estimate in estimates])
    return LocalizedRun(localizer, errors, np.array([estimate.covariance for estimate in estimates]), is_tracking)


def calibrate_from_truth(simulation, run=None, settings=None):
    """Return a preprocessor that was given the true poses with a few centimetres of noise."""
    preprocessor, settings = ScanPreprocessor(), settings or Settings()
    sensor, rng = LikelihoodFieldModel(DistanceField(simulation.world), sigma=0.02), np.random.default_rng(0)
    for observation, truth in run or simulate_run(simulation.settings):
        preprocessor.preprocess_scan(observation, settings)
        likelihood = sensor.given(preprocessor.buffer.get_beams())
        noise = Pose(*rng.normal(0.0, (0.02, 0.02, 0.005)).tolist())
        preprocessor.update_calibration(likelihood, truth.compose(noise))
    return preprocessor


def modify_scans(run, modify):
    """Return `run` with each scan replaced by `modify(scan)`."""
    return [(observation._replace(scan=modify(observation.scan)), truth) for observation, truth in run]
