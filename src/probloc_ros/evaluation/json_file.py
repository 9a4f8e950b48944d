"""The file that `evaluate --json` writes and `--baseline` reads."""

import json
from collections.abc import Iterable, Sequence
from contextlib import suppress
from os.path import lexists
from pathlib import Path
from typing import Any

from pydantic import FiniteFloat

from probloc_ros.errors import InputError
from probloc_ros.evaluation.comparison import Comparison
from probloc_ros.evaluation.rows import Row
from probloc_ros.evaluation.totals import Total
from probloc_ros.io.documents import read_json
from probloc_ros.io.output_directory import check_not_input
from probloc_ros.io.staging import write_atomically
from probloc_ros.io.validation import Document, VersionedDocument, validate_document
from probloc_ros.report.checks import Checks
from probloc_ros.report.metrics import Scores

_VERSION = 1
_REQUIRED_KEYS = {"version", "runs", "failures"}
_OPTIONAL_KEYS = {"totals", "comparison"}


class _SavedRun(Document):
    run: str
    localizer: str
    seed: int | None = None
    scores: dict[str, FiniteFloat | None] | None = None
    checks: dict[str, FiniteFloat | None] | None = None
    error: str = ""
    group: str = ""
    duration: FiniteFloat | None = None


class _SavedEvaluation(VersionedDocument):
    runs: list[_SavedRun]


def check_json_path(path: Path, inputs: Iterable[Path]) -> None:
    """Raise InputError unless `path` is new, empty, or an earlier evaluation that is not among `inputs`."""
    check_not_input(path, inputs)
    if not lexists(path):
        return
    with suppress(InputError, TypeError):
        is_regular = path.is_file() and not path.is_symlink()
        if is_regular and (not path.stat().st_size or set(read_json(path)) - _OPTIONAL_KEYS == _REQUIRED_KEYS):
            return
    raise InputError(f"Refusing to overwrite {path}: `probloc evaluate` did not write it. Use another --json.")


def write_json(
    path: Path, rows: Sequence[Row], totals: Sequence[Total], comparison: Comparison | None, failures: Sequence[str]
) -> None:
    """Write an evaluation to `path` atomically."""
    document = {
        "version": _VERSION,
        "runs": list(map(_serialize_row, rows)),
        "totals": [total._asdict() for total in totals],
        "comparison": comparison and [difference._asdict() for difference in comparison.differences],
        "failures": failures,
    }
    with write_atomically(path.parent) as staging_directory:
        (staging_directory / path.name).write_text(json.dumps(document, indent=2))


def read_baseline(path: Path) -> list[Row]:
    """Return the rows of an earlier evaluation. A metric that its release lacked is None."""

    def build_record(record_type: Any, values: dict[str, float | None] | None) -> Any:
        return values and record_type._make(map(values.get, record_type._fields))

    runs = validate_document(_SavedEvaluation, read_json(path), path).runs
    if not any(run.localizer == "probloc" and not run.error for run in runs):
        raise InputError(f"{path}: the baseline has no completed run. Write one with `probloc evaluate --json`.")
    return [
        Row(
            run.run,
            run.localizer,
            run.seed,
            build_record(Scores, run.scores),
            run.error,
            checks=build_record(Checks, run.checks),
            group=run.group,
            duration=run.duration,
        )
        for run in runs
    ]


def _serialize_row(row: Row) -> dict[str, Any]:
    fields = {name: value for name, value in row._asdict().items() if name != "trouble"}
    return fields | {"scores": row.scores and row.scores._asdict(), "checks": row.checks and row.checks._asdict()}
