"""Interprets an operator's rough pose as the choice of one of the displayed hypotheses."""

from math import hypot

import numpy as np

from probloc_ros.geometry.pose import Pose
from probloc_ros.integrity.estimate import Estimate
from probloc_ros.io.initial_pose import InitialPose
from probloc_ros.localizer.localizer import Localizer
from probloc_ros.models.beams import select_beams
from probloc_ros.registration.multiple_model_filter import register_gaussians

DISPLAYED_HYPOTHESIS_COUNT = 9
_MAX_OFFSET = 1.5, 1.2  # m and rad from the given pose
_SAME_POSE_OFFSET = 0.3, 0.15  # m and rad
_MIN_SIGMA = 0.2  # m; a more precise pose is not from a click
_CLICK_COVARIANCE = 0.5**2, 0.0, 0.0, 0.5**2, 0.0, 0.26**2  # RViz's
_MIN_FITNESS_RATIO = 0.5  # on an outdated map, the true pose can fit this much worse than an alias
_BEAM_COUNT = 120


def select_hypothesis(localizer: Localizer, estimate: Estimate | None, given: InitialPose) -> InitialPose:
    """Return the displayed hypothesis that is nearest to `given`, or else `given`. `estimate` is the latest one.

    The true pose may not be among the hypotheses, so `given` is kept if the scan also supports another pose next to it.
    """
    observation = localizer.calibrated()
    is_precise = given.covariance is not None and 0 < given.covariance[:2, :2].trace() < 2 * _MIN_SIGMA**2
    if not estimate or estimate.state != "ambiguous" or not observation or is_precise:
        return given
    pose = given.pose.compose((given.odometry or estimate.odometry).between(estimate.odometry))
    candidates = [hypothesis.pose for hypothesis in localizer.hypotheses()[:DISPLAYED_HYPOTHESIS_COUNT]]
    nearest = min(candidates, key=lambda candidate: _compute_distance(pose, candidate, _MAX_OFFSET), default=None)
    if len(candidates) < 2 or nearest is None or _compute_distance(pose, nearest, _MAX_OFFSET) > 1:
        return given
    scan = localizer.sensor.given(select_beams(observation, _BEAM_COUNT))
    lines, frame, points, model, _ = scan.get_arrays()
    prior = np.array([(*pose, *_CLICK_COVARIANCE, 0.0)])
    posterior = register_gaussians(lines, frame, points, model, prior, (0.0, 0.0, 0.0), (0.0,) * 6)
    registered = Pose(*posterior[0, :3].tolist())
    is_displayed = any(_compute_distance(registered, candidate, _SAME_POSE_OFFSET) < 1 for candidate in candidates)
    fitness, nearest_fitness = (scan.compute_statistics(each).fitness for each in (registered, nearest))
    if not is_displayed and fitness >= _MIN_FITNESS_RATIO * nearest_fitness:
        return given
    return InitialPose(nearest, None, estimate.odometry)


def _compute_distance(first: Pose, second: Pose, limits: tuple[float, float]) -> float:
    """Return the larger of the distance and the angle between two poses, each in units of its limit."""
    x, y, turn = first.between(second)
    return max(hypot(x, y) / limits[0], abs(turn) / limits[1])
