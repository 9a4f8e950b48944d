"""Compares an evaluation with a baseline."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from probloc_ros.evaluation.rows import METRICS, Row
from probloc_ros.evaluation.totals import compute_totals

_MIN_RELATIVE_CHANGE = 0.1  # of an error, in addition to Metric.min_change


class Difference(NamedTuple):
    """One metric of a run or a total, in its stored unit. The fields are keys of the JSON file."""

    subject: str
    is_total: bool
    metric: str  # one of the METRICS, or "failed": the number of failed replays
    baseline: float | None
    current: float | None
    change: str  # "better", "worse", or empty if it is too small to count


class Comparison(NamedTuple):
    """`differences` has every metric of each total, and the metrics of single runs that changed."""

    scope: str  # a sentence on which runs were compared
    differences: list[Difference]


def compare_rows(rows: Sequence[Row], baseline_rows: Sequence[Row]) -> Comparison:
    """Compare probloc's rows with the baseline's rows of the same run and seed, or only the totals if none match."""
    current = {(row.run, row.seed): row for row in rows if row.localizer == "probloc"}
    baseline = {(row.run, row.seed): row for row in baseline_rows if row.localizer == "probloc"}
    # A baseline from an earlier release has no groups or durations.
    pairs = [
        (baseline[key]._replace(group=row.group, duration=baseline[key].duration or row.duration), row)
        for key, row in current.items()
        if key in baseline
    ]
    if pairs:
        scope = f"Compared with the baseline on the {len(pairs)} of {len(current)} replays that it has too."
        before, after = [pair[0] for pair in pairs], [pair[1] for pair in pairs]
    else:
        scope = "The baseline has other runs, so only the totals are compared."
        before, after = list(baseline.values()), list(current.values())
    differences = [difference for pair in pairs for difference in _compare_run(*pair) if difference.change]
    baseline_totals = {total.group: total for total in compute_totals(before)}
    for total in compute_totals(after):
        if reference := baseline_totals.get(total.group):
            metrics = _compare_metrics(total.get_label(), True, reference.metrics.get, total.metrics.get)
            # Counts over different runs are not comparable.
            differences += [difference for difference in metrics if pairs or difference.metric != "relocations"]
    return Comparison(scope, differences)


def list_regressions(comparison: Comparison) -> Iterator[str]:
    """Yield a sentence for each metric that is worse than in the baseline. A failed run is reported elsewhere."""
    for subject, _, name, baseline, current, change in comparison.differences:
        if change == "worse" and name in METRICS:
            before, after = map(METRICS[name].format_value, (baseline, current))
            yield f"{subject}: {METRICS[name].heading} is {after}, and was {before} in the baseline."


def _compare_run(baseline: Row, current: Row) -> Iterator[Difference]:
    if bool(baseline.error) != bool(current.error):
        failures = int(bool(baseline.error)), int(bool(current.error))
        yield Difference(current.get_label(), False, "failed", *failures, "worse" if current.error else "better")
    yield from _compare_metrics(current.get_label(), False, baseline.get_metric, current.get_metric)


def _compare_metrics(
    subject: str,
    is_total: bool,
    get_baseline: Callable[[str], float | None],
    get_current: Callable[[str], float | None],
) -> Iterator[Difference]:
    for name, metric in METRICS.items():
        baseline, current = get_baseline(name), get_current(name)
        if metric.min_change is None or baseline is None or current is None:
            continue
        margin = max(metric.min_change, _MIN_RELATIVE_CHANGE * baseline if name in ("rmse", "heading") else 0.0)
        change = "better" if (current > baseline) == metric.is_higher_better else "worse"
        yield Difference(subject, is_total, name, baseline, current, change * (abs(current - baseline) > margin))
