"""Choosing telling groups of training rollouts from a run's completions tables, with the credit of each step."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby, takewhile
from pathlib import Path
from typing import Any

import msgspec

from liftrl.eval.report.examples import MOST_ANSWER_CHARACTERS, MOST_PROMPT_CHARACTERS, shorten
from liftrl.rewards.base.errors import InputError
from liftrl.rewards.base.stored_files import read_run
from liftrl.rewards.files.formats.arrow_rows import parquet_rows
from liftrl.rewards.parsing.trace import parse_trace

MOST_TABLES = 10  # Searched from each end of a run.
MOST_ROLLOUTS = 16
MOST_STEPS = 40
MOST_STEP_CHARACTERS = 600
MOST_COMPLETION_CHARACTERS = 4_000
_ROUNDING = 1e-9  # Equal values differ from their mean by less than this.


@dataclass(frozen=True)
class CreditedStep:
    number: int  # From 1, within its pass.
    second_pass: bool
    text: str
    values: Mapping[str, float]
    credit: float


@dataclass(frozen=True)
class CreditedRollout:
    """The verdict, the confidence and the terms are the first pass's."""

    correct: bool | None
    confidence: float | None
    terms: Mapping[str, float]
    task_advantage: float | None
    second_pass_advantage: float | None
    mean_advantage: float | None
    steps: Sequence[CreditedStep]
    steps_left_out: int
    completion: str

    @property
    def verdict(self) -> str:
        return "no verdict" if self.correct is None else "right" if self.correct else "wrong"


@dataclass(frozen=True)
class CreditedGroup:
    step: int
    prompt: str
    gold: str | None
    size: int
    rollouts: Sequence[CreditedRollout]  # The highest task advantage first.

    @property
    def peak(self) -> float:
        """The size of the largest credit of a step."""
        return max((abs(step.credit) for one in self.rollouts for step in one.steps), default=0.0)


class _LoggedStep(msgspec.Struct):
    number: int = msgspec.field(name="pass")
    text: str
    values: dict[str, float]
    credit: float


_Group = list[dict[str, Any]]


def choose_groups(directory: Path) -> tuple[list[CreditedGroup], list[str]]:
    """A group from early in the run and one from late, where it logged its credit; and warnings of damaged tables."""
    names = ((re.fullmatch(r"completions_(\d+)", path.stem), path) for path in directory.glob("completions/*.parquet"))
    tables = sorted((int(match[1]), path) for match, path in names if match)
    size = (read_run(directory).get("config") or {}).get("num_generations") if tables else None
    chosen, warnings, middle = [], [], len(tables) // 2
    for half in (tables[:middle], tables[middle:][::-1]):
        best: tuple[tuple[float, ...], int, _Group] | None = None
        for step, path in half[:MOST_TABLES]:
            try:
                groups = list(_read_groups(path, size))
            except (InputError, msgspec.DecodeError):
                # TRL writes it in place, so a run that was killed, or is still going, can leave half of one.
                warnings.append(f"completions/{path.name} cannot be read, so no group is shown from it.")
                continue
            for group in groups:
                if (interest := _interest(group)) > (best[0] if best else ()):
                    best = interest, step, group
            if best and all(best[0]):
                break
        if best:
            chosen.append(_credited(*best[1:]))
    return chosen, warnings


def _read_groups(path: Path, size: int | None) -> Iterator[_Group]:
    rows = list(takewhile(lambda row: "credit/steps" in row, (row for _, row in parquet_rows(path))))
    for row in rows:
        row["credit/steps"] = msgspec.json.decode(row["credit/steps"] or "[]", type=list[_LoggedStep])
    # Neighbouring groups can have the same words: a small data set repeats, and pictures are left out of the table.
    for _, alike in groupby(rows, lambda row: (row["prompt"], row.get("answer"))):
        run = list(alike)
        length = size or len(run)
        yield from (run[start : start + length] for start in range(0, len(run), length))


def _interest(group: _Group) -> tuple[float, ...]:
    """Step credit that varies counts most, then mixed verdicts, then how many rollouts are told apart."""
    varies = any(abs(step.credit) > _ROUNDING for row in group for step in row["credit/steps"])
    mixed = {True, False} <= {row.get("correct") for row in group}
    return varies, mixed, len({round(row["credit/first_pass"] or 0.0, 3) for row in group})


def _credited(step: int, group: _Group) -> CreditedGroup:
    ranked = sorted(group, key=lambda row: (-(row["credit/first_pass"] or 0.0), -(row["advantage"] or 0.0)))
    if len(ranked) > MOST_ROLLOUTS:
        ranked = ranked[: MOST_ROLLOUTS // 2] + ranked[-MOST_ROLLOUTS // 2 :]
    prompt = shorten(parse_trace("", group[0]["prompt"]).prompt, MOST_PROMPT_CHARACTERS) or ""
    gold = shorten(group[0].get("answer"), MOST_ANSWER_CHARACTERS)
    paid = [key for key in group[0] if key.startswith("term/") and any(row[key] for row in group)]
    terms = list(dict.fromkeys(["term/outcome", *paid]))
    return CreditedGroup(step, prompt, gold, len(group), [_rollout(row, terms) for row in ranked])


def _rollout(row: Mapping[str, Any], terms: Sequence[str]) -> CreditedRollout:
    steps = [
        CreditedStep(
            number,
            which == 2,
            shorten(step.text, MOST_STEP_CHARACTERS) or "",
            step.values,
            step.credit if abs(step.credit) > _ROUNDING else 0.0,
        )
        for which, logged in groupby(row["credit/steps"], lambda step: step.number)
        for number, step in enumerate(logged, 1)
    ]
    weightiest = sorted(range(len(steps)), key=lambda i: (-abs(steps[i].credit), not steps[i].values))[:MOST_STEPS]
    return CreditedRollout(
        correct=row.get("correct"),
        confidence=row.get("confidence"),
        terms={key.removeprefix("term/"): row[key] for key in terms if row.get(key) is not None},
        task_advantage=row["credit/first_pass"],
        second_pass_advantage=row["credit/second_pass"],
        mean_advantage=row["advantage"],
        steps=[steps[i] for i in sorted(weightiest)],
        steps_left_out=len(steps) - len(weightiest),
        completion=shorten(parse_trace(row["completion"]).text, MOST_COMPLETION_CHARACTERS) or "",
    )
