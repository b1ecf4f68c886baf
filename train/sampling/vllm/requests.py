"""Between liftrl's requests and samples and vLLM's, for the trainer's engine and for one of our own."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from liftrl.rewards.base.errors import InputError
from liftrl.train.sampling.codec import Codec
from liftrl.train.sampling.context import limits_within
from liftrl.train.sampling.sampler import Request, Sample
from liftrl.train.sampling.topk_entropy import TOP_K, topk_entropy

_MAX_TEMPERATURE = 2


@dataclass(frozen=True, slots=True)
class Engine:
    """What an engine was started with."""

    context: int
    vocab_size: int
    max_logprobs: int  # −1 is no limit.
    logprobs_mode: str

    @property
    def top_k(self) -> int:
        return min(TOP_K, self.vocab_size, TOP_K if self.max_logprobs < 0 else self.max_logprobs)

    def require_usable_logprobs(self) -> None:
        if self.logprobs_mode != "processed_logprobs":
            raise InputError(
                f"vLLM runs with --logprobs-mode {self.logprobs_mode}, which ignores the temperature and so biases "
                "entropies and importance ratios. Start it with --logprobs-mode processed_logprobs."
            )
        if self.top_k < min(TOP_K, self.vocab_size):
            raise InputError(
                f"vLLM runs with --max-logprobs {self.max_logprobs}, too few to estimate entropy from. "
                f"Start it with {TOP_K}, its default."
            )


@dataclass(frozen=True, slots=True)
class Draw:
    """The settings that differ from one request to the next."""

    prompt_tokens: int
    max_tokens: int
    seed: int | None

    def within(self, context: int) -> "Draw":
        """A server refuses a limit that runs past its context, and would fail the whole batch."""
        [limit] = limits_within(context, [self.prompt_tokens], self.max_tokens)
        return Draw(self.prompt_tokens, limit, self.seed)


def plan_draws(
    requests: Sequence[Request], max_tokens: int | Sequence[int], seed: int | None, rank: int = 0
) -> list[Draw]:
    """Each request gets a seed of its own: under a shared one, vLLM gives equal prompts equal samples."""
    limits = limits_within(None, [len(request.ids) for request in requests], max_tokens)
    seeds: Sequence[int | None] = [None] * len(requests)
    if seed is not None:
        seeds = np.random.default_rng([seed % 2**64, rank]).integers(2**63 - 1, size=len(requests)).tolist()
    return [Draw(len(request.ids), limit, own) for request, limit, own in zip(requests, limits, seeds, strict=True)]


def require_temperature(temperature: float | None) -> None:
    if temperature is not None and not 0 <= temperature <= _MAX_TEMPERATURE:
        raise InputError(f"vLLM cannot sample at temperature {temperature}. Give one from 0 to {_MAX_TEMPERATURE}.")


def unexpanded_ids(requests: Sequence[Request], codec: Codec) -> list[list[int]]:
    """Token ids with one placeholder an image. An engine that is given the pictures expands each one itself."""
    prompts: dict[int, tuple[list[int], int]] = {}
    rows = []
    for request in requests:
        if request.messages is None:
            rows.append(request.ids)
            continue
        if id(request.messages) not in prompts:
            expanded = codec.encode(request.messages).ids
            prompts[id(request.messages)] = codec.unexpanded_tokens(request.messages), len(expanded)
        short, expanded_length = prompts[id(request.messages)]
        rows.append(short + request.ids[expanded_length:])
    return rows


def require_same_prompt(request: Request, prompt_ids: Sequence[int]) -> None:
    if list(prompt_ids) != request.ids:
        raise InputError(
            f"vLLM read a prompt as {len(prompt_ids)} tokens that differ from the {len(request.ids)} it is scored on, "
            "so its samples would not be the model's. Give vLLM and transformers the same image-processor settings, "
            "or sample without vLLM."
        )


def read_sample(
    engine: Engine,
    request: Request,
    prompt_ids: Sequence[int],
    ids: Sequence[int],
    logprobs: Sequence[Sequence[float | None]],
    candidates: Sequence[Sequence[int]],
    *,
    entropy: bool = True,
) -> Sample:
    """From TRL's client: each step's row lists the top tokens, likeliest first, and the sampled one wherever it ranks.

    A logprob that vLLM could not compute is None. It becomes NaN, which TRL leaves out of the importance ratio.
    """
    require_same_prompt(request, prompt_ids)
    sampled = [row[tokens.index(token)] for token, row, tokens in zip(ids, logprobs, candidates, strict=True)]
    k, entropies = engine.top_k, []
    if entropy:
        top_TK = np.array([[*row[:k], *[None] * (k - len(row))] for row in logprobs], dtype=np.float64).reshape(-1, k)
        entropies = topk_entropy(top_TK, engine.vocab_size).tolist()
    return Sample(list(ids), [math.nan if value is None else value for value in sampled], entropies)


def on_engine(
    draws: Sequence[Draw], generate: Callable[..., Any], prompts: Sequence[Any], sampling_params: Any, **options: Any
) -> Any:
    """`LLM.generate`, with each prompt's own limit and seed, and logprobs as `read_output` takes them."""
    each = [sampling_params.clone() for _ in draws]
    for params, draw in zip(each, draws, strict=True):
        params.max_tokens, params.seed, params.flat_logprobs = draw.max_tokens, draw.seed, True
    return generate(prompts, sampling_params=each, **options)


def read_output(engine: Engine, completion: Any) -> Sample:
    """From an engine: each step's flat logprobs are the sampled token's, and then any top ones."""
    logprobs_TN = np.array(completion.logprobs.logprobs[:], dtype=np.float64).reshape(len(completion.token_ids), -1)
    entropies = topk_entropy(logprobs_TN[:, 1:], engine.vocab_size).tolist() if logprobs_TN.shape[1] > 1 else []
    return Sample(list(completion.token_ids), logprobs_TN[:, 0].tolist(), entropies)
