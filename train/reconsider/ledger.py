"""The recent accuracy gain and token cost of second passes, per entropy quintile."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Literal

BINS = 5
Kind = Literal["cue", "fresh"]

# Counts decay over time, so that a closed bin can reopen, and are capped at _WINDOW, so that an open bin can close.
_HALF_LIFE_BATCHES, _HALF_LIFE_ROLLOUTS, _WINDOW = 50, 4096, 128


@dataclass(frozen=True)
class PendingPass:
    """A second pass whose verdict is still to come."""

    row: int  # The index in the batch gathered from all ranks.
    bin: int
    kind: Kind
    first_tokens: int
    tokens: int


@dataclass
class Account:
    """Decaying sums over the second passes of one kind in one bin."""

    looks: float = 0.0
    mended: float = 0.0
    broken: float = 0.0
    first_tokens: float = 0.0
    tokens: float = 0.0
    ever: int = 0

    @property
    def gain(self) -> float:
        """The share of answers fixed, minus the share broken."""
        return (self.mended - self.broken) / self.looks

    @property
    def variance(self) -> float:
        """The variance of `gain`. Adds one fixed and one broken answer, so that a small sample is never conclusive."""
        return (self.mended + self.broken + 2 - self.looks * self.gain**2) / self.looks**2

    def fade(self, share: float) -> None:
        share = min(share, _WINDOW / max(self.looks, 1))
        for name in ("looks", "mended", "broken", "first_tokens", "tokens"):
            setattr(self, name, share * getattr(self, name))

    def add(self, look: PendingPass, change: int) -> None:
        self.looks += 1
        self.ever += 1
        self.mended += change > 0
        self.broken += change < 0
        self.first_tokens += look.first_tokens
        self.tokens += look.tokens


def _accounts() -> list[Account]:
    return [Account() for _ in range(BINS)]


@dataclass
class Ledger:
    cue: list[Account] = field(default_factory=_accounts)
    fresh: list[Account] = field(default_factory=_accounts)
    pending: list[PendingPass] = field(default_factory=list)

    def settle(self, changes: Mapping[int, int], batch_size: int) -> None:
        """Add the pending second passes to the sums. `changes` is +1 for each fixed row and −1 for each broken one."""
        share = 0.5 ** min(1 / _HALF_LIFE_BATCHES, batch_size / _HALF_LIFE_ROLLOUTS)
        for account in (*self.cue, *self.fresh):
            account.fade(share)
        for look in self.pending:
            (self.cue if look.kind == "cue" else self.fresh)[look.bin].add(look, changes.get(look.row, 0))
        self.pending = []

    def margin(self, b: int, min_gain: float) -> float:
        """By how many standard errors a bin's gain is above min_gain · second-pass tokens / first-pass tokens."""
        account = self.cue[b]
        if account.looks < 1:
            return 0.0
        return (account.gain - min_gain * account.tokens / account.first_tokens) / math.sqrt(account.variance)

    def figures(self, open_bins: Sequence[int]) -> dict[str, float]:
        """The metrics that have enough data so far, under their logged names."""
        figures = {f"bin_{b + 1}/gain": account.gain for b, account in enumerate(self.cue) if account.looks >= 1}
        for prefix, accounts in (("", self.cue), ("fresh_", self.fresh)):
            if tokens := sum(account.tokens for account in accounts):
                figures[f"{prefix}gain_per_1000_tokens"] = 1000 * _net(accounts) / tokens
        # Compare within each bin, since fresh samples also gain most where entropy is high.
        pairs = [(self.cue[b], self.fresh[b]) for b in open_bins or range(BINS)]
        if pairs := [(cue, fresh) for cue, fresh in pairs if min(cue.looks, fresh.looks) >= 1]:
            figures["cue_over_fresh"] = fmean(cue.gain - fresh.gain for cue, fresh in pairs)
            figures["cue_over_fresh_se"] = math.sqrt(sum(c.variance + f.variance for c, f in pairs)) / len(pairs)
        return figures


def _net(accounts: Iterable[Account]) -> float:
    return sum(account.mended - account.broken for account in accounts)
