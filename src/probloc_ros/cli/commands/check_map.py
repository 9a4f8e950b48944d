"""`probloc check-map`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from probloc_ros.cli.terminal import announce_compiling, create_progress_bar, escape_unprintable

_PROGRESS_STEPS = 200


def command(
    map: Annotated[Path, Argument(metavar="MAP", help="map_server YAML, wall JSON, PCD or PLY.")],
    out: Annotated[Path, Option(metavar="DIR", help="Directory for report.html and summary.json.")],
    range: Annotated[float, Option("--range", metavar="M", help="Maximum range of the lidar.")] = 12.0,
    field_of_view: Annotated[float, Option(metavar="DEG", help="Of the lidar, which faces forward.")] = 360.0,
    tolerance: Annotated[
        float, Option(metavar="%", help="Two scans look alike if at most this much differs. Raise it if stock moves.")
    ] = 10.0,
    markers: Annotated[int, Option(metavar="N", help="Maximum number of marker positions to suggest.")] = 5,
    marker_range: Annotated[float, Option(metavar="M", help="Distance from which a marker is detected.")] = 3.0,
    reachable_from: Annotated[
        tuple[float, float] | None, Option(metavar="X Y", help="Check only the floor that is connected to this point.")
    ] = None,
) -> None:
    """Predict where localization on a map will be weak.

    The report shows where the position is unconstrained, which areas look alike, how far a robot must drive to be
    found, and where markers would help most.
    """
    from probloc_ros.io.maps import load_map
    from probloc_ros.io.output_directory import open_output_directory
    from probloc_ros.map_check.analysis import check_map
    from probloc_ros.map_check.outputs import FILE_NAMES, write_outputs
    from probloc_ros.map_check.parameters import CheckParameters
    from probloc_ros.maps.grid import OccupancyGrid

    parameters = CheckParameters(range, field_of_view, tolerance, markers, marker_range, reachable_from)
    announce_compiling()
    source = load_map(map)
    grid = source if isinstance(source, OccupancyGrid) else source.to_grid()
    with open_output_directory(out.expanduser(), "check-map", FILE_NAMES, [map]) as staging_directory:
        with create_progress_bar("Checking", _PROGRESS_STEPS) as advance:
            completed = 0.0

            def report_progress(fraction: float) -> None:
                nonlocal completed
                previous, completed = completed, completed + fraction * _PROGRESS_STEPS
                advance(round(completed) - round(previous))

            check = check_map(grid, parameters, report_progress)
        headline = write_outputs(staging_directory, str(map), grid, parameters, check)
    print(headline)
    print(escape_unprintable(f"Wrote {', '.join(FILE_NAMES)} in {out}"))
