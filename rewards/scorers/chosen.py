"""The scorers that a user chose, in the forms that `LiftReward`, `annotate` and `audit` share."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from liftrl.rewards.base.errors import InputError
from liftrl.rewards.base.options import fit
from liftrl.rewards.base.secrets import without_secrets
from liftrl.rewards.rules import behavior_names
from liftrl.rewards.scorers.protocol import Scorer
from liftrl.rewards.scorers.registry import make_scorer
from liftrl.rewards.scorers.whole_trace import Behaviour

# Names, or a mapping from each name to a function, to its options, to another scorer's name or to None.
Scorers = Sequence[str] | Mapping[str, Any]
# These say where and how fast a scorer runs, and not what it measures.
_RUNNING_OPTIONS = (
    *("device", "batch_size", "base_url", "api_key_env", "timeout"),
    *("concurrency", "max_retries", "cache_dir", "max_outage_steps"),
)
_PAID_FOR_ANOTHER_SCORE = {
    "knowledge_alignment": "Give the scorer that checks it: equations, references or critic.",
    "self_awareness": "It is paid for abstaining on unanswerable rows, which missed_unanswerable_rate measures.",
}


@dataclass(frozen=True, slots=True)
class Chosen:
    scorer: Scorer
    recipe: str
    by_name: bool  # False if it was passed as a function. The recipe then does not say what it measures.

    @property
    def circular(self) -> bool:
        """Whether it sees the gold answer."""
        return hasattr(self.scorer, "fixed_weight")


def choose_scorers(scorers: Scorers | None, place: str = "scorers") -> dict[str, Chosen]:
    """Build each scorer once. A behaviour's name gives the same scorer as it does in `reward.paid`."""
    if not isinstance(scorers, Mapping):
        scorers = dict.fromkeys(fit(scorers or (), tuple[str, ...], place))
    return {name: _chosen(fit(name, str, f"A name in {place}"), given, place) for name, given in scorers.items()}


def _chosen(name: str, given: Any, place: str) -> Chosen:
    if isinstance(given, Chosen):
        return given
    if name in _PAID_FOR_ANOTHER_SCORE:
        raise InputError(f"{place} names {name}, which is a label and not a scorer. {_PAID_FOR_ANOTHER_SCORE[name]}")
    scorer = Behaviour(name) if given is None and name in behavior_names() else scorer_from(name, given, place)
    if callable(given):
        return Chosen(scorer, f"{name} (a function)", by_name=False)
    return Chosen(scorer, recipe_of(name, given), by_name=True)


def scorer_from(name: str, given: Any, place: str) -> Scorer:
    """The scorer that one entry of a mapping asks for."""
    if callable(given):
        scorer: Scorer = given
        return scorer
    if isinstance(given, str):
        return make_scorer(given, None, place)
    if given is None or given is True or isinstance(given, Mapping):
        return make_scorer(name, given if isinstance(given, Mapping) else None, place)
    raise InputError(f"{place}.{name} is {given!r:.40}. Give a function, a scorer's name, its options, or null.")


def recipe_of(name: str, given: Any) -> str:
    """What one entry of a mapping measures, as `--scorer` takes it.

    >>> print(recipe_of("references", {"model": "exact", "device": "cpu"}))
    references:{"model": "exact"}
    """
    if not isinstance(given, Mapping):
        return given if isinstance(given, str) else name
    options = {key: value for key, value in given.items() if key not in _RUNNING_OPTIONS}
    return f"{name}:{json.dumps(without_secrets(options), sort_keys=True, default=str)}" if options else name
