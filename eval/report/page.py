"""What a report holds, apart from how it is shown."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from liftrl.eval.display.labels import CORRECTED, is_corrected
from liftrl.eval.display.numbers import SCORE, Row, show, show_interval
from liftrl.eval.report.charts.drawing import Chart
from liftrl.eval.report.credit import CreditedGroup
from liftrl.eval.report.examples import Example
from liftrl.rewards.base.stored_files import STUDY_FOLDER, TRACK_FOLDER


@dataclass(frozen=True)
class Cell:
    text: str
    detail: str = ""  # Smaller, below: mostly an interval.
    link: str = ""


@dataclass(frozen=True)
class Table:
    """The first column names the rows."""

    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[Cell | str]]
    note: str = ""
    folded: bool = False
    wandb_key: str = ""  # Logged to W&B if set.


@dataclass(frozen=True)
class Finding:
    """A verdict in one sentence, and what it rests on."""

    headline: str
    reasons: Sequence[str] = ()
    tone: str = "neutral"  # Or good, bad or mixed.


@dataclass(frozen=True)
class Section:
    title: str
    intro: str
    charts: Sequence[Chart] = ()
    tables: Sequence[Table] = ()
    examples: Sequence[Example] = ()
    groups: Sequence[CreditedGroup] = ()


@dataclass
class Page:
    kind: str
    title: str
    facts: list[str] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    sections: list[Section] = field(default_factory=list)

    @property
    def charts(self) -> list[Chart]:
        return [chart for section in self.sections for chart in section.charts]


def on_set(name: str | None, finding: Finding) -> Finding:
    """A finding that says which evaluation set it is of, if that has a name."""
    return finding if name is None else replace(finding, headline=f"On the set {name}: {finding.headline}")


def estimate(record: Row, key: str, style: str = SCORE) -> Cell:
    """`record[key]` over `record[key + "_ci"]`, marked if the record lists it under `too_few` or `corrected`."""
    star = "*" * (key in record.get("too_few", ())) + CORRECTED * is_corrected(record, key)
    interval = record.get(f"{key}_ci") or ()
    # A change from the baseline is 0 by definition at the baseline itself.
    return Cell(show(record.get(key), style) + star, show_interval(interval, style) if any(interval) else "")


def figures_table(
    title: str,
    first_column: str,
    rows: Iterable[tuple[str, Row]],
    columns: Mapping[str, tuple[str, str]],
    **options: Any,
) -> Table:
    """A line for each named record. `columns` has each key's heading and style; a key with no value is left out."""
    rows = list(rows)
    shown = {key: how for key, how in columns.items() if any(row.get(key) is not None for _, row in rows)}
    cells: list[list[Cell | str]] = [
        [name, *(estimate(row, key, style) for key, (_, style) in shown.items())] for name, row in rows
    ]
    return Table(title, [first_column, *(heading for heading, _ in shown.values())], cells, **options)


def title_of(directory: Path) -> str:
    """The folder's name, after its parent's where liftrl chose the name."""
    path = directory.resolve()
    return (
        f"{path.parent.name}/{path.name}"
        if re.fullmatch(rf"{TRACK_FOLDER}|{STUDY_FOLDER}|audit|seed-\d+", path.name)
        else path.name
    )
