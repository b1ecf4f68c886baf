"""Sampling on the vLLM engine or server that a trainer owns."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any
from unittest.mock import patch

import torch
from accelerate.utils import gather_object

from liftrl.rewards.base.errors import InputError
from liftrl.train.sampling.codec import Codec
from liftrl.train.sampling.sampler import Request, Sample
from liftrl.train.sampling.vllm.guard import refuse_biased_settings
from liftrl.train.sampling.vllm.requests import (
    Draw,
    Engine,
    on_engine,
    plan_draws,
    read_output,
    read_sample,
    require_same_prompt,
    require_temperature,
    unexpanded_ids,
)
from liftrl.train.sampling.vllm.server import MOST_PROMPTS, Completions, in_chunks


class TrainerVLLMSampler:
    """Samples from a `GRPOTrainer`'s current policy on its own vLLM, colocated or a server.

    TRL does the gathering, sleeping and waking. It allows one token limit and one seed per call, so its call to the
    engine is patched to give each request its own. The patch also reduces the top logprobs to entropies, and returns a
    `Sample` in place of each completion's ids, which TRL passes to the right rank without inspecting them.

    The constructor is a collective, since only the main process can ask a server for its settings.
    """

    def __init__(self, trainer: Any, codec: Codec) -> None:
        # Without a `rollout_func`, TRL corrects for filters such as top_p itself, and this sampler is only for evals.
        if trainer.rollout_func is not None:
            refuse_biased_settings(vars(trainer.args))
        self._trainer = trainer
        self._codec = codec
        self._colocated = trainer.args.vllm_mode == "colocate"
        self._settings = gather_object([_model_settings(trainer)])[0]
        self.context: int | None = self._settings["max_model_len"]

    @property
    def dtype(self) -> torch.dtype:
        """Of the engine's weights."""
        dtype: torch.dtype = getattr(torch, str(self._settings["dtype"]).removeprefix("torch."))
        return dtype

    def sample(
        self,
        requests: Sequence[Request],
        max_tokens: int | Sequence[int],
        *,
        temperature: float | None = None,
        seed: int | None = None,
        entropy: bool = True,
    ) -> list[Sample]:
        require_temperature(temperature)
        trainer = self._trainer
        rank = trainer.accelerator.process_index
        # All ranks see all draws, so that they skip, or refuse, together.
        gathered = gather_object([plan_draws(requests, max_tokens, seed, rank)])
        if not any(gathered):
            return []  # A server answers an empty batch with an error.
        engine = self._engine(self._settings, temperature)
        draws_by_rank = [[draw.within(engine.context) for draw in draws] for draws in gathered]

        # An engine serves the ranks of its tensor-parallel group; a server serves them all.
        size = trainer.args.vllm_tensor_parallel_size if self._colocated else len(gathered)
        first = rank - rank % size
        served = [draw for draws in draws_by_rank[first : first + size] for draw in draws]
        overrides: dict[str, Any] = {"logprobs": engine.top_k if entropy else 0, "n": 1}
        if temperature is not None:
            overrides["temperature"] = temperature
        if self._colocated:
            prompts = unexpanded_ids(requests, self._codec)
            # Detokenizing twenty logprob candidates per token is slow, and only stop strings need any text.
            overrides["detokenize"] = "stop" in (trainer.args.generation_kwargs or ())
        else:
            prompts = [request.ids for request in requests]

        with _keeping_random_state(seed is not None, trainer.accelerator.device):
            prompt_ids, samples = _generate(
                trainer,
                prompts,
                [list(request.images) or None for request in requests],
                overrides,
                partial(_on_engine if self._colocated else _on_server, engine, served),
            )
        for request, ids in zip(requests, prompt_ids, strict=True):
            require_same_prompt(request, ids)
        return list(samples)

    def _engine(self, settings: dict[str, Any], temperature: float | None) -> Engine:
        config = self._trainer.model.config.get_text_config()
        engine = Engine(
            settings["max_model_len"], config.vocab_size, settings["max_logprobs"], settings["logprobs_mode"]
        )
        engine.require_usable_logprobs()
        if temperature == 0 and settings["return_sampling_mask"]:
            raise InputError(
                "This vLLM returns sampling masks, for training with top_k, and so cannot decode greedily. "
                "Evaluate at a temperature above 0."
            )
        return engine


def _model_settings(trainer: Any) -> dict[str, Any]:
    """How the trainer's vLLM was started. Only the main process can ask a server; the others get nothing."""
    generation = trainer.vllm_generation
    if generation.mode == "colocate":
        settings = vars(generation.llm.llm_engine.model_config)
    elif trainer.accelerator.is_main_process:
        settings = generation.vllm_client.get_server_info()["model_config"]
    else:
        return {}
    keys = ("max_model_len", "max_logprobs", "logprobs_mode", "return_sampling_mask", "dtype")
    return {key: settings[key] for key in keys}


def _generate(
    trainer: Any, prompts: list[list[int]], images: list[Any], overrides: dict[str, Any], around: Callable[..., Any]
) -> Any:
    """The prompts as vLLM read them, and their samples from the current policy. A collective.

    `overrides` are sampling parameters, and `around(backend, generate, ...)` runs in place of the engine's or the
    client's `generate(...)`. Both last for this call only.
    """
    generation = trainer.vllm_generation
    # TRL syncs before its own rollouts only, so an evaluation after a step would see the weights from before it.
    if trainer.state.global_step != trainer._last_loaded_step:
        generation.sync_weights()
        trainer._last_loaded_step = trainer.state.global_step
    with ExitStack() as swaps:
        swaps.enter_context(patch.object(generation, "generation_kwargs", generation.generation_kwargs | overrides))
        backend = generation.llm if generation.mode == "colocate" else getattr(generation, "vllm_client", None)
        if backend is not None:
            swaps.enter_context(patch.object(backend, "generate", partial(around, backend, backend.generate)))
        return generation.generate(prompts, images, num_generations=1)[:2]


def _on_engine(
    engine: Engine, draws: Sequence[Draw], _llm: Any, generate: Callable[..., Any], *args: Any, **options: Any
) -> Any:
    """Replaces vLLM's `LLM.generate`."""
    outputs = on_engine(draws, generate, *args, **options)
    for completion in (output.outputs[0] for output in outputs):
        completion.token_ids, completion.logprobs = read_output(engine, completion), None
    return outputs


def _on_server(
    engine: Engine,
    draws: Sequence[Draw],
    client: Any,
    generate: Callable[..., Any],
    *,
    prompts: Sequence[list[int]],
    features: Sequence[Any] | None,
    generation_kwargs: dict[str, Any],
    structured_outputs_regex: str | None,
    return_sampling_mask: bool,
    **options: Any,
) -> dict[str, Any]:
    """Replaces TRL's `VLLMClient.generate`."""
    complete = Completions(client.session, client.base_url, client.model, engine)
    shape = {} if structured_outputs_regex is None else {"structured_outputs": {"regex": structured_outputs_regex}}
    plain = features is None and not return_sampling_mask

    def send(rows: list[int], draw: Draw) -> list[Sample]:
        own = [prompts[row] for row in rows]
        sampling = {**options, **shape, **generation_kwargs, "max_tokens": draw.max_tokens, "seed": draw.seed}
        if plain:
            return complete(own, sampling)
        # Images and sampling masks go to another endpoint, which takes one prompt at a time.
        pictures = None if features is None else [features[row] for row in rows]
        reply = generate(own, pictures, generation_kwargs=sampling, return_sampling_mask=return_sampling_mask)
        columns = (reply[key] for key in ("prompt_ids", "completion_ids", "logprobs", "logprob_token_ids"))
        entropy = sampling["logprobs"] > 0
        return [read_sample(engine, *row, entropy=entropy) for row in zip(map(Request, own), *columns, strict=True)]

    samples = in_chunks(draws, MOST_PROMPTS if plain else 1, send)
    return {"prompt_ids": prompts, "completion_ids": samples, "logprobs": None}


@contextmanager
def _keeping_random_state(enabled: bool, device: torch.device) -> Iterator[None]:
    """A colocated engine can draw on torch's generators, which training shares, even when every request is seeded."""
    on_cpu = device.type == "cpu"
    with torch.random.fork_rng([] if on_cpu else [device], enabled, device_type="cuda" if on_cpu else device.type):
        yield
