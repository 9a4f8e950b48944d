"""The measurement update of a multiple-model iterated EKF.

Each motion mode k predicts a Gaussian. The scan is registered under it, and Laplace's method gives the mode's weight

    log w_k = log prior_k + log p(scan | optimum) - d' P^-1 d / 2 - log(det P / det P') / 2,

where d is the innovation, and P and P' are the covariances before and after the scan. The modes are a Gaussian mixture
in the frame of the step's start. The result is such a mixture too, so a step can be conditioned on the submap and then
on the map.
"""

from math import log, sqrt

import numpy as np

from probloc_ros.arrays import Floats
from probloc_ros.geometry.gaussian_mixture import (
    COLUMN_COUNT,
    LOG_WEIGHT,
    collapse_mixture,
    find_heaviest_component,
    get_component,
    predict_gaussian,
    set_component,
)
from probloc_ros.geometry.se2 import between, compose, sample_gaussian, subtract_poses
from probloc_ros.geometry.symmetric import (
    Symmetric,
    Vector,
    add_matrices,
    add_scaled,
    compute_cholesky,
    compute_outer_product,
    compute_quadratic_form,
    dot,
    invert_matrix,
    multiply_vector,
    rotate_matrix,
    scale_matrix,
)
from probloc_ros.jit import kernel, outlined_kernel
from probloc_ros.maps.surface import Lines
from probloc_ros.models.sensor import LEVER_ARM, compute_search_radius
from probloc_ros.registration.gauss_newton import (
    CURVATURE_FACTOR,
    Workspace,
    allocate_workspace,
    run_gauss_newton,
    sum_log_likelihood,
)
from probloc_ros.registration.match_statistics import compute_match_statistics, score_back_faces, score_tangential_gain
from probloc_ros.registration.parameters import FitParameters

_MIN_LOG_WEIGHT = -15.0  # relative to the best mode
_OBSERVED_HEADING_RATIO = 0.01  # posterior over prior variance from which the heading counts as newly observed
_START_OFFSETS = 1.2 * np.random.default_rng(0).standard_normal((33, 3))  # a fixed pattern, used with both signs


@outlined_kernel
def update_modes(
    scan: tuple[Lines, Floats, Floats],
    model: Vector,
    tolerance: float,
    p: FitParameters,
    start_gaussian: tuple[Vector, Symmetric],
    modes: Floats,
    mode_count: int,
    is_multi_start: bool,
) -> tuple[Floats, int, Vector, Vector, Symmetric, float, tuple[float, float, float, float]]:
    """Condition the first `mode_count` of the `modes` of a step from a Gaussian on a scan.

    `scan` is the field's lines and frame, and the beams' points.
    Returns the posterior modes, whose covariances include the start's; the best mode's index and step; the pose at its
    end, with the second moment of all modes about that pose; the normalized innovation squared; and `MatchStatistics`.
    `tolerance` is infinite for a submap, which has no back faces and no free space.
    """
    (lines, frame, points), (pose, covariance) = scan, start_gaussian
    posterior_modes = modes[:mode_count].copy()
    workspace = allocate_workspace(points)
    nominal_residuals = np.empty((3, points.shape[1]), np.float32)
    nominal_pose, nominal_fit = pose, np.nan  # the first mode's first optimum
    is_map = tolerance < np.inf
    min_log_weight = modes[find_heaviest_component(posterior_modes), LOG_WEIGHT] + _MIN_LOG_WEIGHT
    for k in range(mode_count):
        if modes[k, LOG_WEIGHT] < min_log_weight:
            posterior_modes[k, LOG_WEIGHT] = -np.inf
            continue
        step, step_covariance = get_component(modes, k)
        mean, prior = predict_gaussian(pose, covariance, step, step_covariance)
        start_count = _count_starts(p, prior) if is_multi_start else 1
        is_nominal_mode = np.isnan(nominal_fit)
        # Row 0: nothing in view is mapped. Then one row per start. Last row: the near faces of thin walls.
        optima = np.empty((start_count + 2, COLUMN_COUNT))
        optima[-1, LOG_WEIGHT] = -np.inf
        cholesky = compute_cholesky(prior)
        max_back_face_score, near_face_pose = p.back_face_threshold, mean
        for j in range(1, start_count + 2):
            start = _get_start(mean, cholesky, j)
            radius = min(compute_search_radius(prior), p.convergence_radius)
            if j > start_count:
                if max_back_face_score == p.back_face_threshold:
                    break
                start, radius = near_face_pose, 0.0
            optimum, posterior, fit, cost, feature_count = compute_map_estimate(
                lines, frame, points, model, mean, prior, start, radius, p.spurious_feature_count, workspace
            )
            residuals = workspace[1]
            if is_map and is_multi_start and (mode_count > 1 or start_count > 1):
                back_face_score, shifted_pose = score_back_faces(lines, frame, points, model, optimum, residuals)
                fit -= back_face_score
                if back_face_score > max_back_face_score:
                    max_back_face_score, near_face_pose = back_face_score, shifted_pose
            gain = 0.0
            if np.isnan(nominal_fit):
                nominal_pose, nominal_fit = optimum, fit
                for i in range(nominal_residuals.size):
                    nominal_residuals.flat[i] = residuals.flat[i]
            else:
                nominal = nominal_pose, nominal_residuals
                gain = fit - nominal_fit - score_tangential_gain(frame, points, model, nominal, (optimum, residuals))
            if feature_count < (1.0 if is_map else np.inf):  # The submap's features may themselves be moving.
                gain -= min(max(gain, -p.tangential_tolerance), p.tangential_tolerance)
            distance = min(_compute_distance(optimum, nominal_pose), _compute_distance(optimum, mean))
            if distance > 0.6 * p.convergence_radius:
                gain *= p.distant_optimum_weight
                if gain > p.tangential_tolerance and is_map and not is_nominal_mode:
                    statistics = compute_match_statistics(lines, frame, points, model, tolerance, nominal_pose)
                    if statistics[1] < p.min_penetration_ratio:  # Beams that only became shorter show no motion.
                        gain = p.tangential_tolerance
            set_component(optima, j, optimum, posterior, nominal_fit + gain - cost)
        set_component(optima, 0, mean, prior, p.unmapped_weight * nominal_fit)
        best, center, second_moment, first_moment = collapse_mixture(optima)
        step = between(pose, add_scaled(center, first_moment, 1.0))
        posterior = rotate_matrix(add_matrices(second_moment, compute_outer_product(first_moment, -1.0)), -pose[2])
        set_component(posterior_modes, k, step, posterior, modes[k, LOG_WEIGHT] + optima[best, LOG_WEIGHT])
    best, best_step, posterior, _ = collapse_mixture(posterior_modes)
    end = compose(pose, best_step)
    step, step_covariance = get_component(modes, best)
    mean, prior = predict_gaussian(pose, covariance, step, step_covariance)
    innovation = compute_quadratic_form(invert_matrix(prior)[0], subtract_poses(end, mean))
    statistics = compute_match_statistics(lines, frame, points, model, tolerance, end)
    return posterior_modes, best, best_step, end, rotate_matrix(posterior, pose[2]), innovation, statistics


@kernel
def compute_map_estimate(
    lines: Lines,
    frame: Floats,
    points: Floats,
    model: Vector,
    mean: Vector,
    prior: Symmetric,
    start: Vector,
    radius: float,
    spurious_feature_count: float,
    workspace: Workspace,
) -> tuple[Vector, Symmetric, float, float, float]:
    """Return the maximum a posteriori pose that `start` converges to under the Gaussian prior, and its covariance.

    Also returns the log likelihood there, the remaining terms of the negative log evidence, and the number of beams
    that constrain the degenerate direction (infinite if there is no such direction).
    """
    precision, prior_determinant = invert_matrix(prior)
    pose, gradient, information, axis, features = run_gauss_newton(
        lines, frame, points, model, mean, precision, start, radius, workspace
    )
    total_gradient = add_scaled(gradient, multiply_vector(precision, subtract_poses(mean, pose)), 1.0)
    last_step = multiply_vector(invert_matrix(add_matrices(information, precision))[0], total_gradient)
    fit = sum_log_likelihood(workspace[1][0], frame[3], model)
    fit += dot(gradient, last_step) - compute_quadratic_form(information, last_step) / 2
    end = add_scaled(pose, last_step, 1.0)
    posterior, determinant = invert_matrix(add_matrices(scale_matrix(information, CURVATURE_FACTOR), precision))
    cost = (compute_quadratic_form(precision, subtract_poses(end, mean)) + log(prior_determinant * determinant)) / 2
    if dot(axis, axis) == 0:
        return end, posterior, fit, cost, np.inf
    # The estimated degenerate direction varies between scans and adds spurious information. Along it, the update is
    # therefore recomputed from the beams on surfaces that face it.
    weight = features[2] ** 2 / (features[2] ** 2 + spurious_feature_count**2 + 1e-9)
    slope, curvature = weight * features[0], weight * features[1]
    prior_variance = compute_quadratic_form(prior, axis)
    posterior_variance = compute_quadratic_form(posterior, axis)
    shift = 0.0
    if posterior[5] < _OBSERVED_HEADING_RATIO * prior[5]:  # The heading error reveals the drift that it has caused.
        regression = multiply_vector(prior, axis)[2] / prior[5]
        shift = regression * subtract_poses(end, mean)[2]
        prior_variance -= 0.9 * regression**2 * (prior[5] - posterior[5])
    target = shift / prior_variance + slope + curvature * dot(axis, subtract_poses(pose, mean))
    target /= 1 / prior_variance + curvature
    direction = add_scaled((0.0, 0.0, 0.0), multiply_vector(posterior, axis), 1 / posterior_variance)
    end = add_scaled(end, direction, target - dot(axis, subtract_poses(end, mean)))
    added_variance = max(1 / (1 / prior_variance + CURVATURE_FACTOR * curvature) - posterior_variance, 0.0)
    return end, add_matrices(posterior, compute_outer_product(direction, added_variance)), fit, cost, features[2]


@kernel
def register_gaussians(
    lines: Lines, frame: Floats, points: Floats, model: Vector, gaussians: Floats, step: Vector, noise: Symmetric
) -> Floats:
    """Return each component of `gaussians` after `step`, with covariance `noise`, and after the scan at its end."""
    registered = np.empty_like(gaussians)
    workspace = allocate_workspace(points)
    for k in range(len(gaussians)):
        pose, covariance = get_component(gaussians, k)
        mean, prior = predict_gaussian(pose, covariance, step, noise)
        end, posterior, fit, _, _ = compute_map_estimate(
            lines, frame, points, model, mean, prior, mean, compute_search_radius(prior), 0.0, workspace
        )
        set_component(registered, k, end, posterior, fit)
    return registered


@kernel
def _get_start(mean: Vector, cholesky: Symmetric, index: int) -> Vector:
    """Return starting point `index`, counted from 1: the mean, then antithetic pairs about it."""
    sign = 0.0 if index == 1 else 1 - 2.0 * (index & 1)
    x, y, yaw = _START_OFFSETS[index // 2, 0], _START_OFFSETS[index // 2, 1], _START_OFFSETS[index // 2, 2]
    return sample_gaussian(mean, cholesky, (sign * x, sign * y, sign * yaw))


@kernel
def _count_starts(p: FitParameters, prior: Symmetric) -> int:
    """Return an odd number of starting points: about one for each basin of convergence that `prior` covers."""
    major = sqrt(prior[0] + prior[3]) / p.convergence_radius
    minor = sqrt(abs(prior[0] * prior[3] - prior[1] ** 2) / (prior[0] + prior[3])) / p.convergence_radius
    count = max(1.0, 3 * major) * max(1.0, 2 * minor) * max(1.0, 3 * LEVER_ARM * sqrt(prior[5]) / p.convergence_radius)
    return int(min(count, p.max_start_count, 2 * len(_START_OFFSETS) - 4)) | 1


@kernel
def _compute_distance(pose: Vector, other: Vector) -> float:
    x, y, turn = subtract_poses(pose, other)
    return sqrt(x * x + y * y + (LEVER_ARM * turn) ** 2)
