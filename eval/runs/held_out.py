"""A run's held-out problems: keeping them with the run, and seeing whether they are held out."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict
from itertools import islice
from pathlib import Path
from typing import Any

from datasets import Dataset

from liftrl.eval.runs.evaluation import Problem, storable, storable_columns
from liftrl.rewards.base.stored_files import HELD_OUT_FILE
from liftrl.rewards.parsing.messages import message_text, read_prompt
from liftrl.rewards.records import FORMAT_VERSION, Text
from liftrl.train.run.folder import write_held_out

_SIGNATURE = b'{"written_by":"DriftCallback"'


def keep_held_out(directory: Path, problems: Sequence[Problem], all_columns: bool = False) -> None:
    """So that `track`, `study` and `probe` find the problems. A file that someone else wrote is left as it is.

    A correctness function may read `all_columns`.
    """
    path = directory / HELD_OUT_FILE
    if path.exists() and not path.read_bytes().startswith(_SIGNATURE):
        return
    mark = {"written_by": "DriftCallback", "format_version": FORMAT_VERSION}
    rows = [
        {**mark, "problem_id": each.id, "prompt": storable(each.prompt)}
        | (storable_columns(each.row) if all_columns else asdict(each.gold))
        | ({"facts": each.row["facts"]} if each.row.get("facts") else {})
        | ({"images": each.images} if each.images else {})
        for each in problems
    ]
    write_held_out(directory, rows, "held_out_images")


def trained_on(problems: Sequence[Problem], training: Any, most: int, by_columns: bool = False) -> set[str]:
    """The ids of the problems that occur in training. Of a stream, the first `most` rows are searched.

    The same words about another picture or board are another problem. So they are with other columns, `by_columns`,
    as where an environment makes the task from those.
    """
    by_question: dict[str, list[Problem]] = {}
    for problem in problems:
        by_question.setdefault(_question(problem.prompt), []).append(problem)
    rows: Iterable[Mapping[str, Any]]
    if not isinstance(training, Dataset):
        rows = islice(training or (), len(training) if hasattr(training, "__len__") else most)
    elif "prompt" in training.column_names:
        # Only the rows with a held-out question are read whole.
        training = training.with_format(None) if training.format["type"] != "custom" else training
        batches = (training if training.format["type"] else training.select_columns("prompt")).iter(batch_size=1000)
        prompts = (prompt for batch in batches for prompt in batch["prompt"])
        rows = (training[index] for index, prompt in enumerate(prompts) if _question(prompt) in by_question)
    else:
        rows = training
    return {
        problem.id
        for row in rows
        for problem in by_question.get(_question(row.get("prompt") or ""), ())
        if _is_same(problem, row, by_columns)
    }


def _question(prompt: Text) -> str:
    """What is asked, whatever the system prompt, the chat template, the case or the spacing."""
    if not isinstance(prompt, str):
        prompt = message_text([turn for turn in prompt if turn.get("role") == "user"])
    return " ".join(read_prompt(prompt)[0].casefold().split())


def _is_same(problem: Problem, row: Mapping[str, Any], by_columns: bool) -> bool:
    own = storable_columns(problem.row) if by_columns else {"board": problem.row.get("board")}
    if any(name in row and row[name] != cell for name, cell in own.items() if name != "problem_id"):
        return False
    # A passage in the system turn may be what is asked about, and then the answers differ.
    answers = problem.row.get("answer"), row.get("answer")
    if None not in answers and str(answers[0]) != str(answers[1]) and _system(problem.prompt) != _system(row["prompt"]):
        return False
    images = row.get("images") or ([] if row.get("image") is None else [row["image"]])
    return [_pixels(image) for image in images] == [_pixels(image) for image in problem.images]


def _system(prompt: Text) -> str:
    return "" if isinstance(prompt, str) else message_text([turn for turn in prompt if turn.get("role") == "system"])


def _pixels(image: Any) -> Any:
    return image.convert("RGB").tobytes() if hasattr(image, "convert") else image
