"""Steps in which a trace only talks about itself. A critic finds no fault in them, and that must not earn credit."""

import re

from liftrl.rewards.scorers.claims import content_words
from liftrl.rewards.scorers.protocol import Item

_ABOUT_ITSELF = re.compile(
    r"\b(?:i|me|my|let['’]?s|h+m+|wait|hold on|ok(?:ay)?|alright|maybe|perhaps|actually|(?:un)?sure|(?:un)?certain"
    r"|seems?|check\w*|verif\w+|(?:in)?correct|right|wrong|mistake)\b",
    re.IGNORECASE,
)
# Anything else, such as a digit, an operator or a letter of another script, may be a claim.
_PLAIN_ENGLISH = re.compile(r"""(?:[A-Za-z\s.,;:!?'"‘’“”…—–]|(?<=[a-z])-(?=[a-z]))*""")


def only_talk(item: Item) -> set[int]:
    """The steps, such as "Hmm, I am not sure.", that name nothing from the problem or from the work so far.

    A hedge around a claim is still a claim, so "Maybe it is 12." is not one of them.
    """
    known, found = set(content_words(item.trace.prompt)), set()
    for index, step in enumerate(item.steps):
        words = content_words(step)
        if known.isdisjoint(words) and _ABOUT_ITSELF.search(step) and _PLAIN_ENGLISH.fullmatch(step):
            found.add(index)
        else:
            known |= words
    return found
