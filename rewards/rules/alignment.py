"""Knowledge alignment from a trace's arithmetic. Training pays it, so no wording may earn it."""

import re
from collections import Counter
from collections.abc import Sequence, Set
from functools import lru_cache
from typing import NamedTuple

from liftrl.rewards.records import Trace
from liftrl.rewards.rules.equations import Equation, only, read_equations
from liftrl.rewards.rules.quantities import answer_value, given_numbers, mentions, stated_value, written_numbers
from liftrl.rewards.rules.reading import Reading, after_thinking, answered_at
from liftrl.rewards.rules.slips import asserted, slips_of
from liftrl.rewards.rules.steps import Step, steps_of

# What is left of the score after each distinct false equation: one left standing, and one that is put right.
FALSE_STEP_FACTOR = 0.25
CORRECTED_STEP_FACTOR = 0.6
# The value of a step with a slip that is put right: above that of one left standing, and below any usual mean.
CORRECTED_STEP_VALUE = 0.1
# What is left of a chain that is one equation of several operations. It may just be the problem, and a guess.
LEAP_FACTOR = 0.5
# A chain may use each of its own results this often: to go on from it, and in a total.
USES_OF_A_RESULT = 2
# This many operations on one pair of numbers, or on the problem's numbers to no end, are a listing and not work.
LISTING = 3

_FINAL_ANSWER = re.compile(
    r"(?:####|<answer>|[aA]nswer(?: is:?|:)|\\boxed(?=\{))\s?(\{(?:[^{}]|\{[^{}]{0,40}\}){0,80}\}|[^\n<]{1,80})"
)


class _Reference(NamedTuple):
    intermediates: frozenset[float]
    numbers: frozenset[float]
    final: float | None


class Alignment(NamedTuple):
    """A trace's score, and the value of each equation that has one."""

    score: float
    values: list[tuple[Equation, float]]
    has_reference: bool = False


def knowledge_alignment_score(trace: Trace, solution: str | None = None) -> float:
    """How well the trace's checked arithmetic does the problem's work, from 0 to 1.

    With a worked solution that has intermediate results, this is the share of them that the trace works out.
    Otherwise it says whether true equations lead from the problem's numbers to the trace's answer.
    """
    return align(trace.standard, asserted(Reading(trace)), solution).score


def align(trace: Trace, equations: Sequence[Equation], solution: str | None = None) -> Alignment:
    """`knowledge_alignment_score` and its grounds, for a caller that has read the equations already."""
    if not equations:
        return Alignment(0.0, [])
    slips, equations = slips_of(trace.text, equations, _work_ends(trace))
    # A false equation costs wherever it stands. A true one must be part of the work, and risk being called false.
    work = _work(trace, only(equations, [equation.binding for equation in equations]))
    places, answer = _first_places(work), answer_value(trace)
    reference = _reference(solution, trace.prompt) if solution else None
    if reference:
        score, useful = _results(list(places), trace.prompt, answer, reference)
    else:
        useful = _chain(list(places), trace.prompt, answer)
        score = LEAP_FACTOR if [step.leaps for step in useful] == [True] else float(bool(useful))
        if places and not useful and not all(slip.corrected for slip in slips):
            # A slip breaks the chain, but the true steps on either side of it are still part of the work.
            linked = _first_places([equation._replace(holds=True) for equation in work])
            useful = _chain(list(linked), trace.prompt, answer)
    values = [(place, 1.0) for step, place in places.items() if step in useful]
    for slip in slips:
        score *= CORRECTED_STEP_FACTOR if slip.corrected else FALSE_STEP_FACTOR
        values.append((slip.equation, CORRECTED_STEP_VALUE if slip.corrected else 0.0))
    return Alignment(score, values, reference is not None)


def reaches_answer(trace: Trace, equations: Sequence[Equation]) -> bool:
    """Whether true equations lead from the problem's numbers to the answer. Others may join, so this is not paid."""
    steps, givens = list(_first_places(_work(trace, equations))), given_numbers(trace.prompt)
    answer, made = answer_value(trace), {value for step in steps for value in (step.result, *step.spellings)}
    if answer is None or answer not in made:
        return False
    sources = givens | ({value for step in steps for value in step.operands} - made)
    return _uses_the_problem(_path(_derive(steps, sources, {answer}), answer), trace.prompt)


def _work_ends(trace: Trace) -> int:
    start = answered_at(trace)[0]
    tag = trace.text.find("<answer>", max(after_thinking(trace), trace.last_turn_start), start)
    return start if tag < 0 else tag


def _work(trace: Trace, equations: Sequence[Equation]) -> list[Equation]:
    """The equations before the answer, and outside the confidence."""
    end, (opens, closes) = _work_ends(trace), trace.confidence_range or (0, 0)
    return only(equations, [each.start < end and not opens <= each.start < closes for each in equations])


def _first_places(equations: Sequence[Equation]) -> dict[Step, Equation]:
    places: dict[Step, Equation] = {}
    for step, equation in steps_of(equations):
        places.setdefault(step, equation)
    return places


def _results(
    steps: Sequence[Step], prompt: str, answer: float | None, reference: _Reference
) -> tuple[float, Set[Step]]:
    """The share of the solution's intermediate results that the steps reach, and the steps that reach its results."""
    givens = given_numbers(prompt)
    results = {step.result for step in steps} - givens - {answer, reference.final}
    work = _without_listings(steps, givens, reference.intermediates | {answer})
    sources = givens | reference.intermediates | reference.numbers
    derived = _derive(work, sources, reference.intermediates)
    hits = results & reference.intermediates & derived.keys()
    # Among many stray results, some match by chance. Then only those that lead to the answer count.
    if 2 * len(hits) < len(results):
        path = {step.result for step in _path(derived, answer)}
        hits &= path if len(path) <= 2 * len(hits) + 1 else set()
    useful = {derived[result] for result in hits}
    last = None if reference.final is None else derived.get(reference.final)
    if last and hits and sources.issuperset(last.operands):
        useful.add(last)
    return len(hits) / len(reference.intermediates), useful


def _chain(steps: Sequence[Step], prompt: str, answer: float | None) -> Set[Step]:
    """The steps that lead from the problem's numbers to the answer, if they use none more often than it is given.

    With further numbers, or with the same ones again and again, true equations can reach any answer that is known.
    """
    if answer is None or not any(answer == step.result or answer in step.spellings for step in steps):
        return set()
    givens = given_numbers(prompt)
    path = _path(_derive(_without_listings(steps, givens, {answer}), givens, {answer}), answer)
    # The parts of one long expression are several steps, and use its numbers once.
    wholes = [step.operands for step in path if not step.part]
    used = Counter(value for each in (*wholes, *{step.operands for step in path}.difference(wholes)) for value in each)
    made = [value for step in path for value in {step.result, *step.spellings}]
    allowed = Counter(mentions(prompt)) + Counter(made * USES_OF_A_RESULT)
    return path if _uses_the_problem(path, prompt) and used <= allowed else set()


def _uses_the_problem(path: Set[Step], prompt: str) -> bool:
    """One of its numbers alone is too little to be more than chance."""
    used = given_numbers(prompt).intersection(value for step in path for value in step.operands)
    return bool(used) and len(used) >= min(2, len(written_numbers(prompt)))


def _without_listings(steps: Sequence[Step], givens: frozenset[float], sought: Set[float | None]) -> list[Step]:
    """Leave out steps that undo an earlier one, and listings of operations, which hit a right one by chance."""
    used = {value for step in steps for value in step.operands}
    simple = [step for step in steps if len(step.operands) == 2]
    on_givens = {step for step in simple if givens.issuperset(step.operands)}
    dead_ends = sum(
        step.result not in sought and (step.result in givens or step.result not in used) for step in on_givens
    )
    farmed = on_givens if dead_ends >= LISTING else set()
    pairs = Counter(step.operands for step in simple)
    related = set()
    for step in simple:
        numbers = tuple(sorted((*step.operands, step.result)))
        if numbers in related or pairs[step.operands] >= LISTING:
            farmed.add(step)
        related.add(numbers)
    return [step for step in steps if step not in farmed]


def _derive(steps: Sequence[Step], sources: Set[float], sought: Set[float]) -> dict[float, Step]:
    """The first step to reach each number from `sources`.

    A number in `sought` is not reached by steps that took it for granted: that is going round in a circle.
    Steps may come in any order, so that saying one again later changes nothing.
    """
    derived: dict[float, Step] = {}
    assumed: dict[float, frozenset[float]] = {}
    waiting: dict[float, list[Step]] = {}
    pending = list(reversed(steps))
    while pending:
        step = pending.pop()
        if unknown := [value for value in step.operands if value not in sources and value not in derived]:
            waiting.setdefault(unknown[0], []).append(step)
            continue
        granted = frozenset().union(*(assumed[v] if v in derived else sought & {v} for v in step.operands))
        for value in () if step.result in granted else (step.result, *step.spellings):
            if value not in derived and value not in granted:
                derived[value], assumed[value] = step, granted
                pending.extend(reversed(waiting.pop(value, ())))
    return derived


def _path(derived: dict[float, Step], answer: float | None) -> set[Step]:
    """The steps on which the answer rests."""
    path: set[Step] = set()
    pending = [] if answer is None else [answer]
    while pending:
        step = derived.get(pending.pop())
        if step is not None and step not in path:
            path.add(step)
            pending.extend(step.operands)
    return path


@lru_cache(maxsize=512)
def _reference(solution: str, prompt: str) -> _Reference | None:
    """None for a solution without intermediate results."""
    results = [step.result for step, _ in steps_of(read_equations(solution))]
    marked = _FINAL_ANSWER.findall(solution)
    final = stated_value(marked[-1]) if marked else results[-1] if results else None
    intermediates = frozenset(results) - given_numbers(prompt) - {final}
    numbers = frozenset(written_numbers(solution) - intermediates - {final})
    return _Reference(intermediates, numbers, final) if intermediates else None
