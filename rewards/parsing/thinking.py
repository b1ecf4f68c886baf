"""Where a completion's thinking ends and its reply begins."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from liftrl.rewards.records import Range

_NAMES = "(?i:think|thinking|thought|reasoning|seed:think)"
_OPENS = (
    rf"<(?:{_NAMES})>|<\|channel>thought|<\|channel\|>analysis<\|message\|>|<\|begin_of_thought\|>|\[THINK\]|◁think▷"
    r"|<start_working_out>|<\|START_THINKING\|>|<\|content_thinking\|>"
)
_CLOSES = rf"</(?:{_NAMES})>|<channel\|>|<\|end_of_thought\|>|\[/THINK\]|◁/think▷|<end_working_out>|<\|END_THINKING\|>"
# Some formats have no closing mark: the header of the reply's own message ends the thinking.
_BRACKETED_HEADER = r"<\|channel\|>final ?(?:<\|constrain\|>)?\w{0,16}<\|message\|>|<\|content_text\|>"
_REPLY_HEADER = rf"{_BRACKETED_HEADER}| to=user<\|message\|>|assistantfinal"
_BEFORE_HEADER = re.compile(r"(?:<\|(?:end|eom|end_message|start|message_model)\|>)*(?:assistant)?\Z")
_BRACKETED_TAG = re.compile(rf"{_OPENS}|{_CLOSES}|{_BRACKETED_HEADER}")
# "analysisWe add.assistantfinal42" is gpt-oss's text, saved without its special tokens.
_ANY_TAG = re.compile(rf"{_OPENS}|{_CLOSES}|{_REPLY_HEADER}| to=self<\|message\|>|\Aanalysis(?=[A-Z\d\\$])")
_ENDS_THINKING = re.compile(rf"{_CLOSES}|{_REPLY_HEADER}")
_MARK = re.compile(
    r"(?i:think|thought|reasoning|analysis|answer|confidence)|channel|working_out|SOLUTION>|_of_box"
    r"|<\|(?:message|content_text)\|>"
)
# "Reason inside <think> tags" names the tag and does not use it.
_MENTION = re.compile(r"(?:\b(?:the|an?|in|inside|within|between|with|using|use|after|by|and|tags?) |[`'\"])\Z", re.I)


class Layout(NamedTuple):
    """The parts of a completion."""

    thinking: Range | None  # None when nothing marks any.
    reply_start: int
    unfinished: bool = False


def is_mark(token: str) -> bool:
    """Whether decoding must keep a special token, for the thinking, answer or confidence to be found.

    >>> is_mark("[/THINK]"), is_mark("<|im_end|>")
    (True, False)
    """
    return _MARK.search(token) is not None


def split_thinking(text: str, opened_in_prompt: bool = False) -> Layout:
    """Find the thinking. With several blocks it runs from the first to the last, and the reply follows that."""
    start = 0 if opened_in_prompt else None
    inside, end, reply_start = opened_in_prompt, None, 0
    last_word = len(text.rstrip())
    for tag, closes in _tags(text):
        if not closes:
            if start is None or (end is None and start == 0 and not text[: min(tag.start(), 80)].strip()):
                start = tag.end()
            inside = True
        elif inside or end is None or tag.end() < last_word:  # A stray closing tag at the very end hides nothing.
            inside, end, reply_start = False, max(_closing_start(tag), start or 0), tag.end()
    if inside:
        return Layout((start or 0, len(text)), len(text), unfinished=True)
    if end is None:
        return Layout(None, 0)
    return Layout((start or 0, end), reply_start)


def open_thinking_at(text: str, start: int = 0) -> Range | None:
    """The place of the opening tag that `text[start:]` leaves unclosed, if any."""
    opened = None
    for tag, closes in _tags(text, start):
        opened = None if closes else tag.span()
    return opened


def first_opening_tag(text: str) -> str:
    """The tag with which the text opens its thinking; nothing if it has none."""
    return next((tag[0] for tag, closes in _tags(text) if not closes), "")


def mark_ranges(text: str, start: int, end: int) -> Iterator[Range]:
    """Where each mark that opens or closes thinking lies, in a turn that runs from `start` to `end`."""
    for tag, closes in _tags(text[start:end]):
        yield start + (_closing_start(tag) if closes else tag.start()), start + tag.end()


def is_mentioned(text: str, start: int) -> bool:
    """Whether the mark that begins here is named, and not used."""
    return _MENTION.search(text, max(0, start - 10), start) is not None


def _closing_start(tag: re.Match[str]) -> int:
    """Where a closing mark begins. A header begins with the end of the message before it."""
    header = re.fullmatch(_REPLY_HEADER, tag[0])
    before = header and _BEFORE_HEADER.search(tag.string, max(0, tag.start() - 40), tag.start())
    return before.start() if before else tag.start()


def _tags(text: str, start: int = 0) -> Iterator[tuple[re.Match[str], bool]]:
    # A search for marks that start with a letter is several times slower, and few texts have one.
    has_words = text.startswith("analysis") or "assistantfinal" in text or "<|message|>" in text
    for tag in (_ANY_TAG if has_words else _BRACKETED_TAG).finditer(text, start):
        closes = _ENDS_THINKING.fullmatch(tag[0]) is not None
        if closes or not is_mentioned(text, tag.start()):
            yield tag, closes
