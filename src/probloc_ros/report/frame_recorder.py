"""Records a bounded sample of a replay's scans, with the localizer's belief at each, for the report."""

from math import dist
from typing import NamedTuple

import numpy as np

from probloc_ros.arrays import Bools, Floats
from probloc_ros.geometry.pose import Pose
from probloc_ros.geometry.transform_buffer import is_jump
from probloc_ros.inference.resampling import thin_particles
from probloc_ros.integrity.estimate import Estimate, Hypothesis
from probloc_ros.localizer.localizer import Localizer
from probloc_ros.maps.hit_miss_counts import PosedScan
from probloc_ros.models.beams import compute_endpoints
from probloc_ros.models.scan import Observation

_MAX_REGULAR_FRAMES = 800
_MAX_EVENT_FRAMES = 400
# Limits for one frame
_MAX_POINTS = 360
_MAX_PARTICLES = 100
_MAX_HYPOTHESES = 8
_MIN_PARTICLE_SIGMA = 0.05  # m; the robot's arrow would cover a narrower particle cloud
_NO_PARTICLES = np.zeros((3, 0)), np.zeros(0)


class Frame(NamedTuple):
    """One position of the report's time slider."""

    scan_index: int  # among the scans that the localizer observed
    time: float  # s
    estimate: Estimate
    scan: PosedScan | None  # None without a pose
    unexplained: Bools  # for each point of `scan`, whether the map lacks it
    particles: Floats  # (3, n)
    weights: Floats  # of the particles
    hypotheses: list[Hypothesis]


class FrameRecorder:
    """A replay observer that records evenly spaced frames out of `scan_count` scans, and one at each event."""

    def __init__(self, localizer: Localizer, scan_count: int) -> None:
        self.frames: list[Frame] = []
        self._localizer = localizer
        self._scan_count = scan_count
        self._scan_index = 0
        self._event_count = 0
        self._previous_flags: set[str] = set()
        self._previous_observation: Observation | None = None

    def record_scan(self, time: float, observation: Observation, estimate: Estimate) -> None:
        """Record a frame for the scan that the localizer has just processed, if one is due."""
        stride = 1 + self._scan_count // _MAX_REGULAR_FRAMES
        is_regular = self._scan_index % stride == 0 or self._scan_index == self._scan_count - 1
        flags = {estimate.state, *["moved"] * estimate.moved}
        flags |= {estimate.motion_level, *estimate.remedies} & {"slip", "relocate"}
        is_event = not flags <= self._previous_flags or self._has_input_jumped(observation)
        if is_regular or (is_event and self._event_count < _MAX_EVENT_FRAMES):
            self._event_count += not is_regular
            self.frames.append(self._capture_frame(time, observation, estimate))
        self._scan_index += 1
        self._previous_flags = flags
        self._previous_observation = observation

    def _has_input_jumped(self, observation: Observation) -> bool:
        """Return whether the odometry or the clock has jumped since the previous scan."""
        if (previous := self._previous_observation) is None:
            return False
        interval = observation.scan.stamp - previous.scan.stamp
        return interval < 0 or is_jump(dist(observation.odometry[:2], previous.odometry[:2]), interval)

    def _capture_frame(self, time: float, observation: Observation, estimate: Estimate) -> Frame:
        localizer = self._localizer
        if estimate.pose is None:
            return Frame(self._scan_index, time, estimate, None, np.zeros(0, bool), *_NO_PARTICLES, [])
        scan = build_view(time, estimate.pose, localizer.calibrated() or observation, _MAX_POINTS)
        unexplained = localizer.sensor.find_unexplained(scan.pose, scan.points)
        is_narrow = estimate.covariance is not None and estimate.covariance[:2, :2].trace() < _MIN_PARTICLE_SIGMA**2
        particles, weights = _NO_PARTICLES if is_narrow else thin_particles(*localizer.particles(), _MAX_PARTICLES)
        hypotheses = localizer.hypotheses()[:_MAX_HYPOTHESES]
        return Frame(self._scan_index, time, estimate, scan, unexplained, particles, weights, hypotheses)


def build_view(time: float, pose: Pose, observation: Observation, max_points: int) -> PosedScan:
    """Return the observation's endpoints at `pose`, subsampled to at most `max_points`."""
    points = compute_endpoints(observation)
    rays = np.flatnonzero(np.isfinite(points[0]))
    rays = rays[:: 1 + (len(rays) - 1) // max_points or 1]
    overhead = np.zeros(len(rays), bool) if observation.scan.overhead is None else observation.scan.overhead[rays]
    return PosedScan(time, pose, observation.mount[:2], points.take(rays, axis=1), overhead)
