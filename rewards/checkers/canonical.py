"""The forms in which an expression is worked out. Its value is already known to be right."""

import math
from collections.abc import Iterator

from liftrl.rewards.checkers.estimate import value_of
from liftrl.rewards.checkers.expression import Node

_ONE = Node("1")
_ANGLES = (Node("\\pi"), Node("\\circ"))
_MOST_REPEATS = 64  # Of a factor, when a power is written out.


def is_simplified(node: Node, reduced: bool = False) -> bool:
    """Whether no step of arithmetic is left in it. With `reduced`, its fractions are in lowest terms too.

    A sum has unlike terms. A product has one coefficient and no variable twice. A power or a root of numbers is
    irrational, and no operation is idle, as + 0, * 1 and ^ 1 are.
    """
    if node.op == "+":
        kinds = [sorted((_mark(f), below) for f, below in _factors(term) if not f.is_numeral) for term in node.args]
        bare = [factors[0][0] for term in node.args if len(factors := list(_factors(term))) == 1]
        if any(term.op == "+" or value_of(term) == 0 for term in bare) or any(kinds.count(kind) > 1 for kind in kinds):
            return False
    elif node.op in ("*", "/"):
        others = [(factor, below) for factor, below in _factors(node) if not factor.is_numeral]
        # (x+4)(x+4) is a way to write a square, so only a sum may be repeated on one side of the line.
        others = [one for i, one in enumerate(others) if one[0].op != "+" or one not in others[:i]]
        marks = [_mark(factor.args[0] if factor.op == "^" else factor) for factor, _ in others]
        finished = _has_one_coefficient(node, reduced) and len(set(marks)) == len(marks)
        return finished and all(is_simplified(factor, reduced) for factor, _ in others)
    elif node.op in ("^", "!", "\\sqrt"):
        value = value_of(node) if is_constant(node) else None
        if value is not None and abs(value - round(value.real)) < 1e-9:
            return False
        if node.op != "!" and any(value_of(arg) in (0, 1) for arg in node.args):
            return False
    return all(is_simplified(arg, reduced) for arg in node.args)


def is_literal(node: Node, reduced: bool = False) -> bool:
    """Whether it is a numeral, or a fraction that is no division: 6/8 is one, and 84/2 is not."""
    return all(factor.is_numeral for factor, _ in _factors(node)) and _has_one_coefficient(node, reduced)


def is_one_operation(node: Node) -> bool:
    r"""Whether it names a number by one power, root or function, as 2^{10}, 5!, 1/2^{10} and 2^{10} - 1 do."""
    terms = [term for term in node.args if term not in (_ONE, Node("-", (_ONE,)))] if node.op == "+" else [node]
    if len(terms) != 1 or (node.op == "+" and len(node.args) > 2):
        return False
    factors = sorted((factor for factor, _ in _factors(terms[0]) if factor != _ONE), key=lambda f: not f.args)
    if len(factors) == 2 and factors[0].args[:1] == (Node("10"),) and factors[1].is_numeral:
        factors.pop()  # Scientific notation, as in 3/10^7.
    return len(factors) == 1 and bool(factors[0].args) and _operands(factors[0]) <= 2


def is_constant(node: Node) -> bool:
    return all(part.args or part.is_numeral for part in node.walk())


def size(node: Node) -> int:
    return sum(not part.args for part in node.walk())


def has_same_parts(node: Node, gold: Node) -> bool:
    """Whether it has the gold answer's terms, or its factors, in any order and with any signs."""
    if "+" in (node.op, gold.op):
        return node.op == gold.op and sorted(map(_mark, node.args)) == sorted(map(_mark, gold.args))
    numerals = not is_simplified(gold)  # They are the factors of 2 * 3 * 5, and only a coefficient in 2(x + 1).
    return _written_out(node, numerals) == _written_out(gold, numerals)


def has_same_outline(node: Node, gold: Node) -> bool:
    """Whether it is as simple as the gold answer: sums of the same lengths, the same roots, and about its size."""

    def outline(tree: Node) -> list[str]:
        sums = (str(len(part.args)) for part in tree.walk() if part.op == "+")
        return sorted([*sums, *(_mark(part) for part in tree.walk() if part.op == "\\sqrt" and is_constant(part))])

    return outline(node) == outline(gold) and size(node) <= size(gold) + 2


def has_same_numerator(node: Node, gold: Node) -> bool:
    """Whether both are fractions that differ only in how the denominator is written, as factors or multiplied out."""
    parts = [[(_mark(factor), below) for factor, below in _factors(tree)] for tree in (node, gold)]
    own, wanted = (sorted(mark for mark, below in each if not below) for each in parts)
    return own == wanted and not is_constant(node) and all(any(below for _, below in each) for each in parts)


def has_root_below(node: Node) -> bool:
    return any(part.op in ("\\sqrt", "^") for below in node.walk() if below.op == "/" for part in below.walk())


def has_trigonometry(node: Node) -> bool:
    return any(part.op[1:4] in ("sin", "cos", "tan", "cot", "sec", "csc") for part in node.walk())


def _factors(node: Node, below: bool = False) -> Iterator[tuple[Node, bool]]:
    """Each factor without its sign, and whether it stands below the line."""
    if node.op in ("*", "/", "-"):
        for arg in node.args:
            yield from _factors(arg, below ^ (node.op == "/"))
    else:
        yield node, below


def _has_one_coefficient(node: Node, reduced: bool) -> bool:
    factors = list(_factors(node))
    top, bottom = ([f.op for f, below in factors if f.is_numeral and below == side] for side in (False, True))
    if len(top) > 1 or len(bottom) > 1 or (top == ["1"] and len(factors) > 1 and not any(b for _, b in factors)):
        return False
    if not bottom:
        return len(factors) == 1 or not top or float(top[0]) != 0
    if not all(numeral.isdecimal() for numeral in top + bottom):
        return False
    common = math.gcd(int(top[0]) if top else 1, int(bottom[0]))
    return common < int(bottom[0]) and not (reduced and common > 1)


def _operands(node: Node) -> float:
    """How many numbers an operation is applied to. Infinite if it holds arithmetic, or is idle."""
    if all(factor.is_numeral or factor in _ANGLES for factor, _ in _factors(node)):
        return 1 if is_simplified(node) else math.inf
    if node.op in ("+", "*", "/") or (node.op == "^" and value_of(node.args[1]) == 1):
        return math.inf
    return sum(map(_operands, node.args))


def _written_out(node: Node, numerals: bool) -> list[tuple[str, bool]]:
    marks = []
    for factor, below in _factors(node):
        repeats = factor.args[1].op if factor.op == "^" else ""
        if repeats.isdecimal() and int(repeats) <= _MOST_REPEATS:
            marks += [(_mark(factor.args[0]), below)] * int(repeats)
        elif numerals or not factor.is_numeral:
            marks.append((_mark(factor), below))
    return sorted(marks)


def _mark(node: Node) -> str:
    """The same for two parts that are equal but for their sign."""
    if (value := value_of(node)) is None:
        return repr(sorted(part.op for part in node.walk()))
    return f"{abs(value.real):.9g} {abs(value.imag):.9g}"
