"""Multiple choice: the reply must pick the gold option, by its letter or by its text, and no other."""

import re
from collections.abc import Callable
from functools import lru_cache, partial
from string import ascii_uppercase

from liftrl.rewards.checkers import maths
from liftrl.rewards.checkers.gold import UnreadableGold, gold_texts
from liftrl.rewards.checkers.text import claim, words
from liftrl.rewards.parsing.abstention import abstains
from liftrl.rewards.parsing.notation import LONGEST_ANSWER, normalise
from liftrl.rewards.parsing.prose import OR
from liftrl.rewards.records import Gold, Trace, Verdict

_MARKER = re.compile(r"(?:(?<![\w\\])\(([A-Za-z])\)|(?<![^\s,;])([A-Za-z]) ?(?:[.):](?=\s|\d)|[、．）]))")
_LEAD_IN = r"(?:(?i:the )?(?i:option|choice|letter|answer):? |故?选[项择]?:? ?)?"
_BARE = re.compile(rf"{_LEAD_IN}[(\[\"']? ?([A-Za-z]) ?[)\]\"']?(?:选?项)?")
_LEADING = re.compile(
    rf"{_LEAD_IN}(?:[(\[] ?([A-Za-z]) ?[)\]][.:]?|([A-Za-z]) ?[.):]|([A-Z]),|([A-Z])(?= [-(]| is\b)|([B-HJ])(?= ))(.*)"
)
_NAMED = re.compile(r"\b(?i:option|choice) \(?([A-Z])\b|(?<!\w)\(([A-Z])\)")
_ANOTHER = re.compile(
    r"(?:^|[,;/&+]|\b(?:or|and|maybe|possibly|perhaps|also|be)\b)\W{0,3}"
    r"(?:(?i:option|choice) \(?)?([A-Z])\b(?!['’]| [a-z])"
    r"|(?<!\w)\(?([A-Z])\)|\bor \(?([a-j])\)?$"
)
_REJECTS = re.compile(r"\b(?:not|wrong|incorrect|except)\b|n['’]t\b")
# "(A and C are solids)" dismisses other options. "(C is also right)" offers one.
_ON_OTHERS = re.compile(r"(?:\(|; |[-–—] )(?:[Oo]ptions? )?[A-J](?:(?:,|,? and) [A-J])* (?!and\b)[a-z]+\b[^()]*\)?$")
_OFFERS = re.compile(
    rf"\b(?:{OR}|also|too\W*$|as well|equally|if|(?<!not )(?:correct|right|true|valid|possible|works?|answer))\b"
)
# "B, whereas A or C would lay eggs" and "C, it cannot be A or B" dismiss other options too.
_DISMISSAL = re.compile(
    r"(?:[,;]| [-–—]) (?:(?:whereas|while|unlike|rather than|instead of|(?:but |and )?(?:not|neither))\b"
    r"|(?:(?:and|but|so) )?(?:it|the answer) (?:can ?not|can['’]t|could(?: not|n['’]t)|is(?: not|n['’]t))(?: be)?)"
    r"(?=.*\b[A-J]\b)(?!.*\b(?:sure|actually|wait|but)\b)(.*)"
)
_LETTERS = re.compile(r"\(?[A-Z]\)?(?:(?:[ ,;&]|and)*+\(?[A-Z]\)?)+")


def is_choice(gold: str, prompt: str) -> bool:
    """Whether a gold answer is an option's letter, or the text of one of the prompt's options."""
    bare = _BARE.fullmatch(normalise(gold))
    options = _options(prompt)
    if bare:
        return bare[1] in "ABCDEFGHIJ" or bare[1].upper() in options
    if re.match(r"\(?[A-J]\) \w", gold):
        return True
    # Two lettered parts are more often a question's (a) and (b).
    return len(options) > 2 and _picked(gold, options) is not None


def grader(gold: Gold, prompt: str) -> Callable[[Trace], Verdict]:
    """The gold answer is a letter, an option's text, or several letters that must all be picked."""
    answer = ", ".join(gold_texts(gold.answer))
    options = _options(prompt)
    wanted = _picked(answer, options)
    if wanted is None:
        raise UnreadableGold(f"the gold answer {answer!r:.40} is neither an option's letter nor an option's text")

    return partial(_grade, options, wanted)


def _grade(options: dict[str, str], wanted: set[str], trace: Trace) -> Verdict:
    answer = trace.answer or ""
    picked = _picked(answer, options)
    if choice := _before_dismissal(answer, options):
        picked = choice
    elif picked is None and trace.abstains:
        picked = {letter for letter, option in options.items() if abstains(option)}
    elif trace.several_answers and not _quotes_option(answer, options):
        parts = [_picked(part, options) or {"?"} for part in answer[:LONGEST_ANSWER].split(", ")]
        picked = set() if re.search(rf"\b{OR}\b", answer) else set().union(*parts)
    texts = {options.get(letter) or letter for letter in wanted}
    if picked is not None:
        # Data sets do list one text under two letters, and then that text picks both.
        return Verdict(bool(picked & wanted) and {options.get(letter) or letter for letter in picked} == texts)
    if len(wanted) > 1 or not wanted <= options.keys():
        return Verdict(False)
    try:  # The option's value may be written in another form.
        return maths.grader(Gold(texts.pop()), trace.prompt)(trace)
    except UnreadableGold:
        return Verdict(False)


def _before_dismissal(answer: str, options: dict[str, str]) -> set[str] | None:
    """The options that an answer picks before it goes on to rule out others."""
    dismissal = _DISMISSAL.search(answer[:LONGEST_ANSWER])
    if dismissal is None or _OFFERS.search(re.sub(r"(?<=[A-J)]),? n?or (?=\(?[A-J]\b)", " ", dismissal[1])):
        return None
    picked = _picked(answer[: dismissal.start()], options)
    return picked if picked and not picked & set(re.findall(r"\b[A-J]\b", dismissal[1])) else None


def _options(prompt: str) -> dict[str, str]:
    return _read_options(prompt[-8000:])


@lru_cache(maxsize=256)
def _read_options(prompt: str) -> dict[str, str]:
    """The prompt's last run of options A, B, C and so on. Options on lines of their own outrank those inside one."""
    markers = list(_MARKER.finditer(prompt))
    on_lines = [
        marker
        for marker in markers
        if not prompt[max(0, marker.start() - 4) : marker.start()].rpartition("\n")[2].strip(" -*")
    ]
    run = max(_last_run(on_lines), _last_run(markers), key=len)
    ends = [*(marker.start() for marker in run[1:]), len(prompt)]
    return {
        letter: prompt[marker.end() : end].strip().partition("\n")[0].strip(" ,;")
        for letter, marker, end in zip(ascii_uppercase, run, ends, strict=False)
    }


def _last_run(markers: list[re.Match[str]]) -> list[re.Match[str]]:
    best: list[re.Match[str]] = []
    run: list[re.Match[str]] = []
    for marker in markers:
        place = ord((marker[1] or marker[2]).upper()) - ord("A")
        if place == 0:
            run = [marker]
        elif place == len(run):
            run.append(marker)
            best = run if len(run) >= min(len(best), 3) else best
    return best


def _picked(answer: str, options: dict[str, str]) -> set[str] | None:
    """The letters that an answer picks, or None if it picks nothing clearly."""
    if len(answer) > LONGEST_ANSWER:
        return None
    text = normalise(answer)
    if (bare := _BARE.fullmatch(text)) and (not options or bare[1].upper() in options):
        return {bare[1].upper()}
    if quoted := _by_text(text, options):
        return quoted
    if bare:
        return {bare[1].upper()}
    if _LETTERS.fullmatch(text):
        letters = set(re.findall("[A-Z]", text))
        return letters if letters <= set(options or "ABCDEFGHIJ") else None
    if leading := _LEADING.fullmatch(text):
        letter, rest = next(filter(None, leading.groups())).upper(), leading[6]
        if not _by_text(rest.strip(" -:,"), options) and (remark := _ON_OTHERS.search(rest)):
            if _OFFERS.search(remark[0]):
                return None
            rest = rest[: remark.start()]
        rest = rest.strip(" -:,")
        named = _by_text(rest, options) or set()
        if letter in named:
            return {letter}
        if re.match(r"is (?:not|wrong|incorrect)\b", rest):
            return None
        # A letter with another option's text, or with more letters, has it both ways.
        return (
            {letter}
            | named
            | _listed(rest, options)
            | {"".join(other).upper() for other in _ANOTHER.findall(rest) if _is_option("".join(other), options)}
        )
    if (mentioned := {"".join(found) for found in _NAMED.findall(text)}) and not _REJECTS.search(text):
        return mentioned
    asserted = claim(text)
    return _picked(asserted, options) if len(asserted) < len(text) else None


def _listed(text: str, options: dict[str, str]) -> set[str]:
    """The options that a text copies out, letter and all."""
    markers = ((marker[1] or marker[2], text[marker.end() :].lstrip()) for marker in _MARKER.finditer(text))
    return {letter for letter, after in markers if letter in options and after.startswith(normalise(options[letter]))}


def _is_option(letter: str, options: dict[str, str]) -> bool:
    return letter.upper() in (options or "ABCDEFGHIJ")


def _quotes_option(answer: str, options: dict[str, str]) -> bool:
    """Whether the "or" in an answer is the option's own, as in "C) 2 or 3"."""
    leading = _LEADING.fullmatch(normalise(answer)[:LONGEST_ANSWER])
    return any(_by_text(text, options) for text in (normalise(answer), leading[6] if leading else ""))


def _by_text(text: str, options: dict[str, str]) -> set[str] | None:
    text = text.strip()
    if not text or len(text) > LONGEST_ANSWER:
        return None
    tests: tuple[Callable[[str], bool], ...] = (
        lambda option: normalise(option).replace(" ", "") == text.replace(" ", ""),
        lambda option: maths.is_words(text) and words(option) == words(text),
        lambda option: maths.same_quantity(text, normalise(option)),
    )
    for same in tests:
        if letters := {letter for letter, option in options.items() if same(option)}:
            return letters
    return None
