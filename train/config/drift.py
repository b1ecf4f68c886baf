"""The `drift:` section of a config: how a run is evaluated."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from liftrl.rewards.base.errors import InputError
from liftrl.rewards.base.options import build_section, check_types, fit, require
from liftrl.train.config.sections import GeneratorConfig


@dataclass(frozen=True)
class SetConfig:
    """One entry of `drift.sets`. The top-level keys of the same names describe the training set only."""

    dataset_name: str = ""
    dataset_config: str | None = None
    dataset_split: str | None = None
    benchmark: str | None = None
    encoding: str | None = None
    prompt_column: str | None = None
    answer_column: str | None = None
    solution_column: str | None = None
    task: str | None = None
    generator: dict[str, Any] | None = None
    problems: int | None = None
    max_tokens: int | None = None


@dataclass(frozen=True)
class DriftConfig:
    problems: int = 200
    every: int = 50
    samples: int = 4
    temperature: float | None = None
    max_tokens: int | None = None
    seed: int = 0
    labeller: Literal["rules", "judge"] = "rules"
    lift_reference: Literal["evidence", "baseline", "paper"] = "evidence"
    judge_sample: float | None = None
    sets: Any = None  # Becomes a `SetConfig` for each name.

    def __post_init__(self) -> None:
        check_types(self, "drift")
        _check_counts(self, "drift", "problems", "every", "samples", "max_tokens")
        require((self.temperature or 0) >= 0, "drift.temperature", self.temperature, "0 or more")
        check_judge_sample(
            self.judge_sample, "drift.judge_sample", None if self.labeller == "judge" else "drift.labeller"
        )
        given = {} if self.sets is None else self.sets
        wanted = "a mapping from each set's name to its problems, as in {ood: ood.jsonl}"
        require(isinstance(given, Mapping), "drift.sets", given, wanted)
        check_set_names(given, "drift.sets")
        sets = {name: _set(one, f"drift.sets.{name}") for name, one in given.items() if one is not None}
        object.__setattr__(self, "sets", sets)


def check_set_names(names: Iterable[Any], place: str) -> None:
    """A name becomes a folder, perhaps on a file system that ignores case, and a section in W&B."""
    seen = set()
    for name in names:
        if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z0-9][\w.-]{0,39}", name, re.ASCII):
            raise InputError(
                f"{place}: {name!r:.60} cannot name a set. Give text of up to 40 letters, digits and _ . -"
            )
        if name.lower() in seen:
            raise InputError(f"{place}: two sets are named {name}, and one would overwrite the other. Rename one.")
        seen.add(name.lower())


def check_judge_sample(share: Any, place: str, missing: str | None) -> None:
    """`missing` is the setting that should have named a judge, if none is named."""
    if share is None:
        return
    require(0 < fit(share, float, place) <= 1, place, share, "the share of traces to judge, such as 0.1")
    if missing:
        raise InputError(f"{place} is set, but there is no judge to label the sample. Name one with {missing}.")


def _set(given: Any, place: str) -> SetConfig:
    if isinstance(given, SetConfig):
        return given
    settings = given if isinstance(given, Mapping) else {"dataset_name": given}
    config = build_section(SetConfig, place, settings)
    check_types(config, place)
    require(bool(config.dataset_name), f"{place}.dataset_name", None, "a file, a hub data set or a benchmark's name")
    _check_counts(config, place, "problems", "max_tokens")
    build_section(GeneratorConfig, f"{place}.generator", config.generator or {})
    return config


def _check_counts(section: Any, place: str, *names: str) -> None:
    for name in names:
        value = getattr(section, name)
        require(value is None or value > 0, f"{place}.{name}", value, "at least 1")
