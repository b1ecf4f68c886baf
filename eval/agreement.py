"""How far labellers agree on the same traces, label by label."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from liftrl.eval.display.terminal import records_table
from liftrl.eval.stats.intervals import Interval
from liftrl.eval.stats.resample import Resample, prompt_weights
from liftrl.eval.stats.table import Floats, Indices
from liftrl.rewards.records import Labels

DRAWS = 1000


@dataclass(frozen=True, slots=True)
class LabelAgreement:
    """Over the traces on which both labellers decided the label."""

    traces: int
    first_prevalence: float | None = None
    second_prevalence: float | None = None
    agreement: float | None = None
    kappa: float | None = None  # None where both always say the same: chance then explains everything.
    kappa_ci: Interval | None = None


@dataclass(frozen=True, slots=True)
class Agreement:
    first: str
    second: str
    labels: dict[str, LabelAgreement]

    def to_json(self) -> dict[str, Any]:
        return asdict(self)


def cohen_kappa(cells_4: Floats) -> Floats:
    """κ = (p_o − p_e) / (1 − p_e), from counts of (no, no), (no, yes), (yes, no), (yes, yes) on the last axis."""
    neither, second, first, both = np.moveaxis(cells_4, -1, 0)
    by_chance = (both + first) * (first + neither) + (both + second) * (second + neither)
    return np.asarray(2 * (both * neither - first * second) / np.where(by_chance > 0, by_chance, np.nan))


def compare_labellers(
    labelled: Mapping[str, Sequence[Labels]], problem_ids: Sequence[str], seed: int = 0
) -> list[Agreement]:
    """Every pair of the named labellers. The 95% intervals bootstrap prompts."""
    _, prompt_N = np.unique(np.array(problem_ids, dtype=object), return_inverse=True)
    resample = Resample(prompt_weights(len(set(problem_ids)), DRAWS, seed), np.random.default_rng(seed))
    rows = {
        name: [{**one.behaviors, "shift": one.shift, **one.failures, **one.grounding} for one in labels]
        for name, labels in labelled.items()
    }
    pairs = []
    for first, second in itertools.combinations(rows, 2):
        labels = {}
        for label in dict.fromkeys(label for row in (*rows[first], *rows[second]) for label in row):
            first_N, second_N = (np.array([row.get(label) for row in rows[name]], float) for name in (first, second))
            labels[label] = _label_agreement(2 * first_N + second_N, prompt_N, resample)
        pairs.append(Agreement(first, second, labels))
    return pairs


def _label_agreement(cell_N: Floats, prompt_N: Indices, resample: Resample) -> LabelAgreement:
    decided = ~np.isnan(cell_N)
    index_N, prompt_N = cell_N[decided].astype(np.intp), prompt_N[decided]
    if not len(index_N):
        return LabelAgreement(0)
    cells_4 = np.bincount(index_N, minlength=4).astype(float)
    neither, second, first, both = (cells_4 / len(index_N)).tolist()
    shares = len(index_N), first + both, second + both, neither + both
    kappa = float(cohen_kappa(cells_4))
    if np.isnan(kappa):
        return LabelAgreement(*shares)
    if len(np.unique(prompt_N)) < 2:
        return LabelAgreement(*shares, kappa)
    cells_D4 = resample.binned_sums(np.ones(len(index_N)), prompt_N, index_N, 4)
    # An empty cell would be empty in every draw, and a few traces in perfect agreement would look certain.
    cells_D4 += np.stack([resample.imaginary() for _ in range(4)], axis=1)
    low, high = np.percentile(cohen_kappa(cells_D4), [2.5, 97.5]).tolist()
    return LabelAgreement(*shares, kappa, (min(low, kappa), max(high, kappa)))


def render(pair: Agreement) -> str:
    """A plain table of the labels that both labellers decided on some trace."""
    columns = [("label", "label", ""), ("traces", "traces", "d"), ("A yes", "first_prevalence", ".0%")]
    columns += [("B yes", "second_prevalence", ".0%"), ("agree", "agreement", ".0%"), ("kappa [95%]", "kappa", "z.2f")]
    rows = [{"label": name, **asdict(one)} for name, one in pair.labels.items() if one.traces]
    return records_table(f"A = {pair.first}, B = {pair.second}", columns, rows)
