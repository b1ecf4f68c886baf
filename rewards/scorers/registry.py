"""Scorers by name: those that ship, and those that a user registers."""

import importlib
import inspect
import re
from collections.abc import Mapping
from typing import Any

from liftrl.rewards.base.errors import InputError
from liftrl.rewards.base.options import nearest
from liftrl.rewards.scorers.protocol import Scorer

# Imported when asked for. None loads a model before its first batch.
_SHIPPED = {"critic": "Critic", "references": "References", "progress": "Progress", "prm": "ProcessRewardModel"}
_registered: dict[str, Scorer] = {}


def register_scorer(name: str, scorer: Scorer) -> None:
    """Let a config name `scorer` under `reward.scorers`, and a command under `--scorer`.

    >>> register_scorer("brief", lambda batch: [[float(len(step) < 80) for step in item.steps] for item in batch])
    """
    if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z]\w*", name) or not callable(scorer):
        raise InputError("register_scorer takes a name and a function, as in register_scorer('my_prm', my_scorer).")
    if name in ("equations", *_SHIPPED):
        raise InputError(f"The scorer {name} is built in. Register yours under another name.")
    _registered[name] = scorer


def make_scorer(name: str, options: Mapping[str, Any] | None = None, place: str = "reward.scorers") -> Scorer:
    """The scorer of this name. `place` says where it was asked for."""
    if name in _SHIPPED:
        kind = getattr(importlib.import_module(f"liftrl.rewards.scorers.{name}"), _SHIPPED[name])
        known = list(inspect.signature(kind).parameters)
        for key in options or ():
            if key not in known:
                raise InputError(f"Unknown option {key} of {name}, in {place}. {nearest(key, known)}")
        scorer: Scorer = kind(**(options or {}))
        return scorer
    from liftrl.rewards.scorers.equations import equations

    plain = {"equations": equations, **_registered}
    if name not in plain:
        raise InputError(
            f"{place} names the scorer {name!r}, which is unknown. {nearest(name, [*plain, *_SHIPPED])} "
            "Add your own with register_scorer."
        )
    if options:
        raise InputError(f"The scorer {name} takes no options, but {place} gives it {', '.join(options)}. Remove them.")
    return plain[name]
