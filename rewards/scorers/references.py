"""`references`: knowledge alignment in prose, against a row's `facts` or the sentences of its `solution`."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from liftrl.rewards.base.errors import InputError
from liftrl.rewards.base.options import fit, require
from liftrl.rewards.rules.reading import sentence_ranges
from liftrl.rewards.scorers.claims import Case, FactEvidence, by_exact_match, by_inference, claims_of, plain, stems_of
from liftrl.rewards.scorers.nli import NliModel
from liftrl.rewards.scorers.protocol import Checked, Item

DEFAULT_MODEL = "cross-encoder/nli-deberta-v3-xsmall"
EXACT = "exact"
# A fact's support is multiplied by this for each error about it that the trace later corrects.
CORRECTED_SLIP_FACTOR = 0.5
# A trace may have this many content words more than the facts before the rest dilute its score.
SPARE_WORDS = 55


class References:
    """A scorer that gives 1 to the step that first states a fact, and 0 to a step that contradicts one.

    Args:
        model: A natural language inference (NLI) model with the labels `entailment` and `contradiction`, on the Hugging
            Face Hub or in a folder; or `exact`, to match whole sentences with no model.
        device: By default this process's GPU, or the CPU.

    >>> from liftrl.rewards.parsing.trace import parse_trace
    >>> from liftrl.rewards.records import Gold
    >>> from liftrl.rewards.scorers.steps import make_item
    >>> trace = parse_trace("<think>Ada's boss is Ben. Ben's boss is Di.</think>")
    >>> item = make_item(trace, Gold(), {"facts": ["Ada's boss is Ben.", "Ben's boss is Cy."]})
    >>> [(checked.values, checked.score) for checked in References("exact")([item])]
    [([1.0, 0.0], 0.25)]
    """

    def __init__(self, model: str = DEFAULT_MODEL, device: str | None = None) -> None:
        self.model: str = fit(model, str, "references.model")
        require(bool(self.model.strip()), "references.model", model, f"the name of an NLI model, or {EXACT}")
        device = fit(device, str | None, "references.device")
        self._nli = None if self.model == EXACT else NliModel(self.model, device)

    def __call__(self, batch: Sequence[Item]) -> list[Checked]:
        facts = [facts_of(item) for item in batch]
        cases = [Case(claims_of(item.steps) if known else [], known) for item, known in zip(batch, facts, strict=True)]
        evidence = by_inference(cases, self._nli) if self._nli else map(by_exact_match, cases)
        return list(map(_checked, batch, cases, evidence))


def facts_of(item: Item) -> list[str]:
    """The row's distinct facts, or else the sentences of its solution. An unanswerable row has none."""
    if item.gold.unanswerable:
        return []
    facts = listed_facts(item)
    if not facts and item.gold.solution:
        # "So the answer is B" is no fact.
        facts = [sentence for sentence in _sentences(item.gold.solution) if len(stems_of(sentence)) > 1]
    return list({plain(fact): fact for fact in facts}.values())


def listed_facts(item: Item) -> list[str]:
    """The statements in the row's `facts` column."""
    column = item.row.get("facts")
    if column is None or (isinstance(column, float) and math.isnan(column)):
        return []
    if isinstance(column, str):
        return _sentences(column)
    facts: list[Any] = list(column) if isinstance(column, Iterable) and not isinstance(column, Mapping) else [column]
    if not all(isinstance(fact, str) for fact in facts):
        raise InputError(f"The facts column holds {column!r:.80}. Give each row a list of sentences.")
    return [fact.strip() for fact in facts if plain(fact)]


def _sentences(text: str) -> list[str]:
    return [text[start:end] for start, end in sentence_ranges(text, 0, len(text))]


def _checked(item: Item, case: Case, evidence: Sequence[FactEvidence]) -> Checked:
    """score = coverage × (1 − share of the facts that stay contradicted) × focus."""
    values: list[float | None] = [None] * len(item.ranges)
    if not case.facts:
        return Checked(values, None)
    covered, contradicted = 0.0, 0
    for support, stating, contradicting in evidence:
        for slip in contradicting:
            values[slip.first] = 0.0
        # The trace's last claim about a fact is the one that counts.
        if max((slip.last for slip in contradicting), default=-1) > max((claim.last for claim in stating), default=-1):
            contradicted += 1
            continue
        covered += support * CORRECTED_SLIP_FACTOR ** len(contradicting)
        if stating:
            values[min(claim.first for claim in stating)] = 1.0
    distinct = {plain(step): step for step in item.steps}.values()  # Questions too: they claim nothing, but take room.
    stray = sum(len(stems_of(step)) for step in distinct) - sum(len(stems_of(fact)) for fact in case.facts)
    focus = (SPARE_WORDS / max(SPARE_WORDS, stray)) ** 2
    return Checked(values, covered / len(evidence) * (1 - contradicted / len(evidence)) * focus)
