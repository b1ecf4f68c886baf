"""Joining a trace's steps into the few pieces that a critic is asked about."""

import heapq
from collections.abc import Sequence
from itertools import pairwise

from liftrl.rewards.records import Range


def pieces_of(text: str, steps: Sequence[Range], most: int) -> list[range]:
    """At most `most` runs of steps, which cover them all. Long runs are cut first, at a paragraph if one is near.

    >>> pieces_of("One. Two.\\n\\nThree. Four.", [(0, 4), (5, 9), (11, 17), (18, 23)], most=2)
    [range(0, 2), range(2, 4)]
    """
    strengths = [0, *(_strength(text, before, after) for before, after in pairwise(steps))]
    cuts, waiting = [0, len(steps)], [_best_cut(steps, strengths, 0, len(steps))]
    while len(cuts) <= most and waiting[0][0]:
        _, cut, start, stop = heapq.heappop(waiting)
        cuts.append(cut)
        heapq.heappush(waiting, _best_cut(steps, strengths, start, cut))
        heapq.heappush(waiting, _best_cut(steps, strengths, cut, stop))
    return [range(start, stop) for start, stop in pairwise(sorted(cuts)) if start < stop]


def _strength(text: str, before: Range, after: Range) -> int:
    """How good a place the gap between two steps is for a cut. A lead-in or a list's number claims nothing alone."""
    last = text[slice(*before)]
    if (last.rstrip("*").endswith(":") and "=" not in last) or text[slice(*after)].rstrip(".").isdecimal():
        return 0
    return (1, 2, 4)[min(text.count("\n", before[1], after[0]), 2)]  # A sentence, a line or a paragraph.


def _best_cut(steps: Sequence[Range], strengths: Sequence[int], start: int, stop: int) -> tuple[int, int, int, int]:
    """A heap entry for a run of steps: (negated score of its best cut, that cut, start, stop)."""
    worths = (
        (-strengths[cut] * min(steps[cut - 1][1] - steps[start][0], steps[stop - 1][1] - steps[cut][0]), cut)
        for cut in range(start + 1, stop)
    )
    return *min(worths, default=(0, start)), start, stop
