"""The limits that make an evaluation fail."""

from collections.abc import Iterator, Sequence
from math import inf
from typing import NamedTuple

from probloc_ros.evaluation.rows import METRICS, Row
from probloc_ros.report.metrics import Scores


class Thresholds(NamedTuple):
    """Limits on the metrics of the same name: a minimum where higher is better, and otherwise a maximum."""

    rmse: float | None = None
    heading: float | None = None
    lost: float | None = None
    misled: float | None = None
    recovery: float | None = None
    coverage: float | None = None
    false_alarm: float | None = None
    tracked: float | None = None
    relocations: int | None = None
    fitness: float | None = None
    disagreement: float | None = None

    def requires_truth(self) -> bool:
        """Return whether a limit is set on a metric that needs a ground truth."""
        return any(limit is not None and name in Scores._fields for name, limit in self._asdict().items())


def list_failures(rows: Sequence[Row], thresholds: Thresholds) -> Iterator[str]:
    """Yield a sentence for each failed run and each missed threshold. An unavailable metric misses its threshold."""
    for row in rows:
        if row.localizer != "probloc":
            continue
        if row.error:
            yield f"{row.get_label()}: {row.error}"
            continue
        for name, limit in thresholds._asdict().items():
            value = row.get_metric(name)
            bound, sign = ("min", -1) if METRICS[name].is_higher_better else ("max", 1)
            if limit is not None and not (inf if value is None else sign * value) <= sign * limit:
                actual = "unavailable" if value is None else f"{value:.4g}"
                option = f"--{bound}-{name}".replace("_", "-")
                yield f"{row.get_label()}: {name.replace('_', ' ')} is {actual}, which misses {option} {limit:g}."
