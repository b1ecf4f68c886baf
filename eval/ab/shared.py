"""The settings that arms must share, for a difference between them to be the arm's doing."""

import dataclasses
import os
from collections.abc import Mapping
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from liftrl.rewards.base.secrets import without_secrets
from liftrl.train.config.drift import DriftConfig
from liftrl.train.config.files import changed_keys
from liftrl.train.config.load import stored_tags
from liftrl.train.config.sections import GeneratorConfig, WarmupConfig
from liftrl.train.prompts import default_system_prompt

DATA, ORDER, STEPS, DRIFT, LABELLER = "data", "data order", "training steps", "evaluation", "evaluation's labeller"
_SHARED = {
    "start model": (
        *("model_name_or_path", "model_revision", "model_init_kwargs*", "resume_from_checkpoint"),
        *("load_in_*", "*bnb_*", "warmup.*"),
    ),
    DATA: ("dataset_*", "eval_dataset*", "*_column", "benchmark", "encoding", "task", "generator.*"),
    ORDER: ("data_seed", "shuffle_dataset"),
    STEPS: ("max_steps",),
    DRIFT: ("drift.*",),
    "evaluation's prompt": ("system_prompt", "prompt_template", "chat_template*", "processor_kwargs*"),
    "evaluation's sampling": (
        *("top_k", "top_p", "min_p", "repetition_penalty", "generation_kwargs*"),
        *("vllm_structured_outputs_regex", "vllm_max_model_length"),
        *("tools", "environment_factory", "max_tool_calling_iterations"),
    ),
    "evaluation's grading": ("reward.correctness", "reward.right_at"),
    "marks": ("tags.*",),
}
# What the drift section leaves unset, an evaluation takes from training.
INHERITED = {"temperature": "temperature", "max_completion_length": "max_tokens"}
_EPOCH_LENGTH = (
    *("num_train_epochs", "per_device_train_batch_size", "gradient_accumulation_steps", "generation_batch_size"),
    *("steps_per_generation", "num_generations", "num_iterations"),
)
_DEFAULTS = {
    "temperature": 1,
    "top_p": 1,
    "top_k": 0,
    "repetition_penalty": 1,
    "shuffle_dataset": True,
    "max_steps": -1,
    "reward.right_at": 1,
    **{
        f"{name}.{field.name}": field.default
        for name, section in (("drift", DriftConfig), ("warmup", WarmupConfig), ("generator", GeneratorConfig))
        for field in dataclasses.fields(section)
    },
}


def unshared_settings(one: Mapping[str, Any], other: Mapping[str, Any]) -> dict[str, str]:
    """Each dotted key that two configs should agree in and do not, with what it changes."""
    one, other = _effective(one), _effective(other)
    shared = dict(_SHARED)
    for key, own in INHERITED.items():
        if one[f"drift.{own}"] is None:
            shared[f"evaluation, since drift.{own} is not set"] = (key,)
    if one["max_steps"] <= 0:
        shared[f"{STEPS}, since max_steps is not set"] = _EPOCH_LENGTH
    if one["warmup.steps"]:
        shared["start model, since the warm-up uses it"] = ("use_peft", "use_*ora", "lora_*")
    if one["drift.labeller"] == "judge":
        shared[LABELLER] = ("judge.*",)
    return {
        key: kind
        for key in changed_keys(one, other)
        for kind, patterns in shared.items()
        if any(fnmatchcase(key, pattern) for pattern in patterns)
    }


def listed(unshared: Mapping[str, str]) -> str:
    return ", ".join(f"{key} ({kind})" for key, kind in unshared.items())


def flattened(values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested settings by dotted key."""
    flat: dict[str, Any] = {}
    for key, value in values.items():
        flat |= flattened(value, f"{prefix}{key}.") if isinstance(value, Mapping) else {f"{prefix}{key}": value}
    return flat


def _effective(values: Mapping[str, Any]) -> dict[str, Any]:
    """With defaults filled in, so that spelling one out is no difference, and switching one off is."""
    tags = stored_tags(values)
    flat = flattened({**without_secrets(values), "tags": tags.to_json() if tags else {}})
    if isinstance(model := flat.get("model_name_or_path"), str):
        flat["model_name_or_path"] = model_identity(model)
    resumed = flat.pop("resume_from_checkpoint", None)
    if isinstance(resumed, str) and Path(resumed).resolve().parent != Path(flat.get("output_dir", "")).resolve():
        flat["resume_from_checkpoint"] = model_identity(resumed)  # Another run's weights.
    given = {key: value for key, value in flat.items() if value is not None or key == "system_prompt"}
    return {**_DEFAULTS, "system_prompt": default_system_prompt(tags), **given}


def model_identity(name: str) -> str:
    """The same for every way of writing one folder's path."""
    return os.path.realpath(name) if os.path.isdir(name) else os.path.normpath(name)
