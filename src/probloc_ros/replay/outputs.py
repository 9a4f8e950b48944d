"""Runs a replay and writes its output directory."""

import json
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from probloc_ros.geometry.pose import Pose
from probloc_ros.io.output_directory import open_output_directory
from probloc_ros.io.results import SUMMARY_VERSION, Results
from probloc_ros.io.trajectories import Trajectory, read_amcl_poses, write_tum
from probloc_ros.maps.grid import FREE, WALL_THRESHOLD, OccupancyGrid, get_cell_values
from probloc_ros.replay.offline_smoother import OfflineSmoother
from probloc_ros.replay.overrides import InputOverrides
from probloc_ros.replay.playback import Observer
from probloc_ros.replay.run import Replay, ReplayRequest, open_replay
from probloc_ros.replay.trial import run_trial
from probloc_ros.report.advice import Advice, ReplayContext, diagnose_replay
from probloc_ros.report.frame_recorder import FrameRecorder
from probloc_ros.report.observation_sampler import ObservationSampler
from probloc_ros.report.overview import Overview
from probloc_ros.settings import Settings

Progress = Callable[[int], None]


class ReplayOutcome(NamedTuple):
    """The results of a replay, and the files that were written."""

    results: Results
    overview: Overview
    advice: list[Advice]
    smoothed: Trajectory | None = None
    files: Sequence[Path] = ()


def replay_bag(
    bag: str | Path,
    map: str | Path | None = None,
    initial_pose: Sequence[float] | None = None,
    settings: Settings | None = None,
    *,
    seed: int = 0,
    smooth: bool = False,
    out: str | Path | None = None,
    report: bool = True,
    mcap: bool = False,
    overrides: InputOverrides | None = None,
) -> ReplayOutcome:
    """Do what `probloc replay` does. Files are written only if `out` names a directory."""
    settings = settings or Settings()
    pose = getattr(settings, "initial_pose", None) if initial_pose is None else initial_pose
    start_pose = None if pose is None else Pose(*pose)
    request = ReplayRequest(
        Path(bag), Path(map) if map else None, start_pose, settings, seed, overrides or InputOverrides()
    )
    with open_replay(request) as replay:
        if out is None:
            return run_replay(replay, smooth=smooth)
        return write_replay(replay, Path(out).expanduser(), report, mcap, smooth=smooth)


def run_replay(
    replay: Replay,
    observers: Sequence[Observer] = (),
    progress: Progress = lambda scan_count: None,
    smooth: bool = False,
) -> ReplayOutcome:
    """Run the replay and diagnose its inputs. With `smooth`, `progress` counts each scan twice."""
    sampler = ObservationSampler(replay.scan_count)
    smoother = OfflineSmoother(replay) if smooth else None
    observers = [*observers, sampler.record_scan, *([smoother.record_scan] if smoother else [])]
    results = replay.run(observers, progress, smoother.add_measurement if smoother else None)
    inputs = replay.inputs
    start_pose = replay.request.initial_pose
    has_initial_pose = start_pose is not None or inputs.initial_pose_topic is not None
    calibrations = replay.localizer.odometry_errors(), replay.localizer.lidar_calibrations()
    is_off_map = start_pose is not None and not _is_in_free_space(replay.grid, start_pose)
    context = ReplayContext(
        inputs.settings,
        *calibrations,
        inputs.scan_lag,
        start_pose,
        has_initial_pose,
        is_off_map,
        partial(run_trial, replay),
    )
    advice = [Advice("The recording", note) for note in replay.notes] + diagnose_replay(results, sampler, context)
    smoothed = smoother.smooth_run(results, progress).to_trajectory() if smoother else None
    return ReplayOutcome(results, Overview.from_results(results), advice, smoothed)


def write_replay(
    replay: Replay,
    directory: Path,
    report: bool = True,
    mcap: bool = False,
    progress: Progress = lambda scan_count: None,
    smooth: bool = False,
) -> ReplayOutcome:
    """Run the replay and write its files. On failure, `directory` is unchanged."""
    names = ["poses.csv", "trajectory.tum", *["smoothed.tum"] * smooth, "summary.json"]
    names += ["report.html", "path.png"] * report + ["results.mcap"] * mcap
    frame_recorder = FrameRecorder(replay.localizer, replay.scan_count)
    observers: list[Observer] = [frame_recorder.record_scan] if report else []
    with open_output_directory(directory, "replay", names, [replay.request.bag]) as staging_directory:
        with ExitStack() as stack:
            if mcap:
                from probloc_ros.replay.results_bag import open_results_bag

                observers.append(stack.enter_context(open_results_bag(staging_directory / "results.mcap", replay)))
            outcome = run_replay(replay, observers, progress, smooth)
        outcome.results.write_files(staging_directory)
        if outcome.smoothed:
            write_tum(staging_directory / "smoothed.tum", outcome.smoothed.stamps, outcome.smoothed.poses)
        summary = build_summary(replay, outcome)
        (staging_directory / "summary.json").write_text(json.dumps(summary, indent=2) + "\n")
        if report:
            _write_report(staging_directory, replay, outcome.results, frame_recorder, summary)
    return outcome._replace(files=[directory / name for name in names])


def _is_in_free_space(grid: OccupancyGrid, pose: Pose) -> bool:
    (value,) = get_cell_values(grid, grid.to_cells(np.array([[pose.x], [pose.y]])))
    return bool(FREE <= value < WALL_THRESHOLD)


def build_summary(replay: Replay, outcome: ReplayOutcome) -> dict[str, Any]:
    """Return the content of summary.json."""
    has_odometry = replay.inputs.settings.motion_source != "lidar"
    return {
        "version": SUMMARY_VERSION,
        "bag": str(replay.bag.path.absolute()),
        "inputs": replay.describe_inputs(),
        "settings": replay.get_changed_settings(),
        **outcome.overview._asdict(),
        "odometry_errors": replay.localizer.odometry_errors()._asdict() if has_odometry else None,
        "lidars": {frame: each._asdict() for frame, each in replay.localizer.lidar_calibrations().items()},
        "advice": [each._asdict() for each in outcome.advice],
    }


def _write_report(
    directory: Path, replay: Replay, results: Results, frame_recorder: FrameRecorder, summary: dict[str, Any]
) -> None:
    """Write report.html and path.png. The imports are deferred, since they are slow compared with a short replay."""
    from probloc_ros.report.html import write_report
    from probloc_ros.report.map_renderer import draw_path
    from probloc_ros.report.scene import Scene

    scene = Scene(
        replay.grid, results, frame_recorder.frames, read_amcl_poses(replay.bag, replay.inputs.scan_topics[0])
    )
    write_report(directory / "report.html", scene, replay.get_title(), summary)
    draw_path(directory / "path.png", scene, replay.get_title())
