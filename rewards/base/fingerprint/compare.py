"""How a reloaded tokenizer or model differs from a fingerprint. Each function gives None if it does not."""

from collections.abc import Mapping
from typing import Any

import torch

from liftrl.rewards.base.fingerprint.measure import measure_logits, measure_tokens, sample_weights
from liftrl.rewards.base.fingerprint.record import Fingerprint, Logits, Tokens

# The error that rounding alone may give, as a share of the logits' spread. It is wide in half precision, where the
# sampled weights are the finer test.
TOLERANCE = {"float32": 1e-3, "float16": 0.05, "bfloat16": 0.25}


def tokens_differ(trained: Tokens, processing_class: Any, chat_template_kwargs: Mapping[str, Any]) -> str | None:
    found = measure_tokens(processing_class, chat_template_kwargs)
    if found.vocabulary != trained.vocabulary:
        return "its tokenizer has another vocabulary"
    if found.eos_token != trained.eos_token:
        return f"its end token is {found.eos_token!r}, not {trained.eos_token!r}"
    if found.chat_text != trained.chat_text:
        return f"its chat template gives {found.chat_text!r} where training gave {trained.chat_text!r}"
    return None if found == trained else "its tokenizer splits the same text into other tokens"


def model_differs(trained: Fingerprint, model: Any, slack: float = 0.0) -> str | None:
    return weights_differ(trained.weights, model, slack) or logits_differ(trained.logits, model)


def logits_differ(trained: Logits, model: Any) -> str | None:
    if (size := model.config.get_text_config().vocab_size) <= max(*trained.ids, *trained.columns):
        return f"it has only {size:,} tokens"
    found = measure_logits(model, trained.ids, trained.columns, model.device)
    trained_TC, found_TC = torch.tensor(trained.values), torch.tensor(found.values)
    error = float((found_TC - trained_TC).norm() / trained_TC.norm().clamp(min=1e-6))
    if error <= max(TOLERANCE[trained.precision], TOLERANCE[found.precision]):
        return None
    return f"its logits on a fixed prompt are off by {error:.1%} of their spread"


def weights_differ(weights: Mapping[str, list[float]], model: Any, slack: float = 0.0) -> str | None:
    """Either side may hold the other's values in half precision. `slack` is a share of a weight's size."""

    def same(trained: torch.Tensor, found: torch.Tensor) -> bool:
        if trained.shape != found.shape:
            return False
        rounded = [found.to(dtype).float() for dtype in (torch.bfloat16, torch.float16)]
        close = (found - trained).norm() <= slack * trained.norm()
        return bool(close) or torch.equal(trained.to(found.dtype), found) or any(map(trained.equal, rounded))

    samples = sample_weights(model)
    names = [name for name in weights if name in samples and not same(torch.tensor(weights[name]), samples[name])]
    if not names:
        return None
    return f"it has other values in {names[0]}" + (f" and {len(names) - 1:,} more weights" if names[1:] else "")
