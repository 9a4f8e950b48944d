"""Evaluates one run: a bag, which is replayed, or saved results."""

from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from probloc_ros.errors import InputError
from probloc_ros.evaluation.rows import Row
from probloc_ros.evaluation.start_pose import MAX_ODOMETRY_DISTANCE, find_start_pose
from probloc_ros.evaluation.trouble import MapSource, load_grid_from, record_trouble
from probloc_ros.io.bag_reader import Bag
from probloc_ros.io.results import ReplaySummary, read_poses_csv, read_summary
from probloc_ros.io.topics import filter_by_namespace, select_topic
from probloc_ros.io.trajectories import POSE_TYPES, Trajectory, read_amcl_poses, read_poses, read_tum
from probloc_ros.replay.outputs import build_summary, run_replay
from probloc_ros.replay.run import Replay, ReplayRequest
from probloc_ros.report.checks import compute_checks, select_rows_after
from probloc_ros.report.metrics import Alignment, compute_scores

_TRUTH_NAMES = ("truth", "true_pose", "mocap")
_MIN_CALIBRATION_DISTANCE = 5.0  # m of tracked driving, below which the odometry's errors are not known


@dataclass(frozen=True)
class Job:
    """`request.bag` is a bag, a replay's output directory, a poses.csv or a TUM file. Its paths are absolute."""

    name: str
    request: ReplayRequest
    truth: Path | str | None = None  # a TUM file, a topic, or None to discover a topic
    start_at: Literal["truth", "amcl"] | None = None  # the trajectory that gives the initial pose
    skip: float = 0.0  # s
    align: Alignment = "none"
    with_amcl: bool = True  # whether to add a row for the recorded AMCL
    requires_truth: bool = True  # If False, a run without a truth gets only its checks.
    with_trouble: bool = False
    group: str | None = None  # None for the namespace of the scan topic

    @property
    def seed(self) -> int | None:
        """The replay's seed, or None for saved results."""
        return None if find_saved_poses(self.request.bag) else self.request.seed


class _Run(NamedTuple):
    """A run's poses and what is known about their origin."""

    estimate: Trajectory
    truth: Trajectory | None
    amcl: Trajectory | None
    summary: ReplaySummary | None
    notes: list[str]
    map: MapSource | None


def find_saved_poses(path: Path) -> Path | None:
    """Return the pose file that `path` refers to, or None if `path` is a bag."""
    path = path / "poses.csv" if (path / "poses.csv").is_file() else path
    return path if path.suffix.lower() in (".csv", ".tum", ".txt") else None


def run_job(job: Job) -> list[Row]:
    """Return the job's rows. Any exception becomes a failed row, so that the other jobs continue."""
    try:
        saved_path = find_saved_poses(job.request.bag)
        return _build_rows(job, _load_saved_run(job, saved_path) if saved_path else _replay_run(job))
    except Exception as error:
        reason = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
        return build_failure_rows(job, reason)


def build_failure_rows(job: Job, reason: str) -> list[Row]:
    """Return the rows of a job that failed for `reason`."""
    return [Row(job.name, "probloc", job.seed, None, reason, group=job.group or "")]


def _replay_run(job: Job) -> _Run:
    with Bag(job.request.bag) as bag:
        truth = _read_truth(job, bag, "".join(job.request.overrides.scan_topics[:1]))
        replay = Replay(job.request, bag)
        amcl = read_amcl_poses(bag, replay.inputs.scan_topics[0])
        notes = []
        if job.start_at:
            reference = truth if job.start_at == "truth" else amcl
            if reference and (start_pose := find_start_pose(replay, reference)):
                replay.request = replace(replay.request, initial_pose=start_pose)
                replay.localizer.set_pose(start_pose)
            else:
                source = "true pose" if job.start_at == "truth" else "amcl_pose"
                notes.append(f"There is no {source} in the first {MAX_ODOMETRY_DISTANCE:g} m, so the map was searched.")
        outcome = run_replay(replay)
        summary = ReplaySummary.model_validate(build_summary(replay, outcome))
        map = MapSource.from_grid(replay.grid, *_locate_map(job, summary)) if job.with_trouble else None
        return _Run(outcome.results.to_trajectory(), truth, amcl, summary, notes, map)


def _load_saved_run(job: Job, path: Path) -> _Run:
    """Read saved poses, and the truth and AMCL's poses from the bag that they came from, if it still exists."""
    summary_path = path.with_name("summary.json")
    summary = read_summary(summary_path) if summary_path.is_file() else None
    scan_topic = summary.get_scan_topic() if summary else ""
    with ExitStack() as stack:
        bag = stack.enter_context(Bag(Path(summary.bag))) if summary and Path(summary.bag).exists() else None
        truth = _read_truth(job, bag, scan_topic)
        amcl = read_amcl_poses(bag, scan_topic) if bag else None
    estimate = read_poses_csv(path) if path.suffix.lower() == ".csv" else read_tum(path)
    map, notes = None, []
    if job.with_trouble:
        try:
            location = _locate_map(job, summary)
            map = MapSource.from_grid(load_grid_from(*location), *location)
        except InputError as error:
            notes.append(f"It is not drawn, because its map cannot be loaded: {error} Give --map.")
    return _Run(estimate, truth, amcl, summary, notes, map)


def _locate_map(job: Job, summary: ReplaySummary | None) -> tuple[Path, str | None]:
    """Return the run's map file and None, or its bag and the map's topic."""
    if job.request.map:
        return job.request.map, None
    if summary is None:
        raise InputError("no summary.json names it.")
    if Path(summary.inputs.map).suffix:  # A topic name has no dot.
        return Path(summary.inputs.map).absolute(), None
    return Path(summary.bag), job.request.overrides.map_topic or ""


def _build_rows(job: Job, run: _Run) -> list[Row]:
    estimate, truth, amcl, summary, notes, map = run
    details: dict[str, Any] = {}
    namespace = ""
    if summary:
        notes = [*notes, *(f"{advice.title}: {advice.text}" for advice in summary.advice)]
        namespace = summary.get_scan_topic().strip("/").rpartition("/")[0].partition("/")[0]
        if summary.tracked_distance >= _MIN_CALIBRATION_DISTANCE:
            details = {"odometry_errors": summary.odometry_errors, "lidars": summary.lidars}
    checks = compute_checks(estimate, amcl, job.skip)
    scores = compute_scores(estimate, truth, job.skip, job.align) if truth else None
    if scores is None:
        notes = [*notes, "It has no truth, so its errors are not known. If there is one, give --truth."]
    elif job.align == "none" and scores.rmse is not None and scores.lost == 100:
        notes = [*notes, "No pose is near the truth. If the truth is not in the map's frame, give --align rigid."]
    if map:
        details["trouble"] = record_trouble(map, estimate, truth if job.align == "none" else None, job.skip)
    group = namespace if job.group is None else job.group
    duration = float(np.diff(estimate.stamps[select_rows_after(estimate, job.skip)]).clip(min=0).sum())
    rows = [Row(job.name, "probloc", job.seed, scores, "", tuple(notes), checks, group, duration, **details)]
    if truth and amcl and job.with_amcl:
        amcl_row = Row(job.name, "amcl", None, None, group=group, duration=duration)
        try:
            skip = estimate.stamps[0] + job.skip - amcl.stamps[0]  # so that both cover the same interval
            rows.append(amcl_row._replace(scores=compute_scores(amcl, truth, skip, job.align)))
        except InputError as error:
            rows.append(amcl_row._replace(error=str(error), notes=(f"AMCL has no score: {error}",)))
    return rows


def _read_truth(job: Job, bag: Bag | None, scan_topic: str) -> Trajectory | None:
    if isinstance(job.truth, Path):
        return read_tum(job.truth)
    topics = bag.find_topics(*POSE_TYPES) if bag else []
    candidates = [topic for topic in topics if any(name in topic.lower() for name in _TRUTH_NAMES)]
    if not (job.truth or candidates or job.requires_truth):
        return None
    if bag is None:
        raise InputError("the bag that these poses came from was not found. Give the truth as a file: --truth FILE.")
    if job.truth is None:
        if not candidates:
            others = f", or one of {', '.join(topics)}" if topics else ""
            raise InputError(f"{bag.path}: no topic is named as the truth. Give --truth a TUM file{others}.")
        topics = filter_by_namespace(candidates, scan_topic)
    return read_poses(bag, select_topic(bag, topics, "pose", "--truth", job.truth))
