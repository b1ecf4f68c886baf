"""A normalised expression as a tree."""

import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import NamedTuple

_SUBSCRIPT = r"(?:_(?:\w|\{[\w+-]+\}))?"
_TOKEN = re.compile(rf"(?:\d+\.?\d*|\.\d+|\\[a-zA-Z]+|[a-zA-Z]){_SUBSCRIPT}|\S", re.A)
_NUMERAL = re.compile(r"\d+\.?\d*|\.\d+", re.A)
_SYMBOL = re.compile(
    r"(?:[a-zA-Z]|\d+(?=_)|\\(?:pi|infty|circ|alpha|beta|gamma|[dD]elta|theta|lambda|mu|rho|sigma|tau|phi|omega))"
    + _SUBSCRIPT
)
_FUNCTION = re.compile(rf"\\(?:(?:arc)?(?:sin|cos|tan|cot|sec|csc)h?|ln|exp|log){_SUBSCRIPT}")
_CLOSERS = {"(": ")", "{": "}", "[": "]", "|": "|"}
_DEEPEST = 40


class Node(NamedTuple):
    r"""An operation on its arguments, or with none a numeral or a symbol.

    "+" and "*" take any number of arguments, "-" negates its one, and "/" inverts it. A `\sqrt` may have a degree as
    its second.
    """

    op: str
    args: tuple["Node", ...] = ()

    @property
    def is_numeral(self) -> bool:
        return _NUMERAL.fullmatch(self.op) is not None

    def walk(self) -> Iterator["Node"]:
        yield self
        for arg in self.args:
            yield from arg.walk()


class _Unreadable(Exception):
    pass


@lru_cache(maxsize=4096)
def read_expression(text: str) -> Node | None:
    """None for any notation but sums, products, fractions, powers, roots, factorials and the usual functions."""
    try:
        return _Reader(text).closed_by("")
    except _Unreadable:
        return None


class _Reader:
    """Recursive descent."""

    def __init__(self, text: str) -> None:
        self._tokens = ["", *_TOKEN.findall(text)[::-1]]  # The empty one marks the end.
        self._depth = self._bars = 0

    def closed_by(self, closer: str) -> Node:
        terms = [self._product()]
        while self._tokens[-1] in ("+", "-"):
            terms.append(self._product())
        if not self._take(closer):
            raise _Unreadable
        return Node("+", tuple(terms)) if len(terms) > 1 else terms[0]

    def _take(self, token: str) -> bool:
        return self._tokens[-1] == token and self._tokens.pop() == token

    def _product(self) -> Node:
        factors = [self._signed()]
        while self._tokens[-1] not in ("", "+", "-", ")", "}", "]", "|" * bool(self._bars)):
            if self._take("/"):
                factors.append(Node("/", (self._signed(),)))
            else:
                factors.append(self._signed() if self._take("*") else self._power())
        return Node("*", tuple(factors)) if len(factors) > 1 else factors[0]

    def _signed(self) -> Node:
        negative = False
        while self._tokens[-1] in ("+", "-"):
            negative ^= self._tokens.pop() == "-"
        return Node("-", (self._power(),)) if negative else self._power()

    def _power(self) -> Node:
        base = self._nested(self._atom)
        if self._take("!"):
            base = Node("!", (base,))
        return Node("^", (base, self._nested(self._signed))) if self._take("^") else base

    def _nested(self, part: Callable[[], Node]) -> Node:
        self._depth += 1
        if self._depth > _DEEPEST or not self._tokens[-1]:
            raise _Unreadable
        node = part()
        self._depth -= 1
        return node

    def _atom(self) -> Node:
        token = self._tokens.pop()
        if token in _CLOSERS:
            self._bars += token == "|"
            inside = self.closed_by(_CLOSERS[token])
            self._bars -= token == "|"
            return Node("|", (inside,)) if token == "|" else inside
        if token in ("\\frac", "\\binom") and self._tokens[-1] == "{":
            top, bottom = self._nested(self._atom), self._nested(self._atom)
            return Node("*", (top, Node("/", (bottom,)))) if token == "\\frac" else Node(token, (top, bottom))
        if token == "\\sqrt" and self._tokens[-1] in ("{", "["):
            degree = (self.closed_by("]"),) if self._take("[") else ()
            return Node(token, (self._nested(self._atom), *degree))
        if _FUNCTION.fullmatch(token):
            exponent = self._nested(self._atom) if self._take("^") else None
            call = Node(token, (self._nested(self._atom),))
            return Node("^", (call, exponent)) if exponent else call
        if _NUMERAL.fullmatch(token) or _SYMBOL.fullmatch(token):
            return Node(token)
        raise _Unreadable
