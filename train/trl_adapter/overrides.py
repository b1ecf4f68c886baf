"""Every override of `GRPOTrainer`'s private methods, so that a new TRL release needs a review of this folder alone."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from accelerate.utils import is_peft_model
from numpy.typing import NDArray
from trl import GRPOTrainer
from trl.extras.profiling import ProfilingContext

from liftrl.rewards.scoring.trainer_view import Tokens
from liftrl.train.balance import Balance, squared_gradient
from liftrl.train.calibration import SHARED_WEIGHT, ConfidenceTarget, candidate_tokens, confidence_loss
from liftrl.train.sampling.context import context_length, limits_within
from liftrl.train.sampling.transformers_sampler import own_settings_hidden
from liftrl.train.trl_adapter.completions_table import plain_messages_in_wandb
from liftrl.train.trl_adapter.prompt_tokens import tokenize_prompts
from liftrl.train.trl_adapter.sharding import whole_weights
from liftrl.train.trl_adapter.version import require_tested_trl
from liftrl.train.trl_adapter.view import PolicyView

_TARGETS = "liftrl_confidence_targets"
_ROUNDING = 1e-6


@dataclass(frozen=True, slots=True)
class Signal:
    """What one completion is trained on."""

    advantages_T: NDArray[np.float64]
    shown: float  # What the completions table gives as its advantage.
    targets: Sequence[ConfidenceTarget] = ()


def profiler_inside(guard: Any) -> AbstractContextManager[Any]:
    """Wrap TRL's profiling logs in `guard` within this context. They go straight to W&B, in the middle of a step."""
    return patch.object(ProfilingContext, "_log_metrics", guard(ProfilingContext._log_metrics))


class BridgedGRPOTrainer(GRPOTrainer):  # type: ignore[misc]
    """`GRPOTrainer` with advantages by token, the confidence loss, exact resumption and whole saved models."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        require_tested_trl()
        super().__init__(*args, **kwargs)
        self.view = PolicyView(self, credits_tokens=True)
        self.balance, self.shared_weight = Balance(), SHARED_WEIGHT
        if is_peft_model(self.model) and not (self.is_fsdp_enabled or self.is_deepspeed_enabled):
            # TRL casts a quantised model's adapter to bfloat16, where GRPO's small updates are rounded away.
            for name, weight in self.model.named_parameters():
                if weight.requires_grad and "lora_" in name:
                    weight.data = weight.data.float()

    def signals(
        self, call_rewards: Callable[[], torch.Tensor], completions: list[list[int]]
    ) -> tuple[torch.Tensor, list[Signal] | None]:
        """What `call_rewards` returns, and what to train each of this rank's completions on, or None for TRL's choice.

        `call_rewards` gives each reward function's value for the completions of all ranks.
        """
        raise NotImplementedError

    def _generate(self, prompts: Any) -> Any:
        sampled = super()._generate(prompts)
        self.view.tokens = Tokens(*sampled[:3])
        return sampled

    def _tokenize_prompts(self, prompts: Any) -> Any:
        tokenized = tokenize_prompts(super()._tokenize_prompts, self.view.codec, prompts)
        limits_within(context_length(self.model.config), list(map(len, tokenized[0])), 1)  # Raises if one is too long.
        return tokenized

    def _generate_single_turn(self, *args: Any, **options: Any) -> Any:
        with own_settings_hidden(self.model):
            return super()._generate_single_turn(*args, **options)

    def _calculate_rewards(self, inputs: Any, prompts: Any, completions: Any, completion_ids_list: Any) -> Any:
        call_rewards = partial(super()._calculate_rewards, inputs, prompts, completions, completion_ids_list)
        rewards_NF, self._signals = self.signals(call_rewards, completion_ids_list)
        return rewards_NF

    def _generate_and_score_completions(self, inputs: Any) -> Any:
        batch = super()._generate_and_score_completions(inputs)
        if self._signals is None:
            return batch
        advantages_BT = np.zeros(batch["completion_ids"].shape, dtype=np.float32)
        for row_T, signal in zip(advantages_BT, self._signals, strict=True):
            row_T[: len(signal.advantages_T)] = signal.advantages_T
        batch["advantages"] = torch.from_numpy(advantages_BT).to(batch["advantages"].device)
        # `mask_truncated_completions` blanks a whole row.
        kept = batch["completion_mask"].any(dim=1).tolist()
        batch[_TARGETS] = [signal.targets if keep else () for signal, keep in zip(self._signals, kept, strict=True)]
        # TRL has logged its own scalar, which is not what is trained on.
        shown, logged = self.view.gather([signal.shown for signal in self._signals])[0], self._logs["advantages"]
        for back in range(1, min(len(shown), len(logged)) + 1):
            logged[-back] = shown[-back]
        return batch

    def _compute_loss(self, model: Any, inputs: Any) -> Any:
        width = inputs["completion_ids"].size(1)
        if inputs["advantages"].dim() == 2:
            # TRL trims each micro-batch to its longest completion, but leaves the advantages as they are.
            inputs = {**inputs, "advantages": inputs["advantages"][:, :width]}
        if _TARGETS not in inputs or not self.balance.ratio:
            return super()._compute_loss(model, inputs)
        targets = inputs[_TARGETS]
        if self.beta:
            # Mask the confidence digits: the KL term would pull them back to the reference model, more so in short
            # traces.
            mask_BT = inputs.get("tool_mask", inputs["completion_mask"]).clone()
            for row, target in ((row, target) for row, own in enumerate(targets) for target in own):
                mask_BT[row, slice(*target.spelling.digits)] = 0
            inputs = {**inputs, "tool_mask": mask_BT}
        tokens_BTK = candidate_tokens(targets, width).to(inputs["completion_ids"].device)
        candidates = _CandidateLogprobs(model, tokens_BTK)
        loss = super()._compute_loss(candidates, inputs)
        steps = self.current_gradient_accumulation_steps if self.model.training else 1
        # Every rank must call this, even one with no confidence to teach: it is a collective.
        sum_over_ranks = partial(self.accelerator.reduce, reduction="sum")
        summed = confidence_loss(targets, candidates.logprobs_BTK, sum_over_ranks, self.shared_weight)
        taught = summed / (len(targets) * steps)
        if not self.model.training:
            return loss + self.balance.factor(self.state, 0.0, 0.0, width) * taught
        # A tied group's advantages are 0 only up to rounding, and its KL term alone is no measure of the policy's pull.
        credited_BT = inputs["completion_mask"].bool() & (inputs["advantages"].abs() > _ROUNDING)
        policy = squared_gradient(loss, candidates.sampled_BT, credited_BT)
        confidence = squared_gradient(taught, candidates.logprobs_BTK, tokens_BTK >= 0)
        own = torch.stack([policy, confidence, policy.new_tensor(width / self.accelerator.num_processes)])
        all_policy, all_confidence, mean_width = sum_over_ranks(own).tolist()
        factor = self.balance.factor(self.state, all_policy, all_confidence, mean_width)
        if self.accelerator.sync_gradients:
            self._metrics["train"]["confidence/loss_factor"].append(factor)
            if (ratio := self.balance.end_step(self.state)) is not None:
                self._metrics["train"]["confidence/gradient_ratio"].append(ratio)
        return loss + factor * taught

    def _get_per_token_logps_and_entropies(self, model: Any, *args: Any, **options: Any) -> Any:
        scored = self._score_by_length(model, *args, **options)
        if isinstance(model, _CandidateLogprobs):
            # Not the model's own output: a gradient with respect to that would start FSDP's backward pass.
            model.sampled_BT = scored[0]
        return scored

    def _score_by_length(
        self, model: Any, input_ids: Any, attention_mask: Any, logits_to_keep: int, *args: Any, **options: Any
    ) -> Any:
        """Score short and long rows apart: a few reconsidered rows would double the padding of all the others."""
        score = super()._get_per_token_logps_and_entropies
        prompt_width = input_ids.size(1) - logits_to_keep
        lengths_B, order_B = attention_mask[:, prompt_width:].sum(1).clamp(min=1).sort(stable=True)
        saved_B = torch.arange(1, len(order_B) + 1, device=order_B.device) * (logits_to_keep - lengths_B)
        cut = int(saved_B.argmax()) + 1
        # With many processes a forward pass is a collective, and images or a router loss tie the rows together.
        tied = self.accelerator.num_processes > 1 or any(
            torch.is_tensor(value) or (key == "compute_aux_loss" and value) for key, value in options.items()
        )
        if tied or self.pad_to_multiple_of or cut == len(order_B) or saved_B[cut - 1] < 0.1 * input_ids.numel():
            return score(model, input_ids, attention_mask, logits_to_keep, *args, **options)
        parts = []
        for rows, keep in ((order_B[:cut], int(lengths_B[cut - 1])), (order_B[cut:], logits_to_keep)):
            end = prompt_width + keep
            part = model.of_rows(rows, keep) if isinstance(model, _CandidateLogprobs) else model
            scored = score(part, input_ids[rows, :end], attention_mask[rows, :end], keep, *args, **options)[:2]
            parts.append([x if x is None else torch.nn.functional.pad(x, (0, logits_to_keep - keep)) for x in scored])
        joined = [None if a is None else torch.cat([a, b])[order_B.argsort()] for a, b in zip(*parts, strict=True)]
        return *joined, None

    def log(self, logs: dict[str, float], start_time: float | None = None) -> None:
        with plain_messages_in_wandb():
            super().log(logs, start_time)

    def save_model(self, output_dir: str | None = None, _internal_call: bool = False) -> None:
        with whole_weights(self):
            super().save_model(output_dir, _internal_call)

    def _get_train_sampler(self, dataset: Any = None) -> Any:
        return _EpochSeededSampler(super()._get_train_sampler(dataset), self)

    def _save_rng_state(self, output_dir: str) -> None:
        super()._save_rng_state(output_dir)
        # The trainer's state is written next, and marks the checkpoint as whole: every rank must be done by then.
        self.accelerator.wait_for_everyone()


class _EpochSeededSampler(torch.utils.data.Sampler[int]):
    """TRL shuffles with one running generator, so a run resumed in a later epoch would repeat the first's order."""

    def __init__(self, sampler: Any, trainer: Any) -> None:
        self._sampler = sampler
        self._trainer = trainer

    def __iter__(self) -> Iterator[int]:
        if self._sampler.shuffle:
            epoch = int((self._trainer.state.epoch or 0) + 1e-9)
            self._sampler.generator.manual_seed(self._sampler.seed + epoch * 1_000_003)
        order: Iterator[int] = iter(self._sampler)
        return order

    def __len__(self) -> int:
        return len(self._sampler)


class _CandidateLogprobs:
    """Wraps the model in TRL's loss, so that the same forward pass also gives the candidate tokens' logprobs."""

    def __init__(self, model: Any, tokens_BTK: torch.Tensor) -> None:
        self._model = model
        self._tokens_BTK = tokens_BTK
        self._rows, self._width = torch.arange(len(tokens_BTK), device=tokens_BTK.device), tokens_BTK.size(1)
        self.logprobs_BTK = torch.zeros(tokens_BTK.shape, device=tokens_BTK.device)
        self.sampled_BT = torch.empty(0)  # The sampled tokens' logprobs, as TRL's loss reads them.

    def of_rows(self, rows: torch.Tensor, width: int) -> "_CandidateLogprobs":
        """Restrict the next call to these rows and to `width` completion tokens."""
        self._rows, self._width = rows, width
        return self

    def __call__(self, **inputs: Any) -> Any:
        rows, width = self._rows, self._width
        if not self._tokens_BTK.size(2):
            return self._model(**inputs)
        prompt_width = inputs["input_ids"].size(1) - width
        tokens_BTK = torch.nn.functional.pad(self._tokens_BTK[rows, :width], (0, 0, prompt_width, 0), value=-1)
        if (support_BTS := inputs.get("support_ids")) is not None:
            # With vLLM's top_k, logprobs are normalised over `support_ids`, so the candidates must be added to those.
            inside_BTK = (tokens_BTK[..., None] == support_BTS[..., None, :]).any(-1)
            inputs["support_ids"] = torch.cat([support_BTS, tokens_BTK.masked_fill(inside_BTK, -1)], dim=-1)
        outputs = self._model(**inputs, score_ids=tokens_BTK)
        self.logprobs_BTK[rows, :width] = outputs.score_log_probs[:, -width:].to(self.logprobs_BTK)
        return outputs
