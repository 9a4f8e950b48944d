"""Speed of this checkout against a baseline checkout, such as the last release, as alternating processes."""

import csv
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.cases import get_cpu_target, read_replay_arguments
from benchmarks.replay_speed import time_command
from benchmarks.tables import CHECKOUT, Row, Table, check_at_least, check_at_most

_ROUND_COUNT = 5
_FILTER_ROUND_COUNT = 2
_MAX_P99_MS = 5


def measure_filter_cpu(case: Path, checkout: Path) -> tuple[float, float]:
    """Return the filter's CPU time in ms per second of recording, and the 99th percentile per scan in ms."""
    with TemporaryDirectory() as output_directory:
        arguments = *read_replay_arguments(case), "--out", output_directory, "--no-report"
        time_command("replay", *arguments, repeats=1, checkout=checkout)
        with Path(output_directory, "poses.csv").open() as file:
            stamps, cpu = np.array([(row["stamp"], row["cpu_ms"]) for row in csv.DictReader(file)], float).T
    return cpu.sum() / np.ptp(stamps), np.percentile(cpu, 99)


def compare_case(case: Path, baseline: Path) -> Row:
    """Return the row of `case`, with the minimum of each time. The baseline runs only if there is a CPU target."""
    target = get_cpu_target(case)
    if target is None:
        return _make_time_row(case, *measure_filter_cpu(case, CHECKOUT))
    rounds = [[measure_filter_cpu(case, each) for each in (CHECKOUT, baseline)] for _ in range(_FILTER_ROUND_COUNT)]
    (current, p99_ms), (previous, _) = np.min(rounds, axis=0)
    return _make_time_row(case, current, p99_ms) | {
        "Baseline's CPU, ms/s": previous,
        "Ratio": current / previous,
        "Goal": check_at_most(current / previous, target),
    }


def _make_time_row(case: Path, cpu_ms_per_s: float, p99_ms: float) -> Row:
    goal = check_at_most(p99_ms, _MAX_P99_MS)
    return {"Case": case.name, "99th percentile, ms": p99_ms, "Its goal": goal, "CPU, ms/s": cpu_ms_per_s}


def build_filter_table(cases: list[Path], baseline: Path) -> Table:
    """Return one row per case."""
    return [compare_case(case, baseline) for case in cases]


def build_replay_table(baseline: Path) -> Table:
    """Return the minimum times to replay five minutes in the simulated office, with and without the report."""
    with TemporaryDirectory() as directory:
        time_command("simulate", "--out", directory, "--duration", 300, repeats=1)
        return [_compare_replay(Path(directory), baseline, report) for report in ("--report", "--no-report")]


def _compare_replay(directory: Path, baseline: Path, report: str) -> Row:
    def time_replay(checkout: Path) -> tuple[float, float]:
        with TemporaryDirectory() as output_directory:
            options = "--map", directory / "map.yaml", "--out", output_directory, report
            usage = time_command("replay", directory / "bag", *options, repeats=1, checkout=checkout)
        return usage.seconds, usage.cpu_seconds

    rounds = [(time_replay(CHECKOUT), time_replay(baseline)) for _ in range(_ROUND_COUNT)]
    (current, current_cpu), (previous, previous_cpu) = np.min(rounds, axis=0)
    figures = {
        "Seconds": current,
        "Baseline's": previous,
        "Times faster": previous / current,
        "By CPU time": previous_cpu / current_cpu,
    }
    return {"Replay of five minutes": report, **figures, "Goal": check_at_least(previous / current, 2)}
