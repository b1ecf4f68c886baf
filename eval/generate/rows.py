"""A row of the output: what is written for a problem, and what is read back from it."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, fields
from typing import Any

from liftrl.eval.generate.attempts import Attempt
from liftrl.eval.generate.settings import Settings
from liftrl.eval.generate.threshold import Outcome
from liftrl.eval.generate.vote import tally
from liftrl.eval.runs.evaluation import Problem, storable
from liftrl.eval.runs.saved.profile import Ballot
from liftrl.rewards.checkers import check
from liftrl.rewards.checkers.equivalence import answer_groups
from liftrl.rewards.files.formats.table import Row
from liftrl.rewards.records import FORMAT_VERSION, Annotation, Gold, Trace
from liftrl.rewards.rules import RuleLabeller

WRITTEN_BY = {"written_by": "liftrl generate"}
UNANSWERABLE = "unanswerable"
_OWN_COLUMNS = ("problem_id", "prompt", "images", "facts", *(field.name for field in fields(Gold)))


def answer_row(problem: Problem, attempts: Sequence[Attempt], settings: Settings) -> Row:
    """The stored annotation is what `audit` reads: the vote's confidence, and a verdict even on a withheld answer."""
    gold, traces = problem.gold, [attempt.final for attempt in attempts]
    groups = answer_groups(traces, gold.task)
    speaker, confidence = tally(list(map(Ballot, groups, (trace.confidence for trace in traces))), settings.vote)
    trace = traces[speaker]
    has_gold = gold.answer is not None or gold.board is not None or gold.unanswerable
    correct = check(trace, gold).correct if has_gold else None
    (labels,) = RuleLabeller().label([trace], [correct], [problem.images])
    abstained = (confidence or 0.0) < (settings.abstain_below or 0.0)
    return {
        **WRITTEN_BY,
        "format_version": FORMAT_VERSION,
        "problem_id": problem.id,
        "prediction": None if abstained else _prediction(trace),
        "confidence": confidence,
        "abstained": abstained,
        "correct": correct,
        "prompt": storable(problem.prompt),
        "completion": trace.text,
        **{name: value for name, value in asdict(gold).items() if value or name == "answer"},
        **({"tags": trace.tags.to_json()} if trace.tags else {}),
        **({"facts": problem.row["facts"]} if "facts" in problem.row else {}),
        # Apart, or a column such as `response` or `is_correct` would be taken for this model's.
        "columns": {name: cell for name, cell in problem.row.items() if name not in _OWN_COLUMNS},
        "attempts": [_attempt_json(attempt, group) for attempt, group in zip(attempts, groups, strict=True)],
        "annotation": Annotation(correct, trace.answer, confidence, labels, trace.abstains).to_json(),
        "settings": asdict(settings),
    }


def is_answer_row(row: Mapping[str, Any]) -> bool:
    needed = {"problem_id", "confidence", "abstained", "correct", "attempts", "settings"}
    return WRITTEN_BY.items() <= row.items() and needed <= row.keys() and isinstance(row["settings"], dict)


def outcomes_of(rows: Sequence[Row]) -> list[Outcome]:
    """Of the rows that have a verdict."""
    graded = (row for row in rows if row["correct"] is not None)
    return [Outcome(row["problem_id"], row["confidence"], row["correct"], has_answer(row)) for row in graded]


def has_answer(row: Row) -> bool:
    """Whether the model gave one, even if it was then withheld."""
    return any(attempt["group"] is not None for attempt in row["attempts"])


def _prediction(trace: Trace) -> str | None:
    return UNANSWERABLE if trace.abstains else trace.answer


def _attempt_json(attempt: Attempt, group: int | None) -> dict[str, Any]:
    return {
        "prediction": _prediction(attempt.final),
        "confidence": attempt.final.confidence,
        "group": group,
        "first_pass": attempt.first.text,
        "entropy": attempt.entropy,
        "cue": attempt.cue,
        "second_pass": attempt.second.text if attempt.second else None,
        "tokens": attempt.tokens,
        "cut_off": attempt.cut_off,
    }
