"""Detects that the robot was moved, from a discontinuity between consecutive scans. It works without a pose."""

from typing import NamedTuple

from probloc_ros.jit import kernel
from probloc_ros.odometry.motion_prediction import Prediction
from probloc_ros.odometry.wheel_model import SLIP
from probloc_ros.records import Record
from probloc_ros.registration.tracker import ScanMatch


class KidnapParameters(NamedTuple):
    """odds = (change / (change_midpoint * (1 + distance / step_scale))) ** odds_exponent."""

    change_midpoint: float = 0.33  # fraction of changed ranges at which a kidnap has even odds
    odds_exponent: float = 7.0  # under 0.1 % of ordinary scans reach half of the midpoint
    step_scale: float = 2.0  # m; a long step changes the ranges by parallax
    one_sided_weight: float = 0.3  # of ranges that only shrink or only grow, as when an object passes
    one_sided_slip_weight: float = 0.44  # the same when a wheel slip starts at that scan
    inlier_drop_weight: float = 0.6  # of beams that leave the map's walls without becoming shorter
    aligned_wall_ratio: float = 0.4  # above it at the predicted pose, only ranges that grow through a wall count


class KidnapDetector(Record):
    """Call `compute_kidnap_probability` once for each scan."""

    parameters: KidnapParameters
    distance: float  # m since the last scan that had returns
    was_slipping: bool


@kernel
def compute_kidnap_probability(
    detector: KidnapDetector, prediction: Prediction, match: ScanMatch, is_blind: bool
) -> float:
    """Return the probability that the robot was moved since the last scan that had returns."""
    p, distance = detector.parameters, detector.distance + prediction.distance
    detector.distance = distance if is_blind else 0.0
    is_slipping = match.motion.mode >= SLIP
    has_slip_started, detector.was_slipping = is_slipping and not detector.was_slipping, is_slipping
    nearer, farther = match.nearer_ratio, match.farther_ratio
    if match.motion.mode == 0 and match.statistics.wall_ratio > p.aligned_wall_ratio:
        # A robot is rarely put down so well aligned. Ranges also grow when the floor leaves a pitching lidar's view.
        farther = min(farther, match.statistics.penetration_ratio)
    inlier_drop = min(match.wall_ratio_drop, 1 - match.submap_inlier_ratio) - nearer
    if is_blind or (nearer + farther == 0 and inlier_drop < 0.05):
        return 0.0
    one_sided = (p.one_sided_slip_weight if has_slip_started else p.one_sided_weight) * abs(nearer - farther)
    change = 2 * min(nearer, farther) + one_sided + p.inlier_drop_weight * max(inlier_drop, 0.0)
    odds: float = (change / (p.change_midpoint * (1 + distance / p.step_scale))) ** p.odds_exponent
    return odds / (1 + odds)
