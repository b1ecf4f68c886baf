"""Finding which column holds what, by the usual names in any case, or by the user's word."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from liftrl.rewards.base.errors import InputError
from liftrl.rewards.files.fields.cells import read_nested, read_text
from liftrl.rewards.files.formats.table import Row, is_blank

# For each role, groups of names, best first. Names within a group are equals: if they disagree, the row is ambiguous.
USUAL_NAMES: dict[str, tuple[str, ...]] = {
    "prompt": (
        "prompt",
        "question problem",
        "query",
        "instruction input clue",
        "prompts question_text input_text",
        "problem_statement responses_create_params.input",
    ),
    "context": ("context passage",),
    "completion": (
        "first_pass",  # In TRL's table of a run with `Reconsider`, `completion` also holds the cue and the second pass.
        "completion response output generation model_output model_response model_completion model_cot generated_text",
        "completions responses outputs generations resps",
        "trace reasoning_trace model_solution generated_solution cot chain_of_thought",
    ),
    "steps": ("steps", "reasoning_steps solution_steps model_output_steps model_solution_steps"),
    "messages": ("messages conversation conversations chat",),
    "thinking": ("reasoning_content", "thinking reasoning"),
    "answer": (
        "answer gold gold_answer ground_truth ground_truth_answer gt gt_answer target reference reference_answer "
        "correct_answer expected_answer expected true_answer answer_key",
        "reward_model.ground_truth",
        "final_answer answers",
        "gts",
        "golden_answers gold_answers",
    ),
    "solution": ("solution", "ground_truth_solution reference_solution gold_solution worked_solution"),
    "facts": ("facts",),
    "correct": (
        "correct is_correct correctness verdict is_right",
        "correctness_math_verify math_verify",
        "exact_match",
        "acc accuracy correctness_reward accuracy_reward",
        "final_answer_correct answer_correct",
        "passed resolved solved",
    ),
    "id": ("problem_id", "question_id", "prompt_id", "doc_hash", "unique_id", "doc_id"),
    "row_id": ("task_id", "instance_id", "id", "uuid", "pid", "idx", "index"),
    "benchmark": ("benchmark", "dataset", "data_source", "task_name"),
    "options": ("options", "choices"),
    "images": ("images", "image", "image_path image_paths image_file"),
    "task": ("task",),
    "board": ("board",),
    "enumeration": ("enumeration",),
    "unanswerable": ("unanswerable is_unanswerable is_impossible",),
    "answerable": ("answerable is_answerable",),
}
_NOT_ALPHANUMERIC = re.compile(r"[\W_]+")


def _plain(name: str) -> str:
    """Case and separators do not count: "Gold Answer", "gold_answer" and "goldAnswer" are one name."""
    return _NOT_ALPHANUMERIC.sub("", name).casefold()


_KNOWN = frozenset(_plain(name) for groups in USUAL_NAMES.values() for group in groups for name in group.split())


def checked_overrides(columns: Mapping[str, str | None] | None) -> dict[str, str]:
    """The user's column names by role. An empty name means that no column has that role."""
    overrides = {}
    for role, name in (columns or {}).items():
        role = {"problem_id": "id", "image": "images"}.get(role, role)
        if role not in USUAL_NAMES:
            raise InputError(f"{role!r} is not a column role. Use one of: {', '.join(USUAL_NAMES)}.")
        if name is not None:
            overrides[role] = name
    return overrides


def is_usual_name(name: str, role: str) -> bool:
    return _plain(name) in map(_plain, " ".join(USUAL_NAMES[role]).split())


def is_column_name(name: str, overrides: Mapping[str, str]) -> bool:
    plain = _plain(name) if len(name) < 100 else ""
    return bool(plain) and (plain in _KNOWN or plain in map(_plain, overrides.values()))


class Columns:
    """The columns of each role, worked out once for all rows that have the same keys."""

    def __init__(self, keys: Iterable[str], overrides: Mapping[str, str]) -> None:
        self.keys = tuple(keys)
        self.overrides = overrides
        self._by_plain: dict[str, list[str]] = {}
        for key in self.keys:
            self._by_plain.setdefault(_plain(key), []).append(key)
        self.found: dict[str, list[str]] = {role: self.named(name) for role, name in overrides.items()}
        # An answer that the user calls the completion is no longer a candidate for the gold answer.
        taken = {key for role, keys in self.found.items() if role not in ("id", "solution") for key in keys}
        for role, groups in USUAL_NAMES.items():
            if role not in overrides:
                matches = ([key for name in group.split() for key in self._like(name)] for group in groups)
                free = ([key for key in keys if key not in taken] for keys in matches)
                self.found[role] = next(filter(None, free), [])

    def _like(self, name: str) -> list[str]:
        if keys := self._by_plain.get(_plain(name)):
            return keys
        return [name] if "." in name and name.partition(".")[0] in self.keys else []

    def named(self, name: str) -> list[str]:
        """The key of that name, in any case; "a.b" reaches into a nested column."""
        if not name:
            return []
        return [name] if name in self.keys else self._like(name)

    def name(self, role: str) -> str:
        return self.found[role][0] if self.found[role] else role

    def get(self, row: Row, role: str) -> Any:
        keys = self.found[role]
        if len(keys) == 1:
            return cell_at(row, keys[0])
        cells = {key: cell_at(row, key) for key in keys}
        filled = {key: cell for key, cell in cells.items() if not is_blank(cell)}
        if len({read_text(cell) for cell in filled.values()}) > 1:
            raise InputError(
                f"the {role} column is ambiguous: {' and '.join(filled)} differ. "
                f"Name one with --{role}_column, such as --{role}_column {_quoted(next(iter(filled)))}."
            )
        return next(iter((filled or cells).values()), None)

    def next_best(self, row: Row, role: str) -> str | None:
        """The first filled cell under any usual name. A table that joins several files has gaps in each column."""
        names = [] if role in self.overrides else " ".join(USUAL_NAMES[role]).split()
        return next(filter(None, (read_text(cell_at(row, key)) for name in names for key in self._like(name))), None)

    def missing(self, role: str, where: str) -> InputError:
        """The error for a role that no column fills."""
        found = ", ".join(f"{key:.40}" for key in self.keys[:30]) + (", ..." if len(self.keys) > 30 else "")
        if self.overrides.get(role):
            return InputError(f"{where} has no column {self.overrides[role]} (found: {found}). Fix --{role}_column.")
        used = {key for keys in self.found.values() for key in keys}
        unused = [key for key in self.keys if key not in used]
        guess = _quoted(unused[0]) if len(unused) == 1 else "NAME"
        return InputError(f"{where} has no {role} column (found: {found}). Name it with --{role}_column {guess}.")

    def require_overrides(self, where: str) -> None:
        for role, name in self.overrides.items():
            if name and not self.found[role]:
                raise self.missing(role, where)


def cell_at(row: Row, key: str) -> Any:
    """The cell of that key, where "a.b" reaches into a nested one. None if there is none."""
    if key in row:
        return row[key]
    value: Any = row
    for step in key.split("."):
        value = read_nested(value)
        if isinstance(value, list) and step.isdecimal() and int(step) < len(value):
            value = value[int(step)]
        else:
            value = value.get(step) if isinstance(value, Mapping) else None
    return value


def _quoted(name: str) -> str:
    return f'"{name}"' if " " in name else name
