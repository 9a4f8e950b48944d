"""Decides the reported covariance and state from the registration and the belief."""

from math import hypot, inf, sqrt
from typing import NamedTuple

from probloc_ros.arrays import Floats
from probloc_ros.geometry.gaussian_mixture import get_component
from probloc_ros.geometry.se2 import between, compose, subtract_poses
from probloc_ros.geometry.symmetric import (
    Symmetric,
    Vector,
    add_matrices,
    as_matrix,
    compute_major_axis,
    compute_outer_product,
    compute_position_variance,
    compute_quadratic_form,
    rotate_matrix,
    scale_matrix,
)
from probloc_ros.integrity.drive_distance import DriveDistancePredictor
from probloc_ros.integrity.estimate import State
from probloc_ros.jit import kernel
from probloc_ros.models.scan import Observation
from probloc_ros.models.sensor import LEVER_ARM
from probloc_ros.records import Floats3x3, Floats6, Record, get_symmetric, set_values
from probloc_ros.registration.tracker import Registration, ScanMatch, get_fitness
from probloc_ros.relocalization.belief import Belief

TRACKING, BLIND, UNMATCHED, UNCONFIRMED, IMPRECISE = range(5)  # the results of `assess_registration`
_NULL_COVARIANCE = 10.0**2, 0.0, 0.0, 10.0**2, 0.0, 1.8**2  # represents the null hypothesis
_AXIS_ERROR = 0.03  # rad by which a long ellipse's axis may be wrong


class IntegrityParameters(NamedTuple):
    """The errors that the tracker's covariance lacks, because no number of scans averages them out."""

    map_error: float = 0.45  # in standard deviations of the inliers
    correlated_error_gain: float = 13.5  # in multiples of the tracker's covariance, per unit of outlier ratio
    max_correlated_sigma: float = 0.03  # m
    particle_moment_exponent: float = 6.0  # the particles' moment counts with the outlier ratio to this power
    particle_resolution: float = 0.2  # m; the part of their spread beyond this, and the tracker's, counts in full
    min_fitness: float = 0.5  # a scan supports a pose from this fitness on,
    min_log_ratio: float = 1.0  # or from this log likelihood ratio, as in a crowd


class Assessment(NamedTuple):
    """What may be reported of the latest registration."""

    covariance: Floats  # 3 x 3
    state: State
    cause: str


class IntegrityMonitor(Record):
    """The state is `tracking` only if the best hypothesis is confirmed, precise enough, and observed by the scan."""

    parameters: IntegrityParameters
    max_position_sigma: float = inf
    has_matched_map: bool  # whether any scan has supported the pose since it was given
    reports_particles: bool  # whether the pose is the particles', whose spread then counts in full
    is_confirmed: bool  # this and the next two are the belief's
    log_ratio: float
    particle_moment: Floats6
    covariance: Floats6  # of the best hypothesis at the latest scan
    covariance_matrix: Floats3x3  # the same
    position_sigma: float  # m, along its major axis

    def initialize(self, parameters: IntegrityParameters) -> None:
        """Set the parameters."""
        self.set_parameters("parameters", parameters)
        self._parameters = parameters
        self.drive_distance: DriveDistancePredictor | None = None

    def read_belief(self, belief: Belief) -> None:
        """Copy what `assess_registration` needs. Call this whenever the belief has changed."""
        self.is_confirmed, self.log_ratio = belief.is_confirmed, belief.log_ratio
        self.particle_moment[:] = belief.agreement.second_moment

    def explain_status(
        self, status: int, registration: Registration, belief: Belief, odometry: Vector, observation: Observation | None
    ) -> Assessment:
        """Return the assessment of a scan that is not `TRACKING`, at the lidar odometry pose `odometry`."""
        covariance, weights = tuple(self.covariance.tolist()), belief.weights
        if not belief.is_confirmed:
            hypotheses = belief.gaussians, between(belief.keyframe_pose, odometry), weights.probabilities
            covariance = _span_hypotheses(covariance, registration.pose, *hypotheses, weights.null_probability)
        state: State = "lost"
        if status == BLIND:
            cause = "The scan has no return from the surroundings. Check that the lidar is not covered."
        elif status == UNMATCHED:
            cause = "No scan has fitted the map since the initial pose. Check that pose and the map."
        elif status == UNCONFIRMED:
            state, cause = self._explain_unconfirmed(registration, belief, observation)
        else:
            cause = f"The position's standard deviation is {self.position_sigma:.2f} m, above max_position_sigma."
            state, cause = "ambiguous", f"{cause} Drive to a corner or a doorway, or give a pose."
        return Assessment(as_matrix(covariance), state, cause)

    def _explain_unconfirmed(
        self, registration: Registration, belief: Belief, observation: Observation | None
    ) -> tuple[State, str]:
        if registration.statistics.fitness < self._parameters.min_fitness and belief.max_log_ratio <= 0:
            return "lost", "No known pose fits the scans. Drive on, give a pose, or check that this is the right map."
        count = belief.weights.plausible_count
        if count > 1:
            predictor = self.drive_distance
            distance = predictor and observation and predictor.get_distance(belief, registration.pose, observation)
            action = f"Drive about {distance} m forward" if distance else "Drive to another area"
            return "ambiguous", f"{count} poses fit the scans. {action}, or give a pose."
        return "ambiguous", "One pose fits, but others are not ruled out yet. Drive a few meters, or give a pose."


@kernel
def assess_registration(
    monitor: IntegrityMonitor, match: ScanMatch, sigma: float, calibration: Symmetric, is_blind: bool
) -> int:
    """Set the covariance, and return the status. `calibration` is in the base's frame; `sigma` is the inliers'."""
    p, statistics, moment = monitor.parameters, match.statistics, get_symmetric(monitor.particle_moment)
    fit = match.pose[2], get_symmetric(match.covariance), statistics.inlier_ratio
    covariance = _compute_output_covariance(p, fit, sigma, calibration, moment)
    covariance = add_matrices(covariance, scale_matrix(moment, 1.0 * monitor.reports_particles))
    xx, xy, xa, yy, ya, aa = covariance
    set_values(monitor.covariance, covariance)
    set_values(monitor.covariance_matrix[0], (xx, xy, xa))
    set_values(monitor.covariance_matrix[1], (xy, yy, ya))
    set_values(monitor.covariance_matrix[2], (xa, ya, aa))
    monitor.position_sigma = sqrt((xx + yy) / 2 + hypot((xx - yy) / 2, xy))
    monitor.has_matched_map |= get_fitness(match) >= p.min_fitness or monitor.log_ratio > p.min_log_ratio
    if is_blind:
        return BLIND
    if not monitor.has_matched_map:
        return UNMATCHED
    if not monitor.is_confirmed:
        return UNCONFIRMED
    return TRACKING if monitor.position_sigma <= monitor.max_position_sigma else IMPRECISE


@kernel
def add_map_error(covariance: Symmetric, map_sigma: float) -> Symmetric:
    """Return a registration's `covariance` plus the map's own error of `map_sigma` m."""
    position = map_sigma**2 + _AXIS_ERROR**2 * compute_position_variance(covariance)
    return add_matrices(covariance, (position, 0.0, 0.0, position, 0.0, (map_sigma / LEVER_ARM) ** 2))


@kernel
def _compute_output_covariance(
    p: IntegrityParameters, fit: tuple[float, Symmetric, float], sigma: float, calibration: Symmetric, moment: Symmetric
) -> Symmetric:
    heading, covariance, inlier_ratio = fit
    variance = compute_position_variance(covariance)
    correlated = min(p.correlated_error_gain * (1 - inlier_ratio), p.max_correlated_sigma**2 / variance)
    total = add_map_error(scale_matrix(covariance, 1 + correlated), p.map_error * sigma)
    total = add_matrices(total, rotate_matrix(calibration, heading))
    total = add_matrices(total, scale_matrix(moment, (1 - inlier_ratio) ** p.particle_moment_exponent))
    # Along their long axis, particles that span more than one basin count in full.
    axis = compute_major_axis(moment)
    excess = compute_quadratic_form(moment, axis) - compute_quadratic_form(total, axis) - p.particle_resolution**2
    return add_matrices(total, compute_outer_product(axis, max(excess, 0.0)))


@kernel
def _span_hypotheses(
    covariance: Symmetric, pose: Vector, gaussians: Floats, step: Vector, probabilities: Floats, null_probability: float
) -> Symmetric:
    """Return `covariance` plus the second moment about `pose` of the hypotheses after `step`, and of the null one."""
    for k in range(len(gaussians)):
        offset = subtract_poses(compose(get_component(gaussians, k)[0], step), pose)
        covariance = add_matrices(covariance, compute_outer_product(offset, probabilities[k]))
    return add_matrices(covariance, scale_matrix(_NULL_COVARIANCE, null_probability))
