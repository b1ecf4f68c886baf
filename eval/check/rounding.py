"""How much of a run's early update vLLM would see, once the weights that it is sent are rounded to 16 bits.

A weight that starts as a 16-bit number does not change until its update passes half the gap to the next such number.
Until then vLLM samples the start model, for training and for drift evaluations alike. Weights that have already
moved in float32 lie between such numbers, and their update survives on average.
"""

import math
from collections.abc import Iterator
from typing import Any

import torch
from peft.tuners.lora import LoraLayer
from peft.utils.integrations import dequantize_module_weight

_SAMPLED_WEIGHTS = 10_000  # From each matrix.
_LEAST_SURVIVING = 0.5
_LEAST_STEPS = 10


def rounding_warning(model: Any, learning_rate: float, run_steps: int, dtype: torch.dtype) -> str | None:
    """A warning if most of the update is still lost a tenth of the way through the run. `dtype` is vLLM's."""
    steps = min(run_steps, max(run_steps // 10, _LEAST_STEPS))
    if not learning_rate or (share := surviving_share(model, learning_rate, steps, dtype)) >= _LEAST_SURVIVING:
        return None
    rates = (learning_rate * 2**doublings for doublings in range(1, 30))
    enough = next(rate for rate in rates if surviving_share(model, rate, steps, dtype) >= _LEAST_SURVIVING)
    return (
        f"vLLM would sample a rounded-away update: after {steps} steps, only about {share:.0%} of the change in the "
        "weights would survive their rounding to 16 bits. Rollouts and drift figures would stay near the start "
        f"model's. Raise learning_rate from {learning_rate:g} to {enough:.2g} or more, or set use_vllm to false."
    )


def surviving_share(model: Any, learning_rate: float, steps: int, dtype: torch.dtype) -> float:
    """Σ Δ · (round(W + Δ) − round(W)) / Σ Δ², for a random update Δ of the size that Adam would make.

    Under noisy gradients Adam moves each trained number by about learning_rate · √steps.
    """
    rng, kept, whole = torch.Generator().manual_seed(0), 0.0, 0.0
    for weight, gain in _trained_matrices(model):
        start_N = _sample(weight)
        update_N = gain * learning_rate * math.sqrt(steps) * torch.randn(len(start_N), generator=rng)
        # TRL merges an adapter in its base's dtype, and vLLM then casts the result to its own.
        before_N, after_N = (w.to(weight.dtype).to(dtype).double() for w in (start_N, start_N + update_N))
        kept += float(update_N.double() @ (after_N - before_N))
        whole += float(update_N.square().sum())
    return kept / whole if whole else 1.0


def _trained_matrices(model: Any) -> Iterator[tuple[torch.Tensor, float]]:
    """Each matrix that training changes, and how far its entries move when the trained numbers move by 1."""
    adapted = [layer for layer in model.modules() if isinstance(layer, LoraLayer) and layer.lora_A]
    for layer in adapted:
        name = layer.active_adapters[0]
        # ΔW = scaling · B · A, in which B starts at 0 and A hardly changes.
        size_of_a = float(_sample(layer.lora_A[name].weight).square().mean().sqrt().nan_to_num())  # 0 if no shard.
        gain = layer.scaling[name] * math.sqrt(layer.r[name]) * size_of_a
        yield dequantize_module_weight(layer.get_base_layer()), gain
    if not adapted:
        yield from ((weight, 1.0) for weight in model.parameters() if weight.requires_grad)


def _sample(weight: Any) -> torch.Tensor:
    """Evenly spaced entries, from this rank's shard under ZeRO-3 or FSDP."""
    local = weight.to_local() if hasattr(weight, "to_local") else getattr(weight, "ds_tensor", weight)
    return torch.as_tensor(local.detach().flatten()[:: max(local.numel() // _SAMPLED_WEIGHTS, 1)].float().cpu())
