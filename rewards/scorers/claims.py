"""Which of a trace's claims state a fact and which contradict it, by an NLI model or by exact match."""

import heapq
import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

from liftrl.rewards.scorers.nli import Inference, NliModel, Pair

# The NLI model compares each fact with this many closest claims, plus the last claim about it.
CLOSEST = 2
# A claim is about a fact if it opens with the fact's first content word, and has this share of them all. Small NLI
# models take "clothes are made of fabric" to contradict "dunes are made of sand", so no other claim may contradict.
ABOUT = 0.5
_OPENING_WORDS = 3
STATED_FROM = 0.5
CONTRADICTED_FROM = 0.9
# The most that a fact earns when the trace has its words, and neither entails nor contradicts it.
MENTIONED = 0.3
# Each of a fact's words is swapped for this many of the claim's other words, the nearest ones.
RIVALS = 2
_JOINING = ("and", "or", "maybe", "perhaps", "possibly", "probably")
_MAX_CHARACTERS = 800

# Small NLI models miss denials such as "it is false that". So strip the denial, and invert the model's answer.
_FALSE = r"(?:(?:is|was|['’]s) (?:false|untrue|wrong|incorrect|a myth|not (?:true|right|correct|the case))|isn't true)"
_DENIAL = re.compile(
    rf"^.{{0,24}}?\bit ?{_FALSE} that |(?:^.{{0,12}}?|\W{{1,3}}(?:but )?)\b(?:which|that|this) ?{_FALSE}\W{{0,3}}\Z",
    re.I,
)
_WORD = re.compile(r"[^\W_]+")
_WORD_OR_NUMBER = re.compile(r"(?<!\w)-?\d+(?:[.,]\d+)*(?!\w)|[^\W_]+")
_ENDING = re.compile(r"(?<=\w{3})(?:ing|ed|ies|es|(?<!s)s|e|y)\Z")
_STEM = 6
# Function words, and words that a trace uses to talk about its own reasoning.
_NO_CONTENT = frozenset(
    """a about all also an and any are as at be because been being both but by can cannot could d did do does doesn
    don each for from had has have he her here him his how i if in into is isn it its just ll m may me might more most
    must my no nor not of on one only or other our re s she should so some something such t than that the their them
    then there these they this those to too us ve very was we were what when where whether which while who why will
    with would yes you your
    actually answer based certain check choice conclude conclusion consider correct fact false finally first given
    hence hmm however incorrect know let likely maybe mistake need next now okay option perhaps possibly probably
    question recall second seems step sure therefore think thus true unsure wait wrong""".split()  # noqa: SIM905
)


class Claim(NamedTuple):
    """A step that asserts `text`, or denies it, however often the step is repeated."""

    text: str
    denied: bool
    stems: tuple[str, ...]  # Of its content words, in order.
    words: frozenset[str]
    first: int  # The indices of the steps that first and last say it.
    last: int


class FactEvidence(NamedTuple):
    """What a trace says of one fact."""

    support: float  # From 0 to 1.
    stating: list[Claim]
    contradicting: list[Claim]


class Case(NamedTuple):
    """One trace's claims, and the facts of its row."""

    claims: Sequence[Claim]
    facts: Sequence[str]


def content_words(text: str) -> frozenset[str]:
    return frozenset(stems_of(text))


def stems_of(text: str) -> tuple[str, ...]:
    """The stems of the content words: those that say what an English sentence is about."""
    return tuple(_ENDING.sub("", word)[:_STEM] for word in _WORD.findall(text.casefold()) if word not in _NO_CONTENT)


def plain(text: str) -> str:
    """The text without its case, spacing and final stop."""
    return "".join(text.casefold().split()).rstrip(".!")


def claims_of(steps: Sequence[str]) -> list[Claim]:
    """The distinct steps, without the questions."""
    claims: dict[tuple[str, bool], Claim] = {}
    text = ""
    for index, step in enumerate(steps):
        if step.endswith("?"):
            text = ""
            continue
        bare, denials = _DENIAL.subn("", step)
        text = bare or text  # "That is false." denies the step before it.
        if known := claims.get(key := (plain(text), denials > 0)):
            claims[key] = known._replace(last=index)
        else:
            stems = stems_of(text)
            claims[key] = Claim(text, denials > 0, stems, frozenset(stems), index, index)
    return list(claims.values())


def by_exact_match(case: Case) -> list[FactEvidence]:
    """A claim states the fact that it equals, and contradicts one from which only its last word differs."""
    facts = {plain(fact) for fact in case.facts}
    claims = {plain(claim.text): claim for claim in case.claims if not claim.denied}
    others: dict[str, list[Claim]] = {}
    for key, claim in claims.items():
        if key not in facts and (opening := _opening(claim.text)):
            others.setdefault(opening, []).append(claim)
    stating = [[claims[key]] if (key := plain(fact)) in claims else [] for fact in case.facts]
    return [
        FactEvidence(float(bool(stated)), stated, others.get(_opening(fact), []))
        for fact, stated in zip(case.facts, stating, strict=True)
    ]


def _opening(text: str) -> str:
    return "".join(text.casefold().rstrip(".! \t\n").split()[:-1])


def by_inference(cases: Sequence[Case], model: NliModel) -> list[list[FactEvidence]]:
    """The evidence for each fact of each case, from a few rounds of the model over the whole batch."""
    near = [{fact: _closest(case.claims, fact) for fact in case.facts} for case in cases]
    pairs = [(claim, fact) for closest in near for fact, claims in closest.items() for claim in claims]
    found = model(_pair(claim, fact) for claim, fact in pairs if plain(claim.text) != plain(fact))
    found |= {_pair(claim, fact): Inference(1.0, 0.0) for claim, fact in pairs if plain(claim.text) == plain(fact)}
    # A real contradiction also holds with premise and hypothesis swapped. Many false positives do not.
    suspects = [
        _pair(claim, fact)
        for claim, fact in pairs
        if found[_pair(claim, fact)].contradiction >= CONTRADICTED_FROM and _about([claim], fact) and not claim.denied
    ]
    back = model(pair[::-1] for pair in suspects)
    contrary = {pair for pair in suspects if back[pair[::-1]].contradiction >= CONTRADICTED_FROM}
    stated = [pair for claim, fact in pairs if found[pair := _pair(claim, fact)].entailment >= STATED_FROM]
    rivals = _entailed_rivals(stated, model)
    return [_evidence(case, closest, found, contrary, rivals) for case, closest in zip(cases, near, strict=True)]


def _entailed_rivals(pairs: Iterable[Pair], model: NliModel) -> dict[Pair, list[str]]:
    """For each claim and fact, the versions of the fact that contradict it and that the claim entails too.

    A small model takes "spider legs four six eight ten" to say that a spider has eight legs, and also that it has six.
    """
    rivals = {pair: _rivals(*pair) for pair in pairs}
    found = model((claim, rival) for (claim, _), own in rivals.items() for rival in own)
    rivals = {pair: [r for r in own if found[pair[0], r].entailment >= STATED_FROM] for pair, own in rivals.items()}
    found = model((fact, rival) for (_, fact), own in rivals.items() for rival in own)
    return {
        pair: [r for r in own if found[pair[1], r].contradiction >= CONTRADICTED_FROM] for pair, own in rivals.items()
    }


def _rivals(claim: str, fact: str) -> list[str]:
    """The fact, with one of its words swapped for another that the claim lists next to it, with no grammar between.

    >>> _rivals("In June x is one or -8.5 or 8.5.", "x is 8.5.")
    ['x is -8.5.', 'x is one.']
    """
    words = [(word, _term(word)) for word in _WORD_OR_NUMBER.findall(claim) if word.casefold() not in _JOINING]
    lists = [list(run) for content, run in groupby(words, lambda word: bool(word[1])) if content]
    known, rivals = {_term(match[0]): match for match in _WORD_OR_NUMBER.finditer(fact)}, []
    subject = next(filter(None, known), "")  # It stays: the model takes a swap with its verb for a contradiction.
    for wanted, match in known.items():
        near = sorted(
            (abs(there - here), other)
            for listed in lists
            for here, (_, own) in enumerate(listed)
            if own == wanted != subject
            for there, (other, its) in enumerate(listed)
            if its not in known
        )
        others = list(dict.fromkeys(other for _, other in near))[:RIVALS]
        rivals += [f"{fact[: match.start()]}{other}{fact[match.end() :]}" for other in others]
    return rivals


def _term(word: str) -> str:
    """A number as it is written, with its sign and decimals, or a word's stem. Empty for a word without content."""
    return word if word[-1].isdigit() or word == "one" else "".join(stems_of(word))


def _terms(text: str) -> frozenset[str]:
    return frozenset(filter(None, map(_term, _WORD_OR_NUMBER.findall(text))))


def _evidence(
    case: Case,
    near: Mapping[str, list[Claim]],
    found: Mapping[Pair, Inference],
    contrary: set[Pair],
    rivals: Mapping[Pair, list[str]],
) -> list[FactEvidence]:
    entailing = {
        fact: [claim for claim in claims if found[_pair(claim, fact)].entailment >= STATED_FROM]
        for fact, claims in near.items()
    }
    # "The sun rises" seems to contradict "the sun sets", but not where both are facts.
    sound = {claim for claims in entailing.values() for claim in claims}
    true, affirmed = set(map(_terms, case.facts)), [claim for claim in case.claims if not claim.denied]
    evidence = []
    for fact, claims in near.items():
        # A claim that lists alternatives states none of them.
        listing = [claim for claim in claims if set(map(_terms, rivals.get(_pair(claim, fact), ()))) - true]
        asserted = {claim: found[_pair(claim, fact)] for claim in claims if not claim.denied and claim not in listing}
        used = frozenset().union(*(claim.words for claim in affirmed if claim not in listing))
        against = [claim for claim in asserted if claim not in sound and _pair(claim, fact) in contrary]
        against += _about((claim for claim in entailing[fact] if claim.denied), fact)
        stating = [claim for claim in entailing[fact] if claim in asserted]
        evidence.append(FactEvidence(_support(fact, asserted, used), stating, against))
    return evidence


def _support(fact: str, inferences: Mapping[Claim, Inference], used: frozenset[str]) -> float:
    entailed = max((each.entailment for each in inferences.values() if each.entailment >= STATED_FROM), default=0.0)
    words = content_words(fact)
    doubt = max((inferences[claim].contradiction for claim in _about(inferences, fact)), default=0.0)
    mentioned = (1 - doubt) * len(words & used) / max(1, len(words))
    return entailed + (1 - entailed) * MENTIONED * mentioned


def _closest(claims: Sequence[Claim], fact: str) -> list[Claim]:
    words, key = content_words(fact), plain(fact)
    related = [claim for claim in claims if not words.isdisjoint(claim.words) or claim.words == words]
    closest = heapq.nlargest(
        CLOSEST, related, key=lambda claim: (_share(claim, words), claim.words == words and plain(claim.text) == key)
    )
    last = max(_about(related, fact), key=lambda claim: claim.last, default=None)
    return closest if last is None or last in closest else [*closest, last]


def _about(claims: Iterable[Claim], fact: str) -> list[Claim]:
    words, subject = content_words(fact), next(iter(stems_of(fact)), "")
    return [claim for claim in claims if subject in claim.stems[:_OPENING_WORDS] and _share(claim, words) >= ABOUT]


def _share(claim: Claim, words: frozenset[str]) -> float:
    return len(words & claim.words) / max(1, len(words))


def _pair(claim: Claim, fact: str) -> Pair:
    return claim.text[:_MAX_CHARACTERS], fact[:_MAX_CHARACTERS]
