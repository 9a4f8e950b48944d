"""The correlative search's inner loop, as LLVM vector instructions.

As a scalar loop it takes three times as long, because the vectorizer keeps the sums in memory and checks every pair of
arrays for overlap. LLVM maps the vector type to the registers of any processor.

The key of the kernel cache has only the name `sum_shifted_blocks`, so rename it when the generated code changes.
"""

from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.extending import intrinsic, overload

from probloc_ros.arrays import Ints
from probloc_ros.maps.coarse import BLOCK_SIZE

BEAM_COUNT = 48
_GROUP_SIZE = 3  # beams whose scores fit in four bits
_LANE_COUNT = BLOCK_SIZE // 2


def sum_shifted_blocks(scores: Ints, start: int, offsets: Ints, row: int, sums: Ints) -> None:
    """Fill `sums` with the total of the blocks of `CoarseMap.scores` at `start` plus each of `offsets[row]`."""
    packed = scores[start + offsets[row, :, None] + np.arange(_LANE_COUNT)]
    sums[:_LANE_COUNT], sums[_LANE_COUNT:] = (packed & 15).sum(axis=0), (packed >> 4).sum(axis=0)


def _generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
    scores, offsets, sums = (context.make_array(signature.args[i])(context, builder, arguments[i]) for i in (0, 2, 4))
    vector, index = ir.VectorType(ir.IntType(8), _LANE_COUNT), ir.IntType(64)
    origin = builder.gep(scores.data, [arguments[1]])
    row = builder.gep(offsets.data, [builder.mul(arguments[3], index(BEAM_COUNT))])
    zero, four = vector([0] * _LANE_COUNT), vector([4] * _LANE_COUNT)
    total = upper = zero
    for first in range(0, BEAM_COUNT, _GROUP_SIZE):
        group = zero
        for beam in range(first, first + _GROUP_SIZE):
            address = builder.gep(origin, [builder.load(builder.gep(row, [index(beam)]))])
            group = builder.add(group, builder.load(builder.bitcast(address, vector.as_pointer()), align=1))
        total, upper = builder.add(total, group), builder.add(upper, builder.lshr(group, four))
    lower = builder.sub(total, builder.shl(upper, four))  # exact, because it is below 256
    for offset, half in (0, lower), (_LANE_COUNT, upper):
        builder.store(half, builder.bitcast(builder.gep(sums.data, [index(offset)]), vector.as_pointer()), align=1)


@intrinsic  # type: ignore[untyped-decorator]
def _sum_vectors(context: Any, scores: Any, start: Any, offsets: Any, row: Any, sums: Any) -> Any:
    return numba.void(scores, numba.int64, offsets, numba.int64, sums), _generate_code


@overload(sum_shifted_blocks, inline="always", strict=False)  # type: ignore[untyped-decorator]
def _select_implementation(scores: Any, start: Any, offsets: Any, row: Any, sums: Any) -> Any:
    return lambda scores, start, offsets, row, sums: _sum_vectors(scores, start, offsets, row, sums)
