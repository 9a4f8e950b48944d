"""Time and peak process memory of preparing large maps."""

import re
from operator import itemgetter
from pathlib import Path
from time import perf_counter

from benchmarks.halls import build_halls_map, simulate_scans
from benchmarks.tables import Row, Table, check_at_most, load_peer_results
from benchmarks.threads import time_first_pose
from benchmarks.timing import call_in_new_process
from probloc_ros.localizer.warm_up import warm_up
from probloc_ros.maps.prepared import PreparedMap


def read_memory_mib(field: str) -> float:
    """Return `field` of this process's status, VmRSS or VmHWM, in MiB."""
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def measure_preparation(columns: int, rows: int) -> dict[str, float]:
    """Measure one map size; call this in a new process. `searched_mib` includes a global search."""
    warm_up()
    grid = build_halls_map(columns, rows)
    before = read_memory_mib("VmRSS")
    start_time = perf_counter()
    prepared = PreparedMap(grid)
    seconds = perf_counter() - start_time
    peak = read_memory_mib("VmHWM")
    time_first_pose(prepared, simulate_scans(build_halls_map(), 360)[0], threads=2)
    return {"seconds": seconds, "peak_mib": peak, "added_mib": peak - before, "searched_mib": read_memory_mib("VmHWM")}


def build_table() -> Table:
    """Return the fastest of three processes for each map size."""
    warm_up()  # A process that has compiled keeps the compiler's memory.
    large, huge = (
        min(
            (call_in_new_process("preparation:measure_preparation", *size) for _ in range(3)), key=itemgetter("seconds")
        )
        for size in ((4000, 4000), (12000, 4000))
    )
    stored = load_peer_results()
    beluga, nav2 = itemgetter("beluga", "nav2")(stored["preparation"])
    for peer in beluga, nav2:
        peer["seconds"] *= stored["time_scale"]

    def make_comparison_row(name: str, key: str, factor: int = 1) -> Row:
        goal = check_at_most(large[key], min(beluga[key], nav2[key]) / factor)
        peers = {"Beluga": beluga[key], "nav2_amcl": nav2[key]}
        return {"Figure": f"4000 x 4000: {name}", "probloc": large[key], **peers, "Goal": goal}

    peak_mib = huge["searched_mib"]
    return [
        make_comparison_row("time, s", "seconds", 10),
        make_comparison_row("memory added, MiB", "added_mib"),
        make_comparison_row("peak of the process, MiB", "peak_mib"),
        {"Figure": "12000 x 4000: time, s", "probloc": huge["seconds"]},
        {
            "Figure": "12000 x 4000: peak with a search, MiB",
            "probloc": peak_mib,
            "Goal": check_at_most(peak_mib, 1.5e9 / 2**20),
        },
    ]
