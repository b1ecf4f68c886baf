"""Measuring a tokenizer or a model, in the same way while it trains and after it is reloaded."""

import hashlib
import json
import re
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from datetime import date
from functools import partial
from types import SimpleNamespace
from typing import Any
from unittest.mock import patch

import torch
from jinja2 import TemplateError

from liftrl.rewards.base.fingerprint.record import Dtype, Logits, Tokens, without_paths

QUESTION = "A crate holds 12 rows of 7 pears, and 5 more lie on top. How many? 12*7=84, 84+5=89."
_ONE_DAY = SimpleNamespace(now=lambda: date(2025, 1, 1))  # Some chat templates write today's date.
_POSITIONS, _LAST_TOKENS, _COLUMNS, _WEIGHTS, _SIGN_COLUMNS = 32, 8, 8, 8, 64
_STRIDE = 2_654_435_761  # A prime, so that the sampled weights share no row or column.
# What PEFT, FSDP, activation checkpointing and torch.compile add to a weight's name.
_WRAPPERS = re.compile(r"\b(base_model\.model|base_layer|original_module|_\w+_wrapped_module|_orig_mod)\.")


def measure_tokens(processing_class: Any, chat_template_kwargs: Mapping[str, Any]) -> Tokens:
    tokenizer = getattr(processing_class, "tokenizer", processing_class)
    content = QUESTION if tokenizer is processing_class else [{"type": "text", "text": QUESTION}]
    options, text = {"tokenize": False, "add_generation_prompt": True, **chat_template_kwargs}, None
    if getattr(processing_class, "chat_template", None):
        with suppress(TemplateError), patch("transformers.utils.chat_template_utils.datetime", _ONE_DAY):
            text = processing_class.apply_chat_template([{"role": "user", "content": content}], **options)
    return Tokens(
        text,
        None if text is None else list(tokenizer(text, add_special_tokens=False)["input_ids"]),
        list(tokenizer(QUESTION)["input_ids"]),
        hashlib.sha256(json.dumps(sorted(tokenizer.get_vocab().items())).encode()).hexdigest()[:16],
        tokenizer.eos_token,
    )


def probe_tokens(tokenizer: Any, config: Any, prompt: list[int] | None = None) -> tuple[list[int], list[int]]:
    """The ids to read, and the columns of the logits to keep. Both end with the vocabulary's last, added tokens."""
    text = config.get_text_config()
    size = min(len(tokenizer), text.vocab_size)
    question, last = prompt or tokenizer(QUESTION)["input_ids"], list(range(size))[-_LAST_TOKENS:]
    question = question[: _POSITIONS // 2] + question[_POSITIONS // 2 :][-_POSITIONS // 2 :]  # A template's two ends.
    ids = [token for token in question if token < size] + [token for token in last if token not in question]
    return ids[: getattr(text, "max_position_embeddings", None)], [*range(0, size, -(-size // _COLUMNS)), *last]


def measure_logits(model: Any, ids: list[int], columns: list[int], device: Any, dtype: Any = None) -> Logits:
    """One forward pass that leaves the model and the random state as they were. `dtype` is that of any autocast."""
    device = torch.device(device)
    ids_BT = torch.tensor([ids], device=device)
    own_rng = {"devices": []} if device.type == "cpu" else {"devices": [device], "device_type": device.type}
    with torch.no_grad(), torch.random.fork_rng(**own_rng), _evaluating(model):
        logits_TV = model(input_ids=ids_BT, attention_mask=torch.ones_like(ids_BT), use_cache=False).logits[0]
    logits_TC = logits_TV[:, columns].cpu().double()
    rows = (logits_TC - logits_TC.mean(1, keepdim=True)).tolist()
    used = {dtype, logits_TV.dtype, *(each.dtype for each in model.parameters())}
    precision: Dtype = "float32"
    # Quantized layers compute in any precision. An accelerator may multiply float32 with float16's ten bits.
    if torch.bfloat16 in used or any(map(_is_quantized, model.modules())):
        precision = "bfloat16"
    elif torch.float16 in used or device.type != "cpu":
        precision = "float16"
    return Logits(ids, columns, [[float(f"{value:.6g}") for value in row] for row in rows], precision)


def config_json(config: Any) -> dict[str, Any]:
    return without_paths(json.loads(config.to_json_string(use_diff=False)))


def sample_weights(model: Any, count: int = _WEIGHTS) -> dict[str, torch.Tensor]:
    """Values at fixed places in each weight, by the weight's name in the bare model."""
    samples: dict[str, torch.Tensor] = {}
    for name, module in model.named_modules():
        samples |= _own_weights(name, module, count)
    return samples


@contextmanager
def sampling_weights(model: Any, sharded: bool) -> Iterator[dict[str, torch.Tensor]]:
    """`sample_weights` of a live model. A sharded layer is whole only as it runs, so run the model inside."""
    samples: dict[str, torch.Tensor] = {}

    def sample(name: str, module: Any, *_: Any) -> None:
        samples.update(_own_weights(name, module, _WEIGHTS))

    with ExitStack() as hooks:
        for name, module in model.named_modules():
            if sharded:
                hooks.enter_context(module.register_forward_pre_hook(partial(sample, name)))
            else:
                sample(name, module)
        yield samples


def _own_weights(prefix: str, module: Any, count: int) -> dict[str, torch.Tensor]:
    samples = {}
    for name, weight in () if _is_quantized(module) else module.named_parameters(prefix, recurse=False):
        whole = type(weight.data) is torch.Tensor and weight.numel() and not weight.is_meta
        if whole and weight.is_floating_point():
            places = torch.arange(1, count + 1, device=weight.device) * _STRIDE % weight.numel()
            samples[_WRAPPERS.sub("", name)] = weight.detach().take(places).cpu()
            if count == _WEIGHTS and (isinstance(module, torch.nn.Embedding) or name.endswith("lm_head.weight")):
                # A single token's row may have been changed. Signs are counted, since no cast changes one.
                signs = weight.detach()[:, :_SIGN_COLUMNS].signbit().sum(0)
                samples[f"{_WRAPPERS.sub('', name)} (signs)"] = signs.float().cpu()
    return samples


def _is_quantized(module: Any) -> bool:
    return type(module).__module__.startswith("bitsandbytes")


@contextmanager
def _evaluating(model: Any) -> Iterator[None]:
    """Quantized layers keep their mode: on some CPUs, evaluation repacks their weights for good."""
    modes = {module: module.training for module in model.modules() if not _is_quantized(module)}
    try:
        for module in modes:
            module.training = False
        yield
    finally:
        for module, mode in modes.items():
            module.training = mode
