"""A natural language inference (NLI) model: does a premise entail a hypothesis, or contradict it?"""

from collections import OrderedDict
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from liftrl.rewards.base.errors import InputError

CACHED_PAIRS = 50_000
MAX_TOKENS = 192  # Of a premise and a hypothesis together.
_CPU_BATCH, _GPU_BATCH = 8, 64
_OPTION = "references.model"

Pair = tuple[str, str]


class Inference(NamedTuple):
    """Two probabilities. The remainder is the probability of "neutral"."""

    entailment: float
    contradiction: float


class NliModel:
    """Loaded on first use. It pickles as its settings, without the weights or the cache."""

    def __init__(self, name: str, device: str | None = None) -> None:
        self.name, self.device = name, device
        self._loaded: tuple[Any, Any, list[int]] | None = None
        self._cache: OrderedDict[Pair, Inference] = OrderedDict()

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.name, self.device)

    def __call__(self, pairs: Iterable[Pair]) -> dict[Pair, Inference]:
        """The inference for each (premise, hypothesis)."""
        wanted = dict.fromkeys(pairs)
        # By length, so that a batch holds little padding.
        new = sorted((pair for pair in wanted if pair not in self._cache), key=lambda pair: len(pair[0] + pair[1]))
        if new:
            self._cache.update(zip(new, self._infer(new), strict=True))
        found = {pair: self._cache[pair] for pair in wanted}
        for pair in wanted:
            self._cache.move_to_end(pair)
        while len(self._cache) > CACHED_PAIRS:
            self._cache.popitem(last=False)
        return found

    def _infer(self, pairs: list[Pair]) -> list[Inference]:
        import torch

        self._loaded = self._loaded or self._load()
        tokenizer, model, columns = self._loaded
        size = _CPU_BATCH if model.device.type == "cpu" else _GPU_BATCH
        batches = []
        with torch.inference_mode():
            for first in range(0, len(pairs), size):
                texts = map(list, zip(*pairs[first : first + size], strict=True))
                inputs = tokenizer(*texts, padding=True, truncation=True, max_length=MAX_TOKENS, return_tensors="pt")
                batches.append(model(**inputs.to(model.device)).logits)
        logits = torch.cat(batches)
        if not logits.isfinite().all():
            raise InputError(f"{_OPTION} is {self.name!r}, which returned NaN or infinity. Check its weights.")
        return [Inference(*row) for row in logits.softmax(-1)[:, columns].tolist()]

    def _load(self) -> tuple[Any, Any, list[int]]:
        from transformers import AutoModelForSequenceClassification

        from liftrl.rewards.scorers.loading import load_model, load_tokenizer

        model = load_model(AutoModelForSequenceClassification, self.name, _OPTION, self.device)
        columns = self._columns(model.config.id2label)
        return load_tokenizer(self.name, _OPTION), model, columns

    def _columns(self, labels: Mapping[int, str]) -> list[int]:
        index = {label.lower(): int(column) for column, label in labels.items()}
        if not index.keys() >= set(Inference._fields):
            raise InputError(
                f"{_OPTION} is {self.name!r}, whose labels are {', '.join(list(labels.values())[:8])}. "
                "Name an NLI model that has the labels entailment and contradiction in its config's id2label."
            )
        return [index[label] for label in Inference._fields]
