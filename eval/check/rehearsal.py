"""A few real training steps at a learning rate of 0, so that a check samples, scores and costs what the run would."""

import asyncio
import inspect
import logging
import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from statistics import fmean
from typing import Any

import torch
from transformers import PrinterCallback, TrainerCallback
from trl import GRPOConfig

from liftrl.eval.check.result import Example, Gate
from liftrl.eval.check.rounding import rounding_warning
from liftrl.rewards.judge import Judge
from liftrl.rewards.scoring.health import LEAST_GROUPS, Health, seen_groups
from liftrl.rewards.scoring.reward import LiftReward
from liftrl.rewards.scoring.score import score
from liftrl.rewards.scoring.scored import Sampled, ScoredBatch
from liftrl.rewards.scoring.settings import refuse_rounded_updates
from liftrl.train.config.load import RunConfig, process_count
from liftrl.train.run.assemble import build_trainer, grpo_arguments
from liftrl.train.run.problems import Row
from liftrl.train.run.progress import quiet_libraries
from liftrl.train.run.start_model import warmed_up
from liftrl.train.sampling.codec import Codec
from liftrl.train.trainer import LiftGRPOTrainer
from liftrl.train.trl_adapter.cpu import quick_on_cpu
from liftrl.train.trl_adapter.vllm_sampler import TrainerVLLMSampler

logger = logging.getLogger(__name__)

GROUPS = 16
PATIENCE = 90  # Seconds, after which a slow model's check settles for `LEAST_GROUPS`.
TIMED_FOR = 20  # Seconds, after which a CPU is spared the backward passes: they only tell the time.
_STANDING_STILL = {
    "learning_rate": 0.0,
    "lr_scheduler_type": "constant",
    "lr_scheduler_kwargs": None,
    "logging_strategy": "steps",
    "logging_steps": 1,
    "save_strategy": "no",
    "report_to": "none",
    "log_completions": False,
    "push_to_hub": False,
    "disable_tqdm": True,
}


@dataclass(frozen=True)
class Scored:
    """What one config's rewards made of the rollouts."""

    health: Health
    weights: dict[str, float]
    others: dict[str, list[list[float]]]  # Each of its `reward_funcs` that has a weight, group by group.
    circular: set[str]


@dataclass
class _Batch:
    arguments: dict[str, Any]  # What TRL passed to the reward functions.
    scored: ScoredBatch
    others: list[list[float]] = field(default_factory=list)  # Each other function's rewards, of all ranks.


class _Recorder(LiftGRPOTrainer):
    """Keeps each batch, by a reward function of its own that comes last and weighs nothing."""

    def __init__(self, model: Any, *, reward_funcs: list[Any], args: Any, **options: Any) -> None:
        self.batches: list[_Batch] = []
        self.scored_at: list[float] = []
        self.only_samples = False
        args.reward_weights = [*args.reward_weights, 0.0]
        super().__init__(model, reward_funcs=[*reward_funcs, self.record], args=args, **options)

    def record(self, **arguments: Any) -> list[float]:
        self.scored_at.append(time.monotonic())
        assert self.scored is not None
        self.batches.append(_Batch(arguments, self.scored))
        return [0.0] * len(arguments["completions"])

    def compute_loss(self, *args: Any, **options: Any) -> Any:
        return torch.zeros((), requires_grad=True) if self.only_samples else super().compute_loss(*args, **options)

    def signals(self, call_rewards: Any, completions: list[list[int]]) -> Any:
        rewards_NF, signals = super().signals(call_rewards, completions)
        self.batches[-1].others = rewards_NF.T[1 : self.reward_funcs.index(self.record)].tolist()
        return rewards_NF, signals


class Rehearsal(TrainerCallback):  # type: ignore[misc]
    """Building one runs it. It writes only to `scratch` and to the warm-up's cache."""

    def __init__(
        self, config: RunConfig, codec: Codec, problems: Sequence[Row], scratch: Path, groups: int | None
    ) -> None:
        quiet_libraries()
        self.config, self._hurries = config, groups is None
        self._began: list[float] = []
        self._timed: list[float] = []  # The length of each step that was taken in full.
        still = replace(config, grpo={**config.grpo, **_STANDING_STILL, "output_dir": str(scratch)})
        # As in training: one process checks its settings before a long warm-up, and many warm up first.
        args = grpo_arguments(still) if process_count() == 1 else None
        warm = warmed_up(config, codec, problems) if config.warmup.steps else scratch
        self.args = args = args or grpo_arguments(still)

        prompts = args.generation_batch_size // args.num_generations
        steps_per_batch = args.steps_per_generation * args.num_iterations / args.gradient_accumulation_steps
        epoch = math.ceil(len(problems) // prompts * steps_per_batch)
        self.steps: int = args.max_steps if args.max_steps > 0 else math.ceil(args.num_train_epochs * epoch)
        # Some steps sample and others reuse a batch, so steps are timed in whole cycles. The first also starts up.
        self._cycle = math.ceil(steps_per_batch)
        wanted = math.ceil(math.ceil((groups or GROUPS) / prompts) * steps_per_batch)
        args.max_steps = max(wanted, 2 * self._cycle)

        trainer = build_trainer(config, warm, args, codec, problems, _judge(config), [self], _Recorder)
        assert isinstance(trainer, _Recorder)
        self._trainer, self._prompts = trainer, prompts
        trainer.remove_callback(PrinterCallback)
        trainer.reward_funcs[0].first_steps.watching = False  # The check says the same, from more groups.
        trainer.reward_funcs[0].samples_groups = False  # A critic's lift, and its cost once it has weight.
        with quick_on_cpu(trainer):
            trainer.train()

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        refuse_rounded_updates(self._trainer, _learning_rate(self.config))

    def on_step_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._began.append(time.monotonic())

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        trainer, now = self._trainer, time.monotonic()
        if not trainer.only_samples:
            self._timed.append(now - self._began[-1])
        if state.global_step % self._cycle:
            return
        groups, seconds = len(trainer.batches) * self._prompts, max(trainer.view.gather([now - self._began[0]])[0])
        logger.info("Sampled %d groups in %.0f s.", groups, seconds)
        trainer.only_samples = seconds > TIMED_FOR and args.device.type == "cpu" and trainer.view.ranks == 1
        if self._hurries and groups >= LEAST_GROUPS and seconds > PATIENCE:
            control.should_training_stop = True

    @property
    def seconds_per_step(self) -> float:
        return fmean(self._timed[self._cycle :] or self._timed)

    @property
    def seconds_per_rollout(self) -> float:
        """To sample and score one, without training on it."""
        marks = sorted([*self._began, *self._trainer.scored_at])
        seconds = [at - marks[marks.index(at) - 1] for at in self._trainer.scored_at]
        return fmean(seconds[1:] or seconds) / int(self.args.generation_batch_size)

    def gate(self) -> Gate | None:
        """None where the hook is switched off."""
        if self.config.reconsider.mode == "off":
            return None
        rollouts = [scored for batch in self._trainer.batches for scored in batch.scored.rollouts]
        rows, _ = self._trainer.view.gather([(len(each.rollout.first.ends), each.change) for each in rollouts])
        changes = [sign for _, sign in rows if sign is not None]

        def logged(name: str) -> float:
            key = f"reconsider/{name}"
            return fmean(log[key] for log in self._trainer.state.log_history if key in log)

        return Gate(
            str(self.config.reconsider.mode),
            logged("gate_rate"),
            logged("no_room_rate"),
            len(changes),
            changes.count(1),
            changes.count(-1),
            logged("second_pass_tokens") / fmean(tokens for tokens, _ in rows),
        )

    def rounding_warning(self, config: RunConfig) -> str | None:
        """Whether vLLM would round away the update at this config's learning rate. A collective."""
        sampler = self._trainer.view.sampler()
        if not isinstance(sampler, TrainerVLLMSampler):
            return None
        return rounding_warning(self._trainer.model, _learning_rate(config), self.steps, sampler.dtype)

    def examples(self) -> list[Example]:
        """The first right rollout and the first that is not, where there are such."""
        rollouts = [scored for batch in self._trainer.batches for scored in batch.scored.rollouts]
        firsts = {bool(each.correct): each for each in reversed(rollouts)}
        return [
            Example(each.rollout.first.trace.prompt, each.rollout.first.trace.text, each.correct, each.reward)
            for _, each in sorted(firsts.items(), key=lambda pair: not pair[0])
        ]

    def scored(self, config: RunConfig) -> Scored:
        """The rollouts under a config's rewards. Another config's than the rehearsed one scores them again."""
        view, own = self._trainer.view, config is self.config
        reward = self._trainer.reward_funcs[0] if own else LiftReward(judge=_judge(config), **vars(config.reward))
        health = Health(config.reward, reward.scorers.judge is not None, critics=tuple(reward.scorers.critics))
        others: dict[str, list[list[float]]] = {name: [] for name in config.reward_funcs.names}
        for batch in self._trainer.batches:
            batch = batch if own else self._again(batch, reward, config)
            health.add(seen_groups(batch.scored))
            for groups, values in zip(others.values(), batch.others, strict=True):
                groups += [values[at : at + view.group_size] for at in range(0, len(values), view.group_size)]
        if not config.reward_funcs.weights[0]:  # liftrl's reward then only grades, and none of its terms is paid.
            unpaid = [[replace(one, terms={}) for one in group] for group in health.groups]
            health = Health(replace(config.reward, beta=0.0), groups=unpaid)
        weights = dict(zip(others, config.reward_funcs.weights[1:], strict=True))
        paid = {name: groups for name, groups in others.items() if weights[name]}
        return Scored(health, reward.weights, paid, reward.scorers.fixed)

    def _again(self, batch: _Batch, reward: LiftReward, config: RunConfig) -> _Batch:
        view = self._trainer.view
        sampled = [Sampled(each.rollout, each.gold, each.row) for each in batch.scored.rollouts]
        verdicts = [[one.verdict for one in each.passes] for each in batch.scored.rollouts]
        scored, others = score(sampled, verdicts, batch.scored.groups, reward.scorers, reward.learned, view.policy), []
        for function in config.reward_funcs.load(batch.arguments):
            given = function(**batch.arguments)
            given = asyncio.run(given) if inspect.iscoroutine(given) else given
            others.append(view.gather([math.nan if value is None else float(value) for value in given])[0])
        return _Batch(batch.arguments, scored, others)


def _learning_rate(config: RunConfig) -> float:
    return float(config.grpo.get("learning_rate", GRPOConfig.learning_rate))


def _judge(config: RunConfig) -> Judge | None:
    return Judge(config.judge) if config.judge else None
