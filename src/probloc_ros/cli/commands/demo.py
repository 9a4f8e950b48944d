"""`probloc demo`."""

from collections.abc import Callable
from importlib.util import find_spec
from itertools import count
from pathlib import Path
from typing import Annotated

from typer import Option

from probloc_ros.cli import options
from probloc_ros.cli.simulator_options import Duration, Scenario, Seed, World, build_simulator_settings
from probloc_ros.cli.terminal import escape_unprintable

_ROS_PACKAGES = ("rclpy", "tf2_msgs")
_PROGRESS_LINE_COUNT = 6


def command(
    out: Annotated[Path, Option(metavar="DIR", help="Output directory for demo.png.")] = Path("out"),
    scenario: Scenario = None,
    world: World = None,
    seed: Seed = None,
    duration: Duration = None,
    assignments: options.Set = None,
    ros: Annotated[bool, Option(help="Whether to run as ROS 2 nodes, where ROS is installed.")] = True,
) -> None:
    """Localize a simulated robot, print the error and draw the path. No display is needed."""
    from probloc_ros.experiments import demo
    from probloc_ros.io.output_directory import open_output_directory
    from probloc_ros.localizer.warm_up import warm_up
    from probloc_ros.simulation.run import Simulation

    settings = build_simulator_settings(assignments, scenario=scenario, world=world, seed=seed, duration=duration)
    simulation = Simulation(settings)
    run = demo.run_without_ros
    if missing := [name for name in _ROS_PACKAGES if not find_spec(name)]:
        print(f"ROS 2 is not installed here ({missing[0]} is missing), so the demo runs in one process without it.")
    elif ros:
        from probloc_ros.ros.demo import run_as_nodes

        print("Starting the simulator and the localizer as two ROS 2 processes.")
        run = run_as_nodes
    print("The first run compiles the filter, which takes a minute or two.", flush=True)
    with open_output_directory(out, "demo", ["demo.png"]) as temporary_directory:
        warm_up()  # On a slow computer, a node that has to compile would exceed the demo's timeout.
        estimate, truth = run(simulation, _create_progress_printer(simulation.count_scans()))
        summary = demo.write_report(temporary_directory / "demo.png", simulation, estimate, truth)
    print(summary)
    print(escape_unprintable(f"Picture: {out / 'demo.png'}"))


def _create_progress_printer(total: int) -> Callable[[], None]:
    """Return a callback for each scan. It prints lines instead of a bar, so that progress also shows in a log."""
    scan_counter = count(1)

    def on_scan() -> None:
        if (
            scan_count := next(scan_counter)
        ) <= total and scan_count * _PROGRESS_LINE_COUNT % total < _PROGRESS_LINE_COUNT:
            print(f"Driving: {scan_count} of {total} scans", flush=True)

    return on_scan
