"""From the first token of a critic's reply to a step's value."""

import math
from collections.abc import Sequence
from typing import NamedTuple

# If another token, such as <think>, is this much likelier than Yes and No, their odds are noise.
_DROWNED_BY = math.log(1000)


class Answers(NamedTuple):
    """A value for each question about one trace, or None where there is none."""

    values: Sequence[float | None]
    failed: bool = False  # A request to the server failed, and a retry might succeed.


def word_of(token: str) -> str:
    """A token without its case, and without the spaces or a tokenizer's marks for them."""
    return token.strip(" \n\tĠ▁").lower()


def value_of(logprobs: Sequence[tuple[str, float]]) -> float | None:
    """P(Yes) / (P(Yes) + P(No)), summed over their spellings. None if the model would say neither.

    >>> round(value_of([("Yes", math.log(0.5)), (" yes", math.log(0.1)), ("No", math.log(0.2)), ("The", -2)]), 2)
    0.75
    """
    found = [(word, logprob) for token, logprob in logprobs if (word := word_of(token)) in ("yes", "no")]
    top = max((logprob for _, logprob in found), default=-math.inf)
    if top == -math.inf or max(logprob for _, logprob in logprobs) - top > _DROWNED_BY:
        return None
    yes, no = (sum(math.exp(logprob - top) for word, logprob in found if word == wanted) for wanted in ("yes", "no"))
    return yes / (yes + no)
