"""Answers that leave the work to the checker: the question again, a sum left undone, an equation left unsolved."""

import re
from collections.abc import Iterator

from liftrl.rewards.checkers.quantity import quantity, without_unit
from liftrl.rewards.checkers.shapes import ASSIGNMENT, EQUALS, shape
from liftrl.rewards.parsing.notation import leading_number, normalise

_PROMPT_END = 4000
_TOKEN = re.compile(r"\d+(?:\.\d+)?|\\[a-zA-Z]+|[^\s(){}*]")
_OPERATION = re.compile(r"[\w)}!|] ?[-+*/^!<>=(]|\) ?\w|\||\\(?!pi|infty|circ)[a-z]")
_ARITHMETIC = re.compile(r"(?:[-+*/(){}\[\]|\d., %]|\\frac|(?<=\d) ?x ?(?=\d))+")
_DIVISION = re.compile(r"[/}] ?\{?(?!1\b)\d")
_OUTER_SIGN = re.compile(r"(?<=[\d)}!]) ?[-+] ?(?![^({]*[)}])")
_VARIABLE = re.compile(r"(?<![a-zA-Z\\])(?<!\d )(?![ei]\b)[a-z]{1,2}(?![a-z\d(])")


def parts(text: str) -> Iterator[str]:
    """The single values or equations in a normalised answer, without their names."""
    if group := shape(text):
        for item in group.items:
            yield from parts(item)
    elif named := ASSIGNMENT.fullmatch(text):
        yield from parts(named[2])
    else:
        yield text


def is_working(part: str, gold: str, prompt: str) -> bool:
    """Whether a part of an answer is still to be worked out, and is not what the gold answer itself has."""
    value = _without_unit(part)
    if not _OPERATION.search(value):
        return False
    wanted = [_without_unit(item) for item in parts(gold)]
    if any(_terms(value) == _terms(item) for item in wanted):
        return False
    if _spelling(value) in _asked(prompt):
        return True
    sides = [side.strip() for side in EQUALS.split(part)]
    is_a_curve = EQUALS.search(gold) and (len(set(_VARIABLE.findall(part))) > 1 or any(map(EQUALS.search, wanted)))
    if len(sides) > 1 and not is_a_curve:
        if _is_unsolved(sides[0], prompt):
            return True
        # "45 + 36 = 81" shows its working and gives a result.
        return all(
            is_working(side, gold, prompt) for side in sides if side == sides[-1] or not re.search("[A-Za-z]", side)
        )
    if _is_undone(value):
        return not any(map(_is_undone, wanted))
    terms = _OUTER_SIGN.split(value)  # Reordering the question's terms, or adding 0, works nothing out.
    return len(terms) > 1 and quantity(gold) is not None and any(is_working(term, gold, prompt) for term in terms)


def _is_undone(value: str) -> bool:
    """Whether it is plain arithmetic. Powers, roots and factorials are how exact values are written."""
    if not _ARITHMETIC.fullmatch(value):
        return False
    if (number := leading_number(value.strip("()"))) and not number.rest.strip(" %"):
        # 6/8 is a number, and 84/2 is a division.
        return number.value.denominator == 1 and _DIVISION.search(value) is not None
    return len(re.findall(r"[\d.,]+", value)) > 1


def _is_unsolved(left: str, prompt: str) -> bool:
    """Whether an equation's left side is like 2x or x + 3, and the problem does not ask for its value."""
    plain = re.sub(r"_\{?\w+\}?|\\frac|\\sqrt", "", left)
    if "\\" in plain or not _VARIABLE.search(plain):
        return False
    spelling, asked = re.escape(_spelling(left)), _asked(prompt)
    if re.search(rf"(?<![-+/^=\d]){spelling}(?![-+/^=\d])", asked):
        return False
    return bool(re.search(r"\d", plain) or re.search(f"{spelling}=", asked))


def _without_unit(text: str) -> str:
    number = leading_number(text)
    return text.removesuffix(number.rest) if number and quantity(text) else without_unit(text)


def _asked(prompt: str) -> str:
    return _spelling(normalise(prompt[-_PROMPT_END:], _PROMPT_END))


def _spelling(text: str) -> str:
    r"""The symbols between spaces, without brackets, so that \frac{a}{b} and (a)/(b) are spelt alike."""
    return " ".join(["", *_TOKEN.findall(text.replace("}{", "/").replace("\\frac", "")), ""])


def _terms(text: str) -> list[str]:
    return sorted(_spelling(text).replace("+", "").split())
