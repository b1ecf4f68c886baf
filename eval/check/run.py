"""Checking a run's config, or an A/B test's."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from liftrl.eval.ab.config import AbConfig, load_ab_config
from liftrl.eval.check.result import AbTest, Arm, Check
from liftrl.eval.check.verdict import gate_warnings, judge_reward
from liftrl.rewards.base.options import require
from liftrl.rewards.judge import Judge
from liftrl.rewards.scoring.health import Health
from liftrl.rewards.scoring.scorer_set import ScorerSet
from liftrl.train.config.files import read_yaml, recipes
from liftrl.train.config.load import RunConfig, beta_warning, load_config, process_count, prompts_per_batch

_AB_KEYS = {"base", "arms", "sweep"}


def check_config(
    source: str | Path | Mapping[str, Any], overrides: Sequence[str] = (), groups: int | None = None
) -> Check:
    """Sample a few groups from a config's start model, and say whether its run can learn. No run is started.

    `source` and `overrides` are as `liftrl train` or `liftrl ab` takes them. `groups` is the least to sample.
    """
    require(groups is None or groups > 0, "--groups", groups, "at least 1")
    if isinstance(source, Mapping) or not _is_ab(source):
        return _check({"": load_config(source, overrides)}, "", groups, None)
    test = load_ab_config(source, overrides)
    arms = {run.arm: load_config(run.values) for run in test.runs if run.seed == test.plan.seeds[0]}
    # The arms share their start model, so one samples for all: that which needs the most columns, and has a gate.
    sampled = max(arms, key=lambda arm: (*_demands(arms[arm]), arm == test.plan.control))
    return _check(arms, sampled, groups, test)


def _is_ab(source: str | Path) -> bool:
    is_run_folder = Path(source).is_dir() and str(source) not in recipes()
    return not is_run_folder and not _AB_KEYS.isdisjoint(read_yaml(source))


def _demands(config: RunConfig) -> tuple[bool, ...]:
    return bool(config.reward_funcs.names), bool(config.reward.scorers), config.reconsider.mode != "off"


def _check(configs: Mapping[str, RunConfig], sampled: str, groups: int | None, test: AbConfig | None) -> Check:
    # Each import waits for the checks before it, so that bad input is reported without loading torch.
    config = configs[sampled]
    needed = prompts_per_batch(config.grpo, process_count())

    from liftrl.train.run.named_sets import load_named_sets
    from liftrl.train.run.problems import as_model_takes, load_problems, require_a_batch, require_image_input

    problems, held_out = load_problems(config)
    require_a_batch(config, problems, needed)
    sets = load_named_sets(config)
    evaluated = [*held_out, *(row for rows in sets.values() for row in rows)]

    for judge in {repr(each.judge): each.judge for each in configs.values() if each.judge}.values():
        Judge(judge).check()
    for one in configs.values():
        ScorerSet(one.reward).check_servers()

    from liftrl.eval.check.rehearsal import Rehearsal
    from liftrl.eval.runs.room import require_run_room
    from liftrl.train.run.start_model import start_codec

    codec = start_codec(config)
    require_image_input(config, [*problems, *evaluated], codec.takes_images)
    problems, held_out = (as_model_takes(rows, config, codec.chats) for rows in (problems, held_out))
    sets = {name: as_model_takes(rows, config, codec.chats) for name, rows in sets.items()}
    require_run_room(config, codec, problems, held_out, sets)
    with TemporaryDirectory(prefix="liftrl-check-") as scratch:
        rehearsal = Rehearsal(config, codec, problems, Path(scratch), groups)
        scored = {arm: rehearsal.scored(each) for arm, each in configs.items()}
    arms = {}
    for name, each in scored.items():
        grpo = configs[name].grpo
        arm = judge_reward(
            each.health, each.weights, each.others, bool(grpo.get("mask_truncated_completions")), each.circular
        )
        settings = beta_warning(configs[name]), rehearsal.rounding_warning(configs[name])
        arms[name] = replace(arm, warnings=[*filter(None, settings), *arm.warnings])

    health, gate, steps = scored[sampled].health, rehearsal.gate(), rehearsal.steps
    drift_rollouts = (math.ceil(steps / config.drift.every) + 1) * len(evaluated) * config.drift.samples
    seconds = steps * rehearsal.seconds_per_step + drift_rollouts * rehearsal.seconds_per_rollout
    return Check(
        can_learn=all(arm.can_learn for arm in arms.values()),
        groups=len(health.groups),
        rollouts=sum(map(len, health.groups)),
        accuracy=health.rate("correct"),
        answer_rate=health.rate("answered"),
        confidence_rate=health.rate("states_confidence"),
        reasoning_rate=health.rate("reasons"),
        examples=rehearsal.examples(),
        cut_off_rate=health.rate("cut_off"),
        terms={name: term for arm in (*arms.values(), arms[sampled]) for name, term in arm.terms.items()},
        gate=gate,
        seconds_per_step=rehearsal.seconds_per_step,
        steps=steps,
        projected_seconds=seconds,
        ab=_ab_test(test, sampled, arms, health, (len(held_out), config.drift.samples), seconds) if test else None,
        warnings=gate_warnings(gate) + _named_warnings(arms) + _seed_warnings(test),
    )


def _named_warnings(arms: Mapping[str, Arm]) -> list[str]:
    """Each warning once, after the names of the arms that it is about unless it is about all."""
    about: dict[str, list[str]] = {}
    for name, arm in arms.items():
        for warning in arm.warnings:
            about.setdefault(warning, []).append(name)
    return [text if len(names) == len(arms) else f"{', '.join(names)}: {text}" for text, names in about.items()]


def _seed_warnings(test: AbConfig | None) -> list[str]:
    return ["One seed cannot give a verdict. List at least three in `seeds`."] * bool(test and len(test.plan.seeds) < 2)


def _ab_test(
    test: AbConfig, sampled: str, arms: dict[str, Arm], health: Health, evaluated: tuple[int, int], seconds: float
) -> AbTest:
    from liftrl.eval.check.power import detectable_accuracy

    verdicts = [[one.correct for one in group if one.correct is not None] for group in health.groups]
    seeds = len(test.plan.seeds)
    detectable = detectable_accuracy(verdicts, *evaluated, seeds, len(test.plan.pairs))
    return AbTest(sampled, arms, seeds, detectable, seconds * math.ceil(len(test.runs) / test.parallel))
