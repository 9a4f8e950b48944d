"""`probloc grid`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from probloc_ros.cli.terminal import escape_unprintable
from probloc_ros.errors import InputError


def command(
    map: Annotated[Path, Argument(metavar="MAP", help="A 3D map: a .pcd or .ply file.")],
    out: Annotated[Path, Option(metavar="DIR", help="Where map.yaml and map.pgm go.")],
    resolution: Annotated[
        float | None, Option(metavar="M", help="The size of a cell. Default: 0.05, or more for a very large map.")
    ] = None,
    scale: Annotated[float, Option(metavar="M", help="Metres per unit of the file: 0.01 for centimetres.")] = 1.0,
    up: Annotated[
        str | None, Option(metavar="AXIS", help="The file's up axis: x, y, z, -x, -y or -z. Default: z.")
    ] = None,
    z_range: Annotated[
        tuple[float, float] | None,
        Option(metavar="LOW HIGH", help="Use only the points at these heights, in m, to select a storey."),
    ] = None,
) -> None:
    """Convert a 3D map to the localizer's 2D grid.

    map_server and Nav2's costmaps can then load it.
    """
    from probloc_ros.io.map_writer import save_grid
    from probloc_ros.io.point_maps import load_point_map
    from probloc_ros.io.staging import write_atomically
    from probloc_ros.maps.from_points import UP_AXES, GridOptions

    if resolution is not None and not 0.01 <= resolution <= 1:
        raise InputError(f"--resolution {resolution} is not allowed. Give from 0.01 to 1 m.")
    if not 1e-6 <= scale <= 1e3:
        raise InputError(f"--scale {scale} is not allowed. Give from 0.000001 to 1000 m per unit.")
    if up is not None and up.lower() not in UP_AXES:
        raise InputError(f"--up {up} is not allowed. Give one of {', '.join(UP_AXES)}.")
    if existing := [path for path in (out / "map.yaml", out / "map.pgm") if path.exists()]:
        raise InputError(f"{existing[0]} already exists. Remove it, or use another --out.")
    grid, _, notes = load_point_map(map, GridOptions(resolution, up and up.lower(), z_range), scale)
    with write_atomically(out) as staging_directory:
        save_grid(grid, staging_directory / "map.yaml")
    for note in notes:
        print(f"! {note}")
    rows, columns = grid.cells.shape
    print(escape_unprintable(f"Wrote map.yaml and map.pgm in {out}: {columns} x {rows} cells of {grid.resolution} m"))
