"""What a scorer is given, and what it returns."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from liftrl.rewards.parsing.tokens import Decoder
from liftrl.rewards.records import Gold, Range, Trace, Turn


@dataclass(frozen=True, slots=True)
class Needs:
    """What a scorer asks for, as its `needs` attribute. A scorer without one gets the gold answer, and nothing else."""

    gold: bool = False  # The gold answer, in `item.gold.answer` and `item.row["answer"]`.
    group: bool = False  # The other rollouts of the problem, in `item.group`.
    policy: bool = False  # The model being trained, as a second argument. It is None outside training.


@dataclass(frozen=True, slots=True)
class Peer:
    """Another rollout of the same problem."""

    trace: Trace
    correct: bool | None


@dataclass(frozen=True, slots=True)
class Item:
    """One trace, as a scorer sees it."""

    trace: Trace
    ranges: tuple[Range, ...]  # Where each step lies in `trace.text`.
    gold: Gold
    row: Mapping[str, Any]  # Every column of the problem's row.
    turns: tuple[Turn, ...] = ()  # The model's and the environment's, in order.
    group: tuple[Peer, ...] | None = None  # From all ranks. Only a scorer that asks for them gets them.

    @property
    def steps(self) -> list[str]:
        """The sentences and lines of the reasoning."""
        return [self.trace.text[start:end] for start, end in self.ranges]

    def without_repeats(self, values: Sequence[float | None]) -> list[float | None]:
        """The values, with None for each step that was said before: saying a good step again must not pay."""
        first: dict[str, int] = {}
        places = (first.setdefault(" ".join(step.casefold().split()), n) for n, step in enumerate(self.steps))
        return [value if place == n else None for n, (place, value) in enumerate(zip(places, values, strict=True))]


@dataclass(frozen=True, slots=True)
class Checked:
    """A value from 0 to 1 for each step, or None where it is unchecked, and the score s_b of the whole trace.

    A scorer may return the bare values in its place. The score is then their mean, and 0 if no step is checked.
    """

    values: Sequence[float | None]
    score: float | None  # None where the row gives nothing to check against.
    failed: bool = False  # A server did not answer. Then no rollout of the group is paid by this scorer.
    unproven: bool = False  # No reference shows that the true steps help, so in a wrong answer they earn no credit.


@dataclass(frozen=True, slots=True)
class Policy:
    """A language model, for a scorer that needs the policy."""

    model: Any
    decoder: Decoder
    device: Any
    max_over_ranks: Callable[[int], int] = int
    sharded: bool = False  # Its weights lie across ranks, so a forward pass is a collective.


# It takes a batch of items, and the policy too if it needs that.
Scorer = Callable[..., Sequence[Sequence[float | None] | Checked]]
_PLAIN = Needs(gold=True)


def needs_of(scorer: Scorer) -> Needs:
    return getattr(scorer, "needs", _PLAIN)
