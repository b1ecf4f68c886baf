"""Lucky answers: right answers whose reasoning holds a false step.

The rules find false arithmetic only. A run whose reward has `alignment: references` is measured by that scorer,
whether or not its variant pays it.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from liftrl.eval.runs.files import EvaluatedSample
from liftrl.eval.stats.table import Floats
from liftrl.rewards.base.stored_files import HELD_OUT_FILE, read_stored_rows
from liftrl.rewards.checkers import gold_from_row
from liftrl.rewards.records import Range, Score, StepValue
from liftrl.rewards.scorers.apply import apply_scorer
from liftrl.rewards.scorers.chosen import Chosen, choose_scorers
from liftrl.rewards.scorers.protocol import Item
from liftrl.rewards.scorers.steps import make_item

SCORER = "references"


def step_checker(reward: Mapping[str, Any] | None) -> Chosen | None:
    """The scorer that finds false steps for these reward settings, or None to use the labeller. Loads no model."""
    if not reward or reward.get("alignment") != SCORER:
        return None
    return choose_scorers({SCORER: reward.get("references")}, "reward.references")[SCORER]


def stored_checker(rows: Sequence[EvaluatedSample]) -> Chosen | None:
    """The scorer whose values the rows hold, if any."""
    if (score := rows[0].annotation.scores.get(SCORER)) is None:
        return None
    return step_checker({"alignment": SCORER, "references": json.loads(score.scorer.partition(":")[2] or "{}")})


def as_score(checker: Chosen, score: float | None, ranges: Sequence[Range], values: Sequence[float | None]) -> Score:
    """Only the checked steps are kept: a long trace has thousands of others."""
    steps = (StepValue(*span, value) for span, value in zip(ranges, values, strict=True) if value is not None)
    return Score(checker.recipe, score, tuple(steps))


def check_steps(checker: Chosen, items: Sequence[Item]) -> list[Score]:
    found = apply_scorer(SCORER, checker.scorer, items)
    return [as_score(checker, one.score, item.ranges, one.values) for item, one in zip(items, found, strict=True)]


def with_scores(rows: Sequence[EvaluatedSample], scores: Sequence[Score]) -> list[EvaluatedSample]:
    return [
        replace(row, annotation=replace(row.annotation, scores={SCORER: score}))
        for row, score in zip(rows, scores, strict=True)
    ]


def checked_by(checker: Chosen, rows: Sequence[EvaluatedSample], folder: Path) -> Sequence[EvaluatedSample]:
    """Stored rows with this scorer's values. If they lack them, they are checked against the folder's problems."""
    if (stored := stored_checker(rows)) and stored.recipe == checker.recipe:
        return rows
    problems = {str(row.get("problem_id")): row for row in read_stored_rows(folder / HELD_OUT_FILE)}
    items = []
    for row in rows:
        problem = problems.get(row.problem_id, {})
        items.append(make_item(row.trace, gold_from_row(problem), problem))
    return with_scores(rows, check_steps(checker, items))


def false_steps(rows: Sequence[EvaluatedSample]) -> Floats:
    """For each right answer, whether a step is false, even one corrected later. NaN if wrong, or if none is checked."""

    def holds_one(row: EvaluatedSample) -> bool | None:
        if (score := row.annotation.scores.get(SCORER)) is None:
            return row.annotation.labels.failures.get("logical_failure")
        return any(step.value == 0 for step in score.steps) if score.steps else None

    return np.array([holds_one(row) if row.annotation.correct else None for row in rows], dtype=float)


def found_by(rows: Sequence[EvaluatedSample]) -> str:
    """The name of the scorer or labeller that `false_steps` uses for these rows."""
    score = rows[0].annotation.scores.get(SCORER)
    return score.scorer if score else rows[0].annotation.labels.labeller
