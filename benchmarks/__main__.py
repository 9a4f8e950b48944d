"""Run benchmarks and print their results and targets. Timings need an idle machine."""

from argparse import ArgumentParser
from pathlib import Path
from time import perf_counter
from typing import NamedTuple

from benchmarks.cases import find_cases
from benchmarks.tables import format_markdown, update_docs
from benchmarks.timing import call_in_new_process


class Benchmark(NamedTuple):
    """The functions of one benchmark, as "module:function" in this package."""

    measure: str  # returns a table or a tuple of tables
    required_options: tuple[str, ...] = ()  # the options passed to `measure`
    draw: str = ""  # plots the result of `measure`


BENCHMARKS = {
    "headline": Benchmark("peers:build_headline_table"),
    "errors": Benchmark("peers:build_error_table", draw="peers:plot_error_against_cpu"),
    "sites": Benchmark("peers:build_site_table"),
    "kidnaps": Benchmark("peers:build_kidnap_table"),
    "costs": Benchmark("peers:build_cpu_table"),
    "lama": Benchmark("peers:build_lama_table"),
    "baseline_filter": Benchmark("baseline:build_filter_table", ("cases", "baseline")),
    "baseline_replay": Benchmark("baseline:build_replay_table", ("baseline",)),
    "baseline_start": Benchmark("interfaces:build_start_baseline_table", ("baseline",)),
    "baseline_node": Benchmark("interfaces:build_node_baseline_table", ("baseline",)),
    "node": Benchmark("interfaces:build_node_table"),
    "node_clouds": Benchmark("interfaces:build_node_cloud_table"),
    "clouds": Benchmark("clouds:build_table"),
    "replay": Benchmark("interfaces:build_replay_table"),
    "cpu": Benchmark("scaling:build_cpu_table"),
    "scaling": Benchmark("scaling:build_table"),
    "maps": Benchmark("preparation:build_table"),
    "scoring": Benchmark("scoring:build_table"),
    "update": Benchmark("update:build_table"),
    "threads": Benchmark("threads:build_table"),
    "goals": Benchmark("interfaces:build_goal_table"),
    "tutorial": Benchmark("interfaces:build_tutorial_table"),
    "probabilities": Benchmark("probabilities:build_tables", draw="probabilities:draw_reliability_diagram"),
    "robustness": Benchmark("robustness:build_table"),
    "map_check": Benchmark("map_check:build_tables"),
    "calibration": Benchmark("calibration:build_table", ("cases",)),
    "map_check_cost": Benchmark("map_check:build_cost_table"),
    "fresh_map": Benchmark("fresh_map:build_table"),
    "ablation": Benchmark("ablation:build_simulation_table"),
    "ablation_cases": Benchmark("ablation:build_recording_table", ("cases",)),
}
SPEED = ("baseline_filter", "baseline_start", "baseline_node")


def main() -> None:
    """Run each benchmark in a new process, so that none inherits another's memory or threads."""
    parser = ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(BENCHMARKS)}; by default all")
    parser.add_argument("--speed", action="store_true", help=f"short for {' '.join(SPEED)}")
    parser.add_argument("--write", action="store_true", help="also update the docs' tables and plots")
    parser.add_argument("--cases", nargs="+", type=Path, default=[], metavar="DIR", help="see benchmarks/cases.py")
    parser.add_argument("--baseline", type=Path, metavar="DIR", help="another checkout, to compare timings with")
    arguments = parser.parse_args()
    names = [*arguments.names, *SPEED * arguments.speed]
    if unknown := [name for name in names if name not in BENCHMARKS]:
        parser.error(f"no benchmark is called {unknown[0]}. Choose from {', '.join(BENCHMARKS)}.")
    if empty_directories := [directory for directory in arguments.cases if not find_cases([directory])]:
        parser.error(f"--cases: there is no case.json in {empty_directories[0]}, or in its subdirectories.")
    if arguments.baseline and not (arguments.baseline / "src/probloc_ros").is_dir():
        parser.error(f"--baseline: {arguments.baseline} has no src/probloc_ros.")
    options = {"cases": find_cases(arguments.cases), "baseline": arguments.baseline}
    for name in names or BENCHMARKS:
        if missing := [f"--{option}" for option in BENCHMARKS[name].required_options if not options[option]]:
            print(f"\n{name} is skipped: it needs {' and '.join(missing)}.")
        else:
            _run_benchmark(name, [options[option] for option in BENCHMARKS[name].required_options], arguments.write)


def _run_benchmark(name: str, options: list[object], write: bool) -> None:
    benchmark = BENCHMARKS[name]
    start_time = perf_counter()
    measured = call_in_new_process(benchmark.measure, *options)
    tables = measured if isinstance(measured, tuple) else (measured,)
    print(
        f"\n{name} ({perf_counter() - start_time:.0f} s)\n", *map(format_markdown, tables), sep="\n", end="", flush=True
    )
    if write:
        update_docs(name, tables)
    if write and benchmark.draw:
        call_in_new_process(benchmark.draw, measured)


if __name__ == "__main__":
    main()
