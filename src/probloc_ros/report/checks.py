"""Consistency metrics of a run that need no ground truth."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np

from probloc_ros.arrays import Bools, Ints
from probloc_ros.errors import InputError
from probloc_ros.io.trajectories import Trajectory
from probloc_ros.report.metrics import compute_scores


class Checks(NamedTuple):
    """A metric is None if the run lacks the data that it is computed from."""

    tracked: float | None = None  # % of the scans in the state `tracking`
    relocations: int | None = None
    fitness: float | None = None  # mean over the scans; a scan without a pose counts as 0
    disagreement: float | None = None  # m, RMS distance from the recorded AMCL poses


def compute_checks(run: Trajectory, amcl: Trajectory | None = None, skip: float = 0.0) -> Checks:
    """Compute the metrics over `run`, excluding its first `skip` seconds."""
    included = select_rows_after(run, skip)
    checks = Checks()
    if run.tracking is not None:
        checks = checks._replace(tracked=100 * float(run.tracking[included].mean()))
    if run.tracking is not None and run.relocated is not None:
        checks = checks._replace(relocations=int(included[find_relocation_rows(run.tracking, run.relocated)].sum()))
    if run.fitness is not None:
        checks = checks._replace(fitness=float(np.nan_to_num(run.fitness[included]).mean()))
    if amcl is not None:
        with suppress(InputError):  # The two time spans may not overlap.
            checks = checks._replace(disagreement=compute_scores(run, amcl, skip).rmse)
    return checks


def select_rows_after(run: Trajectory, skip: float) -> Bools:
    """Return a mask of the rows from `skip` seconds after the first stamp. Raise InputError if there are none."""
    included: Bools = np.logical_or.accumulate(run.stamps >= run.stamps[0] + skip)
    if not included.any():
        raise InputError(f"--skip {skip:g} excludes the whole run, which lasts {np.ptp(run.stamps):.1f} s.")
    return included


def find_relocation_rows(tracking: Bools, relocated: Bools) -> Ints:
    """Return the rows that confirm a different hypothesis than the last confirmed one.

    Any number of switches between unconfirmed hypotheses counts as one relocation.
    """
    rows = np.flatnonzero(tracking)
    return rows[1:][np.diff(np.cumsum(relocated)[rows]) > 0]
