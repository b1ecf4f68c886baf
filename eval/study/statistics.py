"""What a second pass gains, by entropy and cue, against the controls.

Every first pass gets every cue in every style, so each policy is a choice among the same outcomes and all comparisons
are paired. A "fresh sample" for a first pass is the mean over its problem's other first passes.
"""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from liftrl.eval.stats.intervals import Estimate, t_quantile
from liftrl.eval.stats.table import Floats, Mask
from liftrl.train.reconsider.ledger import BINS


class Arm(NamedTuple):
    """One way to ask for a second pass."""

    cue: str
    style: str


@dataclass(frozen=True, eq=False)
class Attempts:
    """One pass over P problems with S samples each."""

    correct_PS: Floats
    tokens_PS: Floats

    def others(self) -> "Attempts":
        """For each sample, the mean of its problem's other samples."""
        count = self.correct_PS.shape[1] - 1
        correct_PS, tokens_PS = ((x.sum(1, keepdims=True) - x) / count for x in (self.correct_PS, self.tokens_PS))
        return Attempts(correct_PS, tokens_PS)


@dataclass(frozen=True, eq=False)
class Outcomes:
    first: Attempts
    entropy_PS: Floats
    second: dict[Arm, Attempts]  # Whether the answer that stands afterwards is right, and the second pass's tokens.

    def edges(self) -> Floats:
        """The entropies that bound the bins, from the least to the greatest."""
        return np.asarray(np.quantile(self.entropy_PS, np.arange(BINS + 1) / BINS))

    def band(self, low: int, high: int) -> Mask:
        """The first passes in bins `low` to `high` − 1. As in the hook, a bin holds its upper edge."""
        bin_PS = np.searchsorted(self.edges()[1:-1], self.entropy_PS)
        return np.asarray((low <= bin_PS) & (bin_PS < high))


@dataclass(frozen=True, eq=False)
class Changes:
    """What one cue under one gate does to each first pass's correctness, alone and beyond each control."""

    gain: Floats
    over_random: Floats
    over_resample: Floats
    over_resample_at_equal_tokens: Floats


def changes(outcomes: Outcomes, arm: Arm, gate_PS: Mask) -> Changes:
    """With g the gate, y₁, y₂ and ȳ the first, second and fresh results, and t₂, t̄ the tokens spent under the gate:

    gain = g·(y₂ − y₁)                 over_random = (g − mean g)·(y₂ − y₁)
    over_resample = g·(y₂ − ȳ)         at equal tokens = min(t₂, t̄) · (g·(y₂ − y₁) / t₂ − g·(ȳ − y₁) / t̄)

    At equal tokens, the dearer of the two is given to only as many of the gated rollouts as the cheaper's cost buys.
    """
    first_PS, second, fresh = outcomes.first.correct_PS, outcomes.second[arm], outcomes.first.others()
    cued_PS, resampled_PS = gate_PS * (second.correct_PS - first_PS), gate_PS * (fresh.correct_PS - first_PS)
    cue_cost, fresh_cost = (max(float(each.tokens_PS[gate_PS].sum()), 1.0) for each in (second, fresh))
    return Changes(
        gain=cued_PS,
        over_random=cued_PS - gate_PS.mean() * (second.correct_PS - first_PS),
        over_resample=cued_PS - resampled_PS,
        over_resample_at_equal_tokens=min(cue_cost, fresh_cost) * (cued_PS / cue_cost - resampled_PS / fresh_cost),
    )


def mean_change(change_PS: Floats, counted_PS: Mask | None = None) -> Estimate:
    """The mean m of paired changes, with a t interval clustered by problem.

    With a_g and n_g a problem's sum and count, se² = (G/(G − 1) · Σ(a_g − m·n_g)² + 2) / (Σn_g)². The 2 is one more
    answer turned right and one turned wrong, which keeps the width when few answers changed.
    """
    counted_PS = np.ones(change_PS.shape, dtype=bool) if counted_PS is None else counted_PS
    sum_P, count_P = (change_PS * counted_PS).sum(1), counted_PS.sum(1)
    problems, total = int(np.count_nonzero(count_P)), int(count_P.sum())
    if not problems:
        return Estimate()
    mean = float(sum_P.sum()) / total
    if problems < 2:
        return Estimate(mean, None, problems)
    squares = float(np.sum((sum_P - mean * count_P) ** 2)) * problems / (problems - 1)
    half = t_quantile(problems - 1) * math.sqrt(squares + 2) / total
    return Estimate(mean, (max(-1.0, mean - half), min(1.0, mean + half)), problems)


def policy_rows(outcomes: Outcomes) -> list[dict[str, Any]]:
    """A row for each policy and arm. The gate is the top fifth of entropy, and gains are over all rollouts."""
    top_PS = outcomes.band(BINS - 1, BINS)
    all_PS = np.ones_like(top_PS)
    fresh = outcomes.first.others()
    rows = [
        _policy("off", None, outcomes, fresh, np.zeros(top_PS.shape)),
        _policy("resample", None, outcomes, fresh, top_PS * 1.0),
    ]
    for arm, second in outcomes.second.items():
        gated, always = changes(outcomes, arm, top_PS), changes(outcomes, arm, all_PS)
        rows += [
            _policy("entropy", arm, outcomes, second, top_PS * 1.0)
            | mean_change(gated.over_random).to_json("over_random")
            | _over_resample(gated),
            # Its expectation, which has none of one draw's noise.
            _policy("random", arm, outcomes, second, np.full(top_PS.shape, top_PS.mean())),
            _policy("always", arm, outcomes, second, all_PS * 1.0) | _over_resample(always),
        ]
    return rows


def bin_rows(outcomes: Outcomes) -> list[dict[str, Any]]:
    """A row for each entropy bin and arm. Gains are over the bin's own rollouts."""
    first_PS, fresh, edges = outcomes.first.correct_PS, outcomes.first.others(), outcomes.edges()
    rows = []
    for index in range(BINS):
        in_PS = outcomes.band(index, index + 1)
        if not in_PS.any():  # Entropies that tie fall into one bin.
            continue
        for arm, second in outcomes.second.items():
            change = changes(outcomes, arm, in_PS)
            rows.append(
                {
                    "bin": index + 1,
                    **arm._asdict(),
                    "entropy_low": float(edges[index]),
                    "entropy_high": float(edges[index + 1]),
                    "traces": int(in_PS.sum()),
                    "first_accuracy": float(first_PS[in_PS].mean()),
                    **_flips(first_PS, second.correct_PS, in_PS * 1.0),
                    "extra_tokens": float(second.tokens_PS[in_PS].mean()),
                    **mean_change(change.gain, in_PS).to_json("gain"),
                    **mean_change(fresh.correct_PS - first_PS, in_PS).to_json("resample_gain"),
                    "resample_tokens": float(fresh.tokens_PS[in_PS].mean()),
                    **_over_resample(change, in_PS),
                }
            )
    return rows


def _policy(name: str, arm: Arm | None, outcomes: Outcomes, second: Attempts, chance_PS: Floats) -> dict[str, Any]:
    """`chance_PS` is how likely each first pass is to be replaced by `second`."""
    first_PS = outcomes.first.correct_PS
    change_PS = chance_PS * (second.correct_PS - first_PS)
    tokens = float((chance_PS * second.tokens_PS).mean())
    # A share of every rollout is no coarser than all of it, so `random` has the interval of `always`, scaled.
    scale = float(chance_PS.max())
    gain = mean_change(change_PS / scale) if scale else Estimate(0.0)
    return {
        "policy": name,
        **(arm._asdict() if arm else dict.fromkeys(Arm._fields)),
        "gate_rate": float(chance_PS.mean()),
        "accuracy": float((first_PS + change_PS).mean()),
        **_flips(first_PS, second.correct_PS, chance_PS),
        "extra_tokens": tokens,
        "gain": float(change_PS.mean()),
        "gain_ci": gain.ci and [limit * scale for limit in gain.ci],
        "gain_per_1000_tokens": 1000 * float(change_PS.mean()) / tokens if tokens else None,
        **Estimate().to_json("over_random"),
        **Estimate().to_json("over_resample"),
        **Estimate().to_json("over_resample_at_equal_tokens"),
    }


def _flips(first_PS: Floats, second_PS: Floats, chance_PS: Floats) -> dict[str, float | None]:
    """As shares of the rollouts that get a second pass."""
    looks = float(chance_PS.sum())
    flips = {"wrong_to_right": (1 - first_PS) * second_PS, "right_to_wrong": first_PS * (1 - second_PS)}
    return {name: float((chance_PS * each).sum()) / looks if looks else None for name, each in flips.items()}


def _over_resample(change: Changes, counted_PS: Mask | None = None) -> dict[str, Any]:
    return {
        **mean_change(change.over_resample, counted_PS).to_json("over_resample"),
        **mean_change(change.over_resample_at_equal_tokens, counted_PS).to_json("over_resample_at_equal_tokens"),
    }
