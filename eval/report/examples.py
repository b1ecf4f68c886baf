"""Choosing a few telling traces, and cutting each into pieces by its evidence spans."""

import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from liftrl.rewards.base.printable import shortened
from liftrl.rewards.parsing.trace import parse_trace
from liftrl.rewards.records import Annotation, Span

# Of a longer text, the middle is left out: the start shows the approach, and the end the answer.
MOST_CHARACTERS = 16_000
MOST_PROMPT_CHARACTERS = 2_000
MOST_ANSWER_CHARACTERS = 200


@dataclass(frozen=True)
class Piece:
    """Text over which the same labels hold, the narrowest span's first."""

    text: str
    labels: tuple[str, ...] = ()
    omission: bool = False


@dataclass(frozen=True)
class Example:
    title: str
    prompt: str
    pieces: list[Piece]
    gold: str | None
    answer: str | None
    annotation: Annotation
    reward: Mapping[str, float]

    @property
    def present(self) -> list[str]:
        """The labels that hold, or that have evidence."""
        labels = self.annotation.labels
        found = [name for name, value in (labels.behaviors | labels.failures).items() if value]
        return list(dict.fromkeys([*found, *(span.label for span in labels.spans)]))


def _confidence(annotation: Annotation, sign: int) -> float | None:
    return None if annotation.confidence is None else sign * annotation.confidence


def _evidence(annotation: Annotation) -> int:
    return len({span.label for span in annotation.labels.spans})


# A title, and a score for the traces that fit it (None for those that do not).
_KINDS: dict[str, Callable[[Annotation], float | None]] = {
    "A right answer, with the most kinds of evidence": lambda a: _evidence(a) if a.correct else None,
    "The most confident wrong answer": lambda a: _confidence(a, 1) if a.correct is False else None,
    "A wrong answer, with the most kinds of evidence": lambda a: _evidence(a) if a.correct is False else None,
    "A right answer despite a failure": lambda a: (
        _evidence(a) if a.correct and any(a.labels.failures.values()) else None
    ),
    "The least confident right answer": lambda a: _confidence(a, -1) if a.correct else None,
    "A change of approach": lambda a: _evidence(a) if a.labels.shift else None,
    "A trace with no verdict": lambda a: _evidence(a) if a.correct is None else None,
}


def choose_examples(rows: Iterable[Mapping[str, Any]], most: int = len(_KINDS), prefix: str = "") -> list[Example]:
    """The best fit for each kind of example, among stored rows with a `completion` and an `annotation`."""
    left = [(row, Annotation.from_json(row["annotation"])) for row in rows if row.get("completion") is not None]
    chosen: list[Example] = []
    for title, score in _KINDS.items():
        fits = [
            (-value, index) for index, (_, annotation) in enumerate(left) if (value := score(annotation)) is not None
        ]
        if fits and len(chosen) < most:
            chosen.append(_example(prefix + title, *left.pop(min(fits)[1])))
    return chosen


def highlight(text: str, spans: Sequence[Span], most: int = MOST_CHARACTERS) -> list[Piece]:
    """Spans may overlap, nest or reach past the text."""
    if len(text) <= most:
        return _pieces(text, spans, 0, len(text))
    head, tail = 2 * most // 3, len(text) - most // 3
    omission = Piece(f"{tail - head:,} characters left out", omission=True)
    return [*_pieces(text, spans, 0, head), omission, *_pieces(text, spans, tail, len(text))]


def _pieces(text: str, spans: Sequence[Span], start: int, end: int) -> list[Piece]:
    inside = [span for span in spans if max(span.start, start) < min(span.end, end)]
    inside.sort(key=lambda span: span.end - span.start)
    cuts = sorted({start, end, *(edge for span in inside for edge in (span.start, span.end) if start < edge < end)})
    return [
        Piece(text[low:high], tuple(dict.fromkeys(span.label for span in inside if span.start <= low < span.end)))
        for low, high in itertools.pairwise(cuts)
    ]


def _example(title: str, row: Mapping[str, Any], annotation: Annotation) -> Example:
    completion = row["completion"]
    text = completion if isinstance(completion, str) else parse_trace(completion).text
    return Example(
        title=title,
        prompt=shorten(parse_trace("", row.get("prompt") or "").prompt, MOST_PROMPT_CHARACTERS) or "",
        pieces=highlight(text, annotation.labels.spans),
        gold=shorten(row.get("answer"), MOST_ANSWER_CHARACTERS),
        answer=shorten(annotation.answer, MOST_ANSWER_CHARACTERS),
        annotation=annotation,
        reward=row.get("reward") or {},
    )


def shorten(value: object, most: int) -> str | None:
    """The value as text, without its middle if it is longer than `most`."""
    return None if value is None else shortened(str(value), most)
