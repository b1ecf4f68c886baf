"""The numbers that a problem gives and the number that a trace answers, in a form that can be compared."""

import re
from collections import Counter
from collections.abc import Mapping
from functools import lru_cache

from liftrl.rewards.records import Trace
from liftrl.rewards.rules.arithmetic import MAX_LENGTH, NUMBER, evaluate, number

_COUNTING = "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen"
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_PARTS = "half third fourth fifth sixth seventh eighth ninth tenth"
_WORDS: dict[str, tuple[float, ...]] = {
    **{word: (value,) for value, word in enumerate(f"{_COUNTING} seventeen eighteen nineteen".split())},
    **{word: (10 * value,) for value, word in enumerate(_TENS.split(), 2)},
    **{word + s: (value, 1 / value) for value, word in enumerate(_PARTS.split(), 2) for s in ("", "s")},
    **dict.fromkeys(("twice", "double", "doubled", "doubles", "pair", "pairs", "couple"), (2,)),
    **dict.fromkeys(("thrice", "triple", "tripled", "triples"), (3,)),
    **dict.fromkeys(("quarter", "quarters"), (4, 0.25)),
    **dict.fromkeys(("dozen", "dozens"), (12,)),
    "hundred": (100,),
    "thousand": (1000,),
    "million": (10**6,),
}
_NUMBER = re.compile(NUMBER)
_WORD = re.compile(r"[a-z]+")
_COMPOUND = re.compile(rf"({_TENS.replace(' ', '|')})[- ](one|two|three|four|five|six|seven|eight|nine)\b")
_SHARE = re.compile(
    r"(?<![0-9.])(?:[0-9.]{1,9} ?(?:\\?%|percent)|(?:[0-9]{1,9} )?[0-9]{1,9}/[0-9]{1,9})|\\frac\{[0-9]+\}\{[0-9]+\}"
)
_UNIT = re.compile(r"\\(?:text|mathrm|mbox)\{[^{}0-9]*\}|\^\{?\\circ\}?|\\?%|°|\\[()\[\]]|\.$")
_CHOICE = re.compile(r"(?:\\text\{)?\(?([A-J])\)?\}?")
_SYMBOLIC = re.compile(r"[0-9][a-zA-Z]|[\\^_+*/√π]")


@lru_cache(maxsize=8192, typed=True)
def magnitude(value: float) -> float:
    """A key under which equal numbers meet. Signs are dropped, since `5 - 3` and `5 + -3` use the same numbers."""
    return abs(value) if isinstance(value, int) else float(f"{abs(value):.10g}")


def written_numbers(text: str) -> set[float]:
    """The numbers written with digits in `text`."""
    return {magnitude(value) for written in set(_NUMBER.findall(text)) if (value := number(written)) is not None}


def given_numbers(prompt: str) -> frozenset[float]:
    """The prompt's numbers, in digits or words, with 20% also as 0.2 and 3/4 also as 0.75."""
    return frozenset(mentions(prompt))


@lru_cache(maxsize=512)
def mentions(prompt: str) -> Mapping[float, int]:
    """How often the prompt gives each of them."""
    lowered = prompt.lower()
    values = [value for written in _NUMBER.findall(prompt) if (value := number(written)) is not None]
    values += (value for word in _WORD.findall(lowered) for value in _WORDS.get(word, ()))
    values += (_WORDS[tens][0] + _WORDS[ones][0] for tens, ones in _COMPOUND.findall(lowered))
    values += (share.value for written in _SHARE.findall(prompt) if (share := evaluate(written)))
    return Counter(map(magnitude, values))


def stated_value(answer: str) -> float | None:
    """The magnitude of an answer that is one number, whatever units or words surround it."""
    if len(answer) > MAX_LENGTH:
        return None
    answer = _UNIT.sub("", answer.rpartition("=")[2].strip())
    if expression := evaluate(answer):
        return magnitude(expression.value)
    numbers = written_numbers(answer)
    return numbers.pop() if len(numbers) == 1 and not _SYMBOLIC.search(answer) else None


def picks_an_option(trace: Trace) -> bool:
    return _CHOICE.fullmatch((trace.answer or "").strip()) is not None


def answer_value(trace: Trace) -> float | None:
    """The magnitude of the trace's answer, or of the option that its letter picks."""
    if trace.answer is None:
        return None
    if choice := _CHOICE.fullmatch(trace.answer.strip()):
        option = re.search(rf"(?m)(?:^{choice[1]}[).:]|\({choice[1]}\)) ?(.{{1,80}}?)(?:\([A-J]\)|$)", trace.prompt)
        return stated_value(option[1]) if option else None
    return stated_value(trace.answer)
