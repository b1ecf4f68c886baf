"""What an audit found."""

from dataclasses import dataclass
from typing import Any

from liftrl.eval.display.gap import gap_text
from liftrl.eval.summary import Summary
from liftrl.rewards.files.counts import Counts


@dataclass(frozen=True, slots=True)
class Group:
    """The traces with one value of the `by` column."""

    name: str
    summary: Summary


@dataclass(frozen=True, slots=True)
class AuditResult:
    """`summary` is of the whole sample, and `baseline` the baseline's own figures."""

    summary: Summary
    counts: Counts
    baseline: Summary | None
    by: str | None
    groups: tuple[Group, ...]
    notes: tuple[str, ...]  # What a reader of the figures should know.
    examples: tuple[dict[str, Any], ...]  # A few annotated rows, for a report.

    def to_json(self) -> dict[str, Any]:
        """What `liftrl audit --json` prints."""
        figures = self.summary.to_json()
        return {
            **figures,
            "gap_text": gap_text(figures),
            "counts": {**self.counts.to_json(), **self.summary.counts},
            "baseline": self.baseline.to_json() if self.baseline else None,
            "by": self.by,
            "groups": {group.name: group.summary.to_json() for group in self.groups},
            "notes": list(self.notes),
        }
