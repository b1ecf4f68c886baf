"""Whether the two sides of an equation agree.

An equation is called false only when no ordinary reading makes it true: models round, convert units, drop
remainders and use "=" to mean "and then". What such a reading might excuse is left undecided.
"""

import math
import re
from typing import NamedTuple

from liftrl.rewards.rules.arithmetic import NUMBER, Expression, evaluate

_NAMES_A_UNIT = re.compile(
    r"[ $]*(?:\\text|cent|dollar"
    r"|sec|min|hour|day|month|year|inch|f[eo]+t|met[er]|gram|lit[er]|kilo|milli|[kcm]?[mgl]\b)"
)
_LEADING_NUMBER = re.compile(rf"[ $\\]*(-?(?:{NUMBER}))")
_TIGHT_TERM = re.compile(
    r"(?:[0-9]+ )?[0-9.]++(?:/[0-9.]+|(?:[×*·][0-9.]+)++(?!\^)| ?(?:[x×*]|\\times) ?10\^[({]?-?[0-9]+[)}]?"
    r"|\([^()]*\)|(?:\\?sqrt|√)[({]?[0-9]+[)}]?)"
)
_ASIDE = re.compile(r"[0-9%] \(\$?[0-9.]+%?\)")
_DECIMALS = re.compile(r"\.([0-9]+)")
_CONVERSIONS = (12, 24, 60, 100, 1000, 3600, 10**6, 10**9)
_ROUNDING_DRIFT = 0.02
_APPROXIMATION = 0.1


class Side(NamedTuple):
    """One side of an equation: its arithmetic, and the units that were written among the numbers."""

    text: str
    units: tuple[str, ...]
    expression: Expression


def agree(left: Side, right: Side) -> bool:
    """Equal, or equal to the decimals shown."""
    ours, theirs = left.expression.value, right.expression.value
    if isinstance(ours, int) and isinstance(theirs, int):
        return ours == theirs
    if math.isclose(ours, theirs, rel_tol=1e-9):
        return True
    if right.expression.partials:
        return False
    decimals = _DECIMALS.search(right.text)
    step = 10.0 ** -len(decimals[1]) if decimals else 0.0
    if "%" in right.text or "percent" in right.text:
        return abs(ours - theirs) < step / 100 * 0.999 or math.isclose(ours, theirs * 100, abs_tol=step * 0.999)
    return abs(ours - theirs) < step * 0.999


def running_total(left: Side, right: Side) -> Expression | None:
    """The 7 of `3 + 4 = 7 * 2 = 14`."""
    leading = _LEADING_NUMBER.match(right.text) if right.expression.partials else None
    head = evaluate(leading[1]) if leading else None
    return head if head and math.isclose(head.value, left.expression.value, rel_tol=1e-9) else None


def slipped(side: Side, value: float) -> Side:
    """The side as it would be with a slip of a twentieth in this value."""
    return side._replace(expression=side.expression._replace(value=1.05 * value or 1.0))


def excused(left: Side, right: Side, relation: str, following: str, after: str) -> bool:
    """Whether some ordinary reading could make two unequal sides agree."""
    ours, theirs = left.expression.value, right.expression.value
    if relation in ("is", ">>") or "which" in relation:
        return True
    if right.expression.partials and (
        theirs in left.expression.partials or " of " in right.text or left.units != right.units != ()
    ):
        return True  # Only a part is worked so far, or the units change.
    if _ASIDE.search(left.text) or ("!" in following and (exact := evaluate(right.text + "!")) and exact.value == ours):
        return True
    if "approx" in relation or "≈" in relation:
        return math.isclose(ours, theirs, rel_tol=_APPROXIMATION, abs_tol=0.05) or _rounded(left, right)
    if len(left.expression.operands) == 2 and 0 < ours < 1 < theirs and ("/" in left.text or "frac" in left.text):
        return True  # "3/4 = 15 pupils" names a share of something.
    adds = "+" in left.text or "-" in left.text
    if adds and ("%" in left.text or (left.units and left.units != left.units[:1] * len(left.expression.operands))):
        return True  # "80 + 25%", "2 hours + 30 minutes"
    if left.units or right.units or "%" in left.text + right.text or _NAMES_A_UNIT.match(after):
        ratio = max(ours / theirs, theirs / ours) if ours and theirs else 1
        if any(math.isclose(ratio, factor, rel_tol=0.005) for factor in _CONVERSIONS):
            return True
    return _rounded(left, right)


def regrouped(left: Side, right: Side) -> bool:
    """`6 / 1/2` and `6 / 2 x 10^3` are written without the brackets that they mean."""
    ours, theirs = (evaluate(_TIGHT_TERM.sub(r"(\g<0>)", side.text)) for side in (left, right))
    if not ours or not theirs or (ours.value, theirs.value) == (left.expression.value, right.expression.value):
        return False
    return math.isclose(ours.value, theirs.value, rel_tol=_ROUNDING_DRIFT)


def _rounded(left: Side, right: Side) -> bool:
    ours, theirs = left.expression.value, right.expression.value
    whole = math.isclose(ours, round(ours), rel_tol=1e-12)
    if not whole and "%" in right.text and abs(ours - theirs) < 0.01:
        return True
    if not whole and not right.expression.partials and isinstance(theirs, int) and abs(ours - theirs) < 1:
        return True  # Whole buses, or a quotient without its remainder.
    # Numbers that were themselves rounded carry their error into the result.
    both = left.text + " " + right.text
    inexact = "10^" in both or any(
        len(decimals) > 1 and decimals[-1] != "0" for decimals in _DECIMALS.findall(left.text)
    )
    inexact = inexact or (not whole and ("." in both or theirs % 10 == 0))
    return inexact and math.isclose(ours, theirs, rel_tol=_ROUNDING_DRIFT)
