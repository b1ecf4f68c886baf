"""Sampling on a vLLM engine of our own, for evaluating checkpoints."""

import gc
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from liftrl.rewards.base.errors import InputError
from liftrl.train.sampling.codec import Codec
from liftrl.train.sampling.filters import Filters, for_vllm
from liftrl.train.sampling.models import load_processing_class
from liftrl.train.sampling.sampler import Request, Sample
from liftrl.train.sampling.vllm.requests import (
    Engine,
    on_engine,
    plan_draws,
    read_output,
    require_same_prompt,
    require_temperature,
    unexpanded_ids,
)

_LORA_RANKS = (1, 8, 16, 32, 64, 128, 256, 320, 512)  # The only values of max_lora_rank that vLLM takes.


class OfflineVLLMSampler:
    """One vLLM engine for a model, on which LoRA adapters are swapped without a restart.

    Args:
        model: A folder or a hub id.
        lora_rank: The largest rank of the adapters to come, or None if there will be none.
        codec: The one that encodes the requests. Only images need it, and only with a template of its own.
        filters: Applied to every sample.
        engine_args: Passed to `vllm.LLM`.
    """

    def __init__(
        self,
        model: str | Path,
        *,
        lora_rank: int | None = None,
        codec: Codec | None = None,
        filters: Filters | None = None,
        **engine_args: Any,
    ) -> None:
        try:
            import vllm
        except ImportError as error:
            raise InputError("vLLM is not installed. Install liftrl's `vllm` extra, or use transformers.") from error

        self._lora_rank = 0
        if lora_rank is not None:
            self._lora_rank = next((rank for rank in _LORA_RANKS if rank >= lora_rank), lora_rank)
            engine_args = {"enable_lora": True, "max_lora_rank": self._lora_rank, **engine_args}
        self._llm = vllm.LLM(str(model), **{"logprobs_mode": "processed_logprobs", **engine_args})
        config = self._llm.llm_engine.model_config
        self._engine = Engine(config.max_model_len, config.get_vocab_size(), config.max_logprobs, config.logprobs_mode)
        self._engine.require_usable_logprobs()
        self.context: int | None = self._engine.context
        self._filters = filters or {}
        self._codec = codec or Codec(
            load_processing_class(config.tokenizer, trust_remote_code=config.trust_remote_code)
        )
        self._image_token: int | None = getattr(config.hf_config, "image_token_id", None)
        self._adapter: Any = None
        self._adapters_used = 0

    def use_adapter(self, path: str | Path | None) -> None:
        """Sample with this LoRA adapter from now on; with None, from the base model."""
        from vllm.lora.request import LoRARequest

        if path is not None:
            self._check_adapter(Path(path))
        if self._adapter is not None:
            self._llm.llm_engine.remove_lora(self._adapter.lora_int_id)
        # vLLM caches weights by id and prefixes by name, so neither may come twice: a folder can be rewritten.
        self._adapters_used += 1
        number = self._adapters_used
        self._adapter = None if path is None else LoRARequest(f"adapter-{number}", number, str(Path(path).resolve()))

    def sample(
        self,
        requests: Sequence[Request],
        max_tokens: int | Sequence[int],
        *,
        temperature: float | None = None,
        seed: int | None = None,
        entropy: bool = True,
    ) -> list[Sample]:
        from vllm import SamplingParams

        require_temperature(temperature)
        if not requests:
            return []
        draws = [draw.within(self._engine.context) for draw in plan_draws(requests, max_tokens, seed)]
        shared = SamplingParams(
            temperature=1.0 if temperature is None else temperature,
            **for_vllm(self._filters),
            logprobs=self._engine.top_k if entropy else 0,
            stop_token_ids=self._codec.eos_ids,
            # As in training: a sampled image token would have no picture behind it.
            logit_bias=None if self._image_token is None else {self._image_token: -100},
        )
        prompts = [
            {"prompt_token_ids": ids}
            | ({"multi_modal_data": {"image": list(request.images)}} if request.images else {})
            for request, ids in zip(requests, unexpanded_ids(requests, self._codec), strict=True)
        ]
        outputs = on_engine(draws, self._llm.generate, prompts, shared, lora_request=self._adapter, use_tqdm=False)
        for request, output in zip(requests, outputs, strict=True):
            require_same_prompt(request, output.prompt_token_ids)
        return [read_output(self._engine, output.outputs[0]) for output in outputs]

    def close(self) -> None:
        """Give the engine's memory back, so that another can start."""
        self._llm.llm_engine.engine_core.shutdown()
        del self._llm
        gc.collect()

    def _check_adapter(self, folder: Path) -> None:
        """An adapter that the engine rejects while it runs can take the engine down with it."""
        from vllm.config.lora import LoRAConfig
        from vllm.lora.peft_helper import PEFTHelper

        if not self._lora_rank:
            raise InputError(f"{folder} is an adapter, but this engine was started without one. Give it lora_rank.")
        try:
            config = json.loads((folder / "adapter_config.json").read_bytes())
            PEFTHelper.from_dict(config).validate_legal(LoRAConfig(max_lora_rank=self._lora_rank))
        except (OSError, ValueError) as error:
            raise InputError(f"vLLM cannot load the adapter {folder}: {error} Use the transformers backend.") from error
