"""Reading the arguments that TRL passes to a reward."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import fields
from typing import Any

from liftrl.rewards.base.errors import InputError
from liftrl.rewards.checkers import gold_from_row
from liftrl.rewards.parsing.trace import parse_trace
from liftrl.rewards.records import Gold, Tags, Text
from liftrl.rewards.scorers.steps import episode_of
from liftrl.rewards.scoring.groups import Groups
from liftrl.rewards.scoring.rollout import ROLLOUT_COLUMN, Pass, Rollout
from liftrl.rewards.scoring.scored import Sampled
from liftrl.rewards.scoring.trainer_view import TrainerView

_GOLD_COLUMNS = tuple(field.name for field in fields(Gold))
# What TRL passes to a reward besides the data set's columns.
_NOT_COLUMNS = ("completion_ids", "trainer_state", "log_metric", "log_extra", "environments", ROLLOUT_COLUMN)


def read_arguments(
    arguments: Mapping[str, Any],
    view: TrainerView | None,
    tags: Tags | None = None,
    answer_column: str | None = None,
    needs_gold: bool = True,
    standalone: bool = False,
) -> tuple[list[Sampled], Groups]:
    """Parse the completions: reuse the rollout hook's result, else decode the token ids, else (no trainer) use text.

    With no trainer, or if `standalone`, completions are grouped by their prompt.
    """
    columns = dict(arguments)
    completions, columns["prompt"] = columns.pop("completions"), columns.pop("prompts", None)
    count = len(completions)
    completions = _column("completions", completions, count)
    rows = _rows(count, columns, answer_column)
    # TRL's data sets keep the gold answer in `solution`. For a puzzle with a `board`, that is one solution of many.
    in_solution = columns.get("answer") is None and columns.get("board") is None
    source = answer_column or ("solution" if in_solution else "answer")
    answered = [{**row, "answer": row[source]} for row in rows] if columns.get(source) is not None else rows
    golds = list(map(gold_from_row, answered))
    has_gold = answered is not rows or (not answer_column and all(gold.board or gold.unanswerable for gold in golds))
    if needs_gold and not has_gold:
        found = ", ".join(name for name in rows[0] if name != "prompt") if rows else ""
        raise InputError(
            f"The data set has no {answer_column or 'answer'} column (found: {found or 'only the prompt'}). Name the "
            "column of the gold answers with answer_column=, and keep remove_unused_columns=False. For a task without "
            "gold answers, give LiftReward your own reward function as correctness=."
        )
    rollouts = _rollouts([row.get("prompt") for row in rows], completions, columns, view, tags)
    environments = columns.get("environments") or [None] * count
    # A correctness function reads the columns as they are.
    batch = list(map(Sampled, rollouts, golds, answered if needs_gold else rows, completions, environments))
    if view and not standalone:
        return batch, view.groups(count)
    return batch, Groups([str(each.row.get("prompt", each.gold)) for each in batch])


def _rollouts(
    prompts: Sequence[Text | None],
    completions: Sequence[Text],
    columns: Mapping[str, Any],
    view: TrainerView | None,
    tags: Tags | None,
) -> list[Rollout]:
    if columns.get(ROLLOUT_COLUMN):
        rollouts: list[Rollout] = columns[ROLLOUT_COLUMN]
    elif view and columns.get("completion_ids"):
        rollouts = view.read(prompts, columns["completion_ids"])
        if view.uses_tools:
            rollouts = [Rollout(each.first.stopped_by(own)) for each, own in zip(rollouts, completions, strict=True)]
    else:
        tags = tags or (view.tags if view else None)
        ids = columns.get("completion_ids") or [()] * len(completions)
        rollouts = [
            Rollout(Pass(parse_trace(completion, prompt, tags), ids=own, episode=episode_of(completion)))
            for completion, prompt, own in zip(completions, prompts, ids, strict=True)
        ]
    if tags and any(rollout.first.trace.tags != tags for rollout in rollouts):
        warnings.warn(
            "A LiftReward with tags is called by a function of yours, so the hook and the drift callback do not know "
            "its tags, and marks that are special tokens are lost. Set your_function.tags = reward.tags.",
            stacklevel=4,
        )
        rollouts = [rollout.read_with(tags, prompt) for rollout, prompt in zip(rollouts, prompts, strict=True)]
    return rollouts


def _rows(count: int, columns: Mapping[str, Any], answer_column: str | None) -> list[dict[str, Any]]:
    given = {}
    for name, values in columns.items():
        if name == "task" and isinstance(values, str):
            given[name] = [values] * count
        elif values is not None and name in (*_GOLD_COLUMNS, "prompt", "facts", answer_column):
            given[name] = _column("prompts" if name == "prompt" else name, values, count)
        elif name not in _NOT_COLUMNS and _is_list(values) and len(values) == count:
            given[name] = list(values)
    return [{name: values[row] for name, values in given.items()} for row in range(count)]


def _is_list(values: Any) -> bool:
    return hasattr(values, "__len__") and not isinstance(values, str | Mapping)


def _column(name: str, values: Any, count: int) -> list[Any]:
    if not _is_list(values):
        raise InputError(f"{name} is {values!r:.40}. Pass a list with one value for each completion.")
    if len(values) != count:
        raise InputError(f"{name} has {len(values)} values for {count} completions. Pass one for each completion.")
    return list(values)
