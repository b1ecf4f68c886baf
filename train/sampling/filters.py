"""What shapes sampling besides the temperature, such as `top_p`."""

from collections.abc import Mapping
from typing import Any

from liftrl.rewards.base.errors import InputError

Filters = Mapping[str, Any]  # Those that are switched on, by the names that transformers gives them.

# Each setting, with the value that switches it off.
_SHARED = {"top_p": 1, "top_k": 0, "min_p": 0, "repetition_penalty": 1, "min_new_tokens": 0, "stop_strings": []}
_OWN: dict[str, dict[str, Any]] = {
    "transformers": {
        "typical_p": 1,
        "epsilon_cutoff": 0,
        "eta_cutoff": 0,
        "top_h": None,
        "no_repeat_ngram_size": 0,
        "suppress_tokens": [],
        "begin_suppress_tokens": [],
        "bad_words_ids": [],
        "sequence_bias": [],
    },
    "vllm": {"presence_penalty": 0, "frequency_penalty": 0, "allowed_token_ids": []},
}
_VLLM_NAMES = {"min_new_tokens": "min_tokens", "stop_strings": "stop"}


def filters_of(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The filters in a trainer's settings, where `generation_kwargs` outrank the rest.

    >>> filters_of({"top_p": 0.9, "top_k": -1, "min_p": None, "generation_kwargs": {"top_p": 0.5, "stop": ["END"]}})
    {'top_p': 0.5, 'stop_strings': ['END']}
    """
    given = {**settings, **(settings.get("generation_kwargs") or {})}
    given |= {name: given[in_vllm] for name, in_vllm in _VLLM_NAMES.items() if in_vllm in given}
    known = _SHARED | _OWN["transformers"] | _OWN["vllm"]
    return {name: given[name] for name, off in known.items() if given.get(name) not in (None, off, -1)}


def require_supported(filters: Filters, backend: str) -> None:
    """Raise if the backend lacks one of the run's filters: it would sample from a different distribution."""
    if name := next((name for name in filters if name not in _SHARED | _OWN[backend]), None):
        other = next((other for other, own in _OWN.items() if name in own), None)
        fix = f"Use --backend {other}." if other else "Upgrade liftrl, which does not know that setting."
        raise InputError(f"The run sampled with {name}={filters[name]}, which {backend} cannot apply. {fix}")


def for_vllm(filters: Filters) -> dict[str, Any]:
    """The filters as `SamplingParams` arguments. Detokenizing is slow, so it is on only for stop strings.

    >>> for_vllm({"top_p": 0.5, "stop_strings": ["END"]})
    {'top_p': 0.5, 'stop': ['END'], 'detokenize': True}
    """
    named = {_VLLM_NAMES.get(name, name): value for name, value in filters.items()}
    return named | {"detokenize": "stop" in named}
