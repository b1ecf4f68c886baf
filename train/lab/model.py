"""The lab's model: a Llama small enough to train from nothing on two cores."""

import string
from collections.abc import Sequence
from typing import Any

from liftrl.train.lab.arithmetic import PHRASES
from liftrl.train.reconsider.styles import CUES

_TAGS = ("<think>", "</think>", "<answer>", "</answer>", "<confidence>", "</confidence>")
_TEMPLATE = (
    "{% for message in messages %}<|{{ message.role }}|>{{ message.content }}"
    "{% if message.role == 'assistant' %}<|end|>{% endif %}{% endfor %}"
    "{% if add_generation_prompt %}<|assistant|>{% endif %}"
)
_TOOL_TEMPLATE = _TEMPLATE.replace(
    "{{ message.content }}",
    "{{ message.content }}{% for call in message.tool_calls or [] %}"
    "<tool_call>{{ call.function | tojson }}</tool_call>{% endfor %}",
)
# How transformers finds the tool calls in a reply.
_RESPONSE_TEMPLATE = {
    "defaults": {"role": "assistant"},
    "start_anchor": "<|assistant|>",
    "fields": {
        "tool_calls": {
            "open": "<tool_call>",
            "close": "</tool_call>",
            "repeats": True,
            "content": "json",
            "transform": {"type": "function", "function": "{content}"},
        },
        "content": {"close": "<|end|>", "content": "text"},
    },
}


def lab_tokenizer(phrases: Sequence[str] = PHRASES) -> Any:
    """A token a character, and one for each stock phrase, so that readable traces stay short.

    If a phrase is a tool call, its chat template takes tools.
    """
    from tokenizers import AddedToken, Tokenizer, decoders, models
    from transformers import PreTrainedTokenizerFast

    special = ["<|pad|>", "<|end|>", "<|unknown|>", "<|system|>", "<|user|>", "<|assistant|>"]
    tools = any("<tool_call>" in phrase for phrase in phrases)
    special += ["<|tool|>"] * tools
    characters = [*string.digits, *string.ascii_letters, *string.punctuation, " ", "\n"]
    vocabulary = {token: index for index, token in enumerate(special + characters)}
    backend = Tokenizer(models.BPE(vocabulary, [], unk_token="<|unknown|>"))
    backend.decoder = decoders.Fuse()
    backend.add_special_tokens(special)
    backend.add_tokens([AddedToken(text, normalized=False) for text in (*_TAGS, *phrases, *CUES.values(), ". ")])
    return PreTrainedTokenizerFast(
        tokenizer_object=backend,
        pad_token="<|pad|>",
        eos_token="<|end|>",
        unk_token="<|unknown|>",
        chat_template=_TOOL_TEMPLATE if tools else _TEMPLATE,
        **({"response_template": _RESPONSE_TEMPLATE} if tools else {}),
        padding_side="left",
        model_input_names=["input_ids", "attention_mask"],
    )


def lab_model(tokenizer: Any, width: int = 64, layers: int = 3) -> Any:
    """Untrained, and drawn from torch's random state."""
    from transformers import LlamaConfig, LlamaForCausalLM

    return LlamaForCausalLM(
        LlamaConfig(
            vocab_size=len(tokenizer),
            hidden_size=width,
            intermediate_size=width * 8 // 3 // 8 * 8,
            num_hidden_layers=layers,
            num_attention_heads=max(width // 32, 1),
            max_position_embeddings=1024,
            bos_token_id=None,
            eos_token_id=tokenizer.eos_token_id,
            pad_token_id=tokenizer.pad_token_id,
        )
    )


def lab_optimizers(model: Any, rate: float) -> list[Any]:
    """From nothing, Muon learns arithmetic in well under half of AdamW's steps."""
    import torch

    inner = {name: value for name, value in model.named_parameters() if "layers" in name and value.ndim == 2}
    others = [value for name, value in model.named_parameters() if name not in inner]
    return [
        torch.optim.Muon(list(inner.values()), rate, weight_decay=0.1, adjust_lr_fn="match_rms_adamw"),
        torch.optim.AdamW(others, rate, betas=(0.9, 0.98), weight_decay=0.1),
    ]
