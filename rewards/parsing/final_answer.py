"""Which of a reply's answer statements is final, and whether it offers several answers at once."""

import re
from typing import NamedTuple

from liftrl.rewards.parsing.notation import same_spelling, unwrap
from liftrl.rewards.parsing.prose import OR
from liftrl.rewards.parsing.statements import Statement, boxed, closing, labelled, statement, tagged
from liftrl.rewards.records import Range

# What stands in for text that cannot be the answer. It is white space that ends a line, and that no model writes.
BLANK = "\n\f"

_REVISION = re.compile(
    r"\b(?:wait|wrong|incorrect|mistake|error|oops|actually|correct(?:ed|ion|ing)|correct (?:\w{1,9} )?(?:is|answer)"
    r"|final answer|instead|sorry|forgot|scratch that|second thought|re-?(?:check|comput|calculat|consider|do|vis)\w*"
    r"|should (?:be|have)|I mean|not right|no(?=[,.:!]))\b",
    re.I,
)
_INTERJECTION = r"(?:(?:wait|no|actually|hmm|oops|sorry|correction|but(?! it))\W{1,3})"
_RETRACTION = re.compile(
    r"(?:\W{0,12}?</answer>\s*+)?\W{0,12}+(?:wait,? no\b|no,? wait\b"
    rf"|{_INTERJECTION}{{1,3}}(?:it(?:['’]s| is| should be)|I meant?) (?=\W?(?:\d|(?-i:[A-J])\b(?! [a-z])))"
    rf"|{_INTERJECTION}{{1,3}}(?=(?-i:[A-J])(?: is (?:right|correct))?\W*\Z)"
    rf"|{_INTERJECTION}{{0,2}}"
    r"(?:(?:(?:that|this)(?:['’]s| is)|is) (?:wrong|incorrect|not (?:right|correct))|I made an? (?:mistake|error)"
    r"|(?:ist|est|es|è|é) (?:falsch|faux|fausse|incorrect[aeo]|sbagliat[ao]|errad[ao]))\b)",
    re.I,
)
# A base model that has answered often goes on to pose a problem of its own.
_NEXT_PROBLEM = re.compile(r"^(?:Question|Q|Problem|Human|User): ", re.M)
_FINAL = re.compile(r"final answer(?: is)?", re.I)
_ALTERNATIVE = re.compile(rf"\b(?:{OR}\b|another (?:possib|answer|candidate)|(?:also|is) possible|then again)", re.I)
_CONDITION = re.compile(r"[}$\\)*, ]{0,6}(?:if|unless)\b")
_ONLY_JOINS = re.compile(
    r"(?:[a-z](?:_\{?\w{1,3}\}?)? ?=|[^\w=]|[\d_]|(?<=\\)[a-z]+|\b(?:and|also|the|answer|is|[a-z])\b)*+", re.I
)
# The next part of an answer comes after "and" in the same sentence, or under a letter or name of its own.
_NEXT_PART = re.compile(
    r"\A(?!.*\b(?:so|therefore|thus|hence|then)\b)[^.\n]{0,40}(?:\b(?:and|while)\b|;|, the \w+ is\b)[^.\n]{0,60}\Z"
    r"|\b[Pp]art \(?(?:[b-eB-E]|iii?)\b|\n[ *#]{0,6}\(?[b-e]\)|\s\(?iii?\)"
    r"|\A\W*\n\W*(?!.*(?i:answer|total|result|solution|so\b|thus|hence|therefore))[A-Z][\w ]{0,20}:\W*boxed\{\Z"
)
_VARIABLE = re.compile(r"(?<![\w\\])[a-z] ?= ?\Z")
_LETTER = re.compile(r"[$*(\[]{0,3}(?:[Oo]ption )?([A-J])(?:[$*)\].:,]| \(| - [A-Z]|$)")
_OTHER = r"(?P<other>-?\d[\d,./]{0,30}(?<![.,])%?|(?-i:[A-J])\b)"
_OFFERED_AFTER = re.compile(
    r"(?:\\[)\]]|</answer>|[\s$*.,;(}]){0,12}+(?:[a-z]{1,12},? (?=or\b))?(?:(?:but|though|although) )?(?:it )?"
    rf"{OR}\b(?:,? (?:{OR}|it is|it's|it|even)\b){{0,4}},? [$*(\\]{{0,3}}{_OTHER}"
    r"(?=[$*)\\]{0,3} ?(?:[.,;?!]|\n|$|depending\b|too\b|as well\b))",
    re.I,
)
_ALSO_RIGHT = re.compile(
    rf"[\s$*.,;()}}]{{0,12}}+(?:(?:but|though|although|however,) )?{_OTHER} is also (?:correct|right|possible)\b", re.I
)
_OFFERED_BEFORE = re.compile(rf"(?:\beither |\bbe |\bis |^)[$*]{{0,2}}{_OTHER}[$*]{{0,2}},? or [$*(\\]{{0,3}}\Z", re.I)
_NEAR = 400  # Characters. Statements further apart have reasoning between them.


class FinalAnswer(NamedTuple):
    """A reply's answer."""

    text: str  # Answers offered at once are joined by commas.
    range: Range
    start: int  # Where its tag, box, label or sentence begins.
    several: bool = False
    marked: bool = True  # False when it was only picked out of the closing sentence.


def final_answer(reply: str, prompt: str = "") -> FinalAnswer | None:
    """The answer that a reply ends up with. Tags outrank boxes, boxes labels, and labels the closing sentence."""
    if tags := tagged(reply):
        filled = [_inside_tag(reply, tag) for tag in tags if tag.text]
        if not filled:
            return None
        marked: FinalAnswer | None = _settle(reply, filled, in_tags=True)
    else:
        if (posed := _NEXT_PROBLEM.search(reply)) and marked_answer(reply[: posed.start()]):
            reply = reply[: posed.start()]
        marked = marked_answer(reply, prompt)
    if marked:
        retracted = _RETRACTION.match(reply, marked.range[1])
        if not retracted:
            return marked
        reply = reply[retracted.end() :].rjust(len(reply))
        if (revised := marked_answer(reply)) and not _RETRACTION.match(reply, revised.range[1]):
            return revised
    concluded = closing(reply, prompt)
    return _together(concluded)._replace(marked=False) if concluded else None


def marked_answer(text: str, prompt: str = "") -> FinalAnswer | None:
    """The answer in a box or after a label, as a reply or a worked solution gives it."""
    boxes = boxed(text)
    found = [FinalAnswer(*box) for box in boxes]
    after_box = bool(boxes)
    for later in labelled(text, boxes[-1].range[1] if boxes else 0):
        if after_box and _is_option(later, prompt):  # Any box without a letter held working.
            found, after_box = [box for box in found if _LETTER.match(unwrap(box.text))], False
        if not found or _is_new_answer(text[found[-1].range[1] : later.range[0]], later, after_box):
            found.append(FinalAnswer(*later))
    return _settle(text, found) if found else None


def _is_option(label: Statement, prompt: str) -> bool:
    letter = _LETTER.match(label.text)
    return letter is not None and all(
        re.search(rf"(?<!\S)\(?{name}[).:、．]", prompt) for name in {"A", "B", letter[1]}
    )


def _is_new_answer(between: str, later: Statement, after_box: bool) -> bool:
    """Whether a label gives an answer, and is no remark on the last, such as "the answer is a multiple of 7"."""
    brief = len(later.text.split()) <= 3
    announced = bool(_REVISION.search(between[-4 * _NEAR :]) or _ALTERNATIVE.search(between[-48:]))
    if after_box:
        return brief and announced
    return brief or announced or not later.text[0].islower()


def _inside_tag(reply: str, tag: Statement) -> FinalAnswer:
    begin, end = tag.range
    if (hidden := reply.find(BLANK, begin, end)) >= 0:
        tag = statement(reply, (begin, hidden), tag.start)
    # Code is kept whole for the user's own checker.
    inner = marked_answer(tag.text) if len(tag.text) > 5 and "```" not in tag.text else None
    if inner is None:
        return FinalAnswer(*tag)
    offset = tag.range[0]
    return inner._replace(range=(offset + inner.range[0], offset + inner.range[1]), start=tag.start)


def _settle(text: str, answers: list[FinalAnswer], in_tags: bool = False) -> FinalAnswer:
    """The last answer, with any different ones that are offered beside it. One that was revised is dropped."""
    last = later = answers[-1]
    offered = [Statement(last.text, last.range, last.start)]
    for earlier in reversed(answers[:-1]):
        if not _side_by_side(text, earlier, later, in_tags):
            break
        offered.insert(0, Statement(earlier.text, earlier.range, earlier.start))
        later = earlier
    before = _OFFERED_BEFORE.search(text, max(0, last.start - 60), last.start)
    after = _OFFERED_AFTER.match(text, last.range[1]) or _ALSO_RIGHT.match(text, last.range[1])
    for unmarked in filter(None, (before, after)):
        # A decimal beside a fraction or a root is its approximation.
        if not (re.search(r"[.%]", unmarked["other"]) and re.search(r"[/\\√]", last.text)):
            offered.append(statement(text, unmarked.span("other"), last.start))
    together = _together([_named(text, answer) for answer in sorted(offered, key=lambda answer: answer.range)])
    return together if together.several else last


def _named(text: str, answer: Statement) -> Statement:
    r"""With the "x =" of x = \boxed{5}, so that the parts of an answer cannot change places."""
    name = _VARIABLE.search(text, max(0, answer.start - 6), answer.start)
    return answer._replace(text=name[0] + answer.text) if name else answer


def _side_by_side(text: str, earlier: FinalAnswer, later: FinalAnswer, in_tags: bool) -> bool:
    between = text[earlier.range[1] : later.range[0] if not in_tags else later.start]
    if len(between) > _NEAR:
        return in_tags and not _REVISION.search(between)
    if _FINAL.search(text, max(0, earlier.range[0] - 32), earlier.range[0]):
        between = _FINAL.sub("", between)  # Calling both final revises neither.
    if _ALTERNATIVE.search(between[-56:]) and not _REVISION.search(between[-32:]):
        return True
    if _REVISION.search(between) or _REVISION.search(earlier.text[:_NEAR]):
        return False
    return in_tags or bool(_CONDITION.match(between) or _ONLY_JOINS.fullmatch(between) or _NEXT_PART.search(between))


def _together(offered: list[Statement]) -> FinalAnswer:
    distinct: list[str] = []
    for answer in offered:
        if not any(same_spelling(answer.text, seen) for seen in distinct):
            distinct.append(answer.text)
    if len(distinct) == 1:
        return FinalAnswer(*offered[-1])
    return FinalAnswer(", ".join(distinct), (offered[0].range[0], offered[-1].range[1]), offered[0].start, several=True)
