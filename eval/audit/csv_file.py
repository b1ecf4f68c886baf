"""An audit as a CSV file in long form: one row per figure."""

import csv
import io
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from liftrl.eval.audit.result import AuditResult
from liftrl.eval.display.labels import is_corrected
from liftrl.rewards.base.atomic import atomic_open
from liftrl.rewards.base.printable import printable
from liftrl.rewards.records import FORMAT_VERSION

COLUMNS = ("group", "label", "metric", "value", "ci_low", "ci_high", "too_few", "labeller", "format_version")
_NOT_FIGURES = ("labeller", "corrected_by", "scorer", "format_version")


def write_csv(path: str | Path, result: AuditResult) -> None:
    """`group` is empty for the whole sample, and `label` for a figure that is of no one label or scorer."""
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(COLUMNS)
    for group, summary in (("", result.summary), *((group.name, group.summary) for group in result.groups)):
        found = summary.to_json()
        scorers = [(f"scorer/{name}", record) for name, record in found.get("scorers", {}).items()]
        scorers += [(f"{label}/steps", record["steps"]) for label, record in scorers if "steps" in record]
        for label, record in (("", found), *found["behaviors"].items(), *found["failures"].items(), *scorers):
            for figure in _figures(record):
                corrected = is_corrected(record, figure[0])
                labeller = summary.labeller + f", corrected by {summary.corrected_by}" * corrected
                writer.writerow([_text(group), _text(label), *figure, _text(labeller), FORMAT_VERSION])
    with atomic_open(path) as file:
        file.write(text.getvalue().encode())


def _figures(record: Mapping[str, Any]) -> Iterator[tuple[Any, ...]]:
    for name, value in {**record, **record.get("counts", {})}.items():
        if isinstance(value, dict | list) or name.endswith("_ci") or name in _NOT_FIGURES:
            continue
        low, high = record.get(f"{name}_ci") or (None, None)
        value = int(value) if isinstance(value, bool) else value
        yield name, value, low, high, str(name in record.get("too_few", ())).lower()


def _text(cell: str) -> str:
    """A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first."""
    cell = printable(cell)
    return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) else cell
