"""Plans a job for each run and seed, and runs them in parallel, locally or on a Dask cluster."""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import BrokenExecutor
from dataclasses import replace
from pathlib import Path

import joblib

from probloc_ros.errors import InputError
from probloc_ros.evaluation.job import Job, build_failure_rows, find_saved_poses, run_job
from probloc_ros.evaluation.rows import Row
from probloc_ros.localizer.warm_up import warm_up
from probloc_ros.settings import Settings

_CONNECTION_TIMEOUT = 10  # s to wait for a scheduler, and for its first worker


def plan_jobs(
    runs: Sequence[Path], template: Job, map: str | None, truth: str | None, seeds: int, group_by: str | None = None
) -> list[Job]:
    """Return a job for each run and seed.

    In `map` and `truth`, {bag}, {folder} and {name} stand for parts of the run's path. `group_by` is a regular
    expression whose match in that path names the run's group.
    """
    jobs = []
    for run in runs:
        path = run.expanduser().absolute()
        request = replace(template.request, bag=path, map=_expand_placeholders(map, path) if map else None)
        # A topic name has no dot or brace, so a name with either is a file, even if that file is missing.
        is_file = truth and (Path(truth).is_file() or not {".", "{"}.isdisjoint(truth))
        run_truth = _expand_placeholders(truth, path) if truth and is_file else truth
        job = replace(template, name=str(run), truth=run_truth, group=_match_group(group_by, run) if group_by else None)
        for seed in range(1 if find_saved_poses(path) else seeds):
            jobs.append(replace(job, request=replace(request, seed=seed), with_amcl=seed == 0))
    return jobs


def plan_baseline_jobs(jobs: Sequence[Job], settings: Settings, explicit_settings: Collection[str]) -> list[Job]:
    """Return the same replays with the baseline's `settings`. `explicit_settings` is as in ReplayRequest."""
    for job in jobs:
        if job.seed is None:
            raise InputError(f"{job.name}: saved results cannot be replayed with other settings. Give its bag.")
    return [
        replace(
            job,
            request=replace(job.request, settings=settings, explicit_settings=explicit_settings),
            with_amcl=False,
            with_trouble=False,
        )
        for job in jobs
    ]


def run_jobs(
    jobs: Sequence[Job],
    workers: int | None = None,
    scheduler: str | None = None,
    progress: Callable[[int], None] = lambda job_count: None,
) -> list[Row]:
    """Return the rows of all `jobs` in order. `workers` defaults to the number of cores."""
    rows = []
    for finished in (
        _run_on_cluster(jobs, scheduler) if scheduler else _run_locally(jobs, workers or joblib.cpu_count())
    ):
        rows += finished
        progress(1)
    return rows


def _run_locally(jobs: Sequence[Job], workers: int) -> Iterator[list[Row]]:
    workers = min(workers, len(jobs))
    finished_count = 0
    if workers > 1 and not all(find_saved_poses(job.request.bag) for job in jobs):
        warm_up()  # Compile once, and not in every worker at the same time.
    while finished_count < len(jobs):
        try:
            for rows in joblib.Parallel(workers, return_as="generator")(
                map(joblib.delayed(run_job), jobs[finished_count:])
            ):
                finished_count += 1
                yield rows
        except BrokenExecutor:  # A worker died and broke the pool. Run the next job alone to see if it was the cause.
            try:
                yield from joblib.Parallel(workers)([joblib.delayed(run_job)(jobs[finished_count])])
            except BrokenExecutor:
                yield build_failure_rows(jobs[finished_count], "its process was killed. It may have run out of memory.")
            finished_count += 1


def _run_on_cluster(jobs: Sequence[Job], address: str) -> Iterator[list[Row]]:
    """Use Dask directly, because joblib would run the jobs locally on a cluster with a single thread."""
    try:
        from distributed import Client
    except ImportError:
        raise InputError('--scheduler needs Dask. Install it with: pip install "dask[distributed]"') from None
    try:
        client = Client(address, timeout=_CONNECTION_TIMEOUT)
    except (OSError, ValueError) as error:
        raise InputError(f"--scheduler {address}: {error}. Check that `dask scheduler` runs there.") from None
    with client:
        try:
            client.wait_for_workers(1, _CONNECTION_TIMEOUT)
        except TimeoutError:
            raise InputError(f"--scheduler {address}: it has no workers. Start one with `dask worker`.") from None
        for job, future in zip(jobs, client.map(run_job, list(jobs), pure=False), strict=True):
            exception = future.exception()
            yield build_failure_rows(job, f"on the cluster: {exception}") if exception else future.result()


def _match_group(pattern: str, run: Path) -> str:
    """Return the first capture group of `pattern` in `run`, or the whole match if it has none."""
    try:
        match = re.search(pattern, str(run))
    except re.error as error:
        raise InputError(f'--group-by "{pattern}" is not a regular expression: {error}.') from None
    if not match or not (group := match[1 if match.re.groups else 0]):
        raise InputError(f'--group-by "{pattern}" matches nothing in {run}. Give a pattern such as "robot[0-9]+".')
    return group


def _expand_placeholders(pattern: str, run: Path) -> Path:
    for name, value in (("{bag}", run), ("{folder}", run.parent), ("{name}", run.stem)):
        pattern = pattern.replace(name, str(value))
    return Path(pattern).expanduser().absolute()
