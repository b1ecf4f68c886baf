"""The problem that a row poses. Training problems and traces are read by the same rules."""

import hashlib
import re
from collections.abc import Sequence
from typing import Any

from liftrl.rewards.base.errors import InputError
from liftrl.rewards.files.fields.cells import is_error, read_flag, read_nested, read_text
from liftrl.rewards.files.fields.chat import read_turns, up_to_last_question, user_text
from liftrl.rewards.files.fields.choices import read_choices
from liftrl.rewards.files.fields.columns import Columns, is_usual_name
from liftrl.rewards.files.fields.images import fingerprint, image_cells, lift_images
from liftrl.rewards.files.formats.table import Row, is_blank
from liftrl.rewards.records import Text

# What the lift paper's released rows have in place of their text.
OMITTED = "[omitted for sample]"
# What people type, and what programs write to CSV, for a missing value. "NA" and "None" are answers like any other.
_NOT_AVAILABLE = ("n/a", "n.a.")
_CSV_NULLS = ("nan", "null", "\\n", "<na>")
_WORKED_ANSWER = re.compile(r"(.*)####[ \t]*([^\n]+)", re.DOTALL)


def read_prompt(row: Row, columns: Columns, opening: Text | None = None) -> tuple[Text | None, list[Any]]:
    """The prompt with its options, and its images, still unread. `opening` is what came before an episode's turns."""
    prompt = read_question(row, columns) or opening
    if not prompt and opening is None:
        prompt = up_to_last_question(read_turns(columns.get(row, "messages"), columns.name("messages")))
    images = image_cells(columns.get(row, "images"))
    if not prompt or prompt == OMITTED or is_error(prompt):
        return None, images
    context = columns.get(row, "context")
    if isinstance(prompt, str) and isinstance(context, str):
        prompt = prompt if context.strip() in prompt else f"{context.strip()}\n\n{prompt}"
    elif columns.overrides.get("context") and not is_blank(context):
        raise InputError("--context_column needs the passage and the prompt as plain text. Put it into the prompt.")
    if choices := read_choices(columns.get(row, "options")):
        prompt = choices.added_to(prompt)
    prompt, inline_images = lift_images(prompt)
    return prompt, images or inline_images


def read_question(row: Row, columns: Columns) -> Text | None:
    names = columns.found["prompt"]
    if [name.lower() for name in names] == ["instruction", "input"]:  # Alpaca's two halves of one prompt.
        halves = [row[name] for name in names]
        if all(isinstance(half, str) for half in halves):
            return "\n\n".join(filter(None, halves))
    return read_turns(columns.get(row, "prompt"), columns.name("prompt"), "user")


def read_gold(row: Row, columns: Columns, *, typed: bool) -> Row:
    """The fields of `Gold` that the row has. `answer` is always there, if only as None."""
    answer = columns.get(row, "answer")
    solution = read_text(columns.get(row, "solution"))
    board = columns.get(row, "board")
    board = "\n".join(map("".join, board)) if isinstance(board, list) else read_text(board)
    if not columns.found["answer"] and "answer" not in columns.overrides and not board:
        # TRL's own data sets keep the gold answer in `solution`; MATH has it boxed there.
        answer, solution = solution, None
    if is_blank(columns.get(row, "task")):  # A task's own checker may expect the mapping.
        answer = _unwrapped(answer)
    if isinstance(answer, str) and answer.startswith(("['", '["')):  # Accepted spellings; "[1, 2]" is an interval.
        answer = read_nested(answer)
    if isinstance(answer, list) and len(answer) <= 1:
        answer = answer[0] if answer else None
    if choices := read_choices(columns.get(row, "options")):
        answer = choices.letter(answer, typed=typed)
    if not isinstance(answer, list | dict):
        answer = read_text(answer)
    if isinstance(answer, str):
        if is_error(answer) or answer.lower() in _NOT_AVAILABLE or (not typed and answer.lower() in _CSV_NULLS):
            answer = None
        elif worked := _WORKED_ANSWER.fullmatch(answer):
            answer, solution = worked[2].strip(), solution or worked[1].strip() or None
        elif "\\boxed" in answer and not answer.lstrip("$\\([ ").startswith("boxed"):
            solution = solution or answer

    unanswerable = read_flag(columns.get(row, "unanswerable"), columns.name("unanswerable"))
    answerable = read_flag(columns.get(row, "answerable"), columns.name("answerable"))
    if unanswerable is None and answerable is not None:
        unanswerable = not answerable
    enumeration = columns.get(row, "enumeration")
    enumeration = ",".join(map(str, enumeration)) if isinstance(enumeration, list) else read_text(enumeration)
    plain_task = "rush_hour" if board and answer is None else "crossword" if enumeration else None
    fields = {
        "solution": solution,
        "task": read_text(columns.get(row, "task")) or plain_task,
        "board": board,
        "enumeration": enumeration,
        "unanswerable": unanswerable,
    }
    return {"answer": answer} | {name: value for name, value in fields.items() if value is not None}


def _unwrapped(answer: Any) -> Any:
    """The answer in {"target": [...]}. A mapping with more in it, such as a puzzle's numbers, stays whole."""
    cell = read_nested(answer)
    filled = {key: item for key, item in cell.items() if item is not None} if isinstance(cell, dict) else {}
    if len(filled) == 1 and is_usual_name(str(key := next(iter(filled))), "answer"):
        return _unwrapped(filled[key])
    return answer if isinstance(answer, str) else cell


def content_id(prompt: Text, images: Sequence[Any], board: Any = None) -> str:
    """The same for the same question, whatever the file, the system prompt or the spacing."""
    digest = hashlib.sha256(" ".join(f"{user_text(prompt)} {board or ''}".split()).encode(errors="replace"))
    for image in images:
        digest.update(fingerprint(image))
    return digest.hexdigest()[:12]
