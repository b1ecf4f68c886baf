"""Calling a scorer and validating what it returns."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Real
from statistics import fmean
from typing import Any

from liftrl.rewards.base.errors import InputError
from liftrl.rewards.scorers.protocol import Checked, Item, Needs, Policy, Scorer, needs_of


def apply_scorer(name: str, scorer: Scorer, items: Sequence[Item], policy: Policy | None = None) -> list[Checked]:
    """One call for the batch. Anything but a value from 0 to 1, or None, for each step is an error."""
    needs = needs_of(scorer)
    if not (items or needs.policy):
        return []
    shown = [_limited(item, needs) for item in items]
    returned = scorer(shown, policy) if needs.policy else scorer(shown)
    results = _listed(returned)
    if results is None or len(results) != len(items):
        found = f"{returned!r:.60}" if results is None else f"{len(results)} results"
        raise InputError(f"The scorer {name} returned {found} for {len(items)} traces. Return a list for each trace.")
    return [_checked(f"The scorer {name}", *pair) for pair in zip(results, items, strict=True)]


def _limited(item: Item, needs: Needs) -> Item:
    """The item without what the scorer did not ask for."""
    if not needs.gold:
        item = replace(item, gold=replace(item.gold, answer=None), row={**item.row, "answer": None})
    return item if needs.group or item.group is None else replace(item, group=None)


def _checked(who: str, result: Any, item: Item) -> Checked:
    given = _listed(result.values if isinstance(result, Checked) else result)
    if given is None or len(given) != len(item.ranges):
        found = f"{result!r:.60}" if given is None else f"{len(given)} values"
        raise InputError(
            f"{who} returned {found} for a trace of {len(item.ranges)} steps ({item.trace.text[:60]!r}). "
            "Return a list with a value or None for each of item.steps."
        )
    values = [None if value is None else _value(who, value, item) for value in given]
    if isinstance(result, Checked):
        return replace(result, values=values, score=None if result.score is None else _value(who, result.score, item))
    values = item.without_repeats(values)
    return Checked(values, fmean([value for value in values if value is not None] or [0.0]))


def _listed(returned: Any) -> list[Any] | None:
    if hasattr(returned, "tolist"):  # An array or a tensor.
        returned = returned.tolist()
    return list(returned) if hasattr(returned, "__iter__") and not isinstance(returned, str | Mapping) else None


def _value(who: str, given: Any, item: Item) -> float:
    value = given.tolist() if hasattr(given, "tolist") else given
    if not isinstance(value, Real) or not 0 <= float(value) <= 1:
        raise InputError(
            f"{who} returned {given!r:.60} for the trace {item.trace.text[:60]!r}. "
            "Return a number from 0 to 1, or None for a step that is not checked."
        )
    return float(value)
