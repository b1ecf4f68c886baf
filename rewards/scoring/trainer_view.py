"""What a reward may know of a TRL trainer: its ranks, groups, tokenizer, environment and state."""

import asyncio
import functools
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

from liftrl.rewards.base.errors import InputError
from liftrl.rewards.base.fingerprint.keep import GRADING_ATTRIBUTE, keep_fingerprint
from liftrl.rewards.base.secret_arguments import keep_secrets
from liftrl.rewards.parsing.tokens import PROMPT_END, Decoder
from liftrl.rewards.records import Tags, Text
from liftrl.rewards.scorers.protocol import Policy
from liftrl.rewards.scoring.groups import Groups
from liftrl.rewards.scoring.rollout import Rollout, read_episode
from liftrl.rewards.scoring.settings import refuse_frozen, refuse_rounded_updates, refuse_two_start_tokens

Item = TypeVar("Item")
_ENVIRONMENT_REWARD = "GRPOTrainer.__init__.<locals>.get_reward"


@dataclass(frozen=True, slots=True)
class Tokens:
    """This rank's batch as TRL sampled it. TRL passes a reward only `completions`."""

    prompts: Sequence[Sequence[int]]
    completions: list[list[int]]
    masks: Sequence[Sequence[int]] | None  # 1 for the model's own tokens, and 0 for the environment's.


class TrainerView:
    """Wraps a trainer. `PolicyView` adds sampling. `credits_tokens` is true only for `LiftGRPOTrainer`."""

    def __init__(self, trainer: Any, tokens: Tokens | None = None, credits_tokens: bool = False) -> None:
        self._trainer = trainer
        self.tokens = tokens
        self.credits_tokens = credits_tokens
        keep_fingerprint(trainer)
        keep_secrets(trainer.args)

    @property
    def rank(self) -> int:
        return int(self._trainer.accelerator.process_index)

    @property
    def ranks(self) -> int:
        return int(self._trainer.accelerator.num_processes)

    @property
    def training(self) -> bool:
        return bool(self._trainer.model.training)

    @property
    def group_size(self) -> int:
        return int(self._trainer.num_generations if self.training else self._trainer.num_generations_eval)

    @property
    def args(self) -> Any:
        return self._trainer.args

    @property
    def state(self) -> Any:
        return self._trainer.state

    @property
    def uses_tools(self) -> bool:
        """Whether it has `tools` or an `environment_factory`."""
        return bool(getattr(self._trainer, "tools", None) or getattr(self._trainer, "environment_factories", None))

    @property
    def environment_grades(self) -> bool:
        """Whether an environment has a `get_reward`."""
        return bool(self._environment_rewards)

    @property
    def loop(self) -> asyncio.AbstractEventLoop | None:
        """The event loop that the trainer's async tools use. None on the loop's own thread: waiting would deadlock."""
        inside = getattr(self._trainer, "async_loop_thread", None) is threading.current_thread()
        return None if inside else getattr(self._trainer, "async_loop", None)

    @property
    def tags(self) -> Tags | None:
        """The user's own marks, from the trainer's reward functions."""
        found = {tags for func in self._trainer.reward_funcs if isinstance(tags := getattr(func, "tags", None), Tags)}
        if len(found) > 1:
            raise InputError("The trainer's reward functions have different tags. Give them all the same ones.")
        return next(iter(found), None)

    @cached_property
    def codec(self) -> Decoder:
        return Decoder(*self._tokenizer_settings())

    @property
    def policy(self) -> Policy:
        trainer = self._trainer
        sharded = bool(trainer.is_fsdp_enabled or trainer.is_deepspeed_enabled)
        return Policy(
            trainer.model, self.codec, trainer.accelerator.device, lambda n: max(self.gather([n])[0]), sharded
        )

    def require_learning(self) -> None:
        """Refuse a model whose weights cannot move. The optimizer must have been made."""
        refuse_frozen(self._trainer)
        refuse_rounded_updates(self._trainer)

    def note_correctness(self, name: str, right_at: float) -> None:
        """Record the correctness function in saved models, so that later commands do not use the answer checkers."""
        setattr(self._trainer, GRADING_ATTRIBUTE, {"correctness": name, "right_at": right_at})

    def weight_of(self, reward: Any) -> float:
        """The reward's entry in `reward_weights`, or 1 if it is called through another function."""
        pairs = zip(self._trainer.reward_funcs, self._trainer.reward_weights.tolist(), strict=True)
        return next((float(weight) for func, weight in pairs if func is reward), 1.0)

    def gather(self, items: Sequence[Item]) -> tuple[list[Item], slice]:
        """All ranks' items in rank order, and this rank's slice of them. Every rank must pass the same number."""
        if self.ranks == 1:
            return list(items), slice(0, len(items))
        from accelerate.utils import gather_object

        return gather_object(list(items)), slice(self.rank * len(items), (self.rank + 1) * len(items))

    def groups(self, count: int) -> Groups:
        """The groups of a batch in which each rank has `count` rollouts."""
        size = self.group_size
        keys = [row // size for row in range(count * self.ranks)]
        return Groups(keys, slice(self.rank * count, (self.rank + 1) * count), lambda items: self.gather(items)[0])

    def read(self, prompts: Sequence[Text | None], ids: Sequence[list[int]]) -> list[Rollout]:
        """The completions that the trainer sampled itself, from their tokens."""
        codec, tokens = self.codec, self.tokens
        if tokens is None and (self.uses_tools or self._trainer.rollout_func is not None):
            raise InputError(
                "A reward was called where it cannot tell the model's tokens from the environment's, as happens "
                "inside an async function. Call it directly, or train with liftrl.train.LiftGRPOTrainer."
            )
        if tokens and not self.state.global_step:
            refuse_two_start_tokens(tokens.prompts, codec.tokenizer)
        masks: Sequence[Sequence[int] | None] = [None] * len(ids)
        if tokens is None:
            openings = [codec.prompt_opening(prompt or "") for prompt in prompts]
        else:
            # A function of the user's may pass on only some of the rows.
            rows = range(len(ids)) if ids == tokens.completions else list(map(tokens.completions.index, ids))
            opening = functools.cache(codec.opening)  # A group shares its prompt.
            openings = [opening(tuple(tokens.prompts[row][-PROMPT_END:])) for row in rows]
            masks = [tokens.masks[row] for row in rows] if tokens.masks else masks
        episodes = zip(prompts, openings, ids, masks, strict=True)
        return [Rollout(read_episode(codec, *episode)) for episode in episodes]

    def stand_in_for_environment(self, values: Sequence[float | None], paid: bool) -> None:
        """Make TRL's `get_reward` reward function return `values`. If already `paid`, it gets weight 0."""
        trainer, taken = self._trainer, self._environment_rewards
        for index in taken:

            def logged(environments: Sequence[Any], name: str = trainer.reward_func_names[index], **_: Any) -> Any:
                return [
                    v if type(each).__name__ == name else None for each, v in zip(environments, values, strict=True)
                ]

            logged.__qualname__ = _ENVIRONMENT_REWARD
            trainer.reward_funcs[index], trainer.reward_weights[index] = logged, float(not paid)

    @property
    def _environment_rewards(self) -> list[int]:
        funcs = self._trainer.reward_funcs
        return [index for index, func in enumerate(funcs) if getattr(func, "__qualname__", "") == _ENVIRONMENT_REWARD]

    def _tokenizer_settings(self) -> tuple[Any, Mapping[str, Any], Sequence[int], Tags | None]:
        trainer = self._trainer
        return trainer.processing_class, trainer.chat_template_kwargs, getattr(trainer, "eos_token_ids", ()), self.tags
