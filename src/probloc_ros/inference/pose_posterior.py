"""The posterior of one pose given one scan and a uniform prior, by exhaustive evaluation on a grid."""

from typing import NamedTuple

import numpy as np

from probloc_ros.arrays import Floats
from probloc_ros.geometry.pose import Pose
from probloc_ros.inference.resampling import log_sum
from probloc_ros.models.sensor import Likelihood


class PosePosterior(NamedTuple):
    """The log probability of each position (ys, xs), marginalized over yaw, and the most probable pose."""

    log_probabilities: Floats
    mode: Pose


def pose_posterior(scan: Likelihood, xs: Floats, ys: Floats, yaws: Floats) -> PosePosterior:
    """Return the posterior on the grid `xs` x `ys` x `yaws`."""
    y, x, yaw = np.meshgrid(ys, xs, yaws, indexing="ij")
    poses = np.array([x, y, yaw], np.float64).reshape(3, -1)
    log_likelihoods = scan.log_sensor(poses)
    log_probabilities = log_sum(log_likelihoods.reshape(x.shape)) - log_sum(log_likelihoods)
    return PosePosterior(log_probabilities, Pose(*poses[:, log_likelihoods.argmax()].tolist()))
