"""Error and CPU time of each algorithm on each dataset."""

import csv
from collections.abc import Sequence
from pathlib import Path
from time import process_time
from typing import NamedTuple

import numpy as np

from probloc_ros.arrays import Floats
from probloc_ros.tutorial.algorithms import ALGORITHMS
from probloc_ros.tutorial.datasets import Dataset


class Result(NamedTuple):
    """The paths (steps, 3, n) of several runs, with the median of their mean error in m and of their CPU time."""

    algorithm: str
    dataset: str
    paths: Floats
    error: float
    milliseconds: float


def evaluate_algorithm(algorithm: str, dataset: Dataset, run_count: int, rng: np.random.Generator) -> Result:
    """Run `algorithm` `run_count` times on `dataset`. A run that returns no path has an infinite error."""
    ALGORITHMS[algorithm](
        dataset.truncate_steps(2), np.random.default_rng(0)
    )  # Exclude kernel loading from the timing.
    samples = []
    seconds = []
    for _ in range(run_count):
        start_time = process_time()
        samples.append(ALGORITHMS[algorithm](dataset, rng))
        seconds.append(process_time() - start_time)
    paths = np.dstack(samples)
    errors = np.linalg.norm(paths[:, :2] - dataset.truth.T[:, :2, None], axis=1).mean(axis=0)
    error = np.median(np.pad(errors, (0, run_count - len(errors)), constant_values=np.inf))
    return Result(algorithm, dataset.name, paths, float(error), 1000 * float(np.median(seconds)))


def format_results(results: Sequence[Result]) -> str:
    """Return a text table with one row per algorithm and two columns per dataset."""
    names = dict.fromkeys(result.dataset for result in results)
    lines = [" " * 20 + "".join(f"{name:>15}" for name in names), " " * 20 + f"{'cm':>8}{'ms':>7}" * len(names)]
    for algorithm in dict.fromkeys(result.algorithm for result in results):
        row = [result for result in results if result.algorithm == algorithm]
        lines.append(f"{algorithm:20}" + "".join(f"{100 * entry.error:8.1f}{entry.milliseconds:7.0f}" for entry in row))
    return "\n".join(lines)


def write_results(path: Path, results: Sequence[Result]) -> None:
    """Write `results` to `path` as CSV."""
    with path.open("w", newline="") as file:
        rows = [
            (entry.algorithm, entry.dataset, f"{entry.error:.4f}", f"{entry.milliseconds:.2f}") for entry in results
        ]
        csv.writer(file).writerows([("algorithm", "dataset", "error_m", "cpu_ms"), *rows])
