"""Correlative scan matching over the whole map (Olson, 2009).

For one heading, each endpoint has a fixed offset from the robot's cell. The scores of a block of cells are therefore
a sum of shifted blocks of the map: additions of byte vectors.
"""

from collections.abc import Callable
from math import tau

import numpy as np

from probloc_ros.arrays import Bools, Floats, Ints
from probloc_ros.geometry.pose import wrap
from probloc_ros.geometry.se2 import compute_cos_sin
from probloc_ros.jit import kernel
from probloc_ros.maps.coarse import BLOCK_SIZE, MAX_BEAM_LENGTH, MAX_BEAM_SCORE, CoarseMap
from probloc_ros.models.beams import Beams
from probloc_ros.parallel import run_parallel_ranges
from probloc_ros.relocalization.block_sums import BEAM_COUNT, sum_shifted_blocks

NANOSECONDS_PER_BLOCK = 8000
_HEADING_COUNT = 120
_SECTOR_COUNT = 4  # a cell keeps its best heading in each sector, because a corridor fits in both directions
_PREFERRED_RANGE = 10.0  # m; beyond it, adjacent headings differ by more than the blur of a wall
_MIN_PEAK_RATIO = 0.55  # of the best score
_CONTENDER_RATIO = 0.7  # of the best score; an omitted peak above it may still be the true pose


class CorrelativeScanMatcher:
    """Call `score_blocks` until `remaining_block_count` is 0, then `find_peaks`."""

    def __init__(self, coarse: CoarseMap, beams: Beams, threads: int = 1) -> None:
        self._coarse = coarse
        self._threads = threads
        ranges = np.hypot(*beams.points[:2])
        limit = _PREFERRED_RANGE if 2 * np.count_nonzero(ranges < _PREFERRED_RANGE) > len(ranges) else MAX_BEAM_LENGTH
        points = beams.points.compress(ranges < limit, axis=1)
        self._blocks = coarse.blocks if points.size else coarse.blocks[:0]
        self.remaining_block_count = len(self._blocks)
        self._examined_count = 0  # of the blocks, for local maxima
        self._offsets = _compute_offsets(points, coarse.cell_size, coarse.column_count, coarse.padding)
        self._best = np.zeros((_SECTOR_COUNT, len(coarse.free_mask)), np.uint16)  # score and heading, a byte each
        self._max_value = 0
        self._maxima: list[Ints] = [np.empty(0, np.int64)]  # flat indices into `_best`

    def score_blocks(self, max_count: int) -> None:
        """Score the next `max_count` blocks of cells, and collect the local maxima whose neighbors are all scored."""
        coarse, blocks = self._coarse, self._blocks
        first, count = len(blocks) - self.remaining_block_count, min(max_count, self.remaining_block_count)
        arguments = coarse.scores, coarse.free_mask, self._offsets, blocks[first:], self._best
        run_parallel_ranges(_correlate, arguments, count, NANOSECONDS_PER_BLOCK * count, self._threads)
        self.remaining_block_count -= count
        last = first + count
        if self.remaining_block_count:
            last = int(blocks.searchsorted(blocks[last] - coarse.column_count - BLOCK_SIZE))
        examined, self._examined_count = blocks[self._examined_count : last], last
        maxima, self._max_value = _find_local_maxima(self._best, examined, coarse.column_count, self._max_value)
        self._maxima.append(maxima.copy())

    def find_peaks(self, max_count: int, compute_log_prior: Callable[[Floats], Floats] | None) -> tuple[Floats, int]:
        """Return the poses (3, n) of the highest local maxima, and how many omitted ones score nearly as high.

        One nat of the prior counts as much as one beam.
        """
        indices = np.concatenate(self._maxima)
        indices = indices[self._best.take(indices) > _MIN_PEAK_RATIO * self._max_value]
        scores: Ints | Floats = (self._best.take(indices) >> 8).astype(np.int16)  # which NumPy sorts in linear time
        if compute_log_prior:
            scores = scores + MAX_BEAM_SCORE * compute_log_prior(self._get_poses(indices))
        omitted_count = int(np.count_nonzero(scores >= _CONTENDER_RATIO * scores.max(initial=0))) - max_count
        return self._get_poses(indices[np.argsort(-scores, kind="stable")[:max_count]]), max(omitted_count, 0)

    def _get_poses(self, indices: Ints) -> Floats:
        x, y = self._coarse.get_cell_centers(indices % self._best.shape[1])
        headings = (self._best.take(indices) & 255) * (tau / _HEADING_COUNT)
        return np.array([x, y, wrap(self._coarse.origin.yaw + headings)])


@kernel
def _compute_offsets(points: Floats, cell_size: float, column_count: int, padding: int) -> Ints:
    """Return the flat offset of each endpoint, with a row for each heading. A scan with few beams repeats some.

    An endpoint beyond the map's side reads an adjacent row. That adds noise, but never to the true peak.
    """
    offsets = np.empty((_HEADING_COUNT, BEAM_COUNT), np.int64)
    for heading in range(_HEADING_COUNT if points.shape[1] else 0):
        c, s = compute_cos_sin(heading * tau / _HEADING_COUNT)
        for j in range(BEAM_COUNT):
            i = j * points.shape[1] // BEAM_COUNT
            x, y = points[0, i] / cell_size, points[1, i] / cell_size
            offsets[heading, j] = np.rint(s * x + c * y) * column_count + np.rint(c * x - s * y) + padding
    return offsets


@kernel
def _correlate(scores: Ints, free_mask: Bools, offsets: Ints, blocks: Ints, best: Ints, first: int, last: int) -> None:
    sums, maxima = np.empty(BLOCK_SIZE, np.uint8), np.empty(BLOCK_SIZE, np.uint16)
    sector_size = _HEADING_COUNT // _SECTOR_COUNT
    for block in range(first, last):
        start = blocks[block]
        for sector in range(_SECTOR_COUNT):
            for i in range(BLOCK_SIZE):
                maxima[i] = 0
            for heading in range(sector * sector_size, (sector + 1) * sector_size):
                sum_shifted_blocks(scores, start, offsets, heading, sums)
                for i in range(BLOCK_SIZE):
                    maxima[i] = max(maxima[i], np.uint16(np.uint16(sums[i]) << 8 | heading))
            for i in range(BLOCK_SIZE):
                best[sector, np.uint64(start + i)] = maxima[i] * free_mask[np.uint64(start + i)]


@kernel
def _find_local_maxima(best: Ints, blocks: Ints, columns: int, max_value: int) -> tuple[Ints, int]:
    """Return flat indices into `best`, and the new `max_value`. Of equal neighbors, the last one is the maximum."""
    indices = np.empty(len(best) * len(blocks) * BLOCK_SIZE // 2 + len(best), np.int64)
    count, size = 0, best.shape[1]
    for start in blocks:
        for k in range(len(best)):
            threshold = int(_MIN_PEAK_RATIO * max_value)
            for i in range(max(start, columns + 1), min(start + BLOCK_SIZE, size - columns - 1)):
                value, below, above = best[k, i], i - columns, i + columns
                if value > threshold and (
                    (value >= max(best[k, below - 1], best[k, below], best[k, below + 1], best[k, i - 1]))
                    & (value > max(best[k, above - 1], best[k, above], best[k, above + 1], best[k, i + 1]))
                ):
                    indices[count] = k * size + i
                    count += 1
                    max_value = max(max_value, int(value))
    return indices[:count], max_value
