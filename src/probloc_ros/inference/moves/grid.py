"""Grid rejuvenation as an SMCP3 move: sample x' from a grid around the latent pose x, in proportion to the target.

The weight is multiplied by target(x') back(x | x') / (target(x) forward(x' | x)). The backward kernel is one of

    symmetric   x is at a uniformly random point of the grid, and back is the same procedure: the factor is exactly 1
    fast        x is the centre; back draws from the grid around x' in proportion to the motion density
    exact       the same, in proportion to the motion density times forward(x' | x)

The last two leave the factor 1 / likelihood(x) in the weight, which is heavy-tailed when the likelihood is narrow.
"""

from collections.abc import Sequence
from typing import Literal, get_args

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from probloc_ros.arrays import Floats
from probloc_ros.errors import InputError
from probloc_ros.geometry.pose import wrap
from probloc_ros.inference.filter import ParticleFilter
from probloc_ros.inference.history import Step
from probloc_ros.inference.moves.move import Move
from probloc_ros.inference.resampling import log_sum, pick_in_rows

Spacing = tuple[float, float, float]
Backward = Literal["symmetric", "fast", "exact"]


class Grid(Move):
    """Grid rejuvenation with one round for each of `spacings` (x, y, yaw), on a grid of `shape` points.

    A particle that moves to another grid point counts as accepted.
    """

    trigger = "misfit"

    def __init__(
        self,
        spacings: Sequence[Spacing] = ((0.2, 0.2, 0.1), (0.06, 0.06, 0.03)),
        shape: tuple[int, int, int] = (3, 3, 3),
        backward: Backward = "symmetric",
    ) -> None:
        if backward not in get_args(Backward):
            raise InputError(
                f'grid: the kernel "{backward}" is not known. Give one of {", ".join(get_args(Backward))}.'
            )
        self.spacings = spacings
        self.shape = shape
        self.backward = backward
        self._lattice = _make_lattice(shape)

    def apply(self, filter: ParticleFilter) -> None:
        """Move the latest step's particles."""
        step = filter.current
        rng = filter.rng
        is_symmetric = self.backward == "symmetric"
        rows = np.arange(len(step.population))
        point_count = self._lattice.shape[1]
        log_targets_before = 0.0 if is_symmetric else step.log_target(step.population.attempts)
        for spacing in np.array(self.spacings)[:, :, None]:
            old = step.population.attempts
            log_weights = step.population.log_weights
            offsets = self._lattice * spacing
            centres = old - offsets[:, rng.integers(point_count, size=len(rows))] if is_symmetric else old
            grids = _place_grids(centres, offsets)
            log_targets = _compute_grid_log_targets(step, centres, offsets)
            selected_indices = pick_in_rows(log_targets, rng)
            new = grids.take(rows * point_count + selected_indices, axis=1)
            self.count(np.abs(wrap(new - old)).max(axis=0) > 1e-9)
            if not is_symmetric:
                # target(x') / forward(x' | x) is the grid's total. In the grid around x', x is at the mirrored index.
                log_back = self._compute_log_backward(step, new, spacing)[rows, point_count - 1 - selected_indices]
                log_weights = log_weights + log_sum(log_targets) + log_back - log_targets_before
                log_targets_before = log_targets[rows, selected_indices]
            filter.replace(step.moved_to(new, log_weights), self.name, [grids])

    def _compute_log_backward(self, step: Step, new: Floats, spacing: Floats) -> Floats:
        previous = step.previous().repeat(self._lattice.shape[1], axis=1)
        log_backward = step.motion.log_motion(previous, _place_grids(new, self._lattice * spacing)).reshape(
            new.shape[1], -1
        )
        if self.backward == "exact":
            # forward(x' | x) = target(x') / the total of the grid around x. Those grids overlap in one wider grid.
            shape = [2 * side - 1 for side in self.shape]
            wide_log_targets = _compute_grid_log_targets(step, new, _make_lattice(shape) * spacing).reshape(-1, *shape)
            log_backward -= log_sum(
                sliding_window_view(wide_log_targets, (1, *self.shape)).reshape(*log_backward.shape, -1)
            )
        return log_backward - log_sum(log_backward)[:, None]


def _compute_grid_log_targets(step: Step, centres: Floats, offsets: Floats) -> Floats:
    """Return one row of log targets per centre. Adjacent duplicates from resampling are evaluated once."""
    parents = step.population.parents
    point_count = offsets.shape[1]
    is_new = np.ones(len(parents), bool)
    is_new[1:] = (centres[:, 1:] != centres[:, :-1]).any(axis=0) | (parents[1:] != parents[:-1])
    log_targets = step.log_target(_place_grids(centres[:, is_new], offsets), parents[is_new].repeat(point_count))
    rows: Floats = log_targets.reshape(-1, point_count).take(is_new.cumsum() - 1, axis=0)
    return rows


def _make_lattice(shape: Sequence[int]) -> Floats:
    return np.indices(shape, np.float64).reshape(3, -1) - (np.array(shape, np.float64)[:, None] - 1) / 2


def _place_grids(centres: Floats, offsets: Floats) -> Floats:
    grids = (centres[:, :, None] + offsets[:, None, :]).reshape(3, -1)
    grids[2] = wrap(grids[2])
    return grids
