"""The papers' benchmarks by name: where each lives on the hub, and how its rows become problems."""

import logging
import os
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from string import ascii_uppercase

from liftrl.rewards.base.errors import InputError
from liftrl.rewards.files.fields.cells import read_flag, read_nested, read_text
from liftrl.rewards.files.fields.columns import cell_at, is_column_name
from liftrl.rewards.files.fields.spreadsheet import tidied
from liftrl.rewards.files.formats.rows import Source, hub_table, read_tables, table_rows
from liftrl.rewards.files.formats.table import NumberedRows, Reading, Row, Table, is_blank

logger = logging.getLogger(__name__)

_MMMU_SUBJECTS = """Accounting Agriculture Architecture_and_Engineering Art Art_Theory Basic_Medical_Science Biology
Chemistry Clinical_Medicine Computer_Science Design Diagnostics_and_Laboratory_Medicine Economics Electronics
Energy_and_Power Finance Geography History Literature Manage Marketing Materials Math Mechanical_Engineering Music
Pharmacy Physics Psychology Public_Health Sociology"""
_CHINESE = re.compile("[\\u4e00-\\u9fff]")
_SENTENCE_NUMBER = re.compile(r"\b(sent\d+):")
_MMMU_IMAGES = tuple(f"image_{number}" for number in range(1, 8))


@dataclass(frozen=True, slots=True)
class Benchmark:
    name: str
    hub_id: str | None
    configs: tuple[str | None, ...]
    split: str | None
    # The fields, by role, that the usual column names would miss or get wrong.
    fields: Callable[[Row], Row]
    # Columns that those fields replace. Left in, TRL would take some of them for its own.
    replaced: tuple[str, ...] = ()
    # Which rows belong to it, where the hub's copy holds others too.
    holds: Callable[[Row], bool] | None = None

    def only_its_rows(self, table: Table) -> Table:
        holds = self.holds
        if holds is None:
            return table

        def rows() -> NumberedRows:
            others = 0
            for number, row in table_rows(table):
                if holds(row):
                    yield number, row
                else:
                    others += 1
            if others:
                logger.warning("Left out %d rows of %s that are not %s problems.", others, table.origin.name, self.name)

        return Table(table.origin, rows())

    def read(self, row: Row, place: str) -> Row:
        try:
            return self.fields(row)
        except (AttributeError, KeyError, IndexError, TypeError, ValueError) as error:
            cause = f"it has no {error.args[0]} column" if isinstance(error, KeyError) else error
            raise InputError(
                f"{place}: this is not a row of {self.name}: {cause} (found: {', '.join(row)}). "
                "Leave out the benchmark's name."
            ) from None


def _maths(row: Row) -> Row:
    return {"task": "math"}


def _choice(row: Row) -> Row:
    return {"task": "choice"}


def _no_change(row: Row) -> Row:
    return {}


def _is_logiqa2(row: Row) -> bool:
    """The hub's copy also has the Chinese originals, and the same passages recast as inference."""
    if list(row) != ["text"]:
        return True
    line = read_nested(row["text"])
    is_choice = isinstance(line, dict) and {"text", "question", "options", "answer"} <= line.keys()
    return is_choice and len(_CHINESE.findall(text := str(line["text"]))) * 10 < len(text)


def _logiqa2(row: Row) -> Row:
    if "question" not in row:  # The hub's copy keeps each line of the authors' files as one text.
        row = dict(read_nested(row["text"]))
    answer = str(row["answer"])
    return {
        "prompt": f"{row['text'].strip()}\n\n{row['question'].strip()}",
        "options": row["options"],
        "answer": ascii_uppercase[int(answer)] if answer.isdigit() else answer,
        "task": "choice",
    }


def _mathvista(row: Row) -> Row:
    # `query` has the hint on units and precision, and the lettered choices. `answer` is a choice's text.
    choices = read_nested(row.get("choices")) or []
    answer = read_text(row["answer"])
    return {
        "prompt": row["query"],
        "options": None,
        "answer": ascii_uppercase[[read_text(c) for c in choices].index(answer)] if choices and answer else answer,
        "task": "choice" if choices else None,
        "images": row.get("decoded_image") or row["image"],
    }


def _mmmu(row: Row) -> Row:
    options = read_nested(row["options"])
    answer = row["answer"]
    return {
        "prompt": row["question"],
        "options": options,
        "answer": None if answer == "?" else answer,  # The test split hides its answers.
        "solution": row.get("explanation"),
        "task": "choice" if options else None,
        "images": [row[name] for name in _MMMU_IMAGES if not is_blank(row.get(name))],
    }


def _visual_puzzles(row: Row) -> Row:
    in_picture = not read_nested(row.get("options"))
    note = "\nThe options A, B, C and D are in the image." if in_picture else ""
    return {"prompt": row["question"].strip() + note, "task": "choice"}


def _strategyqa(row: Row) -> Row:
    answer = read_flag(row["answer"], "answer")
    return {"answer": None if answer is None else "yes" if answer else "no"}


def _entailment_bank(row: Row) -> Row:
    """The authors' files number the context's sentences, and the proof names those that the answer rests on."""
    _, *numbered = _SENTENCE_NUMBER.split(row["context"])
    if not numbered:
        return {"task": "text"}
    texts = (text.strip().removesuffix(".") + "." for text in numbered[1::2])
    sentences = dict(zip(numbered[::2], texts, strict=True))
    needed = set(re.findall(r"\bsent\d+", row["proof"]))
    facts = [text for number, text in sentences.items() if number in needed]
    return {"context": " ".join(sentences.values()), "facts": facts, "task": "text"}


def _unanswerable(row: Row) -> Row:
    return {"unanswerable": True, "answer": None}


BENCHMARKS = (
    Benchmark("gsm8k", "openai/gsm8k", ("main",), "train", _maths),
    Benchmark("math-500", "HuggingFaceH4/MATH-500", (None,), "test", _maths),
    # Some of its answers are an option's letter or a word, so each gold answer picks its own checker.
    Benchmark(
        "openr1-math", "open-r1/OpenR1-Math-220k", ("default",), "train", _no_change, ("generations", "messages")
    ),
    Benchmark("mmlu-pro", "TIGER-Lab/MMLU-Pro", (None,), "test", _choice),
    Benchmark("logiqa2", "datatune/LogiQA2.0", (None,), "test", _logiqa2, ("text",), _is_logiqa2),
    Benchmark("mathvista", "AI4Math/MathVista", (None,), "testmini", _mathvista, ("image", "decoded_image")),
    Benchmark("mmmu", "MMMU/MMMU", tuple(_MMMU_SUBJECTS.split()), "validation", _mmmu, _MMMU_IMAGES),
    Benchmark("visualpuzzles", "neulab/VisualPuzzles", (None,), "train", _visual_puzzles),
    Benchmark("strategyqa", "ChilleD/StrategyQA", (None,), "train", _strategyqa),
    Benchmark("entailmentbank", "ariesutiono/entailment-bank-v3", (None,), "train", _entailment_bank),
    Benchmark("missing-premise", None, (), None, _unanswerable),
)


def _plain(name: str) -> str:
    return re.sub(r"[-_. ]", "", name).lower()


def _find(name: str) -> Benchmark | None:
    for benchmark in BENCHMARKS:
        hub_id = benchmark.hub_id or benchmark.name
        if _plain(name) in map(_plain, (benchmark.name, hub_id, hub_id.rpartition("/")[2])):
            return benchmark
    return None


def _requiring(nested: Mapping[str, str], table: Table) -> NumberedRows:
    """A mistyped name inside a nested column would otherwise read as empty cells."""
    filled: dict[str, bool] = {}
    for number, row in table_rows(table):
        for role, name in nested.items():
            if not filled.get(role) and name not in row and name.partition(".")[0] in row:
                filled[role] = cell_at(row, name) is not None
        yield number, row
    if role := next((role for role, found in filled.items() if not found), ""):
        raise InputError(f"No row of {table.origin.name} has anything at {nested[role]}. Fix --{role}_column.")


def open_source(
    source: Source,
    overrides: Mapping[str, str],
    *,
    benchmark: str | None,
    split: str | None,
    config: str | None = None,
    encoding: str | None = None,
    mix_splits: bool = False,
) -> tuple[Iterator[Table], Benchmark | None]:
    """A source's tables, and the benchmark that its rows belong to, if any. A local path wins over a name."""
    mapping = _find(benchmark) if benchmark else None
    if benchmark and mapping is None:
        raise InputError(f"There is no benchmark {benchmark}. Use one of: {', '.join(b.name for b in BENCHMARKS)}.")
    is_name = isinstance(source, str | os.PathLike) and not Path(source).expanduser().exists()
    named = _find(str(source)) if is_name else None
    tables: Iterator[Table]
    if named and (hub_id := named.hub_id):
        configs = (config,) if config else named.configs
        tables = (hub_table(hub_id, each, split or named.split) for each in configs)
        mapping = mapping or named
    else:
        reading = Reading(encoding, partial(is_column_name, overrides=overrides), partial(tidied, overrides=overrides))
        tables = read_tables(source, reading, split=split, config=config, mix_splits=mix_splits)
    if nested := {role: name for role, name in overrides.items() if "." in name}:
        tables = (Table(table.origin, _requiring(nested, table)) for table in tables)
    return (map(mapping.only_its_rows, tables) if mapping else tables), mapping
