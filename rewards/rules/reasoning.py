"""How much working a trace shows, in its thinking or its reply, besides stating an answer and a confidence."""

import re

from liftrl.rewards.records import Trace
from liftrl.rewards.rules.reading import sentence_ranges

# A word or a number. From Thai onwards, scripts put no spaces between words, so each character counts.
_WORD = re.compile(r"[^\W_\u0e00-\U0010ffff]+(?:[.,]\d+)*|[^\W_]")
_MARK = re.compile(r"</?[a-zA-Z_|]{1,20}>")
_LEAST_WORDS = 3  # As in "3+4=7".
_CONCLUSION_WORDS = 8  # As in "So the final answer is \boxed{7}."


def reasoning_words(trace: Trace) -> int:
    """The number of words and numbers in a trace's working. It is 0 for a bare answer, with or without empty thinking.

    >>> from liftrl.rewards.parsing.trace import parse_trace
    >>> [reasoning_words(parse_trace(f"<think>{text}</think>The answer is 7.")) for text in ("", "3+4=7")]
    [0, 3]
    """
    trace = trace.standard
    text, (opens, closes) = trace.text, trace.confidence_range or (0, 0)
    text = text[:opens] + " " * (closes - opens) + text[closes:]
    first, last = trace.answer_range or (0, 0)
    count = 0
    for start, end in sentence_ranges(text, 0, len(text)):
        answers = start < last and first < end
        sentence = f"{text[start:first]} {text[last:end]}" if answers else text[start:end]
        words = len(_WORD.findall(_MARK.sub(" ", sentence)))
        if "=" in sentence or words > _CONCLUSION_WORDS or not (answers or "answer" in sentence.lower()):
            count += words + answers
    return count if count >= _LEAST_WORDS else 0
