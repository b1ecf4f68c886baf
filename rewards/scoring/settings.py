"""Trainer settings under which a run would learn the wrong thing, or nothing. Each is refused before the first step."""

from collections.abc import Sequence
from typing import Any

from liftrl.rewards.base.errors import InputError
from liftrl.rewards.base.shards import own_shard, spaced_entries
from liftrl.rewards.scoring.config import RewardConfig

_LEAST_MOVING = 0.5  # The minimum share of trainable weights that an optimizer step must change.
_SAMPLED_WEIGHTS = 1000  # From each tensor.


def scaling_fault(
    config: RewardConfig, scale_rewards: Any, aggregation: str | None, credits_tokens: bool
) -> str | None:
    """An error message if this scaling would distort the reward. With `credits_tokens`, the std has a floor."""
    if not config.has_small_terms:
        return None
    if aggregation == "normalize_then_sum":
        return (
            'multi_objective_aggregation="normalize_then_sum" scales each reward within its group: a tiny bonus '
            "then counts as much as a right answer, and no credit is given by token. "
            'Set multi_objective_aggregation="sum_then_normalize" and scale_rewards="none".'
        )
    if scale_rewards != "none" and not credits_tokens:
        return (
            f'scale_rewards="{scale_rewards}" makes a tiny bonus among tied rollouts count as much as a right answer, '
            'and drives stated confidence to 0 or 1. Set scale_rewards="none", or train with '
            "liftrl.train.LiftGRPOTrainer, which scales safely."
        )
    return None


def refuse_sequence_ratios(importance_sampling_level: str | None) -> None:
    if importance_sampling_level == "sequence":
        raise InputError(
            'importance_sampling_level="sequence" gives every token its completion\'s mean advantage, which undoes '
            'credit by token and by pass. Set it to "token", or use LiftReward on the stock GRPOTrainer.'
        )


def refuse_two_start_tokens(prompts: Sequence[Sequence[int]], tokenizer: Any) -> None:
    """The stock trainer adds a BOS token even if a text prompt already has one. Evaluations and servers do not."""
    if any(list(ids[:2]) == [tokenizer.bos_token_id] * 2 for ids in prompts):
        raise InputError(
            f"A prompt begins with two start tokens, since its text has {tokenizer.bos_token} and the tokenizer adds "
            "another. Take it out of your prompts, or train with liftrl.train.LiftGRPOTrainer."
        )


def refuse_frozen(trainer: Any) -> None:
    """Refuse a frozen model. TRL trains one silently, and with a KL term unfreezes the adapter too late to help."""
    sharded = trainer.is_fsdp_enabled or trainer.is_deepspeed_enabled  # The optimizer then holds other tensors.
    groups = None if sharded or trainer.optimizer is None else trainer.optimizer.param_groups
    held = {id(weight) for group in groups or () for weight in group["params"]}
    trained = (
        weight for name, weight in trainer.model.named_parameters() if weight.requires_grad and ".ref." not in name
    )
    if not any(groups is None or id(weight) in held for weight in trained):
        raise InputError(
            "The model has no trainable weights, so the run would learn nothing. An adapter is loaded frozen unless "
            "you ask otherwise: use PeftModel.from_pretrained(..., is_trainable=True)."
        )


def refuse_rounded_updates(trainer: Any, learning_rate: float | None = None) -> None:
    """Adam moves a weight by about the learning rate, and in 16 bits a smaller step than half an ulp is lost."""
    import torch

    optimizer = getattr(trainer.optimizer, "optimizer", trainer.optimizer)
    # DeepSpeed keeps float32 copies, and other libraries' optimizers may round stochastically or carry the error.
    plain = type(optimizer).__module__.startswith(("torch.optim.", "bitsandbytes.", "transformers."))
    if trainer.is_deepspeed_enabled or not plain:
        return
    moving = total = 0.0
    for group in optimizer.param_groups:
        rate = group.get("initial_lr", group["lr"]) if learning_rate is None else learning_rate
        for weight in group["params"] if rate else ():
            size, some = own_shard(weight).numel(), spaced_entries(weight, _SAMPLED_WEIGHTS)
            if weight.requires_grad and some.numel():
                halved = some.dtype in (torch.bfloat16, torch.float16)
                moved = (some.float() + rate).to(some.dtype) != some
                moving += size * (float(moved.float().mean()) if halved else 1.0)
                total += size
    if moving < _LEAST_MOVING * total:
        raise InputError(
            f"The trained weights are held in 16 bits, where a step at this learning rate moves only "
            f"{moving / total:.0%} of them and is rounded away in the others. Load the model in float32 "
            '(dtype="float32"; bf16=True still computes in bfloat16), train a float32 LoRA adapter, or use DeepSpeed. '
            "TRL casts a quantised model's adapter to bfloat16, and liftrl.train.LiftGRPOTrainer casts it back."
        )
