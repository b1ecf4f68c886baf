"""The value that a sentence gives. The gold answer plays no part, so only one value is ever tried."""

import re

from liftrl.rewards.parsing.language import is_english
from liftrl.rewards.records import Range

# Words that put a second answer beside the first.
OR = r"(?:or|and/or|alternatively|maybe|perhaps|possibly|otherwise|(?:could|might|may|can) (?:also |equally )?be)"
# Words that make the number before them a numerator. Quarters are left out: they are more often coins.
PARTS = r"(?:halves|(?:third|fourth|fifth|sixth|seventh|eighth|ninth|tenth|twelfth|hundredth|thousandth)s?)"

_NUMBER = re.compile(
    r"(?<![\w.^/])(?:[-−]|[Nn]egative )?\\?[$€£]?-?"
    r"(?:\d++|(?=\.\d))(?:[.,]\d++)*+(?:(?: \d++)?/\d++|:\d++)?"
    r"(?: ?\\?%| (?i:percent|thousand|(?:m|b|tr)ill(?:i?on|iard)\w*)\b|[\u3400-\ud7ff]++)?"
)
_DELIMITED = (
    r"\\\((?:(?!\\[()]).)++\\\)|\\\[(?:(?!\\[\[\]]).)++\\\]|\$\$[^$]++\$\$"
    # A dollar sign that an amount follows is money, and closes nothing.
    r"|(?<!\\)(?:\$(?=\S)|(?<!\d )\$)(?:\\\$|[^$\n])++(?:(?<=[^\s(*])\$(?!\d)|(?<= )\$(?![\w\\(-]| \d))"
)
_TUPLE = r"[(\[] ?-?[\d.]++(?:, ?-?[\d./]++)++ ?[)\]]"
_BARE_MATHS = r"(?<!\S)(?=[^\s\\^√π]{0,40}+(?:\\(?!text)[a-z]|(?<![a-z]m)\^|[√π]))\S++(?: [-+*/] \S++)*+"
_PYTHON_POWER = r"(?<![\w*.])[\w.]{1,20}\*\*-?[\d(]\S*+(?: [-+*/] \S++)*+"
# "2x = 14" is kept whole, since its right side need not be the result. The letters left out are units.
_EQUATION = r"(?<![\w.])(?:\d{1,9}[a-fknp-rt-z]|[b-z](?= ?[-+/^]))\b(?:[-+*/^ \d]|[a-z]\b){0,30}= ?-?[\d./]*\d"
_VALUE = re.compile(rf"{_DELIMITED}|{_TUPLE}|{_EQUATION}|{_PYTHON_POWER}|{_BARE_MATHS}|{_NUMBER.pattern}", re.S)
_SYMBOL = re.compile(r"(?:\$|\\\() ?(?:[A-Za-z]{1,4}(?:\(\w\))?|\\(?:triangle|angle) \w+) ?(?:\$|\\\))")
_BOLD = re.compile(r"\*\*([^*\n]{1,200})(?:\*\*(?!:)|$)")
_DENIED_BEFORE = re.compile(
    r"(?:\bnot|n['’]t|\bnever|\b(?:more|less|greater|fewer|other) than|\bexcept|\bbetween(?: \S+ and)?|[<>≠≤≥]"
    r"|\btwice|\b(?:half|root|square|cube|reciprocal) of)"
    r"(?: be|(?: or)? equal(?: to)?)?[\s*]{0,4}\Z",
    re.I,
)
_DENIED_AFTER = re.compile(
    r" (?:is (?:not|wrong|incorrect|too)|squared|cubed|factorial|pi|or (?!more|less|fewer|so)[a-z]{3,9}\W*$"
    rf"|{PARTS}(?= of\b|\W*$)|and (?:a|one)[ -](?:half|quarter|{PARTS})|(?:degrees )?below zero)\b",
    re.I,
)
# The 2 and the 7 of "2x + 7" are parts of a value.
_OPERATOR = r"(?: ?[+×÷] ?| [-−*/] |\*)"
_OPERAND_BEFORE = re.compile(rf"(?:\d[a-z]?|\b[b-z]|\)){_OPERATOR}\(?\Z")
_OPERAND_AFTER = re.compile(rf"[a-fi-kn-rt-z]\b|\)?{_OPERATOR}[$(]?(?:\d|[b-z]\b)")
_INTRODUCED = re.compile(r"(?:\A|[:：=≈]|\b(?i:is|so|was),?)[\s*]{0,4}\Z")
_NEXT_WORD = re.compile(r" ?[^\W\d_]+")
_BOUND = re.compile(
    r"\W{0,3}(?:(?:at (?:least|most)|up to|over|under|above|below|nearly|almost) +\S+"
    r"|\S+ +or (?:more|less|fewer))(?: [a-z]+)?\W{0,3}",
    re.I,
)
_ASKS_FOR_A_BOUND = re.compile(r"\b(?:least|most|m(?:in|ax)imum|fewest|(?:small|larg|great)est|must|need)", re.I)
_ASIDE = re.compile(
    rf"(?<!\\)\((?!{OR}\b)[^()]*[a-z=+][^()]*(?<!\\)\)|\bfrom \S+ to \S+"
    r"|(?:[,;]? (?:since|because|given that)|, (?:as|which|not|where))\b[^,]*",
)
_LISTED = re.compile(rf"[\s*]{{0,3}}(?:[,;]|,? ?and|to|-|)[\s*]{{0,3}}|[^=]{{0,32}}\b{OR}\b[^=]{{0,24}}=? ?", re.I)
# Two numbers that make one value, as in "2 hours 30 minutes" or "2 root 3". Neither is the result.
_COMPOUND = re.compile(
    r" (?:plus|minus|times|over(?= \d+\W*$)|divided by|to the power(?: of)?|root|(?:with a )?remainder(?: of)?|R) "
    r"| (?:years?|weeks?|days?|hours?|hrs?|minutes?|mins?|feet|foot|ft|pounds?|lbs?|dollars?)(?: and)? "
    r"(?=\d+ (?:month|day|hour|hr|min|sec|inch|in\b|ounce|oz|cent))"
)
_CONTRADICTED = re.compile(r",? but it(?: is|['’]s) (?:actually |really )?")
_EQUALS = re.compile(r"(?:=|≈|\\approx)[\s*]{0,4}\Z")


def values_in(sentence: str, prompt: str = "") -> list[Range]:
    """Where the sentence's result stands: one place, several if it lists results, or none.

    A result in bold comes first, then one after an equals sign, then one that the prompt did not give. Of those it
    takes the one that opens the sentence, or else the last.
    """
    if _BOUND.fullmatch(sentence) and not _ASKS_FOR_A_BOUND.search(prompt[-4000:]):
        return []  # "At least 5" is safer than "5", so it only answers a question that asks for a limit.
    found = [value.span() for value in _VALUE.finditer(sentence) if not _SYMBOL.fullmatch(value[0])]
    found = [span for span in found if not _is_denied(sentence, span)]
    if found and not is_english(_VALUE.sub(" ", sentence), prompt):
        return _plainly_stated(sentence, found, prompt)
    if len(found) < 2:
        return found
    asides = _inside(found, _ASIDE, sentence)
    found = [span for span in found if span not in asides] or found
    given = _given(prompt)
    computed = [span for span in found if _EQUALS.search(sentence, max(0, span[0] - 12), span[0])]
    chosen = (
        _inside(found, _BOLD, sentence)
        or computed
        or [span for span in found if _digits(sentence[span[0] : span[1]]) not in given]
        or found
    )
    first = last = 0 if chosen[0][0] == 0 else found.index(chosen[-1])
    while first > 0 and _are_joined(sentence, found[first - 1], found[first]):
        first -= 1
    while last + 1 < len(found) and _are_joined(sentence, found[last], found[last + 1]):
        last += 1
    return found[first : last + 1]


def _plainly_stated(sentence: str, found: list[Range], prompt: str) -> list[Range]:
    """The value in "Réponse : 42 euros pour 6 livres", with its unit for the checker to judge.

    Any unknown word may be a denial, a sign or an "or". So none may lead up to the value, nor on to a new number.
    """
    for place, (start, end) in reversed(list(enumerate(found))):
        if _INTRODUCED.search(sentence, max(0, start - 12), start) or "=" in sentence[start:end]:
            end = unit.end() if (unit := _NEXT_WORD.match(sentence, end)) else end
            later = {_digits(number) for number in re.findall(r"\d+(?:[.,]\d+)*", sentence[end:])}
            runs_on = place + 1 < len(found) and not re.search(r"[^\W\d]|\(", sentence[end : found[place + 1][0]])
            return [(start, end)] if later <= _given(prompt) and not runs_on else []
    return []


def _given(prompt: str) -> set[str]:
    return {_digits(number) for number in _NUMBER.findall(prompt[-4000:])}


def _are_joined(sentence: str, earlier: Range, later: Range) -> bool:
    joint = _COMPOUND.match(sentence, earlier[1]) or _CONTRADICTED.match(sentence, earlier[1])
    return bool(joint and joint.end() == later[0]) or _LISTED.fullmatch(sentence, earlier[1], later[0]) is not None


def _is_denied(sentence: str, span: Range) -> bool:
    start, end = span
    return any(
        before.search(sentence, max(0, start - 32), start) for before in (_DENIED_BEFORE, _OPERAND_BEFORE)
    ) or any(after.match(sentence, end) for after in (_DENIED_AFTER, _OPERAND_AFTER))


def _inside(spans: list[Range], pattern: re.Pattern[str], sentence: str) -> list[Range]:
    regions = [region.span() for region in pattern.finditer(sentence)]
    return [span for span in spans if any(start <= span[0] < end for start, end in regions)]


def _digits(number: str) -> str:
    return number.strip("\\()$€£% ").replace(",", "")
