"""Makes TRL's completions table one that W&B accepts, and leaves the copy on disk as TRL wrote it.

W&B refuses a column whose messages differ in shape, as they do with images or tool calls.
"""

import json
from contextlib import AbstractContextManager
from typing import Any
from unittest.mock import patch

import wandb

from liftrl.rewards.parsing.messages import message_text


def plain_messages_in_wandb() -> AbstractContextManager[Any]:
    """Within this context, TRL's table gives each message as a role and a text. TRL logs images in their own column."""
    return patch("trl.trainer.grpo_trainer.wandb", _Wandb())


class _Wandb:
    """The `wandb` module, but for its `Table`."""

    def __getattr__(self, name: str) -> Any:
        return _table if name == "Table" else getattr(wandb, name)


def _table(dataframe: Any) -> Any:
    plain = {column: dataframe[column].map(_plain) for column in ("prompt", "completion")}
    return wandb.Table(dataframe=dataframe.assign(**plain))


def _plain(cell: Any) -> Any:
    return cell if isinstance(cell, str) else [{"role": turn["role"], "content": _text(turn)} for turn in cell]


def _text(turn: Any) -> str:
    calls = [json.dumps(call, ensure_ascii=False, default=str) for call in turn.get("tool_calls") or ()]
    return "\n".join(filter(None, [message_text([turn]), *calls]))
