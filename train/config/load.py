"""A run's config, checked whole before anything heavy is imported."""

import dataclasses
import json
import logging
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from liftrl.rewards.base.errors import InputError
from liftrl.rewards.base.migrations import KEPT_DEFAULTS, with_defaults
from liftrl.rewards.base.options import build_section, fit, nearest, require
from liftrl.rewards.base.plugins import load_plugins
from liftrl.rewards.base.reward_functions import require_known
from liftrl.rewards.base.secrets import REDACTED, SECRETS_VARIABLE, drop_redacted, leaves, redact
from liftrl.rewards.base.stored_files import CHECKPOINT_PREFIX, read_run
from liftrl.rewards.grading import ANSWER, ENVIRONMENT
from liftrl.rewards.judge import JudgeConfig
from liftrl.rewards.parsing.tags import read_tags
from liftrl.rewards.records import Tags
from liftrl.rewards.scoring.config import RewardConfig
from liftrl.rewards.scoring.scorer_set import ScorerSet
from liftrl.rewards.scoring.settings import refuse_sequence_ratios, scaling_fault
from liftrl.train.config.drift import DriftConfig
from liftrl.train.config.episodes import Episodes
from liftrl.train.config.files import merge, parse_overrides, read_yaml, recipes
from liftrl.train.config.reward_funcs import RewardFuncs
from liftrl.train.config.sections import DataConfig, GeneratorConfig, WarmupConfig
from liftrl.train.prompts import default_system_prompt
from liftrl.train.reconsider.config import ReconsiderConfig
from liftrl.train.sampling.vllm.guard import refuse_biased_settings
from liftrl.train.trl_adapter.keys import grpo_keys, model_keys

logger = logging.getLogger(__name__)
LAB_MODEL = "generated:lab"
_SECTIONS: dict[str, Any] = {
    "reward": RewardConfig,
    "reconsider": ReconsiderConfig,
    "drift": DriftConfig,
    "judge": JudgeConfig,
    "warmup": WarmupConfig,
    "generator": GeneratorConfig,
}
_DATA_KEYS = tuple(field.name for field in dataclasses.fields(DataConfig))
_DEFAULTS = {"scale_rewards": "none", "report_to": "wandb", "log_completions": True, "num_completions_to_print": 0}
# TRL annotates these more narrowly than it reads them.
_LOOSE_KEYS = ("scale_rewards", "resume_from_checkpoint", "fsdp")


@dataclass(frozen=True)
class RunConfig:
    values: dict[str, Any]  # Everything, as plain data, secrets too: `redact` it before it is written.
    grpo: dict[str, Any]
    model: dict[str, Any]
    data: DataConfig
    reward: RewardConfig
    reconsider: ReconsiderConfig
    drift: DriftConfig
    judge: JudgeConfig | None
    warmup: WarmupConfig
    generator: GeneratorConfig
    reward_funcs: RewardFuncs = dataclasses.field(default_factory=RewardFuncs)
    episodes: Episodes = dataclasses.field(default_factory=Episodes)

    @property
    def needs_gold(self) -> bool:
        """Whether the problems must have gold answers. Unless told otherwise, an environment may grade them."""
        return self.reward.correctness == ANSWER or not (self.reward.correctness or self.episodes.environment_factory)

    @property
    def passes_columns(self) -> bool:
        """Whether a user's function or environment gets the problems' columns, under the source's own names."""
        return bool(self.reward_funcs.names or self.episodes.environment_factory or not self.needs_gold)

    @property
    def model_name(self) -> str:
        return str(self.model["model_name_or_path"])

    @property
    def tags(self) -> Tags | None:
        tags: Tags | None = self.reward.tags
        return tags

    @property
    def hub_options(self) -> dict[str, Any]:
        options = {
            "revision": self.model.get("model_revision"),
            "trust_remote_code": self.grpo.get("trust_remote_code"),
        }
        return {key: value for key, value in options.items() if value}

    @property
    def output_dir(self) -> Path:
        return Path(self.grpo["output_dir"])


def load_config(source: str | Path | Mapping[str, Any], overrides: Sequence[str] = ()) -> RunConfig:
    """The config in a file, a recipe, a run's folder or a mapping, with `--key value` words laid over it."""
    changes = parse_overrides(overrides)
    if isinstance(source, Mapping):
        return _build(merge(source, changes), Path())
    if str(source) not in recipes() and (began := read_run(source, as_stored=True).get("config")):
        return _build(merge({**began, "output_dir": str(source)}, changes), Path())
    values = merge({"output_dir": f"runs/{Path(source).stem}", **read_yaml(source)}, changes)
    try:
        return _build(values, Path(source).parent)
    except InputError as error:
        raise InputError(f"{source}: {error}") from None


def stored_tags(values: Mapping[str, Any]) -> Tags | None:
    """The marks that a config's plain values set, at the top or under `reward:`."""
    reward = values.get("reward")
    inner = reward.get("tags") if isinstance(reward, Mapping) else None
    if inner is not None and values.get("tags") is not None:
        raise InputError("tags and reward.tags are both set, and mean the same. Keep one.")
    return read_tags(values.get("tags")) or read_tags(inner, "reward.tags")


def beta_warning(config: RunConfig) -> str | None:
    """Two settings are called beta. A config that sets only TRL's may have meant the other."""
    if not config.grpo.get("beta") or "beta" in (config.values.get("reward") or {}):
        return None
    return (
        f"beta = {config.grpo['beta']} (--beta) is TRL's KL coefficient. The weight of liftrl's process terms is "
        f"reward.beta (--reward.beta), which stays at {config.reward.beta}. Set both to confirm that you mean this."
    )


def process_count() -> int:
    """How many processes the launcher started."""
    return int(os.environ.get("WORLD_SIZE", "1"))


def is_main_process() -> bool:
    return int(os.environ.get("RANK", "0")) == 0


def prompts_per_batch(grpo: Mapping[str, Any], processes: int) -> int:
    """How many problems each round of sampling takes. A batch must hold whole groups."""
    size, group = grpo.get("per_device_train_batch_size", 8), grpo.get("num_generations", 8)
    steps_key = "steps_per_generation" if grpo.get("steps_per_generation") else "gradient_accumulation_steps"
    steps = grpo.get(steps_key, 1)
    require(size > 0, "per_device_train_batch_size", size, "at least 1")
    require(steps > 0, steps_key, steps, "at least 1")
    require(group is not None and group > 1, "num_generations", group, "at least 2")
    batch, made_of = size * steps * processes, f"per_device_train_batch_size {size} × {steps_key} {steps}"
    made_of += f" × {processes} processes" if processes > 1 else ""
    if grpo.get("generation_batch_size"):
        batch, made_of = grpo["generation_batch_size"], "generation_batch_size"
    if batch % group:
        raise InputError(
            f"A batch of {batch} completions ({made_of}) does not divide into groups of num_generations = {group}. "
            f"Make it a multiple of {group}, or change num_generations."
        )
    return int(batch // group)


def _build(given: Mapping[str, Any], folder: Path) -> RunConfig:
    if given.keys() & {"arms", "sweep"}:
        raise InputError("this is an A/B config. Run it with `liftrl ab`.")
    values = _with_secrets({**_DEFAULTS, "output_dir": "runs/liftrl", **given})
    values = with_defaults(values, _kept_defaults(values))
    trl_types = {**grpo_keys(), **model_keys(), **dict.fromkeys(_LOOSE_KEYS, Any)}
    known = [*trl_types, *_DATA_KEYS, *_SECTIONS, "plugins", "tags", "reward_funcs", "tools", "environment_factory"]
    for key, value in values.items():
        if key not in known:
            raise InputError(f"Unknown key {key}. {_suggestion(str(key), known)}")
        if key in trl_types:
            as_text = trl_types[key] in (str, str | None) and type(value) in (int, float)
            values[key] = fit(str(value) if as_text else value, trl_types[key], key)
    for key, wanted in (("model_name_or_path", "a hub id or a model's folder"), ("output_dir", "a folder")):
        require(bool(values.get(key)), key, values.get(key), wanted)

    if "plugins" in values:
        paths = [Path(path) for path in fit(values["plugins"], tuple[str, ...], "plugins")]
        values["plugins"] = [str((folder / path if (folder / path).is_file() else path).resolve()) for path in paths]
        load_plugins(values["plugins"])
    episodes = Episodes.read(values)
    sections: dict[str, Any] = {"judge": None}
    for name, kind in _SECTIONS.items():
        settings = fit(values.get(name), dict[str, Any] | None, name)
        if name == "reward":
            settings = {**(settings or {}), "tags": stored_tags(values)}
        if name == "reconsider" and episodes and not settings:
            logger.info("An episode with tools gets no second pass, so reconsider.mode is off.")
            settings = {"mode": "off"}
        if settings or name != "judge":
            sections[name] = build_section(kind, name, settings or {})
    data: dict[str, Any] = {"system_prompt": default_system_prompt(sections["reward"].tags)}
    config = RunConfig(
        values,
        {key: value for key, value in values.items() if key in grpo_keys()},
        {key: value for key, value in values.items() if key in model_keys()},
        DataConfig(**data | {key: values[key] for key in _DATA_KEYS if key in values}),
        **sections,
        reward_funcs=RewardFuncs.read(values.get("reward_funcs"), values.get("reward_weights")),
        episodes=episodes,
    )
    _check_together(config)
    return config


def _with_secrets(values: Mapping[str, Any]) -> dict[str, Any]:
    """A stored config's redacted secrets come from the process that started this one, or else are left out."""
    handed = json.loads(os.environ.get(SECRETS_VARIABLE) or "{}")
    values = {**values, **{key: handed[key] for key, hidden in redact(handed).items() if values.get(key) == hidden}}
    redact(values)  # So that no message quotes them.
    if lost := dict.fromkeys(name for name, leaf in leaves(values) if isinstance(leaf, str) and REDACTED in leaf):
        flags = ", ".join(f"--{name}" for name in lost)
        logger.warning("Secrets are not stored, so this run goes on without them. If it needs them, give %s.", flags)
    return dict(drop_redacted(values))


def _kept_defaults(values: Mapping[str, Any]) -> dict[str, Any]:
    """The old defaults of the stored run that this config would resume."""
    asked = values.get("resume_from_checkpoint")
    folder = Path(asked).parent if isinstance(asked, str) else Path(str(values["output_dir"]))
    record = read_run(folder) if any(folder.glob(f"{CHECKPOINT_PREFIX}*")) else {}
    resumes = isinstance(asked, str) or record.get("status") != "finished"
    return dict(record.get(KEPT_DEFAULTS, {})) if resumes else {}


def _check_together(config: RunConfig) -> None:
    refuse_sequence_ratios(config.grpo.get("importance_sampling_level"))
    ScorerSet(config.reward)
    scaling = config.grpo["scale_rewards"], config.grpo.get("multi_objective_aggregation")
    if config.reward_funcs.weights[0] and (fault := scaling_fault(config.reward, *scaling, credits_tokens=True)):
        raise InputError(fault)
    _check_grading(config)
    if config.drift.labeller == "judge" and config.judge is None:
        raise InputError("drift.labeller is judge, but there is no `judge:` section. Add one, with judge.model.")
    if config.model_name == LAB_MODEL and not config.warmup.steps:
        raise InputError(f"{LAB_MODEL} starts untrained, so it needs a warm-up. Set warmup.steps.")
    if config.reconsider.mode != "off":
        refuse_biased_settings(config.grpo)


def _check_grading(config: RunConfig) -> None:
    correctness, episodes = config.reward.correctness, config.episodes
    if correctness == ENVIRONMENT and not episodes.environment_factory:
        raise InputError("reward.correctness is environment, but there is none. Name it with environment_factory.")
    if correctness not in (None, ANSWER, ENVIRONMENT):
        require_known(fit(correctness, str, "reward.correctness"), "reward.correctness", (ANSWER, ENVIRONMENT))
    if episodes and config.data.prompt_template:
        raise InputError("Tools and environments need chat prompts, and prompt_template makes plain text. Remove it.")
    if episodes and config.warmup.steps and config.model_name != LAB_MODEL:
        raise InputError(
            "The warm-up's examples call no tools, so it would teach the model to do without them. Set warmup.steps to "
            "0, and start from a model that can already call tools and state a confidence."
        )
    if episodes and config.reconsider.mode != "off":
        raise InputError(
            "An episode with `tools` or an `environment_factory` cannot get a second pass. Set reconsider.mode to off."
        )


def _suggestion(key: str, known: Sequence[str]) -> str:
    for name, kind in _SECTIONS.items():
        if key in {field.name for field in dataclasses.fields(kind)}:
            return f"Did you mean {name}.{key}?"
    return nearest(key, known)
