"""A sweep: an arm for each value of a setting, or for each combination of several settings' values."""

import itertools
import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from liftrl.rewards.base.errors import InputError
from liftrl.rewards.base.secrets import redact
from liftrl.train.config.files import merge

Arms = dict[str, dict[str, Any]]

_EXAMPLE = "as in {reward.beta: [0, 0.3, 1]}"


@dataclass(frozen=True)
class SweepPoint:
    """Where an arm lies in a sweep."""

    arm: str | None  # The arm under `arms` that it varies, if there are any.
    settings: dict[str, Any]  # By dotted key.


def swept_arms(sweep: Any, arms: Arms | None) -> tuple[Arms, dict[str, SweepPoint]]:
    """Each of `arms`, or the base alone, at every combination of values: their overrides, and their places."""
    if not isinstance(sweep, Mapping) or not (lists := _by_dotted_key(sweep)):
        raise InputError(f"`sweep` is {sweep!r:.60}. Map each setting to its values, {_EXAMPLE}.")
    if secret := next((key for key, values in lists.items() if _holds_a_secret(key, values)), None):
        raise InputError(
            f"`sweep` varies {secret}, which holds a secret, and its values would name folders. Use `arms`."
        )
    made: Arms = {}
    points = {}
    varied: Mapping[Any, dict[str, Any]] = arms or {None: {}}
    for (arm, changes), values in itertools.product(varied.items(), itertools.product(*lists.values())):
        settings = dict(zip(lists, values, strict=True))
        name = "+".join([arm] * (arm is not None) + [f"{key}={_as_name(value)}" for key, value in settings.items()])
        if name in made:
            raise InputError(f"`sweep` makes the arm {name} twice. List each value once, or write them out as `arms`.")
        made[name], points[name] = changes, SweepPoint(arm, settings)
        for key, value in settings.items():
            if _sets(changes, key):
                raise InputError(f"arm {arm} sets `{key}`, which `sweep` sets too. Remove one.")
            for part in reversed(key.split(".")):
                value = {part: value}
            made[name] = merge(made[name], value)
    return made, points


def sweep_notes(keys: Iterable[str]) -> list[str]:
    """What to tell a user who varies these settings."""
    note = (
        "`beta` is TRL's KL coefficient, which holds the model near its start. It is not `reward.beta`, which scales "
        "the pay for behaviours."
    )
    return [note] if "beta" in keys else []


def value_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, default=str)


def _by_dotted_key(sweep: Mapping[Any, Any], prefix: str = "") -> dict[str, list[Any]]:
    """Sections may be nested as in a config, or written with dots."""
    lists: dict[str, list[Any]] = {}
    for key, values in sweep.items():
        if isinstance(values, Mapping):
            found = _by_dotted_key(values, f"{prefix}{key}.")
        elif isinstance(values, list) and len(values) > 1:
            found = {f"{prefix}{key}": values}
        else:
            raise InputError(f"`sweep` gives {prefix}{key} {values!r:.60}. List two values or more, {_EXAMPLE}.")
        if twice := lists.keys() & found.keys():
            raise InputError(f"`sweep` gives {min(twice)} twice. Keep one list.")
        lists |= found
    return lists


def _holds_a_secret(key: str, values: list[Any]) -> bool:
    return any(redact({part: value}) != {part: value} for part in key.split(".") for value in values)


def _sets(changes: Any, key: str) -> bool:
    head, _, rest = key.partition(".")
    return isinstance(changes, Mapping) and head in changes and (not rest or _sets(changes[head], rest))


def _as_name(value: Any) -> str:
    """Fit for a folder. A file's name loses its suffix's dot, since an arm may not be named like a file."""
    text = re.sub(r"\.(?=[A-Za-z])", "_", value_text(value))
    return re.sub(r"[^\w+.-]+", "_", text).strip("_") or "none"
