"""A critic in this process: a model of its own, or the policy with its adapter off."""

import hashlib
import logging
import math
from collections import OrderedDict
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

from transformers import AutoModelForCausalLM

from liftrl.rewards.base.errors import InputError
from liftrl.rewards.parsing.thinking import open_thinking_at
from liftrl.rewards.scorers.critic.answers import Answers, value_of, word_of
from liftrl.rewards.scorers.critic.tree import TOKENS_PER_PASS, Tokens, last_logits, tree_size
from liftrl.rewards.scorers.loading import load_model, load_tokenizer
from liftrl.rewards.scorers.protocol import Policy

logger = logging.getLogger(__name__)

_OPTION = "critic.model"
_CACHED_VALUES = 100_000
# Values of `init_lora_weights` that leave the base weights unchanged. Others, such as PiSSA, modify them.
_ADDED_TO_THE_BASE = (True, False, "gaussian", "eva", "orthogonal")


class Local:
    """An in-process critic, loaded on first use. Without a `name`, it is the model that the policy started from."""

    def __init__(self, name: str | None, device: str | None) -> None:
        self._name, self._device = name, device
        self._model: Any = None  # None until loaded, or if the policy acts as the critic.
        self._tokenizer: Any = None
        self._words: dict[int, str] = {}  # The tokens that spell Yes and No.
        self._cache: OrderedDict[bytes, float | None] = OrderedDict()
        self._said: set[str] = set()

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._name, self._device)

    def __call__(self, traces: Sequence[Sequence[str]], policy: Policy | None) -> list[Answers]:
        """Each trace's questions, answered."""
        keys = {question: hashlib.sha256(question.encode()).digest() for each in traces for question in each}
        values = {question: self._cache[key] for question, key in keys.items() if key in self._cache}
        if new := [asked for each in traces if (asked := [question for question in each if question not in values])]:
            with self._opened(policy) as model:
                for bundle in self._bundles(new, model):
                    logits = last_logits(model, list(bundle.values()), list(self._words))
                    values.update(zip(bundle, map(self._value, logits), strict=True))
        for question, key in keys.items():
            self._cache[key] = values.get(question)
            self._cache.move_to_end(key)
        while len(self._cache) > _CACHED_VALUES:
            self._cache.popitem(last=False)
        return [Answers([values.get(question) for question in each]) for each in traces]

    def _opened(self, policy: Policy | None) -> AbstractContextManager[Any]:
        if self._model is not None:
            return nullcontext(self._model)
        if self._name is not None:
            self._use(load_tokenizer(self._name, _OPTION))
            self._model = load_model(AutoModelForCausalLM, self._name, _OPTION, self._device, gpu_dtype="auto")
            return nullcontext(self._model)
        if policy is None:
            raise InputError(f"Outside training the critic has no start model to use. Name a model with {_OPTION}.")
        self._use(policy.decoder.tokenizer)
        if self._device is None and not policy.sharded and _has_plain_adapter(policy.model):
            return _adapter_off(policy.model)
        config = policy.model.config
        if not config.name_or_path:
            raise InputError(
                "The critic is the start model, but that was built in memory and cannot be loaded again. Name a "
                f"model with {_OPTION}, or train a LoRA adapter."
            )
        revision = getattr(config, "_commit_hash", None)
        self._model = load_model(AutoModelForCausalLM, config.name_or_path, _OPTION, self._device, "auto", revision)
        return nullcontext(self._model)

    def _use(self, tokenizer: Any) -> None:
        if tokenizer is self._tokenizer:
            return
        words = {index: word for token, index in tokenizer.get_vocab().items() if (word := word_of(token))}
        words = {index: word for index, word in words.items() if word in ("yes", "no")}
        for word in {"yes", "no"} - set(words.values()):
            words[tokenizer.encode(word.title(), add_special_tokens=False)[0]] = word
        if len(set(words.values()) - {words.get(tokenizer.unk_token_id)}) < 2:
            raise InputError(f"The critic's tokenizer cannot spell Yes and No. Name a language model with {_OPTION}.")
        self._tokenizer, self._words = tokenizer, dict(sorted(words.items()))  # A fixed order of summing.

    def _bundles(self, traces: Sequence[Sequence[str]], model: Any) -> Iterator[dict[str, Tokens]]:
        """Batch the questions that fit the context. Short traces share a forward pass, and so their common prefix."""
        context = getattr(model.config.get_text_config(), "max_position_embeddings", None) or math.inf
        bundle: dict[str, Tokens] = {}
        for questions in traces:
            own = {question: ids for question in questions if len(ids := self._encode(question)) <= context}
            if len(own) < len(questions):
                self._warn(f"The critic's context holds {context} tokens, so a trace's later steps go unchecked.")
            if bundle and tree_size([*bundle.values(), *own.values()]) > TOKENS_PER_PASS:
                yield bundle
                bundle = {}
            bundle |= own
        if bundle:
            yield bundle

    def _encode(self, question: str) -> Tokens:
        tokenizer = self._tokenizer
        if not tokenizer.chat_template:
            return tuple(tokenizer.encode(f"{question}\nAnswer:", verbose=False))
        chat = [{"role": "user", "content": question}]
        text = tokenizer.apply_chat_template(chat, tokenize=False, add_generation_prompt=True, enable_thinking=False)
        if open_thinking_at(text.rpartition(question[-20:])[2]) is not None:  # Some templates always open it.
            text += "\n</think>\n\n"
        return tuple(tokenizer.encode(text, add_special_tokens=False, verbose=False))

    def _value(self, logits: Sequence[float]) -> float | None:
        if not all(logit < math.inf for logit in logits):
            raise InputError(f"The critic's model returned NaN or infinity. Check its weights, or change {_OPTION}.")
        value = value_of(list(zip([*self._words.values(), ""], logits, strict=True)))
        if value is None:
            self._warn("The critic says neither Yes nor No of some steps, which go unchecked.")
        return value

    def _warn(self, text: str) -> None:
        if text not in self._said:
            self._said.add(text)
            logger.warning("%s", text)


def _has_plain_adapter(model: Any) -> bool:
    """Whether the model is the start model once its adapter is off."""
    configs = list(model.peft_config.values()) if hasattr(model, "disable_adapter") else []
    return bool(configs) and all(
        getattr(config, "bias", "none") == "none" and getattr(config, "init_lora_weights", True) in _ADDED_TO_THE_BASE
        for config in configs
    )


@contextmanager
def _adapter_off(model: Any) -> Iterator[Any]:
    training = model.training
    try:
        with model.eval().disable_adapter():
            yield model
    finally:
        model.train(training)
