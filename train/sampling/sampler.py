"""The one interface between liftrl and a sampling backend."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol


@dataclass(frozen=True, slots=True)
class Request:
    """Tokens to continue. With images, `ids` holds their placeholders as the processor expands them."""

    ids: list[int]
    images: tuple[Any, ...] = ()
    messages: Any = None  # With images: the chat prompt that `ids` starts with.


@dataclass(frozen=True, slots=True)
class Sample:
    """One continuation: at least one token, and its end-of-sequence token if it finished."""

    ids: list[int]
    logprobs: list[float]  # Of each sampled token, after temperature.
    entropies: list[float]  # Shannon entropy in nats of each step's distribution, after temperature, if asked for.


class Sampler(Protocol):
    context: int | None  # The most tokens that a request and its sample can have together, if there is a limit.

    def sample(
        self,
        requests: Sequence[Request],
        max_tokens: int | Sequence[int],
        *,
        temperature: float | None = None,
        seed: int | None = None,
        entropy: bool = True,
    ) -> list[Sample]:
        """One sample per request, in order.

        `max_tokens` is one limit for all, or one per request. A sample stops where the context ends, and a request that
        fills the context is refused. `temperature` defaults to the backend's own, and 0 is greedy (entropy is then that
        of temperature 1). With a `seed` the result is repeatable, and training's RNG state is left unchanged. With
        `entropy=False` no entropies are returned, so vLLM need not compute top logprobs.

        In a run of many processes this is a collective: every rank must call it, even with no requests.
        """
        ...
