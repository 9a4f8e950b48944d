"""The wheel odometry's motion model, whose scale errors and noise are estimated while the robot drives.

Variance grows with the distance and angle travelled, so the model does not depend on the scan rate. A step is in one of
five modes: the estimated noise; three and ten times that noise; slip, in which the odometry carries no information; and
skid, in which only its turn is correct.
"""

from math import exp, hypot, sqrt

from probloc_ros.arrays import Floats
from probloc_ros.geometry.se2 import between, wrap_angle
from probloc_ros.geometry.symmetric import Symmetric, Vector, compute_position_variance
from probloc_ros.jit import kernel
from probloc_ros.models.motion import MAX_TURN_SIGMA
from probloc_ros.models.sensor import LEVER_ARM
from probloc_ros.odometry.parameters import STATIONARY_ANGLE, STATIONARY_DISTANCE, WheelParameters
from probloc_ros.records import Floats3, Record, get_vector, set_values

MODE_NAMES = ("1x", "3x", "10x", "slip")
NOISE_10X = 2
SLIP = 3  # this and every later mode contradicts the odometry
WHEEL_MODE_COUNT = 5
_METERS_PER_RADIAN = 0.1  # a turn adds as much position noise as a drive of this length
_RADIANS_PER_METER = 0.3  # a drive adds as much heading noise as a turn of this angle


class ScalarLeastSquares(Record):
    """A nearly constant parameter, estimated by recursive least squares with a zero-mean Gaussian prior.

    The sums are in units of the noise variance, so early samples gain weight when the noise estimate falls.
    """

    value: float
    variance: float
    prior_variance: float
    sum_of_squares: float
    sum_of_products: float


class WheelModel(Record):
    """The odometry's estimated errors, and the segment that will be the next calibration sample."""

    lateral_noise_ratio: float = 0.7  # lateral over longitudinal noise; 1 for an omnidirectional base
    distance_error: ScalarLeastSquares  # true distance per reported distance, minus 1
    turn_error: ScalarLeastSquares  # true turn per reported turn, minus 1
    drift: ScalarLeastSquares  # rad/m
    distance_noise: float  # m per sqrt(m)
    turn_noise: float  # rad per sqrt(rad)
    distance_jitter: float  # error of one step as a fraction of it, as uneven stamps cause
    turn_jitter: float
    lateral_noise_per_radian: float  # m/rad, as a wrong mount position causes
    mode: int  # of the previous step
    sample_count: int
    has_segment: bool
    segment_odometry: Floats3  # at the start of the segment: the latest precise pose
    segment_pose: Floats3
    path_length: float  # since the start of the segment
    absolute_turn: float
    net_forward: float
    net_turn: float
    forward_since_heading_fix: float
    turn_since_heading_fix: float

    def set_priors(self, parameters: WheelParameters) -> None:
        """Initialize the estimates from `parameters`."""
        sigmas = parameters.distance_scale_sigma, parameters.turn_scale_sigma, parameters.drift_sigma
        for estimate, sigma in zip((self.distance_error, self.turn_error, self.drift), sigmas, strict=True):
            estimate.variance = estimate.prior_variance = sigma**2
        self.distance_noise = self.turn_noise = parameters.initial_noise
        self.distance_jitter = self.turn_jitter = self.lateral_noise_per_radian = parameters.min_jitter


@kernel
def correct_step(model: WheelModel, step: Vector) -> Vector:
    """Return a reported step with the estimated scale errors and drift removed."""
    x, y, yaw = step
    scale = 1 + model.distance_error.value
    unreported_turn = model.turn_error.value * yaw + model.drift.value * x
    return scale * (x - 0.5 * unreported_turn * y), scale * (y + 0.5 * unreported_turn * x), yaw + unreported_turn


@kernel
def write_wheel_modes(model: WheelModel, p: WheelParameters, step: Vector, seconds: float, levels: Floats) -> None:
    """Write the modes of a corrected step into the first `WHEEL_MODE_COUNT` rows of `levels`."""
    x, y, yaw = step
    along, across, turn = _compute_sigmas(model, p, step, seconds)
    unmeasured = p.unmeasured_speed * min(max(seconds, 0.1), 1.0)
    slip_sigma = min(hypot(x, y), 2.0) + unmeasured
    for k, factor in enumerate((1.0, 3.0, 10.0)):
        set_values(levels[k], (x, y, yaw, factor * along, factor * across, min(factor * turn, MAX_TURN_SIGMA), 0.0))
    set_values(levels[SLIP], (0.0, 0.0, 0.0, slip_sigma, slip_sigma, min(abs(yaw) + unmeasured, MAX_TURN_SIGMA), 0.0))
    set_values(levels[SLIP + 1], (0.0, 0.0, yaw, slip_sigma, levels[1, 4], levels[1, 5], 0.0))
    nominal_prior = 1 - p.noise_3x_prior - p.noise_10x_prior - 2 * p.slip_prior
    for k, prior in enumerate((nominal_prior, p.noise_3x_prior, p.noise_10x_prior, p.slip_prior, p.slip_prior)):
        levels[k, 6] = prior + p.mode_persistence * ((k == min(model.mode, SLIP)) - prior)


@kernel
def update_jitter(
    model: WheelModel,
    p: WheelParameters,
    reported: Vector,
    measured: Vector,
    seconds: float,
    is_distance_measured: bool,
) -> None:
    """Adapt the single-step noise so that `measured - reported` has unit normalized variance."""
    along, across, turn = _compute_sigmas(model, p, reported, seconds)
    if is_distance_measured and abs(reported[0]) > STATIONARY_DISTANCE:
        residual = (measured[0] - reported[0]) / hypot(along, STATIONARY_DISTANCE / 3)
        model.distance_jitter = _adapt_jitter(p, model.distance_jitter, residual)
    if abs(reported[2]) > STATIONARY_ANGLE:
        residual = (measured[1] - reported[1]) / hypot(across, STATIONARY_DISTANCE / 3)
        model.lateral_noise_per_radian = _adapt_jitter(p, model.lateral_noise_per_radian, residual)
        residual = (measured[2] - reported[2]) / hypot(turn, STATIONARY_ANGLE / 3)
        model.turn_jitter = _adapt_jitter(p, model.turn_jitter, residual)


@kernel
def extend_segment(model: WheelModel, p: WheelParameters, step: Vector, seconds: float, covariance: Symmetric) -> None:
    """Add a reported step to the segment. `covariance` is that of the pose on the map at the step's end."""
    length = hypot(step[0], step[1])
    model.path_length += length
    model.absolute_turn += abs(step[2])
    model.net_forward += step[0]
    model.net_turn += step[2]
    has_heading_fix = covariance[5] < (p.max_reference_sigma / LEVER_ARM) ** 2
    model.forward_since_heading_fix = 0.0 if has_heading_fix else model.forward_since_heading_fix + step[0]
    model.turn_since_heading_fix = 0.0 if has_heading_fix else model.turn_since_heading_fix + step[2]
    if 0 < length + abs(step[2]) < 3 * p.drift_speed * seconds or model.mode >= SLIP:
        model.has_segment = False


@kernel
def close_segment(model: WheelModel, p: WheelParameters, odometry: Vector, pose: Vector, covariance: Symmetric) -> None:
    """If `pose` is precise and the segment is long enough, calibrate on the segment and start the next one."""
    is_short = model.has_segment and max(model.path_length, model.absolute_turn) < p.min_segment_length
    if is_short or compute_position_variance(covariance) >= p.max_reference_sigma**2:
        return
    if model.has_segment:
        reported = between(get_vector(model.segment_odometry), odometry)
        _update_errors(model, p.forgetting_factor, reported, between(get_vector(model.segment_pose), pose))
    set_values(model.segment_odometry, odometry)
    set_values(model.segment_pose, pose)
    model.has_segment = True
    model.path_length = model.absolute_turn = model.net_forward = model.net_turn = 0.0


@kernel
def _compute_sigmas(model: WheelModel, p: WheelParameters, step: Vector, seconds: float) -> Vector:
    """Return the longitudinal, lateral and heading standard deviations of a step in the nominal mode."""
    x, y, yaw = step
    length = hypot(x, y)
    angle = abs(yaw)
    drift = p.drift_speed * min(seconds, 1.0)
    position_scale, heading_scale = _compute_noise_scales(length, angle)
    position = model.distance_noise**2 * position_scale + min(length, drift) ** 2 + 1e-6
    heading = model.turn_noise**2 * heading_scale + min(angle, drift) ** 2 + (model.turn_jitter * yaw) ** 2 + 1e-7
    heading += _compute_bias_variance(model.turn_error, model.turn_since_heading_fix, yaw)
    heading += _compute_bias_variance(model.drift, model.forward_since_heading_fix, x)
    # The factor 2: near a corridor, the poses that calibrated the scale depend on the odometry themselves.
    scale_variance = 2 * _compute_bias_variance(model.distance_error, model.net_forward, x)
    along = position + (model.distance_jitter * length) ** 2 + scale_variance
    across = model.lateral_noise_ratio**2 * position + length**2 * heading / 3
    return sqrt(along), sqrt(across + (model.lateral_noise_per_radian * yaw) ** 2), sqrt(heading)


@kernel
def _compute_noise_scales(length: float, angle: float) -> tuple[float, float]:
    """Return the quantities to which the position variance and the heading variance are proportional."""
    return length + _METERS_PER_RADIAN * angle, angle + _RADIANS_PER_METER * length


@kernel
def _compute_bias_variance(estimate: ScalarLeastSquares, since_fix: float, increment: float) -> float:
    """Return the variance that a scale error adds in one step. Its total grows with the square of `since_fix`."""
    return estimate.variance * abs(increment) * (2 * abs(since_fix) + abs(increment))


@kernel
def _adapt_jitter(p: WheelParameters, jitter: float, residual: float) -> float:
    return min(max(jitter * exp(p.jitter_rate * (min(residual**2, 9.0) - 1)), p.min_jitter), p.max_jitter)


@kernel
def _update_errors(model: WheelModel, forgetting: float, reported: Vector, measured: Vector) -> None:
    """Update the estimates with one segment. Residuals are clipped at three standard deviations."""
    position_scale, heading_scale = _compute_noise_scales(model.path_length, model.absolute_turn)
    distance_sigma = model.distance_noise * sqrt(position_scale)
    turn_sigma = model.turn_noise * sqrt(heading_scale)
    chord = hypot(reported[0], reported[1])
    distance_residual = hypot(measured[0], measured[1]) - (1 + model.distance_error.value) * chord
    distance_residual = min(max(distance_residual, -3 * distance_sigma), 3 * distance_sigma)
    unreported_turn = model.turn_error.value * model.net_turn + model.drift.value * model.net_forward
    turn_residual = min(max(wrap_angle(measured[2] - reported[2] - unreported_turn), -3 * turn_sigma), 3 * turn_sigma)
    _add_sample(model.distance_error, forgetting, chord, distance_residual, position_scale, model.distance_noise)
    # The regressor is the measured turn: the reported one shares its noise with the residual, which biases the scale.
    turn = model.net_turn + unreported_turn + turn_residual
    noise = model.turn_noise
    scale = heading_scale + model.drift.variance * (model.net_forward / noise) ** 2
    _add_sample(model.turn_error, forgetting, turn, turn_residual, scale, noise)
    scale = heading_scale + model.turn_error.variance * (turn / noise) ** 2
    _add_sample(model.drift, forgetting, model.net_forward, turn_residual, scale, noise)
    model.sample_count = min(model.sample_count + 1, 30)
    rate = 1 / (model.sample_count + 2)
    distance_ratio = sqrt(1 + rate * ((distance_residual / distance_sigma) ** 2 - 1))
    model.distance_noise = max(model.distance_noise * distance_ratio, 0.01)
    model.turn_noise = max(noise * sqrt(1 + rate * ((turn_residual / turn_sigma) ** 2 - 1)), 0.005)


@kernel
def _add_sample(
    estimate: ScalarLeastSquares, forgetting: float, regressor: float, residual: float, scale: float, noise: float
) -> None:
    """Add a residual whose variance is `scale * noise**2`."""
    observed = residual + regressor * estimate.value
    estimate.sum_of_squares = forgetting * estimate.sum_of_squares + regressor**2 / scale
    estimate.sum_of_products = forgetting * estimate.sum_of_products + regressor * observed / scale
    estimate.variance = 1 / (estimate.sum_of_squares / noise**2 + 1 / estimate.prior_variance)
    estimate.value = estimate.variance * estimate.sum_of_products / noise**2
