"""`probloc replay`."""

import gc
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from probloc_ros.cli import options
from probloc_ros.cli.terminal import announce_compiling, create_progress_bar, escape_unprintable


def command(
    bag: Annotated[Path, Argument(metavar="BAG", help="A ROS 2 bag directory, or a .mcap, .db3 or .bag file.")],
    map: Annotated[
        Path | None, Option("--map", metavar="MAP", help="map_server YAML, wall JSON, PCD or PLY. Default: the bag's.")
    ] = None,
    initial_pose: options.InitialPose = None,
    recorded_start: options.RecordedStart = False,
    params: options.Params = None,
    changes: options.Set = None,
    seed: Annotated[int | None, Option(min=0, metavar="N", help="The same seed gives the same poses.")] = None,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="Where the results go. Default: replay-NAME, after the bag.")
    ] = None,
    report: Annotated[bool, Option(help="Whether to write report.html and path.png.")] = True,
    mcap: Annotated[bool, Option("--mcap", help="Also write results.mcap, for RViz or Foxglove.")] = False,
    smooth: Annotated[
        bool, Option("--smooth", help="Also write smoothed.tum: each pose given the whole recording.")
    ] = False,
    scan_topic: options.ScanTopic = None,
    odom_topic: options.OdomTopic = None,
    map_topic: options.MapTopic = None,
    base_frame: options.BaseFrame = None,
    odom_frame: options.OdomFrame = None,
    mount: options.MountPose = None,
    upside_down: options.UpsideDown = False,
) -> None:
    """Localize a recording without ROS, and write a report.

    Topics and frames are discovered. The options that name them are for a bag with several candidates.
    """
    gc.set_threshold(1_000_000)  # Nearly all objects live to the end, so collections would be wasted.
    from probloc_ros.replay.outputs import write_replay
    from probloc_ros.replay.overrides import InputOverrides
    from probloc_ros.replay.run import ReplayRequest, open_replay

    settings = options.resolve_settings(params, changes)
    mount_pose = options.parse_pose(mount, "--mount")
    start_pose = options.parse_pose(initial_pose or settings.initial_pose, "--initial-pose")
    overrides = InputOverrides(
        tuple(scan_topic or ()), odom_topic, map_topic, base_frame, odom_frame, mount_pose, upside_down, recorded_start
    )
    seed = max(settings.random_seed, 0) if seed is None else seed
    explicit_settings = options.list_explicit_settings(params, changes)
    request = ReplayRequest(bag, map, start_pose, settings, seed, overrides, explicit_settings)
    announce_compiling()
    with open_replay(request) as replay:
        print(
            escape_unprintable(
                "; ".join(f"{name}: {value}" for name, value in replay.inputs.describe_inputs().items())
            ),
            flush=True,
        )
        with create_progress_bar("Localizing", (1 + smooth) * replay.scan_count) as advance:
            directory = out or Path(f"replay-{bag.resolve().stem}")
            _, overview, advice, _, files = write_replay(replay, directory, report, mcap, advance, smooth)
    print(overview.verdict())
    if overview.last_pose:
        caveat = "" if overview.last_state == "tracking" else " (not confirmed)"
        print("Last pose: {:.3f} {:.3f} {:.3f}".format(*overview.last_pose) + caveat)
    for title, text in advice:
        print(escape_unprintable(f"! {title}: {text}"))
    print(escape_unprintable(f"Wrote {', '.join(file.name for file in files)} in {directory}"))
