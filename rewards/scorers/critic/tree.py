"""Next-token logits for many prompts, computing shared prefixes only once."""

import inspect
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import pairwise
from typing import Any

import torch
from transformers import DynamicCache

from liftrl.rewards.scorers.loading import CACHE

TOKENS_PER_PASS = 2048  # It bounds the memory that the attention mask and the activations take.

Tokens = tuple[int, ...]


def tree_size(prompts: Sequence[Tokens]) -> int:
    return sum(len(ids) - _shared(before, ids) for before, ids in pairwise([(), *sorted(prompts)]))


def _shared(one: Tokens, other: Tokens) -> int:
    """The length of the common prefix."""
    return next((n for n, (a, b) in enumerate(zip(one, other, strict=False)) if a != b), min(len(one), len(other)))


@torch.no_grad()
def last_logits(model: Any, prompts: Sequence[Tokens], columns: Sequence[int]) -> list[list[float]]:
    """For each prompt, the logits of the tokens in `columns`, and then the largest of all."""
    plain = model.get_base_model() if hasattr(model, "get_base_model") else model
    arguments = inspect.signature(plain.forward).parameters
    if _reads_trees(plain, max(map(len, prompts))) and {"position_ids", "logits_to_keep"} <= arguments.keys():
        with _taking_masks(plain):
            return _by_tree(model, prompts, columns)
    last = {"logits_to_keep": 1} if "logits_to_keep" in arguments else {}
    inputs = (torch.tensor([ids], device=model.device) for ids in prompts)
    return [_picked(model(input_ids=ids_1T, **last).logits[0, -1:], columns)[0] for ids_1T in inputs]


def _picked(logits_QV: torch.Tensor, columns: Sequence[int]) -> list[list[float]]:
    return torch.cat([logits_QV[:, list(columns)], logits_QV.amax(1, keepdim=True)], dim=1).tolist()


def _reads_trees(model: Any, longest: int) -> bool:
    """Whether the attention mask alone decides what a token sees. Not so with recurrent layers or a sliding window."""
    config = model.config.get_text_config()
    window = getattr(config, "sliding_window", None)
    kinds = set(getattr(config, "layer_types", None) or ["sliding_attention" if window else "full_attention"])
    kinds -= {"sliding_attention"} if window and longest <= window else set()
    by_order = getattr(model, "_is_stateful", False) or getattr(config, "alibi", False)
    return kinds <= {"full_attention"} and not by_order and getattr(model, "_supports_sdpa", False)


@contextmanager
def _taking_masks(model: Any) -> Iterator[None]:
    """Switch to an attention implementation that accepts custom masks. FlashAttention only supports the causal one."""
    own = model.config._attn_implementation
    model.set_attn_implementation(own if own == "eager" else "sdpa")
    try:
        yield
    finally:
        model.set_attn_implementation(own)


def _by_tree(model: Any, prompts: Sequence[Tokens], columns: Sequence[int]) -> list[list[float]]:
    """The prompts' tokens form a tree, which is laid out depth first. A token sees only its ancestors and itself."""
    tokens: list[int] = []
    positions: list[int] = []
    ends: list[int] = []  # Where each token's descendants end.
    path: list[int] = []
    leaves = {}
    for before, ids in pairwise([(), *sorted(set(prompts)), ()]):
        shared = _shared(before, ids)
        for node in path[shared:]:
            ends[node] = len(tokens)
        path[shared:] = range(len(tokens), len(tokens) + len(ids) - shared)
        tokens += ids[shared:]
        positions += range(shared, len(ids))
        ends += [0] * (len(ids) - shared)
        if ids:
            leaves[ids] = path[-1]

    tokens_N, positions_N, ends_N = (torch.tensor(each, device=model.device) for each in (tokens, positions, ends))
    nodes_N, cache = torch.arange(len(tokens), device=model.device), DynamicCache()
    found: dict[int, list[float]] = {}
    for start in range(0, len(tokens), TOKENS_PER_PASS):
        stop = start + TOKENS_PER_PASS
        new_T1 = nodes_N[start:stop, None]
        hidden_TS = (nodes_N[:stop] > new_T1) | (ends_N[:stop] <= new_T1)
        mask_TS = torch.zeros_like(hidden_TS, dtype=model.dtype).masked_fill_(hidden_TS, torch.finfo(model.dtype).min)
        wanted = [node for node in leaves.values() if start <= node < stop]
        logits_1QV = model(
            input_ids=tokens_N[None, start:stop],
            position_ids=positions_N[None, start:stop],
            attention_mask=mask_TS[None, None],
            logits_to_keep=nodes_N[wanted or [start]] - start,
            use_cache=True,
            **{CACHE: cache},
        ).logits
        found.update(zip(wanted, _picked(logits_1QV[0], columns), strict=False))
    return [found[leaves[ids]] for ids in prompts]
