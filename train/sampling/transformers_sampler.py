"""Sampling with `transformers`, measuring each step's entropy as it goes."""

import copy
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any
from unittest.mock import patch

import torch
from transformers import (
    DynamicCache,
    DynamicLayer,
    GenerationConfig,
    LogitsProcessorList,
    StoppingCriteriaList,
    StopStringCriteria,
)

from liftrl.rewards.scorers.loading import CACHE
from liftrl.train.sampling.codec import Codec
from liftrl.train.sampling.context import context_length, limits_within
from liftrl.train.sampling.filters import Filters
from liftrl.train.sampling.sampler import Request, Sample

_DEFAULT_BATCH = 32


class TransformersSampler:
    """A `Sampler` over `model.generate`.

    Args:
        model: The policy.
        codec: Its tokenizer or processor.
        batch_size: The most rows sampled at once.
        generation_config: The trainer's. By default, sampling at temperature 1 with `filters`.
        filters: Used where there is no `generation_config`.
        unwrap: Gives a model that can generate, where the trainer's is wrapped or sharded.
        device: Where the model computes. By default where its weights are, which under an offload is not there.
        max_over_ranks: Where a forward pass is a collective, gives the largest of a number over all ranks.
    """

    def __init__(
        self,
        model: Any,
        codec: Codec,
        batch_size: int | None = None,
        *,
        generation_config: Any = None,
        filters: Filters | None = None,
        unwrap: Callable[[], AbstractContextManager[Any]] | None = None,
        device: torch.device | None = None,
        max_over_ranks: Callable[[int], int] | None = None,
    ) -> None:
        self._codec = codec
        self._batch_size = batch_size or _DEFAULT_BATCH
        self._config = generation_config or _sampling_config(model, codec, filters or {})
        # Apply stop strings here rather than in `generate`, because the observer must know where each row ends.
        strings = self._config.stop_strings
        self._stop_strings = StopStringCriteria(codec.tokenizer, strings) if strings else None
        self.context = context_length(model.config)
        self._unwrap = unwrap or (lambda: nullcontext(model))
        self._device = device or model.device
        self._max_over_ranks = max_over_ranks

    def sample(
        self,
        requests: Sequence[Request],
        max_tokens: int | Sequence[int],
        *,
        temperature: float | None = None,
        seed: int | None = None,
        entropy: bool = True,
    ) -> list[Sample]:
        limits = limits_within(self.context, [len(request.ids) for request in requests], max_tokens)
        batches = self._batches(requests, limits)
        rounds = self._max_over_ranks(len(batches)) if self._max_over_ranks else len(batches)
        if not rounds:
            return []
        samples: dict[int, Sample] = {}
        with (
            self._unwrap() as model,
            torch.no_grad(),
            _evaluating(model),
            own_settings_hidden(model),
            _seeded(seed, self._device),
        ):
            for batch in batches:
                own = [requests[i] for i in batch], [limits[i] for i in batch]
                samples.update(zip(batch, self._generate(model, *own, temperature, entropy), strict=True))
            # A sharded model gathers its layers in every forward pass, so a rank with nothing left must take part.
            for _ in range(rounds - len(batches)):
                self._generate(model, [Request([self._codec.pad_id])], [1], temperature, entropy)
        return [samples[i] for i in range(len(requests))]

    def _batches(self, requests: Sequence[Request], limits: Sequence[int]) -> list[list[int]]:
        """Split the requests into batches. Rows with and without images are kept apart, as a processor requires.

        A row that has ended is padded while others go on, so a batch's longest prompt and limit must fit together.
        """
        batches: list[list[int]] = []
        for kind in (False, True):
            batch: list[int] = []
            width = steps = 0
            for row in (row for row, request in enumerate(requests) if bool(request.images) == kind):
                length, limit = len(requests[row].ids), limits[row]
                width, steps = max(width, length), max(steps, limit)
                if len(batch) in (0, self._batch_size) or (self.context and width + steps > self.context):
                    batch, width, steps = [], length, limit
                    batches.append(batch)
                batch.append(row)
        return batches

    def _generate(
        self, model: Any, requests: Sequence[Request], limits: Sequence[int], temperature: float | None, entropy: bool
    ) -> list[Sample]:
        config = copy.deepcopy(self._config)
        config.return_dict_in_generate = config.use_cache = True
        config.stop_strings = None
        if temperature is not None:
            config.do_sample, config.temperature = temperature > 0, temperature or 1.0
        # Image positions, and options that count new tokens, would not survive a restart with fewer rows.
        special = requests[0].images or config.min_new_tokens or config.cache_implementation
        shrinks = self._max_over_ranks is None and not special and _cache_can_drop_rows(model)
        inputs = self._codec.model_inputs(requests, self._device)
        samples = [Sample([], [], []) for _ in requests]
        rows, made = list(range(len(requests))), 0
        while True:
            left = [limits[row] - made for row in rows]
            config.max_new_tokens = max(left)
            observer = _Observer(
                config, torch.tensor(left, device=self._device), self._stop_strings, pause=shrinks, entropy=entropy
            )
            output = model.generate(
                **inputs,
                generation_config=config,
                logits_processor=LogitsProcessorList([observer]),
                stopping_criteria=StoppingCriteriaList([observer.see_token]),
                synced_gpus=self._max_over_ranks is not None,
            )
            # On Apple GPUs, and in compiled CUDA, `generate` runs a step too many and then takes it back.
            steps = output.sequences.size(1) - inputs["input_ids"].size(1)
            going = observer.append_to([samples[row] for row in rows], steps)
            if not (going and shrinks):
                return samples
            ids_BT, mask_BT = output.sequences[going], inputs["attention_mask"][going]
            mask_BT = torch.nn.functional.pad(mask_BT, (0, ids_BT.size(1) - mask_BT.size(1)), value=1)
            inputs = {"input_ids": ids_BT, "attention_mask": mask_BT, CACHE: output[CACHE]}
            output[CACHE].batch_select_indices(torch.tensor(going, device=self._device))
            rows, made = [rows[i] for i in going], made + steps


class _Observer:
    """Watches `generate` step by step, keeping one step's distribution and never the logits of all steps.

    With `pause`, it stops the call once a third of the rows have ended, so that the others go on without them.
    """

    def __init__(self, config: Any, limits_B: torch.Tensor, stop_strings: Any, pause: bool, entropy: bool) -> None:
        self._temperature = config.temperature or 1.0
        self._stops = torch.tensor(config.eos_token_id, device=limits_B.device)
        self._stop_strings = stop_strings
        self._lengths_B = limits_B
        self._pause = pause
        self._entropy = entropy
        self._logprobs_BV = torch.empty(0)
        self._entropies: list[torch.Tensor] = []
        self._logprobs: list[torch.Tensor] = []
        self._tokens: list[torch.Tensor] = []

    def __call__(self, _ids: torch.Tensor, logits_BV: torch.Tensor) -> torch.Tensor:
        """A logits processor. `generate` applies temperature and filters later, so this is what the loss sees."""
        scaled_BV = logits_BV if self._temperature == 1 else logits_BV / self._temperature
        self._logprobs_BV = scaled_BV.float().log_softmax(-1)
        if self._entropy:
            # A suppressed token gives 0 · −inf.
            self._entropies.append(-self._logprobs_BV.exp().mul_(self._logprobs_BV).nansum(-1))
        return logits_BV

    def see_token(self, ids_BT: torch.Tensor, _scores: Any, **_: Any) -> torch.Tensor:
        """A stopping criterion, called once the token is drawn."""
        token_B = ids_BT[:, -1].clone()
        self._tokens.append(token_B)
        self._logprobs.append(self._logprobs_BV.gather(1, token_B[:, None]).squeeze(1))
        steps = len(self._tokens)
        stopped_B = torch.isin(token_B, self._stops)
        if self._stop_strings:
            stopped_B |= self._stop_strings(ids_BT, None)
        self._lengths_B = torch.where(stopped_B, self._lengths_B.clamp(max=steps), self._lengths_B)
        ended_B = self._lengths_B <= steps
        return ended_B | (3 * ended_B.sum() >= len(ended_B)) if self._pause else ended_B

    def append_to(self, samples: Sequence[Sample], steps: int) -> list[int]:
        """Add the first `steps` tokens of each row to its sample, and return the rows that have not ended by then."""
        ids_BT, logprobs_BT, entropies_BT = (
            torch.stack(column[:steps], 1).tolist() if column else [[]] * len(samples)
            for column in (self._tokens, self._logprobs, self._entropies)
        )
        lengths = self._lengths_B.tolist()
        for row, (sample, length) in enumerate(zip(samples, lengths, strict=True)):
            sample.ids.extend(ids_BT[row][:length])
            sample.logprobs.extend(logprobs_BT[row][:length])
            sample.entropies.extend(entropies_BT[row][:length])
        return [row for row, length in enumerate(lengths) if length > steps]


def _cache_can_drop_rows(model: Any) -> bool:
    """Whether finished rows can be dropped from the KV cache. Not for recurrent, hybrid or vision models."""
    config = model.config
    plain = not hasattr(config, "vision_config") and not getattr(model, "_is_stateful", False)
    return plain and all(type(layer) is DynamicLayer for layer in DynamicCache(config=config).layers)


def own_settings_hidden(model: Any) -> AbstractContextManager[Any]:
    """Within this context, `generate` takes only token ids from the model's own generation_config.json.

    Otherwise that file fills in every setting that the caller left unset, such as `min_p`, `num_beams` or
    `stop_strings`. The object is changed in place, because PEFT's wrappers share it.
    """
    kept = ("bos_token_id", "eos_token_id", "pad_token_id")
    unset = {name: None for name in vars(GenerationConfig()) if name not in kept}
    return patch.dict(vars(model.generation_config), unset)


def _sampling_config(model: Any, codec: Codec, filters: Filters) -> Any:
    own = model.generation_config.eos_token_id
    stops = [own] if isinstance(own, int) else list(own or ())
    settings = {"top_k": 0, **filters}  # transformers' default is 50.
    if (image_token := getattr(model.config, "image_token_id", None)) is not None:
        settings["suppress_tokens"] = [image_token, *filters.get("suppress_tokens", ())]
    return GenerationConfig(
        do_sample=True,
        temperature=1.0,
        **settings,
        pad_token_id=codec.pad_id,
        eos_token_id=list(dict.fromkeys([*codec.eos_ids, *stops])),
        disable_compile=True,
    )


@contextmanager
def _evaluating(model: Any) -> Iterator[None]:
    """Dropout off: it would add noise to the entropy that the gate reads."""
    was_training = model.training
    model.eval()
    try:
        yield
    finally:
        model.train(was_training)


@contextmanager
def _seeded(seed: int | None, device: torch.device) -> Iterator[None]:
    if seed is None:
        yield
        return
    on_cpu = device.type == "cpu"
    with torch.random.fork_rng(devices=[] if on_cpu else [device], device_type="cuda" if on_cpu else device.type):
        torch.default_generator.manual_seed(seed)
        if not on_cpu:
            torch.get_device_module(device.type).manual_seed(seed)
        yield
