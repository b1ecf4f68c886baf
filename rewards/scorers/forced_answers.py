"""The policy's probability of an answer after each piece of a trace, reusing the KV cache between pieces."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from liftrl.rewards.base.errors import InputError
from liftrl.rewards.scorers.protocol import Policy

_NO_CACHE = "The scorer progress needs attention whose cache can be cut back. Use another scorer."


@dataclass(frozen=True, slots=True)
class Probe:
    pieces: list[list[int]]  # The prompt, then each segment.
    forced: list[int]  # The tokens that are teacher-forced after each piece: a lead-in, then the answer.
    lead: int  # How many of those tokens are the lead-in. At least 1.


def answer_probabilities(policy: Policy, probes: Sequence[Probe], batch_size: int) -> list[list[float]]:
    """For each probe, the answer's probability after each of its pieces."""
    import torch

    batches = [probes[start : start + batch_size] for start in range(0, len(probes), batch_size)]
    # A sharded model gathers its layers in every forward pass, so all ranks must make equally many.
    rounds, depth = (
        policy.max_over_ranks(len(batches)),
        policy.max_over_ranks(max((len(each.pieces) for each in probes), default=0)),
    )
    filler = [Probe([[policy.decoder.pad_id]], [policy.decoder.pad_id] * 2, 1)]
    model, was_training, found = policy.model, policy.model.training, []
    model.eval()
    try:
        with torch.no_grad():
            for batch in [*batches, *[filler] * (rounds - len(batches))]:
                found += _one_batch(policy, batch, depth)
    finally:
        model.train(was_training)
    return [chances[: len(probe.pieces)] for probe, chances in zip(probes, found, strict=False)]


def _one_batch(policy: Policy, probes: Sequence[Probe], depth: int) -> list[list[float]]:
    """Each forward pass reads one more piece and then the forced tokens, which are taken out of the cache again."""
    import torch
    from transformers import DynamicCache

    from liftrl.rewards.scorers.loading import CACHE

    if getattr(policy.model, "_is_stateful", False):
        raise InputError(_NO_CACHE)

    def padded(rows: Sequence[list[int]], left: bool) -> tuple[Any, Any]:
        width = max(map(len, rows))
        filled = [[-1] * (width - len(row)) + row if left else row + [-1] * (width - len(row)) for row in rows]
        ids_BT = torch.tensor(filled, dtype=torch.long, device=policy.device)
        return ids_BT.masked_fill(ids_BT < 0, policy.decoder.pad_id), (ids_BT >= 0).long()

    forced_BF, forced_mask_BF = padded([probe.forced for probe in probes], left=False)
    leads_B = torch.tensor([probe.lead for probe in probes], device=policy.device)
    width = forced_BF.size(1)
    scored_BF = (torch.arange(width, device=policy.device) >= leads_B[:, None]) * forced_mask_BF
    cache, mask_BT, chances = DynamicCache(), forced_mask_BF[:, :0], []
    for number in range(depth):
        piece_BT, piece_mask_BT = padded([p.pieces[number] if number < len(p.pieces) else [] for p in probes], True)
        mask_BT = torch.cat([mask_BT, piece_mask_BT], dim=1)
        ids_BT, seen_BT = torch.cat([piece_BT, forced_BF], dim=1), torch.cat([mask_BT, forced_mask_BF], dim=1)
        logits_BFV = policy.model(
            input_ids=ids_BT,
            attention_mask=seen_BT,
            position_ids=(seen_BT.cumsum(1) - 1).clamp(min=0)[:, -ids_BT.size(1) :],
            use_cache=True,
            logits_to_keep=width,
            **{CACHE: cache},
        ).logits
        if cache.get_seq_length() != seen_BT.size(1):
            raise InputError(_NO_CACHE)
        cache.crop(-width)
        logprobs_BF = logits_BFV[:, :-1].float().log_softmax(-1).gather(2, forced_BF[:, 1:, None]).squeeze(2)
        chances.append(logprobs_BF.masked_fill(scored_BF[:, 1:] == 0, 0).sum(1).exp())
    return list(torch.stack(chances, dim=1).tolist())
