"""How much of a run's early update vLLM would see, once the weights that it is sent are rounded to 16 bits.

A weight that starts as a 16-bit number does not change until its update passes half the gap to the next such number.
Until then vLLM samples the start model, for training and for drift evaluations alike. Weights that have already
moved in float32 lie between such numbers, and their update survives on average.
"""

import math
from typing import Any

import torch
from peft.tuners.lora import LoraLayer
from peft.utils.integrations import dequantize_module_weight

from liftrl.rewards.base.shards import spaced_entries

_SAMPLED_WEIGHTS = 10_000  # From each matrix.
_LEAST_SURVIVING = 0.5
_LEAST_STEPS = 10


def rounding_warning(model: Any, learning_rate: float, run_steps: int, dtype: torch.dtype) -> str | None:
    """A warning if most of the update is still lost a tenth of the way through the run. `dtype` is vLLM's."""
    if not learning_rate:
        return None
    steps, matrices = min(run_steps, max(run_steps // 10, _LEAST_STEPS)), _trained_matrices(model)
    if (share := _surviving(matrices, learning_rate, steps, dtype)) >= _LEAST_SURVIVING:
        return None
    rates = (learning_rate * 2**doublings for doublings in range(1, 30))
    enough = next(rate for rate in rates if _surviving(matrices, rate, steps, dtype) >= _LEAST_SURVIVING)
    return (
        f"vLLM would sample a rounded-away update: after {steps} steps, only about {share:.0%} of the change in the "
        "weights would survive their rounding to 16 bits. Rollouts and drift figures would stay near the start "
        f"model's. Raise learning_rate from {learning_rate:g} to {enough:.2g} or more, or set use_vllm to false."
    )


def surviving_share(model: Any, learning_rate: float, steps: int, dtype: torch.dtype) -> float:
    """Σ Δ · (round(W + Δ) − round(W)) / Σ Δ², for a random update Δ of the size that Adam would make.

    Under noisy gradients Adam moves each trained number by about learning_rate · √steps.
    """
    return _surviving(_trained_matrices(model), learning_rate, steps, dtype)


def _surviving(
    matrices: list[tuple[torch.Tensor, float]], learning_rate: float, steps: int, dtype: torch.dtype
) -> float:
    rng, kept, whole = torch.Generator().manual_seed(0), 0.0, 0.0
    for weight_N, gain in matrices:
        start_N = weight_N.float()
        update_N = gain * learning_rate * math.sqrt(steps) * torch.randn(len(start_N), generator=rng)
        # TRL merges an adapter in its base's dtype, and vLLM then casts the result to its own.
        before_N, after_N = (w.to(weight_N.dtype).to(dtype).double() for w in (start_N, start_N + update_N))
        kept += float(update_N.double() @ (after_N - before_N))
        whole += float(update_N.square().sum())
    return kept / whole if whole else 1.0


def _trained_matrices(model: Any) -> list[tuple[torch.Tensor, float]]:
    """A sample of each trained matrix, and how far its entries move when the trained numbers move by 1."""
    adapted = [layer for layer in model.modules() if isinstance(layer, LoraLayer) and layer.lora_A]
    if adapted:
        return [(_sample(dequantize_module_weight(layer.get_base_layer())), _gain(layer)) for layer in adapted]
    return [(_sample(weight), 1.0) for weight in model.parameters() if weight.requires_grad]


def _gain(layer: Any) -> float:
    """ΔW = scaling · B · A, in which B starts at 0 and A hardly changes."""
    name = layer.active_adapters[0]
    size_of_a = _sample(layer.lora_A[name].weight).float().square().mean().sqrt().nan_to_num()  # 0 if no shard.
    return float(layer.scaling[name] * math.sqrt(layer.r[name]) * size_of_a)


def _sample(weight: Any) -> torch.Tensor:
    return torch.as_tensor(spaced_entries(weight, _SAMPLED_WEIGHTS).to("cpu", copy=True))
