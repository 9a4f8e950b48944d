"""Calibration of the best hypothesis's stated probability, against the fraction of poses that are correct.

`python -m benchmarks.probabilities SITE START SEED` repeats one run, and prints its wrong `tracking` intervals.
"""

import sys
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from benchmarks.runs import FIRST_SEED, Run, map_over_seeds, simulate_run
from benchmarks.tables import IMAGES, Row, Table
from probloc_ros import Pose
from probloc_ros.arrays import Bools, Floats
from probloc_ros.experiments.trials import Trial
from probloc_ros.geometry.pose import wrap
from probloc_ros.report.metrics import MAX_HEADING_ERROR, MAX_POSITION_ERROR, is_inside_ellipse

SEEDS = 10
STARTS = "given", "cold"
EDGES = np.array([0.0, 0.01, 0.1, 0.3, 0.5, 0.7, 0.9, 0.99, 0.999, 1.0])
_CONFIRMED_PROBABILITY = 0.99  # Above this, the covariance is that of one hypothesis.
_POOR_MAPS = "stale_map", "gaps", "plan", "changed", "wrong_map", "off_map", "restocked", "moved_racks", "see_through"
_HARD_SITES = "trailer", "hall", "twin_rooms", "crowd", "kidnap"


def simulate_wrong_building(seed: int) -> Run:
    """Return a run with another building's map, on which no pose is correct."""
    run = simulate_run("low_noise", seed)
    other = simulate_run("low_noise", seed + 1, duration=0.1)
    steps = [(observation, Pose(np.inf, np.inf)) for observation, _ in run.steps]
    return run._replace(map=other.map, start=other.start, steps=steps)


SITES = {
    **{name: partial(simulate_run, name, start_known=True) for name in _POOR_MAPS + _HARD_SITES},
    "kidnap, stale map": partial(simulate_run, "stale_map", kidnap_period=20.0),
    "another building": simulate_wrong_building,
}


class Outcomes(NamedTuple):
    """One entry for each scan that has a pose."""

    stamps: Floats
    probability: Floats
    is_tracking: Bools
    is_near: Bools  # within 0.5 m and 0.35 rad
    is_correct: Bools  # near, or inside the 95 % ellipse of a confirmed hypothesis

    @property
    def is_wrong(self) -> Bools:
        """Which poses are incorrect and reported as `tracking`."""
        return self.is_tracking & ~self.is_correct


def evaluate_trial(trial: Trial) -> Outcomes:
    """Return the stated probabilities of `trial`, and which of its poses are correct."""
    trajectory = trial.trajectory
    probability = np.array([estimate.probability for estimate in trial.estimates])
    has_heading = np.abs(wrap(trajectory.poses[2] - trial.truth.poses[2])) < MAX_HEADING_ERROR
    is_near = has_heading & (trial.errors < MAX_POSITION_ERROR)
    with np.errstate(invalid="ignore"):
        is_covered = is_inside_ellipse(trajectory.poses[:2] - trial.truth.poses[:2], trajectory.covariances) & (
            probability > _CONFIRMED_PROBABILITY
        )
    columns = trajectory.stamps, probability, trajectory.tracking, is_near, is_near | (has_heading & is_covered)
    return Outcomes(*(column[np.isfinite(trajectory.poses[0])] for column in columns))


def localize_run(run: Run, start: str) -> Trial:
    """Localize `run` from its initial pose if `start` is "given", and otherwise from none."""
    return (run if start == "given" else run._replace(start=None)).localize()


def run_seed(seed: int) -> dict[tuple[str, str], Outcomes]:
    """Return the outcomes of every site with each start."""
    runs = ((site, simulate(seed)) for site, simulate in SITES.items())
    return {(site, start): evaluate_trial(localize_run(run, start)) for site, run in runs for start in STARTS}


def concatenate_outcomes(runs: list[Outcomes]) -> Outcomes:
    """Return the outcomes of `runs` as one run."""
    return Outcomes(*map(np.concatenate, zip(*runs, strict=True)))


def format_wrong_intervals(outcomes: Outcomes) -> str:
    """Return the intervals in which a wrong pose was `tracking`, in seconds from the first pose."""
    edges = np.flatnonzero(np.diff(np.r_[False, outcomes.is_wrong, False])).reshape(-1, 2)
    intervals = outcomes.stamps[edges - [0, 1]] - outcomes.stamps[:1]
    return ", ".join(f"{first:.1f} to {last:.1f} s" for first, last in intervals)


def build_reliability_table(runs: list[Outcomes]) -> Table:
    """Return a row for each non-empty bin of stated probability."""
    combined = concatenate_outcomes(runs)
    bins = np.digitize(combined.probability, EDGES[1:-1])
    run_indices = np.repeat(np.arange(len(runs)), [len(run.stamps) for run in runs])
    return [
        {
            "Stated probability": f"{low:g} to {high:g}",
            "Poses": int(in_bin.sum()),
            "Runs": len(set(run_indices[in_bin])),
            "Mean stated, %": f"{100 * combined.probability[in_bin].mean():.2f}",
            "Right, %": f"{100 * combined.is_correct[in_bin].mean():.2f}",
        }
        for index, (low, high) in enumerate(pairwise(EDGES))
        if (in_bin := bins == index).any()
    ]


def count_wrong_poses(name: str, runs: list[Outcomes]) -> Row:
    """Return a row that counts the wrong `tracking` poses of all `runs`."""
    combined = concatenate_outcomes(runs)
    tracking = int(combined.is_tracking.sum())
    return {
        "Site": name,
        "Runs": len(runs),
        "`tracking` poses": tracking,
        "Wrong": int(combined.is_wrong.sum()),
        "Wrong, %": f"{100 * combined.is_wrong.sum() / max(tracking, 1):.2f}",
        "Runs with any": sum(run.is_wrong.any().item() for run in runs),
        "Far, but inside the ellipse": int((combined.is_tracking & combined.is_correct & ~combined.is_near).sum()),
    }


def draw_reliability_diagram(measured: tuple[Table, Table]) -> None:
    """Save the reliability diagram."""
    from matplotlib.figure import Figure

    stated, correct = (np.array([float(row[name]) for row in measured[0]]) for name in ("Mean stated, %", "Right, %"))
    figure = Figure((5.6, 4.6), layout="constrained")
    axes = figure.subplots()
    axes.plot([0, 100], [0, 100], color="0.6", linestyle="--", label="stated = right")
    axes.plot(stated, correct, "o-", color="#d55e00", label="probloc", clip_on=False)
    axes.text(96, 4, "overconfident", color="0.4", horizontalalignment="right")
    axes.text(4, 93, "underconfident", color="0.4")
    axes.set(xlabel="Stated probability of the best hypothesis, %", ylabel="Fraction of correct poses, %")
    axes.set(xlim=(-2, 102), ylim=(-2, 102))
    axes.grid(color="0.9")
    axes.legend(loc="lower center", frameon=False)
    figure.savefig(IMAGES / "probabilities.png", dpi=110)


def build_tables(seeds: int = SEEDS) -> tuple[Table, Table]:
    """Return the reliability table and the wrong poses by site. Each run that has any is named on stderr."""
    by_site: dict[str, list[Outcomes]] = {site: [] for site in SITES}
    for seed, runs in enumerate(map_over_seeds(run_seed, seeds), FIRST_SEED):
        for (site, start), outcomes in runs.items():
            by_site[site].append(outcomes)
            if intervals := format_wrong_intervals(outcomes):
                print(f'"{site}" {start} {seed}: {intervals}', file=sys.stderr)
    combined = [run for runs in by_site.values() for run in runs]
    return build_reliability_table(combined), [
        count_wrong_poses(*item) for item in (by_site | {"All": combined}).items()
    ]


if __name__ == "__main__":
    site, start, seed = sys.argv[1:]
    print(
        format_wrong_intervals(evaluate_trial(localize_run(SITES[site](int(seed)), start)))
        or "No tracking pose is wrong."
    )
