"""Sampling held-out episodes with a trainer's tools, environments or `rollout_func`, without changing its state."""

import copy
import math
import random
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any, NoReturn
from unittest.mock import patch

import torch
from transformers import set_seed
from trl import GRPOTrainer

from liftrl.rewards.base.errors import InputError
from liftrl.rewards.records import Text
from liftrl.rewards.scoring.rollout import ROLLOUT_COLUMN, Pass, read_episode
from liftrl.train.sampling.sampler import Request
from liftrl.train.trl_adapter.view import PolicyView

Row = Mapping[str, Any]


@dataclass(frozen=True, slots=True)
class Episode:
    problem: int  # The problem's index in the rows.
    sample: int
    row: Row  # With the prompt as `reset` left it, and any fields that a `rollout_func` added.
    parsed: Pass
    completion: Text  # As TRL gives it to a reward function.
    environment: Any


class EpisodeSampler:
    """TRL has no way to sample without training, so this starts a batch and stops it once the episodes are there."""

    def __init__(self, trainer: Any) -> None:
        self._trainer, self._view = trainer, PolicyView.of(trainer)
        # A separate pool, so that evaluation never resets the training environments.
        self._pool: dict[str | None, list[Any]] = defaultdict(list)
        self._size = int(trainer.args.per_device_train_batch_size * trainer.args.steps_per_generation)

    def is_needed(self, rows: Sequence[Row]) -> bool:
        """Whether an attempt is more than one plain reply. A `rollout_func` is tried on one batch, to see."""
        trainer = self._trainer
        if self._view.uses_tools or trainer.rollout_func is None:
            return self._view.uses_tools
        batch = [rows[n // trainer.num_generations % len(rows)] for n in range(self._size)]
        _, (_, _, masks, _, _, _, fields, *_) = self._generate(batch, None, None, 0)
        return ROLLOUT_COLUMN not in fields and (masks is not None or bool(fields))

    def batches(
        self, rows: Sequence[Row], samples: int, temperature: float, max_tokens: int, seed: int
    ) -> Iterator[list[Episode]]:
        """This rank's share of `samples` episodes for each row. Every rank must go through all batches.

        Grade a batch before you ask for the next, which resets its environments.
        """
        trainer, view, size = self._trainer, self._view, self._size
        whole = trainer.rollout_func is not None  # A `rollout_func` may expect full groups and batches, as in training.
        drawn = math.ceil(samples / trainer.num_generations) * trainer.num_generations if whole else samples
        places = [(problem, sample) for problem in range(len(rows)) for sample in range(drawn)]
        rng = random.Random(f"{seed} {view.rank}")
        for start in range(0, len(places), size * view.ranks):
            count = size if whole else min(size, math.ceil((len(places) - start) / view.ranks))
            # Each rank must sample equally many, so the last batch is filled up with episodes that are dropped.
            own = range(start + view.rank * count, start + (view.rank + 1) * count)
            batch = [rows[places[n % len(places)][0]] for n in own]
            prompts, sampled = self._generate(batch, temperature, max_tokens, rng.getrandbits(32))
            prompt_ids, ids, masks, completions, _, _, fields, *_ = sampled
            environments = trainer.environments or [None] * count
            episodes = []
            for i, n in enumerate(own):
                if n < len(places) and places[n][1] < samples:
                    added = {name: each[i] if isinstance(each, list) else each for name, each in fields.items()}
                    opening = view.codec.opening(prompt_ids[i])
                    parsed = read_episode(view.codec, prompts[i], opening, ids[i], masks and masks[i])
                    parsed = parsed.stopped_by(completions[i]) if view.uses_tools else parsed
                    row = {**batch[i], **added, "prompt": prompts[i]}
                    episodes.append(Episode(*places[n], row, parsed, completions[i], environments[i]))
            yield episodes

    def _generate(
        self, rows: Sequence[Row], temperature: float | None, max_tokens: int | None, seed: int
    ) -> tuple[list[Text], tuple[Any, ...]]:
        """The prompts with their environments' text, and what `GRPOTrainer._generate` returns for them."""
        trainer, generate = self._trainer, self._trainer._generate

        def stop_after(prompts: list[Text]) -> NoReturn:
            raise _Sampled(prompts, generate(prompts))

        changed: dict[str, Any] = {"_generate": stop_after, "_metrics": defaultdict(lambda: defaultdict(list))}
        changed |= {"_environment_pool": self._pool} if trainer.environment_factories else {}
        changed |= {} if temperature is None or max_tokens is None else self._sampling(temperature, max_tokens, seed)
        device, was_training = trainer.accelerator.device, trainer.model.training
        devices = {"devices": []} if device.type == "cpu" else {"devices": [device], "device_type": device.type}
        with ExitStack() as stack:
            stack.enter_context(patch.multiple(trainer, **changed))
            stack.enter_context(torch.random.fork_rng(**devices))
            stack.callback(trainer.model.train, was_training)
            trainer.model.eval()
            set_seed(seed)  # An environment or a tool may draw at random too.
            try:
                GRPOTrainer._generate_and_score_completions(trainer, copy.deepcopy(list(rows)))
            except _Sampled as sampled:
                return sampled.args[0], sampled.args[1]
        raise AssertionError("TRL scored a batch without sampling it.")

    def _sampling(self, temperature: float, max_tokens: int, seed: int) -> dict[str, Any]:
        """The trainer's attributes that make it sample at this temperature, and from this seed under vLLM too."""
        trainer, rng = self._trainer, random.Random(seed)
        overridden = not trainer._generate_single_turn.__module__.startswith(("trl.", "liftrl."))
        if trainer.rollout_func is not None or overridden or self._view.codec.takes_images:
            if (temperature, max_tokens) != (trainer.args.temperature, trainer.args.max_completion_length):
                raise InputError(
                    "These episodes can only be sampled as in training, since they hold images or your own code "
                    "samples them. Leave DriftCallback's temperature and max_tokens out."
                )
            return {"num_generations_eval": trainer.num_generations if trainer.rollout_func else 1}

        def one_turn(prompt_ids: list[list[int]], *_: Any, **__: Any) -> tuple[list[list[int]], None, None]:
            requests, sampler = list(map(Request, prompt_ids)), self._view.sampler()
            samples = sampler.sample(
                requests, max_tokens, temperature=temperature, seed=rng.getrandbits(31), entropy=False
            )
            return [sample.ids for sample in samples], None, None

        return {"_generate_single_turn": one_turn, "max_completion_length": max_tokens}


class _Sampled(BaseException):
    """Raised to return the episodes from inside TRL. A `BaseException`, so `except Exception` does not catch it."""
