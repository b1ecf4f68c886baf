"""The trainer that a config describes."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
from datasets import Dataset
from trl import GRPOConfig, ModelConfig, get_peft_config, get_quantization_config
from trl.chat_template_utils import supports_tool_calling

from liftrl.rewards.base.errors import InputError
from liftrl.rewards.judge import Judge
from liftrl.rewards.scoring.reward import LiftReward
from liftrl.train.config.load import RunConfig
from liftrl.train.reconsider.hook import Reconsider
from liftrl.train.run.problems import Row
from liftrl.train.sampling.codec import Codec
from liftrl.train.sampling.models import suit_threads
from liftrl.train.trainer import LiftGRPOTrainer
from liftrl.train.trl_adapter.keys import grpo_keys

_CPU_SETTINGS = {"use_cpu": True, "bf16": False, "dataloader_pin_memory": False}


def grpo_arguments(config: RunConfig) -> Any:
    settings = {key: value for key, value in config.grpo.items() if key != "resume_from_checkpoint"}
    settings["reward_weights"] = list(config.reward_funcs.weights)
    if settings.get("use_cpu") or not torch.accelerator.is_available():
        # bf16 is several times slower on a CPU, and recomputing activations saves memory that is not short there.
        names = [name for name in ("activation_checkpointing", "gradient_checkpointing") if name in grpo_keys()]
        recompute: dict[str, Any] = {} if any(name in settings for name in names) else {names[0]: False}
        settings = {**_CPU_SETTINGS, **recompute, **settings}
    if settings.get("eval_strategy", "no") != "no":
        raise InputError("eval_strategy is not used: held-out problems are evaluated by `drift:`. Set drift.every.")
    try:
        return GRPOConfig(**settings)
    except (ValueError, TypeError) as error:
        raise InputError(f"TRL refuses this config: {error}") from error


def build_trainer(
    config: RunConfig,
    warm: Path,
    args: Any,
    codec: Codec,
    problems: Sequence[Row],
    judge: Judge | None,
    callbacks: Sequence[Any],
    trainer_class: type[LiftGRPOTrainer] = LiftGRPOTrainer,
) -> LiftGRPOTrainer:
    """`warm` is the warmed-up model's folder, where the config has a warm-up."""
    model = ModelConfig(**config.model)
    loading = {"dtype": model.dtype, "attn_implementation": model.attn_implementation}
    loading |= {} if config.warmup.steps else config.hub_options
    args.model_init_kwargs = {key: value for key, value in loading.items() if value} | (args.model_init_kwargs or {})
    if config.episodes and not supports_tool_calling(codec.processing_class):
        raise InputError(
            f"The chat template of {config.model_name} cannot call tools, which `tools` and `environment_factory` "
            "need. Use a model whose template can, such as Qwen3 or SmolLM3."
        )
    # With mode "off", still sample through the hook where possible, so that both arms of an A/B test share a sampler.
    trl_samples = config.reconsider.mode == "off" and (
        args.use_vllm or args.use_transformers_continuous_batching or config.episodes
    )
    if trl_samples or codec.takes_images:  # TRL then applies the chat template itself.
        problems = [{**row, "prompt": codec.as_template_takes(row["prompt"])} for row in problems]
    dataset = Dataset.from_list(list(problems), on_mixed_types="use_json")
    columns = [*problems[0], *["environments"] * bool(config.episodes.environment_factory)]
    trainer = trainer_class(
        str(warm) if config.warmup.steps else config.model_name,
        reward_funcs=[LiftReward(judge=judge, **vars(config.reward)), *config.reward_funcs.load(columns)],
        rollout_func=None if trl_samples else Reconsider(**asdict(config.reconsider)),
        **config.episodes.load(),
        args=args,
        train_dataset=dataset,
        processing_class=codec.processing_class,
        peft_config=get_peft_config(model),
        quantization_config=get_quantization_config(model),
        callbacks=list(callbacks),
    )
    suit_threads(trainer.model)
    return trainer
