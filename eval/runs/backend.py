"""Sampling from saved models, one after another, with transformers or vLLM."""

import gc
import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

from tqdm import tqdm

from liftrl.eval.runs.checkpoints import ADAPTER_CONFIG
from liftrl.eval.runs.evaluation import Problem
from liftrl.train.sampling.codec import Codec
from liftrl.train.sampling.context import context_length, require_room
from liftrl.train.sampling.filters import Filters, require_supported
from liftrl.train.sampling.models import load_model, saved_config, weights_source
from liftrl.train.sampling.sampler import Request, Sample, Sampler
from liftrl.train.sampling.trained import require_servable

_VLLM_BATCH = 512  # vLLM needs many requests to keep its batches full.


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
        self.engine_args = dict(engine_args or {})
        self.samples_at_once = _VLLM_BATCH if name == "vllm" else batch_size
        self._hub_options = hub_options
        self._engine: Any = None
        self._engine_holds: tuple[str, int | None] | None = None

    def context(self, model: str, base_model: str | None) -> int | None:
        """The context that `open` would give this model, from its config alone."""
        asked = self.engine_args.get("max_model_len")
        if isinstance(asked, int) and asked > 0:
            return asked
        options = {**self._hub_options, **self.engine_args.get("hf_overrides", {})}
        return context_length(saved_config(model, base_model, **options))

    def require_room(
        self, model: str, base_model: str | None, codec: Codec, problems: Iterable[Problem], max_tokens: int
    ) -> None:
        """Raise an error that lists the problems too long for this model. Call this before `open`."""
        prompts = ((problem.id, problem.prompt, problem.images) for problem in problems)
        require_room(prompts, codec, self.context(model, base_model), max_tokens)

    def open(self, model: str, base_model: str | None, codec: Codec, checkpoint_to_come: Path | None = None) -> Sampler:
        """A sampler for `model`. Drop the last one first, so that its memory can be used again.

        If `model` is the base of `checkpoint_to_come`, it is set up as it was in that one's training.
        """
        gc.collect()
        if self.name == "transformers":
            from liftrl.train.sampling.transformers_sampler import TransformersSampler

            loaded, _ = load_model(model, base_model, start_of=checkpoint_to_come, **self._hub_options)
            plain = TransformersSampler(loaded, codec, self.samples_at_once, filters=self.filters)
            return _WithProgress(plain, self.samples_at_once)

        from liftrl.train.sampling.vllm.sampler import OfflineVLLMSampler

        adapter = Path(model) if (Path(model) / ADAPTER_CONFIG).exists() else None
        weights, rank = weights_source(model, base_model), _lora_rank(adapter or checkpoint_to_come)
        if (weights, rank) != self._engine_holds:
            self.close()
            require_servable(adapter or checkpoint_to_come, weights, **self._hub_options)
            engine_args = self._hub_options | self.engine_args
            self._engine = OfflineVLLMSampler(weights, lora_rank=rank, codec=codec, filters=self.filters, **engine_args)
            self._engine_holds = weights, rank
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
                # With one seed for all batches, rows at the same index would get the same random draws.
                own_seed = None if seed is None else seed * 1_000_003 + start
                samples += self._sampler.sample(
                    requests[rows], limits, temperature=temperature, seed=own_seed, entropy=entropy
                )
                bar.update(len(requests[rows]))
        return samples


def _lora_rank(folder: Path | None) -> int | None:
    if folder is None or not (folder / ADAPTER_CONFIG).exists():
        return None
    config = json.loads((folder / ADAPTER_CONFIG).read_bytes())
    return int(max([config.get("r", 1), *(config.get("rank_pattern") or {}).values()]))
