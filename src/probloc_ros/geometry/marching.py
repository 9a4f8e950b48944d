"""Ray marching with empty-space skipping, shared by ray casting on grids and on segments.

For each cell and each quadrant of directions, a jump table holds the side of the largest empty square with that cell in
its corner. A ray crosses that square in one step. Each quadrant's table is mirrored so that all rays run towards +u and
+v. The rays of a block are interleaved, which hides memory latency and avoids branch mispredictions. Lengths are in
cells.
"""

import numpy as np
from numpy.typing import NDArray

from probloc_ros.arrays import Bools, Floats, Ints
from probloc_ros.jit import kernel

JumpTable = NDArray[np.uint8]

BLOCK_SIZE = 248  # rays; their state fits in the L1 cache.
# Field offsets in the block state: origin, direction, distance travelled, maximum distance, and the mirrored ray.
# Constant offsets let the compiler prove that the fields do not alias, and vectorize.
X, Y, DX, DY, TRAVELLED, END, _U, _V, _DU, _DV, _INVERSE_DU, _INVERSE_DV, _TABLE = range(0, 13 * BLOCK_SIZE, BLOCK_SIZE)
_CELL_EPSILON = 1e-6  # distance by which a jump enters the next cell
_MAX_COORDINATE = 1e8  # Beyond this, _CELL_EPSILON is lost to rounding.


def build_jump_table(blocked: Bools) -> JumpTable:
    """Return the jump table (4, rows + 1, columns + 1) of the mask `blocked`. Cells outside it are empty."""
    jumps = np.full((4, blocked.shape[0] + 1, blocked.shape[1] + 1), 255, np.uint8)
    jumps[:, :-1, :-1] = blocked, blocked[:, ::-1], blocked[::-1], blocked[::-1, ::-1]
    _compute_empty_squares(jumps)
    return jumps


def to_direction_rows(poses: Floats, x: float, y: float, scale: float) -> Floats:
    """Convert `poses` (3, n) to rows (n, 4) of x, y, cos, sin, with positions relative to (x, y) times `scale`."""
    px, py, yaw = np.asarray(poses, dtype=np.float64)
    rows = np.empty((len(yaw), 4))
    with np.errstate(invalid="ignore"):
        rows[:, 0], rows[:, 1], rows[:, 2], rows[:, 3] = (px - x) * scale, (py - y) * scale, np.cos(yaw), np.sin(yaw)
    return rows


@kernel
def _compute_empty_squares(jumps: JumpTable) -> None:
    for table in jumps:
        for row in range(table.shape[0] - 2, -1, -1):
            current_row = table[row]
            next_row = table[row + 1]
            side = 255
            for column in range(len(current_row) - 2, -1, -1):
                side = 0 if current_row[column] else min(side, next_row[column], next_row[column + 1], 254) + 1
                current_row[column] = side


@kernel
def allocate_block() -> tuple[Floats, Ints, Ints]:
    """Return a block's state array, and index arrays for its active rays and for those stopped at a blocked cell."""
    return np.empty(13 * BLOCK_SIZE), np.empty(BLOCK_SIZE, np.uint32), np.empty(BLOCK_SIZE, np.uint32)


@kernel
def start_block(
    jumps: JumpTable, poses: Floats, rays: Floats, max_range: float, first: int, state: Floats, active: Ints
) -> int:
    """Initialize the block that starts at index `first` of poses x rays. Return how many rays intersect the grid."""
    count = min(BLOCK_SIZE, len(poses) * len(rays) - first)
    p, r = divmod(first, len(rays))
    for k in range(count):
        c, s = poses[p, 2], poses[p, 3]
        state[X + k] = poses[p, 0] + c * rays[r, 0] - s * rays[r, 1]
        state[Y + k] = poses[p, 1] + s * rays[r, 0] + c * rays[r, 1]
        state[DX + k], state[DY + k] = c * rays[r, 2] - s * rays[r, 3], s * rays[r, 2] + c * rays[r, 3]
        p, r = (p + 1, 0) if r + 1 == len(rays) else (p, r + 1)
    height = jumps.shape[1] - 1.0
    width = jumps.shape[2] - 1.0
    for k in range(count):
        x, y, dx, dy = state[X + k], state[Y + k], state[DX + k], state[DY + k]
        u, v = width - x if dx < 0 else x, height - y if dy < 0 else y
        inverse_du = 1 / (abs(dx) + 1e-30)
        inverse_dv = 1 / (abs(dy) + 1e-30)
        state[_U + k], state[_V + k], state[_DU + k], state[_DV + k] = u, v, abs(dx), abs(dy)
        state[_INVERSE_DU + k], state[_INVERSE_DV + k] = inverse_du, inverse_dv
        state[_TABLE + k] = ((1.0 if dx < 0 else 0.0) + (2.0 if dy < 0 else 0.0)) * (height + 1) * (width + 1)
        state[TRAVELLED + k] = max(0.0, -u * inverse_du, -v * inverse_dv)
        end = min(max_range, (width - u) * inverse_du, (height - v) * inverse_dv)
        state[END + k] = end if abs(u) + abs(v) + abs(dx) < _MAX_COORDINATE else -1.0  # NaN fails this test too.
    active_count = 0
    for k in range(count):
        active[active_count] = k
        active_count += state[TRAVELLED + k] < state[END + k]
    return active_count


@kernel
def march_rays(jumps: JumpTable, state: Floats, active: Ints, count: int, stopped: Ints) -> int:
    """Advance the first `count` active rays to their next blocked cell. Return how many are listed in `stopped`."""
    table = jumps.ravel()
    stride = jumps.shape[2]
    stopped_count = 0
    while count:
        active_count = 0
        for i in range(count):
            k = active[i]
            u, v, travelled = state[_U + k], state[_V + k], state[TRAVELLED + k]
            column, row = np.trunc(u + travelled * state[_DU + k]), np.trunc(v + travelled * state[_DV + k])
            side = table[np.uint64(np.int64(state[_TABLE + k] + row * stride + column))]
            jump_length = side + _CELL_EPSILON
            next_distance = min(
                (column - u + jump_length) * state[_INVERSE_DU + k], (row - v + jump_length) * state[_INVERSE_DV + k]
            )
            state[TRAVELLED + k] = next_distance if side else travelled
            active[np.uint64(active_count)] = stopped[np.uint64(stopped_count)] = k
            active_count += (side != 0) & (next_distance < state[END + k])
            stopped_count += side == 0
        count = active_count
    return stopped_count


@kernel
def get_current_cell(jumps: JumpTable, state: Floats, k: int) -> tuple[int, float]:
    """Return the flat index of the cell that ray `k` is in, and the distance at which the ray exits it."""
    rows, columns = jumps.shape[1] - 1, jumps.shape[2] - 1
    u, v, travelled = state[_U + k], state[_V + k], state[TRAVELLED + k]
    column, row = int(u + travelled * state[_DU + k]), int(v + travelled * state[_DV + k])
    exit_distance = min(
        (column - u + 1 + _CELL_EPSILON) * state[_INVERSE_DU + k],
        (row - v + 1 + _CELL_EPSILON) * state[_INVERSE_DV + k],
    )
    column, row = columns - 1 - column if state[DX + k] < 0 else column, rows - 1 - row if state[DY + k] < 0 else row
    return row * columns + column, exit_distance
