"""Plain numbers with their units, compared exactly."""

import math
import re
import unicodedata
from fractions import Fraction
from functools import lru_cache
from itertools import takewhile
from typing import NamedTuple

from liftrl.rewards.parsing.language import ENGLISH, uses
from liftrl.rewards.parsing.notation import leading_number
from liftrl.rewards.parsing.prose import PARTS

# A rounded decimal stands for a value that no decimal can write, if it is right to this many digits.
SIGNIFICANT_DIGITS = 6

_SPELLINGS = {
    "mm": "millimeter millimetre", "cm": "centimeter centimetre", "m": "meter metre", "km": "kilometer kilometre",
    "in": "inch inches", "ft": "foot feet", "yd": "yard", "mi": "mile", "mg": "milligram", "g": "gram",
    "kg": "kilogram", "lb": "pound", "oz": "ounce", "ml": "milliliter millilitre", "l": "liter litre",
    "s": "sec second", "min": "minute", "h": "hr hour", "day": "", "week": "", "month": "", "year": "yr",
    "cent": "", "dollar": "usd", "^\\circ": "degree deg", "rad": "radian", "am": "a.m", "pm": "p.m",
}  # fmt: skip
_UNITS = {
    spelling + plural: unit
    for unit, spellings in _SPELLINGS.items()
    for spelling in (unit, *spellings.split())
    for plural in (("", "s") if len(spelling) > 1 else ("",))
}
_SHORT = {*_UNITS, "sq", "cu", "of", "a", "an", "hz", "pa", "kw", "kj", "ms", "cc", "gb", "mb", "kb", "rs", "ev", "nm"}
# Units that measure the same thing.
_KINDS = [
    set(kind.split())
    for kind in ("mm cm m km in ft yd mi", "mg g kg lb oz", "ml l", "s min h day week month year", "cent dollar")
] + [{"^\\circ", "rad"}]
# Symbols that may also mean a thousand, a million or a trillion, and the words of problems in which they are units.
_MAGNITUDES = {"K": "kelvin|temperature", "M": "molar|concentration|\\bmol", "MM": "millimet", "T": "tesla|magnetic"}
_ASKED_UNIT = re.compile(r"\b(?:(how many)(?: more| fewer| total| square| cubic)?|in|into|to)(?= ([a-z]{2,})\b)")
_SYMBOLS = {"N", "J", "W", "V", "A", "K", "C", "F", "L", "M"}
# Units that are recognised but not compared, and words that count anything.
_OTHER_UNIT = re.compile(
    r"[kMGmμµnpcd]?(?:[mgsAKNJWCVFΩTHLl]|mol|Hz|Pa|Wh|eV|cal|bar)|atm|amu|rpm|(?i:mph|kph)|psi|dB|st|nd|rd|th"
    r"|(?i:(?:kilo|mega|milli|micro|nano)?(?:newton|joule|watt|volt|amp|ampere|ohm|pascal|hertz|kelvin|mole|calorie"
    r"|coulomb|tesla|byte|bit|second|meter|metre|gram)s?|celsius|fahrenheit"
    r"|(?:unit|square|cubic|euro|rupee|yuan|yen|ton|tonne|gallon|cup|acre|hectare|point|time|way|item|piece|person)s?"
    r"|people|total|altogether|overall|remaining|per|to|on)"
)
_SCALES = {"dozen": 12, "hundred": 100, "thousand": 10**3, "million": 10**6, "billion": 10**9, "trillion": 10**12}
_SMALL = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen seventeen "
    "eighteen nineteen"
)
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
SPELT = {word: value for value, word in enumerate(_SMALL.split())} | {
    f"{tens}{' ' + unit if ones else ''}": 10 * place + ones
    for place, tens in enumerate(_TENS.split(), 2)
    for ones, unit in enumerate(_SMALL.split()[:10])
}
# Words that change the value or take it back, and so are not units.
_NOT_A_UNIT = re.compile(
    r"\b(?:or|and|not|maybe|plus|minus|over|divided|squared|cubed|factorial|root|half"
    rf"|{PARTS}(?= of\b|$)|least|most|than|wrong|incorrect|is|xyz|abc|"
    + "|".join([*_SCALES, *_SMALL.split()])
    + r")\b",
    re.I,
)
_UNIT = re.compile(r"(?: ?\^\\circ ?[CF]?|(?:[ /*-]{0,3}(?:[^\W\d_]|['’.])++(?:\^(?:[23]|\{-?[123]\}))?)++)")
_TRAILING_UNIT = re.compile(r"(?<=[\w})])(?: ?\^\\circ|(?: (?:[A-Za-z]{2,}|m)(?:/[a-z]+)?(?:\^[23])?){1,3})$")


class Quantity(NamedTuple):
    """A number, and what it counts."""

    value: Fraction
    decimals: int = 0
    unit: tuple[str, ...] = ()  # The parts of a known unit, as ("km", "h") or ("cm", "2").
    scale: str = ""  # "%", a word such as "million", or numerals such as 万.

    def matches(self, gold: "Quantity", prompt: str = "") -> bool:
        """Either side may leave out its unit or percent sign, but two that are given must agree."""
        if any(ours != theirs for ours, theirs in zip(self.unit, gold.unit, strict=False)):
            return False
        if self._scaled()._rounds_alike(gold._scaled()):
            return True
        # 35% answers "what percent?" with gold 35, and "5 million" answers "how many million?" with gold 5.
        scale = self.scale or gold.scale
        optional = scale == "%" or (bool(scale) and scale in prompt.lower())
        return optional and not (self.scale and gold.scale) and self._rounds_alike(gold)

    def _scaled(self) -> "Quantity":
        if self.scale == "%":
            return Quantity(self.value / 100, self.decimals and self.decimals + 2)
        factor = _SCALES.get(self.scale) or math.prod(int(unicodedata.numeric(numeral)) for numeral in self.scale)
        return Quantity(self.value * factor) if self.scale else self

    def _rounds_alike(self, other: "Quantity") -> bool:
        return self.value == other.value or self._is_rounding_of(other.value) or other._is_rounding_of(self.value)

    def _is_rounding_of(self, exact: Fraction) -> bool:
        if not self.decimals or pow(10, exact.denominator.bit_length(), exact.denominator) == 0:
            return False
        step = Fraction(1, 10**self.decimals)
        return abs(self.value) >= step * 10 ** (SIGNIFICANT_DIGITS - 1) and abs(self.value - exact) <= step / 2


@lru_cache(maxsize=8192)
def quantity(text: str, spelt: bool = True) -> Quantity | None:
    """A normalised answer as a number with an optional unit, or None if it is anything more."""
    number = leading_number(text)
    if number is None:
        return _spelt(text.lower().replace("-", " ")) if spelt else None
    rest, scale = number.rest, ""
    if found := re.match(r" ?(%|per ?cent\b)| (" + "|".join(_SCALES) + r")s?\b", rest.lower()):
        rest, scale = rest[found.end() :], found[2] or "%"
    elif numerals := "".join(takewhile(lambda character: unicodedata.numeric(character, 0) >= 10, rest.lstrip())):
        rest, scale = rest.lstrip().removeprefix(numerals), numerals
    unit = _unit(rest) if rest else ()
    return None if unit is None else Quantity(number.value, number.decimals, unit, scale)


def _spelt(text: str) -> Quantity | None:
    if text in SPELT:
        return Quantity(Fraction(SPELT[text]))
    number, _, unit = text.rpartition(" ")
    return quantity(f"{SPELT[number]} {unit}") if number in SPELT and unit.isalpha() else None


def without_unit(text: str) -> str:
    r"""An expression without the unit after it, as in 3\sqrt{2} cm."""
    found = _TRAILING_UNIT.search(text)
    if found is None or _unit(found[0]) is None or not re.search(r"[\d\\]", text[: found.start()]):
        return text
    return text[: found.start()]


def has_wrong_unit(text: str, gold: str, prompt: str) -> bool:
    """Whether the word after a value is not the unit asked for, or may change the value, as "Millionen" does."""
    number, counted = leading_number(text), quantity(text, spelt=False)
    if counted and counted.scale:
        return False
    rest = number.rest if number and counted else text[len(without_unit(text)) :]
    if not (found := re.match(r"[ -]?([^\W\d_]+)", rest)):
        return False
    word = found[1]
    if word in _MAGNITUDES and prompt:
        return not re.search(rf"(?<![A-Za-z]){word}\b|(?i:{_MAGNITUDES[word]})", f"{gold} {prompt[-4000:]}")
    if word.lower() in _UNITS and not rest.lstrip().startswith("in "):
        wanted = quantity(gold)
        return not (wanted and wanted.unit) and _is_another_unit(_UNITS[word.lower()], prompt)
    if word.lower() in _SHORT or word in ENGLISH or _OTHER_UNIT.fullmatch(word):
        return False
    if uses(gold, word) or uses(prompt, word):
        return False
    return bool(prompt) or not re.fullmatch("(?![mb]il)[a-z]+", word)  # With no prompt, it can only be a guess.


def _is_another_unit(unit: str, prompt: str) -> bool:
    """Whether the problem's last sentences ask "how many minutes" or "in minutes", and never for this unit."""
    last = re.sub(r"(?s).*\?(?=.*\?)", "", prompt[-300:].lower())  # Earlier questions may ask for other things.
    asked = [(counts, _UNITS[word]) for counts, word in _ASKED_UNIT.findall(last) if word in _UNITS]
    kind = next((kind for kind in _KINDS if unit in kind), set())
    rivals = {other for counts, other in asked if counts or other in kind}
    return bool(rivals) and unit not in rivals


def _unit(text: str) -> tuple[str, ...] | None:
    """The parts of a known unit, nothing for any other, or None if the text is not a unit."""
    if (
        not _UNIT.fullmatch(text)
        or _NOT_A_UNIT.search(text)
        or any(character.isnumeric() for character in re.sub(r"\d", "", text))
    ):
        return None
    if "\\circ" in text:
        return ("^\\circ", *re.findall("[CF]", text))
    names = [name.rstrip(".") for name in re.findall(r"[^\W\d_][^\s/*^-]*", text)]
    if not names or text.lstrip()[0] in "/*":
        return None if not names or text.lstrip()[0] == "*" or len(names[0]) < 3 else ()
    first = names[0]
    if not text.startswith(" "):
        # Joined to the number, letters are variables unless they spell a unit or an ordinal.
        known = (first.lower() in _UNITS and len(first) > 1) or first in ("st", "nd", "rd", "th", "mph")
        if not known and first.isascii():
            return None
    elif len(first) < 3 and first.isascii() and first.lower() not in _SHORT - {"a"} and first not in _SYMBOLS:
        return None if first != "a" or len(names) == 1 else ()
    if len(names) > 1 + text.count("/") or not all(name.lower() in _UNITS for name in names):
        return ()
    return (*(_UNITS[name.lower()] for name in names), *re.findall(r"-?\d", text))
