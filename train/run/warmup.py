"""The supervised warm-up that teaches the trace format before GRPO."""

import gc
import logging
import math
import random
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import torch
from peft import get_peft_model, get_peft_model_state_dict, set_peft_model_state_dict
from tqdm.auto import trange
from trl import ModelConfig, get_peft_config, get_quantization_config

from liftrl.rewards.base.errors import InputError
from liftrl.rewards.scorers.loading import own_device
from liftrl.train.config.load import LAB_MODEL, RunConfig
from liftrl.train.config.sections import WarmupConfig
from liftrl.train.demos import Demo
from liftrl.train.lab.model import lab_model, lab_optimizers
from liftrl.train.reconsider.styles import CUES, Style, build_bridge
from liftrl.train.sampling.codec import Codec
from liftrl.train.sampling.context import context_length
from liftrl.train.sampling.models import load_model, suit_threads
from liftrl.train.sampling.sampler import Request

logger = logging.getLogger(__name__)
DemosFor = Callable[[Any], Callable[[int], Demo]]  # Takes the start model, and returns a function from index to demo.
_IGNORED = -100


class _Row(NamedTuple):
    request: Request
    labels: list[int]


def warmed_model(config: RunConfig, codec: Codec, demos: DemosFor) -> Any:
    """The start model after its warm-up, on the CPU and with any adapter merged in."""
    torch.manual_seed(config.warmup.seed)
    if config.model_name == LAB_MODEL:
        model = lab_model(codec.tokenizer)
        warm_up(model, codec, demos(model), config.warmup, from_scratch=True)
        return model
    device = torch.device("cpu") if config.grpo.get("use_cpu") else own_device()
    if device.index is not None:
        torch.accelerator.set_device_index(device.index)
    model = _warmed_on(device, config, codec, demos)
    # vLLM sizes its KV cache by the free GPU memory, so release what torch has cached.
    gc.collect()
    if device.type != "cpu":
        torch.get_device_module(device.type).empty_cache()
    return model


def _warmed_on(device: torch.device, config: RunConfig, codec: Codec, demos: DemosFor) -> Any:
    settings = ModelConfig(**config.model)
    adapter, quantization = get_peft_config(settings), get_quantization_config(settings)
    if quantization is not None and adapter is None:
        raise InputError("A model that is loaded in 4 or 8 bits can only be trained through LoRA. Set use_peft: true.")
    # Trained weights need float32, or small updates round away. PEFT keeps adapter weights in float32 itself.
    dtype = settings.dtype if adapter is not None and device.type != "cpu" else "float32"
    options = {"dtype": dtype, **config.hub_options}
    quantised = {} if quantization is None else {"quantization_config": quantization}
    model, _ = load_model(config.model_name, device=device, **options, **quantised)
    demo = demos(model)
    if adapter is not None:
        model = get_peft_model(model, adapter)
    warm_up(model, codec, demo, config.warmup)
    if quantization is not None:
        # Merged into quantised weights, the adapter would be rounded away. The trainer quantises the result itself.
        learned = get_peft_model_state_dict(model)
        model = get_peft_model(load_model(config.model_name, device="cpu", **options)[0], get_peft_config(settings))
        set_peft_model_state_dict(model, learned)
    return (model if adapter is None else model.merge_and_unload()).to("cpu")


def warm_up(
    model: Any, codec: Codec, demo: Callable[[int], Demo], config: WarmupConfig, from_scratch: bool = False
) -> None:
    """Train `model` in place on demos 0, 1, 2 and so on. `from_scratch` is for the lab's model."""
    rng = random.Random(config.seed)
    trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
    optimizers = (
        lab_optimizers(model, config.learning_rate)
        if from_scratch
        else [torch.optim.AdamW(trained, config.learning_rate)]
    )
    ramp = max(config.steps // 20, 1)
    context, too_long = context_length(model.config) or math.inf, 0
    suit_threads(model)
    model.train()
    for step in (bar := trange(config.steps, desc="Warm-up", mininterval=1)):
        rows = [_encode(codec, demo(step * config.batch_size + i), rng) for i in range(config.batch_size)]
        fitting = [row for row in rows if len(row.labels) <= context]
        rows, too_long = fitting, too_long + len(rows) - len(fitting)
        learned = sum(label != _IGNORED for row in rows for label in row.labels)
        # Two parts by length, since a few long demos would double the padding of the others.
        rows.sort(key=lambda row: len(row.labels))
        cut, loss = len(rows) * 3 // 4, 0.0
        for part in filter(None, (rows[:cut], rows[cut:])):
            inputs = _collate(codec, part, model.device)
            share = model(**inputs, num_items_in_batch=learned, use_cache=False).loss
            share.backward()
            loss += share.item()
        torch.nn.utils.clip_grad_norm_(trained, 1.0)
        rate = config.learning_rate * min((step + 1) / ramp, 1.0, 2 * (1 - step / config.steps))
        for optimizer in optimizers:
            optimizer.param_groups[0]["lr"] = rate
            optimizer.step()
            optimizer.zero_grad()
        bar.set_postfix(loss=f"{loss:.3f}", refresh=False)
    model.eval()
    if too_long:
        text = f"{too_long:,} of the warm-up's examples are longer than the model's context of {context:,} tokens"
        if too_long == config.steps * config.batch_size:
            raise InputError(f"All {text}. Shorten the solutions, or set warmup.steps to 0.")
        logger.warning("%s, and were left out.", text)


def _encode(codec: Codec, demo: Demo, rng: random.Random) -> _Row:
    """The demo's tokens as one request, and their labels. Prompts and cues are not learned."""
    request = codec.encode(demo.prompt, demo.images)
    request = replace(request, ids=request.ids + codec.tokens(demo.given))
    text = demo.first.removeprefix(codec.opening(request.ids).strip())
    ids = [*codec.tokens(text), codec.eos_ids[0]]
    labels = list(ids) if demo.learn_first else [_IGNORED] * len(ids)
    if demo.reply is not None:
        style: Style = "turn" if codec.chats and not isinstance(demo.prompt, str) and rng.random() < 0.3 else "continue"
        bridge = build_bridge(codec, request, ids, rng.choice(list(CUES)), style)
        reply = [*codec.tokens(demo.reply), codec.eos_ids[0]]
        ids = ids[: bridge.kept] + bridge.cue_ids + reply
        labels = labels[: bridge.kept] + [_IGNORED] * len(bridge.cue_ids) + reply
    whole = Request(request.ids + ids, request.images, request.messages)
    return _Row(whole, [_IGNORED] * len(request.ids) + labels)


def _collate(codec: Codec, rows: Sequence[_Row], device: Any) -> dict[str, Any]:
    inputs = codec.model_inputs([row.request for row in rows], device)
    width = inputs["input_ids"].size(1)
    labels = [[_IGNORED] * (width - len(row.labels)) + row.labels for row in rows]
    return {**inputs, "labels": torch.tensor(labels, device=device)}
