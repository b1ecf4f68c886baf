"""Annotated traces as columns of numbers, which is all that the statistics need of them."""

import math
from array import array
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np
from numpy.typing import NDArray

from liftrl.rewards.base.errors import InputError
from liftrl.rewards.records import Annotation, Labels, Score

Floats = NDArray[np.floating[Any]]
Indices = NDArray[np.integer[Any]]
Mask = NDArray[np.bool_]

_MOST_REMEMBERED = 2**12


@dataclass(frozen=True, slots=True)
class ScorerInfo:
    """What made a column of scores."""

    name: str
    scorer: str  # As `--scorer` takes it.
    circular: bool


@dataclass(frozen=True, eq=False)
class TraceTable:
    """One entry a trace in every array. True is 1, false is 0, and what is unknown is NaN."""

    problem_ids: tuple[str, ...]  # Distinct and sorted, so that the order of rows changes no result.
    prompt: Indices  # Into `problem_ids`.
    correct: Floats
    confidence: Floats
    length: Floats
    abstains: Floats
    unanswerable: Floats
    behaviors: dict[str, Floats]
    failures: dict[str, Floats]
    labellers: tuple[str, ...]
    unread: Mask | None = None  # Traces whose reply was never read for a confidence. None means no trace.
    scores: dict[str, Floats] = field(default_factory=dict)
    scorers: tuple[ScorerInfo, ...] = ()
    better: dict[str, Floats] = field(default_factory=dict)  # A better labeller's behaviours, on a random sample.
    better_labellers: tuple[str, ...] = ()
    unlabelled: Mask | None = None  # Traces on which the labeller failed,
    better_unlabelled: Mask | None = None  # and those of the sample on which the better one did.

    @classmethod
    def from_annotations(
        cls,
        problem_ids: Sequence[object],
        annotations: Sequence[Annotation],
        lengths: Sequence[float | None],
        unanswerable: Sequence[bool | None] | None = None,
        better: Sequence[Labels | None] | None = None,
    ) -> "TraceTable":
        """Traces with the same problem id are samples of one prompt. Lengths may be in any one unit."""
        builder = TableBuilder()
        marks = [False] * len(annotations) if unanswerable is None else unanswerable
        columns = problem_ids, annotations, lengths, marks, [None] * len(annotations) if better is None else better
        for problem_id, annotation, length, mark, labels in zip(*columns, strict=True):
            builder.add(str(problem_id), annotation, length, bool(mark), better=labels)
        return builder.build()

    def __len__(self) -> int:
        return len(self.prompt)

    def behavior(self, name: str) -> Floats:
        """A behaviour's labels: all unknown if no trace has one."""
        return self.behaviors[name] if name in self.behaviors else np.full(len(self), np.nan)

    def failed(self) -> Mask:
        """Which traces have at least one detected failure."""
        failed = np.zeros(len(self), dtype=bool)
        for labels in self.failures.values():
            failed |= labels == 1
        return failed

    def states_confidence(self) -> Floats:
        """Whether each trace states a confidence. An unread one may or may not."""
        stated = (~np.isnan(self.confidence)).astype(float)
        return stated if self.unread is None else np.where(self.unread, np.nan, stated)

    def correct_if_read(self) -> Floats:
        """The verdicts, for a figure that counts a missing confidence against a trace. An unread one's is unknown."""
        return self.correct if self.unread is None else np.where(self.unread, np.nan, self.correct)

    def positions(self, problem_ids: Sequence[str]) -> Indices:
        """Each trace's prompt as an index into `problem_ids`, which must hold all of this table's."""
        index = {problem_id: position for position, problem_id in enumerate(problem_ids)}
        return np.array([index[problem_id] for problem_id in self.problem_ids], dtype=np.intp)[self.prompt]

    def take(self, rows: Indices | Mask) -> "TraceTable":
        """The table of some of the traces."""
        used, prompt = np.unique(self.prompt[rows], return_inverse=True)
        columns = {each.name: _take(getattr(self, each.name), rows) for each in fields(self)}
        columns |= {"problem_ids": tuple(self.problem_ids[position] for position in used.tolist()), "prompt": prompt}
        return TraceTable(**columns)

    def same_as(self, other: "TraceTable") -> bool:
        """Whether both hold the same traces, as a baseline compared with itself does."""
        return all(_same(getattr(self, each.name), getattr(other, each.name)) for each in fields(self))


def _take(column: Any, rows: Indices | Mask) -> Any:
    if isinstance(column, dict):
        return {name: values[rows] for name, values in column.items()}
    return column[rows] if isinstance(column, np.ndarray) else column


def _same(left: Any, right: Any) -> bool:
    if isinstance(left, dict):
        return left.keys() == right.keys() and all(_same(left[name], right[name]) for name in left)
    if isinstance(left, np.ndarray) and isinstance(right, np.ndarray):
        return np.array_equal(left, right, equal_nan=True)
    return type(left) is type(right) and bool(left == right)


class TableBuilder:
    """Collects traces one at a time and keeps no text, so a file of any size can stream through it."""

    def __init__(self, scorers: Iterable[ScorerInfo] = ()) -> None:
        """`scorers` get a column even if no trace has their score."""
        self._scores = {info.name: (info, array("d")) for info in scorers}
        self._problem_ids: dict[str, int] = {}
        self._prompt = array("i")
        self._numbers = array("d")
        self._behaviors = _LabelColumns()
        self._failures = _LabelColumns()
        self._labellers: set[str] = set()
        self._better, self._better_rows = _LabelColumns(), array("i")
        self._better_labellers: set[str] = set()
        self._unlabelled, self._better_unlabelled = array("i"), array("i")

    def add(
        self,
        problem_id: str,
        annotation: Annotation,
        length: float | None,
        unanswerable: bool = False,
        *,
        unread: bool = False,
        knows_abstention: bool = True,
        better: Labels | None = None,
    ) -> None:
        """An annotation has no way to say "not looked at" of its confidence or abstention, so the keywords do."""
        labels, correct, confidence = annotation.labels, annotation.correct, annotation.confidence
        if confidence is not None and not 0 <= confidence <= 1:
            raise InputError(f"Problem {problem_id} has confidence {confidence}. Give a fraction from 0 to 1, or null.")
        self._prompt.append(self._problem_ids.setdefault(problem_id, len(self._problem_ids)))
        self._numbers.fromlist(
            [
                math.nan if correct is None else correct,
                math.nan if confidence is None else confidence,
                math.nan if length is None else length,
                annotation.abstains if knows_abstention and not unread else math.nan,
                unanswerable,
                unread,
            ]
        )
        self._behaviors.add(labels.behaviors)
        self._failures.add(labels.failures)
        self._labellers.add(labels.labeller)
        if length and not unread and _failed(labels):
            self._unlabelled.append(len(self._prompt) - 1)
        if better is not None:
            if length != 0 and _failed(better):
                self._better_unlabelled.append(len(self._prompt) - 1)
            self._better.add(better.behaviors)
            self._better_rows.append(len(self._prompt) - 1)
            self._better_labellers.add(better.labeller)
        if annotation.scores:
            self._add_scores(problem_id, annotation.scores)

    def _add_scores(self, problem_id: str, scores: Mapping[str, Score]) -> None:
        for name, one in scores.items():
            info, column = self._scores.setdefault(name, (ScorerInfo(name, one.scorer, one.circular), array("d")))
            if one.scorer != info.scorer:
                raise InputError(
                    f"Problem {problem_id} holds a score of {one.scorer}, and an earlier one of {info.scorer}. They "
                    "cannot be pooled: name the one that you want with --scorer."
                )
            column.extend([math.nan] * (len(self._prompt) - 1 - len(column)))
            column.append(math.nan if one.score is None else one.score)

    def build(self) -> TraceTable:
        problem_ids = sorted(self._problem_ids)
        sorted_position = np.argsort([self._problem_ids[problem_id] for problem_id in problem_ids])
        correct, confidence, length, abstains, unanswerable, unread = np.asarray(self._numbers).reshape(-1, 6).T.copy()
        better = {}
        for name, labels in self._better.columns().items():
            better[name] = np.full(len(correct), np.nan, dtype=np.float32)
            better[name][np.asarray(self._better_rows)] = labels
        return TraceTable(
            problem_ids=tuple(problem_ids),
            prompt=sorted_position[np.asarray(self._prompt)],
            correct=correct,
            confidence=confidence,
            length=length,
            abstains=abstains,
            unanswerable=unanswerable,
            behaviors=self._behaviors.columns(),
            failures=self._failures.columns(),
            labellers=tuple(sorted(self._labellers)),
            unread=unread == 1 if unread.any() else None,
            scores={
                name: np.pad(np.asarray(column), (0, len(correct) - len(column)), constant_values=np.nan)
                for name, (_, column) in self._scores.items()
            },
            scorers=tuple(info for info, _ in self._scores.values()),
            better=better,
            better_labellers=tuple(sorted(self._better_labellers)),
            unlabelled=self._mask(self._unlabelled),
            better_unlabelled=self._mask(self._better_unlabelled),
        )

    def _mask(self, rows: Sequence[int]) -> Mask | None:
        return np.isin(np.arange(len(self._prompt)), rows) if rows else None


def _failed(labels: Labels) -> bool:
    """Whether a labeller was asked and decided no behaviour. A judge that could not be reached names none."""
    asked = labels.behaviors or labels.labeller.startswith("judge:")
    return bool(asked) and labels.labeller != "rules" and all(label is None for label in labels.behaviors.values())


class _LabelColumns:
    """Traces repeat few combinations of labels, so each is stored once and a trace keeps only its number."""

    def __init__(self) -> None:
        self._combinations: dict[tuple[Any, ...], int] = {}
        self._rows = array("i")
        # Rows of a large file share their dicts, and knowing one by its id is much faster than hashing its labels.
        # Each is held here, so that no other can take its id.
        self._remembered: dict[int, tuple[int, Mapping[str, bool | None]]] = {}

    def add(self, labels: Mapping[str, bool | None]) -> None:
        known = self._remembered.get(id(labels))
        if known is None:
            if len(self._remembered) == _MOST_REMEMBERED:
                self._remembered.clear()
            number = self._combinations.setdefault((*labels, *labels.values()), len(self._combinations))
            known = self._remembered[id(labels)] = number, labels
        self._rows.append(known[0])

    def columns(self) -> dict[str, Floats]:
        by_name: dict[str, Floats] = {}
        for number, key in enumerate(self._combinations):
            for name, label in _pairs(key):
                if name not in by_name:
                    by_name[name] = np.full(len(self._combinations), np.nan, dtype=np.float32)
                if label is not None:
                    by_name[name][number] = label
        rows = np.asarray(self._rows)
        return {name: values[rows] for name, values in by_name.items()}


def _pairs(key: tuple[Any, ...]) -> Iterable[tuple[str, bool | None]]:
    return zip(key[: len(key) // 2], key[len(key) // 2 :], strict=True)
