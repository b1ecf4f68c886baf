"""The equations that a trace asserts, the false ones among them, and which of those it puts right."""

import re
from collections.abc import Sequence
from itertools import zip_longest
from typing import NamedTuple

from liftrl.rewards.rules.arithmetic import NUMBER, evaluate
from liftrl.rewards.rules.equations import Equation, only
from liftrl.rewards.rules.quantities import magnitude
from liftrl.rewards.rules.reading import Reading, cues, shared

_NUMBER = re.compile(NUMBER)
# A bare number this many characters after a slip may correct it.
_NEAR = 120
_REJECTS = cues(
    r"contradict|absurd",
    r"(?:is|that's|it's) (?:\w+ly )?(?:false|not true|impossible|not possible)",
    r"(?:does not|doesn't|cannot|can't) (?:hold|work|satisfy|be true)",
)
_SUPPOSES = cues(r"(?:if|suppos\w+|assum\w+|try|trying|test\w*|check\w*|would|whether|maybe|perhaps|guess\w*)\b")
_DENIES = cues(_REJECTS.pattern, r"no(?=[,.!]|$)|(?:nope|wrong|incorrect|not (?:right|correct|so)|fails)\b")
_DENIED_BEFORE = re.compile(r"(?:false|not true|impossible) that \W?\Z", re.IGNORECASE)


class Slip(NamedTuple):
    equation: Equation  # Where it is first made.
    corrected: bool


@shared
def asserted(reading: Reading) -> list[Equation]:
    """The equations, but for those that are asked about or tried and rejected, whether they are true or false."""
    text, equations = reading.trace.text, reading.equations
    places = [reading.sentence_at(equation.end - 1) for equation in equations]
    # Only a binding equation is found whether it is true or false.
    working = {index for index, equation in zip(places, equations, strict=True) if equation.binding}

    def rejected(equation: Equation, index: int) -> bool:
        stop = reading.ranges[index][1]
        rest = text[equation.end : min(stop, equation.end + _NEAR)].lower().replace("’", "'")
        if text[stop - 1] == "?" or _REJECTS.search(rest):
            return True
        denied = _DENIES.search(rest) or (index + 1 not in working and reading.among([index + 1], _DENIES))
        supposed = denied and reading.among((index - 1, index), _SUPPOSES)
        return bool(supposed or _DENIED_BEFORE.search(text, max(0, equation.start - 20), equation.start))

    return only(equations, [not rejected(*pair) for pair in zip(equations, places, strict=True)])


def slips_of(text: str, equations: Sequence[Equation], end: int) -> tuple[list[Slip], Sequence[Equation]]:
    """The distinct slips, and the equations with a true one added for each correction such as "no, it is 84".

    A slip is corrected if the same calculation comes out right later, and the slip is not made again. `end` is where
    the answer starts, which corrects nothing.
    """
    if all(equation.holds for equation in equations):
        return [], equations
    completed = []
    for equation, following in zip_longest(equations, equations[1:]):
        completed.append(equation)
        stop = min(end, following.start if following else end, equation.end + _NEAR)
        if not equation.holds and (correction := _restated(text, equation, stop)):
            completed.append(correction)
    redone = {equation.task: equation.start for equation in completed if equation.holds}
    slips: dict[object, Slip] = {}
    for equation in equations:
        if not equation.holds:
            key = (equation.task, equation.right.value)
            first = slips[key].equation if key in slips else equation
            slips[key] = Slip(first, redone.get(equation.task, -1) > equation.start)
    return list(slips.values()), completed


def _restated(text: str, slip: Equation, stop: int) -> Equation | None:
    """The true equation, if the next new number is the right result."""
    said = {*slip.left.operands, *slip.right.operands}
    for found in _NUMBER.finditer(text[slip.end : stop]):
        right = evaluate(found[0])
        if right and right.value not in said:
            if magnitude(right.value) != magnitude(slip.left.value):
                return None
            return Equation(slip.end + found.start(), slip.end + found.end(), slip.left, right, True, False)
    return None
