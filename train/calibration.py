"""Teaching the stated confidence by regression: move the mean of its distribution, and hold its spread.

    loss = 10 · (e² − 0.7 · mean(e)²) + cross-entropy(q, π)        e = μ − y

π is the policy's distribution over the confidences that it could state after this trace, and μ is the mean of π. The
first term is a proper score of μ, lowest at P(right | trace). q is a narrow bell around μ, taken as a constant, so the
second term leaves the mean alone. It keeps π from narrowing to one value: there the softmax saturates and nothing more
is learned, which is how a policy gradient on the sampled number collapses to a constant. The second term also covers
the token that ends the number. Teaching digits alone would make the numbers grow ever longer.

A batch's mean error is mostly the luck of its few problems. In a pretrained model, whose state at the confidence is
nearly the same for every trace, that error's gradient would drown what tells traces apart. So it counts for less.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch

from liftrl.rewards.scoring.scored import ScoredRollout
from liftrl.train.spelling import Speller, Spelling

_MEAN_WEIGHT = 10.0  # Much more, and the first term overcomes the second and π saturates.
SHARED_WEIGHT = 0.3  # Of the error that a batch shares. Any less, and overconfidence is slow to mend.
_SPREAD = 0.08  # The bell's standard deviation.
_MARGIN = 0.02  # Its mean stays this far from the ends, where it would have no spread.
_NEWTON_STEPS = 8
_FITTED_MEANS = 41


@dataclass(frozen=True, slots=True)
class ConfidenceTarget:
    """One stated confidence, and whether the answer of its pass was right."""

    spelling: Spelling
    right: bool


def targets(scored: ScoredRollout, ids: Sequence[int], speller: Speller) -> list[ConfidenceTarget]:
    """One target for each pass that states a confidence."""
    passes = () if scored.reward is None else scored.passes
    spelled = ((speller.spell(one.parsed, ids), bool(one.verdict.correct)) for one in passes)
    return [ConfidenceTarget(spelling, right) for spelling, right in spelled if spelling]


def candidate_tokens(rows: Sequence[Sequence[ConfidenceTarget]], width: int) -> torch.Tensor:
    """For each place of each completion, the tokens that could have stated its confidence, padded with −1."""
    choices = [(b, choice) for b, row in enumerate(rows) for target in row for choice in target.spelling.choices]
    tokens_BTK = np.full((len(rows), width, max((len(choice.tokens) for _, choice in choices), default=0)), -1)
    for b, choice in choices:
        tokens_BTK[b, choice.position, : len(choice.tokens)] = choice.tokens
    return torch.from_numpy(tokens_BTK)


def confidence_loss(
    rows: Sequence[Sequence[ConfidenceTarget]],
    logprobs_BTK: torch.Tensor,
    sum_over_ranks: Callable[[torch.Tensor], torch.Tensor] = torch.clone,
    shared_weight: float = SHARED_WEIGHT,
) -> torch.Tensor:
    """The loss summed over targets, from the logprobs of `candidate_tokens`. A collective, even with no targets."""
    flat = [(b, target) for b, row in enumerate(rows) for target in row]
    error_L, cross_entropy_L = _terms(flat, logprobs_BTK) if flat else logprobs_BTK.new_zeros(2, 0)
    total, count = sum_over_ranks(torch.stack([error_L.detach().sum(), error_L.new_tensor(len(flat))]))
    # Summed over all ranks, this has the value and the gradient of e² − (1 − shared_weight) · mean(e)².
    mean = total / count.clamp(min=1)
    squares_L = error_L**2 - (1 - shared_weight) * mean * (2 * error_L - mean)
    return torch.sum(_MEAN_WEIGHT * squares_L + cross_entropy_L)


def _terms(
    flat: Sequence[tuple[int, ConfidenceTarget]], logprobs_BTK: torch.Tensor
) -> tuple[torch.Tensor, torch.Tensor]:
    """e and the cross-entropy, for each target and its row."""
    depth = max(len(target.spelling.choices) for _, target in flat)
    grid = max(len(target.spelling.values_G) for _, target in flat)
    positions_LD, leads_LDG = np.zeros((len(flat), depth), dtype=np.int64), np.full((len(flat), depth, grid), -1)
    values_LG, only_ends_LD = np.full((len(flat), grid), np.nan), np.zeros((len(flat), depth), dtype=bool)
    for n, (_, target) in enumerate(flat):
        spelling, count = target.spelling, len(target.spelling.values_G)
        values_LG[n, :count] = spelling.values_G
        for d, choice in enumerate(spelling.choices):
            positions_LD[n, d], leads_LDG[n, d, :count] = choice.position, choice.leads_G
            only_ends_LD[n, d] = choice.only_ends

    def on_device(values: object, dtype: torch.dtype = torch.float32) -> torch.Tensor:
        return torch.as_tensor(values, dtype=dtype, device=logprobs_BTK.device)

    rows_L, leads = on_device([b for b, _ in flat], torch.long), on_device(leads_LDG, torch.long)
    logprobs_LDK = logprobs_BTK[rows_L[:, None], on_device(positions_LD, torch.long)]
    logprobs_LDG = logprobs_LDK.gather(2, leads.clamp(min=0)) * (leads >= 0)
    # Each value's logprob, up to and including its first token that differs from the sampled ones. The ending is known
    # only for the sampled value, so it would lower that one's share.
    logprobs_LG = logprobs_LDG.masked_fill(on_device(only_ends_LD, torch.bool)[..., None], 0).sum(1)
    grid_LG = on_device(values_LG)
    shares_LG = (logprobs_LG + _within_branches(grid_LG, leads, logprobs_LG.detach())).softmax(1)
    mean_L = (shares_LG * grid_LG.nan_to_num()).sum(1)
    error_L = mean_L - on_device([target.right for _, target in flat])
    return error_L, -(bell(grid_LG, mean_L.detach()) * logprobs_LDG.sum(1)).sum(1)


def _within_branches(values_LG: torch.Tensor, leads_LDG: torch.Tensor, logprobs_LG: torch.Tensor) -> torch.Tensor:
    """The log of each value's share of its branch: the values that diverge from the sample with the same token.

    If `1.0` was sampled, the forward pass gives the probability of `0` in place of `1`, but not of the digits after
    that `0`. So a branch's probability is split according to the bell that best fits the known probabilities.
    """
    means_M, absent_LG = torch.linspace(0, 1, _FITTED_MEANS, device=values_LG.device), values_LG.isnan()
    bells = bell(values_LG.repeat_interleave(len(means_M), 0), means_M.repeat(len(values_LG)))
    bells_LMG = bells.reshape(len(values_LG), len(means_M), -1).clamp(min=1e-30)
    alike_LGG = (leads_LDG[..., None] == leads_LDG[..., None, :]).all(1)
    branches_LMG = (bells_LMG[..., None] * alike_LGG[:, None]).sum(2)
    seen_LG = (logprobs_LG.exp() / alike_LGG.sum(1)).masked_fill(absent_LG, 0)
    best_L = (seen_LG[:, None] * branches_LMG.log()).sum(2).argmax(1)
    return (bells_LMG / branches_LMG)[torch.arange(len(best_L)), best_L].log().masked_fill(absent_LG, -torch.inf)


def bell(values_LG: torch.Tensor, mean_L: torch.Tensor) -> torch.Tensor:
    """A Gaussian over each row's values (NaN pads them), tilted so that its mean is `mean_L` near the ends too."""
    absent_LG, values_LG = values_LG.isnan(), values_LG.nan_to_num()
    low_L, high_L = values_LG.masked_fill(absent_LG, 1).amin(1), values_LG.amax(1)
    mean_L = mean_L.clamp(low_L + _MARGIN, high_L - _MARGIN)
    # On a coarse scale, such as marks out of 5, the bell must still reach the next mark.
    spread_L = (0.7 * (high_L - low_L) / ((~absent_LG).sum(1) - 1)).clamp(min=_SPREAD)
    offsets_LG = values_LG - mean_L[:, None]
    logits_LG = (-((offsets_LG / spread_L[:, None]) ** 2) / 2).masked_fill(absent_LG, -torch.inf)
    for _ in range(_NEWTON_STEPS):
        shares_LG = logits_LG.softmax(1)
        miss_L = (shares_LG * offsets_LG).sum(1)
        variance_L = (shares_LG * offsets_LG**2).sum(1) - miss_L**2
        logits_LG = logits_LG - (miss_L / variance_L)[:, None] * offsets_LG
    return logits_LG.softmax(1)
