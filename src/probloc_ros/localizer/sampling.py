"""Draws poses and scans from the belief, without changing it."""

from collections.abc import Sequence

import numpy as np

from probloc_ros.arrays import Floats
from probloc_ros.geometry.pose import wrap
from probloc_ros.integrity.estimate import Hypothesis
from probloc_ros.maps.coarse import CoarseMap
from probloc_ros.maps.world import Map
from probloc_ros.models.scan import Observation


def sample_poses(
    hypotheses: Sequence[Hypothesis], covariance: Floats, map: CoarseMap, count: int, rng: np.random.Generator
) -> Floats:
    """Draw each pose from a Gaussian about a hypothesis or, for the null hypothesis, uniformly from the free space."""
    indices = np.searchsorted(np.cumsum([hypothesis.probability for hypothesis in hypotheses]), rng.random(count))
    is_null = indices == len(hypotheses)
    poses = np.array([hypothesis.pose for hypothesis in hypotheses])[indices * ~is_null]
    poses += rng.multivariate_normal(np.zeros(3), covariance, count)
    if (null_count := int(is_null.sum())) and map.free_mask.any():
        x, y = map.get_cell_centers(rng.choice(np.flatnonzero(map.free_mask), null_count))
        poses[is_null] = np.array([x, y, rng.uniform(-np.pi, np.pi, null_count)]).T
    poses[:, 2] = wrap(poses[:, 2])
    return np.ascontiguousarray(poses.T)


def sample_scans(poses: Floats, template: Observation, map: Map, sigma: float, rng: np.random.Generator) -> Floats:
    """Return the ranges that the lidar of `template` would measure from each pose, with noise of `sigma` m."""
    ranges = map.cast_rays(poses, template.build_rays(), template.scan.range_max)
    return ranges + rng.normal(0.0, sigma, ranges.shape)
