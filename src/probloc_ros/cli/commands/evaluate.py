"""`probloc evaluate`."""

import sys
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Exit, Option

from probloc_ros.cli import options
from probloc_ros.cli.terminal import announce_compiling, create_progress_bar, escape_unprintable
from probloc_ros.errors import InputError


def command(
    runs: Annotated[
        list[Path], Argument(metavar="RUN...", help="Bags to replay, directories that replay wrote, or TUM files.")
    ],
    truth: Annotated[
        str | None, Option(metavar="FILE|TOPIC", help="A TUM file or a pose topic. Default: a topic named as truth.")
    ] = None,
    map: Annotated[str | None, Option("--map", metavar="MAP", help="Default: the map in each bag.")] = None,
    initial_pose: options.InitialPose = None,
    start_at_truth: Annotated[bool, Option("--start-at-truth", help="Start each replay at its true pose.")] = False,
    start_at_amcl: Annotated[
        bool, Option("--start-at-amcl", help="Start each replay at its recorded amcl_pose.")
    ] = False,
    seeds: Annotated[int, Option(min=1, max=10_000, metavar="N", help="Replay each bag with this many seeds.")] = 1,
    skip: Annotated[float, Option(min=0, metavar="S", help="Exclude the first seconds of each run.")] = 0.0,
    align: Annotated[
        Literal["none", "rigid", "scaled"], Option(help="Fit a truth in another frame to the poses.")
    ] = "none",
    max_rmse: Annotated[float | None, Option(metavar="M", help="Fail above this position error.")] = None,
    max_heading: Annotated[float | None, Option(metavar="DEG", help="Fail above this heading error.")] = None,
    max_lost: Annotated[float | None, Option(metavar="%", help="Fail above this percentage of time lost.")] = None,
    max_misled: Annotated[float | None, Option(metavar="%", help="The same, for time lost while tracking.")] = None,
    max_recovery: Annotated[float | None, Option(metavar="S", help="Fail if a recovery takes longer.")] = None,
    min_coverage: Annotated[float | None, Option(metavar="%", help="Fail below this covariance coverage.")] = None,
    max_false_alarm: Annotated[
        float | None, Option(metavar="%", help="The same, for a correct pose that is not tracking.")
    ] = None,
    min_tracked: Annotated[
        float | None, Option(metavar="%", help="Fail below this percentage of scans tracking.")
    ] = None,
    max_relocations: Annotated[int | None, Option(metavar="N", help="Fail above this many relocations.")] = None,
    min_fitness: Annotated[float | None, Option(metavar="F", help="Fail below this mean fitness; 1 is best.")] = None,
    max_disagreement: Annotated[
        float | None, Option(metavar="M", help="Fail above this RMS distance from the recorded AMCL.")
    ] = None,
    group_by: Annotated[
        str | None, Option(metavar="REGEX", help="Its match in a run's path names the robot. Default: the namespace.")
    ] = None,
    baseline: Annotated[Path | None, Option(metavar="FILE", help="Compare with this earlier --json file.")] = None,
    baseline_params: Annotated[
        Path | None, Option(metavar="FILE", help="Compare with a second replay that uses this parameter file.")
    ] = None,
    baseline_set: Annotated[
        list[str] | None, Option(metavar="NAME=VALUE", help="Compare with a second replay that changes this setting.")
    ] = None,
    fail_if_worse: Annotated[
        bool, Option("--fail-if-worse", help="Fail if a metric is worse than the baseline's.")
    ] = False,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="Draw where the runs had trouble, in DIR/trouble.png.")
    ] = None,
    json: Annotated[Path | None, Option("--json", metavar="FILE", help="Also write the metrics to this file.")] = None,
    jobs: Annotated[int | None, Option(min=1, metavar="N", help="Runs at a time. Default: one for each core.")] = None,
    scheduler: Annotated[str | None, Option(metavar="ADDRESS", help="Run on this Dask cluster.")] = None,
    recorded_start: options.RecordedStart = False,
    params: options.Params = None,
    assignments: options.Set = None,
    scan_topic: options.ScanTopic = None,
    odom_topic: options.OdomTopic = None,
    map_topic: options.MapTopic = None,
    base_frame: options.BaseFrame = None,
    odom_frame: options.OdomFrame = None,
    mount: options.MountPose = None,
    upside_down: options.UpsideDown = False,
) -> None:
    """Score runs, with or without a ground truth.

    --min-tracked, --max-relocations, --min-fitness and --max-disagreement need no truth.
    In --map and --truth, {bag} stands for a run's path, {folder} for its parent directory and {name} for its name
    without a suffix. The exit status is 1 if a run fails or misses a threshold.
    """
    from probloc_ros.evaluation import batch, json_file, tables, thresholds, trouble_plot
    from probloc_ros.evaluation.comparison import compare_rows, list_regressions
    from probloc_ros.evaluation.job import Job
    from probloc_ros.evaluation.totals import compute_totals
    from probloc_ros.io.output_directory import open_output_directory
    from probloc_ros.replay.overrides import InputOverrides
    from probloc_ros.replay.run import ReplayRequest

    replays_baseline = bool(baseline_params or baseline_set)
    if start_at_truth + start_at_amcl + bool(initial_pose) > 1:
        raise InputError("Give only one of --initial-pose, --start-at-truth and --start-at-amcl.")
    if start_at_truth and align != "none":
        raise InputError("--start-at-truth needs a truth in the map's frame. Omit --align.")
    if baseline and replays_baseline:
        raise InputError("--baseline gives saved results. Omit --baseline-params and --baseline-set.")
    if fail_if_worse and not (baseline or replays_baseline):
        raise InputError("--fail-if-worse needs --baseline, --baseline-params or --baseline-set.")
    settings = options.resolve_settings(params, assignments)
    lidar_pose = options.parse_pose(mount, "--mount")
    overrides = InputOverrides(
        tuple(scan_topic or ()), odom_topic, map_topic, base_frame, odom_frame, lidar_pose, upside_down, recorded_start
    )
    start_pose = options.parse_pose(initial_pose or settings.initial_pose, "--initial-pose")
    start_pose = None if start_at_truth or start_at_amcl else start_pose
    explicit_settings = options.list_explicit_settings(params, assignments)
    truth_limits = (max_rmse, max_heading, max_lost, max_misled, max_recovery, min_coverage, max_false_alarm)
    limits = thresholds.Thresholds(*truth_limits, min_tracked, max_relocations, min_fitness, max_disagreement)
    template = Job(
        name="",
        request=ReplayRequest(Path(), None, start_pose, settings, 0, overrides, explicit_settings),
        start_at="truth" if start_at_truth else "amcl" if start_at_amcl else None,
        skip=skip,
        align=align,
        requires_truth=limits.requires_truth() or start_at_truth or align != "none",
        with_trouble=out is not None,
    )
    planned = batch.plan_jobs(runs, template, map, truth, seeds, group_by)
    baseline_rows = json_file.read_baseline(baseline) if baseline else []
    baseline_jobs = []
    if replays_baseline:
        inherited = [] if baseline_params else assignments or []
        sources = baseline_params or params, [*inherited, *(baseline_set or ())]
        baseline_jobs = batch.plan_baseline_jobs(
            planned, options.resolve_settings(*sources), options.list_explicit_settings(*sources)
        )
    files = [
        params,
        baseline,
        baseline_params,
        *runs,
        *(path for job in planned for path in (job.truth, job.request.map)),
    ]
    inputs = [path for path in files if isinstance(path, Path)]
    if json:
        json_file.check_json_path(json, inputs)

    with ExitStack() as stack:
        if out:
            names = [trouble_plot.FIRST_FILE_NAME]
            staging_directory = stack.enter_context(open_output_directory(out.expanduser(), "evaluate", names, inputs))
        announce_compiling()
        with create_progress_bar("Evaluating", len(planned) + len(baseline_jobs)) as advance:
            rows = batch.run_jobs(planned, jobs, scheduler, advance)
            baseline_rows += batch.run_jobs(baseline_jobs, jobs, scheduler, advance) if baseline_jobs else []
        totals = compute_totals(rows)
        comparison = compare_rows(rows, baseline_rows) if baseline_rows else None
        failures = list(thresholds.list_failures(rows, limits))
        failures += [
            f"baseline of {row.get_label()}: {row.error}" for row in baseline_rows if baseline_jobs and row.error
        ]
        failures += list_regressions(comparison) if comparison and fail_if_worse else ()
        _print_lines(tables.format_runs(rows))
        _print_lines(["", *tables.format_totals(totals)] if len(planned) > 1 else [])
        _print_lines(["", *tables.format_comparison(comparison)] if comparison else [])
        _print_lines(tables.format_notes(rows))
        for failure in failures:
            print(escape_unprintable(f"probloc: {failure}"), file=sys.stderr)
        if json:
            json_file.write_json(json, rows, totals, comparison, failures)
        if out:
            lines = trouble_plot.write_trouble_plots(staging_directory, rows)
            _print_lines(["", f"In {out}:", *lines] if lines else ["No run could be drawn."])
    raise Exit(1 if failures else 0)


def _print_lines(lines: list[str]) -> None:
    for line in lines:
        print(escape_unprintable(line), flush=True)
