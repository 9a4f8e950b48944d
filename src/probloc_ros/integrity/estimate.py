"""The localizer's result types."""

from typing import Literal, NamedTuple

from probloc_ros.arrays import Floats
from probloc_ros.geometry.pose import Pose

State = Literal["tracking", "ambiguous", "lost"]


class Estimate(NamedTuple):
    """The base's pose in the map frame at the scan's stamp, and how far it can be trusted."""

    stamp: float
    pose: Pose | None  # None until there is one
    covariance: Floats | None  # 3 x 3, of x, y and yaw; it spans all hypotheses unless one is confirmed
    state: State
    fitness: float = 0.0  # fraction of the beams on a wall, minus the fraction that pass through one
    outlier_share: float = 0.0  # estimated fraction of the beams that the map does not explain
    motion_level: str = ""  # the step's motion mode: 1x, 3x, 10x, slip or anywhere; empty at rest
    remedies: tuple[str, ...] = ()  # what ran for this scan: drift, grid, backtrack, refit, search, relocate
    particles: int = 0  # in the filter
    effort: int = 0  # poses scored against this scan
    probability: float = 0.0  # of this pose's hypothesis
    odometry: Pose = Pose()  # the base in the odometry frame: the observation's, or the lidar odometry's without wheels
    moved: bool = False  # whether the scan is discontinuous with the previous one, as after a kidnap
    cause: str = ""  # why the state is not tracking, and what an operator can do
    effective_sample_size: float = 0.0  # of the particles, at the latest keyframe


class Hypothesis(NamedTuple):
    """A pose at which the robot may be: the peak of one mode of the belief."""

    pose: Pose
    probability: float


class OdometryErrors(NamedTuple):
    """The estimated errors of the wheel odometry."""

    distance_scale: float  # true distance per reported distance
    turn_scale: float  # true turn per reported turn
    drift: float  # unreported turn, rad/m
    distance_noise: float  # m per sqrt(m)
    turn_noise: float  # rad per sqrt(rad)


class SmoothedPose(NamedTuple):
    """The pose at a labeled scan, given all scans so far."""

    stamp: float
    pose: Pose | None  # None if the robot has not been found since
    covariance: Floats | None


class Samples(NamedTuple):
    """Draws from the belief."""

    poses: Floats  # (3, n)
    ranges: Floats | None  # (n, rays), if requested; inf where a ray hits nothing
