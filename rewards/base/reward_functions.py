"""Finding a TRL reward function, a tool or an environment by name, and checking that a function can be called."""

import importlib
import inspect
import os
import sys
from collections.abc import Callable, Collection
from typing import Any

from liftrl.rewards.base.errors import InputError
from liftrl.rewards.base.options import nearest
from liftrl.rewards.base.plugins import plugin_functions

# The names that `trl grpo --reward_funcs` knows.
_TRL_FUNCTIONS = ("accuracy_reward", "reasoning_accuracy_reward", "think_format_reward", "get_soft_overlong_punishment")
_ALWAYS_PASSED = ("prompts", "completions", "completion_ids", "trainer_state", "log_metric", "log_extra")


def require_known(name: str, place: str, also: Collection[str] = ()) -> None:
    """Refuse a bare name that stands for nothing. Nothing is imported."""
    known = (*_TRL_FUNCTIONS, *also, *plugin_functions())
    if "." not in name and name not in known:
        raise InputError(
            f"{place} names {name}, which is neither TRL's nor a plugin's. {nearest(name, known)} "
            f"Name any other by its import path, as in my_module.{name}."
        )


def load_callable(name: str, place: str) -> Callable[..., Any]:
    """What a plugin's bare name, one of TRL's, or an import path stands for."""
    require_known(name, place)
    if name in (own := plugin_functions()):
        return own[name]
    path, _, attribute = name.rpartition(".")
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())  # TRL's command looks there too.
    try:
        found = getattr(importlib.import_module(path or "trl.rewards"), attribute)
    except (ImportError, AttributeError, TypeError) as error:
        raise InputError(
            f"{place} names {name}, which cannot be imported ({error}). Run the command in the folder that "
            "holds its module, or list its file in `plugins` and give its bare name."
        ) from error
    if name == "get_soft_overlong_punishment":
        found = found(max_completion_len=1280, soft_punish_cache=256)  # As TRL's command sets it.
    if not callable(found):
        raise InputError(f"{place} names {name}, which is not a function. Name a function, or an instance.")
    return found  # type: ignore[no-any-return]


def check_arguments(name: str, function: Callable[..., Any], columns: Collection[str]) -> None:
    """Refuse a reward function that cannot be called with these columns."""
    if inspect.isclass(function):
        raise InputError(f"The reward function {name} is a class, not a function. Name a function, or an instance.")
    parameters = inspect.signature(function).parameters.values()
    if not any(each.kind is each.VAR_KEYWORD for each in parameters):
        raise InputError(f"The reward function {name} would be passed every column. Add **kwargs to its arguments.")
    columns = [column for column in columns if column != "prompt"]
    for each in parameters:
        needed = each.default is each.empty and each.kind not in (each.VAR_KEYWORD, each.VAR_POSITIONAL)
        if needed and each.name not in (*_ALWAYS_PASSED, *columns):
            raise InputError(
                f"The reward function {name} takes `{each.name}`, and the problems have no such column (found: "
                f"{', '.join(columns)}). Add the column, or take `{each.name}` out of its arguments."
            )
