"""One answer, and its confidence, from several samples of a problem."""

import math
from collections.abc import Sequence
from statistics import fmean

from liftrl.eval.generate.options import Vote
from liftrl.eval.runs.saved.profile import Ballot

# Rounding error must not break a tie, or put a confidence just below its threshold.
_DIGITS = 12


def tally(ballots: Sequence[Ballot], vote: Vote = "confidence") -> tuple[int, float | None]:
    """The index of the sample that speaks for the winning answer, and the confidence of the vote.

    Of K samples, the answer wins whose n samples state the most confidence in sum. With m their mean, the vote's is

        odds(confidence) = odds(m) · n / (K + 1 − n)

    The factor is the odds that another sample agrees, by Laplace's rule on the K − 1 others. It is 1 for one sample.
    By `majority`, the largest n wins and the confidence is n / K. Ties go to the other rule, then to the first answer.
    By `best`, agreement is not counted: the most confident sample wins, with the confidence that it states.

    >>> tally([Ballot(0, 0.2), Ballot(0, 0.3), Ballot(2, 0.8), Ballot(None, 1.0)])
    (2, 0.5)
    """
    groups: dict[int, list[int]] = {}
    for index, ballot in enumerate(ballots):
        if ballot.group is not None:
            groups.setdefault(ballot.group, []).append(index)
    if len(ballots) == 1 or not groups:
        return 0, ballots[0].confidence if len(ballots) == 1 else None

    def stated(members: list[int]) -> list[float]:
        return [value for i in members if (value := ballots[i].confidence) is not None]

    if vote == "best":
        best = max((i for members in groups.values() for i in members), key=lambda i: (stated([i]), -i))
        return best, ballots[best].confidence

    def support(members: list[int]) -> tuple[float, float]:
        weight = round(math.fsum(stated(members)), _DIGITS)
        return (weight, len(members)) if vote == "confidence" else (len(members), weight)

    winners = max(groups.values(), key=support)
    speaker = max(winners, key=lambda i: stated([i]))
    if vote == "majority":
        return speaker, len(winners) / len(ballots)
    if not stated(winners):
        return speaker, None
    mean, agreeing = fmean(stated(winners)), len(winners)
    return speaker, round(mean * agreeing / (mean * agreeing + (1 - mean) * (len(ballots) + 1 - agreeing)), _DIGITS)
