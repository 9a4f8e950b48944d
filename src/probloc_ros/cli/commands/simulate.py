"""`probloc simulate`."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from probloc_ros.cli import options
from probloc_ros.cli.simulator_options import Duration, Scenario, Seed, World, build_simulator_settings
from probloc_ros.cli.terminal import create_progress_bar, escape_unprintable


def command(
    out: Annotated[Path, Option(metavar="DIR", help="Output directory for the bag, map and ground truth.")],
    scenario: Scenario = None,
    world: World = None,
    seed: Seed = None,
    duration: Duration = None,
    assignments: options.Set = None,
    storage: Annotated[Literal["mcap", "sqlite3"], Option(help="Humble plays only sqlite3.")] = "mcap",
) -> None:
    """Write a simulated run: a ROS 2 bag, its map and its true path.

    config/simulator.yaml lists the names for --set.
    """
    from shlex import quote

    from probloc_ros.simulation.recording import record
    from probloc_ros.simulation.run import Simulation

    simulation = Simulation(
        build_simulator_settings(assignments, scenario=scenario, world=world, seed=seed, duration=duration)
    )
    with create_progress_bar("Simulating", simulation.count_scans()) as advance:
        scan_count = record(simulation, out, storage, lambda: advance(1))
    start = " --initial-pose {:.3f} {:.3f} {:.3f}".format(*simulation.initial_pose) if simulation.initial_pose else ""
    goal = f' of a robot with the goal "{simulation.goal_plan.goal}"' if simulation.goal_plan else ""
    print(escape_unprintable(f"Wrote {scan_count} scans{goal}: bag, map.yaml, map.pgm and truth.tum in {out}"))
    print(
        escape_unprintable(
            f"Next: probloc replay {quote(str(out / 'bag'))} --map {quote(str(out / 'map.yaml'))}{start}"
        )
    )
