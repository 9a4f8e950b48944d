"""`probloc update-map`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from probloc_ros.cli import options
from probloc_ros.cli.terminal import announce_compiling, create_progress_bar, escape_unprintable


def command(
    bags: Annotated[list[Path], Argument(metavar="BAG...", help="Recordings, oldest first.")],
    map: Annotated[Path, Option("--map", metavar="MAP", help="The map that is out of date. It is never changed.")],
    out: Annotated[Path, Option(metavar="DIR", help="Where map.yaml, map.pgm and changes.png go.")],
    initial_pose: options.InitialPose = None,
    mask: Annotated[
        Path | None, Option(metavar="MAP", help="A map_server YAML. Nothing changes where its image is black.")
    ] = None,
    recorded_start: options.RecordedStart = False,
    params: options.Params = None,
    changes: options.Set = None,
    scan_topic: options.ScanTopic = None,
    odom_topic: options.OdomTopic = None,
    base_frame: options.BaseFrame = None,
    odom_frame: options.OdomFrame = None,
    mount: options.MountPose = None,
    upside_down: options.UpsideDown = False,
) -> None:
    """Write an updated map from recordings.

    It keeps the old map's frame, so that waypoints stay valid.
    It adds persistent obstacles, removes those that are gone, and maps unknown space. Each bag updates the result of
    the previous one. --initial-pose applies to the first bag; in the others the map is searched, unless
    --recorded-start is given.
    """
    from dataclasses import replace

    from probloc_ros.io.bag_reader import Bag
    from probloc_ros.io.map_server import load_grid
    from probloc_ros.io.map_writer import list_map_files, save_grid
    from probloc_ros.io.output_directory import open_output_directory
    from probloc_ros.map_update.run import MapUpdate, draw_updates, update_from_replay
    from probloc_ros.replay.overrides import InputOverrides
    from probloc_ros.replay.run import Replay, ReplayRequest

    settings = options.resolve_settings(params, changes)
    start_pose = options.parse_pose(initial_pose or settings.initial_pose, "--initial-pose")
    mount_pose = options.parse_pose(mount, "--mount")
    overrides = InputOverrides(
        tuple(scan_topic or ()), odom_topic, None, base_frame, odom_frame, mount_pose, upside_down, recorded_start
    )
    explicit_settings = options.list_explicit_settings(params, changes)
    request = ReplayRequest(
        bags[0], map, start_pose, settings, max(settings.random_seed, 0), overrides, explicit_settings
    )
    mask_grid = load_grid(mask.expanduser()) if mask else None
    names = ["map.yaml", "map.pgm", "changes.png"]
    updates: list[MapUpdate] = []
    announce_compiling()
    with open_output_directory(
        out, "update-map", names, [*bags, params, *list_map_files(map), *list_map_files(mask)]
    ) as staging_directory:
        for path in bags:
            with Bag(path) as bag:
                replay = Replay(request, bag, updates[-1].map if updates else None)
                with create_progress_bar(escape_unprintable(path), 2 * replay.scan_count) as advance:
                    updates.append(update_from_replay(replay, mask_grid, advance))
            summary, *details = updates[-1].format_summary()
            for line in (f"{path}: {summary}", *details, *(f"! {note}" for note in replay.notes)):
                print(escape_unprintable(line), flush=True)
            request = replace(request, initial_pose=None)
        save_grid(updates[-1].map, staging_directory / "map.yaml")
        draw_updates(staging_directory / "changes.png", updates, f"Changes to {map}")
    print(escape_unprintable(f"Wrote {', '.join(names)} in {out}. Look at changes.png before you use the map."))
