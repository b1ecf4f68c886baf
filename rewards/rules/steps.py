"""The steps of a calculation: its true equations, less those that compute nothing."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from liftrl.rewards.rules.arithmetic import Expression
from liftrl.rewards.rules.equations import Equation
from liftrl.rewards.rules.quantities import magnitude


class Step(NamedTuple):
    """A true equation that computes something."""

    operands: tuple[float, ...]  # Sorted, so that a step and its mirror image are one.
    result: float
    spellings: tuple[float, ...]  # Numbers under which later steps may use the result: 5 and 6 for 5/6.
    leaps: bool  # It does several operations, and shows none of their results.
    part: bool = False  # It is part of a longer expression, whose numbers are its operands.


def steps_of(equations: Sequence[Equation]) -> Iterator[tuple[Step, Equation]]:
    """Each step, with the equation that ends it.

    A chain `a = b = c` is a step from the numbers of `a` to `c`, after the parts of `a` that `b` works out.
    """
    operands: tuple[float, ...] = ()
    written = operands
    for index, equation in enumerate(equations):
        left, right = equation.left, equation.right
        if not equation.continues:
            written = tuple(map(magnitude, left.operands))
            operands = tuple(sorted(written))
        if not equation.holds or _trivial(written, magnitude(left.value)):
            continue
        if right.partials and len(left.partials) > 1:
            parts = set(map(magnitude, left.partials[:-1])).difference(operands)
            for part in filter(parts.__contains__, map(magnitude, right.operands)):
                yield Step(operands, part, (), leaps=False, part=True), equation
        spellings = _spellings(left, right)
        # The result must be written out, as a number or a fraction in lowest terms: 13*17=17*13 works nothing out.
        written_out = not right.partials or (spellings and tuple(sorted(spellings)) != operands)
        if written_out and (index + 1 == len(equations) or not equations[index + 1].continues):
            yield Step(operands, magnitude(right.value), spellings, len(left.partials) > 1), equation


def _trivial(operands: tuple[float, ...], result: float) -> bool:
    """Whether a step hands back a number that it was given, as `x * 1` and `x + 3 - 3` do and `6 - 3` need not."""
    if len(operands) == 2 and result == operands[1] and result not in (0, 1):
        return operands[0] not in (2 * result, result * result)
    return result in operands


def _spellings(left: Expression, right: Expression) -> tuple[float, ...]:
    if len(right.operands) == 2 and len(right.partials) == 1:
        top, bottom = right.operands
        lowest = isinstance(top, int) and isinstance(bottom, int) and bottom > 1 and math.gcd(top, bottom) == 1
        return right.operands if lowest and abs(right.value) == top / bottom else ()
    # A percentage is written as 40 and is worth 0.4; a rounded result stands for the exact one.
    if right.partials or left.value == right.value == sum(right.operands):
        return ()
    return (*map(magnitude, right.operands), magnitude(left.value))
