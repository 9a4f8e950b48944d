"""The run-time parameters of the calibration stage."""

from probloc_ros.records import Record


class CalibrationParameters(Record):
    """Tuning values shared by all lidars. Evidence is a log likelihood ratio in nats."""

    apply_evidence: float = 6.0  # a correction is applied once its held-out evidence reaches this
    withdraw_evidence: float = 0.0  # and withdrawn once the evidence falls to this
    max_evidence: float = 12.0  # bound in both directions, which limits how long either decision outlasts its cause
    relative_tolerance: float = 0.2  # fraction of a true error that its correction may leave unexplained
    change_probability: float = 1e-5  # per sample, that an error takes a new value, as when a clock is set
    distance_noise: float = 0.02  # of the odometry, in m per root metre
    min_turn_noise: float = 0.006  # bounds of the odometry's estimated noise, in rad per root radian
    max_turn_noise: float = 0.03  # A larger residual is a mismatch, not noise, and supports no correction.
    sideslip_gradient: float = 0.03  # standard deviation of the sideslip, in rad per m/s^2 of lateral acceleration
    min_spacing: float = 0.25  # metres plus radians between the first samples
    max_spacing: float = 2.5  # between later ones
    settled_spacing: float = 5.0  # once every error is either corrected or negligible
    spacing_growth: float = 0.015  # per sample
    min_view_shift: float = 0.5  # distance between samples of the range errors, as a fraction of the RMS range
    max_heading_sigma: float = 0.02  # rad; a scan that an unknown sweep could bend by more is fitted before its use
