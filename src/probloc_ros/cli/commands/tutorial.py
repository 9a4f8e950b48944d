"""`probloc tutorial`."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Option

from probloc_ros.cli.terminal import create_progress_bar, escape_unprintable
from probloc_ros.errors import InputError


def command(
    out: Annotated[Path, Option(metavar="DIR", help="Output directory for the figures and results.csv.")],
    world: Annotated[
        Path | None, Option(metavar="FILE", help="Walls and clutter, as JSON. Default: the office.")
    ] = None,
    program: Annotated[Path | None, Option(metavar="FILE", help="The start and the controls, for --world.")] = None,
    rooms: Annotated[Path | None, Option(metavar="FILE", help="The world's rooms, for goal inference.")] = None,
    goals: Annotated[Path | None, Option(metavar="FILE", help="Tasks and goals in those rooms.")] = None,
    runs: Annotated[int, Option(min=1, metavar="N", help="Runs of each algorithm on each data set.")] = 5,
    seed: Annotated[int, Option(min=0, metavar="N", help="Random seed of the data and the algorithms.")] = 0,
) -> None:
    """Run and draw the ProbComp localization tutorial's experiments."""
    from probloc_ros.io.goal_files import load_agenda
    from probloc_ros.io.output_directory import open_output_directory
    from probloc_ros.io.programs import load_program
    from probloc_ros.io.worlds import load_world
    from probloc_ros.resources import share_path
    from probloc_ros.tutorial.chapters import Tutorial
    from probloc_ros.tutorial.comparison import format_results
    from probloc_ros.tutorial.goal_chapter import draw_goal_chapter

    if world and not program:
        raise InputError("--world needs a program that starts in it. Give --program too.")
    if bool(rooms) != bool(goals):
        raise InputError("--rooms and --goals require each other. Give both, or neither.")
    walls = load_world(world or share_path("maps/office.json"))
    controls = load_program(program or share_path("maps/office_program.json"))
    task_graph = load_agenda(rooms, goals) if rooms and goals else None
    with open_output_directory(out, "tutorial", ["results.csv"], [world, program, rooms, goals]) as temporary_directory:
        tutorial = Tutorial(temporary_directory, walls, controls, runs, seed)
        goal_chapter = (
            [partial(draw_goal_chapter, temporary_directory, walls, task_graph, seed)]
            if task_graph or not world
            else []
        )
        jobs: list[Callable[[], object]] = [*goal_chapter, *tutorial.list_jobs()]
        with create_progress_bar("Running the experiments", len(jobs)) as advance:
            for job in jobs:
                job()
                advance(1)
        file_count = len(list(temporary_directory.iterdir()))
    print(f"Mean position error along the path, and CPU time; medians of {runs} runs\n")
    print(format_results(tutorial.results), end="\n\n")
    if not goal_chapter:
        print("Goal inference was skipped. Give --rooms and --goals for this world to draw it.")
    print(escape_unprintable(f"Wrote {file_count} files in {out}"))
