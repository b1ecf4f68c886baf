"""The plain outcome reward."""

from collections.abc import Sequence
from typing import Any

from liftrl.rewards.grading import counted_pass
from liftrl.rewards.records import Text
from liftrl.rewards.scoring.adapter import calling_view
from liftrl.rewards.scoring.arguments import read_arguments
from liftrl.rewards.scoring.logs import log_changes
from liftrl.rewards.scoring.rollout import ROLLOUT_COLUMN
from liftrl.rewards.scoring.score import grade_rollouts
from liftrl.rewards.scoring.scored import change
from liftrl.rewards.scoring.state import send_changes


def correctness_reward(
    prompts: Sequence[Text] | None = None,
    completions: Sequence[Text] = (),
    answer: Sequence[Any] | None = None,
    *,
    answer_column: str | None = None,
    **columns: Any,
) -> list[float | None]:
    """1.0 for a right answer and 0.0 for any other. A row whose gold cannot be read gets None, which TRL skips.

    The gold answer is in `answer`, or else `solution`. Name another column with `functools.partial`.

    >>> correctness_reward(completions=["The answer is 1/2.", "<answer>2</answer>"], answer=[0.5, 0.5])
    [1.0, 0.0]
    """
    view, log_metric = calling_view(columns), columns.get("log_metric")
    arguments = {"prompts": prompts, "completions": completions, "answer": answer, **columns}
    batch, groups = read_arguments(arguments, view, answer_column=answer_column)
    graded = grade_rollouts(batch)
    if ROLLOUT_COLUMN in columns:
        changes = [change(each.rollout, own) for each, own in zip(batch, graded, strict=True)]
        if log_metric:
            log_changes(log_metric, changes)
        if view and view.training:
            send_changes(view.state, groups.gather(changes))
    # A reconsidered completion holds two answers, so take the verdict of the pass that counts.
    verdicts = [
        own[-1 if each.rollout.discarded else counted_pass(own)] for each, own in zip(batch, graded, strict=True)
    ]
    if log_metric and verdicts:
        log_metric("correctness/timeout_rate", sum(verdict.timed_out for verdict in verdicts) / len(verdicts))
        log_metric("correctness/unreadable_gold_rate", sum(v.correct is None for v in verdicts) / len(verdicts))
    return [None if verdict.correct is None else verdict.outcome for verdict in verdicts]
