"""Line segments with a uniform grid index, for ray casting and collisions."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from math import sqrt
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from probloc_ros.arrays import Floats, Ints
from probloc_ros.errors import InputError
from probloc_ros.geometry import marching
from probloc_ros.geometry.marching import BLOCK_SIZE, DX, DY, END, TRAVELLED, JumpTable, X, Y
from probloc_ros.jit import kernel

_CELLS_PER_SEGMENT = 256
_MAX_CELL_COUNT = 1 << 22
_ENDPOINT_TOLERANCE = 1e-9  # Fraction by which a segment is extended, so that no ray passes through a corner.


class _GridIndex(NamedTuple):
    """A uniform grid. Cell c = row * columns + column intersects the segments `members[starts[c] : starts[c + 1]]`."""

    x: float
    y: float
    scale: float  # cells per metre
    lines: Floats  # (n, 4): each segment's start and extent, in cells
    jumps: JumpTable
    starts: Ints
    members: Ints


@dataclass(frozen=True, eq=False)
class Segments:
    """Segments whose `ends` have shape (n, 4): x1, y1, x2, y2. The index is built on first use."""

    ends: Floats

    def __post_init__(self) -> None:
        object.__setattr__(self, "ends", np.array(self.ends, dtype=np.float64).reshape(-1, 4))
        if not np.isfinite(self.ends).all():
            raise InputError("A segment has an end that is not finite. Give every vertex two numbers.")

    @classmethod
    def from_polylines(cls, polylines: Iterable[ArrayLike]) -> "Segments":
        """Return the segments between consecutive vertices of `polylines`, each of shape (vertices, 2)."""
        lines = (np.reshape(polyline, (-1, 2)) for polyline in polylines)
        return cls(np.vstack([np.empty((0, 4)), *(np.hstack([line[:-1], line[1:]]) for line in lines)]))

    def __len__(self) -> int:
        return len(self.ends)

    def __add__(self, other: "Segments") -> "Segments":
        return Segments(np.vstack([self.ends, other.ends]))

    def cast_rays(self, poses: Floats, rays: Floats, max_range: float = np.inf) -> Floats:
        """Return the ranges (n, b) from `poses` (3, n) along `rays` (3, b: x, y, angle in the pose's frame).

        A range is inf if no segment is hit within `max_range`.
        """
        return self.trace_rays(poses, rays, max_range)[0]

    def trace_rays(self, poses: Floats, rays: Floats, max_range: float = np.inf) -> tuple[Floats, Ints]:
        """Return the ranges of `cast_rays`, and the index of the segment that each ray hits, or -1."""
        x, y, scale, lines, jumps, starts, members = self._index
        origins = marching.to_direction_rows(poses, x, y, scale)
        ray_rows = marching.to_direction_rows(rays, 0.0, 0.0, scale)
        ranges = np.full((len(origins), len(ray_rows)), np.inf)
        hit_indices = np.full((len(origins), len(ray_rows)), -1, np.int32)
        _trace_rays(
            jumps,
            starts,
            members,
            lines,
            origins,
            ray_rows,
            float(max_range),
            scale,
            ranges.ravel(),
            hit_indices.ravel(),
        )
        return ranges, hit_indices

    def bounce_steps(self, starts: Floats, attempts: Floats, distance: float) -> Floats:
        """Return the end poses (3, n) of steps from `starts` to `attempts`.

        A step that hits a segment ends `distance` metres from the contact point, along the segment's normal.
        """
        dx, dy = attempts[0] - starts[0], attempts[1] - starts[1]
        lengths = np.hypot(dx, dy)
        ranges, hit_indices = self.trace_rays(np.array([starts[0], starts[1], np.arctan2(dy, dx)]), np.zeros((3, 1)))
        ends = np.array(attempts, dtype=np.float64)
        stopped = np.flatnonzero((ranges[:, 0] <= lengths) & (lengths > 0))
        if len(stopped):
            x1, y1, x2, y2 = self.ends[hit_indices[stopped, 0]].T
            dx = dx[stopped]
            dy = dy[stopped]
            fraction = ranges[stopped, 0] / lengths[stopped]
            normal_offset = np.copysign(distance / np.hypot(x2 - x1, y2 - y1), dx * (y2 - y1) - dy * (x2 - x1))
            ends[0, stopped] = starts[0, stopped] + fraction * dx - normal_offset * (y2 - y1)
            ends[1, stopped] = starts[1, stopped] + fraction * dy + normal_offset * (x2 - x1)
        return ends

    def sample_points(self, spacing: float) -> tuple[Floats, Ints]:
        """Return points (2, m) at most `spacing` apart on all segments, ends included, and their segment indices."""
        start = self.ends[:, :2]
        extent = self.ends[:, 2:] - self.ends[:, :2]
        steps = (np.hypot(extent[:, 0], extent[:, 1]) / spacing).astype(np.int64) + 1
        segment_indices = np.repeat(np.arange(len(self)), steps + 1)
        fraction = (np.arange(len(segment_indices)) - (np.cumsum(steps + 1) - steps - 1)[segment_indices]) / steps[
            segment_indices
        ]
        return (start[segment_indices] + fraction[:, None] * extent[segment_indices]).T, segment_indices

    def compute_bounds(self) -> tuple[Floats, Floats]:
        """Return the minimum and maximum (x, y)."""
        vertices = self.ends.reshape(-1, 2) if len(self) else np.zeros((1, 2))
        return vertices.min(axis=0), vertices.max(axis=0)

    @cached_property
    def _index(self) -> _GridIndex:
        low, high = self.compute_bounds()
        size = np.maximum(high - low, max(1e-3, *(high - low) / 100))
        scale = sqrt(min(_CELLS_PER_SEGMENT * (len(self) + 1), _MAX_CELL_COUNT) / size.prod())
        low = low - 1.5 / scale
        columns, rows = (size * scale).astype(int) + 4
        # Each point of a segment is within a quarter cell of a sample, so squares around the samples cover it.
        samples, segment_indices = self.sample_points(0.5 / scale)
        corner_cells = (((samples.T - low) * scale)[..., None] + (-0.26, 0.26)).astype(np.int64)
        cells = corner_cells[:, 1, :, None] * columns + corner_cells[:, 0, None, :]
        cell, member = np.divmod(np.unique(cells * len(self) + segment_indices[:, None, None]), max(len(self), 1))
        counts = np.bincount(cell, minlength=rows * columns)
        lines = np.hstack([self.ends[:, :2] - low, self.ends[:, 2:] - self.ends[:, :2]]) * scale
        jumps = marching.build_jump_table(counts.reshape(rows, columns) > 0)
        starts = np.append(0, counts.cumsum()).astype(np.uint32)
        return _GridIndex(low[0], low[1], scale, lines, jumps, starts, member.astype(np.uint32))


@kernel
def _trace_rays(
    jumps: JumpTable,
    starts: Ints,
    members: Ints,
    lines: Floats,
    poses: Floats,
    rays: Floats,
    max_range: float,
    scale: float,
    ranges: Floats,
    hit_indices: Ints,
) -> None:
    state, active, stopped = marching.allocate_block()
    for first in range(0, len(ranges), BLOCK_SIZE):
        count = marching.start_block(jumps, poses, rays, max_range * scale, first, state, active)
        while count:
            stopped_count = marching.march_rays(jumps, state, active, count, stopped)
            count = 0
            for k in stopped[:stopped_count]:
                x, y, dx, dy = state[X + k], state[Y + k], state[DX + k], state[DY + k]
                cell, exit_distance = marching.get_current_cell(jumps, state, k)
                nearest = state[END + k]
                hit_index = -1
                for j in range(starts[cell], starts[cell + 1]):
                    i = members[j]
                    # Solve (x, y) + distance (dx, dy) = start + fraction extent.
                    px, py, ex, ey = lines[i, 0] - x, lines[i, 1] - y, lines[i, 2], lines[i, 3]
                    cross = dx * ey - dy * ex
                    distance = (px * ey - py * ex) / cross
                    fraction = (px * dy - py * dx) / cross
                    is_nearer = (
                        (abs(cross) > 1e-9)
                        & (distance >= 0)
                        & (distance <= nearest)
                        & (abs(fraction - 0.5) <= 0.5 + _ENDPOINT_TOLERANCE)
                    )
                    nearest = distance if is_nearer else nearest
                    hit_index = i if is_nearer else hit_index
                # A hit beyond this cell is provisional: a later cell may contain a nearer one.
                if hit_index >= 0:
                    ranges[first + k], hit_indices[first + k] = nearest / scale, hit_index
                state[TRAVELLED + k], state[END + k], active[count] = exit_distance, nearest, k
                count += exit_distance < nearest
