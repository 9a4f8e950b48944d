"""A mixture particle filter (Vermaak, Doucet and Perez, 2003): each mode of the belief has its own particles.

One `ParticleFilter` carries all of them. Within a mode the weights are the posterior's. Between modes they are
proportional to the particle budgets, so resampling never removes a mode; the caller keeps the modes' probabilities.
"""

from collections.abc import Callable, Sequence
from math import ceil, exp, log, log2, sqrt
from typing import NamedTuple

import numpy as np

from probloc_ros.arrays import Bools, Floats, Ints
from probloc_ros.geometry.gaussian_mixture import COLUMN_COUNT, LOG_WEIGHT, get_component, set_component
from probloc_ros.geometry.pose import Pose, wrap
from probloc_ros.geometry.se2 import get_pose, sample_gaussian, subtract_poses, wrap_angle
from probloc_ros.geometry.symmetric import (
    Symmetric,
    Vector,
    add_matrices,
    add_scaled,
    compute_cholesky,
    compute_outer_product,
    compute_quadratic_form,
    invert_matrix,
)
from probloc_ros.inference.filter import ParticleFilter
from probloc_ros.inference.moves.move import Move
from probloc_ros.inference.population import ParticleSet
from probloc_ros.inference.proposal import Proposal
from probloc_ros.jit import kernel
from probloc_ros.models.motion import Motion
from probloc_ros.models.sensor import LEVER_ARM, Likelihood
from probloc_ros.records import pack_parameters

_PEAK_CANDIDATE_COUNT = 8
_MIN_COVARIANCE = 1e-6, 0.0, 0.0, 1e-6, 0.0, 1e-7  # in case one particle has all of the weight


class MixtureParameters(NamedTuple):
    """A mode's particle count is its base count times the volume that it spans, rounded up to a power of two."""

    bandwidth: float = 0.15  # m, of the kernel density estimate, and the unit of that volume
    minor_mode_count: float = 12.0  # base count of a mode that is not dominant
    max_dominant_factor: float = 16.0
    max_minor_factor: float = 4.0


class Agreement(NamedTuple):
    """How a mode's particles are distributed about a pose."""

    density_ratio: float  # the particle density at the pose, over that at the mode's peak
    second_moment: Symmetric


class MixtureFilter:
    """`modes` has a row for each mode: its density peak, the second moment about that, and its log particle budget."""

    def __init__(self, parameters: MixtureParameters, rng: np.random.Generator, history_length: int) -> None:
        self._parameters = parameters
        self._packed_parameters = pack_parameters(parameters)
        self.filter = ParticleFilter(Pose(), rng, 1, memory=history_length)
        self.bandwidth = parameters.bandwidth
        self.base_count = 1  # of the dominant mode
        self.dominant = 0  # the index of the mode that gets that count
        self.modes: Floats = np.empty((0, COLUMN_COUNT))
        self._labels: Ints = np.empty(0, np.int64)  # each particle's mode, in ascending order

    def clear(self) -> None:
        """Remove all modes."""
        self.modes = np.empty((0, COLUMN_COUNT))
        self._labels = np.empty(0, np.int64)
        self.dominant = 0
        self.filter.history.clear()

    def start_at(self, pose: Vector, particle_count: int) -> None:
        """Replace all modes by one at exactly `pose`. The next step's motion is the uncertainty of that pose."""
        self.clear()
        self._replace_particles(np.array(pose).reshape(3, 1), np.zeros(1), np.zeros(1, np.int64))
        self.filter.particles = particle_count

    def replace_modes(self, is_kept: Bools, gaussians: Floats) -> None:
        """Append a mode for each of the `gaussians`, and keep only the old and new modes that `is_kept` selects.

        `dominant` must index a kept mode among all of those.
        """
        old, count = self.filter.population, int(self._parameters.minor_mode_count)
        old_count = len(is_kept) - len(gaussians)
        added = np.flatnonzero(is_kept[old_count:])
        if len(added) or not is_kept[:old_count].all():
            selected = np.flatnonzero(is_kept[self._labels])
            poses = _sample_modes(gaussians[added], self.filter.rng.standard_normal((3, count * len(added))))
            log_weights = np.append(old.log_weights[selected], np.zeros(poses.shape[1]))
            indices = np.cumsum(is_kept) - 1
            self.dominant = int(indices[self.dominant])
            labels = indices[np.append(self._labels[selected], old_count + added.repeat(count))]
            self._replace_particles(np.hstack([old.poses.take(selected, axis=1), poses]), log_weights, labels)

    def shift_dominant_mode(self, pose: Vector) -> None:
        """Translate and turn the dominant mode's particles so that its peak is at `pose`."""
        old = self.filter.population
        offset = np.array(subtract_poses(pose, get_component(self.modes, self.dominant)[0]))
        poses = old.poses + offset[:, None] * (self._labels == self.dominant)
        poses[2] = wrap(poses[2])
        self._replace_particles(poses, old.log_weights, self._labels)

    def advance(self, motion: Motion, likelihood: Likelihood, proposal: Proposal) -> None:
        """Resample if necessary, propagate and weight. Call `rejuvenate` next."""
        if len(self.modes) > 1 and self.filter.particles != len(self.filter.population):
            self._reweight(0.0)  # By the previous budgets, a mode's share of a smaller count can be below one particle.
        self.filter.advance(motion, likelihood, proposal)
        self._inherit_labels()
        if len(self.modes) > 1:
            self._reweight(0.0)

    def apply_likelihood(self, compute_log_likelihoods: Callable[[Floats], Floats]) -> Floats:
        """Weight the particles by a further likelihood of their poses, and return each mode's log marginal of it."""
        self._reweight(0.0)
        log_marginals = self._reweight(compute_log_likelihoods(self.filter.population.poses))
        self._update_modes()
        return log_marginals

    def _reweight(self, log_likelihoods: Floats | float) -> Floats:
        """Multiply the weights, and scale each mode's to its budget. Return the inverse log factors of that."""
        old = self.filter.population
        log_weights = old.log_weights + log_likelihoods
        log_totals = _normalize_modes(log_weights, self._labels, self.modes, old.log_evidence)
        particles = ParticleSet(old.attempts, old.poses, log_weights, old.parents)
        particles.labels = self._labels
        self.filter.population = particles
        if self.filter.history:
            self.filter.current.population = particles
        return log_totals

    def rejuvenate(self, moves: Sequence[Move], is_fit: Callable[[Vector], bool] | None, always: bool) -> list[str]:
        """Run each move that is triggered, or every move if `always`, update `modes`, and return the moves' names.

        `is_fit` tests the dominant mode's peak. It is None if the scan fits, and no recovery is needed.
        """
        filter, names = self.filter, []
        has_resampled = filter.resample_if_degenerate()
        filter.is_fit = lambda _: is_fit is None or is_fit(self._update_modes())
        filter.observer = self._restore_budgets if len(self.modes) > 1 else None
        for move in moves:
            is_due = move.trigger == "keyframe" or (move.trigger == "resampling" and has_resampled)
            if always or is_due or (is_fit is not None and not filter.fits()):
                filter.resample_if_degenerate()
                move.run(filter)
                names.append(move.name)
        filter.is_fit = filter.observer = None
        self._update_modes()
        return names

    def compute_agreement(self, pose: Vector, covariance: Symmetric = _MIN_COVARIANCE) -> Agreement:
        """Return how the dominant mode's particles are distributed about `pose`, which has `covariance`."""
        particles = self.filter.population
        arguments = particles.poses, particles.weights, self._labels, self.modes, self.dominant
        return Agreement._make(_compare_with_pose(*arguments, pose, covariance, self.bandwidth))

    def get_dominant_gaussian(self) -> tuple[Vector, Symmetric]:
        """Return the dominant mode's peak and second moment."""
        peak, moment = get_component(self.modes, self.dominant)
        return peak, add_matrices(moment, _MIN_COVARIANCE)

    def get_particles(self, probabilities: Floats) -> tuple[Floats, Floats]:
        """Return the poses (3, n) and their normalized posterior weights, given the modes' `probabilities`."""
        particles = self.filter.population
        totals = np.bincount(self._labels, particles.weights, len(probabilities))
        weights = particles.weights * ((probabilities + 1e-300) / np.maximum(totals, 1e-300))[self._labels]
        return particles.poses, weights / weights.sum()

    def _replace_particles(self, poses: Floats, log_weights: Floats, labels: Ints) -> None:
        """The history is dropped, because its labels refer to the previous set of modes."""
        self._labels = labels
        self.filter.restore((), ParticleSet(poses, poses, log_weights, np.arange(len(labels))))
        self.modes = np.zeros((int(labels[-1]) + 1, COLUMN_COUNT))
        self._reweight(0.0)
        self._update_modes()
        self._reweight(0.0)

    def _restore_budgets(self, stage: str, filter: ParticleFilter) -> None:
        """Rescale the modes after a stage of a move, whose weights would let the next resampling remove a mode."""
        if filter.population.labels is None:
            self._inherit_labels()
            self._reweight(0.0)

    def _inherit_labels(self) -> None:
        """Give each particle the label of its ancestor. Moves may have replaced the particles of several steps."""
        history, particles = self.filter.history, self.filter.population
        if particles.labels is None:
            first = len(history) - 1
            while history[first].before.labels is None:
                first -= 1
            for index in range(first, len(history)):
                step = history[index]
                assert step.before.labels is not None
                step.population.labels = step.before.labels[step.population.parents]
        assert particles.labels is not None
        self._labels = particles.labels

    def _update_modes(self) -> Vector:
        """Recompute `modes` and the particle count, and return the dominant mode's peak."""
        self._inherit_labels()
        particles = self.filter.population
        arguments = particles.poses, particles.weights, self._labels, self.modes, self.dominant, self.base_count
        self.filter.particles, peak = _summarize_modes(*arguments, self._packed_parameters)
        return peak


@kernel
def compute_volume(covariance: Symmetric, bandwidth: float) -> float:
    """Return the volume that `covariance` spans, in units of a kernel of `bandwidth` m. It is at least 1."""
    unit = bandwidth**2
    area = sqrt((covariance[0] + unit) * (covariance[3] + unit) - covariance[1] ** 2) / unit
    return area * sqrt(1 + LEVER_ARM**2 * covariance[5] / unit)


@kernel
def _sample_modes(gaussians: Floats, normals: Floats) -> Floats:
    """Return equally many poses from each component, in the components' order."""
    poses = np.empty(normals.shape)
    for i in range(normals.shape[1]):
        mean, covariance = get_component(gaussians, i * len(gaussians) // normals.shape[1])
        poses[0, i], poses[1, i], poses[2, i] = sample_gaussian(
            mean, compute_cholesky(covariance), get_pose(normals, i)
        )
    return poses


@kernel
def _normalize_modes(log_weights: Floats, labels: Ints, modes: Floats, log_mean: float) -> Floats:
    """Scale each mode's weights to its budget, keeping the mean exp(`log_mean`). Return the inverse log factors."""
    maxima, totals = np.full(len(modes), -1e300), np.zeros(len(modes))
    for i in range(len(labels)):
        maxima[labels[i]] = max(maxima[labels[i]], log_weights[i])
    for i in range(len(labels)):
        totals[labels[i]] += exp(log_weights[i] - maxima[labels[i]])
    budget = 0.0
    for k in range(len(modes)):
        budget += exp(modes[k, LOG_WEIGHT])
    for k in range(len(modes)):
        totals[k] = maxima[k] + log(totals[k] * budget / len(labels) + 1e-300) - modes[k, LOG_WEIGHT] - log_mean
    for i in range(len(labels)):
        log_weights[i] -= totals[labels[i]]
    return totals


@kernel
def _summarize_modes(
    poses: Floats,
    weights: Floats,
    labels: Ints,
    modes: Floats,
    dominant: int,
    base_count: int,
    parameters: Sequence[MixtureParameters],
) -> tuple[int, Vector]:
    """Overwrite `modes`. Return the total particle budget and the dominant mode's peak."""
    p = parameters[0]
    precision = _compute_kernel_precision(_MIN_COVARIANCE, 2 * p.bandwidth)
    total_budget = 0.0
    first = 0
    for k in range(len(modes)):
        last = first
        while last < len(labels) and labels[last] == k:
            last += 1
        if last == first:
            modes[k, LOG_WEIGHT] = -np.inf
            continue
        peak, max_density = get_pose(poses, first), 0.0
        stride = (last - first) // _PEAK_CANDIDATE_COUNT + 1
        for i in range(first, last, stride):
            density, shifted = _shift_mean(poses, weights, first, last, get_pose(poses, i), precision)
            if density > max_density:
                peak, max_density = shifted, density
        peak = _shift_mean(poses, weights, first, last, peak, precision)[1]
        moment = _compute_second_moment(poses, weights, first, last, peak)
        factor = 2.0 ** ceil(log2(compute_volume(moment, p.bandwidth)) - 0.8)
        if k == dominant:
            budget = base_count * min(factor, p.max_dominant_factor)
        else:
            budget = p.minor_mode_count * min(factor, p.max_minor_factor)
        set_component(modes, k, peak, moment, log(budget))
        total_budget += budget
        first = last
    return round(total_budget), get_component(modes, dominant)[0]


@kernel
def _compare_with_pose(
    poses: Floats,
    weights: Floats,
    labels: Ints,
    modes: Floats,
    mode: int,
    pose: Vector,
    covariance: Symmetric,
    bandwidth: float,
) -> tuple[float, Symmetric]:
    first = last = 0
    for label in labels:
        first += label < mode
        last += label <= mode
    precision = _compute_kernel_precision(covariance, bandwidth)
    peak_density = _shift_mean(poses, weights, first, last, get_component(modes, mode)[0], precision)[0]
    ratio = _shift_mean(poses, weights, first, last, pose, precision)[0] / peak_density
    return ratio, _compute_second_moment(poses, weights, first, last, pose)


@kernel
def _compute_kernel_precision(covariance: Symmetric, bandwidth: float) -> Symmetric:
    unit = bandwidth**2
    return invert_matrix(add_matrices(covariance, (unit, 0.0, 0.0, unit, 0.0, unit / LEVER_ARM**2)))[0]


@kernel
def _shift_mean(
    poses: Floats, weights: Floats, first: int, last: int, center: Vector, precision: Symmetric
) -> tuple[float, Vector]:
    """Return the kernel density of particles `first` to `last` at `center`, and `center` after one mean-shift step.

    The kernel (1 + d^2 / 8)^-4, of the Mahalanobis distance d, approximates a Gaussian without an exponential.
    """
    density, sum_x, sum_y, sum_turn = 1e-300, 0.0, 0.0, 0.0
    for i in range(first, last):
        x, y, turn = subtract_poses(get_pose(poses, i), center)
        base = 1 / (1 + 0.125 * compute_quadratic_form(precision, (x, y, turn)))
        weight = weights[i] * (base * base) ** 2
        density += weight
        sum_x, sum_y, sum_turn = sum_x + weight * x, sum_y + weight * y, sum_turn + weight * turn
    x, y, yaw = add_scaled(center, (sum_x, sum_y, sum_turn), 1 / density)
    return density, (x, y, wrap_angle(yaw))


@kernel
def _compute_second_moment(poses: Floats, weights: Floats, first: int, last: int, center: Vector) -> Symmetric:
    """Return the second moment about `center` of those particles."""
    moment = (0.0, 0.0, 0.0, 0.0, 0.0, 0.0)
    total = 1e-300
    for i in range(first, last):
        total += weights[i]
    for i in range(first, last):
        offset = subtract_poses(get_pose(poses, i), center)
        moment = add_matrices(moment, compute_outer_product(offset, weights[i] / total))
    return moment
