"""`probloc replay` and `probloc --help` as whole processes: time, and memory against the length of the bag.

Run `python -m benchmarks.replay_speed` for simulated bags, or add `BAG MAP` for a recording.
"""

import json
import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import NamedTuple

from benchmarks.tables import CHECKOUT


class ResourceUsage(NamedTuple):
    """The resource usage of one process."""

    seconds: float
    peak_mb: float
    cpu_seconds: float


class ReplayResult(NamedTuple):
    """The results for one bag, replayed without and with the report."""

    bag: str
    scans: int
    recording_s: float
    replay_s: float
    times_real_time: float
    peak_mb: float
    with_report_s: float
    with_report_peak_mb: float


def time_command(*arguments: object, repeats: int = 3, checkout: Path = CHECKOUT) -> ResourceUsage:
    """Return the usage of the fastest of `repeats` runs of `probloc` with `arguments`.

    This module imports nothing large, because a child's peak memory starts at its parent's size.
    """
    usages = []
    command = [sys.executable, "-m", "probloc_ros", *map(str, arguments)]
    environment = os.environ | {"PYTHONPATH": str(checkout / "src")}
    for _ in range(repeats):
        start_time = perf_counter()
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL, env=environment)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            raise subprocess.CalledProcessError(process.returncode, command)
        usages.append(
            ResourceUsage(perf_counter() - start_time, usage.ru_maxrss * 1024 / 1e6, usage.ru_utime + usage.ru_stime)
        )
    return min(usages)


def measure_help() -> float:
    """Return the wall time of `probloc --help` in seconds."""
    return time_command("--help", repeats=5).seconds


def measure_bag(bag: Path, map: Path, name: str = "") -> ReplayResult:
    """Replay `bag` without an initial pose. The first run fills the kernel cache."""
    with TemporaryDirectory() as output_directory:
        plain = time_command("replay", bag, "--map", map, "--out", output_directory, "--no-report")
        full = time_command("replay", bag, "--map", map, "--out", output_directory)
        summary = json.loads(Path(output_directory, "summary.json").read_text())
    speed = summary["duration"] / plain.seconds
    return ReplayResult(
        name or str(bag), summary["scans"], summary["duration"], plain.seconds, speed, plain.peak_mb, *full[:2]
    )


def measure_replays(durations: tuple[float, ...] = (300, 3000)) -> list[ReplayResult]:
    """Replay simulated drives through the office, of `durations` seconds."""
    results = []
    for duration in durations:
        with TemporaryDirectory() as output_directory:
            time_command("simulate", "--out", output_directory, "--duration", duration, repeats=1)
            results.append(
                measure_bag(
                    Path(output_directory, "bag"), Path(output_directory, "map.yaml"), f"office, {duration:g} s"
                )
            )
    return results


if __name__ == "__main__":
    print(f"probloc --help: {measure_help():.2f} s")
    for result in [measure_bag(*map(Path, sys.argv[1:3]))] if sys.argv[1:] else measure_replays():
        print(
            f"{result.bag}: {result.scans} scans in {result.replay_s:.2f} s, "
            f"{result.times_real_time:.0f} times real time, {result.peak_mb:.0f} MB; "
            f"with the report {result.with_report_s:.2f} s, {result.with_report_peak_mb:.0f} MB"
        )
