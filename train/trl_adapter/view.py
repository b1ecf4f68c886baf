"""The view of a trainer that the hook, the credit and the drift callback work through."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

from accelerate.utils import gather_object
from trl.models import unwrap_model_for_generation

from liftrl.rewards.base.errors import InputError
from liftrl.rewards.scoring.trainer_view import TrainerView
from liftrl.train.sampling.codec import Codec
from liftrl.train.sampling.sampler import Sampler
from liftrl.train.sampling.transformers_sampler import TransformersSampler
from liftrl.train.trl_adapter.version import require_tested_trl
from liftrl.train.trl_adapter.vllm_sampler import TrainerVLLMSampler


class PolicyView(TrainerView):
    """A `TrainerView` that can also sample from the policy and add to the trainer's logs."""

    def __init__(self, trainer: Any, credits_tokens: bool = False) -> None:
        require_tested_trl()
        super().__init__(trainer, credits_tokens=credits_tokens)

    @staticmethod
    def of(trainer: Any) -> "PolicyView":
        """`LiftGRPOTrainer`'s own view, or a new one of the stock trainer."""
        own = getattr(trainer, "view", None)
        return own if isinstance(own, PolicyView) else PolicyView(trainer)

    @cached_property
    def codec(self) -> Codec:
        return Codec(*self._tokenizer_settings())

    @property
    def completion_limit(self) -> int:
        if self.args.max_completion_length is None:
            raise InputError("Reconsider needs a token limit. Set max_completion_length.")
        return int(self.args.max_completion_length)

    def sampler(self) -> Sampler:
        """Samples from the current policy, on the backend and with the settings that it trains with."""
        trainer, args = self._trainer, self.args
        if trainer.use_vllm:
            return TrainerVLLMSampler(trainer, self.codec)
        if args.use_transformers_continuous_batching and trainer.rollout_func is not None and self.training:
            warnings.warn(
                "use_transformers_continuous_batching has no effect under Reconsider, which needs each step's entropy "
                "and so samples with `generate`. Remove it, or set use_vllm for faster sampling.",
                stacklevel=1,
            )
        sharded = self.ranks > 1 and (trainer._dist.is_fsdp or trainer._dist.is_zero3)
        return TransformersSampler(
            trainer.model,
            self.codec,
            max(args.per_device_train_batch_size * args.steps_per_generation, args.per_device_eval_batch_size),
            generation_config=trainer.generation_config,
            unwrap=self._unwrapped,
            device=trainer.accelerator.device,
            max_over_ranks=(lambda count: max(gather_object([count]))) if sharded else None,
        )

    def log_metric(self, name: str, value: float) -> None:
        """Add a figure to the trainer's next log."""
        self._trainer._log_metric(name, value)

    def count_tokens(self, tokens: int) -> None:
        """Add to TRL's `num_tokens`, which by itself counts only the prompts and the tokens that are trained on."""
        self.state.num_input_tokens_seen += tokens

    def log_column(self, name: str, values: list[Any]) -> None:
        """Add a column to the completions table, with a value for each of this rank's rollouts."""
        self._trainer._log_completion_extra(name, values)

    @contextmanager
    def _unwrapped(self) -> Iterator[Any]:
        trainer = self._trainer
        with (
            unwrap_model_for_generation(
                trainer.model_wrapped,
                trainer.accelerator,
                gather_deepspeed3_params=self.args.ds3_gather_for_generation,
                gradient_checkpointing_kwargs=self.args.gradient_checkpointing_kwargs,
            ) as model,
            trainer._dist.summon_full_params(trainer.model_wrapped, recurse=False),
        ):
            yield model
