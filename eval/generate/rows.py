"""A row of the output: what is written for a problem, and what is read back from it."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, fields
from typing import Any, NamedTuple

from liftrl.eval.generate.attempts import Attempt, prediction
from liftrl.eval.generate.plan import Plan
from liftrl.eval.generate.settings import Settings
from liftrl.eval.generate.threshold import Outcome
from liftrl.eval.generate.vote import tally
from liftrl.eval.runs.evaluation import Problem, storable
from liftrl.eval.runs.saved.profile import Ballot
from liftrl.rewards.checkers.equivalence import answer_groups
from liftrl.rewards.files.formats.table import Row
from liftrl.rewards.files.problems import SOURCE_ROW
from liftrl.rewards.grading import grade
from liftrl.rewards.records import FORMAT_VERSION, Annotation, Gold
from liftrl.rewards.rules import RuleLabeller
from liftrl.rewards.scoring.rollout import Pass
from liftrl.train.sampling.codec import Codec

WRITTEN_BY = {"written_by": "liftrl generate"}
_OWN_COLUMNS = ("problem_id", "prompt", "images", "facts", SOURCE_ROW, *(field.name for field in fields(Gold)))


def answer_rows(
    batch: Sequence[tuple[Problem, Sequence[Attempt]]], codec: Codec, plan: Plan, settings: Settings
) -> list[Row]:
    """A row for each problem with its attempts. Only the sample that wins the vote is graded."""
    votes = [_vote(problem, attempts, plan) for problem, attempts in batch]
    graded = {
        n: vote.winner.attempt(problem.gold, {**problem.row.get(SOURCE_ROW, problem.row), "prompt": problem.prompt})
        for n, ((problem, _), vote) in enumerate(zip(batch, votes, strict=True))
        if plan.verifier or (not plan.whole_replies and _has_gold(problem.gold))
    }
    verdicts = dict(zip(graded, grade(list(graded.values()), plan.verifier, codec), strict=True))
    return [
        _row(problem, attempts, vote, verdicts[n].correct if n in verdicts else None, plan.whole_replies, settings)
        for n, ((problem, attempts), vote) in enumerate(zip(batch, votes, strict=True))
    ]


class _Vote(NamedTuple):
    winner: Pass
    confidence: float | None
    groups: list[int | None]


def _vote(problem: Problem, attempts: Sequence[Attempt], plan: Plan) -> _Vote:
    finals = [attempt.final(plan.whole_replies) for attempt in attempts]
    if plan.whole_replies:
        groups = [n if one.finished else None for n, one in enumerate(finals)]
    else:
        groups = answer_groups([one.trace for one in finals], problem.gold.task)
    speaker, confidence = tally(list(map(Ballot, groups, (one.trace.confidence for one in finals))), plan.vote)
    return _Vote(finals[speaker], confidence, groups)


def _has_gold(gold: Gold) -> bool:
    return gold.answer is not None or gold.board is not None or gold.unanswerable


def _row(
    problem: Problem, attempts: Sequence[Attempt], vote: _Vote, correct: bool | None, whole: bool, settings: Settings
) -> Row:
    """The stored annotation is what `audit` reads: the vote's confidence, and a verdict even on a withheld answer."""
    gold, trace, confidence = problem.gold, vote.winner.trace, vote.confidence
    (labels,) = RuleLabeller().label([trace], [correct], [problem.images])
    abstained = (confidence or 0.0) < (settings.abstain_below or 0.0)
    return {
        **WRITTEN_BY,
        "format_version": FORMAT_VERSION,
        "problem_id": problem.id,
        "prediction": None if abstained else prediction(vote.winner, whole),
        "confidence": confidence,
        "abstained": abstained,
        "correct": correct,
        **({"finished": vote.winner.finished} if whole else {}),  # So that no audit grades it as text.
        "prompt": storable(problem.prompt),
        "completion": trace.text,
        **{name: value for name, value in asdict(gold).items() if value or name == "answer"},
        **({"tags": trace.tags.to_json()} if trace.tags else {}),
        **({"facts": problem.row["facts"]} if "facts" in problem.row else {}),
        # Apart, or a column such as `response` or `is_correct` would be taken for this model's.
        "columns": {name: cell for name, cell in problem.row.items() if name not in _OWN_COLUMNS},
        "attempts": [_attempt_json(*pair, whole) for pair in zip(attempts, vote.groups, strict=True)],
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


def _attempt_json(attempt: Attempt, group: int | None, whole: bool) -> dict[str, Any]:
    return {
        "prediction": prediction(attempt.final(whole), whole),
        "confidence": attempt.final(whole).trace.confidence,
        "group": group,
        "first_pass": attempt.first.trace.text,
        "entropy": attempt.entropy,
        "cue": attempt.cue,
        "second_pass": attempt.second.trace.text if attempt.second else None,
        "tokens": attempt.tokens,
        "cut_off": attempt.first.cut_off,
    }
