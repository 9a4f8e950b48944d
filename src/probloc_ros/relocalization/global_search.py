"""A search of the whole map for one keyframe, in stages that are spread over scans.

Work is counted in nominal nanoseconds and never measured, so that the poses do not depend on the machine's speed.
"""

from collections.abc import Sequence

import numpy as np

from probloc_ros.arrays import Floats, Ints
from probloc_ros.geometry.gaussian_mixture import COLUMN_COUNT, LOG_WEIGHT
from probloc_ros.geometry.se2 import wrap_angle
from probloc_ros.jit import kernel
from probloc_ros.maps.coarse import CoarseMap
from probloc_ros.odometry.keyframes import Keyframe
from probloc_ros.registration.likelihood_field import LikelihoodFieldModel
from probloc_ros.relocalization.correlative_matcher import NANOSECONDS_PER_BLOCK, CorrelativeScanMatcher
from probloc_ros.relocalization.parameters import BeliefParameters
from probloc_ros.relocalization.window_weighting import WindowEntry, register_hypotheses

_PEAK_COVARIANCE = 0.15**2, 0.0, 0.0, 0.15**2, 0.0, 0.04**2  # from the grid's resolution
_NANOSECONDS_PER_STEP = 700_000
_BLOCKS_PER_STEP = _NANOSECONDS_PER_STEP // NANOSECONDS_PER_BLOCK
_PEAKS_PER_STEP = 80


class GlobalSearch:
    """Correlates the scan with the map, and registers the highest peaks.

    At the end, `peaks` has the best distinct ones by descending fit. `dropped_count` further ones fit worse, and
    `omitted_count` were not registered.
    """

    next_work = _NANOSECONDS_PER_STEP

    def __init__(self, parameters: BeliefParameters, keyframe: Keyframe, map: CoarseMap, threads: int) -> None:
        self._parameters = parameters
        self._matcher: CorrelativeScanMatcher | None = CorrelativeScanMatcher(map, keyframe.beams, threads)
        self._registered_count = 0
        self.is_complete = False
        self.keyframe = keyframe
        self.peaks: Floats = np.empty((0, COLUMN_COUNT))
        self.dropped_count = self.omitted_count = 0

    def run_step(self, sensor: LikelihoodFieldModel, window: Sequence[WindowEntry]) -> None:
        """Correlate some cells, or register some peaks. The measurements in `window` are the peaks' prior."""
        p, entries = self._parameters, [entry for entry in window if entry.factors]

        def compute_log_prior(poses: Floats) -> Floats:
            log_priors: Floats = np.zeros(poses.shape[1])
            for entry in entries:
                log_priors += entry.compute_log_prior(poses, self.keyframe.pose)
            return log_priors

        if (matcher := self._matcher) and matcher.remaining_block_count:
            matcher.score_blocks(_BLOCKS_PER_STEP)
        elif matcher:
            poses, self.omitted_count = matcher.find_peaks(p.peak_count, compute_log_prior if entries else None)
            self._matcher, self.peaks = None, np.zeros((poses.shape[1], COLUMN_COUNT))
            self.peaks[:, :3], self.peaks[:, 3:LOG_WEIGHT] = poses.T, _PEAK_COVARIANCE
        else:
            batch = self.peaks[self._registered_count :][:_PEAKS_PER_STEP]
            batch[:] = register_hypotheses(batch, self.keyframe.pose, self.keyframe, sensor)
            self._registered_count += len(batch)
            if self._registered_count == len(self.peaks):
                self._select_peaks(compute_log_prior(np.ascontiguousarray(self.peaks[:, :3].T)))

    def _select_peaks(self, log_priors: Floats) -> None:
        p, fits = self._parameters, self.peaks[:, LOG_WEIGHT] + log_priors
        order = np.argsort(-fits)
        order = order[find_originals(self.peaks, order, p.duplicate_distance)[order] == order]
        count = int(np.count_nonzero(fits[order] > p.min_candidate_fit * fits.max(initial=0)))
        self.peaks = self.peaks[order[: min(max(count, p.candidate_counts[0]), p.candidate_counts[1])]]
        self.dropped_count, self.is_complete = len(order) - len(self.peaks), True


@kernel
def find_originals(gaussians: Floats, order: Ints, limits: tuple[float, float]) -> Ints:
    """Return for each Gaussian the index of the first one in `order` that is within `limits` (m, rad) of it."""
    originals = np.empty(len(gaussians), np.int64)
    for position in range(len(order)):
        k = originals[order[position]] = order[position]
        for earlier in range(position):
            other = order[earlier]
            x, y = gaussians[k, 0] - gaussians[other, 0], gaussians[k, 1] - gaussians[other, 1]
            is_near = x * x + y * y < limits[0] ** 2 and originals[other] == other
            if is_near and abs(wrap_angle(gaussians[k, 2] - gaussians[other, 2])) < limits[1]:
                originals[k] = other
                break
    return originals
