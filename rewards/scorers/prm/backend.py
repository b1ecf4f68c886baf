"""What the scorer asks of a process reward model, wherever it runs."""

from collections.abc import Sequence
from typing import Literal, NamedTuple, Protocol

Style = Literal["qwen", "skywork"]


class Encoded(NamedTuple):
    """A model's input, and the positions at which it scores a step."""

    ids: list[int]
    ends: list[int]


class Backend(Protocol):
    """The model, in this process or on a server."""

    context: int

    def __call__(self, inputs: Sequence[Encoded]) -> list[list[float]]: ...
