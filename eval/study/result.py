"""From a study's passes to what it stores: `study.json`, and a row for each first pass."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from liftrl.eval.runs.evaluation import Problem, storable
from liftrl.eval.study.passes import Design, StudiedSample
from liftrl.eval.study.recommendation import recommend
from liftrl.eval.study.statistics import Attempts, Outcomes, bin_rows, policy_rows
from liftrl.rewards.base.errors import InputError
from liftrl.rewards.records import FORMAT_VERSION

WORRYING_SHARE = 0.2


def study_result(samples: Sequence[StudiedSample], design: Design) -> dict[str, Any]:
    """A problem with a first pass that could not be graded is left out: the others are its fresh samples."""
    count, styles = design.sampling.samples, design.styles
    problems = [samples[at : at + count] for at in range(0, len(samples), count)]
    kept = [each for own in problems if all(one.first.correct is not None for one in own) for each in own]
    if not kept:
        raise InputError("No problem has a verdict on all its first passes. Have the correctness function grade them.")

    def by_problem(values: Sequence[Any]) -> Any:
        return np.array(values, dtype=float).reshape(-1, count)

    first = Attempts(by_problem([s.first.correct for s in kept]), by_problem([s.first.tokens for s in kept]))
    second = {
        arm: Attempts(by_problem([s.correct_after(n) for s in kept]), by_problem([s.seconds[n].tokens for s in kept]))
        for n, arm in enumerate(design.arms)
    }
    outcomes = Outcomes(first, by_problem([each.entropy for each in kept]), second)
    look = {"entropy_over": design.entropy_over, "max_tokens": design.second_max_tokens}
    left_out = len(problems) - len(kept) // count
    ungraded = f"{left_out} of {len(problems)} problems are left out, because a first pass of each was not graded."
    return {
        "format_version": FORMAT_VERSION,
        "problems": len(kept) // count,
        "sampling": asdict(design.sampling),
        "second_look": {"style": styles[0] if len(styles) == 1 else styles, **look},
        "accuracy": float(first.correct_PS.mean()),
        "recommendation": recommend(outcomes, look, design.sampling.seed),
        "warnings": [ungraded] * bool(left_out) + _warnings(kept, design),
        "policies": policy_rows(outcomes),
        "bins": bin_rows(outcomes),
    }


def trace_rows(problems: Sequence[Problem], samples: Sequence[StudiedSample], design: Design) -> list[dict[str, Any]]:
    repeated = (problem for problem in problems for _ in range(design.sampling.samples))
    return [
        {
            "format_version": FORMAT_VERSION,
            "problem_id": problem.id,
            "prompt": storable(problem.prompt),
            "answer": problem.gold.answer,
            "entropy": each.entropy,
            **asdict(each.first),
            "second_passes": [arm._asdict() | asdict(one) for arm, one in zip(design.arms, each.seconds, strict=True)],
        }
        for problem, each in zip(repeated, samples, strict=True)
    ]


def _warnings(samples: Sequence[StudiedSample], design: Design) -> list[str]:
    warnings = []
    if (cut_off := np.mean([not each.first.finished for each in samples])) > WORRYING_SHARE:
        warnings.append(
            f"{cut_off:.0%} of first passes ran into the token limit, so a second pass may gain just by having more "
            "room. Raise --max_tokens."
        )
    for arm, *passes in zip(design.arms, *(each.seconds for each in samples), strict=True):
        which = f"second passes after the cue {arm.cue!r} in the style {arm.style}"
        if no_room := sum(not each.tokens for each in passes):
            warnings.append(
                f"{no_room} of {len(passes)} {which} had no room in the model's context, so the first pass's answer "
                "stands there. Lower --max_tokens or --second_max_tokens."
            )
        if (silent := np.mean([each.tokens > 0 and not each.answered for each in passes])) > WORRYING_SHARE:
            warnings.append(
                f"{silent:.0%} of {which} gave no answer, so the first pass's stands and their tokens were wasted. "
                "Try another --style, or raise --second_max_tokens."
            )
    return warnings
