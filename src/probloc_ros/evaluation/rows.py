"""The result of one run, and the metrics that it can have."""

from typing import Any, NamedTuple

from probloc_ros.evaluation.trouble import TroubleRecord
from probloc_ros.report.checks import Checks
from probloc_ros.report.metrics import Scores


class Metric(NamedTuple):
    """How a field of Scores or Checks is printed and compared."""

    heading: str
    factor: int  # from the stored unit to the printed one
    decimals: int
    # A change counts if it exceeds this, in the stored unit. None for a metric that is not compared.
    min_change: float | None = None
    is_higher_better: bool = False

    def format_value(self, value: float | None) -> str:
        """Return `value` in the printed unit."""
        return "-" if value is None else f"{self.factor * value:.{self.decimals}f}"


METRICS = {
    "compared": Metric("poses", 1, 0),
    "rmse": Metric("rmse cm", 100, 1, 0.01),
    "median": Metric("median cm", 100, 1),
    "worst": Metric("worst cm", 100, 1),
    "heading": Metric("heading deg", 1, 2, 0.2),
    "lost": Metric("lost %", 1, 1, 1.0),
    "misled": Metric("misled %", 1, 1, 0.1),
    "false_alarm": Metric("false alarm %", 1, 1, 1.0),
    "recovery": Metric("recovery s", 1, 1),
    "coverage": Metric("coverage %", 1, 1, is_higher_better=True),
    "tracked": Metric("tracked %", 1, 1, 1.0, is_higher_better=True),
    "relocations": Metric("relocations", 1, 0, 0.0),
    "fitness": Metric("fitness", 1, 2, 0.02, is_higher_better=True),
    "disagreement": Metric("from amcl cm", 100, 1),
    "wheel_error": Metric("wheel error %", 1, 1),
}


class Row(NamedTuple):
    """One localizer's result on one run with one seed. The fields but `trouble` are keys of the JSON file."""

    run: str
    localizer: str  # "probloc", or "amcl" for the poses recorded in the bag
    seed: int | None
    scores: Scores | None  # None without a truth
    error: str = ""  # why the run failed
    notes: tuple[str, ...] = ()
    checks: Checks | None = None
    group: str = ""
    duration: float | None = None  # s that were evaluated
    odometry_errors: dict[str, float] | None = None  # as in replay's summary.json
    lidars: dict[str, Any] | None = None  # likewise
    trouble: TroubleRecord | None = None

    def get_metric(self, name: str) -> float | None:
        """Return the value of one of the METRICS, or None if this row lacks it."""
        if name == "wheel_error":
            return 100 * (self.odometry_errors["distance_scale"] - 1) if self.odometry_errors else None
        return getattr(self.scores if name in Scores._fields else self.checks, name, None)

    def get_label(self) -> str:
        """Return the run's name, with the seed if it has one."""
        return self.run if self.seed is None else f"{self.run}, seed {self.seed}"
