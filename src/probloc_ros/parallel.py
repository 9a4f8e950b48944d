"""Parallel loops over threads. The parts write disjoint outputs, so results do not depend on the thread count."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import pairwise

_MIN_WORK_PER_THREAD = 150_000  # ns, approximately; less work does not repay waking a thread.


def run_parallel_ranges(
    kernel: Callable[..., None], arguments: tuple[object, ...], count: int, work: float, threads: int
) -> None:
    """Call `kernel(*arguments, first, last)` on ranges that partition `range(count)`, on up to `threads` threads.

    `work` is the estimated total CPU time in ns.
    """
    part_count = min(threads, count, int(work // _MIN_WORK_PER_THREAD))
    if part_count <= 1:
        kernel(*arguments, 0, count)
        return
    pool, bounds = _get_thread_pool(os.getpid()), [count * part // part_count for part in range(part_count + 1)]
    futures = [pool.submit(kernel, *arguments, first, last) for first, last in pairwise(bounds[1:])]
    kernel(*arguments, 0, bounds[1])
    for future in futures:
        future.result()


@cache
def _get_thread_pool(process_id: int) -> ThreadPoolExecutor:
    """Return the pool of this process; threads do not survive a fork. Threads start on demand and sleep when idle."""
    return ThreadPoolExecutor(thread_name_prefix=f"probloc-{process_id}")
