"""Parameters of the odometry stage. Kernels receive them at run time, so changing one compiles nothing."""

from typing import NamedTuple

STATIONARY_DISTANCE, STATIONARY_ANGLE = 0.015, 0.005  # m and rad; a smaller step gives no new evidence


class WheelParameters(NamedTuple):
    """The wheel odometry's noise model, and the priors of its online estimation."""

    noise_3x_prior: float = 0.04  # probability that a step has three times the estimated noise
    noise_10x_prior: float = 0.008
    slip_prior: float = 0.001  # of each of the two slip modes
    mode_persistence: float = 0.3  # probability that a step stays in the previous step's mode
    distance_scale_sigma: float = 0.04
    turn_scale_sigma: float = 0.05
    drift_sigma: float = 0.03  # rad/m
    initial_noise: float = 0.04  # m per sqrt(m), and rad per sqrt(rad)
    min_jitter: float = 0.02  # error of a single step, as a fraction of the step
    max_jitter: float = 1.5
    jitter_rate: float = 0.05  # adaptation rate per scan
    drift_speed: float = 0.01  # m/s and rad/s; slower reported motion may be the odometry's own drift
    unmeasured_speed: float = 0.2  # m/s and rad/s at which a robot may move while its odometry is constant
    min_segment_length: float = 0.5  # m or rad per calibration sample
    forgetting_factor: float = 0.997  # per calibration sample
    max_reference_sigma: float = 0.03  # m; only poses this precise calibrate the odometry


class VelocityParameters(NamedTuple):
    """The constant-velocity model, which replaces missing wheel odometry and detects faulty wheel odometry."""

    linear_acceleration: float = 0.5  # m/s^2, one standard deviation
    angular_acceleration: float = 1.5  # rad/s^2
    period_jitter: float = 0.1  # error of a step's duration, as a fraction of it
    stationary_speed: float = 0.05  # m/s; a slower robot is more probably stationary
    lateral_speed: float = 0.2  # m/s; a slower lateral velocity of a differential drive is noise
    gyro_error: float = 0.05  # fraction of the gyro's turn
    acceleration_gate: float = 3.0  # standard deviations from which a change of speed is abrupt
    wheel_fault_prior: float = 3e-5  # per scan
    abrupt_fault_prior: float = 0.05  # per scan, after an abrupt change of the reported speed
    established_fault_odds: float = 20.0
    suspected_fault_persistence: float = 0.1  # fraction of the fault odds that the next scan inherits
    established_fault_persistence: float = 0.5
    max_spinning_odds: float = 400.0  # wheels that turn may regain traction at any time; frozen odometry stays frozen


class SubmapParameters(NamedTuple):
    """The local submap, and the detection of crowds, in which it is unreliable."""

    keyframe_count: int = 16
    crowd_dynamic_ratio: float = 0.18  # fraction of beams on moving objects from which there may be a crowd
    crowd_short_ratio: tuple[float, float] = (0.25, 0.85)  # range of the fraction of short readings in a crowd
    crowd_inlier_ratio: float = 0.75  # above this submap inlier ratio there is no crowd
    attack_rate: float = 0.25  # per keyframe, of the filters of those fractions
    release_rate: float = 0.07
    reset_dynamic_ratio: float = 0.35  # more moving beams without a crowd mean that the odometry has slipped


class KeyframeParameters(NamedTuple):
    """When a scan becomes a keyframe, and how much of its surface counts as new evidence."""

    spacing: tuple[float, float] = (0.25, 0.3)  # m and rad
    settled_stride: int = 4  # spacings between keyframes while the belief is settled
    max_period: float = 1.0  # s between keyframes at rest while no pose is confirmed; the view may clear
    event_probability: float = 1e-4  # kidnap probability that makes a scan a keyframe without motion
    full_coverage: float = 0.2  # m of surface in a coverage cell that count as one observation of it
    max_grazing_factor: float = 4.0  # by which a grazing beam's length of surface can exceed a perpendicular one's
    coverage_decay_distance: float = 30.0  # m driven, after which a cell's observation count has decayed by 1/e
