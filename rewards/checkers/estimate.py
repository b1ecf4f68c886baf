"""A quick numerical look at two expressions, which spares math-verify the answers that are plainly wrong.

It never calls an answer right, and has no opinion on notation that it does not know.
"""

import cmath
import math
import re

from liftrl.rewards.checkers.expression import Node, read_expression
from liftrl.rewards.checkers.symbolic import GaveUp

_CONSTANTS = {"\\pi": complex(math.pi), "i": 1j, "e": complex(math.e)}
# Notation that math-verify reads in its own way: mixed numbers, f(x), 2e5, 1/2x, x^23 and derivatives.
_AMBIGUOUS = re.compile(
    r"\d ?\\frac\{\d+\}\{\d+\}|[a-zA-Z] ?\(|\d[eE]|\d \d|/ ?[\w.]+ ?[a-zA-Z\\(]|[dA-Z_]|!!|(?<!#)\["
)
_TOLERANCE = 1e-4  # Far above rounding errors, and above the rounding that is allowed in a decimal.
_HUGE = 1e7  # A power or factorial with more digits than this would only run into the time limit.


class _Unknown(Exception):
    """The expression cannot be evaluated in floating point."""


def clearly_differ(first: str, second: str) -> bool:
    """Whether two normalised expressions are far apart at a sample point. Raises `GaveUp` on a power tower."""
    sizes: list[float] = []
    try:
        one, other = (_finite(_unambiguous(text), sizes) for text in (first, second))
        # Terms that cancel leave an error as large as the largest of them allows.
        return abs(one - other) > _TOLERANCE * max(abs(one), abs(other), *sizes)
    except (_Unknown, ArithmeticError):
        return False


def estimate(expression: str) -> complex | None:
    """The value of a normalised expression in floating point, or None if it is beyond this module."""
    try:
        return _finite(_unambiguous(expression), [])
    except (_Unknown, ArithmeticError):
        return None


def value_of(node: Node) -> complex | None:
    """A tree's value, with each variable at its sample point. None if it is beyond this module."""
    try:
        return _finite(node, [])
    except (_Unknown, ArithmeticError, GaveUp):
        return None


def _unambiguous(text: str) -> Node:
    if _AMBIGUOUS.search(re.sub(r"\\(?!frac)[a-zA-Z]+", "#", text)) or not (node := read_expression(text)):
        raise _Unknown
    return node


def _finite(node: Node, sizes: list[float]) -> complex:
    if not cmath.isfinite(value := _value(node, sizes)):
        raise _Unknown
    return value


def _value(node: Node, sizes: list[float]) -> complex:
    """`sizes` collects the rounding errors that the terms of sums allow."""
    match node.op, [_value(arg, sizes) for arg in node.args]:
        case name, [] if name in _CONSTANTS:
            return _CONSTANTS[name]
        case name, [] if name.isalpha():
            return complex(1 + math.sqrt(ord(name)) % 1 + ord(name) / 997)
        case digits, [] if node.is_numeral:
            return complex(float(digits))
        case "+", terms:
            sizes += (1e-6 * abs(term) for term in terms)
            return sum(terms, 0j)
        case "*", factors:
            return math.prod(factors)
        case "-", [value]:
            return -value
        case "/", [value] if cmath.isfinite(value):
            return 1 / value
        case "^", [base, exponent]:
            return _raised(base, exponent)
        case "!", [value] if abs(value) > _HUGE:
            raise GaveUp
        case "!", [value] if not value.imag and value.real >= 0:
            return complex(math.gamma(value.real + 1))
        # Which root of a negative number is meant is a matter of convention.
        case "\\sqrt", [radicand, *degree] if not radicand.imag and radicand.real >= 0:
            return _raised(radicand, 1 / (degree[0] if degree else 2))
    raise _Unknown


def _raised(base: complex, exponent: complex) -> complex:
    if not base or not cmath.isfinite(base):
        raise _Unknown
    digits = abs(exponent) * abs(math.log10(abs(base)))
    if digits > _HUGE:
        raise GaveUp
    whole = not exponent.imag and exponent.real.is_integer()
    if abs(exponent) > _HUGE or (not whole and (base.imag or base.real < 0)):
        raise _Unknown
    if digits > 300:
        if (abs(base) > 1) != (exponent.real > 0):
            raise _Unknown
        return complex(math.inf)  # Beyond a float, but the next storey of a tower must see that.
    return base**exponent if base.imag or exponent.imag else complex(base.real**exponent.real)
