"""Maths answers. Numbers and the shape of an answer are settled here, exactly; algebra goes to math-verify."""

import re
from collections.abc import Callable
from functools import lru_cache

from liftrl.rewards.checkers import symbolic
from liftrl.rewards.checkers.estimate import clearly_differ, estimate
from liftrl.rewards.checkers.form import is_finished, parts
from liftrl.rewards.checkers.gold import UnreadableGold, gold_texts
from liftrl.rewards.checkers.quantity import has_wrong_unit, quantity, without_unit
from liftrl.rewards.checkers.shapes import ASSIGNMENT, EQUALS, Group, shape
from liftrl.rewards.checkers.text import claim, words
from liftrl.rewards.parsing.abstention import abstains
from liftrl.rewards.parsing.notation import LONGEST_ANSWER, normalise, unwrap, with_decimal_points
from liftrl.rewards.parsing.prose import values_in
from liftrl.rewards.records import Gold, Trace, Verdict

_WORD = re.compile(r"(?<![\\\w{])[^\W\d_]{3,}(?![\w(])")
_OPERATOR = re.compile(r"[\\=^+*<>]")
_RELATION = re.compile(r"[<>=]|\\(?:le|ge|ne|lt|gt)(?![a-z])")
_QUALIFIER = re.compile(
    r"^(?:(?:about|approximately|approx\.?|around|roughly|exactly|either|\\approx|=|Rs\.?|USD) ?)+", re.I
)
_CLOCK = re.compile(r"0?(\d{1,2}:\d\d)(?: ?([ap])\.?m)?", re.I)
_SECOND_FORM = re.compile(r" \(or ([^()]+)\)$")
# Models trained on AMC solutions write an option's letter even when the problem is given without its options.
_OPTION_LETTER = re.compile(r"^\([A-E]\):? (?=[-\w\\(])")
_WITH_WORKING = re.compile(r"(-?[\d.]+) \(([\d. ()]+[-+*/x][-+*/x\d. ()]*\d\)?)\)")
_APPROXIMATED = re.compile(
    r"(.*[/\\^].*?),? ?\(?(?:\\approx|(?:or )?(?:about|approximately|roughly)|or) ?(-?\d+\.(\d+))(?: [a-z ]+)?\)?"
)
_JOINED_UNIT = re.compile(r"(?<=\d)(?=[mgshlL]$)")
_NUMBERS_IN_A_ROW = re.compile(r"(?<![_^\d])\d+ \d+(?![\d/])")
_BASE = re.compile(r"(\w+)_\{?(\d+)\}?")


def grader(gold: Gold, prompt: str) -> Callable[[Trace], Verdict]:
    """Equal values are right, however they are written. A list is never equal to a single value."""
    expected, *others = gold_texts(gold.answer)
    if len(others) == 1 and others[0].replace(",", ".") == expected:  # A sheet's "3,75" is a decimal or two answers.
        either = [grader(Gold(each), prompt) for each in (expected, others[0])]
        return lambda trace: max((grade(trace) for grade in either), key=lambda verdict: bool(verdict.correct))
    if not all(same_quantity(normalise(other), normalise(expected)) for other in others):
        raise UnreadableGold(
            "the gold answer is a list of different values; write it as one text, such as '2, 5' or '(2, 5)'"
        )
    braces = re.sub(r"\\.", "", expected)
    if braces.count("{") != braces.count("}"):
        raise UnreadableGold(f"the gold answer {expected!r:.40} has unbalanced braces")
    if not re.search(r"\w", normalise(expected)) and normalise(expected) not in ("<", ">", "="):
        raise UnreadableGold(f"the gold answer {expected!r:.40} has no letter or digit")

    def grade(trace: Trace) -> Verdict:
        if trace.abstains:
            return Verdict(abstains(expected))
        if trace.answer is None:
            return Verdict(False)
        if trace.answer == expected:
            return Verdict(True)
        if max(len(trace.answer), len(expected)) > LONGEST_ANSWER:
            return Verdict(_squeezed(trace.answer) == _squeezed(expected))
        symbolic.start_clock()
        try:
            return Verdict(_is_right(trace, normalise(expected)))
        except symbolic.GaveUp:
            return Verdict(False, timed_out=True)

    return grade


def is_words(text: str) -> bool:
    """Whether a normalised answer is words, which algebra would misread: as products, listen equals silent."""
    if quantity(text, spelt=False) is not None or _OPERATOR.search(text):
        return False
    if re.fullmatch(r"[^\W\d_][^\W\d_]+|[A-Z][A-Za-z\d]+|(?:[A-Za-z]\.)+[A-Za-z]", text):
        return True
    return _WORD.search(re.sub(r"\band\b", "", without_unit(text))) is not None or not (
        text.isascii() or re.search(r"\d", text) or len(text) == 1
    )


def same_quantity(first: str, second: str) -> bool:
    """Whether two normalised answers are plain numbers, with or without units, and equal."""
    one, other = quantity(first), quantity(second)
    return one is not None and other is not None and one.matches(other) and not has_wrong_unit(first, second, "")


def _is_right(trace: Trace, gold: str) -> bool:
    written = trace.answer or ""
    answer = _SECOND_FORM.sub(r" or \1", normalise(written))
    if is_words(gold):
        return words(gold) in (words(answer), words(claim(written)))
    answer = _without_working(answer if _OPTION_LETTER.match(gold) else _OPTION_LETTER.sub("", answer))
    is_value = quantity(with_decimal_points(answer)) or _exact_and_rounded(answer)
    if not is_value and _is_sentence(answer) and not _is_sentence(gold):
        sentence = unwrap(written)
        values = [sentence[start:end] for start, end in values_in(sentence, trace.prompt)]
        if trace.several_answers and len(values) == 1:
            return False
        answer = normalise(", ".join(values))
    # 3,5 is a list beside the gold answer 3, 5 and a decimal beside 3.5.
    readings = dict.fromkeys([(answer, gold), (with_decimal_points(answer), with_decimal_points(gold))])
    return any(_has_value(*reading, trace) and _is_final(*reading, trace.prompt) for reading in readings if answer)


def _has_value(answer: str, gold: str, trace: Trace) -> bool:
    if forms := _exact_and_rounded(answer):
        return any(_equal(form, gold) for form in forms)
    wanted = quantity(gold)
    given = quantity(_JOINED_UNIT.sub(" ", answer) if wanted else answer)  # Against a number, 5m is five metres.
    if given and wanted:
        return not trace.several_answers and given.matches(wanted, trace.prompt)
    return _equal(answer, gold)


def _is_final(answer: str, gold: str, prompt: str) -> bool:
    """Whether an answer of the right value is worked out, and has no word that may change that value."""
    forms = _exact_and_rounded(answer)
    return all(
        is_finished(part, gold, prompt) and not has_wrong_unit(EQUALS.split(part)[-1].strip(), gold, prompt)
        for part in parts(forms[1] if forms else _QUALIFIER.sub("", answer))
    )


def _without_working(answer: str) -> str:
    """48, for "48 (4 x 12)". Brackets that hold another value are a factor, as in "2 (3 + 4)"."""
    found = _WITH_WORKING.fullmatch(answer)
    if found and (value := estimate(found[1])) is not None and value == estimate(found[2].replace("x", "*")):
        return found[1]
    return answer


def _exact_and_rounded(answer: str) -> tuple[str, str] | None:
    """The two forms in "2/3, or about 0.667", provided that they do agree."""
    found = _APPROXIMATED.fullmatch(answer) if "." in answer else None
    if found is None:
        return None
    exact = without_unit(EQUALS.split(found[1])[-1].strip())
    value = estimate(exact)
    return (exact, found[2]) if value is not None and abs(value - float(found[2])) < 0.1 ** len(found[3]) else None


def _is_sentence(text: str) -> bool:
    found = _WORD.findall(without_unit(_QUALIFIER.sub("", text)))
    return any(word not in ("and", "mod") for word in found) and not ASSIGNMENT.fullmatch(without_unit(text))


@lru_cache(maxsize=8192)
def _equal(answer: str, gold: str) -> bool:
    answer, gold = _QUALIFIER.sub("", answer) or answer, _QUALIFIER.sub("", gold) or gold
    if _squeezed(answer) == _squeezed(gold):
        return True
    given, wanted = quantity(answer), quantity(gold)
    if given and wanted:
        return given.matches(wanted)
    ours, theirs = shape(answer), shape(gold)
    if any(group and group.brackets in ("list", "either") for group in (ours, theirs)):
        return _equal_groups(answer, ours, gold, theirs)
    named, gold_named = ASSIGNMENT.fullmatch(answer), ASSIGNMENT.fullmatch(gold)
    if named and gold_named and _squeezed(named[1]) == _squeezed(gold_named[1]):
        return _equal(named[2], gold_named[2])
    if not _RELATION.search(gold) and not gold_named:
        # "x = 7" and "3 + 4 = 7" both answer 7.
        result = EQUALS.split(named[2] if named else answer)[-1].strip()
        if result != answer:
            return bool(result) and _equal(result, gold)
    elif gold_named and not named and not _RELATION.search(answer):
        return _equal(answer, gold_named[2])
    if ours or theirs:
        return _equal_groups(answer, ours, gold, theirs)
    return _equal_expressions(answer, gold)


def _equal_groups(answer: str, ours: Group | None, gold: str, theirs: Group | None) -> bool:
    if _is_inequality(answer) != _is_inequality(gold):  # An inequality may describe an interval.
        if ours and theirs and not (ours.ordered or theirs.ordered):
            return _same_members(ours, theirs)
        return symbolic.equivalent(answer, gold)
    if ours and theirs and ours.comparable(theirs):
        if ours.ordered or theirs.ordered:
            return len(ours.items) == len(theirs.items) and all(map(_equal, _in_order(ours), _in_order(theirs)))
        return _same_members(ours, theirs)
    if ours and not theirs and not ours.ordered:  # "0.5 or 1/2" is one answer.
        return ours.brackets != "union" and all(_equal(item, gold) for item in ours.items)
    if theirs and not ours and theirs.brackets == "set":
        return all(_equal(answer, item) for item in theirs.items)
    return False


def _is_inequality(text: str) -> bool:
    return _RELATION.search(EQUALS.sub("", text)) is not None


def _in_order(group: Group) -> tuple[str, ...]:
    """Coordinates that are named, as in "y = 2, x = 7", go by their names."""
    named = all(re.match("[a-z] ?=", item) for item in group.items)
    return tuple(sorted(group.items)) if named else group.items


def _same_members(ours: Group, theirs: Group) -> bool:
    # A set holds a repeated root once, but a list must be as long as the gold answer's.
    if len(ours.items) != len(theirs.items) and "set" not in (ours.brackets, theirs.brackets):
        return False
    given, wanted = ({_squeezed(item): item for item in group.items} for group in (ours, theirs))
    return all(
        spelling in wanted or any(_equal(item, other) for other in theirs.items) for spelling, item in given.items()
    ) and all(
        spelling in given or any(_equal(other, item) for other in ours.items) for spelling, item in wanted.items()
    )


def _equal_expressions(answer: str, gold: str) -> bool:
    if (time := _CLOCK.fullmatch(answer.lower())) and (gold_time := _CLOCK.fullmatch(gold.lower())):
        return time[1] == gold_time[1] and {time[2], gold_time[2]} != {"a", "p"}
    answer, gold = without_unit(answer), without_unit(gold)
    if _squeezed(answer) == _squeezed(gold):
        return True
    if is_words(gold) or (is_words(answer) and len(answer) > 3):
        return words(answer) == words(gold)
    if (
        _NUMBERS_IN_A_ROW.search(answer) and quantity(answer) is None and not _NUMBERS_IN_A_ROW.search(gold)
    ):  # math-verify reads "1 2" as 3.
        return False
    if ":" in answer and ":" in gold:  # As ratios, 2:15 and 4:30 would be equal.
        return False
    ours, theirs = _BASE.fullmatch(answer), _BASE.fullmatch(gold)
    if theirs and theirs[1][0].isdigit():  # The problem names the base, so the answer need not.
        return ours.groups() == theirs.groups() if ours else answer == theirs[1]
    if ours and ours[1][0].isdigit():
        return ours[1] == gold
    return not clearly_differ(answer, gold) and symbolic.equivalent(answer, gold)


def _squeezed(text: str) -> str:
    """Without spaces, except the one in a mixed number: 1 1/2 is not 11/2."""
    return re.sub(r"(?<!\d) | (?!\d)", "", text)
