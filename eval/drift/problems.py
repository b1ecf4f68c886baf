"""The held-out problems that a `DriftCallback` was given. What they need is known only once it meets its trainer."""

import hashlib
from collections.abc import Mapping
from typing import Any

import orjson
from datasets import Dataset

from liftrl.eval.runs.evaluation import Problem, gradable_problems, storable_columns
from liftrl.rewards.base.errors import InputError
from liftrl.rewards.files.problems import PROMPT_ALONE, SOURCE_ROW, read_problems, told_apart
from liftrl.rewards.grading import Verifier


class HeldOutSource:
    """A file is read at once, so that a fault in it is named before a model is loaded."""

    def __init__(self, source: Any, system_prompt: str | None, answer_column: str | None) -> None:
        self._source, self._system_prompt = source, system_prompt
        self._columns = {"answer": answer_column} if answer_column else None
        # An environment's `reset` may write the whole prompt, from rows that have none.
        in_memory = isinstance(source, Dataset | list) and len(source) and isinstance(source[0], Mapping)
        self._rows = None if in_memory else read_problems(source, gold=False, keep_source=True)

    @property
    def gold_columns(self) -> list[str]:
        """Those of `answer` and `solution` that the problems have."""
        first = (self._rows or self._source)[0]
        return [name for name in ("answer", "solution") if first.get(name) is not None or name in (self._columns or ())]

    def problems(self, verifier: Verifier | None, has_environment: bool) -> list[Problem]:
        if has_environment and self._rows is None:
            rows = [self._for_environment(row) for row in self._source]
        elif verifier:
            # A trainer asks a row's `prompt` as it stands, and leaves the other columns to the verifier.
            as_given = PROMPT_ALONE if not self._rows and "prompt" in self._source[0] else None
            rows = self._rows or read_problems(self._source, gold=False, columns=as_given, keep_source=True)
        else:
            rows = self._with_gold(keep_source=has_environment)
        rows = told_apart(rows) if has_environment or verifier else rows
        return gradable_problems(rows, self._system_prompt, verifier)

    def _with_gold(self, keep_source: bool) -> list[dict[str, Any]]:
        try:
            return read_problems(self._source, columns=self._columns, keep_source=keep_source)
        except InputError as error:
            fix = " For a task without gold answers, give LiftReward or DriftCallback your function as correctness=."
            raise InputError(f"{error}{fix * ('answer column' in str(error))}") from None

    def _for_environment(self, row: Mapping[str, Any]) -> dict[str, Any]:
        """The row just as a trainer would take it."""
        prompt = row.get("prompt") or [{"role": "user", "content": ""}]
        content = orjson.dumps([prompt, storable_columns(row)], option=orjson.OPT_SORT_KEYS, default=str)
        answer = row.get(self._columns["answer"] if self._columns else "answer", row.get("solution"))
        problem_id = row.get("problem_id") or hashlib.sha256(content).hexdigest()[:12]
        return {**row, "problem_id": problem_id, "prompt": prompt, "answer": answer, SOURCE_ROW: row}
