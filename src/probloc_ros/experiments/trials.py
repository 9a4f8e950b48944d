"""Runs of the localizer on simulated data, with the ground truth of every scan."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from time import process_time

import numpy as np

from probloc_ros.arrays import Bools, Floats
from probloc_ros.geometry.pose import Pose
from probloc_ros.integrity.estimate import Estimate
from probloc_ros.io.trajectories import Trajectory
from probloc_ros.localizer.localizer import Localizer
from probloc_ros.models.scan import Observation
from probloc_ros.report.metrics import Scores, compute_scores
from probloc_ros.settings import Settings
from probloc_ros.simulation.run import Simulation

_MIN_JUMP = 1.0  # m; increase of the error between consecutive scans


@dataclass(frozen=True)
class Trial:
    """The localizer's estimate and the true pose at each scan."""

    localizer: Localizer
    estimates: list[Estimate]
    truth: Trajectory
    cpu_seconds: float

    @cached_property
    def trajectory(self) -> Trajectory:
        """The estimates as arrays, NaN where there was no pose."""
        missing = (np.nan,) * 3
        poses = [estimate.pose or missing for estimate in self.estimates]
        covariances = [missing if e.covariance is None else e.covariance.flat[[0, 1, 4]] for e in self.estimates]
        return Trajectory(
            self.truth.stamps, np.array(poses).T, np.array(covariances).T, self.get_state_mask("tracking")
        )

    @property
    def errors(self) -> Floats:
        """The position error at each scan, in metres."""
        return np.hypot(*(self.trajectory.poses[:2] - self.truth.poses[:2]))  # type: ignore[no-any-return]

    @property
    def false_jumps(self) -> int:
        """The number of scans at which the error jumped although the robot did not."""
        robot_jumped = np.hypot(*np.diff(self.truth.poses[:2])) > _MIN_JUMP
        return int(np.count_nonzero((np.diff(self.errors) > _MIN_JUMP) & ~robot_jumped))

    def get_state_mask(self, state: str) -> Bools:
        """Return the mask of the scans whose estimate has `state`."""
        return np.array([estimate.state == state for estimate in self.estimates])

    def compute_scores(self, skip: float = 0.0) -> Scores:
        """Return the accuracy metrics, excluding the first `skip` seconds."""
        return compute_scores(self.trajectory, self.truth, skip)


def run_localizer(localizer: Localizer, run: Iterable[tuple[Observation, Pose]]) -> Trial:
    """Feed the (observation, true pose) pairs of `run` to `localizer`."""
    observations, poses = zip(*run, strict=True)
    start_time = process_time()
    estimates = [localizer.observe(observation) for observation in observations]
    cpu_seconds = process_time() - start_time
    return Trial(
        localizer, estimates, Trajectory(np.array([e.stamp for e in estimates]), np.array(poses).T), cpu_seconds
    )


def run_trial(simulation: Simulation, settings: Settings | None = None) -> Trial:
    """Localize all of `simulation`, starting from its initial pose if it has one."""
    localizer = Localizer(simulation.map, settings, simulation.settings.seed)
    if simulation.initial_pose:
        localizer.set_pose(simulation.initial_pose)
    return run_localizer(localizer, simulation)
