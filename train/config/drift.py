"""The `drift:` section of a config: how a run is evaluated."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from liftrl.rewards.base.errors import InputError
from liftrl.rewards.base.options import Count, NotNegative, build_section, check_types, fit, require
from liftrl.train.config.sections import GeneratorConfig


@dataclass(frozen=True)
class SetConfig:
    """One entry of `drift.sets`. The top-level keys of the same names describe the training set only.

    Args:
        dataset_name: Required. A file, a hub or benchmark name, or a generator.
        dataset_config, dataset_split, benchmark, encoding, prompt_column, answer_column, solution_column, task: How to
            read it. The training set's values do not apply.
        generator: Changes to the `generator:` section, such as `{difficulty: hard}`. By default the next seed.
        problems: The size of a fixed random choice of its problems. By default `drift.problems`.
        max_tokens: The most tokens in a completion. By default `drift.max_tokens`.
    """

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
    problems: Count | None = None
    max_tokens: Count | None = None


@dataclass(frozen=True)
class DriftConfig:
    """The `drift:` section.

    Args:
        problems: How many problems to hold out.
        labeller: `rules`, or `judge` for the `judge:` section's model.
        sets: More sets to evaluate on: a mapping from each name to a source of problems, or to its settings.
        every, samples, temperature, max_tokens, seed, judge_sample, lift_reference: As for `DriftCallback`.
    """

    problems: Count = 200
    every: Count = 50
    samples: Count = 4
    temperature: NotNegative | None = None
    max_tokens: Count | None = None
    seed: int = 0
    labeller: Literal["rules", "judge"] = "rules"
    lift_reference: Literal["evidence", "baseline", "paper"] = "evidence"
    judge_sample: float | None = None
    sets: Any = None  # Becomes a `SetConfig` for each name.

    def __post_init__(self) -> None:
        check_types(self, "drift")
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
    build_section(GeneratorConfig, f"{place}.generator", config.generator or {})
    return config
