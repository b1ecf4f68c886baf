"""Everything that is found by inspection: the stock trainer, its mask, and a reward inside a user's function.

TRL does not pass the trainer to reward functions or callbacks. `LiftGRPOTrainer` needs none of this when the
`LiftReward` is listed directly in its `reward_funcs`.
"""

import inspect
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from itertools import chain
from typing import Any, TypeVar

from liftrl.rewards.base.errors import InputError
from liftrl.rewards.scoring.scored import ScoredBatch
from liftrl.rewards.scoring.trainer_view import Tokens, TrainerView

Kind = TypeVar("Kind")
_WRAPPERS_DEEP = 3
_bound: ContextVar[tuple[TrainerView, list[ScoredBatch]] | None] = ContextVar("liftrl_trainer", default=None)


@contextmanager
def bound(view: TrainerView) -> Iterator[list[ScoredBatch]]:
    """Give `view` to every reward called in this block, however it is wrapped, and collect their scored batches."""
    batches: list[ScoredBatch] = []
    token = _bound.set((view, batches))
    try:
        yield batches
    finally:
        _bound.reset(token)


def send_to_trainer(batch: ScoredBatch) -> None:
    """Add a scored batch to the list of the enclosing `bound` block, if there is one."""
    if found := _bound.get():
        found[1].append(batch)


def calling_view(arguments: Mapping[str, Any], needs_credit: bool = False) -> TrainerView | None:
    """The trainer that passed a reward these keyword arguments, if any."""
    if all(arguments.get(name) is None for name in ("log_metric", "trainer_state", "completion_ids")):
        return None
    if found := _bound.get():
        return found[0]
    if trainer := find_stock_trainer(getattr(arguments.get("log_metric"), "__self__", None)):
        if needs_credit and hasattr(trainer, "signals") and trainer.is_in_train:
            raise InputError(
                "A reward function calls liftrl's reward in another thread, so there would be no credit by token and "
                "confidence would not be taught. Put the reward itself in reward_funcs."
            )
        names = next((names for names in _callers() if "tool_mask_list" in names), None)
        tokens = names and Tokens(names["prompt_ids_list"], names["completion_ids_list"], names["tool_mask_list"])
        return TrainerView(trainer, tokens or None)
    if arguments.get("completion_ids") is not None:
        warnings.warn(
            "A reward was given completion_ids, but not by a GRPOTrainer, so it has no tokenizer and reads the text. "
            "Thinking marks that are special tokens are lost there. Pass on all of the trainer's keyword arguments.",
            stacklevel=3,
        )
    return None


def find_stock_trainer(candidate: Any = None) -> Any:
    """`candidate` if it is a GRPO trainer, else the nearest one on the call stack, else None."""
    found = chain([candidate], (names.get("self") for names in _callers()))
    return next(
        (each for each in found if hasattr(each, "num_generations") and hasattr(each, "callback_handler")), None
    )


def find_reward(trainer: Any, kind: type[Kind]) -> Kind | None:
    """The trainer's reward function of this class, also if a partial, closure or object wraps it."""
    level = list(trainer.reward_funcs)
    for _ in range(_WRAPPERS_DEEP):
        if found := [each for each in level if isinstance(each, kind)]:
            return found[0]
        level = [held for each in level for held in _held_by(each) if callable(held) and not inspect.isclass(held)]
    return None


def _held_by(function: Any) -> list[Any]:
    if isinstance(function, partial):
        return [function.func, *function.args, *function.keywords.values()]
    if inspect.isfunction(function):
        names = inspect.getclosurevars(function)
        return [*names.nonlocals.values(), *names.globals.values(), *(function.__defaults__ or ())]
    owner = getattr(function, "__self__", function)
    return [owner, *getattr(owner, "__dict__", {}).values()]


def _callers() -> Iterator[dict[str, Any]]:
    """The local names of each function on the call stack, from the nearest."""
    frame = inspect.currentframe()
    while frame is not None:
        yield frame.f_locals
        frame = frame.f_back
