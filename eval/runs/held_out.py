"""Saving a run's held-out problems, and checking whether they also occur in the training data."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict
from itertools import islice
from pathlib import Path
from typing import Any

from datasets import Dataset

from liftrl.eval.runs.evaluation import Problem, storable, storable_columns
from liftrl.rewards.base.stored_files import HELD_OUT_FILE
from liftrl.rewards.checkers.gold import UnreadableGold, gold_texts
from liftrl.rewards.parsing.messages import message_text, read_prompt
from liftrl.rewards.records import FORMAT_VERSION, Text
from liftrl.train.run.folder import write_held_out

_SIGNATURE = b'{"written_by":"DriftCallback"'
_START_WORDS = 3


def keep_held_out(directory: Path, problems: Sequence[Problem], all_columns: bool = False) -> None:
    """Save the problems for `track`, `study` and `probe`. Never overwrites a file that `DriftCallback` did not write.

    `all_columns` saves every column, since a correctness function may read any of them.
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

    The same text with a different image or board is a different problem. With `by_columns`, so is the same text with
    any other column changed, since an environment may build the task from those. A question found inside a longer
    prompt matches only if the gold answer is the same.
    """
    questions = _Questions(problems)
    rows: Iterable[Mapping[str, Any]]
    if not isinstance(training, Dataset):
        rows = islice(training or (), len(training) if hasattr(training, "__len__") else most)
    elif "prompt" in training.column_names:
        # Only the rows with a held-out question are read whole.
        training = training.with_format(None) if training.format["type"] != "custom" else training
        batches = (training if training.format["type"] else training.select_columns("prompt")).iter(batch_size=1000)
        prompts = (prompt for batch in batches for prompt in batch["prompt"])
        rows = (training[index] for index, prompt in enumerate(prompts) if questions.asked_in(prompt))
    else:
        rows = training
    return {
        problem.id
        for row in rows
        for problem, whole in questions.asked_in(row.get("prompt") or "")
        if (whole or _same_answer(problem, row)) and _is_same(problem, row, by_columns)
    }


class _Questions:
    """Finds held-out questions in a prompt, also between an instruction or worked examples."""

    def __init__(self, problems: Sequence[Problem]) -> None:
        self._by_start: dict[tuple[str, ...], list[tuple[str, Problem]]] = {}
        for problem in problems:
            question = _question(problem.prompt)
            self._by_start.setdefault(tuple(question.split()[:_START_WORDS]), []).append((question, problem))

    def asked_in(self, prompt: Text) -> list[tuple[Problem, bool]]:
        """The problems whose question occurs in the prompt, each with whether it is the prompt's whole question."""
        asked = _question(prompt)
        words = asked.split()
        runs = {tuple(words), *zip(*(words[n:] for n in range(_START_WORDS)), strict=False)}
        found = (each for start in runs & self._by_start.keys() for each in self._by_start[start])
        return [(problem, question == asked) for question, problem in found if f" {question} " in f" {asked} "]


def _question(prompt: Text) -> str:
    """What is asked, whatever the system prompt, the chat template, the case or the spacing."""
    if not isinstance(prompt, str):
        prompt = message_text([turn for turn in prompt if turn.get("role") == "user"])
    return " ".join(read_prompt(prompt)[0].casefold().split())


def _is_same(problem: Problem, row: Mapping[str, Any], by_columns: bool) -> bool:
    own = storable_columns(problem.row) if by_columns else {"board": problem.row.get("board")}
    if not _same_columns(own, row):
        return False
    # A passage in the system turn may be what is asked about, and then the answers differ.
    same = _same_answer(problem, row)
    if same is None:  # Without gold answers, compare the columns that a verifier would read.
        same = _same_columns(storable_columns(problem.row), row)
    if not same and _system(problem.prompt) != _system(row.get("prompt") or ""):
        return False
    images = row.get("images") or ([] if row.get("image") is None else [row["image"]])
    return [_pixels(image) for image in images] == [_pixels(image) for image in problem.images]


def _same_columns(own: Mapping[str, Any], row: Mapping[str, Any]) -> bool:
    return all(row.get(name, cell) == cell for name, cell in own.items() if name != "problem_id")


def _same_answer(problem: Problem, row: Mapping[str, Any]) -> bool | None:
    """None where either has no gold answer."""
    given = row.get("answer") if row.get("answer") is not None else row.get("solution")
    try:
        own, theirs = ({text.removesuffix(".0") for text in gold_texts(each)} for each in (problem.gold.answer, given))
    except UnreadableGold:
        return None
    return own == theirs


def _system(prompt: Text) -> str:
    return "" if isinstance(prompt, str) else message_text([turn for turn in prompt if turn.get("role") == "system"])


def _pixels(image: Any) -> Any:
    return image.convert("RGB").tobytes() if hasattr(image, "convert") else image
