"""The flags that say how to read and score a trace file, shared by the commands that read one."""

import argparse
from collections.abc import Iterator
from typing import Any

from liftrl.rewards.base.errors import InputError
from liftrl.rewards.files.layouts.benchmarks import BENCHMARKS
from liftrl.rewards.files.traces import TraceRow, read_traces
from liftrl.rewards.parsing.tags import read_tags
from liftrl.rewards.records import STANDARD_TAGS, Tags
from liftrl.rewards.scorers.chosen import Chosen, choose_scorers

_TAGS_EXAMPLE = """'{answer: ["[[", "]]"]}'"""
_COLUMNS = {
    "prompt": "the question, as text or chat",
    "context": "a passage that goes before the question",
    "completion": "the model's reply, or a list of replies",
    "steps": "the model's reply as a list of steps",
    "thinking": "the model's thinking, if it is kept apart from the reply",
    "messages": "a whole conversation or episode",
    "answer": "the gold answer",
    "solution": "a worked solution",
    "facts": "a list of statements that a sound solution rests on",
    "correct": "the file's own verdict",
    "id": "the problem's id, shared by all its samples",
    "benchmark": "the benchmark within which ids are unique",
    "options": "multiple-choice options",
    "images": "an image or a list of images",
    "task": "the checker's name",
}


def _at_least_one(word: str) -> int:
    if not word.isdecimal() or int(word) < 1:
        raise argparse.ArgumentTypeError(f"give a whole number of 1 or more, not {word!r}")
    return int(word)


def _tags(word: str) -> Tags:
    import yaml

    try:
        return read_tags(yaml.safe_load(word), "--tags") or STANDARD_TAGS
    except yaml.YAMLError:
        raise argparse.ArgumentTypeError(f"write a mapping, as in {_TAGS_EXAMPLE}, not {word!r}") from None
    except InputError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def add_tags_flag(parser: argparse._ActionsContainer) -> None:
    """`args.tags` is `Tags`, or None where the flag is not given."""
    parser.add_argument(
        "--tags",
        type=_tags,
        metavar="MARKS",
        help=f"your own marks for thinking, answer or confidence, as in {_TAGS_EXAMPLE}",
    )


def add_trace_flags(parser: argparse.ArgumentParser) -> None:
    reading = parser.add_argument_group("reading traces")
    reading.add_argument("--split", metavar="NAME", help="of a hub data set or a folder, or a workbook's sheet")
    reading.add_argument("--encoding", metavar="NAME", help="of a text file, such as cp1251 (default: detected)")
    names = ", ".join(benchmark.name for benchmark in BENCHMARKS)
    reading.add_argument("--benchmark", metavar="NAME", help=f"read the rows as one of: {names}")
    add_tags_flag(reading)
    reading.add_argument("--regrade", action="store_true", help="prefer liftrl's checker to the file's own verdicts")
    reading.add_argument("--workers", type=_at_least_one, default=1, metavar="N", help="processes for the rules")
    columns = parser.add_argument_group(
        "columns", 'The usual names are found in any case. "a.b" names a nested column, and "" names none.'
    )
    for role, meaning in _COLUMNS.items():
        columns.add_argument(f"--{role}_column", metavar="NAME", help=meaning)


def _scorer(word: str) -> tuple[str, dict[str, Any] | None]:
    import yaml

    name, colon, rest = word.partition(":")
    try:
        options = yaml.safe_load(rest)
    except yaml.YAMLError:
        options = None
    # YAML reads {model:exact} as one key with no value.
    if colon and not (isinstance(options, dict) and all(str(key).isidentifier() for key in options)):
        raise argparse.ArgumentTypeError(f"write NAME, or options as in 'references:{{model: exact}}', not {word!r}")
    return name.strip(), options


def add_scorer_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--scorer",
        type=_scorer,
        action="append",
        default=[],
        metavar="NAME[:OPTIONS]",
        help="also score each trace and its steps: equations, references, critic, progress, prm or a plugin's. "
        "Repeat it for more, and give options as in 'references:{model: exact}'",
    )


def scorers_from_flags(args: argparse.Namespace) -> dict[str, Chosen]:
    names = [name for name, _ in args.scorer]
    for name in names:
        if names.count(name) > 1:
            raise InputError(f"--scorer names {name} twice. Give each scorer once.")
    return choose_scorers(dict(args.scorer), "--scorer")


def traces_from_flags(source: str, args: argparse.Namespace, *, repeats: bool = False) -> Iterator[TraceRow]:
    columns = {role: name for role in _COLUMNS if (name := getattr(args, f"{role}_column")) is not None}
    return read_traces(
        source,
        columns=columns,
        split=args.split,
        benchmark=args.benchmark,
        repeats=repeats,
        encoding=args.encoding,
        tags=args.tags,
    )
