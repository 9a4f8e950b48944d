"""Small wall worlds and ray-cast scans of them, for unit tests that need no simulator."""

from functools import cache

import numpy as np

from probloc_ros.geometry.pose import Pose
from probloc_ros.geometry.segments import Segments
from probloc_ros.maps.prepared import PreparedMap
from probloc_ros.maps.world import WallWorld
from probloc_ros.models.beams import select_beams
from probloc_ros.models.scan import Observation, Scan
from probloc_ros.odometry.keyframes import KeyframeSelector, advance_selector
from probloc_ros.odometry.motion_prediction import OdometryUpdate
from probloc_ros.odometry.parameters import KeyframeParameters

ANGLES = np.linspace(-np.pi, np.pi, 180, endpoint=False)
RANGE_MAX = 8.0  # m
AISLE_SPACING = 3.0  # m


def build_box(x, y, width, height):
    return [(x, y), (x + width, y), (x + width, y + height), (x, y + height), (x, y)]


POLYLINES = {
    "room": [[(0, 0), (9, 0), (9, 3.5), (7, 6), (2.5, 6), (2.5, 4.5), (0, 4.5), (0, 0)], build_box(5, 0.6, 0.8, 0.5)],
    "corridor": [build_box(0, 0, 60, 2)],
    # Its walls zigzag by 9 degrees, so none faces along it.
    "track": [[(2 * i, side + 0.15 * (-1) ** i) for i in range(31)] for side in (0, 2)],
    "hall": [build_box(0, 0, 30, 5)],
    # Five identical closed aisles. A box near one end removes each aisle's own symmetry.
    "aisles": [
        polyline
        for y in AISLE_SPACING * np.arange(5)
        for polyline in (build_box(0, y, 9, 2.4), build_box(5.5, y, 1.5, 0.7))
    ],
}


@cache
def get_map(name):
    return PreparedMap(WallWorld(Segments.from_polylines(POLYLINES[name])))


def cast_ranges(name, pose, noise=0.0, seed=0):
    rays = np.array([0 * ANGLES, 0 * ANGLES, ANGLES])
    ranges = get_map(name).source.cast_rays(np.array(pose, float)[:, None], rays)[0]
    return np.where(ranges < RANGE_MAX, ranges + np.random.default_rng(seed).normal(0, noise, len(ranges)), np.inf)


def build_observation(ranges, odometry=Pose(), stamp=0.0):
    return Observation(Scan(stamp, ranges, -np.pi, 2 * np.pi / len(ranges), 0.05, RANGE_MAX), odometry)


def build_beams(ranges):
    return select_beams(build_observation(ranges), len(ranges))


def simulate_drive(name, start, step, count, period=0.1):
    """Return `count` (observation, true pose) pairs at a constant `step`, with exact odometry and 1 cm of noise."""
    run, odometry = [], Pose()
    for index in range(count):
        truth = start.compose(odometry)
        run.append((build_observation(cast_ranges(name, truth, 0.01, index), odometry, index * period), truth))
        odometry = odometry.compose(step)
    return run


def offer_scan(selector, beams, pose=Pose(), kidnap=0.0, variances=(0.0, 0.0, 0.0), is_settled=False):
    """Pass a committed scan at the odometry `pose` to `selector`, and return its keyframe or None."""
    advance_selector(
        selector.packed[0], OdometryUpdate(pose[:], True, 0.0), variances, kidnap, beams.is_blind, is_settled
    )
    return selector.build_keyframe(beams, pose[:], pose[:]) if selector.is_due and not beams.is_blind else None


def create_selector(**parameters):
    selector = KeyframeSelector()
    selector.initialize(KeyframeParameters(**parameters))
    return selector


def build_keyframe(ranges):
    return offer_scan(create_selector(), build_beams(ranges))


def build_gaussians(*poses, sigma=0.05):
    """Return the rows of a Gaussian mixture with a component at each of `poses`."""
    return np.array([(*pose, sigma**2, 0, 0, sigma**2, 0, (sigma / 3) ** 2, 0) for pose in poses], float)
