"""What `generate` returns, and the summary that the command prints."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from liftrl.eval.display.numbers import PERCENT, show, show_interval
from liftrl.eval.display.terminal import paragraphs, table, wrap
from liftrl.eval.generate.rows import has_answer, outcomes_of
from liftrl.eval.generate.threshold import Threshold
from liftrl.eval.stats.intervals import Estimate, rate
from liftrl.rewards.files.formats.table import Row


@dataclass(frozen=True, slots=True)
class Generated:
    rows: list[Row]  # One a problem, as in the output file.
    threshold: Threshold | None  # The one that `target_error` gave.

    @property
    def coverage(self) -> float:
        """The share of the problems that got an answer: the model gave one, and it was not withheld."""
        return sum(row["prediction"] is not None for row in self.rows) / len(self.rows)

    @property
    def error(self) -> Estimate:
        """The share of wrong answers among those given, where there is a gold answer."""
        return _error([row for row in self.rows if not row["abstained"]])

    def __str__(self) -> str:
        rows, attempts = self.rows, [attempt for row in self.rows for attempt in row["attempts"]]
        lines = [["problems", f"{len(rows):,}", ""], ["answered", show(self.coverage, PERCENT), ""]]
        errors = {"wrong, of those": self.error}
        if any(row["abstained"] for row in rows):
            errors["wrong, with those withheld"] = _error(rows)
        for label, error in errors.items():
            if error.value is not None:
                lines.append([label, show(error.value, PERCENT), _interval(error)])
        if looked := sum(attempt["second_pass"] is not None for attempt in attempts):
            lines.append(["samples with a second pass", show(looked / len(attempts), PERCENT), ""])
        lines.append(["tokens per problem", f"{sum(attempt['tokens'] for attempt in attempts) / len(rows):,.1f}", ""])
        return paragraphs(table(lines, "<><"), *map(wrap, self.notes))

    @property
    def notes(self) -> list[str]:
        """What a reader of the rows should know."""
        rows, attempts = self.rows, [attempt for row in self.rows for attempt in row["attempts"]]
        notes = []
        if fitted := self.threshold:
            notes.append(
                f"The threshold is {fitted.value}. On the {fitted.problems:,} problems that it was fitted on, it "
                f"answers {show(fitted.coverage, PERCENT)}, of which {show(fitted.error.value, PERCENT)} are wrong "
                f"{_interval(fitted.error)}. That holds only for problems like those."
            )
        if unstated := [row for row in rows if row["confidence"] is None]:
            effect = ", and were abstained on for that reason" if unstated[0]["abstained"] else ""
            notes.append(f"{len(unstated):,} of {len(rows):,} rows have no confidence{effect}.")
        if silent := sum(not has_answer(row) for row in rows):
            notes.append(f"{silent:,} of {len(rows):,} rows have no answer that can be read, and count as unanswered.")
        if cut_off := sum(attempt["cut_off"] for attempt in attempts):
            notes.append(f"{cut_off:,} of {len(attempts):,} samples ran into --max_tokens.")
        if no_room := sum(attempt["cue"] is not None and attempt["second_pass"] is None for attempt in attempts):
            notes.append(f"{no_room:,} of {len(attempts):,} samples had no room in the context for their second pass.")
        if ungraded := sum(row["answer"] is not None and row["correct"] is None for row in rows):
            notes.append(f"{ungraded:,} of {len(rows):,} rows have a gold answer that cannot be read, and no verdict.")
        return notes


def _error(rows: Sequence[Row]) -> Estimate:
    outcomes = [each for each in outcomes_of(rows) if each.has_answer]
    problem_N = np.unique([each.problem for each in outcomes], return_inverse=True)[1]
    return rate(np.array([not each.correct for each in outcomes], dtype=float), problem_N).estimate


def _interval(estimate: Estimate) -> str:
    return f"(95% interval {show_interval(estimate.ci, PERCENT)})" if estimate.ci else ""
