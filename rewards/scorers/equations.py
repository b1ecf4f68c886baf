"""`equations`: knowledge alignment from a trace's arithmetic, and its row's `solution` if there is one."""

from bisect import bisect_left
from collections.abc import Sequence

from liftrl.rewards.rules.alignment import align
from liftrl.rewards.rules.reading import Reading
from liftrl.rewards.rules.slips import asserted
from liftrl.rewards.scorers.protocol import Checked, Item


def equations(batch: Sequence[Item]) -> list[Checked]:
    """A scorer that gives 1 to a step with a true and useful equation, and 0 to one with a false equation.

    A slip that is put right later gets 0.1. The score is `knowledge_alignment_score`, or None on an unanswerable row.
    """
    return list(map(_check, batch))


def _check(item: Item) -> Checked:
    values: list[float | None] = [None] * len(item.ranges)
    if item.gold.unanswerable:
        return Checked(values, None)
    alignment = align(item.trace.standard, asserted(Reading(item.trace)), item.gold.solution)
    if not item.ranges:  # Only the score was asked for.
        return Checked(values, alignment.score)
    # Lowest last, since a step is as good as its worst equation.
    for equation, value in sorted(alignment.values, key=lambda valued: -valued[1]):
        start, end = item.trace.own_range((equation.start, equation.end))
        index = bisect_left(item.ranges, (end,)) - 1
        if index >= 0 and start < item.ranges[index][1]:
            values[index] = value
    return Checked(values, alignment.score, unproven=not alignment.has_reference)
