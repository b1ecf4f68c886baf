"""Correcting a cheap labeller's figures by a better one's labels on a random sample.

This is prediction-powered inference (Angelopoulos et al., 2023): estimate from the cheap labels of all traces, and add
the sample's mean difference from the better labels. Here that difference is taken apart in each *cell*: the traces
that share a cheap label (yes, no or undecided) and a verdict. One difference for all can be noisier than the sample
alone when the cheap labels are poor, and can leave the range from 0 to 1.
"""

import hashlib
from collections.abc import Callable

import numpy as np

from liftrl.eval.stats.failed_labels import better_failed_too_often
from liftrl.eval.stats.intervals import Estimate
from liftrl.eval.stats.resample import Resample, block_resample, divide, percentile_interval
from liftrl.eval.stats.table import Floats, Indices, TraceTable

# A figure under each row of weights, given each trace's cluster.
Figure = Callable[[Resample, Indices], Floats]

_NO, _YES, _UNKNOWN = range(3)
_CELLS = 9


def in_sample(problem_id: str, number: int, share: float, seed: int = 0) -> bool:
    """Whether a judge labels a problem's trace `number`.

    The choice is the same at every step, which pairs them. Traces are taken two of a problem at a time, because lift
    within a prompt needs to know how alike the labels of a prompt's traces are.
    """
    digest = hashlib.sha256(f"{seed} {number // 2} {problem_id}".encode(errors="replace")).digest()
    return int.from_bytes(digest[:6]) < share * 2**48


class Correction:
    """One behaviour's figures, as the better labeller would have given them on every trace."""

    def __init__(
        self, cheap_N: Floats, better_N: Floats, correct_N: Floats, prompt_N: Indices, random: bool = True
    ) -> None:
        """Every figure is NaN unless the traces with a better label are a `random` sample."""
        self._unknown = 0.0 if random else np.nan
        self._better_N, self._correct_N, self._prompt_N = better_N.astype(float), correct_N, prompt_N
        self._judged_N = ~np.isnan(better_N)
        self._cell_N = 3 * _code(cheap_N) + _code(correct_N)
        self.prompts = len(np.unique(prompt_N[self._judged_N]))

        cell_J, label_J = self._cell_N[self._judged_N], self._better_N[self._judged_N]
        count_K, yes_K = (np.bincount(cell_J, weights_J, _CELLS).astype(float) for weights_J in (None, label_J))
        # A cell that the sample missed takes the share among its cheap label, or else keeps that label.
        by_label = divide(yes_K.reshape(3, 3).sum(axis=1), count_K.reshape(3, 3).sum(axis=1))
        by_label = np.where(np.isnan(by_label), [0, 1, yes_K.sum() / max(1, count_K.sum())], by_label)
        self._share_K = np.where(count_K > 0, divide(yes_K, count_K), np.repeat(by_label, 3))
        # How many judged traces of a cell a prompt typically has. An imaginary case weighs as much as one such prompt.
        key_C, size_C = np.unique(prompt_N[self._judged_N].astype(np.int64) * _CELLS + cell_J, return_counts=True)
        self._size_K = np.maximum(1, np.bincount(key_C % _CELLS, size_C**2, _CELLS) / np.maximum(1, count_K))

    def prevalence(self, resample: Resample, cluster_N: Indices) -> Floats:
        """Σ_cells P(cell) · P(b | cell), with the first from all traces and the second from the sample."""
        count_DK, share_DK = self._cells(resample, cluster_N)
        return divide((count_DK * share_DK).sum(axis=1), count_DK.sum(axis=1))

    def lift(self, resample: Resample, cluster_N: Indices) -> Floats:
        """P(correct | b) − P(correct | not b), from the corrected counts of right and wrong traces on each side."""
        count_DK, share_DK = self._cells(resample, cluster_N)

        def accuracy(side_DK: Floats) -> Floats:
            right_D, wrong_D = (side_DK[:, verdict::3].sum(axis=1) for verdict in (_YES, _NO))
            right_D, wrong_D = right_D + resample.imaginary(), wrong_D + resample.imaginary()
            return divide(right_D, right_D + wrong_D)

        return accuracy(count_DK * share_DK) - accuracy(count_DK * (1 - share_DK))

    def share_of_wrong(self, resample: Resample, cluster_N: Indices) -> Floats:
        """P(b | wrong)."""
        count_DK, share_DK = (each_DK[:, _NO::3] for each_DK in self._cells(resample, cluster_N))
        return divide((count_DK * share_DK).sum(axis=1), count_DK.sum(axis=1))

    def pooled_sums(self, resample: Resample, cluster_N: Indices) -> tuple[Floats, Floats]:
        """Sxy and Sxx about the means of all traces with a verdict."""
        count_DK, share_DK = self._cells(resample, cluster_N)
        right_D, wrong_D, shown_right_D, shown_wrong_D = (
            each_DK[:, verdict::3].sum(axis=1) for each_DK in (count_DK, count_DK * share_DK) for verdict in (_YES, _NO)
        )
        shown_D = shown_right_D + shown_wrong_D
        mean_D = divide(shown_D, right_D + wrong_D)
        return shown_right_D - mean_D * right_D, shown_D * (1 - mean_D)

    def within_prompt_lift(self, resample: Resample, cluster_N: Indices) -> Floats:
        return divide(*self.within_prompt_sums(resample, cluster_N))

    def within_prompt_sums(self, resample: Resample, cluster_N: Indices) -> tuple[Floats, Floats]:
        """Sxy and Sxx, each from the cells' shares m on all traces, plus the sample's residuals e = s − m scaled up.

        With n a prompt's traces, its Sxx is Σ s_i (1 − 1/n) − Σ_{i≠j} s_i s_j / n. The products leave a term in
        e_i e_j, which only prompts with two judged traces show.
        """
        graded_N, prompt_N = (~np.isnan(self._correct_N)).astype(float), self._prompt_N

        def in_prompt(values_N: Floats) -> Floats:
            return np.bincount(prompt_N, values_N)[prompt_N].astype(float)

        def total(values_N: Floats) -> Floats:
            return resample.sums(values_N, cluster_N)

        n_N = np.maximum(in_prompt(graded_N), 1)
        used_N = graded_N * (n_N > 1)
        judged_N, a_N = used_N * self._judged_N, used_N * (1 - 1 / n_N)
        y_N = np.nan_to_num(self._correct_N)
        y_N = used_N * (y_N - in_prompt(y_N) / n_N)
        m_N = used_N * self._share_K[self._cell_N]
        e_N = judged_N * (np.nan_to_num(self._better_N) - m_N)
        others_N = (in_prompt(m_N) - m_N) / n_N
        scale_D = divide(total(used_N), total(judged_N))
        sxy_D = total(m_N * y_N) + scale_D * total(e_N * y_N)
        sxx_D = total(m_N * (a_N - others_N)) + scale_D * total(e_N * (a_N - 2 * others_N))

        used = max(1.0, float(used_N.sum()))
        spread, typical_a = float(e_N @ e_N) / max(1.0, float(judged_N.sum())), float(a_N.sum()) / used
        # Two imaginary pairs, whose residuals are equal and unrelated, stand for the pairs that the sample lacks.
        alike_D, unrelated_D = (2 * (1 - typical_a) * resample.imaginary() for _ in range(2))
        pairs_D = total(judged_N * (in_prompt(judged_N) - 1) / n_N) + alike_D + unrelated_D
        covariance_D = np.nan_to_num(divide(total(e_N * (in_prompt(e_N) - e_N) / n_N) + spread * alike_D, pairs_D))
        sxx_D = sxx_D - np.clip(covariance_D, -spread, spread) * total(a_N)

        # An imaginary disagreement each way, since the sample may show none; then the uncorrected lift's own two pairs.
        up_D, down_D = ((scale_D - 1) * resample.imaginary() for _ in range(2))
        helped_D, hurt_D = resample.imaginary() / 2, resample.imaginary() / 2
        sxy_D = sxy_D + (up_D - down_D) * np.sqrt(y_N @ y_N / used) + helped_D - hurt_D
        sxx_D = sxx_D + (up_D + down_D) * typical_a / 2 + helped_D + hurt_D
        varies_D = sxx_D > 1e-9
        sxy_D, sxx_D = (np.where(varies_D, each_D, 0) for each_D in (sxy_D, np.maximum(sxx_D, np.abs(sxy_D))))
        return sxy_D + self._unknown, sxx_D + self._unknown

    def value(self, figure: Figure) -> float | None:
        """One of the three figures above on the traces as they are."""
        (found,) = figure(Resample(np.ones((1, 1))), np.zeros(len(self._prompt_N), dtype=np.intp))
        return None if np.isnan(found) else float(found)

    def estimates(self, seed: int, draws: int) -> dict[str, Estimate]:
        """Each figure with its interval. A draw of prompts moves all traces and the sample, so both errors count."""
        resample, block_P = block_resample(int(self._prompt_N.max()) + 1, seed, draws)
        thinner = min(len(np.unique(self._prompt_N[self._better_N == label])) for label in (0, 1))
        found = {}
        for name, figure in (
            ("prevalence", self.prevalence),
            ("lift", self.lift),
            ("within_prompt_lift", self.within_prompt_lift),
        ):
            value = self.value(figure)
            interval = (
                None
                if value is None
                else percentile_interval(value, figure(resample, block_P[self._prompt_N]), self.prompts)
            )
            found[name] = Estimate(value, interval, self.prompts if name == "prevalence" else thinner)
        return found

    def _cells(self, resample: Resample, cluster_N: Indices) -> tuple[Floats, Floats]:
        """Each draw's traces in each cell, and the share of them with the behaviour.

        Every cell has an imaginary judged case of either label. Without them, a sample with no disagreement would
        claim that the cheap labels are perfect.
        """
        count_DK, judged_DK, yes_DK = (
            resample.binned_sums(values_N, cluster_N, self._cell_N, _CELLS)
            for values_N in (np.ones(len(cluster_N)), self._judged_N.astype(float), np.nan_to_num(self._better_N))
        )
        more_DK, fewer_DK = (np.stack([size * resample.imaginary() for size in self._size_K], axis=1) for _ in range(2))
        share_DK = divide(yes_DK + more_DK, judged_DK + more_DK + fewer_DK)
        return count_DK, np.where(np.isnan(share_DK), self._share_K, share_DK) + self._unknown


def correction_of(table: TraceTable, name: str) -> Correction | None:
    """None unless the behaviour has better labels on the two prompts that an interval needs."""
    if name not in table.better:
        return None
    random = not better_failed_too_often(table)
    correction = Correction(table.behavior(name), table.better[name], table.correct, table.prompt, random)
    return correction if correction.prompts >= 2 else None


def corrected_change(
    now: Correction, cluster_N: Indices, before: Correction, cluster_M: Indices, resample: Resample
) -> dict[str, Estimate]:
    """The baseline's prevalence, and amplification as a difference and a ratio. A shared prompt has one cluster."""
    share, earlier = (each.value(each.prevalence) for each in (now, before))
    share_D, earlier_D = now.prevalence(resample, cluster_N), before.prevalence(resample, cluster_M)
    prompts = min(now.prompts, before.prompts)
    figures = {
        "baseline_prevalence": (earlier, earlier_D),
        "amplification": (None if share is None or earlier is None else share - earlier, share_D - earlier_D),
        "amplification_ratio": (share / earlier if share is not None and earlier else None, divide(share_D, earlier_D)),
    }
    return {name: Estimate(one[0], percentile_interval(*one, prompts), prompts) for name, one in figures.items()}


def _code(values_N: Floats) -> Indices:
    return np.nan_to_num(values_N, nan=_UNKNOWN).astype(np.intp)
