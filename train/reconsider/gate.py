"""Which rollouts are uncertain enough to get a second pass."""

import math
import random
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any, Literal

import msgspec
import numpy as np

from liftrl.rewards.scoring.rollout import Pass
from liftrl.train.reconsider.config import ReconsiderConfig
from liftrl.train.reconsider.ledger import BINS, Kind, Ledger
from liftrl.train.sampling.sampler import Sample

_FRESH_SHARE = 1 / 3  # The share of `explore` that gets a fresh sample rather than a cue.
_CLEAR, _PROMISING = 2.0, 1.0  # The margins, in standard errors, at which a bin opens or stays on trial.
# A bin is on trial, and sampled at _TRIAL_RATE, until it has had _FIRST_LOOKS second passes, and then while its gain
# looks promising. At the `explore` rate alone it would take hundreds of small batches to open.
_FIRST_LOOKS, _TRIAL_RATE = 16, 0.2


def mean_entropy(parsed: Pass, sample: Sample, over: Literal["both", "thinking", "answer"] = "both") -> float:
    """A sample's mean token entropy in nats, over the part named by `over`, or all tokens if that part is missing."""
    characters = {"thinking": parsed.trace.thinking_range, "answer": parsed.trace.answer_range}.get(over)
    return fmean((characters and sample.entropies[slice(*parsed.tokens_of(characters))]) or sample.entropies)


class Gate:
    """Chooses a batch's second passes, from the latest first passes' entropies and what earlier ones gained."""

    def __init__(self, config: ReconsiderConfig, state: Mapping[str, Any]) -> None:
        self._config = config
        self._known: list[float] = list(state.get("buffer", ()))
        self.ledger = msgspec.convert(state.get("ledger", {}), Ledger)

    def to_json(self) -> dict[str, Any]:
        return {"buffer": self._known[-self._config.buffer_size :], "ledger": msgspec.to_builtins(self.ledger)}

    def add(self, entropies: Sequence[float]) -> None:
        """A batch counts towards its own quantiles, so the gate works from the first step."""
        self._known = [*self._known, *entropies][-max(self._config.buffer_size, len(entropies)) :]

    @property
    def edges(self) -> list[float]:
        """Bin b holds the entropies in (edges[b], edges[b + 1]]."""
        return [-math.inf, *np.quantile(self._known, np.arange(1, BINS) / BINS).tolist(), math.inf]

    def bins(self, entropies: Sequence[float]) -> list[int]:
        return list(np.searchsorted(self.edges[1:-1], entropies).tolist())

    @property
    def open_bins(self) -> list[int]:
        return [b for b in range(BINS) if self.ledger.margin(b, self._config.min_gain) > _CLEAR]

    @property
    def band(self) -> tuple[float, float]:
        """The fixed gate. Each bound is given in nats, or is a quantile."""
        config = self._config
        return self._bound(config.threshold, config.lower_quantile), self._bound(
            config.upper_threshold, config.upper_quantile
        )

    def ranges(self) -> list[tuple[float, float]]:
        """The entropies (low, high] that get a second pass."""
        config = self._config
        if config.mode == "auto":
            edges = self.edges
            return [(edges[b], edges[b + 1]) for b in self.open_bins]
        if config.mode in ("always", "off"):
            return [(-math.inf, math.inf)] * (config.mode == "always")
        return [self.band]

    def choose(self, entropies: Sequence[float], rng: random.Random) -> list[Kind | None]:
        """What each rollout gets: a cue, a fresh sample in its place, or nothing."""
        mode = self._config.mode
        if mode == "auto":
            # Fresh samples are drawn whatever the entropy, so the first passes that are trained on stay a fair sample.
            fresh, rates = self._config.explore * _FRESH_SHARE, [self._rate(b) for b in range(BINS)]
            draws = ((rng.random(), rates[b]) for b in self.bins(entropies))
            return ["fresh" if draw < fresh else "cue" if draw < rate else None for draw, rate in draws]
        ranges = self.ranges()
        opens = [any(low < value <= high for low, high in ranges) for value in entropies]
        if mode == "random":
            rng.shuffle(opens)
        kind: Kind = "fresh" if mode == "resample" else "cue"
        return [kind if is_open else None for is_open in opens]

    def _rate(self, b: int) -> float:
        """The share of a bin's rollouts that the auto gate samples again."""
        if b in self.open_bins:
            return 1.0
        on_trial = self.ledger.cue[b].ever < _FIRST_LOOKS or self.ledger.margin(b, self._config.min_gain) > _PROMISING
        return max(self._config.explore, _TRIAL_RATE * on_trial)

    def _bound(self, fixed: float | None, quantile: float | None) -> float:
        if fixed is not None:
            return fixed
        return math.inf if quantile is None else float(np.quantile(self._known, quantile))


def open_ranges(config: ReconsiderConfig, state: Mapping[str, Any]) -> list[tuple[float, float]]:
    """The entropy ranges that get a second pass, from a checkpoint's gate state. Empty for `random` and `resample`."""
    in_nats = config.mode == "entropy" and config.threshold is not None and not config.upper_quantile
    known = config.mode == "always" or in_nats or state.get("buffer")
    return Gate(config, state).ranges() if known and config.mode not in ("random", "resample") else []
