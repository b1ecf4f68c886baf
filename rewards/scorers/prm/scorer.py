"""Putting a trace's steps to a process reward model."""

import logging
from collections.abc import Sequence
from statistics import fmean
from typing import Any

from liftrl.rewards.base.errors import InputError
from liftrl.rewards.base.options import Count, Positive, fit, require
from liftrl.rewards.scorers.prm.backend import Backend, Encoded, Style
from liftrl.rewards.scorers.protocol import Checked, Item

logger = logging.getLogger(__name__)

_QWEN_SEPARATOR = "<extra_0>"
# The system prompt that Qwen2.5-Math-PRM expects.
_QWEN_SYSTEM = r"Please reason step by step, and put your final answer within \boxed{}."


class ProcessRewardModel:
    """A scorer that asks a process reward model, in this process or, with `base_url`, on a vLLM server.

    A repeated step is left unchecked, and the trace's score is the mean of the others. Nothing is loaded until the
    first call.

    Args:
        model: Required. A name on the Hugging Face Hub, or a folder. With a server, only its tokenizer is loaded.
        style: `qwen` for Qwen2.5-Math-PRM, which scores at `<extra_0>` after each step, or `skywork` for
            Skywork-o1-Open-PRM, which scores at the newline that ends each step.
        base_url: A vLLM server. Without it, every training process holds a copy of the model.
        api_key_env: The environment variable that holds the server's key.
        timeout: Seconds to wait for the server.
        max_length: The most tokens to read; later steps are unchecked. By default the model's context.
        device: For a model in the process. By default this process's GPU, or the CPU.
    """

    def __init__(
        self,
        model: str | None = None,
        style: Style = "qwen",
        base_url: str | None = None,
        api_key_env: str = "VLLM_API_KEY",
        timeout: float = 300,
        max_length: int | None = None,
        device: str | None = None,
    ) -> None:
        self.model: str = fit(model or "", str, "prm.model")
        require(bool(self.model.strip()), "prm.model", model, "a model's name, such as Qwen/Qwen2.5-Math-PRM-7B")
        self.style: Style = fit(style, Style, "prm.style")
        self.base_url: str | None = fit(base_url, str | None, "prm.base_url")
        self.api_key_env: str = fit(api_key_env, str, "prm.api_key_env")
        self.timeout: float = fit(timeout, Positive, "prm.timeout")
        self.max_length: int | None = fit(max_length, Count | None, "prm.max_length")
        self.device: str | None = fit(device, str | None, "prm.device")
        if self.base_url is not None:
            require(self.base_url.startswith(("http://", "https://")), "prm.base_url", base_url, "an http(s) address")
            require(device is None, "prm.device", device, "left out with prm.base_url, as the server holds the model")
        self._loaded: tuple[Any, Backend] | None = None
        self._warned = False

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_loaded": None}

    def __call__(self, batch: Sequence[Item]) -> list[Checked]:
        self._loaded = self._loaded or self._load()
        tokenizer, backend = self._loaded
        limit = min(backend.context, self.max_length or backend.context)
        inputs = [self._encode(tokenizer, item, limit) for item in batch]
        found = iter(backend([encoded for encoded in inputs if encoded.ends]))
        return [self._checked(item, next(found) if ends else []) for item, (_, ends) in zip(batch, inputs, strict=True)]

    def _load(self) -> tuple[Any, Backend]:
        from liftrl.rewards.scorers.loading import load_tokenizer

        tokenizer = load_tokenizer(self.model, "prm.model")
        if self.style == "qwen" and not (tokenizer.chat_template and _QWEN_SEPARATOR in tokenizer.get_added_vocab()):
            raise InputError(
                f"prm.style is qwen, but the tokenizer of {self.model} lacks the token {_QWEN_SEPARATOR} or a chat "
                "template. Name a model like Qwen/Qwen2.5-Math-PRM-7B, or set prm.style to skywork."
            )
        if self.base_url is None:
            from liftrl.rewards.scorers.prm.local import Local

            return tokenizer, Local(self.model, self.style, self.device)
        from liftrl.rewards.scorers.prm.server import Server

        return tokenizer, Server(self.base_url, self.model, self.style, self.api_key_env, self.timeout)

    def _encode(self, tokenizer: Any, item: Item, limit: int) -> Encoded:
        """The problem and as many whole steps as fit."""
        if not item.ranges:
            return Encoded([], [])
        if self.style == "qwen":
            chat = [{"role": "system", "content": _QWEN_SYSTEM}, {"role": "user", "content": item.trace.prompt}]
            opening = tokenizer.apply_chat_template(chat, tokenize=False, add_generation_prompt=True)
            separator = tokenizer.convert_tokens_to_ids(_QWEN_SEPARATOR)
        else:
            opening = f"{tokenizer.bos_token or ''}{item.trace.prompt}\n"
            separator = tokenizer.encode("\n", add_special_tokens=False)[-1]
        ids = tokenizer.encode(opening, add_special_tokens=False, verbose=False)
        # What a policy writes stays text, and only our separators mark a step.
        steps = tokenizer(item.steps, add_special_tokens=False, split_special_tokens=True, verbose=False)["input_ids"]
        if self.style == "qwen":
            ids, *steps = ([token for token in part if token != separator] for part in (ids, *steps))
        ends = []
        for step in steps:
            if len(ids) + len(step) + 1 > limit:
                self._warn_of_length(limit)
                break
            ids += [*step, separator]
            ends.append(len(ids) - 1)
        return Encoded(ids, ends)

    def _warn_of_length(self, limit: int) -> None:
        if not self._warned:
            logger.warning("prm reads only the first %d tokens of a trace, so later steps are left unchecked.", limit)
        self._warned = True

    def _checked(self, item: Item, found: Sequence[float]) -> Checked:
        if not all(0 <= value <= 1 for value in found):
            raise InputError(f"prm.model {self.model} gave {found!r:.80}, which are not all probabilities.")
        values = item.without_repeats([*found, *[None] * (len(item.ranges) - len(found))])
        return Checked(values, fmean([value for value in values if value is not None] or [0.0]))
