"""Makes a training step on a CPU quicker, without changing its gradient or the distribution of its samples."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from types import SimpleNamespace
from typing import Any
from unittest.mock import patch

import torch
import trl.trainer.utils
from accelerate.utils import is_peft_model
from peft.tuners.lora import Linear as LoraLinear

_TILE = 2048  # Vocabulary entries at a time, so that a tile of logits fits in the cache.
_NARROWEST = 256  # In a narrower model, finding the repeated rows costs more than computing them.


@contextmanager
def quick_on_cpu(trainer: Any) -> Iterator[None]:
    """While this is open, TRL's output layer skips prompts and padding, and a LoRA model computes each prefix once.

    A group's rollouts share their prompt, and short ones often begin alike. So most of a batch's hidden states are
    copies of others, in sampling and in the loss alike. A layer that treats each token alone need not repeat them.
    """
    if trainer.args.device.type != "cpu":
        yield
        return
    model = trainer.model
    with ExitStack() as stack:
        stack.enter_context(
            patch.multiple(trl.trainer.utils, _use_triton=lambda _: True, _CHUNKED_LOGPROB_CHUNK_SIZE=_TILE)
        )
        # Two tokens can have equal embeddings. If those are trained, each needs its own gradient.
        frozen = not any(weight.requires_grad for weight in model.get_input_embeddings().parameters())
        if is_peft_model(model) and frozen and model.config.get_text_config().hidden_size >= _NARROWEST:
            for layer in _tokenwise_layers(model):
                stack.enter_context(patch.object(layer, "forward", _without_repeats(layer)))
            head = SimpleNamespace(apply=partial(_head_once_per_row, trl.trainer.utils._ChunkedLogProbFunction.apply))
            stack.enter_context(patch.object(trl.trainer.utils, "_ChunkedLogProbFunction", head))
            stack.enter_context(patch.object(torch, "multinomial", partial(_draw, torch.multinomial)))
        yield


def _tokenwise_layers(module: torch.nn.Module) -> Iterator[torch.nn.Module]:
    """The outermost linear layers and gated MLPs."""
    for child in module.children():
        gated = type(child).__name__.endswith("MLP") and hasattr(child, "gate_proj")
        # Not a subclass of Linear: an expert router is one, and returns more than a tensor.
        linear = type(child.base_layer if isinstance(child, LoraLinear) else child) is torch.nn.Linear
        yield from [child] if gated or linear else _tokenwise_layers(child)


def _without_repeats(layer: torch.nn.Module) -> Callable[..., Any]:
    """The layer's `forward`, once for each distinct row. Under dropout, every row needs its own mask."""
    forward, drops = layer.forward, any(isinstance(each, torch.nn.Dropout) and each.p for each in layer.modules())

    def quick(*args: Any, **options: Any) -> Any:
        plain = len(args) == 1 and not options and args[0].dim() > 1 and not (drops and layer.training)
        return _once_per_row(forward, args[0]) if plain else forward(*args, **options)

    return quick


def _once_per_row(forward: Callable[..., torch.Tensor], hidden: torch.Tensor) -> torch.Tensor:
    rows_NH = hidden.flatten(0, -2)
    if not (found := _distinct(rows_NH, rows_NH.detach()[:, :8].sum(1, dtype=torch.float64))):
        return forward(hidden)
    distinct_D, copies_N = found
    return forward(rows_NH.index_select(0, distinct_D)).index_select(0, copies_N).view(*hidden.shape[:-1], -1)


def _head_once_per_row(apply: Callable[..., Any], hidden_NH: torch.Tensor, weight: Any, bias: Any, *rest: Any) -> Any:
    """TRL's fused output layer. The tensors in `rest` are token ids, with a row for each hidden state."""
    ids = [each.reshape(len(each), -1).double() for each in rest if torch.is_tensor(each) and each.numel()]
    whole_NH = torch.cat([hidden_NH.detach().double(), *ids], 1)
    if not (found := _distinct(whole_NH, torch.unique(whole_NH, dim=0, return_inverse=True)[1])):
        return apply(hidden_NH, weight, bias, *rest)
    distinct_D, copies_N = found
    own = [each[distinct_D] if torch.is_tensor(each) else each for each in rest]
    return [each if each is None else each[copies_N] for each in apply(hidden_NH[distinct_D], weight, bias, *own)]


@torch.no_grad()
def _distinct(rows_NH: torch.Tensor, keys_N: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor] | None:
    """One index for each distinct row, and for each row its place among those. None if nothing can be saved.

    Rows are matched by their keys, and then compared in full.
    """
    keys_D, copies_N = torch.unique(keys_N, return_inverse=True)
    distinct_D = copies_N.new_empty(len(keys_D)).scatter_(0, copies_N, torch.arange(len(copies_N)))
    saves = len(keys_D) < len(rows_NH) and torch.equal(rows_NH.index_select(0, distinct_D[copies_N]), rows_NH)
    return (distinct_D, copies_N) if saves else None


def _draw(multinomial: Callable[..., torch.Tensor], probs_BV: torch.Tensor, *args: Any, **options: Any) -> Any:
    """One random number for each row. `torch.multinomial` takes one for each token of the vocabulary."""
    if args or options != {"num_samples": 1} or probs_BV.dim() != 2:
        return multinomial(probs_BV, *args, **options)
    cumulative_BV = probs_BV.cumsum(1, dtype=torch.float64)
    totals_B1 = cumulative_BV[:, -1:]
    if not (totals_B1.isfinite() & (totals_B1 > 0)).all():
        return multinomial(probs_BV, **options)  # It raises its usual error.
    return torch.searchsorted(cumulative_BV, torch.rand_like(totals_B1) * totals_B1, right=True)
