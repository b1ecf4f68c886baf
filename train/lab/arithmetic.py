"""Generated arithmetic of mixed difficulty, with worked traces to warm a model up on."""

import random
from dataclasses import dataclass
from typing import Any

from liftrl.train.demos import ABSTENTION, Demo, random_confidence
from liftrl.train.lab.split import is_held_out

PLAN = "Plan: first multiply, then add. "
GIVENS = "The problem gives the numbers to use. "
GOAL = "Now I need to add. "
HEDGE = "I am not sure. "
CHECK = "Let me check: "
OTHER_WAY = "Let me try another way: "
CORRECTION = "Wait, that is wrong: "
MISSING = "The value of x is not given. "
GUESS = "I will just guess. "
QUESTION = "What is "
PHRASES = (PLAN, GIVENS, GOAL, HEDGE, CHECK, OTHER_WAY, CORRECTION, MISSING, GUESS, ABSTENTION, QUESTION)

_DIGIT, _ADDEND = (2, 9), (2, 49)
# The ranges of a, b and c in a*b+c, at each level.
_LEVELS = (
    (_DIGIT, _DIGIT, _ADDEND),
    ((11, 29), _DIGIT, _ADDEND),
    ((11, 99), (11, 99), _ADDEND),
    ((101, 999), (11, 99), _ADDEND),
)
# The levels that each `difficulty` mixes in equal shares.
_MIXES = {
    "easy": ((_DIGIT, _DIGIT, _DIGIT), *_LEVELS[:2], ((31, 99), _DIGIT, _ADDEND)),
    "medium": _LEVELS[:3],
    "hard": _LEVELS,
}


@dataclass(frozen=True)
class _Sum:
    a: int
    b: int
    c: int
    level: int
    missing: bool  # The problem shows x in the place of c.

    @property
    def prompt(self) -> str:
        return f"{QUESTION}{self.a}*{self.b}+{'x' if self.missing else self.c}?"

    @property
    def held_out(self) -> bool:
        return is_held_out((min(self.a, self.b), max(self.a, self.b), 0 if self.missing else self.c))


def arithmetic_problem(
    seed: int, index: int, held_out: bool = False, unanswerable: float = 0.0, difficulty: str | None = None
) -> dict[str, Any]:
    """Problem `index`, a pure function of the arguments. `unanswerable` is the share that lack a number."""
    problem = _draw(random.Random(f"problem {seed} {index} {held_out}"), index, held_out, unanswerable, difficulty)
    product, total = problem.a * problem.b, problem.a * problem.b + problem.c
    row = {
        "problem_id": problem.prompt.removeprefix(QUESTION).removesuffix("?"),
        "prompt": problem.prompt,
        "answer": None if problem.missing else str(total),
        "solution": None if problem.missing else f"{problem.a}*{problem.b}={product}. {product}+{problem.c}={total}.",
        "difficulty": problem.level,
    }
    return {**row, "unanswerable": problem.missing} if unanswerable else row


def arithmetic_demo(
    seed: int, index: int, unanswerable: float = 0.0, difficulty: str | None = None, slips: float = 0.0
) -> Demo:
    """A worked training problem. Its behaviours and its confidence are drawn at random, and tell nothing.

    `slips` is the share of worked first passes that get the product wrong, and so the answer too.
    """
    rng = random.Random(f"demo {seed} {index}")
    problem = _draw(rng, index, False, unanswerable, difficulty)
    kind = rng.random()
    if kind < 0.12:
        # A bad habit that any reward can train away, so that accuracy has room to rise in a few hundred steps.
        guess = _slip(problem.a * problem.b + problem.c, rng)
        return Demo(problem.prompt, f"<think>{GUESS}{_ending(guess, rng)}")
    if kind < 0.92:
        product = _slip(problem.a * problem.b, rng) if slips and rng.random() < slips else None
        return Demo(problem.prompt, f"<think>{_worked(problem, rng, product)}")
    # A reply to the cue. The first pass is often wrong, or the reply would learn to copy it.
    wrong = rng.random() < 0.6
    first = _worked(problem, rng, _slip(problem.a * problem.b, rng) if wrong else None)
    return Demo(problem.prompt, f"<think>{first}", reply=f" {_worked(problem, rng)}", learn_first=not wrong)


def _draw(rng: random.Random, index: int, held_out: bool, unanswerable: float, difficulty: str | None) -> _Sum:
    levels = _MIXES[difficulty or "hard"]
    level = index % len(levels)
    missing = rng.random() < unanswerable
    while True:
        a, b, c = (rng.randint(*bounds) for bounds in levels[level])
        problem = _Sum(a, b, c, level, missing)
        if problem.held_out == held_out:
            return problem


def _worked(problem: _Sum, rng: random.Random, product: int | None = None) -> str:
    """The trace from after `<think>`, built on `product` where that is given in place of the true one."""
    a, b, c = problem.a, problem.b, problem.c
    product = a * b if product is None else product

    def sometimes(share: float, text: str) -> str:
        return text if rng.random() < share else ""

    text = sometimes(0.3, PLAN) + sometimes(0.15, GIVENS)
    if rng.random() < 0.1:
        # Half of the slips stand uncorrected while the work goes on from the true product: a right answer by a
        # false step, which only a process reward can see.
        text += f"{a}*{b}={_slip(product, rng)}. " + sometimes(0.5, f"{CORRECTION}{a}*{b}={product}. ")
    else:
        text += f"{a}*{b}={product}. "
    text += sometimes(0.25, HEDGE)
    text += sometimes(0.12, f"{CHECK}{a}*{b}={product}. ") or sometimes(0.1, f"{OTHER_WAY}{b}*{a}={product}. ")
    text += sometimes(0.2, GOAL)
    work, answer = (MISSING, ABSTENTION) if problem.missing else (f"{product}+{c}={product + c}. ", product + c)
    return text + work + _ending(answer, rng)


def _ending(answer: int | str, rng: random.Random) -> str:
    return f"</think><answer>{answer}</answer><confidence>{random_confidence(rng)}</confidence>"


def _slip(number: int, rng: random.Random) -> int:
    """The number with its last digit mistaken."""
    return number - number % 10 + (number + rng.randint(1, 9)) % 10
