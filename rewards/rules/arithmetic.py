"""The value of a numeric expression in plain text or LaTeX, at a cost that no input can blow up."""

import math
import re
from functools import lru_cache
from typing import NamedTuple

MAX_LENGTH = 600
MAX_DEPTH = 24
MAX_DIGITS = 60
MAX_FACTORIAL = 160
MAX_MAGNITUDE = 1e300

NUMBER = r"(?:[0-9]{1,3}(?:(?:,|\{,\}|,\\!|\\,)[0-9]{3})+(?![0-9])|[0-9]+)(?:\.[0-9]+)?|\.[0-9]+"
# What changes the look of an expression and not its value.
DECORATION = r"\\(?:left|right|boxed|displaystyle|mathbf|[bB]igg?)(?![a-zA-Z])|\\[,;! $]|[$€£&]"

_SPELLINGS = {
    "+": ("plus",),
    "-": ("−", "–", "minus"),
    "*": ("×", "·", "⋅", "x", "times", "multiplied by", "of", r"\times", r"\cdot"),
    "/": ("÷", "divided by", r"\div"),
    "^": ("**",),
    "%": (r"\%", "percent"),
    "(": ("[", "{"),
    ")": ("]", "}"),
    "²": ("squared",),
    "³": ("cubed",),
    "frac": (r"\frac", r"\dfrac", r"\tfrac"),
    "binom": (r"\binom", r"\dbinom"),
    "sqrt": (r"\sqrt", "√"),
    "pi": (r"\pi", "π"),
}
_SYMBOL = {spelling: symbol for symbol, spellings in _SPELLINGS.items() for spelling in spellings}
_TOKEN = re.compile(rf"({NUMBER})|{DECORATION}|(\\?[a-zA-Z]+(?: by)?|\*\*|\\%|\S)")
_SEPARATORS = re.compile(r"[^0-9.]")
_MIXED = re.compile(r"(?<![0-9./^])([0-9]+)(?: ([0-9]+)/([0-9]+)| ?\\[dt]?frac\{([0-9]+)\}\{([0-9]+)\})")
_SHORT_FRACTION = re.compile(r"(\\[dt]?frac) ?([0-9])([0-9])")
_TIMES_AFTER_BRACKET = re.compile(r"\) (?=[0-9])")

Token = str | float


class Expression(NamedTuple):
    value: float  # An int while the arithmetic is exact.
    operands: tuple[float, ...]  # The numbers written in it, without their signs.
    partials: tuple[float, ...]  # What each operation in it gave: none for a bare number.


def number(written: str) -> float | None:
    """The value of a match of NUMBER, or None if it has too many digits to be meant."""
    if len(written) > MAX_DIGITS:
        return None
    if written.isdigit():
        return int(written)
    digits = _SEPARATORS.sub("", written)
    return float(digits) if "." in digits else int(digits)


def evaluate(text: str) -> Expression | None:
    """Evaluate `text`, or return None unless all of it is arithmetic of a sane size."""
    return _evaluate(text) if len(text) <= MAX_LENGTH else None


@lru_cache(maxsize=8192)
def _evaluate(text: str) -> Expression | None:
    if "frac" in text or "/" in text:
        text = _MIXED.sub(_add_mixed_number, _SHORT_FRACTION.sub(r"\1{\2}{\3}", text))
    if ") " in text:
        text = _TIMES_AFTER_BRACKET.sub(")*", text)
    tokens: list[Token] = []
    for digits, symbol in _TOKEN.findall(text.replace(r"\sqrt[", "root[")):
        if symbol:
            tokens.append(_SYMBOL.get(symbol, symbol))
        elif digits:
            value = number(digits)
            if value is None:
                return None
            tokens.append(value)
    try:
        return _Parser(tokens).parse()
    except (ArithmeticError, ValueError):
        return None


def _add_mixed_number(match: re.Match[str]) -> str:
    whole, top, bottom = filter(None, match.groups())
    return f"({whole}+{top}/{bottom})" if int(top) < int(bottom) else match[0]


class _Parser:
    """Recursive descent. Raises ValueError or ArithmeticError on what it cannot or will not compute."""

    def __init__(self, tokens: list[Token]) -> None:
        self.rest = ["", *reversed(tokens)]
        self.operands: list[float] = []
        self.partials: list[float] = []

    def parse(self) -> Expression:
        value = self.sum(0)
        if len(self.rest) != 1:
            raise ValueError("text after the expression")
        return Expression(value, tuple(self.operands), tuple(self.partials))

    def record(self, value: float) -> float:
        if not abs(value) < MAX_MAGNITUDE:
            raise OverflowError
        self.partials.append(value)
        return value

    def sum(self, depth: int) -> float:
        value = self.product(depth)
        while (symbol := self.rest[-1]) in ("+", "-"):
            self.rest.pop()
            other = self.product(depth)
            value = self.record(value + other if symbol == "+" else value - other)
        return value

    def product(self, depth: int) -> float:
        value = self.factor(depth)
        while (symbol := self.rest[-1]) in ("*", "/", "(", "sqrt", "root", "pi", "frac", "binom"):
            if symbol in ("*", "/"):
                self.rest.pop()
            other = self.factor(depth)
            value = self.record(_divide(value, other) if symbol == "/" else value * other)
        return value

    def factor(self, depth: int) -> float:
        if self.rest[-1] == "-" and depth < MAX_DEPTH:
            self.rest.pop()
            return -self.factor(depth + 1)
        value = self.atom(depth)
        while (symbol := self.rest[-1]) in ("^", "!", "%", "²", "³"):
            self.rest.pop()
            if symbol == "%":
                value /= 100
            elif symbol == "!":
                if self.rest[-1] == "!":
                    raise ValueError("a double factorial")
                value = self.record(math.factorial(_count(value)))
            else:
                exponent = self.factor(depth + 1) if symbol == "^" else 2 if symbol == "²" else 3
                value = self.record(_power(value, exponent))
        return value

    def atom(self, depth: int) -> float:
        token = self.rest.pop()
        if not isinstance(token, str):
            self.operands.append(token)
            return token
        if depth >= MAX_DEPTH:
            raise ValueError("nested too deeply")
        if token == "(":
            value = self.sum(depth + 1)
            if self.rest.pop() != ")":
                raise ValueError("an open bracket")
            return value
        if token == "frac":
            top = self.atom(depth + 1)
            return self.record(_divide(top, self.atom(depth + 1)))
        if token == "binom":
            return self.record(math.comb(_count(self.atom(depth + 1), 3000), _count(self.atom(depth + 1), 3000)))
        if token == "sqrt":
            return self.record(math.sqrt(self.atom(depth + 1)))
        if token == "root":
            degree, radicand = self.atom(depth + 1), self.atom(depth + 1)
            root = math.pow(abs(radicand) if degree % 2 == 1 else radicand, 1 / degree)
            return self.record(math.copysign(root, radicand))
        if token == "pi":
            return math.pi
        raise ValueError("not arithmetic")


def _divide(top: float, bottom: float) -> float:
    return top // bottom if isinstance(top, int) and isinstance(bottom, int) and not top % bottom else top / bottom


def _power(base: float, exponent: float) -> float:
    # In floating point first: that overflows at once where whole numbers would run for hours.
    estimate = math.pow(base, exponent)
    return base**exponent if isinstance(base, int) and isinstance(exponent, int) and abs(estimate) > 1 else estimate


def _count(value: float, limit: int = MAX_FACTORIAL) -> int:
    if not 0 <= value <= limit or value != int(value):
        raise ValueError("not a small count")
    return int(value)
