"""The steps that people labelled in a solution, as ProcessBench, BIG-Bench Mistake and TRL keep them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from liftrl.rewards.base.errors import InputError
from liftrl.rewards.files.fields.cells import read_nested
from liftrl.rewards.files.fields.columns import Columns
from liftrl.rewards.files.formats.table import Row, is_blank
from liftrl.rewards.records import Range

_FIRST_ERROR = ("mistake_index", "label")


class StepLabels(NamedTuple):
    steps: Sequence[str]  # Up to the first wrong one.
    flawed: bool  # The last of them is wrong.

    def ranges_in(self, text: str) -> list[Range] | None:
        """Where each step lies. None if the text is not made of them."""
        ranges, end = [], 0
        for step in map(str.strip, self.steps):
            if (start := text.find(step, end)) < 0:
                return None
            ranges.append((start, end := start + len(step)))
        return ranges


def read_step_labels(row: Row, columns: Columns) -> StepLabels | None:
    """Beside a list of steps, `labels` says which are right, or another column counts the first wrong one from 0."""
    lists = (read_nested(row.get(key)) for key in (*columns.found["steps"], *columns.found["completion"]))
    steps = next((cell for cell in lists if isinstance(cell, list) and all(isinstance(s, str) for s in cell)), None)
    if not steps:
        return None
    labels = read_nested(row.get("labels"))
    if isinstance(labels, list) and len(labels) == len(steps) and all(label in (True, False) for label in labels):
        first = -1 if all(labels) else labels.index(False)
    else:
        taken = {key for keys in columns.found.values() for key in keys}
        keys = (key for name in _FIRST_ERROR for key in columns.named(name) if key not in taken)
        if (key := next(keys, None)) is None or (index := _index(row.get(key), key)) is None:
            return None
        if not -1 <= (first := index) < len(steps):
            raise InputError(f"{key} is {first} in {len(steps)} steps. Count the first wrong step from 0, or give -1.")
    return StepLabels(steps, False) if first < 0 else StepLabels(steps[: first + 1], True)


def _index(cell: Any, key: str) -> int | None:
    if is_blank(cell):
        return -1 if key.lower() != "label" else None  # BIG-Bench Mistake leaves a sound solution's empty.
    text = str(cell).strip().removesuffix(".0")
    return int(text) if text.removeprefix("-").isdecimal() else None
