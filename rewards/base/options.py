"""Checking settings, whether they come from Python or from a config file."""

import dataclasses
import difflib
import math
import os
import types
import typing
from collections.abc import Collection, Mapping
from numbers import Real
from typing import Annotated, Any, Literal, TypeVar

import msgspec

from liftrl.rewards.base.errors import InputError

Section = TypeVar("Section")
_WORDS = {"yes": True, "on": True, "true": True, "no": False, "off": False, "false": False}
_NAMES = {bool: "true or false", int: "a whole number", float: "a number", str: "text", type(None): "null"}
_UNIONS = (types.UnionType, typing.Union)

# Numbers with limits. The description ends the sentence "... but must be".
Count = Annotated[int, msgspec.Meta(ge=1, description="at least 1")]
CountOrZero = Annotated[int, msgspec.Meta(ge=0, description="0 or more")]
Positive = Annotated[float, msgspec.Meta(gt=0, description="above 0")]
NotNegative = Annotated[float, msgspec.Meta(ge=0, description="0 or more")]
Probability = Annotated[float, msgspec.Meta(ge=0, le=1, description="from 0 to 1, such as 0.8")]
Share = Annotated[float, msgspec.Meta(ge=0, lt=1, description="a share, such as 0.1")]
PositiveShare = Annotated[float, msgspec.Meta(gt=0, lt=1, description="a share between 0 and 1, such as 0.1")]
UpToOne = Annotated[float, msgspec.Meta(gt=0, le=1, description="above 0, and 1 at most")]


def require(holds: bool, name: str, value: Any, wanted: str) -> None:
    if not holds:
        raise InputError(f"{name} is {value!r}, but must be {wanted}.")


def nearest(word: str, known: Collection[str]) -> str:
    """A sentence that suggests the known word most like this one, or lists them all if they are few."""
    if close := difflib.get_close_matches(word, known, n=1):
        return f"Did you mean {close[0]}?"
    return f"Choose from: {', '.join(known)}." if len(known) < 30 else "Remove it, or check its spelling."


def build_section(kind: type[Section], name: str, values: Mapping[str, Any]) -> Section:
    """The dataclass `kind` with these values. An unknown key is named with its nearest match."""
    known = [f"{name}.{field.name}" for field in dataclasses.fields(typing.cast(Any, kind))]
    for key in values:
        if f"{name}.{key}" not in known:
            raise InputError(f"Unknown key {name}.{key}. {nearest(f'{name}.{key}', known)}")
    return kind(**values)


def check_types(section: Any, name: str, only: Collection[str] | None = None) -> None:
    """Hold each field of a frozen dataclass to its annotation, or `only` the fields of these names."""
    for field in dataclasses.fields(section):
        if only is not None and field.name not in only:
            continue
        if (value := getattr(section, field.name)) is not field.default:
            object.__setattr__(section, field.name, fit(value, field.type, f"{name}.{field.name}".lstrip(".")))


def fit(value: Any, hint: Any, name: str) -> Any:
    """`value` as the type `hint`: a list becomes a tuple, 1 becomes 1.0, and "yes" becomes True."""
    # msgspec takes one kind of text or number to a union, so the options are tried in turn.
    for option in typing.get_args(hint) if typing.get_origin(hint) in _UNIONS else (hint,):
        plain = _without_limits(option)
        try:
            fitted = msgspec.convert(_as_meant(value, plain), plain)
        except msgspec.ValidationError:
            continue
        numbers = fitted.values() if plain == dict[str, float] else [fitted] * (plain is float)
        if all(map(math.isfinite, numbers)):
            return fitted if plain is option else _within_limits(fitted, option, name)
    raise InputError(f"{name} is {value!r}, but must be {_describe(hint)}.")


def _without_limits(hint: Any) -> Any:
    return typing.get_args(hint)[0] if typing.get_origin(hint) is Annotated else hint


def _within_limits(number: float, hint: Any, name: str) -> Any:
    try:
        return msgspec.convert(number, hint)
    except msgspec.ValidationError:
        raise InputError(f"{name} is {number!r}, but must be {typing.get_args(hint)[1].description}.") from None


def _as_meant(value: Any, hint: Any) -> Any:
    """The loose spellings that a config may use."""
    if typing.get_origin(hint) is tuple:
        return [
            _as_meant(item, typing.get_args(hint)[0])
            for item in (value if isinstance(value, list | tuple) else [value])
        ]
    if hint == dict[str, float] and isinstance(value, Mapping):
        return {key: _as_meant(item, float) for key, item in value.items()}
    if isinstance(value, str):
        return _WORDS.get(value.lower(), value) if hint is bool else value
    if isinstance(value, Real) and not isinstance(value, int):  # A float, or any of NumPy's numbers.
        return int(float(value)) if hint is int and float(value).is_integer() else float(value)
    return os.fspath(value) if hint is str and isinstance(value, os.PathLike) else value


def _describe(hint: Any) -> str:
    hint = _without_limits(hint)
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if origin in _UNIONS:
        return " or ".join(map(_describe, arguments))
    if origin is Literal:
        return "one of " + ", ".join(arguments)
    return {tuple: "a list", dict: "a mapping"}.get(origin) or _NAMES.get(hint) or str(hint.__name__)
