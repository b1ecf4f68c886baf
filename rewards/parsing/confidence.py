"""The confidence that a reply states."""

import re
from typing import NamedTuple

from liftrl.rewards.parsing.final_answer import marked_answer
from liftrl.rewards.records import Range

_NUMBER = r"(?:\d{1,20}(?:[.,]\d{1,20})?|\.\d{1,20})"
_PERCENT = r"\\?[%％]|percent\b|per cent\b"
_OUT_OF = r"(?:/|\(?out of|(?<=\b1 )in|\(?on a scale (?:of|from) [01] ?(?:to|-|–))"
_VALUE = (
    rf"(?P<number>[-−+]?{_NUMBER}(?:e[-+]?\d{{1,3}})?)(?!\d)"
    rf"(?: ?(?P<percent>{_PERCENT})| ?{_OUT_OF} ?(?P<scale>{_NUMBER}))?"
)
_WRAPPING = r"(?:[\s*_$~≈({\[\"'`]|\\[(\[]|\\(?:boxed|text|textbf)\b|about|around|approximately|roughly){0,16}+"
_TAGGED = re.compile(r"<confidence>(?P<body>[^<]*+)(?:</confidence>|(?:<[/a-z]{0,11})?\Z)", re.I)
# A stop string removes the closing tag, so "0.8" needs none. But "0" may be the start of 0.9, and "10" of 100.
_CUT_SHORT = re.compile(r"(?<![\d.,])(?:\d|10)[.,]?\Z")
_TAG_BODY = re.compile(rf"(?:confidence:?)?{_WRAPPING}{_VALUE}(?P<rest>\D*)", re.I)
_LABELLED = re.compile(
    r"(?:\(?[*_]{1,2}|\\text(?:bf)?\{|[(\[\"])?\b(?:(?:my|final|overall|with a|with) )?"
    r"confidence(?: (?:level|score|rating|estimate))?"
    r"(?: in (?:this|my|the) (?:final )?answer)?(?: ?\((?P<range>[^()\n]{1,24})\))?"
    rf"(?:[ *_}}\"]{{0,4}}(?:[:=：]|[-–—] |\bis\b:?|\bof\b)|[ *]{{0,3}}\n|(?= {_NUMBER}(?: ?%|\.?$)))"
    rf"{_WRAPPING}"
    rf"(?:(?:very )?(?:high|medium|moderate|low) ?[(,-] ?)?(?>{_VALUE})"
    r"(?![^.\n]{0,24}\binterval)"  # A statistician's confidence level is not the model's.
    rf"(?P<spread> ?(?:-|–|to|or) ?{_NUMBER}%?)?(?:\*{{1,2}}|[$}}\]]|\\?\)){{0,2}}",
    re.I | re.M,
)
_PROBABILITY = re.compile(
    rf"[(*]{{0,3}}\b(?:Probability|Certainty|PROBABILITY|(?<=\n)probability)\*{{0,2}}:{_WRAPPING}(?>{_VALUE})"
    r"[*)]{0,3}(?=\.?[ \r]*$|<)",
    re.M,
)
_ASKS_FOR_PROBABILITY = re.compile(r"\bprobability\b.{0,40}\b(?:it|you|guess|answer)\b.{0,12}\b(?:right|correct)\b")
_UNREADABLE = re.compile(
    r"(?:^|(?<=\| ))\*{0,2}confidence\*{0,2}:\*{0,2} ?(?P<words>[^\s<\\]*(?: \w+\.?$)?)", re.I | re.M
)
_SPOKEN = re.compile(
    r"(?:(?P<bracket>[(\[])|\((?=I am|I['’]m|with))?(?:\b(?:I am|I['’]m|with) )?"
    r"(?:\b(?:about|around|roughly|approximately|only|maybe|perhaps) |~)?"
    rf"(?<![\w.,-])\*{{0,2}}{_VALUE}\*{{0,2}}"
    r" (?:confident|sure|certain|confidence(?! (?:interval|level|limit|bound|band|region)))\b"
    r"(?: (?:in|of|about) (?:this|my|the|that)(?: (?:final )?(?:answer|result))?\b)?(?(bracket)[)\]]|\)?)",
    re.I,
)
# "Not 100% sure", "less than 50% sure" and "80 to 90% sure" name a number but do not state it.
_INEXACT = re.compile(r"(?:(?:\bnot|n['’]t|\bnever)(?: be| even| quite)?|\bthan|\d%? (?:to|or)) \Z", re.I)
_SURE = ("% sure", "% certain", "cent sure", "cent certain")
_CODE_FENCE = re.compile(
    r"(?:(?P<ticks>`{3,}+)|^ {0,3}(?P<tildes>~{3,}+)).*?"
    r"(?:(?(ticks)(?P=ticks)`*+(?![\w\"'])|^ {0,3}(?P=tildes)~*+)|\Z)",
    re.M | re.S,
)
_NAMED_SCALE = re.compile(r"(?:-|–|to|out of|/) ?(\d{1,3})\b")


class Confidence(NamedTuple):
    """What a reply says of its own confidence."""

    value: float | None = None
    range: Range | None = None  # Of the statement that gave the value.
    statements: tuple[Range, ...] = ()  # All of them, valid or not: their numbers are not answers.
    number: Range | None = None  # The value's digits. With no value, an empty range where they should have begun.
    scale: float = 1.0  # The number that would mean certainty: 100 in "85%".


class _Statement(NamedTuple):
    range: Range
    number: Range | None  # None for a hedge that only names a number.
    value: float | None = None
    scale: float = 1.0


def read_confidence(text: str, start: int = 0, prompt: str = "") -> Confidence:
    """Read `text[start:]`. Tags outrank labels; statements that disagree, or one out of range, give no value."""
    text = without_code(text, start)
    lowered = text[start:].lower()
    tagged = list(map(_tagged, _TAGGED.finditer(text, start))) if "<confidence>" in lowered else []
    others = []
    if lowered.count("confiden") > 2 * len(tagged) or (not tagged and any(word in lowered for word in _SURE)):
        others = list(map(_labelled, _LABELLED.finditer(text, start)))
        others = others or [_spoken(said) for said in _SPOKEN.finditer(text, start) if said["percent"] or said["scale"]]
    if not (tagged or others) and ("ty:" in lowered or "ty**:" in lowered):  # "Probability:" or "Certainty:".
        others = _probability(text, start, prompt)
    if not (tagged or others) and "confidence" in lowered:
        others = [_Statement(label.span(), label.span("words")) for label in _UNREADABLE.finditer(text, start)]
    stated = tagged or others
    if not stated:
        return Confidence()
    statements = tuple(sorted(each.range for each in tagged + others))
    values = {each.value for each in stated}
    if len(values) != 1 or None in values:
        places = ((each.number[0], each.number[0]) for each in stated if each.number)
        return Confidence(statements=statements, number=next(places, None))
    # A repeat only copies: the value was chosen where it was first stated.
    return Confidence(values.pop(), stated[0].range, statements, stated[0].number, stated[0].scale)


def without_code(text: str, start: int = 0) -> str:
    """The text with its fenced code after `start` blanked out, so that offsets hold. Code states no confidence."""
    if "```" not in text and "~~~" not in text:
        return text

    def blanked(fence: re.Match[str]) -> str:
        # One that is never closed ends with the answer's tags, if there are any.
        closed = fence[0].endswith(("```", "~~~"))
        length = len(fence[0] if closed else fence[0].partition("</answer>")[0])
        return "\0" * length + fence[0][length:]

    return text[:start] + _CODE_FENCE.sub(blanked, text[start:])


def _tagged(tag: re.Match[str]) -> _Statement:
    start, body = tag.start("body"), tag["body"]
    found = _TAG_BODY.fullmatch(tag.string, start + len(body) - len(body.lstrip()), tag.end("body"))
    if not found:
        return _Statement(tag.span(), (start, start))
    if tag.end("body") == len(tag.string) and _CUT_SHORT.search(body[-8:]):
        return _Statement(tag.span(), found.span("number"))
    return _statement(found)._replace(range=tag.span())


def _probability(text: str, start: int, prompt: str) -> list[_Statement]:
    """The last "Probability: 0.9", if it follows an answer or was asked for. Otherwise it may be the answer."""
    for label in list(_PROBABILITY.finditer(text, start))[-1:]:
        before = text[start : label.start()]
        if marked_answer(before) or (before.strip() and _ASKS_FOR_PROBABILITY.search(prompt[-4000:])):
            return [_statement(label)]
    return []


def _labelled(label: re.Match[str]) -> _Statement:
    if label["spread"]:
        return _Statement(label.span(), label.span("number"))
    scale = _NAMED_SCALE.search(label["range"] or "")
    return _statement(label, scale[1] if scale else "100" if label["range"] == "%" else None)


def _spoken(said: re.Match[str]) -> _Statement:
    if not said["bracket"] and _INEXACT.search(said.string, max(0, said.start() - 16), said.start()):
        return _Statement(said.span(), None)
    return _statement(said)


def _statement(found: re.Match[str], named_scale: str | None = None) -> _Statement:
    number = float(found["number"].replace("−", "-").replace(",", "."))
    scale = "100" if found["percent"] else found["scale"] or named_scale
    # A bare 1.7 or 7 could be on any scale, and a guess would be scored as if the model had said it.
    assumed = 100.0 if number >= 10 else 1.0
    top = assumed if scale is None else float(scale.replace(",", "."))
    value = round(abs(number) / top, 12) if top > 0 and 0 <= number <= top else None
    return _Statement(found.span(), found.span("number"), value, top)
