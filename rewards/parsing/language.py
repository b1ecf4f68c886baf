"""Which words the parser can vouch for. It knows English denials and magnitudes, and those of no other language."""

import re
from functools import lru_cache

_WORD = re.compile(r"(?<![\\\w])[^\W\d_]{2,}")
# Common English words that are not common words of its neighbours, as "is", "of", "in" and "was" are.
_COMMON = (
    "the and are were be been has have had it its she he his her they their there you this that these those which what "
    "how with for from by at than after each would can must does get gets got gives equals makes takes needs costs "
    "left more only just about around approximately roughly exactly probably therefore thus hence then finally answer "
    "result choice because since every who worth find compute calculate evaluate simplify solve equal "
    "evaluates simplifies becomes yields works leaves value"
)
ENGLISH = frozenset(_COMMON.split())
# English words that its neighbours have too, and that deny nothing in any of them. "Of" is the Dutch for "or".
_SHARED = frozenset(["so", "now", "we", "is", "was", "to", "in", "comes", "reduces", "sum", "product", "total"])


def is_english(sentence: str, prompt: str) -> bool:
    """Whether a sentence has a plainly English word, only words that English shares, or a word of an English prompt."""
    words, asked = _words(sentence), _words(prompt[-4000:])
    if words <= _SHARED or words & ENGLISH:
        return True
    if not asked:  # There is nothing to compare it with.
        return len(words) > 1 and all(word.isascii() for word in words)
    return bool(asked & ENGLISH) and any(len(word) > 2 for word in words & asked)


def uses(text: str, word: str) -> bool:
    """Whether a text has the word, with any ending: "berry" has "berries"."""
    if word[0] >= "\u0e00":  # From Thai onwards, scripts put no spaces around a unit.
        return word[0] in text
    word, others = word.casefold(), re.findall(r"[^\W\d_]+", text[-4000:].casefold())
    return any(_share_a_stem(word, other) for other in others)


def _share_a_stem(one: str, other: str) -> bool:
    stem = max(3, min(len(one), len(other), 4), len(one) - 3, len(other) - 3)
    return one[:stem] == other[:stem]


@lru_cache(maxsize=1024)
def _words(text: str) -> frozenset[str]:
    return frozenset(_WORD.findall(text.casefold()))
