"""The confidence below which to abstain, so that the answers given are wrong no more often than a target."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from liftrl.eval.display.numbers import PERCENT, show
from liftrl.eval.generate.plan import Plan
from liftrl.eval.generate.vote import tally
from liftrl.eval.runs.saved.model import SavedModel
from liftrl.eval.stats.intervals import Estimate, rate
from liftrl.rewards.base.errors import InputError
from liftrl.rewards.grading import ANSWER

_FIT_ON = (
    "Run `liftrl generate` with these settings on problems that have gold answers, and give its output as --fit_on."
)


class Outcome(NamedTuple):
    """A graded reply."""

    problem: str
    confidence: float | None
    correct: bool
    has_answer: bool = True  # A reply without one is never counted as answered, at any threshold.


@dataclass(frozen=True, slots=True)
class Threshold:
    """A threshold, and how it did on the answers that it was fitted on."""

    value: float
    coverage: float  # The share of them at or above it.
    error: Estimate  # The share of those that are wrong.
    problems: int


def fit_threshold(outcomes: Sequence[Outcome], target: float) -> Threshold:
    """The lowest threshold at which the whole 95% interval of the error, clustered by problem, is within `target`.

    The error itself would not do: on new problems, a threshold that just meets the target misses it half of the time.
    An answer with no confidence counts as one of 0.
    """
    answers = [each for each in outcomes if each.has_answer]
    if not answers:
        raise InputError(
            f"The model gave no answer in any of the {len(outcomes)} graded replies that --target_error is fitted on. "
            "Check its prompt and its token limit."
        )
    if all(each.confidence is None for each in answers):
        raise InputError(
            f"The model stated no confidence in any of the {len(answers)} graded answers that --target_error is "
            "fitted on. Drop it, or abstain by agreement, with --samples K --vote majority."
        )
    has_answer_N = np.array([each.has_answer for each in outcomes])
    confidence_N = np.array([each.confidence or 0.0 for each in outcomes])
    wrong_N = np.array([not each.correct for each in outcomes], dtype=float)
    problems, problem_N = np.unique([each.problem for each in outcomes], return_inverse=True)
    tried = []
    for value in np.unique(confidence_N[has_answer_N]).tolist():
        answered_N = has_answer_N & (confidence_N >= value)
        error = rate(wrong_N[answered_N], problem_N[answered_N]).estimate
        tried.append(Threshold(value, float(answered_N.mean()), error, len(problems)))
        if _upper(tried[-1]) <= target:
            return tried[-1]
    best = min(tried, key=_upper)
    raise InputError(
        f"The {len(problems)} problems that --target_error is fitted on cannot show an error of "
        f"{show(target, PERCENT)} or less. At the best threshold, {best.value:g}, the error is "
        f"{show(best.error.value, PERCENT)} and may be as high as {show(_upper(best), PERCENT)}. Raise the target, fit "
        "on more problems with --fit_on, or choose a threshold with --abstain_below."
    )


def held_out_outcomes(model: SavedModel, plan: Plan) -> list[Outcome]:
    """What this plan would have answered on the run's held-out problems: their samples vote, K at a time."""
    held_out = model.held_out()
    if held_out is None:
        raise InputError(f"The model has no held-out evaluation to fit --target_error on. {_FIT_ON}")
    fewest, profile = min(map(len, held_out.problems)), model.profile
    differences = {
        f"{fewest} samples a problem": plan.samples > fewest,
        f"temperature {held_out.temperature:g}": plan.temperature != held_out.temperature,
        f"{held_out.max_tokens} tokens": held_out.max_tokens not in (None, plan.max_tokens),
        f"the filters {held_out.filters}" if held_out.filters else "no filters": plan.filters != held_out.filters,
        "other grading": plan.whole_replies != (profile.correctness not in (None, ANSWER))
        or (plan.verifier or profile).right_at != profile.right_at,
        "no second pass": plan.second_look is not None,
        "the run's own prompt": plan.prompting != profile.prompting_or_default,
    }
    if unlike := [name for name, differs in differences.items() if differs]:
        raise InputError(
            f"The held-out evaluation had {' and '.join(unlike)}, so a threshold fitted on it would not hold for "
            f"these answers. {_FIT_ON}"
        )
    outcomes = []
    for problem, ballots in enumerate(held_out.problems):
        for start in range(0, len(ballots) - plan.samples + 1, plan.samples):
            speaker, confidence = tally(ballots[start : start + plan.samples], plan.vote)
            group, _, correct = ballots[start + speaker]
            if correct is not None:
                outcomes.append(Outcome(str(problem), confidence, correct, group is not None))
    return outcomes


def _upper(threshold: Threshold) -> float:
    return threshold.error.ci[1] if threshold.error.ci else 1.0
