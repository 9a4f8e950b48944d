"""Timers and subprocesses. This imports nothing large, because a child's peak memory starts at its parent's size."""

from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pkgutil import resolve_name
from statistics import median
from time import perf_counter
from typing import Any


def time_call_ms(function: Callable[..., object], *arguments: object) -> float:
    """Return the wall time of one call, in ms."""
    start_time = perf_counter()
    function(*arguments)
    return 1e3 * (perf_counter() - start_time)


def time_interleaved_ms(*functions: Callable[[], object], rounds: int = 15) -> list[float]:
    """Return each function's median wall time in ms. Calls are interleaved, so load changes affect all alike."""
    times = [[time_call_ms(function) for function in functions] for _ in range(1 + rounds)]
    return [median(column) for column in zip(*times[1:], strict=True)]


def call_in_new_process(name: str, *arguments: object) -> Any:
    """Call the function `name` ("module:function" in this package) in a new interpreter."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(_call_by_name, name, *arguments).result()


def _call_by_name(name: str, *arguments: object) -> Any:
    return resolve_name(f"benchmarks.{name}")(*arguments)
