"""How many tokens a model can read, and which prompts leave no room for a reply. No weights are loaded."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from liftrl.rewards.base.errors import InputError
from liftrl.rewards.records import Text
from liftrl.train.sampling.codec import Codec

logger = logging.getLogger(__name__)
Prompt = tuple[str, Text, Sequence[Any]]  # A problem's id, its prompt as the model takes it, and its images.

_LENGTH_KEYS = ("max_position_embeddings", "max_seq_len", "seq_length", "max_sequence_length")
_NAMED_AT_MOST = 10
_PIECE = 50_000  # Characters. A tokenizer needs hundreds of bytes of memory for each.
_SPECIAL_TOKENS = 8  # More than a tokenizer adds to a text.


def context_length(config: Any) -> int | None:
    """The model's context length. None if the config states no limit, as for a recurrent model."""
    config = config.get_text_config()
    length = next(filter(None, (getattr(config, key, None) for key in _LENGTH_KEYS)), -1)
    if length < 0:
        return None
    rope = getattr(config, "rope_parameters", None) or {}
    # With other RoPE types, or with settings per layer type, the config's length is already scaled.
    if rope.get("rope_type") in ("linear", "dynamic", "yarn"):
        unscaled = rope.get("original_max_position_embeddings") or length
        length = max(length, unscaled * (rope.get("factor") or 1))
    return int(length)


def read_context(model: str | Path, **options: Any) -> int | None:
    """`context_length` of a model's folder or hub id. `options` are `from_pretrained`'s, with any config overrides."""
    from transformers import AutoConfig

    return context_length(AutoConfig.from_pretrained(str(model), **options))


def limits_within(context: int | None, lengths: Sequence[int], max_tokens: int | Sequence[int]) -> list[int]:
    """Each prompt's token limit, shortened where it would run past the context."""
    limits = [max_tokens] * len(lengths) if isinstance(max_tokens, int) else list(max_tokens)
    if min(limits, default=1) < 1:
        raise InputError(f"A token limit must be at least 1, not {min(limits)}.")
    if context is None:
        return limits
    if max(lengths, default=0) >= context:
        raise InputError(
            f"A prompt of {max(lengths):,} tokens fills the context of {context:,}. Remove or shorten it, or use a "
            "model with a longer context (with vLLM, raise its max_model_len)."
        )
    return [min(limit, context - length) for limit, length in zip(limits, lengths, strict=True)]


def require_room(
    prompts: Iterable[Prompt],
    codec: Codec,
    context: int | None,
    max_tokens: int,
    setting: str = "--max_tokens",
    *,
    can_shorten: bool = True,
) -> None:
    """Raise an error that lists the prompts with no room for `max_tokens`. `setting` is that limit's option name.

    If the sampler `can_shorten` a limit, a prompt that takes at most half of the context only gets a warning, and its
    completion stops where the context ends.
    """
    if context is None:
        return
    long = too_long(prompts, codec, context - max_tokens, context)
    most = max(context - max_tokens, context // 2 if can_shorten else 0)
    if refused := [(name, length) for name, length in long if length is None or length > most]:
        longest = max(length or context for _, length in refused)
        lower = f"lower {setting} to {context - longest:,}, " if longest < context else ""
        raise InputError(
            f"The model's context of {context:,} tokens has no room for a reply of {max_tokens:,} ({setting}) after "
            f"{named(refused, context)}. Remove or shorten these rows, {lower}or use a longer context."
        )
    if long:
        logger.warning(
            "The model's context of %s tokens ends before the limit of %s (%s) does, so a reply stops there after %s.",
            *(f"{context:,}", f"{max_tokens:,}", setting, named(long, context)),
        )


def row_prompts(rows: Iterable[Mapping[str, Any]]) -> list[Prompt]:
    """For rows as `read_problems` gives them."""
    return [(str(row["problem_id"]), row["prompt"], row.get("images") or ()) for row in rows]


def too_long(prompts: Iterable[Prompt], codec: Codec, most: int, context: int) -> list[tuple[str, int | None]]:
    """The prompts of more than `most` tokens, each with its length, or None if that is far beyond the context."""
    found: list[tuple[str, int | None]] = []
    image_tokens: dict[tuple[tuple[int, int], ...], int] = {}
    for name, prompt, images in prompts:
        try:
            text = codec.render(prompt, images)
            if _far_beyond(text, codec, context):
                found.append((name, None))
                continue
            # Most prompts need no tokenizing: a token has at least a byte, and pictures of like size cost alike.
            sizes = tuple((image.width // 128, image.height // 128) for image in codec.images_of(prompt, images))
            if sizes and sizes not in image_tokens:
                image_tokens[sizes] = len(codec.encode(prompt, images).ids) - len(codec.tokens(text))
            bound = len(text.encode(errors="replace")) + _SPECIAL_TOKENS + 2 * image_tokens.get(sizes, 0)
            if bound > most and (length := len(codec.encode(prompt, images).ids)) > most:
                found.append((name, length))
        except InputError as error:
            raise InputError(f"Problem {name!r}: {error}") from None
    return found


def named(prompts: Sequence[tuple[str, int | None]], context: int) -> str:
    """What `too_long` found, for a message."""
    each = [
        f"{name[-100:]!r} ({f'{length:,}' if length else f'over {context:,}'} tokens)"
        for name, length in prompts[:_NAMED_AT_MOST]
    ]
    more = f" and {len(prompts) - len(each):,} more" * (len(prompts) > len(each))
    return f"the prompt{'s' * (len(prompts) > 1)} of {', '.join(each)}{more}"


def _far_beyond(text: str, codec: Codec, context: int) -> bool:
    """Whether the text is over twice the context. Counts in chunks, so that a huge prompt is never tokenized whole."""
    tokens = 0
    for start in range(_PIECE, len(text), _PIECE):
        tokens += len(codec.tokens(text[start - _PIECE : start]))
        if tokens > 2 * context:
            return True
    return False
