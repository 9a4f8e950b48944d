from math import inf

import numpy as np
import pytest

from probloc_ros.geometry.pose import Pose
from probloc_ros.geometry.se3 import IDENTITY
from probloc_ros.geometry.transform_tree import Transform
from probloc_ros.localizer.pairing import Pairing
from probloc_ros.models.beams import compute_endpoints
from probloc_ros.models.scan import Scan
from probloc_ros.preprocessing.range_limit import RangeLimitEstimator
from probloc_ros.settings import Settings

ANGLES = np.radians(np.arange(360) + 0.5)
CORRIDOR = 1 / abs(np.sin(ANGLES))  # 33 degrees of it are beyond 3.5 m at each end
NOISE = np.random.default_rng(0).normal(0, 1, 360)


def create_scan(ranges, range_max=3.5):
    return Scan(0.0, ranges.astype(np.float32), ANGLES[0], np.radians(1), 0.05, range_max)


def estimate_limit(*scans, step=1.0):
    estimator = RangeLimitEstimator()
    for index, scan in enumerate(scans):
        estimator.update_limit(scan, Pose(step * index))
    return estimator.limit


@pytest.mark.parametrize("sigma", [0.005, 0.015, 0.04])
@pytest.mark.parametrize("clamp", [inf, 3.5])
def test_noise_around_range_max_gives_no_endpoints(sigma, clamp):
    pairing = Pairing(Settings(base_frame_id="laser"))
    pairing.add_transform(Transform(0.0, "odom", "laser", IDENTITY))
    pairing.add_scan(create_scan(np.minimum(np.minimum(CORRIDOR, 3.5) + sigma * NOISE, clamp)))
    is_valid = np.isfinite(compute_endpoints(pairing.take().observation)[0])
    assert not is_valid[CORRIDOR > 3.5].any()
    assert is_valid[CORRIDOR < 3.1].all()


def test_unstated_limit_is_found_once_the_robot_has_moved_and_refuted_by_a_longer_reading():
    scan = create_scan(np.minimum(CORRIDOR, 3.5) + 0.01 * NOISE, range_max=12.0)
    assert estimate_limit(scan, scan, step=0.0) == inf
    assert 3.4 < estimate_limit(scan, scan) < 3.47
    assert estimate_limit(scan, scan, create_scan(CORRIDOR, range_max=12.0)) == inf


@pytest.mark.parametrize(
    "ranges",
    [
        np.where(CORRIDOR < 3.5, CORRIDOR, inf),
        CORRIDOR,
        np.minimum(CORRIDOR, 3.3 / abs(np.cos(ANGLES))),
        2.4 / np.maximum(abs(np.cos(ANGLES)), abs(np.sin(ANGLES))),
    ],
    ids=["infinity for no return", "true ranges beyond range_max", "end wall near range_max", "square room"],
)
def test_real_surfaces_give_no_limit(ranges):
    scan = create_scan(ranges + 0.01 * NOISE)
    assert estimate_limit(scan, scan) == inf
