"""Whether a run's problems fit its model's context, for `train` and `check`."""

from collections.abc import Mapping, Sequence
from typing import Any

from liftrl.train.config.load import LAB_MODEL, RunConfig
from liftrl.train.sampling.codec import Codec
from liftrl.train.sampling.context import context_length, read_context, require_room, row_prompts

Rows = Sequence[Mapping[str, Any]]


def require_run_room(config: RunConfig, codec: Codec, problems: Rows, held_out: Rows, sets: Mapping[str, Rows]) -> None:
    """Raise an error that lists the rows with no room for a completion. Pass rows from `as_model_takes`."""
    from trl import GRPOConfig

    context, grpo, drift = _context(config, codec), config.grpo, config.drift
    limit = grpo.get("max_completion_length", GRPOConfig.max_completion_length) or 1
    # Where TRL samples without the hook, only a colocated vLLM stops at the end of the context.
    by_trl = config.reconsider.mode == "off" and (
        grpo.get("use_vllm") or grpo.get("use_transformers_continuous_batching") or config.episodes
    )
    shortens = _colocated(grpo) or not by_trl
    require_room(row_prompts(problems), codec, context, limit, "max_completion_length", can_shorten=shortens)
    shared = (drift.max_tokens, "drift.max_tokens") if drift.max_tokens else (limit, "max_completion_length")
    require_room(row_prompts(held_out), codec, context, *shared)
    for name, rows in sets.items():
        own = drift.sets[name].max_tokens or shared[0]
        require_room(row_prompts(rows), codec, context, own, f"drift.sets.{name}.max_tokens")


def _colocated(grpo: Mapping[str, Any]) -> bool:
    return bool(grpo.get("use_vllm")) and grpo.get("vllm_mode", "colocate") == "colocate"


def _context(config: RunConfig, codec: Codec) -> int | None:
    if _colocated(config.grpo) and (asked := config.grpo.get("vllm_max_model_length") or 0) > 0:
        return int(asked)
    if config.model_name != LAB_MODEL:
        return read_context(config.model_name, **config.hub_options | (config.grpo.get("model_init_kwargs") or {}))

    import torch

    from liftrl.train.lab.model import lab_model

    with torch.device("meta"):  # No weights are allocated.
        return context_length(lab_model(codec.tokenizer).config)
