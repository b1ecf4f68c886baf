"""Having a GRPO trainer save a fingerprint wherever it saves its model."""

import json
import logging
import math
from functools import wraps
from pathlib import Path
from typing import Any

from liftrl.rewards.base.fingerprint.record import FINGERPRINT_FILE, Fingerprint, write_fingerprint

logger = logging.getLogger(__name__)
_SAMPLING = ("temperature", "top_p", "top_k", "min_p", "repetition_penalty")
_STOP_STRINGS = ("stop_strings", "stop")  # Any other text among the sampling settings could be private.
GRADING_ATTRIBUTE = "liftrl_grading"  # Of a trainer: the fingerprint's `correctness` and `right_at`.
_MARK = "keeps_liftrl_fingerprint"


def keep_fingerprint(trainer: Any) -> None:
    """From now on, checkpoints and `trainer.save_model` hold one. Call it on every rank, as often as you like.

    No callback would do: none runs in `save_model`, and `on_save` comes after a checkpoint looks whole.
    """
    save_model = trainer.save_model
    if getattr(save_model, _MARK, False):
        return

    @wraps(save_model)
    def save_with_fingerprint(output_dir: Any = None, *args: Any, **options: Any) -> Any:
        folder, writes = Path(output_dir or trainer.args.output_dir), trainer.args.should_save
        if writes:
            (folder / FINGERPRINT_FILE).unlink(missing_ok=True)  # It is of the weights that are about to be replaced.
        saved = save_model(output_dir, *args, **options)
        try:
            fingerprint = take_fingerprint(trainer)
        except Exception as error:  # noqa: BLE001  # A model may raise anything, and the checkpoint matters more.
            logger.warning("%s has no fingerprint (%r), so an export of it cannot be verified.", folder, error)
        else:
            if writes:
                write_fingerprint(folder, fingerprint)
        return saved

    setattr(save_with_fingerprint, _MARK, True)
    trainer.save_model = save_with_fingerprint


def take_fingerprint(trainer: Any) -> Fingerprint:
    """Where the weights are sharded this is a collective, as `save_model` is."""
    import torch
    from torch.distributed.fsdp import FSDPModule

    from liftrl.rewards.base.fingerprint import measure

    model, args, accelerator = trainer.model, trainer.args, trainer.accelerator
    tokenizer = getattr(trainer.processing_class, "tokenizer", trainer.processing_class)
    sharded = trainer.is_fsdp_enabled or trainer.is_deepspeed_enabled
    autocast = {"bf16": torch.bfloat16, "fp8": torch.bfloat16, "fp16": torch.float16}.get(accelerator.mixed_precision)
    template_options = trainer.chat_template_kwargs or {}
    tokens = measure.measure_tokens(trainer.processing_class, template_options)
    probe = measure.probe_tokens(tokenizer, model.config, tokens.chat_ids)
    with measure.sampling_weights(model, sharded) as weights:
        # Not through DDP's wrapper, since many scripts call `save_model` on the main process alone.
        logits = measure.measure_logits(trainer.model_wrapped if sharded else model, *probe, args.device, autocast)
    for module in model.modules():
        if isinstance(module, FSDPModule):
            module.reshard()  # The outermost stays gathered until a backward pass.
    if not all(math.isfinite(value) for row in logits.values for value in row):
        raise ValueError("the model's logits are not finite")
    sampling = _plain({name: getattr(args, name) for name in _SAMPLING} | (args.generation_kwargs or {}))
    dtype: Any = {torch.bfloat16: "bfloat16", torch.float16: "float16"}.get(model.dtype, "float32")
    return Fingerprint(
        tokens=tokens,
        logits=logits,
        weights={name: _short(values) for name, values in weights.items() if values.isfinite().all()},
        config=measure.config_json(model.config),
        dtype=dtype,
        seed=args.seed,
        chat_template_kwargs=_plain(template_options),
        eos_ids=[token for token in trainer.eos_token_ids if token is not None],
        temperature=float(sampling.pop("temperature")),
        max_tokens=args.max_completion_length,
        sampling={name: value for name, value in sampling.items() if _numeric(value) or name in _STOP_STRINGS},
        tools=bool(trainer.tools or trainer.environment_factories),
        adapters=list(model.active_adapters) if hasattr(model, "get_base_model") else [],
        **getattr(trainer, GRADING_ATTRIBUTE, {}),
    )


def _short(values: Any) -> list[float]:
    """The fewest digits that give the same float32."""
    return [float(str(value)) for value in values.float().numpy()]


def _numeric(value: Any) -> bool:
    return all(map(_numeric, value)) if isinstance(value, list) else isinstance(value, int | float)


def _plain(settings: dict[str, Any]) -> dict[str, Any]:
    """Those that JSON can hold."""
    kept = json.loads(json.dumps(settings, skipkeys=True, default=lambda _: None))
    return {name: value for name, value in kept.items() if value is not None or settings[name] is None}
