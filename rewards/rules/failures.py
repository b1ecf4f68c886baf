"""The failures that can be checked without a model."""

import math
import re

from liftrl.rewards.records import Trace
from liftrl.rewards.rules.arithmetic import NUMBER
from liftrl.rewards.rules.equations import Equation
from liftrl.rewards.rules.quantities import (
    answer_value,
    given_numbers,
    magnitude,
    picks_an_option,
    stated_value,
    written_numbers,
)
from liftrl.rewards.rules.reading import Finding, Reading, cues, shared
from liftrl.rewards.rules.slips import asserted

_SETTLES = cues(
    r"closest (?:\w+ )?(?:option|choice|answer|match)",
    r"(?:option|choice|answer) (?:\w+ ){0,2}?closest",
    r"(?:i'll|i will|i have to|let me|let's) (?:just )?guess|(?:my best|just a|a wild|a random) guess",
)
_MISMATCH = cues(
    r"none of the (?:\w+ )?(?:options|choices|answers)",
    r"(?:not|n't) (?:\w+ ){0,3}?(?:among|in|one of|match(?:es)?(?: any of)?) the (?:\w+ )?(?:options|choices)",
    r"guess",
)
_DERIVED = re.compile(rf"(?:=|≈|\\approx|\\equiv|\\[lg]eq?|[≡≤≥]|[<>] )[ $\\{{-]{{0,6}}(?:boxed\{{-?)?({NUMBER})")
_MATHS = re.compile(r"[=≈≡]|\\approx|\\equiv|\\frac|\\sqrt")
_CONCLUDED = re.compile(rf"answer (?:is|should be|must be):? \$?(-?(?:{NUMBER}))\$?\.?\s*\Z")
_BARE_REPLY = 60  # Characters: tags and "The final answer is".
# How many sentences from the end a trace makes up its mind.
CLOSING_SENTENCES = 5


def false_steps(reading: Reading) -> list[Equation]:
    """The false equations that the trace asserts."""
    return [equation for equation in asserted(reading) if not equation.holds]


def standing_false_steps(reading: Reading) -> list[Equation]:
    """The false steps that are never worked again with the right result."""
    false = false_steps(reading)
    redone = {equation.task: equation.start for equation in reading.equations if equation.holds} if false else {}
    return [equation for equation in false if redone.get(equation.task, -1) < equation.start]


def logical_failure(reading: Reading) -> Finding:
    """False arithmetic, whether or not it is put right later. Undecided when there is no equation to check."""
    if not reading.equations:
        return Finding(None)
    return reading.finding(reading.sentence_at(equation.end - 1) for equation in false_steps(reading))


@shared
def post_hoc_rationalization(reading: Reading) -> Finding:
    """An answer that the work does not reach. Undecided unless the work visibly reaches it or ends elsewhere."""
    trace = reading.trace
    if trace.answer is None or not reading.ranges:
        return Finding(None)
    closing = range(max(0, len(reading.ranges) - CLOSING_SENTENCES), len(reading.ranges))
    if (settled := reading.among(closing, _SETTLES)) and reading.occurs(_MISMATCH):
        return reading.finding(settled)
    answer = answer_value(trace)
    if answer is None:
        return Finding(None)
    derived = written_numbers(" ".join(_DERIVED.findall(trace.text)))
    derived.update(magnitude(equation.right.value) for equation in reading.equations)
    if answer in derived:
        return Finding(False)
    answered = reading.sentence_at(trace.answer_range[0] if trace.answer_range else len(trace.text))
    if reading.equations and _ends_elsewhere(reading, answer, derived, answered):
        return reading.finding([reading.sentence_at(reading.equations[-1].end - 1), answered])
    if _thought_otherwise(trace, answer):
        return reading.finding([answered])
    return Finding(None)


def lucky_guess(reading: Reading, correct: bool | None) -> Finding:
    """A right answer after a false step that still stands, or one that the work does not reach.

    A right answer is cleared only by equations that were checked.
    """
    if not correct:
        return Finding(None if correct is None else False)
    unreached = post_hoc_rationalization(reading)
    if unreached.present:
        return unreached
    if standing := standing_false_steps(reading):
        return reading.finding(reading.sentence_at(equation.end - 1) for equation in standing)
    return Finding(unreached.present if reading.equations else None)


def _ends_elsewhere(reading: Reading, answer: float, derived: set[float], answered: int) -> bool:
    """Whether the work stops at another number, from which no unwritten last step would give the answer."""
    trace, equations = reading.trace, reading.equations
    last = equations[-1]
    if not last.holds and magnitude(last.left.value) == answer:
        return True
    result, givens = magnitude(last.right.value), given_numbers(trace.prompt)
    # Anything but a bare conclusion after the last equation may be work that cannot be read.
    for sentence in reading.sentences[reading.sentence_at(last.end - 1) + 1 : answered + 1]:
        numbers = written_numbers(sentence)
        if _MATHS.search(sentence) or numbers - givens - {result, answer}:
            return False
        if answer in numbers and len(numbers) > 1 and result not in numbers:
            return False
    if (
        not result
        or last.right.partials
        or answered - reading.sentence_at(last.end - 1) > CLOSING_SENTENCES
        or "/" in (trace.answer or "")
    ):
        return False
    stop = reading.ranges[reading.sentence_at(last.end - 1)][1]
    if answer in written_numbers(trace.text[: min(stop, reading.ranges[answered][0])]):
        return False
    if not picks_an_option(trace) and (answer in givens or answer in range(len(equations) + 1)):
        return False  # It may pick one of the problem's numbers, or count the cases that were worked.
    if result != int(result) and any(abs(answer - value) < 1 for value in (result, *last.right.operands)):
        return False  # Rounded.
    used = {magnitude(operand) for equation in equations for operand in equation.left.operands}
    nearby = [*derived, result * 100.0, result / 100, result % 1 * 100, math.sqrt(result)]
    for unused in (givens | derived) - used - {result, 0}:
        nearby += (result + unused, abs(result - unused), result * float(unused), result / unused)
    return not any(math.isclose(answer, value, rel_tol=1e-3 if answer % 1 else 1e-9) for value in nearby)


def _thought_otherwise(trace: Trace, answer: float) -> bool:
    """Whether thinking that never mentions the answer concludes with another, or has no number in it at all."""
    if not trace.thinking_range or not trace.thinking.strip() or picks_an_option(trace):
        return False
    if trace.answer_range and len(trace.text[trace.thinking_range[1] : trace.answer_range[0]]) > _BARE_REPLY:
        return False  # The work may be in the reply.
    mentioned = given_numbers(trace.thinking)
    if answer in mentioned or answer in given_numbers(trace.prompt):
        return False
    concluded = _CONCLUDED.search(trace.thinking[-80:])
    if concluded is None:
        return not mentioned
    value = stated_value(concluded[1])
    return value is not None and not any(math.isclose(value * scale, answer, rel_tol=0.01) for scale in (0.01, 1, 100))
