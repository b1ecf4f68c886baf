"""Sampling from saved models, one after another, with transformers or vLLM."""

import gc
import json
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

from tqdm import tqdm

from liftrl.eval.runs.checkpoints import ADAPTER_CONFIG, adapter_base
from liftrl.eval.runs.evaluation import Problem
from liftrl.rewards.records import Tags
from liftrl.train.sampling.codec import Codec
from liftrl.train.sampling.context import read_context, require_room
from liftrl.train.sampling.filters import Filters, require_supported
from liftrl.train.sampling.models import end_of_turn_ids, load_model, load_processing_class
from liftrl.train.sampling.sampler import Request, Sample, Sampler


def load_codec(
    model: str,
    base_model: str | None,
    chat_template_kwargs: Mapping[str, Any] | None = None,
    processor_kwargs: Mapping[str, Any] | None = None,
    tags: Tags | None = None,
    **hub_options: Any,
) -> Codec:
    """A saved model's tokenizer or processor and its chat template. No weights are loaded."""
    from transformers import GenerationConfig

    folder = Path(model)
    borrows = (folder / ADAPTER_CONFIG).exists() or (folder.is_dir() and not any(folder.glob("tokenizer*")))
    source = (base_model or adapter_base(folder) or model) if borrows else model
    processing_class = load_processing_class(source, processor_kwargs, **hub_options)
    if (template := folder / "chat_template.jinja").exists():
        processing_class.chat_template = template.read_text(encoding="utf-8")
    stops = None
    with suppress(OSError):  # Not every model has a generation config.
        stops = GenerationConfig.from_pretrained(source, revision=hub_options.get("revision", "main")).eos_token_id
    ends = [stops] if isinstance(stops, int) else stops or []
    return Codec(processing_class, chat_template_kwargs, [*ends, *end_of_turn_ids(processing_class)], tags)


class Backend:
    """Holds one model at a time. With vLLM, adapters of one base are swapped on one engine."""

    def __init__(
        self,
        name: Literal["transformers", "vllm"] = "transformers",
        batch_size: int = 32,
        engine_args: Mapping[str, Any] | None = None,
        filters: Filters | None = None,
        **hub_options: Any,
    ) -> None:
        self.name = name
        self.filters = dict(filters or {})
        require_supported(self.filters, name)
        self._batch_size = batch_size
        self._hub_options = hub_options
        self._engine_args = {**hub_options, **(engine_args or {})}
        self._engine: Any = None
        self._engine_holds: tuple[str, int | None] | None = None

    def context(self, model: str, base_model: str | None) -> int | None:
        """The context that `open` would give this model, from its config alone."""
        asked = self._engine_args.get("max_model_len")
        if isinstance(asked, int) and asked > 0:
            return asked
        return read_context(
            _weights(model, base_model), **self._hub_options, **self._engine_args.get("hf_overrides", {})
        )

    def require_room(
        self, model: str, base_model: str | None, codec: Codec, problems: Iterable[Problem], max_tokens: int
    ) -> None:
        """Name the problems that are too long for this model. Call it before `open`."""
        prompts = ((problem.id, problem.prompt, problem.images) for problem in problems)
        require_room(prompts, codec, self.context(model, base_model), max_tokens)

    def open(self, model: str, base_model: str | None, codec: Codec, adapter_to_come: Path | None = None) -> Sampler:
        """A sampler for `model`. Drop the last one first, so that its memory can be used again."""
        gc.collect()
        if self.name == "transformers":
            from liftrl.train.sampling.transformers_sampler import TransformersSampler

            loaded, _ = load_model(model, base_model, **self._hub_options)
            plain = TransformersSampler(loaded, codec, self._batch_size, filters=self.filters)
            return _WithProgress(plain, self._batch_size)

        from liftrl.train.sampling.vllm.sampler import OfflineVLLMSampler

        folder = Path(model)
        adapter = folder if (folder / ADAPTER_CONFIG).exists() else None
        weights = _weights(model, base_model)
        wanted = weights, _lora_rank(adapter or adapter_to_come)
        if wanted != self._engine_holds:
            self.close()
            self._engine = OfflineVLLMSampler(
                weights, lora_rank=wanted[1], codec=codec, filters=self.filters, **self._engine_args
            )
            self._engine_holds = wanted
        self._engine.use_adapter(adapter)
        sampler: Sampler = self._engine
        return sampler

    def close(self) -> None:
        if self._engine is not None:
            self._engine.close()
        self._engine = self._engine_holds = None


class _WithProgress:
    """Hands a sampler one batch at a time, under a progress bar."""

    def __init__(self, sampler: Sampler, batch_size: int) -> None:
        self.context = sampler.context
        self._sampler = sampler
        self._batch_size = batch_size

    def sample(
        self,
        requests: Sequence[Request],
        max_tokens: int | Sequence[int],
        *,
        temperature: float | None = None,
        seed: int | None = None,
        entropy: bool = True,
    ) -> list[Sample]:
        samples: list[Sample] = []
        with tqdm(total=len(requests), unit=" samples", leave=False, disable=None) as bar:
            for start in range(0, len(requests), self._batch_size):
                rows = slice(start, start + self._batch_size)
                limits = max_tokens if isinstance(max_tokens, int) else max_tokens[rows]
                # One seed for all batches would tie the draws of rows in the same place.
                own_seed = None if seed is None else seed * 1_000_003 + start
                samples += self._sampler.sample(
                    requests[rows], limits, temperature=temperature, seed=own_seed, entropy=entropy
                )
                bar.update(len(requests[rows]))
        return samples


def _weights(model: str, base_model: str | None) -> str:
    """The model itself, or an adapter's base."""
    return (base_model or adapter_base(Path(model)) or model) if (Path(model) / ADAPTER_CONFIG).exists() else model


def _lora_rank(folder: Path | None) -> int | None:
    if folder is None or not (folder / ADAPTER_CONFIG).exists():
        return None
    config = json.loads((folder / ADAPTER_CONFIG).read_bytes())
    return int(max([config.get("r", 1), *(config.get("rank_pattern") or {}).values()]))
