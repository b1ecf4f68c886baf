"""The typed records that travel from the parser to the reward, the callback and the report."""

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import msgspec

FORMAT_VERSION = 3

# Plain text, or chat messages as TRL passes them.
Text = str | Sequence[Mapping[str, Any]]
# Start and end, in characters of `Trace.text`.
Range = tuple[int, int]


@dataclass(frozen=True, slots=True)
class Tags:
    """The opening and the closing mark of each part of a trace."""

    thinking: tuple[str, str] = ("<think>", "</think>")
    answer: tuple[str, str] = ("<answer>", "</answer>")
    confidence: tuple[str, str] = ("<confidence>", "</confidence>")

    @property
    def marks(self) -> tuple[str, ...]:
        return (*self.thinking, *self.answer, *self.confidence)

    def to_json(self) -> dict[str, list[str]]:
        return {"thinking": list(self.thinking), "answer": list(self.answer), "confidence": list(self.confidence)}


STANDARD_TAGS = Tags()


@dataclass(frozen=True, slots=True)
class Offsets:
    """Where each mark lies in a text in the standard marks, and in the same text in a user's own."""

    standard_marks: tuple[Range, ...]
    own_marks: tuple[Range, ...]

    def own(self, offset: int) -> int:
        index = bisect_left(self.standard_marks, (offset,)) - 1
        return offset if index < 0 else self.own_marks[index][1] + max(offset - self.standard_marks[index][1], 0)

    def own_range(self, span: Range) -> Range:
        return self.own(span[0]), self.own(span[1])


@dataclass(frozen=True, slots=True)
class Respelled:
    """A trace that uses custom tags, rewritten with the standard tags."""

    tags: Tags
    trace: "Trace"
    offsets: Offsets


@dataclass(frozen=True, slots=True)
class Trace:
    """A parsed completion. It holds nothing about the gold answer."""

    text: str  # The whole completion. A plain string is kept unchanged, so offsets into it hold.
    prompt: str = ""  # The problem as the user put it, without system text or template tokens.
    thinking: str = ""
    answer: str | None = None
    confidence: float | None = None
    thinking_range: Range | None = None
    answer_range: Range | None = None
    confidence_range: Range | None = None  # The whole statement, with its tags or label.
    unfinished: bool = False  # Thinking was opened and never closed.
    several_answers: bool = False  # Different answers were offered at once.
    abstains: bool = False  # The final reply says that the problem lacks the information to be answered.
    # The confidence's digits. If the confidence cannot be parsed, an empty range where the digits should start.
    number_range: Range | None = None
    confidence_scale: float = 1.0  # The number that would mean certainty: 100 in "85%".
    respelled: Respelled | None = field(default=None, repr=False)
    turns: tuple[Range, ...] = ()  # The model's turns in an episode. Empty for a single reply.

    @property
    def last_turn_start(self) -> int:
        """Where the turn with the final answer begins."""
        return self.turns[-1][0] if self.turns else 0

    @property
    def tags(self) -> Tags | None:
        """The custom tags that the trace was parsed with, if any."""
        return self.respelled.tags if self.respelled else None

    @property
    def standard(self) -> "Trace":
        """The trace in the standard marks. Rules read this, so that no label or score depends on the marks."""
        return self.respelled.trace if self.respelled else self

    def own_range(self, span: Range) -> Range:
        """Where a range of `standard.text` lies in `text`."""
        return self.respelled.offsets.own_range(span) if self.respelled else span


@dataclass(frozen=True, slots=True)
class Gold:
    """What an answer is checked against. The fields are a data set's columns of the same names."""

    answer: Any = None
    task: str | None = None
    solution: str | None = None
    board: str | None = None
    enumeration: str | None = None
    unanswerable: bool = False


@dataclass(frozen=True, slots=True)
class Verdict:
    """The decision of a checker, or of a user's correctness function."""

    correct: bool | None  # None when the attempt cannot be graded: that is not the model's fault.
    partial: float = 0.0  # Progress of a wrong answer, in [0, 1).
    timed_out: bool = False
    value: float | None = None  # What a correctness function returned, from 0 to 1.
    answered: bool = True

    @property
    def outcome(self) -> float:
        """The reward's outcome term."""
        return float(bool(self.correct)) if self.value is None else self.value


@dataclass(frozen=True, slots=True)
class Turn:
    """One turn of an attempt. A single reply has one."""

    own: bool  # The model wrote it. Otherwise it is a tool's result, or other text from the environment.
    text: str
    tokens: Range = (0, 0)  # Its place in the completion, where the tokens are known.


@dataclass(frozen=True, slots=True)
class Span:
    """Evidence for a label, in characters of `Trace.text`."""

    label: str
    start: int
    end: int


@dataclass(frozen=True, slots=True)
class Labels:
    """What a labeller saw in a trace. A label that it cannot decide is None."""

    labeller: str
    behaviors: dict[str, bool | None] = field(default_factory=dict)
    failures: dict[str, bool | None] = field(default_factory=dict)
    spans: tuple[Span, ...] = ()
    shift: bool | None = None  # The model signals a rethink and then really changes its approach.
    grounding: dict[str, bool | None] = field(default_factory=dict)  # Only with images.


class Labeller(Protocol):
    """The interface that the rule-based labeller and the LLM judge both implement."""

    name: str

    def label(
        self,
        traces: Sequence[Trace],
        correct: Sequence[bool | None] | None = None,
        images: Sequence[Sequence[Any]] | None = None,
    ) -> list[Labels]:
        """Label each trace. `correct` may decide failures such as `lucky_guess`, and never a behaviour."""
        ...


@dataclass(frozen=True, slots=True)
class StepValue:
    """A step, in characters of `Trace.text`, and its value from 0 to 1. None where the scorer did not check it."""

    start: int
    end: int
    value: float | None = None


@dataclass(frozen=True, slots=True)
class Score:
    """What one scorer gave a trace."""

    scorer: str  # Its name and options, as `--scorer` takes them.
    score: float | None = None  # None where the row gives nothing to check against.
    steps: tuple[StepValue, ...] = ()
    circular: bool = False  # The scorer sees the gold answer.


@dataclass(frozen=True, slots=True)
class Annotation:
    """A trace's verdict, labels and scores, as stored under a row's `annotation` key."""

    correct: bool | None
    answer: str | None
    confidence: float | None
    labels: Labels
    abstains: bool = False
    scores: dict[str, Score] = field(default_factory=dict)

    def to_json(self) -> dict[str, Any]:
        labels = self.labels
        stored: dict[str, Any] = {
            "format_version": FORMAT_VERSION,
            "labeller": labels.labeller,
            "correct": self.correct,
            "answer": self.answer,
            "confidence": self.confidence,
            "abstains": self.abstains,
            "behaviors": labels.behaviors,
            "failures": labels.failures,
            "shift": labels.shift,
            "spans": [{"label": span.label, "start": span.start, "end": span.end} for span in labels.spans],
        }
        if labels.grounding:
            stored["grounding"] = labels.grounding
        if self.scores:
            stored["scores"] = msgspec.json.decode(msgspec.json.encode(self.scores))
        return stored

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "Annotation":
        labels = Labels(
            labeller=stored.get("labeller") or "unknown",
            behaviors=dict(stored.get("behaviors") or {}),
            failures=dict(stored.get("failures") or {}),
            spans=tuple(Span(span["label"], span["start"], span["end"]) for span in stored.get("spans") or ()),
            shift=stored.get("shift"),
            grounding=dict(stored.get("grounding") or {}),
        )
        scores = msgspec.convert(stored.get("scores") or {}, dict[str, Score])
        abstains = bool(stored.get("abstains"))
        return cls(stored.get("correct"), stored.get("answer"), stored.get("confidence"), labels, abstains, scores)
