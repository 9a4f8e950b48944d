"""Formats an evaluation as aligned text."""

from collections.abc import Callable, Sequence

from probloc_ros.evaluation.comparison import Comparison
from probloc_ros.evaluation.rows import METRICS, Metric, Row
from probloc_ros.evaluation.totals import Total
from probloc_ros.report.metrics import Scores

_FAILED = Metric("failed", 1, 0)


def format_runs(rows: Sequence[Row]) -> list[str]:
    """Return a line for each row, without the columns that no row has."""
    names = _select_metrics([row.get_metric for row in rows])
    lines = [["run", "localizer", "seed", *([METRICS[name].heading for name in names] or ["result"])]]
    for row in rows:
        cells = ["failed"] if row.error else [_format_cell(name, row.get_metric) for name in names]
        lines.append([row.run, row.localizer, "-" if row.seed is None else str(row.seed), *cells])
    return _align_columns(lines)


def format_totals(totals: Sequence[Total]) -> list[str]:
    """Return a line for each total. Medians cannot be pooled, so they are omitted."""
    names = [name for name in _select_metrics([total.metrics.get for total in totals]) if name != "median"]
    lines = [["total", "localizer", "replays", "failed", "minutes", *(METRICS[name].heading for name in names)]]
    for total in totals:
        counts = str(total.replays), str(total.failed), f"{total.duration / 60:.1f}"
        cells = [_format_cell(name, total.metrics.get) for name in names]
        lines.append([total.get_label(), total.localizer, *counts, *cells])
    return _align_columns(lines)


def format_comparison(comparison: Comparison) -> list[str]:
    """Return the scope, the metrics that changed for a run or a group, and all metrics of the overall total."""
    lines = [["compared", "metric", "baseline", "current", "change"]]
    for subject, _, name, baseline, current, change in comparison.differences:
        if change or subject == comparison.differences[-1].subject:
            metric = METRICS.get(name, _FAILED)
            lines.append([subject, metric.heading, *map(metric.format_value, (baseline, current)), change or "-"])
    return [comparison.scope, *_align_columns(lines)]


def format_notes(rows: Sequence[Row]) -> list[str]:
    """Return a line for each distinct note, with the runs that it applies to."""
    runs_by_note: dict[str, dict[str, None]] = {}
    for row in rows:
        for note in row.notes:
            runs_by_note.setdefault(note, {})[row.run] = None
    return [
        f"! {next(iter(runs))}{f' and {len(runs) - 1} more' * (len(runs) > 1)}: {note}"
        for note, runs in runs_by_note.items()
    ]


def _select_metrics(getters: Sequence[Callable[[str], float | None]]) -> list[str]:
    """Return all the scores if any run has a truth, and the other metrics that any run has."""
    present = {name for name in METRICS if any(get_metric(name) is not None for get_metric in getters)}
    return [name for name in METRICS if ("compared" if name in Scores._fields else name) in present]


def _format_cell(name: str, get_metric: Callable[[str], float | None]) -> str:
    ends_lost = name == "recovery" and get_metric(name) is None and get_metric("compared") is not None
    return "never" if ends_lost else METRICS[name].format_value(get_metric(name))


def _align_columns(lines: Sequence[Sequence[str]]) -> list[str]:
    """Align the first two columns to the left and the others to the right. A line may have fewer cells."""
    widths = [max(len(line[column]) for line in lines if column < len(line)) for column in range(len(lines[0]))]
    return [
        "  ".join(cell.rjust(widths[i]) if i > 1 else cell.ljust(widths[i]) for i, cell in enumerate(line))
        for line in lines
    ]
