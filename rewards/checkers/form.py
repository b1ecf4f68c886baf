"""The form that an answer must have. One of the right value in any other form leaves the work to the checker.

An answer is finished if it is the gold answer's own expression, in any order. Otherwise it must not be copied from
the problem, and must be a numeral, one named operation such as 2^{10}, or a simplified expression. Where the problem
is to rewrite an expression, it must have the gold answer's form too.
"""

import cmath
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from liftrl.rewards.checkers import canonical
from liftrl.rewards.checkers.estimate import estimate, value_of
from liftrl.rewards.checkers.expression import Node, read_expression
from liftrl.rewards.checkers.quantity import quantity, without_unit
from liftrl.rewards.checkers.shapes import ASSIGNMENT, EQUALS, shape
from liftrl.rewards.parsing.notation import leading_number, normalise

_PROMPT_END = 4000
_TOKEN = re.compile(r"\d+(?:\.\d+)?|\\[a-zA-Z]+|[^\s(){}*]")
_WORDS_ONLY = re.compile(r"[^\d\\+*/^(|<>=-]*")
_DECIMAL = re.compile(r"[-+]? ?[\d.,]+%?")
_FRACTION = re.compile(r"[-+]? ?(?:(\d+) ?(?=\\frac)|(\d+) )?((?:\\frac\{|\d+ ?/).*)")
_INEQUALITY = re.compile(r"[<>]=?|\\(?:le|ge|ne|lt|gt)(?![a-z])")
_RELATION = re.compile(rf"{_INEQUALITY.pattern}|[=:]|\\(?:approx|equiv)(?![a-z])")
_VARIABLE = re.compile(r"(?<![a-zA-Z\\])(?<!\d )(?![ei]\b)[a-z]{1,2}(?![a-z\d(])")
# What lies between a problem's formulas: words, and punctuation.
_PROSE = re.compile(
    r"(?<![\\a-zA-Z])[a-zA-Z]{3,}|(?<![-+*/=] )(?<!\S)[a-zA-Z]{2} (?![-+*/=])|[^ -~]|[?:;=<>\"#]|[.,](?!\d)"
)
_NAMES_A_FORM = re.compile(
    r"\b(?:expand\b|expanded form|expansion of|multiply out|factor(?:i[sz]|ed)|complet\w+ the square|vertex form"
    r"|(?<!the )(?<!a )(?<!scale )(?<!common )(?<!what )factor\b)",
    re.I,
)
_RATIONALISE = re.compile(r"\brationali[sz]", re.I)
_SIMPLIFY = re.compile(
    r"\b(?:simplif\w++(?!\.|$)|simplest|lowest terms|reduced? (?:the |to )?(?:fraction|form|\W?\d|\\frac))", re.I
)
_CONVERT = re.compile(
    r"\b(?:write|rewrite|express|convert|(?:as|in|into) (?:an? )?(?:\w+ )?(?:fraction|mixed number|scientific))\b", re.I
)
_MAY_BE_DECIMAL = re.compile(r"\b(?:as|to|into|or) (?:an? )?decimal|\bdecimal or\b", re.I)
_DIVIDED = re.compile(r"(?<=\d) (?:divided by|over) (?=\d)", re.I)
_NUMERAL = re.compile(r"\d[\d,]*(?:\.\d+)?|\.\d+")
_OPERATION_IN_WORDS = re.compile(
    r"\d\W{0,3}(?:squared|cubed|factorial|(?:times|choose|multiplied by) (?:\W{0,3}\d|itself))"
    r"|\b(?:root|square|cube|factorial|logarithm|log|(?:co)?sine|tangent)(?: base \d+)? of \W{0,3}\d",
    re.I,
)


class _Problem(NamedTuple):
    """What a problem's text says about the form of its answer."""

    spelling: str
    formulas: list[tuple[list[str], Node]]  # Those with an operation: their symbols, sorted, and their trees.
    names_a_form: bool  # It asks to expand, factor or complete the square.
    rationalise: bool
    simplify: bool
    to_convert: list[complex | None]  # The numbers of a problem that asks for another form than a decimal.
    computes: bool  # It names an operation on numbers, in words or as a function.

    def rewrites(self, value: complex | None) -> list[Node]:
        """Its formulas that have the answer's value already."""
        return [tree for _, tree in self.formulas if _close(value_of(tree), value)]


def parts(text: str) -> Iterator[str]:
    """The single values or equations in a normalised answer, without their names."""
    if group := shape(text):
        for item in group.items:
            yield from parts(item)
    elif named := ASSIGNMENT.fullmatch(text):
        yield from parts(named[2])
    else:
        yield text


def is_finished(part: str, gold: str, prompt: str) -> bool:
    """Whether a part of an answer, whose value is right, has a form that an answer may have."""
    value, wanted = _without_unit(part), [_without_unit(item) for item in parts(gold)]
    if value in wanted or _WORDS_ONLY.fullmatch(value) or _symbols(value) in map(_symbols, wanted):
        return True
    problem = _read_problem(prompt)
    if _DECIMAL.fullmatch(value):
        # "Write 0.5 as a fraction" is not answered by 0.5. In any other problem, it may just hold that number.
        same = any(_DECIMAL.fullmatch(item) and _close(_decimal(item), _decimal(value)) for item in wanted)
        given = (_decimal(value) or 0) / (100 if part.endswith("%") else 1)
        return same or not any(_close(number, each) for number in problem.to_convert for each in (given, -given))
    if _spelling(value) in problem.spelling or any(_symbols(value) == symbols for symbols, _ in problem.formulas):
        return False
    sides = [side.strip() for side in EQUALS.split(part)]
    is_a_curve = EQUALS.search(gold) and (len(set(_VARIABLE.findall(part))) > 1 or any(map(EQUALS.search, wanted)))
    if len(sides) > 1 and not is_a_curve:
        # "45 + 36 = 81" shows its working and gives a result, and so does "81 = 45 + 36".
        last = estimate(_without_unit(sides[-1]))
        results = (side for side in sides if side == sides[-1] or _close(estimate(side), last))
        return not _is_unsolved(sides[0], problem) and any(is_finished(side, gold, prompt) for side in results)
    sides = _sides(value if ":" in gold else value.replace(":", "/"))
    wanted = [side for item in wanted for side in _sides(item)]
    if _INEQUALITY.search(value) and not _is_solved(sides) and (_is_solved(wanted) or not _INEQUALITY.search(gold)):
        return False
    return all(side in wanted or _has_a_finished_form(side, wanted, problem) for side in sides)


def _has_a_finished_form(text: str, wanted: list[str], problem: _Problem) -> bool:
    text = text.removesuffix("%").strip()
    if (number := leading_number(text)) and not number.rest:
        fraction = _FRACTION.fullmatch(text)
        if not fraction or re.fullmatch(r"\D*\d+\D+1\}?", text):
            return True
        tree = read_expression(fraction[3])
        is_proper = not (fraction[1] or fraction[2]) or bool(tree and abs(value_of(tree) or 1) < 1)
        return is_proper and tree is not None and _is_literal(tree, value_of(tree), problem)
    golds = [(item, read_expression(item)) for item in wanted]
    if (tree := read_expression(text)) is None:  # Notation that is not read here must be the gold answer's kind too.
        return not any(gold or quantity(item) for item, gold in golds)
    value = value_of(tree)
    if _is_literal(tree, value, problem):
        return True
    numbers = [found.value for item in wanted if (found := quantity(item))]
    if any(abs(number) < 1e300 and _close(value, complex(number)) for number in numbers) or (
        value is None and len(numbers) == len(wanted)
    ):
        asked = problem.computes or problem.simplify or problem.rewrites(value)
        return not asked and canonical.is_one_operation(tree)
    # The gold answer's part that it stands for. One side of an equation may stand for none.
    same = [gold for _, gold in golds if gold and _close(value_of(gold), value)]
    same = same or [gold for _, gold in golds if gold and None in (value, value_of(gold))]
    return any(_is_like(tree, gold, problem) for gold in same) if same else canonical.is_simplified(tree)


def _is_literal(tree: Node, value: complex | None, problem: _Problem) -> bool:
    return canonical.is_literal(tree, problem.simplify or any(map(canonical.is_literal, problem.rewrites(value))))


def _is_like(tree: Node, gold: Node, problem: _Problem) -> bool:
    rewritten = problem.simplify or any(formula != gold for formula in problem.rewrites(value_of(tree)))
    # A gold answer such as 2^{2006} is not worked out itself.
    excused = not canonical.is_simplified(gold) and (
        problem.names_a_form or canonical.size(tree) <= canonical.size(gold)
    )
    if not (excused or canonical.is_simplified(tree, rewritten and canonical.is_simplified(gold, reduced=True))):
        return False
    if canonical.has_trigonometry(tree) and not canonical.has_trigonometry(gold):
        return False
    if problem.names_a_form:
        return canonical.has_same_parts(tree, gold)
    if problem.rationalise:
        return not canonical.has_root_below(tree)
    return not rewritten or canonical.has_same_outline(tree, gold) or canonical.has_same_numerator(tree, gold)


def _sides(text: str) -> list[str]:
    return [_without_unit(side.strip()) for side in _RELATION.split(text)]


def _is_solved(sides: list[str]) -> bool:
    """Whether a variable stands alone on one side."""
    return any(re.fullmatch(r"[a-zA-Z](?:_\w)?|\\(?!pi|infty)[a-z]+", side) for side in sides)


def _is_unsolved(left: str, problem: _Problem) -> bool:
    """Whether an equation's left side is like 2x or x + 3, and the problem does not ask for its value."""
    plain = re.sub(r"_\{?\w+\}?|\\frac|\\sqrt", "", left)
    if "\\" in plain or not _VARIABLE.search(plain):
        return False
    spelling, asked = re.escape(_spelling(left)), problem.spelling
    if re.search(rf"(?<![-+/^=\d]){spelling}(?![-+/^=\d])", asked):
        return False
    return bool(re.search(r"\d", plain) or re.search(f"{spelling}=", asked))


def _without_unit(text: str) -> str:
    number = leading_number(text)
    return text.removesuffix(number.rest) if number and quantity(text) else without_unit(text)


def _decimal(text: str) -> complex | None:
    return estimate(text.replace(",", "").removesuffix("%"))


def _close(one: complex | None, other: complex | None) -> bool:
    return one is not None and other is not None and cmath.isclose(one, other, rel_tol=1e-12)


@lru_cache(maxsize=64)  # A group shares its prompt.
def _read_problem(prompt: str) -> _Problem:
    text = _DIVIDED.sub("/", normalise(prompt[-_PROMPT_END:], _PROMPT_END))
    pieces = (re.sub(r"(?<=\d) x (?=\d)", "*", piece.strip()) for piece in _PROSE.split(text))
    formulas = [(_symbols(piece), tree) for piece in pieces if (tree := read_expression(piece)) and tree.args]
    functions = any(canonical.is_constant(tree) and value_of(tree) is None for _, tree in formulas)
    patterns = _NAMES_A_FORM, _RATIONALISE, _SIMPLIFY, _CONVERT, _MAY_BE_DECIMAL, _OPERATION_IN_WORDS
    names_a_form, rationalise, simplify, convert, decimal, in_words = (bool(each.search(text)) for each in patterns)
    numbers = list(map(_decimal, _NUMERAL.findall(text))) if (convert or names_a_form) and not decimal else []
    return _Problem(_spelling(text), formulas, names_a_form, rationalise, simplify, numbers, in_words or functions)


def _spelling(text: str) -> str:
    r"""The symbols between spaces, without brackets, so that \frac{a}{b} and (a)/(b) are spelt alike."""
    return " ".join(["", *_TOKEN.findall(text.replace("}{", "/").replace("\\frac", "")), ""])


def _symbols(text: str) -> list[str]:
    return sorted(_spelling(text).replace("+", "").split())
