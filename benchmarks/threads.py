"""The speedup from a second thread, and its CPU cost while idle."""

from collections.abc import Callable
from functools import partial
from time import process_time, sleep

from benchmarks.halls import build_halls_map, simulate_scans
from benchmarks.tables import Row, Table, check_at_least, check_at_most
from benchmarks.timing import time_call_ms
from benchmarks.update import time_update
from probloc_ros.localizer.localizer import Localizer
from probloc_ros.maps.prepared import PreparedMap
from probloc_ros.models.beams import select_beams
from probloc_ros.models.scan import Observation
from probloc_ros.relocalization.correlative_matcher import CorrelativeScanMatcher
from probloc_ros.settings import Settings


def time_search(prepared: PreparedMap, observation: Observation, threads: int) -> float:
    """Return the time in ms to score one scan at every position and heading."""
    search = CorrelativeScanMatcher(prepared.coarse, select_beams(observation, Settings().beams), threads)
    return time_call_ms(search.score_blocks, search.remaining_block_count)


def time_first_pose(prepared: PreparedMap, observation: Observation, threads: int) -> float:
    """Return the time in ms until a localizer that observes the same scan repeatedly has a pose."""
    localizer = Localizer(prepared, Settings(threads=threads))
    return time_call_ms(next, (None for _ in range(1000) if localizer.observe(observation).pose))


def compare_thread_counts(work: str, time: Callable[..., float], goal: float | None = 1.7, rounds: int = 5) -> Row:
    """Return the best times of `rounds` rounds that alternate between one and two threads."""
    one, two = map(min, zip(*((time(threads=1), time(threads=2)) for _ in range(rounds)), strict=True))
    goal_status = goal and check_at_least(one / two, goal)
    return {"Work": work, "One thread, ms": one, "Two threads, ms": two, "Times faster": one / two, "Goal": goal_status}


def measure_idle_cpu() -> Row:
    """Return the process's CPU time in the 0.5 s after the threads have run."""
    start_time = process_time()
    sleep(0.5)
    cpu_ms = 1e3 * (process_time() - start_time)
    return {"Work": "CPU in 0.5 s of rest afterwards", "Two threads, ms": cpu_ms, "Goal": check_at_most(cpu_ms, 1)}


def build_table() -> Table:
    """Return the times of updates as in `update`, and of searches of 200 x 200 m."""
    small = PreparedMap(build_halls_map())
    large = PreparedMap(build_halls_map(4000, 4000))
    update = partial(time_update, small, simulate_scans(small.source, 360))
    bootstrap = partial(update, proposal="bootstrap")
    scan = simulate_scans(large.source, 360)[0]
    return [
        compare_thread_counts("Default step, 360 beams", update, None),
        compare_thread_counts("Bootstrap, field, 2000 x 360", partial(bootstrap, particles=2000), None),
        compare_thread_counts("Bootstrap, field, 20000 x 360", partial(bootstrap, particles=20000)),
        compare_thread_counts(
            "Bootstrap, ray, 20000 x 360", partial(bootstrap, particles=20000, sensor_model="ray"), rounds=2
        ),
        compare_thread_counts("Search: scoring the map", partial(time_search, large, scan)),
        compare_thread_counts("Search: all work to the first pose", partial(time_first_pose, large, scan)),
        measure_idle_cpu(),
    ]
