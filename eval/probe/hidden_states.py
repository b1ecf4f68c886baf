"""What a model's layers hold while it reads a trace."""

import inspect
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch

from liftrl.eval.stats.table import Floats
from liftrl.rewards.records import Text
from liftrl.train.sampling.codec import Codec
from liftrl.train.sampling.context import context_length, limits_within
from liftrl.train.sampling.sampler import Request

_LONGEST_TOKEN = 64  # Characters, on average over a trace. It spares tokenizing all of a trace of megabytes.


def read_states(
    model: Any, codec: Codec, prompt: Text | None, completion: str, images: Sequence[Any], max_tokens: int
) -> tuple[Floats, list[int], bool]:
    """Each layer's mean state over the completion, its tokens, and whether all of them fitted."""
    request = codec.encode(prompt, images) if prompt else Request([])
    prompt_ids = request.ids
    # A stored trace repeats the thinking tag that its prompt ends with.
    opening = codec.opening(prompt_ids)
    [limit] = limits_within(context_length(model.config), [len(prompt_ids)], max_tokens)
    text = completion.removeprefix(opening)
    ids = codec.tokens(text[: limit * _LONGEST_TOKEN])
    whole, ids = len(ids) <= limit and len(text) <= limit * _LONGEST_TOKEN, ids[:limit] or codec.eos_ids[:1]
    inputs = codec.model_inputs([replace(request, ids=prompt_ids + ids)], model.device)
    plain = model.get_base_model() if hasattr(model, "get_base_model") else model
    if "logits_to_keep" in inspect.signature(plain.forward).parameters:
        inputs["logits_to_keep"] = 1  # The logits of a long trace would outweigh its states.
    with torch.inference_mode():
        layers = model(**inputs, output_hidden_states=True, use_cache=False).hidden_states
    states_LD = torch.stack([states_1TD[0, len(prompt_ids) :].float().mean(0) for states_1TD in layers])
    return states_LD.cpu().numpy(), ids, whole
