"""The plain outcome reward."""

from collections.abc import Callable, Sequence
from typing import Any

from liftrl.rewards.checkers import check
from liftrl.rewards.records import Text
from liftrl.rewards.scoring.arguments import read_arguments
from liftrl.rewards.scoring.rollout import ROLLOUT_COLUMN
from liftrl.rewards.scoring.second_looks import change, report_changes
from liftrl.rewards.scoring.trainer_view import calling_view


def correctness_reward(
    prompts: Sequence[Text] | None = None,
    completions: Sequence[Text] = (),
    answer: Sequence[Any] | None = None,
    *,
    answer_column: str | None = None,
    log_metric: Callable[[str, float], None] | None = None,
    **columns: Any,
) -> list[float | None]:
    """1.0 for a right answer and 0.0 for any other. A row whose gold cannot be read gets None, which TRL skips.

    The gold answer is in `answer`, or else `solution`. Name another column with `functools.partial`.

    >>> correctness_reward(completions=["The answer is 1/2.", "<answer>2</answer>"], answer=[0.5, 0.5])
    [1.0, 0.0]
    """
    view = calling_view({**columns, "log_metric": log_metric})
    batch = read_arguments(prompts, completions, answer, columns, view, answer_column=answer_column)
    # Read whole, a reconsidered completion would offer two answers at once. Its last pass has the last word.
    verdicts = [check(each.rollout.final, each.gold) for each in batch]
    if ROLLOUT_COLUMN in columns:
        changes = [change(each.rollout, each.gold, verdict) for each, verdict in zip(batch, verdicts, strict=True)]
        report_changes(changes, view, log_metric)
    if log_metric is not None and verdicts:
        log_metric("correctness/timeout_rate", sum(verdict.timed_out for verdict in verdicts) / len(verdicts))
        log_metric("correctness/unreadable_gold_rate", sum(v.correct is None for v in verdicts) / len(verdicts))
    return [None if verdict.correct is None else float(verdict.correct) for verdict in verdicts]
