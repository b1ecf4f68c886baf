"""Finds the numeric equations in a text and checks them."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from liftrl.rewards.rules.agreement import Side, agree, excused, regrouped, running_total, slipped
from liftrl.rewards.rules.arithmetic import DECORATION, MAX_LENGTH, Expression, evaluate

_NOT_A_UNIT = (
    r"(?:and|or|so|to|is|are|was|then|thus|but|if|as|by|of|at|with|for|from|times|plus|minus|equals?|divided|multiplied"
    r"|squared|cubed|percent|mod|modulo|choose|sin|cos|tan|log|ln|sqrt|pi|hundred|thousand|[mb]illion|dozens?)\b"
)
_UNIT = (
    rf"(?:[ /](?!{_NOT_A_UNIT})[a-zA-Z]{{2,20}}+){{1,4}}+(?= ?(?:[-+*/×÷=]|x |\\times|\\div))"
    r"|(?:\\[, ]| ){0,2}\\text\{[a-zA-Z /]{1,40}\}"
)
_RELATION = (
    r"(?:(?:\\\\)?\n[ \t]{0,16}|\\\\ ?)?&?(?:=(?![=>])|≈|\\approx)(?: ?\\?\$?<<)?|>>(?<=[0-9]>>)"
    r"|(?:, which )?(?:is equal to|equals|is)(?= (?:\\?\$)?-?[0-9])"
)
_SYMBOL = (
    r"\\(?:[dt]?frac|d?binom|sqrt|times|cdot|div|pi)(?![a-zA-Z])|\\%|sqrt(?=\()"
    r"|x(?:(?<= x)(?= [0-9$(.\\])|(?<=[0-9]x)(?=[0-9$]))"
    r"|(?:times|plus|minus|divided by|multiplied by|squared|cubed|percent)\b"
    r"|of(?:(?<=% of)|(?<=/[0-9] of))(?= \$?[0-9])"
)
# It opens with a set of characters, which lets the engine skip to the next of them.
_START = (
    r"[-−0-9(\[.\\√](?:(?<=[0-9√])|(?<=[-−])(?=[0-9(.\\])|(?<=[(\[])(?<!\\.)|(?<=\.)(?<![\w.]\.)(?=[0-9])"
    r"|(?<=\\)(?:[dt]?frac|d?binom|sqrt|left))"
)
# A stretch of text that holds nothing but arithmetic. Possessive, so that it is read once.
_RUN = re.compile(
    rf"{_START}(?:[-+*()}}^0-9]++|(?<=[0-9])(?:{_UNIT})|[−–×·⋅/÷%{{\[\] $²³√π]"
    rf"|\.(?=[0-9])|!(?!=)|{_RELATION}"
    rf"|(?<=[0-9{{])(?:,(?:\\!|\}})?)(?=[0-9]{{3}}(?![0-9]))|{_SYMBOL}|{DECORATION})*+"
)
_HAS_RELATION = re.compile(r"=|≈|approx|is |equals")
_RELATIONS = re.compile(rf"({_RELATION})")
_UNITS = re.compile(
    rf"(?<=[0-9])(?:(?:[ /](?!{_NOT_A_UNIT})[a-zA-Z]{{2,20}}+)++|(?:\\[, ]| ){{0,2}}\\text\{{[^}}]*\}})"
)

# The text around a run may show that it is only part of an expression, as in `x + 3 * 2 = 11`.
_CUT_ON_THE_LEFT = re.compile(
    r"(?:[\w^_})\]|!'/°%]|[0-9][,:.]|\w\{|\S ?(?:[-−–+×·/÷^±]|(?<!\*)\*) ?[$({]{0,2}"
    r"|\\(?!quad|qquad|implies|Rightarrow)[a-zA-Z]+ "
    r"|(?:\b[b-zB-HJ-Z]|[0-9)}|]|sin|cos|tan|log|ln|mod|modulo|choose|times|plus|minus|by|than|twice|half|and a"
    r"|(?:[0-9%)}]|half|thirds?|quarters?|ths?|root|square|cube|reciprocal"
    r"|inverse|average|mean|value|digits?) of) \\?\$?)\Z"
)
_CUT_ON_THE_RIGHT = re.compile(
    r"(?<! )[^\W0-9]|[_|°'½¼¾⅓⅔]|[:,][0-9]|\.\.\.|…|\\(?![\])\\]|end|quad|qquad|text|mathrm|implies|Rightarrow|n\b)"
    r"|(?![aI] [a-z])[^\W0-9]\b|(?:hundred|thousand|[mb]illion|dozen|sin|cos|tan|log|ln|and (?:a half|[0-9]+/))"
)
_OTHER_ARITHMETIC = re.compile(r"mod(?:ulo|ulus)?\b|remainder|\bbase\b|\bR ?[0-9]|left ?over|\bcarry", re.IGNORECASE)
_EXCLAIMED = re.compile(r"\$?[0-9.,]+!")


class Equation(NamedTuple):
    """One claim that `left` comes to `right`. A chain `a = b = c` holds two."""

    start: int
    end: int
    left: Expression
    right: Expression
    holds: bool
    continues: bool  # Its left side is the right side of the equation before it.
    binding: bool = True  # With a slip in its result it would be called false, and not excused.

    @property
    def task(self) -> tuple[float, ...]:
        """What was to be computed, under which `12*7` and `7 × 12` meet."""
        return (self.left.value, *sorted(self.left.operands))


def read_equations(text: str) -> list[Equation]:
    """Every equation in `text` that can be decided, in order."""
    return [
        equation
        for run in _RUN.finditer(text)
        if _HAS_RELATION.search(run[0])
        for equation in _read_run(text, run.start(), run.end())
    ]


def only(equations: Sequence[Equation], wanted: Sequence[bool]) -> list[Equation]:
    """The wanted equations. One that went on from another starts afresh if that is left out."""
    follows = zip(equations, wanted, [True, *wanted], strict=False)
    return [each if before else each._replace(continues=False) for each, own, before in follows if own]


def _read_run(text: str, start: int, end: int) -> Iterator[Equation]:
    pieces = _RELATIONS.split(text[start:end])
    last = len(pieces) - 1
    position, continues = start, False
    for index in range(last // 2):
        written, relation, following = pieces[2 * index : 2 * index + 3]
        begin, position = position, position + len(written) + len(relation)
        stop = position + len(following.rstrip())
        holds = None
        left = None if written.strip().isdecimal() else _side(written, index == 0, False)
        if left and left.expression.partials and (right := _side(following, False, 2 * index + 2 == last)):
            holds = agree(left, right)
            # A run's ends may be only part of an expression, and its words may call for other arithmetic.
            in_doubt = bool(
                (index == 0 and _CUT_ON_THE_LEFT.search(text, max(0, start - 16), start))
                or (2 * index + 2 == last and _cut_on_the_right(text, end, following))
                or _OTHER_ARITHMETIC.search(_rest_of_clause(text, begin, stop))
            )
            head = None if holds else running_total(left, right)
            tried = slipped(right, left.expression.value) if holds or head else right
            binding = not (in_doubt or excused(left, tried, relation, following, text[stop : stop + 24]))
            if head or holds or (binding and not regrouped(left, right)):
                yield Equation(
                    begin, stop, left.expression, head or right.expression, holds or bool(head), continues, binding
                )
        continues = bool(holds)


def _side(text: str, first: bool, last: bool) -> Side | None:
    return _read_side(text.strip(), first, last) if len(text) <= MAX_LENGTH else None


@lru_cache(maxsize=8192)
def _read_side(text: str, first: bool, last: bool) -> Side | None:
    units = tuple(unit.strip().rstrip("s") for unit in _UNITS.findall(text))
    if units:
        text = _UNITS.sub("", text)
    text = text.strip("* ")
    # The equation may sit inside brackets, or be followed by a remark in them.
    if last:
        text = text.rstrip("([$ ")
        if _EXCLAIMED.fullmatch(text):
            text = text[:-1]
        while text.endswith((")", "]", "}")) and _open_brackets(text) < 0:
            text = text[:-1].rstrip("$ ")
    if first:
        while text.startswith(("(", "[")) and _open_brackets(text) > 0:
            text = text[1:]
    expression = evaluate(text)
    return Side(text, units, expression) if expression else None


def _open_brackets(text: str) -> int:
    return sum(map(text.count, "([{")) - sum(map(text.count, ")]}"))


def _cut_on_the_right(text: str, end: int, side: str) -> bool:
    if side.endswith("("):
        return not side.endswith(" (") or not text[end : end + 2].isalpha()
    return _CUT_ON_THE_RIGHT.match(text, end) is not None


def _rest_of_clause(text: str, start: int, end: int) -> str:
    before = re.split(r"\n|\. ", text[max(0, start - 60) : start])[-1]
    return before + " " + re.split(r"\n|\. ", text[end : end + 40])[0]
