"""A cued second pass outside training, for `study` and `generate`."""

from collections.abc import Sequence

from liftrl.train.reconsider.styles import SecondPass, Style, build_bridge, rewind_bridge
from liftrl.train.sampling.codec import Codec
from liftrl.train.sampling.sampler import Request, Sample, Sampler


def reconsider(
    sampler: Sampler,
    codec: Codec,
    requests: Sequence[Request],
    firsts: Sequence[Sample],
    *,
    cue: str = "reconsider",
    style: Style = "continue",
    max_tokens: int,
    temperature: float | None = None,
    seed: int | None = None,
) -> list[SecondPass | None]:
    """A second pass for each first pass. `rewind` needs their entropies.

    An entry is None if the context has no room for a quarter of the token limit, the same rule as in the hook.
    """
    pairs = list(zip(requests, firsts, strict=True))
    bridges = [
        rewind_bridge(codec, codec.read(request, first.ids, ""), first, cue)
        if style == "rewind"
        else build_bridge(codec, request, first.ids, cue, style)
        for request, first in pairs
    ]
    cued = dict(enumerate(b.request(request, first.ids) for b, (request, first) in zip(bridges, pairs, strict=True)))
    if context := sampler.context:
        least = max(min(max_tokens, context) // 4, 1)
        cued = {row: request for row, request in cued.items() if len(request.ids) + least <= context}
    sampled = sampler.sample(list(cued.values()), max_tokens, temperature=temperature, seed=seed, entropy=False)
    samples = dict(zip(cued, sampled, strict=True))
    return [SecondPass(bridge, samples[row]) if row in samples else None for row, bridge in enumerate(bridges)]
