"""A trace cut into sentences, which every rule searches, and the form in which a rule answers."""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, wraps
from itertools import compress
from typing import Any, NamedTuple, TypeVar

from liftrl.rewards.parsing.language import ENGLISH
from liftrl.rewards.parsing.thinking import split_thinking
from liftrl.rewards.records import Range, Trace
from liftrl.rewards.rules.equations import Equation, read_equations

# It opens with a set of characters, which lets the engine skip to the next of them.
_BREAK = re.compile(
    r"[\n<.?!](?:(?<=\n)|(?<=<)/?[a-zA-Z_|]{1,20}>"
    r"|(?<=[.?!])[\")]? (?<!e\.g\. )(?<!i\.e\. )(?<!vs\. )(?<!M[rs]\. )(?<!Mrs\. )(?<!Dr\. )"
    r"(?<!^[0-9]\. )(?<![0-9]! )(?<!\.\.\. (?=[^A-Z])))\s*+",
    re.MULTILINE,
)
_ANSWER_MARKS = [re.compile(rf"{mark}[\s*$]{{0,8}}") for mark in ("nswer(?:>|:| is:?)", r"\\boxed\{", "####")]
_ANSWER_END = re.compile(r"[ *$]{0,4}(?:[}<\n]|\.(?![0-9]))")
_LONGEST_CLOSING_MARK = 80
_WORD = re.compile(r"(?<![\\a-z])[a-z]{2}")
# A word of any script. Chinese and Japanese have no spaces, so each pair of characters counts as one.
_ANY_WORD = re.compile(r"[\u3040-\u9fff]{2}|(?<![\\a-z])[^\W\d_\u3040-\u9fff]{2,}")
# English prose has several times this share of common English words.
_LEAST_ENGLISH = 0.04
_LEAST_WORDS = 6

T = TypeVar("T")


class Finding(NamedTuple):
    """A rule's decision, None where it cannot decide, and the text that shows it."""

    present: bool | None
    evidence: Sequence[Range] = ()


def cues(*patterns: str) -> re.Pattern[str]:
    """A pattern for `Reading.matching`: any of `patterns`, in lower case, from the start of a word."""
    return re.compile(rf"(?<![a-z])(?=[a-z])(?:{'|'.join(patterns)})")


def sentence_ranges(text: str, start: int, stop: int) -> list[Range]:
    """Where each sentence or line of `text[start:stop]` lies in `text`, without tags and outer white space."""
    ranges = []
    start = stop - len(text[start:stop].lstrip())
    for found in _BREAK.finditer(text, start, stop):
        end, following = found.span()
        if length := len(text[start : end if text[end] == "<" else following].rstrip()):
            ranges.append((start, start + length))
        start = following
    if length := len(text[start:stop].rstrip()):
        ranges.append((start, start + length))
    return ranges


def after_thinking(trace: Trace) -> int:
    """Where the text goes on after the thinking and its closing mark."""
    end = trace.thinking_range[1] if trace.thinking_range else 0
    return end + split_thinking(trace.text[end : end + _LONGEST_CLOSING_MARK]).reply_start


def answered_at(trace: Trace) -> Range:
    """Where the trace first gives its final answer, after which nothing is work. A guess in tagged thinking is none."""
    text, answer = trace.text, trace.answer
    if answer is None or trace.answer_range is None:
        return len(text), len(text)
    start, end = trace.thinking_range or (0, 0)
    last = trace.answer_range[0]
    places = [
        mark.end()
        for pattern in _ANSWER_MARKS
        for mark in pattern.finditer(text, trace.last_turn_start, last)
        if text.startswith(answer, mark.end()) and _ANSWER_END.match(text, mark.end() + len(answer))
    ]
    if any(start <= place < end for place in places) and (text[:start].strip() or after_thinking(trace) > end):
        places = [place for place in places if not start <= place < end]
    first = min(places, default=last)
    return trace.answer_range if first == last else (first, first + len(answer))


class Reading:
    """What the rules share about one trace. Each part is worked out once, and only if a rule asks for it."""

    def __init__(self, trace: Trace) -> None:
        self.own = trace
        self.trace = trace.standard  # Every range in a reading is of this.
        self.memo: dict[object, Any] = {}

    @cached_property
    def ranges(self) -> list[Range]:
        """Where each sentence lies in the text."""
        return sentence_ranges(self.trace.text, 0, len(self.trace.text))

    @cached_property
    def sentences(self) -> list[str]:
        """Each sentence in lower case, without the marks of lists and emphasis that open it."""
        text = self.trace.text
        return [text[start:end].lower().replace("’", "'").lstrip("-*#>( ") for start, end in self.ranges]

    @cached_property
    def _prose(self) -> dict[int, str]:
        """The sentences that have a word in them. Lines of pure mathematics need no search for cues."""
        return {index: sentence for index, sentence in enumerate(self.sentences) if _WORD.search(sentence)}

    @cached_property
    def foreign(self) -> bool:
        """Whether the prose is plainly in another language than English, which is the only one that the cues cover."""
        if self.trace.text.isascii():
            return False
        words = [word for sentence in self.sentences for word in _ANY_WORD.findall(sentence)]
        english = sum(word in ENGLISH for word in words if word != "answer")
        return len(words) >= _LEAST_WORDS and english < _LEAST_ENGLISH * len(words) and not "".join(words).isascii()

    @cached_property
    def equations(self) -> list[Equation]:
        return read_equations(self.trace.text)

    def matching(self, pattern: re.Pattern[str]) -> frozenset[int]:
        """The indices of the sentences in which `pattern` occurs."""
        found: frozenset[int] | None = self.memo.get(pattern.pattern)
        if found is None:
            found = frozenset(compress(self._prose, map(pattern.search, self._prose.values())))
            self.memo[pattern.pattern] = found
        return found

    def among(self, indices: Iterable[int], pattern: re.Pattern[str]) -> frozenset[int]:
        """Those of `indices` in whose sentences `pattern` occurs."""
        return frozenset(index for index in indices if index in self._prose and pattern.search(self._prose[index]))

    def occurs(self, pattern: re.Pattern[str]) -> bool:
        return any(map(pattern.search, self._prose.values()))

    def sentence_at(self, offset: int) -> int:
        return max(0, bisect_right(self.ranges, offset, key=lambda span: span[0]) - 1)

    def evidence(self, indices: Iterable[int]) -> list[Range]:
        return [self.ranges[index] for index in sorted(set(indices))]

    def by_wording(self, found: Finding) -> Finding:
        """A finding from cues. That none was found says nothing of a trace in another language."""
        return Finding(None) if not found.present and self.foreign else found

    def finding(self, indices: Iterable[int]) -> Finding:
        """Present if any sentence shows it."""
        evidence = self.evidence(indices)
        return Finding(bool(evidence), evidence)


def shared(rule: Callable[[Reading], T]) -> Callable[[Reading], T]:
    """Work a rule out once for a trace, however many labels rest on it."""

    @wraps(rule)
    def once(reading: Reading) -> T:
        if rule not in reading.memo:
            reading.memo[rule] = rule(reading)
        result: T = reading.memo[rule]
        return result

    return once
